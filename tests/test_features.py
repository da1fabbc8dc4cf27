"""Conversion of feature columns, tables and text (fixtures/features), against what TensorFlow 1.15.5 computed.

Models that work on strings or hashes run only where TensorFlow is installed, or TF2_PYTHON names a Python with it.
"""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest

FEATURES = Path(__file__).resolve().parent.parent / "fixtures" / "features"
COMMAND = os.environ.get("TENSORFERRY", Path(sysconfig.get_path("scripts")) / "tensorferry")
TENSORFLOW = os.environ.get("TF2_PYTHON") or (sys.executable if importlib.util.find_spec("tensorflow") else None)
PORTABLE, WITH_TENSORFLOW = ["numbers", "embeddings"], ["categories", "examples", "text"]

# Runs in a converted folder, after its own test. The argument is the fixture's arrays.
CHECK = """
import sys
import keras, numpy as np, test_model
from model import load

test_model.test_inference()
case = np.load(sys.argv[1])
inputs, expected = ([case[key] for key in sorted(case) if key.startswith(kind)] for kind in ("input", "output"))
inputs = [keras.ops.convert_to_tensor(x, "string" if x.dtype.kind == "S" else None) for x in inputs]
inputs = inputs if len(inputs) > 1 else inputs[0]
model = load()
model.save("saved.keras")
for results in (model(inputs), keras.saving.load_model("saved.keras").predict_on_batch(inputs)):
    for result, wanted in zip(keras.tree.flatten(results), expected, strict=True):
        result = np.asarray(result)
        assert result.shape == wanted.shape
        if wanted.dtype.kind == "S":
            assert result.tolist() == wanted.tolist()
        else:
            np.testing.assert_allclose(result, wanted, rtol=1e-5, atol=1e-6)
"""


def convert(name, folder):
    case = json.loads((FEATURES / name / "case.json").read_text())
    flags = [word for role in ("input", "output") for tensor in case[f"{role}s"] for word in (f"--{role}", tensor)]
    command = [COMMAND, "convert", FEATURES / name / "model", *flags, "-o", folder]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    root = tmp_path_factory.mktemp("features")

    def folder(name):
        if not (root / name).exists():
            done = convert(name, root / name)
            assert done.returncode == 0, done.stderr
        return root / name

    return folder


def check_on_keras(name, folder, python, backend):
    command = [python, "-c", CHECK, FEATURES / name / "case.npz"]
    environment = {**os.environ, "KERAS_BACKEND": backend}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("name", PORTABLE)
def test_columns_of_numbers_run_on_jax(name, converted):
    check_on_keras(name, converted(name), sys.executable, "jax")


@pytest.mark.skipif(not TENSORFLOW, reason="needs TensorFlow: install it, or set TF2_PYTHON")
@pytest.mark.parametrize("name", PORTABLE + WITH_TENSORFLOW)
def test_all_columns_run_on_tensorflow(name, converted):
    check_on_keras(name, converted(name), TENSORFLOW, "tensorflow")


@pytest.mark.parametrize("name", PORTABLE + WITH_TENSORFLOW)
def test_tensorflow_is_imported_and_reported_only_where_needed(name, converted):
    source, report = ((converted(name) / file).read_text() for file in ("model.py", "report.md"))
    assert ("import tensorflow" in source) == ("tensorflow backend" in report) == (name in WITH_TENSORFLOW)


@pytest.mark.parametrize("name", PORTABLE + WITH_TENSORFLOW)
def test_the_source_is_clean(name, converted):
    ruff = shutil.which("ruff", path=sysconfig.get_path("scripts")) or "ruff"
    for command in (["check"], ["format", "--diff"]):
        done = subprocess.run([ruff, *command, "--isolated", "--no-cache", converted(name)], capture_output=True)
        assert done.returncode == 0, done.stdout.decode()


def test_a_long_vocabulary_is_a_file_in_its_own_order(converted):
    words = json.loads((converted("categories") / "town_lookup_keys.json").read_bytes())
    assert words == (FEATURES / "categories/model/assets/towns.txt").read_text("utf-8").splitlines()
    assert "town299" not in (converted("categories") / "model.py").read_text()


def test_the_check_uses_known_unknown_and_absent_words(converted):
    with np.load(converted("categories") / "sample.npz") as sample:
        colours = set(sample["input_1"].tolist())
        towns = set(sample["input_0"].flat)
    assert colours > {b"red", b"green", b"blue"}
    assert b"" in towns | colours


def test_a_shared_embedding_stays_one_weight(converted):
    variables = json.loads((converted("embeddings") / "variables.json").read_text())["variables"]
    [shared] = [entry for name, entry in variables.items() if "shared" in name]
    assert len(shared["keras"]) == 1


@pytest.mark.parametrize(
    ("name", "culprit"), [("refused_weighted_indicator", "ScatterNd"), ("refused_mutable_table", "MutableHashTable")]
)
def test_what_has_no_layer_is_refused_by_name(name, culprit, tmp_path):
    done = convert(name, tmp_path / "out")
    assert done.returncode == 1
    assert culprit in done.stderr
    assert not (tmp_path / "out").exists()
