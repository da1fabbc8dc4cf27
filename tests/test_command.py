"""The command that the Python package installs."""

import importlib.metadata
import importlib.resources
import os
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import tensorferry

GRAPH = """
node { name: "x" op: "Const" attr { key: "dtype" value { type: DT_INT32 } }
       attr { key: "value" value { tensor { dtype: DT_INT32 int_val: 21 } } } }
node { name: "y" op: "Add" input: "x" input: "x" attr { key: "T" value { type: DT_INT32 } } }
node { name: "text" op: "Const" attr { key: "dtype" value { type: DT_STRING } }
       attr { key: "value" value { tensor { dtype: DT_STRING string_val: "running" } } } }
node { name: "print" op: "PrintV2" input: "text" }
"""


@pytest.fixture(params=["script", "module"])
def command(request):
    if request.param == "script":
        return [Path(sysconfig.get_path("scripts")) / "tensorferry"]
    return [sys.executable, "-m", "tensorferry"]


def run(command, folder, *arguments):
    return subprocess.run([*command, *arguments], cwd=folder, capture_output=True, text=True, errors="replace")


def test_the_package_is_typed_and_versioned():
    assert tensorferry.__version__ == importlib.metadata.version("tensorferry")
    assert importlib.resources.files(tensorferry).joinpath("py.typed").is_file()


def test_version(command, tmp_path):
    result = run(command, tmp_path, "--version")
    assert (result.returncode, result.stdout) == (0, f"tensorferry {tensorferry.__version__}\n")


@pytest.mark.parametrize(
    "name",
    [
        "modèle.pbtxt",
        pytest.param(b"\xff.pbtxt", marks=pytest.mark.skipif(sys.platform != "linux", reason="names must be Unicode")),
    ],
)
def test_runs_a_graph_of_any_file_name(command, tmp_path, name):
    (tmp_path / os.fsdecode(name)).write_text(GRAPH)
    result = run(command, tmp_path, "run", name, "--fetch", "y")
    assert result.returncode == 0, result.stderr
    assert "42" in result.stdout


@pytest.mark.parametrize(("arguments", "status"), [(["run", "absent.pb", "--fetch", "y"], 1), (["--absent"], 2)])
def test_a_failure_has_its_status_and_no_traceback(command, tmp_path, arguments, status):
    result = run(command, tmp_path, *arguments)
    assert (result.returncode, result.stdout) == (status, "")
    assert result.stderr.startswith("error: ")
    assert "absent" in result.stderr


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_ctrl_c_stops_native_code(command, tmp_path):
    (tmp_path / "graph.pbtxt").write_text(GRAPH)
    with subprocess.Popen(
        [*command, "run", "graph.pbtxt", "--target", "print", "--steps", str(10**9)],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        # A shell starts background jobs with the signal ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert b"running" in process.stderr.readline()
            process.send_signal(signal.SIGINT)
            _, errors = process.communicate(timeout=60)
            assert process.returncode == 1
            assert b"interrupted" in errors
            assert b"Traceback" not in errors
        finally:
            process.kill()
