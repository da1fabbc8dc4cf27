"""Programs whose structure is hard to convert print what they printed on 1.15.5, without a trace's help.

They run on real Keras if TF2_PYTHON is set, and otherwise on our own runtime. To record one, in its folder:

    $TF1_PYTHON NAME.py > NAME.txt
"""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

PROGRAMS = Path(__file__).parents[1] / "fixtures/native/structure"
TENSORFERRY = [sys.executable, "-m", "tensorferry"]
TF2 = os.environ.get("TF2_PYTHON")
EAGER = ["env", "KERAS_BACKEND=tensorflow", TF2] if TF2 else [*TENSORFERRY, "exec", "--api", "2"]


@pytest.mark.parametrize("program", sorted(PROGRAMS.glob("*.py")), ids=lambda path: path.stem)
def test_it_prints_the_same_numbers(program, tmp_path):
    converted = tmp_path / program.name
    subprocess.run([*TENSORFERRY, "upgrade", program, "-o", converted, "--native"], check=True)
    printed = subprocess.run([*EAGER, converted], check=True, stdout=subprocess.PIPE, text=True).stdout
    recorded = program.with_suffix(".txt").read_text()
    np.testing.assert_allclose(
        np.array(printed.split(), float), np.array(recorded.split(), float), rtol=1e-4, atol=1e-7
    )


def test_the_trace_leaves_the_users_checkpoints_alone(tmp_path):
    project, kept = tmp_path / "project", tmp_path / "kept"
    (project / "runs").mkdir(parents=True)
    (project / "latest").symlink_to("runs")
    kept.mkdir()
    (project / "train.py").write_text(f"""
import tensorflow as tf
x = tf.placeholder(tf.float32, [])
w = tf.Variable(1.0)
train = tf.train.GradientDescentOptimizer(0.1).minimize(tf.square(w - x))
saver = tf.train.Saver()
sess = tf.Session()
sess.run(tf.global_variables_initializer())
for step in range(8):
    sess.run(train, {{x: step}})
    saver.save(sess, {str(kept / "model")!r})
    saver.restore(sess, {str(kept / "model")!r})
    open("latest/log", "w").close()
""")
    command = [*TENSORFERRY, "upgrade", ".", "-o", "../new", "--native", "--trace", "train.py"]
    subprocess.run([*command, "--reportfile", tmp_path / "report"], cwd=project, check=True)
    assert "Replayed" in (tmp_path / "report").read_text()
    assert not [*kept.iterdir(), *(project / "runs").iterdir()]


BRANCHING = """
import sys
import tensorflow as tf
def net(t, reuse):
    with tf.variable_scope("net", reuse=reuse):
        return t * tf.get_variable("k", initializer=2.0)
x = tf.placeholder(tf.float32, [])
h = net(x, False)
if sys.argv[1:]:
    h = {}
size = tf.add_n([tf.square(v) for v in tf.trainable_variables({})])
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    print(*sess.run([h, size], {{x: 1}}))
"""


@pytest.mark.parametrize(
    ("branch", "scope", "refusal"),
    [
        ("net(h, True)", "", "only a trace shows"),
        ("h * tf.Variable(3.0)", "'net'", "the trace did not make these"),
        ("h * tf.Variable(3.0)", "", None),
    ],
)
def test_a_branch_that_the_trace_does_not_reach(branch, scope, refusal, tmp_path):
    (tmp_path / "a.py").write_text(BRANCHING.format(branch, scope))
    command = [*TENSORFERRY, "upgrade", "a.py", "-o", "b.py", "--native", "--trace", "a.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == bool(refusal), done.stderr
    if refusal:
        assert refusal in done.stderr
    else:
        assert subprocess.check_output([*EAGER, tmp_path / "b.py", "deep"], text=True).split() == ["6.0", "13.0"]


def test_a_traced_program_does_not_wait_for_a_click(tmp_path):
    (tmp_path / "matplotlib").mkdir()
    (tmp_path / "matplotlib/__init__.py").touch()
    (tmp_path / "matplotlib/pyplot.py").write_text("from .backend_bases import FigureCanvasBase")
    (tmp_path / "matplotlib/backend_bases.py").write_text("class FigureCanvasBase:\n    start_event_loop = SystemError")
    program = "from tensorferry._trace import plots; plots.stand_in(); import matplotlib.pyplot as plt;"
    program += "print(plt.FigureCanvasBase().start_event_loop(-1))"
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True) == "None\n"
