#!/usr/bin/env python3
"""Prints the table of what each opcode does to the bits above the registers that it defines.

Usage: generate.py x86_64|aarch64 > bridges/llvm/src/target/ARCHITECTURE.txt

llc compiles samples of each opcode from the expansion of pseudo-instructions on, so the table is
of the code that is emitted, after late rewrites. x86-64's code is decoded by XED and iced-x86, and
AArch64's is run under qemu. An opcode whose samples give no fact has no line.
"""

import argparse
import os
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

TOOL_DIRECTORY = Path(__file__).resolve().parent
CACHE_DIRECTORY = TOOL_DIRECTORY.parents[2] / "target/tools"
QEMU_PACKAGE = "qemu-execve-aarch64=10.2.2"
BATCH_SIZE = 128


@dataclass(frozen=True)
class Architecture:
    # The registers that the samples read, and the return that keeps the whole of each def live.
    live_ins: str
    return_instruction: str
    # Every sample is compiled with the first set, and pseudo-instructions with each.
    feature_sets: tuple[str, ...]


ARCHITECTURES = {
    "x86_64": Architecture(
        "rax rcx rdx rbx rsi rdi eflags zmm0 zmm1 zmm2 k0 k1 k2 k3 mm2",
        "RET64 implicit $rax, implicit $rcx, implicit $rdx, implicit $eflags",
        ("+avx512f,+avx512vl,+avx512bw,+avx512dq,+ndd,+nf,+zu,+egpr", "+avx512f", "+avx2"),
    ),
    "aarch64": Architecture(
        "x0 x1 x2 x5 x6 x10 x11 x20 lr nzcv z0 z1 z2 z3 z4 z5 z6 z7 z8 p5",
        "RET $lr, implicit $x0, implicit $x1, implicit $z0, implicit $z1",
        ("+sve2,+fullfp16,+lse",),
    ),
}


@dataclass(frozen=True)
class Sample:
    opcode: str
    # Each is `register:width`.
    defs: tuple[str, ...]
    instruction: str
    features: str


def run_command(*command: str | Path, stdin: str = "") -> str:
    return subprocess.run(
        command, input=stdin, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def list_samples(name: str, work_directory: Path) -> Iterator[Sample]:
    program = work_directory / "list_opcodes"
    flags = run_command("llvm-config-22", "--cxxflags", "--ldflags", "--libs").split()
    run_command("clang++-22", TOOL_DIRECTORY / "list_opcodes.cpp", *flags, "-o", program)
    feature_sets = ARCHITECTURES[name].feature_sets
    for line in run_command(program, f"{name}-linux-gnu").splitlines():
        opcode, kind, defs, instruction = line.split("\t")
        for features in feature_sets if kind == "pseudo" else feature_sets[:1]:
            if "avx512" in features or "mm16" not in instruction:
                yield Sample(opcode, tuple(defs.split()), instruction, features)


def format_module(name: str, samples: list[Sample]) -> str:
    architecture = ARCHITECTURES[name]
    live_ins = ", ".join(f"${register}" for register in architecture.live_ins.split())
    text = f'--- |\n  target triple = "{name}-linux-gnu"\n'
    for index, sample in enumerate(samples):
        attributes = f'nounwind "target-features"="{sample.features}"'
        text += f"  define void @f{index}() {attributes} {{ ret void }}\n"
    for index, sample in enumerate(samples):
        text += f"...\n---\nname: f{index}\ntracksRegLiveness: true\nbody: |\n  bb.0:\n"
        text += f"    liveins: {live_ins}\n    {sample.instruction}\n"
        text += f"    {architecture.return_instruction}\n"
    return text + "...\n"


def compile_samples(
    name: str, samples: list[Sample], work_directory: Path
) -> Iterator[tuple[Sample, bytes]]:
    """Yields each sample that llc accepts, with the code of its function."""
    object_file, text_file = work_directory / "samples.o", work_directory / "samples.text"
    options = ["-x=mir", "-start-before=postrapseudos", "-filetype=obj"]
    # Without a clearance, LLVM turns an NDD form into a two-address one wherever it can.
    options += ["-x86-use-vzeroupper=0", "-partial-reg-update-clearance=0"]
    result = subprocess.run(
        ["llc-22", *options, "-o", str(object_file)],
        input=format_module(name, samples).encode(),
        capture_output=True,
        env={**os.environ, "LLVM_DISABLE_SYMBOLIZATION": "1"},
        check=False,
    )
    if result.returncode != 0:
        middle = len(samples) // 2
        for half in (samples[:middle], samples[middle:]) if middle else ():
            yield from compile_samples(name, half, work_directory)
        return
    run_command("llvm-objcopy-22", "-Obinary", "--only-section=.text", object_file, text_file)
    code = text_file.read_bytes()
    for line in run_command("llvm-nm-22", "-S", "-g", "--defined-only", object_file).splitlines():
        start, size, _, symbol = line.split()
        yield samples[int(symbol[1:])], code[int(start, 16) :][: int(size, 16)]


def build_checker(name: str, work_directory: Path) -> list[str | Path]:
    """Returns a command that reads code and registers, and prints a fact for each register."""
    if name == "x86_64":
        manifest = TOOL_DIRECTORY / "decode_x86/Cargo.toml"
        paths = [f"--manifest-path={manifest}", f"--target-dir={CACHE_DIRECTORY}"]
        return ["cargo", "run", "--quiet", "--locked", *paths]
    program, source = work_directory / "run_aarch64", TOOL_DIRECTORY / "run_aarch64.c"
    run_command("aarch64-linux-gnu-gcc", "-O1", "-static", "-march=armv9-a", source, "-o", program)
    # Debian's qemu 7.2 leaves the upper bits of an SVE register alone after many NEON instructions.
    prefix = CACHE_DIRECTORY / "qemu"
    if not prefix.exists():
        run_command("micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", QEMU_PACKAGE)
    return [prefix / "bin/qemu-execve-aarch64", "-cpu", "max", program]


def get_bank_name(register: str) -> str:
    if register[0] == "k":
        return "mask"
    return "vector" if register[-1].isdigit() and register[0] != "w" else "integer"


def merge_facts(facts: set[str]) -> str:
    """The fact that is true of all samples of one opcode."""
    if "unknown" in facts:
        return "unknown"
    return next(iter(facts)) if len(facts) == 1 else "varies"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("architecture", choices=ARCHITECTURES)
    name = parser.parse_args().architecture
    with tempfile.TemporaryDirectory() as temporary:
        work_directory = Path(temporary)
        samples = list(list_samples(name, work_directory))
        compiled = [
            pair
            for start in range(0, len(samples), BATCH_SIZE)
            for pair in compile_samples(name, samples[start : start + BATCH_SIZE], work_directory)
        ]
        queries = "".join(f"{code.hex()} {' '.join(sample.defs)}\n" for sample, code in compiled)
        answers = run_command(*build_checker(name, work_directory), stdin=queries).splitlines()

    facts: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for (sample, _), answer in zip(compiled, answers, strict=True):
        for definition, fact in zip(sample.defs, answer.split(), strict=False):
            register, width = definition.split(":")
            facts[sample.opcode, f"{get_bank_name(register)}:{width}"].add(fact)
    lines: defaultdict[str, str] = defaultdict(str)
    for (opcode, write), observed in sorted(facts.items()):
        if (fact := merge_facts(observed)) != "unknown":
            lines[opcode] += f" {write}:{fact}"
    for opcode, line in lines.items():
        print(opcode + line)


if __name__ == "__main__":
    main()
