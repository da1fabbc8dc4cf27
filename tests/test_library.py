"""The converter as a Python function."""

from pathlib import Path

import pytest

import tensorferry

GAN = Path(__file__).resolve().parent.parent / "fixtures" / "models" / "gan"


def test_convert_writes_the_folder_and_describes_it(tmp_path):
    done = tensorferry.convert(GAN, tmp_path / "out", outputs="generator/G/BiasAdd", input_shapes={"noise": [2, None]})
    assert (done.inputs, done.outputs) == (["noise:0"], ["generator/G/BiasAdd:0"])
    assert (done.layers, done.parameters) == (2, 10 * 16 + 16 + 17)
    assert done.largest_error < 1e-5
    assert "batch_size=2" in (tmp_path / "out" / "model.py").read_text()


def test_a_failure_is_an_exception_and_writes_nothing(tmp_path):
    with pytest.raises(tensorferry.ConversionError, match="no node named 'nothing'"):
        tensorferry.convert(GAN, tmp_path / "out", outputs=["nothing"])
    assert not list(tmp_path.iterdir())
