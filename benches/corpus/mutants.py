#!/usr/bin/env python3
"""Changes LLVM's own allocation before it is exported, and judges the verdicts by running it.

Each round makes one change to every function, and asks regcert which changed functions are still
right. The program is then built with just those changes, and must behave as a plain build does.
As a control, a build with the refuted changes of one kind must not.
"""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from corpus import CLANG, HERE, Build, output_of, program_names
from matrix import read_records

FAULTY_PASS = HERE.parents[1] / "bridges" / "llvm" / "tests" / "faulty_pass.cpp"
VERDICTS = ("proved", "refuted", "undecided")
CONTROL_KIND = "delete"
PROOF_SECONDS = 10
WORKLOAD_SECONDS = 120

Mutant = tuple[str, str, str]
"""A source file, a function in it and the kind of its change."""


@dataclass(frozen=True)
class Campaign:
    """One program for one target, and a folder to work in."""

    build: Build
    regcert: list[str]
    plugin: Path
    folder: Path

    def verdicts(self, seed: int) -> dict[Mutant, str]:
        """Changes every function, and says what regcert makes of each."""
        log, records = self.folder / "log", self.folder / "records"
        log.write_text("")
        records.write_text("")
        environment = os.environ | {"MUTANT_SEED": str(seed), "MUTANT_LOG": str(log)}
        # Later passes may crash on a wrong function.
        flags = ["-Xclang", "-disable-llvm-passes", "-mllvm", "-stop-after=machine-cp", "-S"]
        for unit in sorted(self.build.bitcode().iterdir()):
            compiler = [CLANG, *self.build.machine_flags, f"-fplugin={self.plugin}", *flags]
            command = [*self.regcert, "--json", str(records), *compiler, str(unit), "-o", "unit.s"]
            subprocess.run(
                command, check=False, env=environment, cwd=self.folder, stderr=subprocess.DEVNULL
            )
        found = {(it["source"], it["function"]): it["verdict"] for it in read_records(records)}
        changes = (line.split("\t") for line in log.read_text().splitlines())
        return {(source, name, kind): found[source, name] for source, name, kind in changes}

    def behaves_with(self, seed: int, mutants: list[Mutant]) -> bool:
        """Whether a build with just these changes prints what a plain one does."""
        only, log = self.folder / "only", self.folder / "log"
        only.write_text("".join("\t".join(mutant) + "\n" for mutant in mutants))
        log.write_text("")
        variables = [f"MUTANT_SEED={seed}", f"MUTANT_ONLY={only}", f"MUTANT_LOG={log}"]
        compiler = ["env", *variables, CLANG, f"-fplugin={self.plugin}"]
        command = self.build.workload(self.build.link(compiler, self.folder / "build"))
        if sorted(log.read_text().splitlines()) != sorted(only.read_text().splitlines()):
            sys.exit("mutants: the second build did not make the changes of the first")
        try:
            ran = subprocess.run(
                command, check=False, capture_output=True, timeout=WORKLOAD_SECONDS, cwd=self.folder
            )
        except subprocess.TimeoutExpired:
            return False
        return ran.returncode == 0 and ran.stdout == (self.build.plain() / "output").read_bytes()

    def culprit(self, seed: int, mutants: list[Mutant]) -> Mutant:
        """One of `mutants`, with which the program misbehaves."""
        while len(mutants) > 1:
            half = len(mutants) // 2
            mutants = mutants[half:] if self.behaves_with(seed, mutants[:half]) else mutants[:half]
        return mutants[0]

    def run(self, seeds: range) -> Counter[str]:
        """Counts the verdicts, and under `wrong` the rounds in which a proved change did harm."""
        counts: Counter[str] = Counter()
        for seed in seeds:
            verdicts = self.verdicts(seed)
            counts.update(verdicts.values())
            proved = [mutant for mutant, verdict in verdicts.items() if verdict == "proved"]
            if not self.behaves_with(seed, proved):
                counts["wrong"] += 1
                print(
                    f"seed {seed}: proved but wrong:", *self.culprit(seed, proved), file=sys.stderr
                )
            if seed == seeds[0]:
                refuted = (mutant for mutant, verdict in verdicts.items() if verdict == "refuted")
                if self.behaves_with(seed, [it for it in refuted if it[2] == CONTROL_KIND]):
                    sys.exit("mutants: the workload does not notice the control's changes")
        return counts


def main() -> None:
    """Prints a row for each target and program."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("regcert", type=Path)
    parser.add_argument("programs", type=program_names)
    parser.add_argument("--targets", default="x86_64,aarch64,riscv64")
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--prover", default="kernel")
    args = parser.parse_args()
    options = ["--quiet", f"--prover={args.prover}", f"--time-limit={PROOF_SECONDS}"]
    regcert = [str(args.regcert.resolve()), "compile", *options]

    print("| Target | Program | Proved | Refuted | Undecided | Rounds with a wrong proof |")
    print("|---|---|---|---|---|---|")
    wrong = 0
    with tempfile.TemporaryDirectory() as name:
        plugin = Path(name) / "faulty_pass.so"
        flags = shlex.split(output_of(["llvm-config-22", "--cxxflags"]).decode())
        output_of(["clang++-22", *flags, "-fPIC", "-shared", FAULTY_PASS, "-o", plugin])
        for target in args.targets.split(","):
            for program in args.programs:
                campaign = Campaign(Build(program, target), regcert, plugin, Path(name))
                counts = campaign.run(range(args.seed, args.seed + args.rounds))
                cells = [target, program, *(str(counts[key]) for key in (*VERDICTS, "wrong"))]
                print(f"| {' | '.join(cells)} |", flush=True)
                wrong += counts["wrong"]
    sys.exit(wrong > 0)


if __name__ == "__main__":
    main()
