#!/usr/bin/env python3
"""Fetches, builds and runs the corpus. See docs/corpus.md."""

import argparse
import fcntl
import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from programs import PROGRAMS, TARGETS, WORKLOADS, Program

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "regcert" / "corpus"
CLANG = "clang-22"

Command = Sequence[str | Path]


def output_of(command: Command) -> bytes:
    """Runs a command that must succeed, and returns what it printed."""
    result = subprocess.run(command, check=False, stdout=subprocess.PIPE)
    if result.returncode != 0:
        sys.exit(f"corpus: status {result.returncode} from {shlex.join(map(str, command))}")
    return result.stdout


def run_all(commands: Sequence[Command], jobs: int) -> None:
    """Runs commands that must all succeed, `jobs` at a time."""
    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(output_of, commands))


@functools.cache
def crates() -> dict[str, Path]:
    """Has cargo download and unpack the pinned crates, and says where each one is."""
    manifest = HERE / "sources" / "Cargo.toml"
    command = ["cargo", "metadata", "-q", "--locked", "--format-version=1", "--manifest-path"]
    packages = json.loads(output_of([*command, manifest]))["packages"]
    return {package["name"]: Path(package["manifest_path"]).parent for package in packages}


def cached(folder: Path, key: object, fill: Callable[[], None]) -> Path:
    """Calls `fill` on an empty `folder`, unless it was last filled for the same `key`."""
    folder.mkdir(parents=True, exist_ok=True)
    digest = hashlib.sha256(repr(key).encode()).hexdigest()
    with open(folder.with_name(f".{folder.name}.key"), "a+", encoding="ascii") as stamp:
        fcntl.flock(stamp, fcntl.LOCK_EX)
        stamp.seek(0)
        if stamp.read() != digest or not any(folder.iterdir()):
            stamp.truncate(0)
            for stale in folder.iterdir():
                stale.unlink()
            fill()
            stamp.write(digest)
    return folder


@dataclass(frozen=True)
class Build:
    """One program for one target at one optimisation level."""

    name: str
    target: str = "x86_64"
    level: str = "O2"
    jobs: int = 1

    @property
    def program(self) -> Program:
        """What is built."""
        return PROGRAMS[self.name]

    @property
    def root(self) -> Path:
        """The program's folder in its crate."""
        return crates()[self.program.crate] / self.program.folder

    @property
    def main(self) -> Path:
        """The source of the workload."""
        return WORKLOADS / self.program.main

    @property
    def machine_flags(self) -> list[str]:
        """The flags that every step takes."""
        target = TARGETS[self.target]
        return [f"--target={target.triple}", *target.flags, f"-{self.level}", "-w"]

    @property
    def source_flags(self) -> list[str]:
        """The flags that compile the program's sources."""
        includes = [f"-I{self.root / folder}" for folder in self.program.includes]
        return [*self.machine_flags, *includes, *self.program.flags]

    def sources(self) -> list[Path]:
        """The library's source files."""
        return sorted(path for each in self.program.patterns for path in self.root.glob(each))

    def unit_name(self, source: Path) -> str:
        """A name for a source file that is unique in the program."""
        return "-".join(source.relative_to(self.root).with_suffix("").parts)

    def bitcode(self) -> Path:
        """The cached folder of optimised bitcode, one file for each of the library's sources."""
        folder = CACHE / f"{self.target}-{self.level}" / self.name
        emit = [CLANG, *self.source_flags, "-emit-llvm", "-c"]
        commands = [
            [*emit, str(source), "-o", f"{folder / self.unit_name(source)}.bc"]
            for source in self.sources()
        ]
        key = (commands, output_of([CLANG, "--version"]))
        return cached(folder, key, lambda: run_all(commands, self.jobs))

    def link(self, compiler: Sequence[str], folder: Path, from_source: bool = False) -> Path:
        """Builds the executable in `folder` with the command `compiler`, which ends in clang."""
        folder.mkdir(parents=True, exist_ok=True)
        if from_source:
            flags = self.source_flags
            units = {self.unit_name(source): source for source in self.sources()}
        else:
            flags = [*self.machine_flags, "-Xclang", "-disable-llvm-passes"]
            units = {file.stem: file for file in sorted(self.bitcode().iterdir())}
        steps = [(flags, file, folder / f"{name}.o") for name, file in units.items()]
        steps.append((self.source_flags, self.main, folder / "workload.o"))
        run_all([[*compiler, *how, "-c", file, "-o", out] for how, file, out in steps], self.jobs)
        executable = folder / self.name
        libraries = ["-lstdc++"] * self.program.is_cpp + [*TARGETS[self.target].libraries]
        objects = [out for _, _, out in steps]
        output_of([CLANG, *self.machine_flags, *objects, *libraries, "-o", executable])
        return executable

    def workload(self, executable: Path) -> list[str]:
        """The command that runs the workload."""
        inputs = [str(WORKLOADS / name) for name in self.program.inputs]
        return [*TARGETS[self.target].runner, str(executable), *inputs]

    def plain(self) -> Path:
        """The cached folder of a plain build: its objects, its executable and its `output`."""
        folder = CACHE / f"{self.target}-{self.level}-plain" / self.name

        def fill() -> None:
            executable = self.link([CLANG], folder)
            (folder / "output").write_bytes(output_of(self.workload(executable)))

        used = [self.program.main, *self.program.inputs, "sample.h"]
        inputs = [*sorted(self.bitcode().iterdir()), *(WORKLOADS / name for name in used)]
        return cached(folder, [hashlib.sha256(f.read_bytes()).hexdigest() for f in inputs], fill)

    def behaves(self, executable: Path) -> bool:
        """Whether the workload prints what it does in a plain build."""
        return output_of(self.workload(executable)) == (self.plain() / "output").read_bytes()


def program_names(text: str) -> list[str]:
    """Parses a comma-separated list of programs and of sets such as `tuning`."""
    sets = {name: [name] for name in PROGRAMS}
    for name, program in PROGRAMS.items():
        sets.setdefault(program.group, []).append(name)
    if unknown := [word for word in text.split(",") if word not in sets]:
        raise argparse.ArgumentTypeError(f"{unknown[0]} is none of {', '.join(sets)}")
    return [name for word in text.split(",") for name in sets[word]]


def parse_arguments() -> argparse.Namespace:
    """Reads the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "action", choices=["sources", "flags", "bitcode", "plain", "build", "check"]
    )
    parser.add_argument("programs", type=program_names, help="names of programs or sets")
    parser.add_argument("--target", choices=TARGETS, default="x86_64")
    parser.add_argument("--level", choices=["O0", "O1", "O2", "O3", "Os", "Oz"], default="O2")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--compiler", type=shlex.split, default=CLANG, help="for build and check")
    parser.add_argument("--out", type=Path, default=Path("target/corpus"), help="likewise")
    parser.add_argument("--from-source", action="store_true", help="not from cached bitcode")
    return parser.parse_args()


def main() -> None:
    """Does one action for each program named."""
    arguments = parse_arguments()
    for name in arguments.programs:
        build = Build(name, arguments.target, arguments.level, arguments.jobs)
        if arguments.action == "sources":
            print(*build.sources(), sep="\n")
        elif arguments.action == "flags":
            print(shlex.join(build.source_flags))
        elif arguments.action == "bitcode":
            print(build.bitcode())
        elif arguments.action == "plain":
            print(build.plain())
        else:
            executable = build.link(arguments.compiler, arguments.out / name, arguments.from_source)
            if arguments.action == "build":
                print(shlex.join(build.workload(executable)))
            elif build.behaves(executable):
                print(f"{name}: same output as a plain build")
            else:
                sys.exit(f"{name}: the output differs from a plain build's")


if __name__ == "__main__":
    try:
        main()
    except OSError as error:
        sys.exit(f"corpus: {error}")
