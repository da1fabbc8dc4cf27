"""The emitted train.py against every conformance case that has both `convert` and `train`.

It takes minutes, and runs only if TRAIN_CASES is a glob of the cases to run, such as `*`. The suites are in
../shared, or in the folders that TENSORFERRY_SUITES lists. Keras runs under TF2_PYTHON on the tensorflow and jax
backends, or else under this interpreter on jax alone.
"""

import fnmatch
import json
import os
import subprocess
import sys
import sysconfig
import tarfile
from pathlib import Path

import numpy as np
import pytest

HERE = Path(__file__).resolve().parent
ARCHIVES = [HERE.parent.parent / "shared" / "conformance" / "suites" / f"{name}.tar.xz" for name in ("zoo", "wild")]
COMMAND = os.environ.get("TENSORFERRY", Path(sysconfig.get_path("scripts")) / "tensorferry")
PYTHON = os.environ.get("TF2_PYTHON")
CASES = os.environ.get("TRAIN_CASES")

pytestmark = pytest.mark.skipif(not CASES, reason="set TRAIN_CASES='*' to train the conformance cases")

UNBIASED = "these fused batch norms used the unbiased one"
SPARSE_CLIPPING = "clips sparse gradients"
# These record an output or a metric in place of their loss.
WITHOUT_LOSS = ["fsrcnn_meta", "mlnet_cifar_meta"]


def tensorferry(*arguments):
    return subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, text=True)


def variable_name(fetch):
    return fetch.rsplit(":", 1)[0].removesuffix("/Read/ReadVariableOp")


class Case:
    def __init__(self, folder, scratch):
        self.folder, self.scratch, self.converted = folder, scratch, scratch / "converted"
        self.spec = json.loads((folder / "case.json").read_text())
        self.model = [folder / self.spec["model"]]
        if "checkpoint" in self.spec:
            self.model.append(f"--checkpoint={folder / self.spec['checkpoint']}")

    def convert(self):
        job = self.spec["convert"]
        flags = [f"--{role}={tensor}" for role in ("input", "output") for tensor in job[f"{role}s"]]
        flags += [f"--training={job['training']}"] if job.get("training") else []
        flags += [f"--set={name}={value}" for name, value in job.get("set", {}).items()]
        done = tensorferry("convert", *self.model, *flags, "-o", self.converted)
        assert done.returncode == 0, done.stderr
        self.report = (self.converted / "report.md").read_text()
        assert (self.converted / "train.py").exists(), [line for line in self.report.splitlines() if "train.py" in line]
        return json.loads((self.converted / "variables.json").read_text())

    def fetch(self, file, tensors, *flags):
        inits = [f"--init={op}" for op in self.spec.get("init", [])]
        fetches = [f"--fetch={tensor}" for tensor in tensors]
        done = tensorferry("run", *self.model, *inits, *flags, *fetches, "--out", self.scratch / file)
        assert done.returncode == 0, done.stderr
        return self.scratch / file

    def batches(self, arguments):
        """The feeds of each step, then those of the loss. A model with an input pipeline takes a new batch for each."""
        train = self.spec["train"]
        if np.load(self.folder / train["feeds"]).files:
            return [self.folder / train["feeds"]] * (train["steps"] + 1)
        skip = f"--target={variable_name(arguments[0])}"
        skips = [[skip, f"--steps={count}"] if count else [] for count in range(train["steps"] + 1)]
        return [self.fetch(f"batch_{count}.npz", arguments, *flags) for count, flags in enumerate(skips)]

    def are_equal(self, one, other, feeds):
        if one == other:
            return True
        values = np.load(self.fetch("both.npz", [one, other], "--force", f"--feeds={feeds}"))
        return np.allclose(values[one], values[other], rtol=1e-6)

    def job(self):
        described, train = self.convert(), self.spec["train"]
        (op,) = train["targets"]
        (step,) = [step for step in described["training"]["steps"].values() if op in step["ops"]]
        *batches, final = self.batches(list(step["arguments"].values()))

        expected, losses, outputs = {}, {}, self.spec["convert"]["outputs"]
        for fetch, value in np.load(self.folder / train["expected"]).items():
            if variable_name(fetch) in described["variables"]:
                expected[variable_name(fetch)] = value
            elif fetch in outputs:
                expected[fetch] = value
            elif self.are_equal(fetch, step["loss"], final):
                expected[fetch], losses[fetch] = value, op
            else:
                print(f"{self.folder.name}: {fetch} is a metric, not the loss that is trained, and is left out")
        assert losses or self.folder.name in WITHOUT_LOSS
        np.savez(self.scratch / "expected.npz", **expected)

        recipes = [weight["from"] for weight in described["weights"].values()]
        groups = [set(sources(recipe)) for recipe in recipes + list(described["training"]["state"].values())]
        others = sorted({name for group in groups if group & set(expected) for name in group} - set(expected))
        siblings = np.load(self.fetch("others.npz", others)) if others else {}
        tolerance = {"rtol": 1e-4, "atol": 1e-5} | self.spec | train
        return {
            "folder": str(self.converted),
            "steps": [[op, str(batch)] for batch in batches],
            "final": str(final),
            "expected": str(self.scratch / "expected.npz"),
            "losses": losses,
            "inputs": self.spec["convert"]["inputs"],
            "outputs": outputs,
            "shapes": {variable_name(name): value.shape for name, value in siblings.items()},
            "rtol": tolerance["rtol"],
            "atol": tolerance["atol"],
        }

    def is_explained(self, name, distance, backend):
        """Whether the report states a difference that accounts for a value being this far off."""
        if "moving_variance" in name and UNBIASED in self.report:
            return distance < 0.05
        return backend == "jax" and SPARSE_CLIPPING in self.report and distance < 1e-3


def sources(recipe):
    return [recipe] if isinstance(recipe, str) else [name for part in recipe.get("of", []) for name in sources(part)]


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """Each case with its job, or with the reason why it has none."""
    roots = [Path(root) for root in os.environ.get("TENSORFERRY_SUITES", "").split(os.pathsep) if root]
    if not roots:
        if not all(archive.exists() for archive in ARCHIVES):
            pytest.skip("the conformance suites are not in ../shared")
        roots = [tmp_path_factory.mktemp("suites")]
        for archive in ARCHIVES:
            with tarfile.open(archive) as tar:
                tar.extractall(roots[0], filter="data")
    found = {}
    for file in sorted(file for root in roots for file in root.rglob("case.json")):
        name = file.parent.name
        is_wanted = fnmatch.fnmatchcase(name, CASES)
        if is_wanted and {"convert", "train"} <= set(json.loads(file.read_text())):
            case = Case(file.parent, tmp_path_factory.mktemp(name))
            try:
                found[name] = case, case.job()
            except AssertionError as error:
                found[name] = case, str(error)
    assert found
    return found


@pytest.mark.parametrize("backend", ["tensorflow", "jax"])
def test_the_steps_give_what_tensorflow_did(backend, cases, tmp_path):
    if backend == "tensorflow" and not PYTHON:
        pytest.skip("TF2_PYTHON does not name an interpreter with TensorFlow")
    problems = [f"{name}: {job}" for name, (_, job) in cases.items() if isinstance(job, str)]
    jobs = {
        name: job
        for name, (case, job) in cases.items()
        if isinstance(job, dict) and (backend == "tensorflow" or not case.spec["convert"].get("needs_tensorflow"))
    }
    (tmp_path / "jobs.json").write_text(json.dumps(jobs))
    command = [PYTHON or sys.executable, HERE / "train_check.py", tmp_path / "jobs.json"]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"KERAS_BACKEND": backend})
    assert done.returncode == 0, done.stderr
    for name, result in json.loads(done.stdout).items():
        problems += [f"{name}: {result['failure']}"] if "failure" in result else []
        for value, (tolerances, distance) in result.get("errors", {}).items():
            if tolerances > 1:
                line = f"{name}: {value} is off by {distance:.1e}"
                if cases[name][0].is_explained(value, distance, backend):
                    print(f"{line}, as the report explains")
                else:
                    problems.append(line)
    print(f"{len(jobs)} cases ran on {backend}")
    assert not problems, "\n".join(problems)


def test_the_source_is_clean(cases):
    files = [case.converted / "train.py" for case, job in cases.values() if isinstance(job, dict)]
    for check in (["check"], ["format", "--diff"]):
        done = subprocess.run(
            [sys.executable, "-m", "ruff", *check, "--isolated", "--no-cache", *files], capture_output=True
        )
        assert done.returncode == 0, done.stdout.decode()
