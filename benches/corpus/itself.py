#!/usr/bin/env python3
"""Has regcert certify its own `cargo build --release`, and compares the binary with a plain one."""

import argparse
import filecmp
import json
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

from corpus import HERE
from matrix import read_records, seconds

ROOT = HERE.parents[1]
WORK = ROOT / "target" / "itself"
GOAL = 0.999


def build(name: str, prefix: list[str]) -> Path:
    """Builds regcert in the directory `name`, with `prefix` before Cargo's command line.

    Paths end up in a binary, so all builds use one.
    """
    folder, shared = WORK / name, WORK / "building"
    shutil.rmtree(shared, ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    folder.rename(shared)
    try:
        command = ["cargo", "build", "--locked", "--release", "--target-dir", str(shared)]
        subprocess.run([*prefix, *command], check=True, cwd=ROOT)
    finally:
        shared.rename(folder)
    return folder / "release" / "regcert"


def audit(regcert: Path, binary: Path, proofs: Path) -> str:
    """How much of `binary` the certificates cover. The rest is the prebuilt std, and HiGHS."""
    report = WORK / "audit.json"
    command = [str(regcert), "audit", str(binary), str(proofs), "--json", str(report)]
    subprocess.run([*command, "--accept=*"], check=True, stdout=subprocess.DEVNULL)
    functions = json.loads(report.read_text(encoding="utf-8"))["functions"]
    return f"{sum(it['coverage'] == 'proved' for it in functions):,} of {len(functions):,}"


def main() -> None:
    """Prints the figures, and fails if a goal is missed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prover", default="both")
    args = parser.parse_args()
    plain = build("plain", ["env", "RUSTC_WRAPPER="])

    results = WORK / "results"
    for stale in (WORK / "certified", results):
        shutil.rmtree(stale, ignore_errors=True)
    results.mkdir()
    options = [f"--prover={args.prover}", "--allow-undecided"]
    options += [f"--{name}={results / name}" for name in ("json", "certificates", "reproducers")]
    certified = build("certified", ["env", "RUSTC_WRAPPER=", str(plain), "compile", *options])

    records = read_records(results / "json")
    verdicts = Counter(record["verdict"] for record in records)
    is_same = filecmp.cmp(plain, certified, shallow=False)
    print("| Proved | Refuted | Undecided | Kernel | Z3 | Binary | Its functions proved |")
    print("|--:|--:|--:|--:|--:|---|--:|")
    cells = [f"{verdicts[verdict]:,}" for verdict in ("proved", "refuted", "undecided")]
    cells += [f"{seconds(records, prover):.0f} s" for prover in ("kernel", "z3")]
    cells += ["Identical" if is_same else "Differs"]
    cells += [audit(plain, certified, results / "certificates")]
    print(f"| {' | '.join(cells)} |")
    sys.exit(not is_same or verdicts["refuted"] > 0 or verdicts["proved"] < GOAL * len(records))


if __name__ == "__main__":
    main()
