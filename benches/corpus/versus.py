#!/usr/bin/env python3
"""Measures an allocator against LLVM's greedy, as ratios within one run. See docs/flow.md."""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

from corpus import CLANG, Build, output_of, program_names
from matrix import Record, read_records, seconds

LEAST_RATIO = 0.1


def build_with(build: Build, regcert: list[str], folder: Path) -> tuple[Path, list[Record]]:
    """Builds in `folder` with every function proved. Gives the executable, and the records."""
    records = folder / "records"
    executable = build.link([*regcert, "--json", str(records), CLANG], folder)
    return executable, read_records(records)


def executed(build: Build, executable: Path) -> tuple[int, int]:
    """The instructions and the data references of the workload, whose output must be right."""
    counts = executable.with_name("counts")
    valgrind = ["valgrind", "--tool=cachegrind", "--cache-sim=yes", f"--log-file={counts}.log"]
    output = output_of([*valgrind, f"--cachegrind-out-file={counts}", *build.workload(executable)])
    if output != (build.plain() / "output").read_bytes():
        sys.exit(f"versus: the output of {build.name} differs from a plain build's")
    lines = (line.split() for line in counts.read_text(encoding="utf-8").splitlines())
    found = {words[0]: words[1:] for words in lines if words}
    events = dict(zip(found["events:"], map(int, found["summary:"]), strict=True))
    return events["Ir"], events["Dr"] + events["Dw"]


def static_ratios(ours: list[Record], greedy: list[Record]) -> list[float]:
    """Speed, mean spill cost, and summed spill and total cost. Both lists are in one order."""
    pairs = zip(ours, greedy, strict=True)
    ratios = [a["spill_cost"] / b["spill_cost"] for a, b in pairs if b["spill_cost"] > 0]
    costs = ("spill_cost", "total_cost")
    return [
        seconds(greedy, "allocate") / seconds(ours, "allocate"),
        statistics.geometric_mean(max(ratio, LEAST_RATIO) for ratio in ratios),
        *(sum(it[cost] for it in ours) / sum(it[cost] for it in greedy) for cost in costs),
    ]


def print_row(target: str, name: str, functions: int, ratios: list[float]) -> None:
    """Prints one row of the table."""
    cells = " | ".join(f"{ratio:.3f}" for ratio in ratios)
    print(f"| {target} | {name} | {functions} | {cells} |", flush=True)


def main() -> None:
    """Prints a row for each target and program, and one for all programs."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("regcert")
    parser.add_argument("programs", type=program_names)
    parser.add_argument("--allocator", default="flow")
    parser.add_argument("--targets", default="x86_64,aarch64,riscv64")
    parser.add_argument("--count", action="store_true", help="run x86-64 builds under cachegrind")
    args = parser.parse_args()
    regcert = [args.regcert, "compile", "--quiet", "--prover=kernel"]
    sides = [[*regcert, "--allocator", args.allocator], regcert]

    heads = ["Target", "Program", "Functions", "Speed", "Spill mean", "Spill sum", "Total sum"]
    heads += ["Instructions", "Data references"] * args.count
    print(f"| {' | '.join(heads)} |\n|{'---|' * len(heads)}")
    for target in args.targets.split(","):
        everything: list[list[Record]] = [[], []]
        for name in args.programs:
            build, records, counts = Build(name, target), [], []
            for side in sides:
                with tempfile.TemporaryDirectory() as folder:
                    executable, some = build_with(build, side, Path(folder))
                    records.append(sorted(some, key=lambda it: (it["source"], it["function"])))
                    if args.count and target == "x86_64":
                        counts.append(executed(build, executable))
            dynamic = [ours / theirs for ours, theirs in zip(*counts, strict=True)]
            print_row(target, name, len(records[0]), static_ratios(*records) + dynamic)
            everything = [old + new for old, new in zip(everything, records, strict=True)]
        print_row(target, "all", len(everything[0]), static_ratios(*everything))


if __name__ == "__main__":
    main()
