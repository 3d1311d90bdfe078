#!/usr/bin/env python3
"""Measures what proofs cost beside LLVM's own work, as ratios within one run."""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from corpus import CLANG, Build, Command
from matrix import read_records, seconds


@dataclass(frozen=True)
class Usage:
    """What a command took, with all its child processes."""

    cpu_seconds: float
    peak_kilobytes: int


def resident_kilobytes(pid: int) -> int:
    """The memory of a process and its descendants now. Shared pages count once for each."""
    total, folder = 0, Path(f"/proc/{pid}")
    with contextlib.suppress(OSError):
        total += int((folder / "statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") // 1024
        for children in folder.glob("task/*/children"):
            total += sum(resident_kilobytes(int(child)) for child in children.read_text().split())
    return total


def measure(command: Command) -> Usage:
    """Runs a command that must succeed."""
    process, peak = subprocess.Popen(command), 0
    while True:
        pid, status, usage = os.wait4(process.pid, os.WNOHANG)
        if pid != 0:
            break
        peak = max(peak, resident_kilobytes(process.pid))
        time.sleep(0.02)
    if status != 0:
        sys.exit(f"overhead: {command[0]} failed")
    return Usage(usage.ru_utime + usage.ru_stime, peak)


def best_of(commands: list[Command], runs: int) -> list[Usage]:
    """Each command's quickest run. They take turns, so that they meet the same noise."""
    rounds = [[measure(command) for command in commands] for _ in range(runs)]
    return [min(usages, key=lambda it: it.cpu_seconds) for usages in zip(*rounds, strict=True)]


def report(what: str, ours: float, theirs: float, unit: str, goal: float) -> bool:
    """Prints a row, and says whether it meets its goal."""
    ratio = ours / theirs
    print(
        f"| {what} | {ours:.3g} {unit} | {theirs:.3g} {unit} | {ratio:.2f} | {goal} |", flush=True
    )
    return ratio <= goal


def provers(regcert: list[str], scratch: Path) -> list[bool]:
    """The provers on greedy's allocation of SQLite, beside llc and greedy themselves."""
    module = Build("sqlite").bitcode() / "sqlite3.bc"
    llc: Command = ["llc-22", "-O2", "-relocation-model=pic", "-filetype=obj", module]
    llc = [*llc, "-o", scratch / "out.o"]
    plain = measure(llc)
    measure([*regcert, "--json", scratch / "records", *llc])
    records = read_records(scratch / "records")
    kernel, greedy = seconds(records, "kernel"), seconds(records, "allocate")
    return [
        report("Z3 / all of llc", seconds(records, "z3"), plain.cpu_seconds, "s", 0.25),
        report("Inference and kernel / greedy", kernel, greedy, "s", 0.5),
    ]


def whole(regcert: list[str], scratch: Path, runs: int) -> list[bool]:
    """`regcert compile` beside plain clang on SQLite."""
    build = Build("sqlite")
    plain: Command = [CLANG, *build.source_flags, "-c", *build.sources(), "-o", scratch / "out.o"]
    commands = [plain, [*regcert, *plain], [*regcert, "--prover=kernel", *plain]]
    base, both, kernel = best_of(commands, runs)
    peaks = both.peak_kilobytes / 1024, base.peak_kilobytes / 1024
    return [
        report("Both provers / clang", both.cpu_seconds, base.cpu_seconds, "s", 1.25),
        report("Kernel alone / clang", kernel.cpu_seconds, base.cpu_seconds, "s", 1.05),
        report("Peak memory / clang's", *peaks, "MB", 1.5),
    ]


def main() -> None:
    """Prints the table, and fails if a goal is missed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("regcert")
    parser.add_argument("--runs", type=int, default=3, help="of each whole compilation of SQLite")
    args = parser.parse_args()
    regcert = [args.regcert, "compile", "--quiet"]
    print("| CPU time or memory | regcert | LLVM | Ratio | Goal |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        # This goes first, since the time to build the plugin does not count in its ratios.
        met = provers(regcert, Path(name))
        met += whole(regcert, Path(name), args.runs) if args.runs else []
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
