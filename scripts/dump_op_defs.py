"""Rewrites crates/graph/src/op_defs.tsv, the table of op signatures, from real TensorFlow.

    $TF2_PYTHON scripts/dump_op_defs.py $TF1_PYTHON

The table has the ops of 1.15 with its contrib libraries, and those of 2.x, whose files add attributes.
Each line is `name<TAB>[inputs, outputs, attributes, stateful]`. An argument is
`[name, dtype or type attribute, count attribute, is a reference]`; an attribute is `[name, type]`,
followed by its default if it has one.
"""

from __future__ import annotations

import importlib
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.core.framework import op_def_pb2
from tensorflow.python.framework import c_api_util

TABLE = Path(__file__).resolve().parent.parent / "crates/graph/src/op_defs.tsv"
CONTRIB = ["rnn", "seq2seq", "layers", "image", "framework", "cudnn_rnn", "resampler", "text"]
CONTRIB += ["boosted_trees.python.ops.quantile_ops"]


def argument(arg: Any) -> list[Any]:
    return [arg.name, arg.type or arg.type_attr or arg.type_list_attr, arg.number_attr, arg.is_ref]


def default(value: Any) -> Any:
    kind = value.WhichOneof("value")
    if kind == "list":
        return [plain(field.name, item) for field, items in value.list.ListFields() for item in items]
    return plain(kind, getattr(value, kind))


def plain(kind: str, value: Any) -> Any:
    if kind == "s":
        return value.decode()
    if kind == "f":
        return repr(value)  # JSON has no infinity.
    if kind == "shape":
        return None if value.unknown_rank else [dim.size for dim in value.dim]
    if kind == "func":
        return value.name
    if kind == "tensor":
        array = tf.make_ndarray(value)
        return [value.dtype, array.shape, array.ravel().tolist()]
    return value


def signatures() -> dict[str, Any]:
    ops = op_def_pb2.OpList()
    definitions = c_api_util.ApiDefMap()
    ops.op.extend(definitions.get_op_def(name) for name in definitions.op_names())
    return {
        op.name: [
            [argument(arg) for arg in op.input_arg],
            [argument(arg) for arg in op.output_arg],
            [[a.name, a.type] + ([default(a.default_value)] if a.HasField("default_value") else []) for a in op.attr],
            op.is_stateful,
        ]
        for op in ops.op
    }


def merge(old: list[Any], new: list[Any]) -> list[Any]:
    """The newer signature, with every attribute and default that only the older one has."""
    attributes = {attribute[0]: attribute for attribute in new[2]}
    for attribute in old[2]:
        if len(attribute) == 3 or attribute[0] not in attributes:
            attributes[attribute[0]] = attribute
    return [new[0], new[1], list(attributes.values()), new[3]]


def main() -> None:
    if tf.__version__.startswith("1."):
        for library in CONTRIB:
            importlib.import_module(f"tensorflow.contrib.{library}")
        print(json.dumps(signatures()))
        return
    old = json.loads(subprocess.check_output([sys.argv[1], __file__]).splitlines()[-1])
    new = {name: op for name, op in signatures().items() if not name.startswith(("_", "Xla", "TPU"))}
    table = {**old, **{name: merge(old[name], op) if name in old else op for name, op in new.items()}}
    lines = [f"{name}\t{json.dumps(table[name], separators=(',', ':'))}\n" for name in sorted(table)]
    TABLE.write_text("".join(lines))


if __name__ == "__main__":
    main()
