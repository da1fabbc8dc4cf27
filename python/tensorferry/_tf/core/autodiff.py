"""`gradients`, and gradient functions that a program supplies."""

from __future__ import annotations

import enum
import functools
import inspect
import itertools
import weakref
from collections.abc import Callable, Container
from pathlib import Path
from typing import Any

from tensorferry import _native

from . import nest
from .context import executing_eagerly, executing_eagerly_outside_functions
from .convert import convert_to_tensor, convert_to_tensor_or_indexed_slices
from .dtypes import resource
from .eager_gradients import watched_variables, with_gradient
from .errors import UNIMPLEMENTED
from .graph import Graph
from .op_types import raw
from .scopes import get_default_graph, graph_of, name_scope
from .tensor import IndexedSlices, Operand, Operation, Tensor

Parts = list[tuple[int, int]]

_RULES: dict[str, Callable[..., Any] | None] = {"PyFunc": None, "PyFuncStateless": None}
_custom_rule_numbers = itertools.count()


class AggregationMethod:
    """All give the same sum."""

    ADD_N = DEFAULT = 0
    EXPERIMENTAL_TREE = 1
    EXPERIMENTAL_ACCUMULATE_N = 2


class UnconnectedGradients(enum.Enum):
    NONE = "none"
    ZERO = "zero"


@functools.cache
def _built_in() -> frozenset[str]:
    """What 1.15 lets no program replace. Programs count on that to drop their stopgaps for older versions."""
    _, names = Path(__file__).with_name("gradient_names.txt").read_text().split("\n", 1)
    return frozenset(names.split())


class RegisterGradient:
    """Decorates the gradient function of an op type, or of a name for `gradient_override_map`."""

    def __init__(self, op_type: str) -> None:
        if not isinstance(op_type, str):
            raise TypeError(f"op_type must be a string, not {op_type!r}")
        self._op_type = op_type

    def __call__(self, f: Any) -> Any:
        if self._op_type in _RULES or self._op_type in _built_in():
            raise KeyError(f"a gradient function is already registered as '{self._op_type}'")
        _RULES[self._op_type] = f
        return f


def NotDifferentiable(op_type: str) -> None:
    RegisterGradient(op_type)(None)


def _parts(graph: Graph, gradient: Any, like: Tensor) -> Parts:
    if gradient is None:
        return []
    if not isinstance(gradient, IndexedSlices):
        return [graph._own(convert_to_tensor(gradient, preferred_dtype=like.dtype))._key]
    parts = gradient._components()
    return [graph._own(part)._key for part in (parts if len(parts) == 3 else [*parts, raw.Shape(like)])]


def _gradient(graph: Graph, parts: Parts) -> Any:
    tensors = [graph._tensor(key) for key in parts]
    return IndexedSlices(*tensors) if len(tensors) == 3 else tensors[0] if tensors else None


def _apply_rule(graph: Graph, name: str, position: int, given: list[Parts]) -> list[Parts]:
    op, rule = graph._operation(position), _RULES[name]
    if rule is None:
        return [[] for _ in op.inputs]
    grads = [
        _gradient(graph, parts) if parts or not output.dtype.is_floating else raw.ZerosLike(output)
        for parts, output in zip(given, op.outputs, strict=True)
    ]
    results, inputs = nest.listed(rule(op, *grads)), op.inputs
    if len(results) != len(inputs):
        raise ValueError(f"the gradient function of {op!r} returns {len(results)} gradients for {len(inputs)} inputs")
    return [_parts(graph, result, like) for result, like in zip(results, inputs, strict=True)]


def _source(x: Any) -> Any:
    """A variable's gradient gathers at the variable itself, since it may be read in many places."""
    if isinstance(x, Tensor) or not isinstance(x, Operand):
        return convert_to_tensor(x)
    handle = getattr(x, "handle", None)
    return handle if getattr(handle, "dtype", None) is resource else convert_to_tensor(x, as_ref=True)


def gradients(
    ys: Any,
    xs: Any,
    grad_ys: Any = None,
    name: str = "gradients",
    colocate_gradients_with_ops: bool = False,
    gate_gradients: bool = False,
    aggregation_method: Any = None,
    stop_gradients: Any = None,
    unconnected_gradients: Any = UnconnectedGradients.NONE,
) -> list[Any]:
    if executing_eagerly():
        raise RuntimeError("tf.gradients works only in a graph or a tf.function; eager code uses tf.GradientTape")
    ys, xs = nest.listed(ys), nest.listed(xs)
    grad_ys = [None] * len(ys) if grad_ys is None else nest.listed(grad_ys)
    if len(grad_ys) != len(ys):
        raise ValueError(f"there are {len(grad_ys)} grad_ys for {len(ys)} ys")
    if not ys:
        return [None] * len(xs)
    wants_zeros = UnconnectedGradients(unconnected_gradients) is UnconnectedGradients.ZERO
    graph = graph_of([*ys, *xs])
    graph._check_not_finalized()
    with graph.as_default(), name_scope(name, "gradients") as scope:
        ys = [graph._own(convert_to_tensor(y)) for y in ys]
        request = {
            "ys": [y._key for y in ys],
            "xs": [graph._own(_source(x))._key for x in xs],
            "initial": [_parts(graph, grad, y) for grad, y in zip(grad_ys, ys, strict=True)],
            "stop_at": [
                graph._own(_source(x))._key for x in ([] if stop_gradients is None else nest.listed(stop_gradients))
            ],
            "name": scope,
            "rule_names": _RULES,
            "rule": functools.partial(_apply_rule, graph),
        }
        try:
            results = [_gradient(graph, parts) for parts in graph._native.gradients(request)]
        except _native.Failure as failure:
            raise (LookupError if failure.args[0] == UNIMPLEMENTED else ValueError)(failure.args[1]) from None
        return [raw.ZerosLike(x) if grad is None and wants_zeros else grad for grad, x in zip(results, xs, strict=True)]


def hessians(ys: Any, xs: Any, name: str = "hessians", **options: Any) -> list[Any]:
    """For each of `xs`, the second derivatives, in a tensor that has its shape twice."""
    import tensorferry.compat.v1 as tf

    def hessian(gradient: Any, x: Any) -> Any:
        flat = tf.reshape(gradient, [-1])
        rows = tf.map_fn(lambda i: convert_to_tensor(gradients(flat[i], x)[0]), tf.range(tf.size(x)), flat.dtype)
        return tf.reshape(rows, tf.concat([tf.shape(x), tf.shape(x)], 0))

    xs = nest.listed(xs)
    return [hessian(gradient, x) for gradient, x in zip(gradients(ys, xs, name=name, **options), xs, strict=True)]


def _variables_between(inputs: list[Tensor], outputs: list[Tensor], first: int) -> list[Any]:
    """The trainable variables that ops from position `first` on read, other than through `inputs`."""
    by_op = get_default_graph()._trainable_by_op()
    seen: dict[Operation, None] = {}
    pending, stops = list(outputs), set(inputs)
    while pending:
        tensor = pending.pop()
        if tensor not in stops and tensor.op not in seen:
            seen[tensor.op] = None
            if tensor.op._position >= first or tensor.op.type in ("Identity", "ReadVariableOp", "Enter", "Switch"):
                pending += tensor.op.inputs
    return [variable for op, variable in by_op.items() if op in seen]


def _call_eagerly(f: Callable[[], Any]) -> tuple[Any, Any, list[Any]]:
    """Its result and gradient function, and the trainable variables that it read."""
    watcher = _native.Tape(False, True)
    watcher.start()
    try:
        result, grad_fn = f()
    finally:
        watcher.stop()
    return result, grad_fn, watched_variables(watcher)


def custom_gradient(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f` returns its result, and the function that gives its arguments' gradients from the result's."""

    @functools.wraps(f)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        if kwargs and not executing_eagerly_outside_functions():
            raise ValueError("a function with a custom gradient takes no keyword arguments in a graph")
        # A method's object has no gradient.
        own = args[:1] if args and getattr(type(args[0]), f.__name__, None) is wrapped else ()
        given = args[len(own) :]
        args = nest.map_structure(convert_to_tensor, given)
        inputs = nest.flatten(args)
        graph = None if executing_eagerly() else graph_of(inputs)
        if graph is None:
            # Eager code gets its Python numbers as they are.
            args = nest.map_structure(lambda old, new: new if isinstance(old, Operand) else old, given, args)
            result, grad_fn, variables = _call_eagerly(lambda: f(*own, *args, **kwargs))
        else:
            first = graph.version
            result, grad_fn = f(*own, *args, **kwargs)
        outputs = [convert_to_tensor(output) for output in nest.flatten(result)]
        if graph is not None:
            variables = _variables_between(list(map(graph._own, inputs)), list(map(graph._own, outputs)), first)
        spec = inspect.getfullargspec(grad_fn)
        if variables and not ("variables" in spec.args + spec.kwonlyargs or spec.varkw):
            raise TypeError(f"{f.__name__} reads variables, so its gradient function must take `variables`")

        def backward(*grads: Any) -> list[Any]:
            of_inputs, of_variables = grad_fn(*grads, variables=variables) if variables else (grad_fn(*grads), [])
            flat = [*nest.flatten(of_inputs), *of_variables]
            return [g if g is None else convert_to_tensor_or_indexed_slices(g) for g in flat]

        if graph is None:
            return nest.pack_sequence_as(result, with_gradient(outputs, [*inputs, *variables], backward))
        name = f"CustomGradient-{next(_custom_rule_numbers)}"
        _RULES[name] = lambda _, *grads: [None] * len(outputs) + backward(*grads[: len(outputs)])
        with graph.gradient_override_map({"IdentityN": name}):
            passed = raw.IdentityN([*outputs, *inputs, *variables])
        return nest.pack_sequence_as(result, passed[: len(outputs)])

    return wrapped


def rules_in(graph: Graph) -> tuple[Container[str], Callable[..., list[Parts]]]:
    """The names of the program's gradient functions, and a way to apply them in this graph."""
    # The graph holds the native object that holds this, and the collector cannot see through that one.
    held = weakref.ref(graph)

    def apply(name: str, position: int, given: list[Parts]) -> list[Parts]:
        if (own := held()) is None:
            raise LookupError(f"the gradient function '{name}' needs the tf.function that used it, which is gone")
        with own.as_default():
            return _apply_rule(own, name, position, given)

    return _RULES, apply
