#!/usr/bin/env python3
"""Audits linked images of the corpus, with and without link-time optimisation.

Each audit must account for every function that `llvm-nm` finds. It must then fail, once one object
is rebuilt without regcert.
"""

import argparse
import itertools
import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from corpus import CLANG, HERE, Build, output_of, program_names, run_all
from matrix import Record
from programs import TARGETS

START_UP = HERE.parents[1] / "examples" / "linux-start-up.txt"
WAYS = {"separate": [], "full": ["-flto", "-fuse-ld=lld"], "thin": ["-flto=thin", "-fuse-ld=lld"]}
# Separate compilation, with a linker other than the target's default.
LINKERS = {linker: [f"-fuse-ld={linker}"] for linker in ("lld", "bfd", "mold")}


def audit(regcert: str, image: Path, proofs: Path) -> tuple[bool, list[Record]]:
    """Whether the audit passes, and what it says of each function."""
    report = image.with_suffix(".json")
    options = ["--accept-file", str(START_UP), "--accept=OUTLINED_FUNCTION_*", f"--json={report}"]
    command = [regcert, "audit", str(image), str(proofs), *options]
    status = subprocess.run(command, check=False, capture_output=True).returncode
    return status == 0, json.loads(report.read_text(encoding="utf-8"))["functions"]


def unlisted(image: Path, functions: list[Record]) -> Counter[str]:
    """The symbols of code that `llvm-nm` finds and the audit does not list."""
    rows = (line.split() for line in output_of(["llvm-nm-22", "-P", image]).decode().splitlines())
    symbols = Counter(row[0] for row in rows if row[1] in "tTW" and int(row[3], 16) > 0)
    # mold labels each PLT entry, and the audit lists the PLT as a whole.
    symbols = Counter({name: count for name, count in symbols.items() if "$plt" not in name})
    return symbols - Counter(name for it in functions for name in (it["name"], *it["aliases"]))


def try_one(regcert: str, build: Build, way: list[str], folder: Path) -> tuple[list[str], bool]:
    """The cells of one row, and whether all is as it must be."""
    proofs, image = folder / "proofs", folder / "image"
    certify = [regcert, "compile", f"--certificates={proofs}", CLANG]
    sources = [*build.sources(), build.main]
    objects = [folder / f"{number}.o" for number in range(len(sources))]
    units = zip(sources, objects, strict=True)
    steps = [[*build.source_flags, "-c", str(source), "-o", str(out)] for source, out in units]
    libraries = TARGETS[build.target].libraries
    link = [*certify, *build.machine_flags, *way, *map(str, objects), *libraries, "-o", str(image)]
    run_all([*([*certify, "-Qunused-arguments", *way, *step] for step in steps), link], jobs=1)
    passes, functions = audit(regcert, image, proofs)
    counts = Counter(it["coverage"] for it in functions)
    missing = unlisted(image, functions).total()
    passes &= missing == 0 and build.behaves(image)

    # With the same options it could get the same code, which the old certificate would still cover.
    run_all([[CLANG, *steps[0], "-fno-omit-frame-pointer", "-O1"], link], jobs=1)
    passes_still, functions = audit(regcert, image, proofs)
    uncovered = sum(it["coverage"] == "uncovered" for it in functions)
    cells = [counts["proved"], counts["accepted"], counts["uncovered"], missing, uncovered]
    return [str(cell) for cell in cells], passes and not passes_still and uncovered > 0


def main() -> None:
    """Prints a row for each program, target, level and way to link."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("regcert")
    parser.add_argument("programs", type=program_names)
    parser.add_argument("--targets", default="x86_64")
    parser.add_argument("--levels", default="O2")
    parser.add_argument("--ways", default=",".join(WAYS), help=", ".join(WAYS | LINKERS))
    args = parser.parse_args()
    print("| Program | Target | Link | Proved | Accepted | Uncovered | Unlisted | Then uncovered |")
    print("|---|---|---|--:|--:|--:|--:|--:|")
    failed = False
    lists = (text.split(",") for text in (args.targets, args.levels, args.ways))
    for name, target, level, way in itertools.product(args.programs, *lists):
        with tempfile.TemporaryDirectory() as folder:
            build = Build(name, target, level)
            cells, is_right = try_one(args.regcert, build, (WAYS | LINKERS)[way], Path(folder))
        print(f"| {name} | {target} -{level} | {way} | {' | '.join(cells)} |", flush=True)
        failed |= not is_right
    sys.exit(failed)


if __name__ == "__main__":
    main()
