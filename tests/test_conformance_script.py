"""scripts/conformance.py, against a stand-in for the scorer."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parent.parent / "scripts" / "conformance.py"
ONE_FAILS = "ok zoo/a: 3 lines\nFAIL zoo/b: wrong: 1 != 2\n1 passed, 1 failed"


def check(folder, output, status, known, *flags):
    (folder / "score.py").write_text(f"print({output!r})\nraise SystemExit({status})\n")
    (folder / "known.txt").write_text(known)
    command = [sys.executable, SCRIPT, folder, "--job", "run", "--known", folder / "known.txt", *flags]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_known_failure_passes(tmp_path):
    result = check(tmp_path, ONE_FAILS, 1, "run zoo/a\nrun zoo/b\n")
    assert result.returncode == 0
    assert "no longer fails: zoo/a" in result.stdout


def test_a_new_failure_fails_with_its_cause(tmp_path):
    result = check(tmp_path, ONE_FAILS, 1, "train zoo/b\n")
    assert result.returncode == 1
    assert "FAIL zoo/b: wrong: 1 != 2" in result.stdout


@pytest.mark.parametrize(("given", "used"), [(None, "0"), ("7", "7")])
def test_cases_run_with_a_seed(tmp_path, monkeypatch, given, used):
    monkeypatch.delenv("TENSORFERRY_RUN_SEED", raising=False)
    if given:
        monkeypatch.setenv("TENSORFERRY_RUN_SEED", given)
    (tmp_path / "score.py").write_text(
        "import os\nprint('FAIL zoo/a: seed', os.environ['TENSORFERRY_RUN_SEED'])\nprint('0 passed, 1 failed')\nexit(1)"
    )
    result = subprocess.run([sys.executable, SCRIPT, tmp_path, "--job", "run"], capture_output=True, text=True)
    assert f"FAIL zoo/a: seed {used}\n" in result.stdout


def test_update_rewrites_only_the_jobs_that_ran(tmp_path):
    assert check(tmp_path, ONE_FAILS, 1, "run zoo/a\ntrain zoo/c\n", "--update").returncode == 0
    assert (tmp_path / "known.txt").read_text().splitlines()[1:] == ["run zoo/b", "train zoo/c"]


@pytest.mark.parametrize(
    ("output", "status"), [("0 passed, 0 failed", 1), ("", 2), ("ok zoo/a", 1), ("ok zoo/a\n1 passed, 0 failed", 1)]
)
def test_a_scorer_without_a_verdict_fails_and_updates_nothing(tmp_path, output, status):
    result = check(tmp_path, output, status, "run zoo/b\n", "--update")
    assert result.returncode == 1
    assert result.stderr.startswith("error: run: ")
    assert (tmp_path / "known.txt").read_text() == "run zoo/b\n"
