"""Checkpoints, `.meta` files and SavedModels go both ways between the compat library and TensorFlow 1.15."""

import json
import os
import runpy
import subprocess
import tarfile
from pathlib import Path

import pytest

import tensorferry.compat.v1 as tf

SCRIPT = Path(__file__).parents[2] / "fixtures/scripts/make_interchange.py"
PROGRAM = runpy.run_path(str(SCRIPT))
WAYS = ("from_checkpoint", "from_meta_graph", "from_saved_model", "from_saving_again")


def same_by_all_ways(losses):
    return {way: pytest.approx(losses, rel=1e-4) for way in WAYS}


def test_training_goes_on_from_what_tensorflow_saved(tmp_path):
    with tarfile.open(PROGRAM["ARCHIVE"]) as archive:
        for entry in archive:
            (tmp_path / entry.name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / entry.name).write_bytes(archive.extractfile(entry).read())
    assert PROGRAM["resume"](tf, tmp_path) == same_by_all_ways(json.loads((tmp_path / "losses.json").read_text()))


def test_training_goes_on_from_what_we_saved(tmp_path):
    losses = PROGRAM["export"](tf, tmp_path)
    assert PROGRAM["resume"](tf, tmp_path) == same_by_all_ways(losses)


@pytest.mark.skipif("TF1_PYTHON" not in os.environ, reason="TF1_PYTHON does not name a Python with TensorFlow 1.15")
def test_tensorflow_goes_on_from_what_we_saved(tmp_path):
    losses = PROGRAM["export"](tf, tmp_path)
    # TensorFlow 1.15 aborts on the XLA flags that are meant for JAX.
    command = ["env", "-u", "XLA_FLAGS", os.environ["TF1_PYTHON"], SCRIPT, "resume", tmp_path]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr[-3000:]
    resumed, shown = json.loads(run.stdout.splitlines()[-1])
    assert resumed == same_by_all_ways(losses)
    assert shown == {
        "scalars": ["losses/total"],
        "histograms": ["logit_values"],
        "images": ["picture/image/0"],
        "graph": True,
    }
