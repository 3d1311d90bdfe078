"""The programs of the corpus and the targets that they are built for."""

from dataclasses import dataclass
from pathlib import Path

WORKLOADS = Path(__file__).resolve().parent / "workloads"


@dataclass(frozen=True)
class Program:
    """A library from a crate, and a main program in workloads/ that gives it real work."""

    crate: str
    folder: str
    patterns: tuple[str, ...]
    main: str
    includes: tuple[str, ...] = (".",)
    flags: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()
    group: str = "tuning"

    @property
    def is_cpp(self) -> bool:
        """Whether it links with the C++ library."""
        return self.main.endswith(".cpp")


@dataclass(frozen=True)
class Target:
    """How to compile for a machine, and how to run the result on this one."""

    triple: str
    runner: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ("-lm",)


def bare_metal(triple: str, runner: str, *flags: str, runtime: tuple[str, ...] = ()) -> Target:
    """A target with no C library."""
    libraries = ("-nostdlib", "-fuse-ld=lld", "-Wl,--gc-sections", *runtime)
    return Target(triple, (runner,), (*flags, "-ffreestanding", "-ffunction-sections"), libraries)


TARGETS = {
    "x86_64": Target("x86_64-linux-gnu"),
    "aarch64": Target("aarch64-linux-gnu", ("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu")),
    "riscv64": Target("riscv64-linux-gnu", ("qemu-riscv64", "-L", "/usr/riscv64-linux-gnu")),
    # qemu's user mode cannot start an M-profile core, but its default core runs the same code.
    "cortex-m4": bare_metal("thumbv7em-none-eabihf", "qemu-arm", "-mcpu=cortex-m4"),
    "cortex-m0": bare_metal(
        "thumbv6m-none-eabi", "qemu-arm", "-mcpu=cortex-m0", runtime=(str(WORKLOADS / "aeabi.s"),)
    ),
    "cortex-r5": bare_metal("armv7r-none-eabihf", "qemu-arm", "-mcpu=cortex-r5"),
    "riscv32": bare_metal("riscv32-none-elf", "qemu-riscv32", "-march=rv32imafc", "-mabi=ilp32f"),
    "powerpc": bare_metal("powerpc-none-eabi", "qemu-ppc"),
}

PROGRAMS = {
    "lua": Program(
        "lua-src",
        "lua-5.4.9",
        ("*.c",),
        "lua_main.c",
        # The default seed comes from the clock, so no two runs would do the same work.
        flags=("-DLUA_USE_POSIX", "-Dluai_makeseed(L)=1", "-Dl_randomizePivot()=1"),
        inputs=("workload.lua",),
    ),
    "zlib": Program("libz-sys", "src/zlib", ("*.c",), "zlib_main.c", flags=("-DHAVE_UNISTD_H",)),
    "sqlite": Program(
        "libsqlite3-sys", "sqlite3", ("sqlite3.c",), "sqlite_main.c", inputs=("workload.sql",)
    ),
    "zstd": Program(
        "zstd-sys",
        "zstd/lib",
        ("common/*.c", "compress/*.c", "decompress/*.c"),
        "zstd_main.c",
        flags=("-DZSTD_DISABLE_ASM",),
    ),
    "luau": Program(
        "luau0-src",
        "luau",
        (
            "Ast/src/*.cpp",
            "Bytecode/src/Bytecode[BD]*.cpp",
            "Common/src/*.cpp",
            "Compiler/src/[A-Z]*.cpp",
        ),
        "luau_main.cpp",
        includes=("Ast/include", "Bytecode/include", "Common/include", "Compiler/include"),
        inputs=("workload.lua",),
    ),
    "firmware": Program(
        "libz-sys",
        "src/zlib",
        ("*32.c", "deflate.c", "inf*.c", "trees.c", "zutil.c"),
        "firmware_main.c",
        flags=("-DZ_SOLO",),
        group="freestanding",
    ),
    "bzip2": Program(
        "bzip2-sys",
        "bzip2-1.0.8",
        ("blocksort.c", "bzlib.c", "*compress.c", "*table.c", "huffman.c"),
        "bzip2_main.c",
        group="held-out",
    ),
    "lz4": Program("lz4-sys", "liblz4/lib", ("*.c",), "lz4_main.c", group="held-out"),
    "meshopt": Program("meshopt", "vendor/src", ("*.cpp",), "meshopt_main.cpp", group="held-out"),
    "webp": Program(
        "libwebp-sys",
        "vendor",
        ("sharpyuv/*.c", "src/dec/*.c", "src/dsp/*.c", "src/enc/*.c", "src/utils/*.c"),
        "webp_main.c",
        group="held-out",
    ),
}
