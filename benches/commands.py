#!/usr/bin/env python3
"""Times regcert's start-up, each of its commands, and very large functions."""

import argparse
import os
import random
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
START_UP_GOAL = 0.1
# Of the memory for ten times the instructions.
GROWTH_GOAL = 15
INSTRUCTION_LIMIT = 4_000_000

# About 20 instructions before allocation.
SMALL = """long weigh(long);
long sum(long *p, long n) { long total = 0; do total += weigh(*p++); while (--n); return total; }
"""
# In the order in which each makes what the next reads.
COMMANDS = [
    "compile --certificates proofs llc-22 -filetype=obj in.bc",
    "capture in.bc -o in.ra",
    "validate in.ra --json records.jsonl",
    "validate in.ra --prover kernel",
    "validate in.ra --prover kernel --html page.html",
    "allocate in.ra -o out.ra",
    "compare in.ra --allocator llvm-greedy,flow",
    "recheck proofs",
    "audit in.o proofs",
    "report records.jsonl",
]
SIZE_COMMANDS = [
    "allocate in.ra --prover kernel -o out.ra",
    "validate out.ra",
    "validate out.ra --prover kernel --certificates proofs",
    "recheck proofs",
]


class Usage(NamedTuple):
    """CPU time and peak memory, of a process and its children."""

    milliseconds: float
    megabytes: float


def measure(command: list[str], folder: Path, expected: int = 0) -> Usage:
    """One run, which must exit with `expected`."""
    quiet = subprocess.DEVNULL
    child = subprocess.Popen(command, cwd=folder, stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(child.pid, 0)
    if os.waitstatus_to_exitcode(status) != expected:
        sys.exit(f"failed: {shlex.join(command)}")
    return Usage(1000 * (usage.ru_utime + usage.ru_stime), usage.ru_maxrss / 1024)


def corpus(*arguments: str) -> str:
    """What the corpus builder prints."""
    builder = ROOT / "benches/corpus/corpus.py"
    return subprocess.check_output([builder, *arguments], text=True).strip()


def heading(*cells: str) -> None:
    """Starts a table."""
    print(f"\n| {' | '.join(cells)} |\n|---|{'--:|' * (len(cells) - 1)}")


def row(name: str, *numbers: float) -> None:
    """A line of a table."""
    cells = [f"{number:,.0f}" if number >= 200 else f"{number:.1f}" for number in numbers]
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def start_up(regcert: str, folder: Path) -> bool:
    """What the wrapper adds to a file with next to no code, beside clang on a typical one."""
    (folder / "empty.c").touch()
    (folder / "one-line.c").write_text("int f(int x) { return x; }\n")
    typical = next(it for it in corpus("sources", "lua").split("\n") if it.endswith("/lbaselib.c"))
    heading("File", "clang, ms", "Added with the kernel, ms", "Added with both provers, ms")
    times: dict[str, tuple[float, float]] = {}
    for source in ["empty.c", "one-line.c", typical]:
        clang = ["clang-22", "-O2", "-c", source]
        wrapped = [[regcert, "compile", "--prover", it, *clang] for it in ["kernel", "both"]]
        # Taking turns, so that a busy machine slows all alike.
        rounds = [[measure(it, folder)[0] for it in [clang, *wrapped]] for _ in range(21)]
        plain, kernel, both = (min(runs) for runs in zip(*rounds, strict=True))
        row(f"`{Path(source).name}`", plain, kernel - plain, both - plain)
        times[source] = (plain, both - plain)
    share = times["one-line.c"][1] / times[typical][0]
    print(f"\nStart-up is {share:.1%} of clang's time on `{Path(typical).name}`.")
    return share < START_UP_GOAL


def spoil(regcert: str, function: str, folder: Path) -> None:
    """Writes `wrong.ra`, whose allocation of `function` trusts a call to preserve `$r11`."""
    right = [regcert, "capture", str(folder / "in.ra"), "--function", function]
    source, keyword, code = subprocess.check_output(right, text=True).partition("\nallocation ")
    (folder / "wrong.ra").write_text(source + keyword + re.sub(r"\$r14", "$r11", code))


def commands(regcert: str, folder: Path) -> bool:
    """Each command on a small function and on SQLite."""
    small, large = folder / "small", folder / "large"
    small.mkdir()
    large.mkdir()
    (small / "in.c").write_text(SMALL)
    measure(["clang-22", "-O2", "-emit-llvm", "-c", "in.c"], small)
    shutil.copy(f"{corpus('bitcode', 'sqlite')}/sqlite3.bc", large / "in.bc")

    def time(line: str) -> None:
        command = [regcert, *line.split()]
        least = min(measure(command, small) for _ in range(9))
        row(f"`{line}`", least.milliseconds, *measure(command, large))

    heading("Command", "Small, ms", "SQLite, ms", "SQLite, MB")
    for line in COMMANDS:
        time(line)
    spoil(regcert, "sum", small)
    spoil(regcert, "sqlite3VdbeExec", large)
    time("reduce wrong.ra -o small.ra")
    return True


def long_function(instructions: int) -> Iterator[str]:
    """The lines of a chain of short loops, with a call in each and 20 values live throughout."""
    live, chance = [f"%x{number}" for number in range(20)], random.Random(0)
    yield "regcert 1\ntarget x86-64\nfunction long {\nentry:\n"
    yield from (f"  {value} = input\n" for value in live)
    yield "  jump -> b0\n"
    blocks = instructions // 20
    for block in range(blocks):
        yield f"b{block}:\n"
        for step in range(9):
            (a, b, c), fresh = chance.choices(live, k=3), f"%t{9 * block + step}"
            yield f"  {fresh} = add {a}, {b}\n  {c}(tied) = mul {c}, {fresh}\n"
        yield f"  call g, {chance.choice(live)}($rdi) {{clobbers @caller-saved}}\n"
        yield f"  branch {chance.choice(live)} -> b{block}, b{block + 1}\n"
    yield f"b{blocks}:\n"
    yield from (f"  output {value}\n" for value in live)
    yield "  ret\n}\n"


def size(regcert: str, folder: Path) -> bool:
    """Functions of 100,000 and a million instructions, and one above the limit."""

    def write(instructions: int) -> None:
        with (folder / "in.ra").open("w") as file:
            file.writelines(long_function(instructions))

    usages = []
    for instructions in [100_000, 1_000_000]:
        write(instructions)
        usages.append([measure([regcert, *line.split()], folder) for line in SIZE_COMMANDS])
    heading("Command", "100,000: ms", "MB", "1,000,000: ms", "MB")
    for line, smaller, larger in zip(SIZE_COMMANDS, *usages, strict=True):
        row(f"`{line}`", *smaller, *larger)
    write(INSTRUCTION_LIMIT)
    time, memory = measure([regcert, "allocate", "in.ra"], folder, expected=2)
    print(f"\nA function above the limit is refused in {time:,.0f} ms and {memory:,.0f} MB.")
    return all(b.megabytes < GROWTH_GOAL * a.megabytes for a, b in zip(*usages, strict=True))


def main() -> None:
    """Prints the tables, and fails if a goal is missed."""
    parts = {"start-up": start_up, "commands": commands, "size": size}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("regcert", type=os.path.abspath)
    parser.add_argument("--only", choices=parts)
    args = parser.parse_args()
    met = []
    for name in [args.only] if args.only else parts:
        with tempfile.TemporaryDirectory() as folder:
            met.append(parts[name](args.regcert, Path(folder)))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
