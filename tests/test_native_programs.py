"""Programs of each shape, converted by `upgrade --native`, train as they did on 1.15.5.

They run on real Keras if TF2_PYTHON is set, and otherwise three of them on our own runtime.
To record a program's losses, run this in its folder:

    $TF1_PYTHON ../../../../python/tensorferry/_trace/replay.py old 6 recorded.json train.py
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]
PROGRAMS = ROOT / "fixtures/native/programs"
REPLAY = ROOT / "python/tensorferry/_trace/replay.py"
TF2 = os.environ.get("TF2_PYTHON")
TENSORFERRY = [sys.executable, "-m", "tensorferry"]
EAGER = ["env", "KERAS_BACKEND=tensorflow", TF2] if TF2 else [*TENSORFERRY, "exec", "--api", "2"]


def run(folder, *command):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    """The folder of a program's conversion. Its original is beside it, as `old`."""
    root = tmp_path_factory.mktemp("native")

    def convert(shape):
        old, new = root / shape / "old", root / shape / "new"
        if not old.exists():
            shutil.copytree(PROGRAMS / shape, old)
            options = ["--native", "--trace", "train.py", "--reportfile", root / shape / "report.txt"]
            run(old, *TENSORFERRY, "upgrade", old, "-o", new, *options)
        return new

    return convert


@pytest.mark.parametrize("shape", ["flat", "gan", "estimator", *(["classes", "project"] if TF2 else [])])
def test_the_losses_are_those_of_1_15(converted, shape):
    folder = converted(shape)
    report = (folder.parent / "report.txt").read_text()
    assert re.search(
        r"Replayed \d updates .* losses (are equal|agree within \de-[5-9]), and the weights move alike\.", report
    )
    if TF2:
        run(folder, *EAGER, REPLAY, "new", "6", "replayed.json", "train.py")
    else:
        # The report has compared the conversion with the original on our runtime, so only that is left to compare.
        command = ["old", "6", folder / "replayed.json", "train.py"]
        run(folder.parent / "old", sys.executable, "-m", "tensorferry._trace.replay", *command)
    got, want = (
        json.loads(path.read_text()) for path in (folder / "replayed.json", PROGRAMS / shape / "recorded.json")
    )
    assert got["error"] is None
    np.testing.assert_allclose(got["losses"], want["losses"], rtol=2e-4)


def test_the_gan_is_two_models_and_two_tapes(converted):
    source = (converted("gan") / "train.py").read_text()
    assert source.count("(keras.Model)") == source.count("tf.GradientTape()") == 2
    assert not [word for word in ("reuse", "scope", "sess") if word in source]


def test_an_estimator_evaluates_and_predicts(converted):
    assert run(converted("estimator"), *EAGER, "train.py").endswith("8 ['accuracy', 'global_step', 'loss'] True\n")


def test_the_name_map_carries_an_old_checkpoint_over(converted):
    new = converted("flat")
    before = run(new.parent / "old", *TENSORFERRY, "exec", "train.py")
    run(
        new,
        *TENSORFERRY,
        "ckpt",
        "rename",
        "../old/model.ckpt",
        "carried",
        "--object-based",
        "--map",
        "train_name_map.json",
    )
    after = run(new, *EAGER, "train.py", "./carried")
    np.testing.assert_allclose(np.array(after.split(), float), np.array(before.split(), float), rtol=1e-5)
