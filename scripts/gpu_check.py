"""Checks and times tensorferry on a real GPU. It needs the executable and NumPy; PyTorch is timed if it is there.

    python scripts/gpu_check.py TENSORFERRY [--conformance FOLDER]

It scores the conformance suites on the GPU, writes ResNet-50, BERT-base and a training step as text graphs, compares
each one's result with the CPU's, and times it beside PyTorch in eager mode. Both sides compute in float32, and both
copy the batch up and the result down in every step. The status is 1 if a number is wrong; a missed aim is only shown.
"""

from __future__ import annotations

import argparse
import importlib
import importlib.util
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

# The most that our time should be of PyTorch's, by batch size.
AIMS = {1: 0.5, 32: 1.0}
RESNET_STAGES = [(64, 3), (128, 4), (256, 6), (512, 3)]
WORDS, LENGTH, WIDTH, HEADS, DEPTH = 30522, 128, 768, 12, 12


class Type(str):
    """The name of a dtype in a text graph."""


FLOAT, INT = Type("DT_FLOAT"), Type("DT_INT32")


def shape_text(shape: Sequence[int]) -> str:
    return " ".join(f"dim {{ size: {size} }}" for size in shape)


def attr_text(value: object) -> str:
    """A tuple is a shape, and a list holds integers."""
    if isinstance(value, np.ndarray):
        dtype, field = (FLOAT, "float_val") if value.dtype.kind == "f" else (INT, "int_val")
        values = " ".join(f"{field}: {item}" for item in value.ravel().tolist())
        return f"tensor {{ dtype: {dtype} tensor_shape {{ {shape_text(value.shape)} }} {values} }}"
    if isinstance(value, tuple):
        return f"shape {{ {shape_text(value)} }}"
    if isinstance(value, list):
        return f"list {{ {' '.join(f'i: {item}' for item in value)} }}"
    field = {Type: "type", str: "s", bool: "b", int: "i", float: "f"}[type(value)]
    return f"{field}: {value if field == 'type' else json.dumps(value)}"


class Graph:
    """A GraphDef in the making. Its variables are set by seeded random ops, so every device gets the same ones."""

    def __init__(self) -> None:
        self.nodes: list[str] = []
        self.initializers: list[str] = []
        self.feeds: dict[str, Any] = {}
        self.targets: list[str] = []

    def node(self, op: str, *inputs: object, **attrs: object) -> str:
        names = [item if isinstance(item, str) else self.constant(item) for item in inputs]
        name = f"{op}_{len(self.nodes)}"
        fields = [f'input: "{item}"' for item in names]
        fields += [f'attr {{ key: "{key}" value {{ {attr_text(value)} }} }}' for key, value in attrs.items()]
        self.nodes.append(f'node {{ name: "{name}" op: "{op}" {" ".join(fields)} }}')
        return name

    def op(self, op: str, *inputs: object, **attrs: object) -> str:
        return self.node(op, *inputs, **{"T": FLOAT, **attrs})

    def constant(self, value: object) -> str:
        array = np.asarray(value)
        return self.node("Const", value=array, dtype=FLOAT if array.dtype.kind == "f" else INT)

    def feed(self, value: Any) -> str:
        name = self.node("Placeholder", dtype=FLOAT if value.dtype.kind == "f" else INT, shape=value.shape)
        self.feeds[name] = value
        return name

    def variable(self, *shape: int, mean: float = 0.0, deviation: float = 0.0) -> str:
        variable = self.node("VariableV2", dtype=FLOAT, shape=shape)
        noise = self.op("RandomStandardNormal", shape, T=INT, dtype=FLOAT, seed=1, seed2=len(self.nodes))
        self.initializers.append(self.op("Assign", variable, self.op("AddV2", self.op("Mul", noise, deviation), mean)))
        return variable

    def kernel(self, *shape: int) -> str:
        return self.variable(*shape, deviation=math.prod(shape[:-1]) ** -0.5)

    def dense(self, x: str, inputs: int, units: int) -> str:
        return self.op("BiasAdd", self.op("MatMul", x, self.kernel(inputs, units)), self.variable(units))

    def group(self, nodes: list[str]) -> str:
        return self.node("NoOp", *(f"^{name}" for name in nodes))


def resnet_graph(g: Graph, images: Any) -> str:
    def conv(x: str, inputs: int, filters: int, size: int, stride: int = 1) -> str:
        x = g.op("Conv2D", x, g.kernel(size, size, inputs, filters), strides=[1, stride, stride, 1], padding="SAME")
        vectors = [g.variable(filters, mean=mean, deviation=0.05) for mean in (1.0, 0.0, 0.0, 1.0)]
        return g.op("FusedBatchNorm", x, *vectors, is_training=False)

    x, channels = g.op("Relu", conv(g.feed(images), 3, 64, 7, 2)), 64
    x = g.op("MaxPool", x, ksize=[1, 3, 3, 1], strides=[1, 2, 2, 1], padding="SAME")
    for width, blocks in RESNET_STAGES:
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            y = g.op("Relu", conv(g.op("Relu", conv(x, channels, width, 1)), width, width, 3, stride))
            shortcut = conv(x, channels, 4 * width, 1, stride) if block == 0 else x
            x, channels = g.op("Relu", g.op("AddV2", conv(y, width, 4 * width, 1), shortcut)), 4 * width
    return g.dense(g.op("Mean", x, [1, 2]), channels, 1000)


def bert_graph(g: Graph, ids: Any) -> str:
    """Layer norm and gelu are loose ops, as 1.x programs have them."""

    def norm(x: str) -> str:
        mean = g.op("Mean", x, [1], keep_dims=True)
        variance = g.op("Mean", g.op("SquaredDifference", x, mean), [1], keep_dims=True)
        scale = g.op("Mul", g.op("Rsqrt", g.op("AddV2", variance, 1e-12)), g.variable(WIDTH, mean=1.0))
        return g.op("AddV2", g.op("Mul", x, scale), g.op("Sub", g.variable(WIDTH), g.op("Mul", mean, scale)))

    def heads(x: str) -> str:
        split = g.op("Reshape", g.dense(x, WIDTH, WIDTH), [-1, LENGTH, HEADS, WIDTH // HEADS])
        return g.op("Transpose", split, [0, 2, 1, 3])

    x = g.node("Gather", g.variable(WORDS, WIDTH, deviation=1.0), g.feed(ids), Tparams=FLOAT, Tindices=INT)
    x = norm(g.op("Reshape", g.op("AddV2", x, g.variable(LENGTH, WIDTH, deviation=1.0)), [-1, WIDTH]))
    for _ in range(DEPTH):
        scores = g.op("Mul", g.op("BatchMatMulV2", heads(x), heads(x), adj_y=True), (WIDTH // HEADS) ** -0.5)
        mixed = g.op("Transpose", g.op("BatchMatMulV2", g.op("Softmax", scores), heads(x)), [0, 2, 1, 3])
        x = norm(g.op("AddV2", x, g.dense(g.op("Reshape", mixed, [-1, WIDTH]), WIDTH, WIDTH)))
        h = g.dense(x, WIDTH, 4 * WIDTH)
        inner = g.op("Mul", g.op("AddV2", h, g.op("Mul", g.op("Pow", h, 3.0), 0.044715)), math.sqrt(2 / math.pi))
        h = g.op("Mul", h, g.op("Mul", g.op("AddV2", g.op("Tanh", inner), 1.0), 0.5))
        x = norm(g.op("AddV2", x, g.dense(h, 4 * WIDTH, WIDTH)))
    return g.op("Slice", g.op("Reshape", x, [-1, LENGTH, WIDTH]), [0, 0, 0], [-1, 1, -1], Index=INT)


def training_graph(g: Graph, images: Any) -> str:
    """A step of momentum on the convolutional network for MNIST. The graph has its gradients written out."""
    batch = len(images)
    same: dict[str, Any] = {"strides": [1, 1, 1, 1], "padding": "SAME"}
    halve: dict[str, Any] = {"ksize": [1, 2, 2, 1], "strides": [1, 2, 2, 1], "padding": "VALID"}
    x, layers = g.feed(images), []
    for shape in [(5, 5, 1, 32), (5, 5, 32, 64), (7 * 7 * 64, 1024), (1024, 10)]:
        kernel, bias, is_conv = g.kernel(*shape), g.variable(shape[-1]), len(shape) == 4
        flat = x if is_conv else g.op("Reshape", x, [batch, -1])
        y = g.op("BiasAdd", g.op("Conv2D", x, kernel, **same) if is_conv else g.op("MatMul", flat, kernel), bias)
        y = y if shape[-1] == 10 else g.op("Relu", y)
        out = g.op("MaxPool", y, **halve) if is_conv else y
        layers.append((shape, kernel, bias, x, flat, y, out))
        x = out
    losses = g.op("SparseSoftmaxCrossEntropyWithLogits", x, g.feed(np.arange(batch, dtype="int32") % 10), Tlabels=INT)
    dy = g.op("Mul", f"{losses}:1", 1 / batch)
    for shape, kernel, bias, x, flat, y, out in reversed(layers):
        dy = g.op("MaxPoolGrad", y, out, dy, **halve) if len(shape) == 4 else dy
        dy = dy if shape[-1] == 10 else g.op("ReluGrad", dy, y)
        if len(shape) == 4:
            of_kernel = g.op("Conv2DBackpropFilter", x, shape, dy, **same)
            dx = g.op("Conv2DBackpropInput", g.op("Shape", x), kernel, dy, **same)
        else:
            of_kernel = g.op("MatMul", flat, dy, transpose_a=True)
            dx = g.op("Reshape", g.op("MatMul", dy, kernel, transpose_b=True), g.op("Shape", x))
        for variable, sizes, gradient in [(kernel, shape, of_kernel), (bias, shape[-1:], g.op("BiasAddGrad", dy))]:
            g.targets.append(g.op("ApplyMomentum", variable, g.variable(*sizes), 0.001, gradient, 0.9))
        dy = dx
    return g.op("Mean", losses, [0])


def resnet_torch(torch: Any, device: str) -> Callable[[Any], Any]:
    nn, relu = torch.nn, torch.relu

    def conv(inputs: int, filters: int, size: int, stride: int = 1) -> Any:
        layers = nn.Conv2d(inputs, filters, size, stride, size // 2, bias=False), nn.BatchNorm2d(filters)
        return nn.Sequential(*layers).to(device).eval()

    stem, head, blocks, channels = conv(3, 64, 7, 2), nn.Linear(2048, 1000).to(device), [], 64
    for width, count in RESNET_STAGES:
        for block in range(count):
            stride = 2 if block == 0 and width > 64 else 1
            shortcut = conv(channels, 4 * width, 1, stride) if block == 0 else nn.Identity()
            blocks.append(
                (conv(channels, width, 1), conv(width, width, 3, stride), conv(width, 4 * width, 1), shortcut)
            )
            channels = 4 * width

    def run(images: Any) -> Any:
        x = nn.functional.max_pool2d(relu(stem(images.permute(0, 3, 1, 2).contiguous())), 3, 2, 1)
        for first, second, third, shortcut in blocks:
            x = relu(third(relu(second(relu(first(x))))) + shortcut(x))
        return head(x.mean((2, 3)))

    return torch.inference_mode()(run)  # type: ignore[no-any-return]


def bert_torch(torch: Any, device: str) -> Callable[[Any], Any]:
    nn, functional = torch.nn, torch.nn.functional
    sizes = [(WIDTH, WIDTH)] * 4 + [(WIDTH, 4 * WIDTH), (4 * WIDTH, WIDTH)]
    layers = [[nn.Linear(*size).to(device) for size in sizes] for _ in range(DEPTH)]
    words, norm = nn.Embedding(WORDS, WIDTH).to(device), nn.LayerNorm(WIDTH).to(device)
    positions = torch.randn(LENGTH, WIDTH, device=device)

    def run(ids: Any) -> Any:
        x = norm(words(ids) + positions)
        for *projections, merge, widen, narrow in layers:
            heads = [project(x).view(len(x), LENGTH, HEADS, -1).transpose(1, 2) for project in projections]
            x = norm(x + merge(functional.scaled_dot_product_attention(*heads).transpose(1, 2).reshape(x.shape)))
            x = norm(x + narrow(functional.gelu(widen(x), approximate="tanh")))
        return x[:, :1]

    return torch.inference_mode()(run)  # type: ignore[no-any-return]


def training_torch(torch: Any, device: str) -> Callable[[Any], Any]:
    nn = torch.nn
    layers = [nn.Conv2d(1, 32, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)]
    layers += [nn.Conv2d(32, 64, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()]
    model = nn.Sequential(*layers, nn.Linear(7 * 7 * 64, 1024), nn.ReLU(), nn.Linear(1024, 10)).to(device)
    optimizer = torch.optim.SGD(model.parameters(), 0.001, momentum=0.9)

    def run(images: Any) -> Any:
        labels = (torch.arange(len(images)) % 10).to(device)
        loss = nn.functional.cross_entropy(model(images.reshape(-1, 1, 28, 28)), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.detach()

    return run


# The graph, its twin in PyTorch, and the shape of one example. One axis means the ids of words.
WORKLOADS = {
    "resnet50": (resnet_graph, resnet_torch, (224, 224, 3)),
    "bert_base": (bert_graph, bert_torch, (LENGTH,)),
    "train_mnist": (training_graph, training_torch, (28, 28, 1)),
}


def time_torch(name: str, batch: Any, options: argparse.Namespace) -> float:
    """The median in milliseconds."""
    torch = importlib.import_module("torch")
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = options.tf32
    torch.backends.cudnn.benchmark = True
    step, times = WORKLOADS[name][1](torch, options.device), []
    for _ in range(options.warmup + options.runs):
        start = time.perf_counter()
        step(torch.from_numpy(batch).to(options.device)).cpu()
        times.append(1e3 * (time.perf_counter() - start))
    torch.cuda.empty_cache()
    return statistics.median(times[options.warmup :])


def measure(name: str, size: int, folder: Path, options: argparse.Namespace) -> bool:
    """Prints a row, and returns whether the GPU gave the CPU's result."""
    (build, _, shape), g, random = WORKLOADS[name], Graph(), np.random.default_rng(0)
    is_text = len(shape) == 1
    batch = (
        random.integers(WORDS, size=(size, *shape), dtype="int32") if is_text else random.random((size, *shape), "f")
    )
    fetch = build(g, batch)
    job = [folder / "graph.pbtxt", "--feeds", folder / "feeds.npz", "--init", g.group(g.initializers), "--fetch", fetch]
    job += ["--target", g.group(g.targets)] if g.targets else []
    (folder / "graph.pbtxt").write_text("\n".join(g.nodes), encoding="utf-8")
    np.savez(folder / "feeds.npz", **g.feeds)

    def call(command: str, device: str, *flags: object) -> tuple[Any, Any]:
        line = [options.tensorferry, command, *job, "--device", device, "--out", folder / "out.npz", "--force", *flags]
        report = subprocess.run([*map(str, line), "--json"], stdout=subprocess.PIPE, check=True).stdout
        with np.load(folder / "out.npz") as arrays:
            return json.loads(report), arrays[fetch]

    # What is compared is a late step, which is replayed as a CUDA graph. Only training changes between steps.
    report, got = call("bench", options.device, "--warmup", options.warmup, "--runs", options.runs)
    wanted = call("run", "cpu", "--steps", options.warmup + options.runs if g.targets else 1)[1]
    error = float(np.abs(got - wanted).max() / max(np.abs(wanted).max(), 1.0))
    is_right = error <= (5e-2 if options.tf32 else 2e-3)
    row = f"{name:12} {size:5} {error:9.1e} {report['median_ms']:9.3f}"
    if importlib.util.find_spec("torch"):
        peer = time_torch(name, batch, options)
        ratio = report["median_ms"] / peer
        row += f" {peer:9.3f} {ratio:6.2f}  {'within' if ratio <= AIMS[size] else 'MISSES'} {AIMS[size]}"
    print(row if is_right else f"{row}  WRONG RESULT", flush=True)
    return is_right


def score_suites(options: argparse.Namespace) -> list[bool]:
    """Whether each scoring passed. Without cuDNN the back end falls back silently, so that is not scored twice."""
    survey = [options.tensorferry, "devices", "--json"]
    found = subprocess.run(
        survey, stdout=subprocess.PIPE, check=True, env={**os.environ, "TENSORFERRY_CUDA_CUDNN": "1"}
    )
    has_cudnn = any(it["name"] == "cudnn" and it["usable"] for it in json.loads(found.stdout)["libraries"])
    if not has_cudnn:
        print("\nSKIPPED the suites with cuDNN: it cannot be used")
    flags = ["--jobs", str(options.jobs), "--device", options.device, *(f"--only={glob}" for glob in options.case)]
    passed = []
    for cudnn in "10" if has_cudnn else "0":
        settings = {"TENSORFERRY_CUDA_CUDNN": cudnn, "TENSORFERRY_CUDA_TF32": "0"}
        environment = {"TENSORFERRY_RUN_SEED": "0", **os.environ, **settings, "TENSORFERRY": str(options.tensorferry)}
        for mode in ("run", "train"):
            print(f"\n== {mode} zoo wild, {'with' if cudnn == '1' else 'without'} cuDNN", flush=True)
            score = [sys.executable, options.conformance / "score.py", mode, "zoo", "wild", *flags]
            passed.append(subprocess.run(score, env=environment).returncode == 0)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tensorferry", type=Path, help="a release build of the executable")
    parser.add_argument("--conformance", type=Path, metavar="FOLDER", help="the folder of score.py and the suites")
    parser.add_argument("--case", action="append", default=[], metavar="GLOB", help="score only these (repeatable)")
    parser.add_argument("--jobs", type=int, default=4, help="cases scored at once")
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--only", action="append", choices=WORKLOADS, help="time only this workload (repeatable)")
    parser.add_argument("--batch", action="append", type=int, choices=AIMS, help="only this batch size")
    parser.add_argument("--warmup", type=int, default=10)
    parser.add_argument("--runs", type=int, default=50)
    parser.add_argument("--tf32", action="store_true", help="time both sides with TF32")
    options = parser.parse_args()
    options.tensorferry = options.tensorferry.resolve()

    subprocess.run([options.tensorferry, "devices"], check=True)
    passed = score_suites(options) if options.conformance else []
    if not options.conformance:
        print("\nSKIPPED the conformance suites: there is no --conformance")
    if not importlib.util.find_spec("torch"):
        print("SKIPPED the comparison with PyTorch: it is not installed")

    os.environ["TENSORFERRY_CUDA_TF32"] = str(int(options.tf32))
    print(f"\n{'workload':12} batch {'error':>9} {'ms':>9} {'PyTorch':>9}  ratio  aim", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        for name in options.only or WORKLOADS:
            for size in options.batch or AIMS:
                try:
                    passed.append(measure(name, size, Path(folder), options))
                except subprocess.CalledProcessError as failure:
                    print(f"{name:12} {size:5}  FAILED with status {failure.returncode}", flush=True)
                    passed.append(False)
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
