"""Runs a converted model's train.py on real Keras, and compares the result with TensorFlow 1.15.5's.

As a script it takes a JSON file of jobs and prints a JSON object of results, so that one process, on the backend that
KERAS_BACKEND names, serves any number of models. A job has:

    folder       what `convert` wrote
    steps        a list of [train op, file of feeds]
    final        a file of feeds for the losses
    expected     a file of losses and outputs, by tensor name, and of variables, by node name
    losses       the train op of each expected loss
    inputs, outputs   the model's tensors, if an output is expected
    shapes       those of variables that share a Keras weight with an expected one
    rtol, atol
"""

import importlib.util
import json
import sys
import traceback
from pathlib import Path

import keras
import numpy as np


def import_train(folder):
    keras.backend.clear_session()
    keras.saving.get_custom_objects().clear()
    for name in ("model", "train"):
        spec = importlib.util.spec_from_file_location(name, Path(folder, f"{name}.py"))
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    return module


def sources(recipe):
    return [recipe] if isinstance(recipe, str) else [name for part in recipe.get("of", []) for name in sources(part)]


def arranged(recipe, values):
    """What a recipe of variables.json makes of 1.x values."""
    if isinstance(recipe, str):
        return values[recipe]
    parts = [arranged(part, values) for part in recipe.get("of", [])]
    match recipe["op"]:
        case "fill":
            return np.full(recipe["shape"], recipe["value"])
        case "reshape":
            return parts[0].reshape(recipe["shape"])
        case "transpose":
            return parts[0].transpose(recipe["axes"])
        case "slice":
            return parts[0].take(range(recipe["start"], recipe["end"]), recipe["axis"])
        case "concatenate":
            return np.concatenate(parts, recipe["axis"])
        case "interleave":
            return np.stack([parts[row % len(parts)][row // len(parts)] for row in range(sum(map(len, parts)))])
        case "add":
            return sum(parts)
    raise ValueError(f"unknown recipe {recipe}")


def call(method, arguments, file):
    code = method.__code__
    with np.load(file) as feeds:
        given = {
            name: feeds[tensor] for name, tensor in arguments.items() if name in code.co_varnames[: code.co_argcount]
        }
    if "training" in given:
        given["training"] = bool(given["training"])
    return method(**given)


def run(job):
    """For each expected value, how many tolerances away the result is, and how far at most."""
    described = json.loads(Path(job["folder"], "variables.json").read_text())
    steps, train = described["training"]["steps"], import_train(job["folder"])
    trainer = train.load()
    for op, feeds in job["steps"]:
        (name,) = [name for name, step in steps.items() if op in step["ops"]]
        call(getattr(trainer, name), steps[name]["arguments"], feeds)
    # What is compared has been through a file, so saving and resuming are checked too.
    trainer.save(Path(job["folder"], "saved"))
    trainer = train.load(Path(job["folder"], "saved"))

    errors, expected = {}, dict(np.load(job["expected"]))

    def compare(name, got, wanted):
        got, known = keras.ops.convert_to_numpy(got), ~np.isnan(wanted)
        assert got.shape == wanted.shape, f"{name} has shape {got.shape}, not {wanted.shape}"
        apart = np.nan_to_num(np.abs(got - wanted), nan=np.inf)[known]
        found = [(apart / (job["atol"] + job["rtol"] * np.abs(wanted[known]))).max(initial=0), apart.max(initial=0)]
        errors[name] = max(errors.get(name, [0, 0]), [float(error) for error in found])

    held = [(weight["from"], trainer.weights[path]) for path, weight in described["weights"].items()]
    held += [(described["training"]["state"][key], variable) for key, variable in trainer.state().items()]
    values = {name: np.full(shape, np.nan) for name, shape in job["shapes"].items()} | expected
    for recipe, variable in held:
        for name in set(sources(recipe)) & set(expected):
            compare(name, variable, arranged(recipe, values).astype("float64"))
    for position, name in enumerate(job.get("outputs", [])):
        if name in expected:
            inputs = [np.load(job["final"])[tensor] for tensor in job["inputs"]]
            results = trainer.model(inputs if len(inputs) > 1 else inputs[0])
            compare(name, keras.tree.flatten(results)[position], expected[name])
    # Last, since a loss in training mode moves the batch norms' statistics.
    for name in set(expected) - set(errors):
        op = job["losses"].get(name)
        for step in [step for step in steps.values() if op in step["ops"]]:
            compare(name, call(getattr(trainer, step["loss_method"]), step["arguments"], job["final"]), expected[name])
    assert set(errors) == set(expected), f"these were not carried over: {sorted(set(expected) - set(errors))}"
    return errors


if __name__ == "__main__":
    results = {}
    for name, job in json.loads(Path(sys.argv[1]).read_text()).items():
        try:
            results[name] = {"errors": run(job)}
        except Exception:
            results[name] = {"failure": traceback.format_exc()}
    print(json.dumps(results))
