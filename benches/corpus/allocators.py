#!/usr/bin/env python3
"""Sets the classic allocators beside LLVM's in cost and speed, on the same functions in one run."""

import argparse
import math
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from corpus import Build, Command
from matrix import Record, read_records, seconds

BASELINE = "llvm-basic"
PEERS = [BASELINE, "llvm-greedy"]
OURS = ["simple", "basic", "linear-scan", "ssa-scan"]
RATIO_FLOOR = 0.1


def measure(regcert: str, inputs: list[Path]) -> dict[str, list[Record]]:
    """By allocator, a record for each function, in one order. Fails unless all are proved."""
    with tempfile.TemporaryDirectory() as name:
        functions, path = Path(name) / "functions.ra", Path(name) / "records"
        shared: Command = [functions, "--prover=kernel", "--jobs=1", "--quiet", "--json", path]
        commands: list[Command] = [
            ["capture", *inputs, "--allocator", ",".join(PEERS), "-o", functions],
            ["validate", *shared],
        ]
        for ours in OURS:
            commands.append(["allocate", *shared, "--allocator", ours, "-o", f"{name}/out.ra"])
        for command in commands:
            subprocess.run([regcert, *command], check=True)
        records: dict[str, list[Record]] = defaultdict(list)
        for record in read_records(path):
            records[record["allocator"]].append(record)
        return records


def total(records: list[Record], cost: str) -> float:
    """The sum of one cost over all functions."""
    return float(sum(record[cost] for record in records))


def geometric_mean(records: list[Record], baseline: list[Record]) -> float:
    """Of the ratios of spill cost, over the functions where the baseline's is positive."""
    pairs = [(a["spill_cost"], b["spill_cost"]) for a, b in zip(records, baseline, strict=True)]
    logs = [math.log(max(ours / theirs, RATIO_FLOOR)) for ours, theirs in pairs if theirs > 0]
    return math.exp(sum(logs) / max(len(logs), 1))


def report(target: str, records: dict[str, list[Record]]) -> list[str]:
    """Prints the rows of one target, and returns the goals that it misses."""
    baseline = records[BASELINE]
    spill = {name: total(rows, "spill_cost") for name, rows in records.items()}
    speed = {
        name: seconds(baseline, "allocate") / seconds(rows, "allocate")
        for name, rows in records.items()
    }
    for name in PEERS + OURS:
        rows = records[name]
        cells = [
            f"{spill[name]:,.0f}",
            f"{geometric_mean(rows, baseline):.2f}",
            f"{total(rows, 'total_cost'):,.0f}",
            f"{seconds(rows, 'allocate') * 1000:.0f}",
            f"{speed[name]:.1f}",
        ]
        print(f"| {target} | `{name}` | {' | '.join(cells)} |", flush=True)
    goals = {
        "basic is twice as fast as llvm-basic": speed["basic"] >= 2,
        "basic costs at most 1.1 times llvm-basic": spill["basic"] <= 1.1 * spill[BASELINE],
        "ssa-scan costs less than basic": spill["ssa-scan"] < spill["basic"],
    }
    return [f"{target}: missed: {goal}" for goal, is_met in goals.items() if not is_met]


def main() -> None:
    """Prints the table, and fails if a goal is missed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("regcert")
    parser.add_argument("programs", help="comma-separated, as in lua,zlib")
    parser.add_argument("--targets", default="x86_64,aarch64,riscv64")
    args = parser.parse_args()
    print("| Target | Allocator | Spill cost | Geometric mean | Total cost | CPU ms | Speed |")
    print("|---|---|--:|--:|--:|--:|--:|")
    missed = []
    for target in args.targets.split(","):
        inputs = [Build(program, target).bitcode() for program in args.programs.split(",")]
        missed += report(target, measure(args.regcert, inputs))
    sys.exit("\n".join(missed) or None)


if __name__ == "__main__":
    main()
