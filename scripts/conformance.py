"""Scores the conformance suites, and fails if a case fails that tests/known_failures.txt does not list.

TENSORFERRY names the command to score, and TF2_PYTHON the Python that the suites' oracles.sh installed.
"""

from __future__ import annotations

import argparse
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
KNOWN_FAILURES = ROOT / "tests" / "known_failures.txt"
HEADER = "# Conformance cases that fail, as JOB CASE. `scripts/conformance.py --update` rewrites this file.\n"

# The scorer's arguments for each job.
JOBS = {
    "run": ["run", "zoo", "wild", "ops", "ops-extra"],
    "train": ["train", "zoo", "wild"],
    "run-cuda": ["run", "zoo", "wild", "--device", "cuda"],
    "train-cuda": ["train", "zoo", "wild", "--device", "cuda"],
    "ckpt": ["ckpt", "checkpoints", "zoo", "wild"],
    "convert-tensorflow": ["convert", "zoo", "wild", "--backend", "tensorflow"],
    "convert-jax": ["convert", "zoo", "wild", "--backend", "jax"],
    "convert-tensorferry": ["convert", "zoo", "wild", "--backend", "tensorferry"],
}
# Each further backend takes minutes that CI does not have. The Python tests run on both anyway.
DEFAULT_JOBS = [job for job in JOBS if job not in ("convert-jax", "convert-tensorferry")]


class ScorerError(Exception):
    """The scorer gave no verdict that can be trusted."""


def emulate_gpu(folder: Path) -> bool:
    """Builds the emulated GPU there, and makes it this process's `cuda`. Returns False where it cannot be built."""
    if sys.platform != "linux" or not shutil.which("g++"):
        return False
    subprocess.run([ROOT / "crates" / "cuda" / "emulator" / "build", folder], check=True)
    os.environ.update(TENSORFERRY_CUDA_PATH=str(folder), TENSORFERRY_CUDA_CACHE=str(folder / "cache"))
    return True


def lend_packages(folder: Path) -> None:
    """Lets TF2_PYTHON import our two packages from this Python, and nothing else of it."""
    folder.mkdir()
    for name in "tensorferry", "keras_tensorferry":
        spec = importlib.util.find_spec(name)
        if spec is None or spec.origin is None:
            raise ScorerError(f"{name} is not installed in {sys.executable}")
        (folder / name).symlink_to(Path(spec.origin).parent)
    os.environ["PYTHONPATH"] = str(folder)


def score(conformance: Path, job: str) -> tuple[set[str], dict[str, str]]:
    """Returns the cases that passed, and the cause for each that failed."""
    workers = min(os.cpu_count() or 1, 4)
    command = [sys.executable, str(conformance / "score.py"), *JOBS[job], "--verbose", "--jobs", str(workers)]
    # A graph with unseeded dropout can miss its recording by chance, in TensorFlow too. A seed makes verdicts repeat.
    environment = {"TENSORFERRY_RUN_SEED": "0", **os.environ}
    result = subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", errors="replace", env=environment)
    passed = set(re.findall(r"^ok ([^\s:]+)", result.stdout, re.MULTILINE))
    failed = dict(re.findall(r"^FAIL ([^\s:]+):? ?(.*)", result.stdout, re.MULTILINE))
    if not passed and not failed:
        raise ScorerError(f"no case was scored (exit status {result.returncode})")
    summary = f"{len(passed)} passed, {len(failed)} failed"
    if result.stdout.splitlines()[-1] != summary or result.returncode != bool(failed):
        raise ScorerError(f"the scorer broke off after {summary} (exit status {result.returncode})")
    return passed, failed


def read_known(path: Path) -> dict[str, set[str]]:
    known: dict[str, set[str]] = {job: set() for job in JOBS}
    for line in path.read_text(encoding="utf-8").splitlines():
        if line and not line.startswith("#"):
            job, case = line.split()
            known[job].add(case)
    return known


def write_known(path: Path, known: dict[str, set[str]]) -> None:
    lines = [f"{job} {case}\n" for job, cases in known.items() for case in sorted(cases)]
    path.write_text(HEADER + "".join(lines), encoding="utf-8")


def main(scratch: Path) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("conformance", type=Path, help="the folder that holds score.py and the suites")
    parser.add_argument("--job", action="append", choices=JOBS, help="score only this job (repeatable)")
    parser.add_argument("--known", type=Path, default=KNOWN_FAILURES, metavar="FILE", help="another list of failures")
    parser.add_argument("--update", action="store_true", help="make the list say what fails now")
    options = parser.parse_args()

    known = read_known(options.known)
    regressions = 0
    for job in options.job or DEFAULT_JOBS:
        start = time.monotonic()
        if "cuda" in JOBS[job] and not emulate_gpu(scratch):
            print(f"{job}: SKIPPED, since the emulated GPU needs Linux and g++")
            continue
        try:
            if job == "convert-tensorferry":
                lend_packages(scratch / "packages")
            passed, failed = score(options.conformance, job)
        except ScorerError as error:
            print(f"error: {job}: {error}", file=sys.stderr)
            return 1
        new = sorted(failed.keys() - known[job])
        regressions += len(new)
        print(f"{job}: {len(passed)} passed, {len(failed)} failed ({len(new)} new), {time.monotonic() - start:.0f} s")
        for case in new:
            print(f"  FAIL {case}: {failed[case]}")
        for case in sorted(known[job] - failed.keys()):
            print(f"  no longer fails: {case}")
        sys.stdout.flush()
        known[job] = set(failed)

    if options.update:
        write_known(options.known, known)
    elif regressions:
        print(f"error: {regressions} failure(s) are not listed in {options.known}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(main(Path(temporary)))
