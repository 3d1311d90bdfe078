#!/usr/bin/env python3
"""Builds the corpus through `regcert compile`, and prints a table of what was proved.

With LLVM's own allocator (`own`), each object must equal a plain build's. With any other, the
workload must print what a plain build's does. Costs are summed over all functions.
"""

import argparse
import itertools
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from corpus import CLANG, Build, program_names

Record = dict[str, Any]


def read_records(path: Path) -> list[Record]:
    """Reads what `--json` wrote."""
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def seconds(records: list[Record], phase: str) -> float:
    """The CPU time of one phase."""
    return sum(record["seconds"][phase] for record in records)


def try_one(build: Build, allocator: str, regcert: list[str]) -> tuple[list[Record], bool]:
    """The records of one build, and whether its result is a plain build's."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        choice = [] if allocator == "own" else ["--allocator", allocator]
        compiler = [*regcert, *choice, "--json", str(folder / "records"), CLANG]
        executable = build.link(compiler, folder)
        if allocator == "own":
            plain = build.plain()
            same = all(f.read_bytes() == (plain / f.name).read_bytes() for f in folder.glob("*.o"))
        else:
            same = build.behaves(executable)
        return read_records(folder / "records"), same


def main() -> None:
    """Prints a row for each target, level and allocator."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("regcert")
    parser.add_argument("programs", type=program_names)
    parser.add_argument("--allocators", default="own")
    parser.add_argument("--targets", default="x86_64,aarch64,riscv64")
    parser.add_argument("--levels", default="O2")
    parser.add_argument("--prover", default="both")
    parser.add_argument("--time-limit", help="seconds for each function")
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    regcert = [args.regcert, "compile", "--quiet", "--allow-undecided", f"--prover={args.prover}"]
    regcert += [f"--time-limit={args.time_limit}"] if args.time_limit else []

    print(
        "| Target | Level | Allocator | Proved | Differs | Spill cost | Total cost | Allocation |"
    )
    print("|---|---|---|---|---|---|---|---|")
    failed = False
    lists = (text.split(",") for text in (args.targets, args.levels, args.allocators))
    for target, level, allocator in itertools.product(*lists):
        builds = (Build(name, target, level, args.jobs) for name in args.programs)
        results = {build.name: try_one(build, allocator, regcert) for build in builds}
        records = [record for some, _ in results.values() for record in some]
        proved = [record for record in records if record["verdict"] == "proved"]
        differing = [name for name, (_, same) in results.items() if not same]
        spill, total = (sum(it[cost] for it in proved) for cost in ("spill_cost", "total_cost"))
        print(
            f"| {target} | -{level} | {allocator} | {len(proved)} of {len(records)} "
            f"| {', '.join(differing) or 'none'} | {spill:.4g} | {total:.4g} "
            f"| {seconds(records, 'allocate'):.2f} s |",
            flush=True,
        )
        failed |= bool(differing) or len(proved) < len(records)
    sys.exit(failed)


if __name__ == "__main__":
    main()
