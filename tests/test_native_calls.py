"""What `upgrade --native` makes of single calls gives the numbers that 1.15.5 gave. A Rust test checks the texts."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

FOLDER = Path(__file__).parent.parent / "fixtures/native"
RECORDED = json.loads((FOLDER / "calls.json").read_text())


@pytest.fixture(scope="module")
def converted():
    """On real Keras if TF2_PYTHON is set, and otherwise on our own runtime."""
    ours = [sys.executable, "-m", "tensorferry", "exec", "--api", "2"]
    python = ["env", "KERAS_BACKEND=tensorflow", os.environ["TF2_PYTHON"]] if "TF2_PYTHON" in os.environ else ours
    output = subprocess.check_output([*python, FOLDER / "calls.py"], text=True)
    return json.loads(output[output.index("{\n") :])


@pytest.mark.parametrize("expression", RECORDED)
def test_the_numbers_are_kept(converted, expression):
    got, want = converted[expression], RECORDED[expression]
    assert got.keys() == want.keys() == {"results", "starts", "weights"}, got
    np.testing.assert_allclose(got["starts"], want["starts"], rtol=0.05)
    for part in ("results", "weights"):
        for own, old in zip(got[part], want[part], strict=True):
            assert own[0] == old[0]
            if isinstance(old[0], str):
                assert own == old
            else:
                np.testing.assert_allclose(own[1], old[1], rtol=1e-4, atol=2e-6)
