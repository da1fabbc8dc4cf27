"""Queues and staging areas: stores of tuples of tensors that outlive a step."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Sequence
from typing import Any

import tensorferry.compat.v1 as tf
from tensorferry._tf import core
from tensorferry._tf.core import Tensor, TensorLike, raw

__all__ = ["FIFOQueue", "PaddingFIFOQueue", "PriorityQueue", "QueueBase", "RandomShuffleQueue"]


def _shape_list(shapes: Any, partial: bool = False) -> list[Any] | None:
    """`shapes` may be one shape, or a list of them."""
    if shapes is None:
        return None
    single = isinstance(shapes, core.TensorShape) or all(
        size is None or not hasattr(size, "__len__") for size in core.nest.listed(shapes)
    )
    listed = [core.TensorShape(shape) for shape in ([shapes] if single else shapes)]
    if not all(shape.ndims is not None and (partial or shape.is_fully_defined()) for shape in listed):
        raise ValueError(
            f"every shape must {'have a known rank' if partial else 'be fully known'}, but they are {listed}"
        )
    return listed


class _Store:
    """The dtypes, shapes and optional names of the components of an element."""

    def __init__(self, dtypes: Any, shapes: Any, names: Any) -> None:
        self._dtypes = [core.as_dtype(dtype) for dtype in core.nest.listed(dtypes)]
        self._shapes = [core.TensorShape(shape) for shape in ([None] * len(self._dtypes) if shapes is None else shapes)]
        self._names = None if names is None else core.nest.listed(names)
        if {len(self._shapes), len(self._names or self._dtypes)} != {len(self._dtypes)}:
            raise ValueError(f"dtypes {dtypes}, shapes {shapes} and names {names} must have one length")

    @property
    def dtypes(self) -> list[Any]:
        return self._dtypes

    @property
    def shapes(self) -> list[Any]:
        return self._shapes

    @property
    def names(self) -> list[str] | None:
        return self._names

    def _components(self, values: Any, many: bool = False) -> list[Tensor]:
        if isinstance(values, dict) != bool(self._names) or (self._names and set(values) != set(self._names)):
            raise ValueError(f"a dict is needed exactly when there are names, and must have them all: {self._names}")
        values = [values[name] for name in self._names] if self._names else core.nest.listed(values)
        if len(values) != len(self._dtypes):
            raise ValueError(f"an element has {len(self._dtypes)} components, but {len(values)} were given")
        tensors = [
            core.convert_to_tensor(value, dtype, name=f"component_{i}")
            for i, (value, dtype) in enumerate(zip(values, self._dtypes, strict=True))
        ]
        batch = core.TensorShape([None] if many else [])
        for tensor, shape in zip(tensors, self._shapes, strict=True):
            tensor.shape.assert_is_compatible_with(batch.concatenate(shape))
            batch = batch.merge_with(tensor.shape[:1]) if many else batch
        return tensors

    def _element(self, tensors: list[Tensor], batch: Sequence[int | None] = ()) -> Any:
        for tensor, shape in zip(tensors, self._shapes, strict=True):
            tensor.set_shape(core.TensorShape(batch).concatenate(shape))
        return dict(zip(self._names, tensors, strict=True)) if self._names else list(tensors)


class QueueBase(_Store):
    def __init__(self, dtypes: Any, shapes: Any, names: Any, queue_ref: Tensor) -> None:
        super().__init__(dtypes, shapes, names)
        self._queue_ref = queue_ref
        self._name = self.name.rpartition("/")[2]

    @staticmethod
    def from_list(index: TensorLike, queues: Sequence[QueueBase]) -> QueueBase:
        """The queue that `index` picks at run time."""
        if not isinstance(queues, list) or not queues or not all(isinstance(queue, QueueBase) for queue in queues):
            raise TypeError(f"a list of queues is needed, but this is {queues!r}")
        first = queues[0]
        if any(queue.dtypes != first.dtypes or queue.names != first.names for queue in queues):
            raise TypeError("the queues must have the same dtypes and names")
        common = core.TensorShape.most_specific_compatible_shape
        shapes = [functools.reduce(common, column) for column in zip(*(queue.shapes for queue in queues), strict=True)]
        chosen = tf.gather(tf.stack([queue.queue_ref for queue in queues]), index)
        return QueueBase(first.dtypes, shapes, first.names, chosen)

    @property
    def queue_ref(self) -> TensorLike:
        return self._queue_ref

    @property
    def name(self) -> str:
        return "queue" if isinstance(self._queue_ref, core.EagerTensor) else str(self._queue_ref.op.name)

    def _op(self, op_type: str, name: str | None, suffix: str, *inputs: Any, **attrs: Any) -> Any:
        # A queue of a graph from before 1.0 is a string reference, which has ops of its own.
        op = getattr(raw, op_type + ("V2" if self._queue_ref.dtype == tf.resource else ""))
        return op(self._queue_ref, *inputs, name=name or f"{self._name}_{suffix}", **attrs)

    def enqueue(self, vals: Any, name: str | None = None) -> Any:
        with core.name_scope(name, f"{self._name}_enqueue", [self._queue_ref]) as scope:
            return self._op("QueueEnqueue", scope, "", self._components(vals))

    def enqueue_many(self, vals: Any, name: str | None = None) -> Any:
        with core.name_scope(name, f"{self._name}_EnqueueMany", [self._queue_ref]) as scope:
            return self._op("QueueEnqueueMany", scope, "", self._components(vals, many=True))

    def _taken(self, tensors: list[Tensor], *batch: int | None) -> Any:
        element = self._element(tensors, batch)
        return element[0] if len(element) == 1 and not self._names else element

    def dequeue(self, name: str | None = None) -> Any:
        return self._taken(self._op("QueueDequeue", name, "Dequeue", component_types=self._dtypes))

    def dequeue_many(self, n: TensorLike, name: str | None = None) -> Any:
        count = core.constant_value(n) if core.is_tensor(n) else n
        tensors = self._op("QueueDequeueMany", name, "DequeueMany", n, component_types=self._dtypes)
        return self._taken(tensors, None if count is None else int(count))

    def dequeue_up_to(self, n: TensorLike, name: str | None = None) -> Any:
        return self._taken(self._op("QueueDequeueUpTo", name, "DequeueUpTo", n, component_types=self._dtypes), None)

    def close(self, cancel_pending_enqueues: bool = False, name: str | None = None) -> Any:
        return self._op("QueueClose", name, "Close", cancel_pending_enqueues=cancel_pending_enqueues)

    def is_closed(self, name: str | None = None) -> TensorLike:
        return self._op("QueueIsClosed", name, "Is_Closed")

    def size(self, name: str | None = None) -> TensorLike:
        return self._op("QueueSize", name, "Size")


class FIFOQueue(QueueBase):
    def __init__(
        self,
        capacity: int,
        dtypes: Any,
        shapes: Any = None,
        names: Any = None,
        shared_name: str | None = None,
        name: str | None = "fifo_queue",
    ) -> None:
        shapes = _shape_list(shapes)
        attrs = {"component_types": core.nest.listed(dtypes), "shapes": shapes, "capacity": capacity}
        super().__init__(dtypes, shapes, names, raw.FIFOQueueV2(shared_name=shared_name, name=name, **attrs))


class PaddingFIFOQueue(QueueBase):
    """Its shapes may have unknown sizes, which a batch pads to the largest."""

    def __init__(
        self,
        capacity: int,
        dtypes: Any,
        shapes: Any,
        names: Any = None,
        shared_name: str | None = None,
        name: str = "padding_fifo_queue",
    ) -> None:
        if shapes is None:
            raise ValueError("a PaddingFIFOQueue needs shapes")
        shapes = _shape_list(shapes, partial=True)
        attrs = {"component_types": core.nest.listed(dtypes), "shapes": shapes, "capacity": capacity}
        super().__init__(dtypes, shapes, names, raw.PaddingFIFOQueueV2(shared_name=shared_name, name=name, **attrs))


class RandomShuffleQueue(QueueBase):
    def __init__(
        self,
        capacity: int,
        min_after_dequeue: int,
        dtypes: Any,
        shapes: Any = None,
        names: Any = None,
        seed: int | None = None,
        shared_name: str | None = None,
        name: str = "random_shuffle_queue",
    ) -> None:
        shapes = _shape_list(shapes)
        first, second = core.get_seed(seed)
        if first is not None and seed is None and shared_name is not None:
            # Every op that names a shared queue must give the same seeds.
            second = int(hashlib.md5(f"{first}{shared_name}".encode()).hexdigest()[:8], 16) & 0x7FFFFFFF
        attrs = {
            "component_types": core.nest.listed(dtypes),
            "shapes": shapes,
            "capacity": capacity,
            "seed": first,
            "seed2": second,
        }
        handle = raw.RandomShuffleQueueV2(
            min_after_dequeue=min_after_dequeue, shared_name=shared_name, name=name, **attrs
        )
        super().__init__(dtypes, shapes, names, handle)


class PriorityQueue(QueueBase):
    """An element's first component is its int64 priority, and the lowest leaves first."""

    def __init__(
        self,
        capacity: int,
        types: Any,
        shapes: Any = None,
        names: Any = None,
        shared_name: str | None = None,
        name: str = "priority_queue",
    ) -> None:
        shapes = _shape_list(shapes)
        attrs = {"component_types": core.nest.listed(types), "shapes": shapes or [], "capacity": capacity}
        handle = raw.PriorityQueueV2(shared_name=shared_name, name=name, **attrs)
        super().__init__([tf.int64, *core.nest.listed(types)], shapes and [[], *shapes], names, handle)


class StagingArea(_Store):
    """A buffer that one step fills and a later one empties."""

    def __init__(
        self,
        dtypes: Any,
        shapes: Any = None,
        names: Any = None,
        shared_name: str | None = None,
        capacity: int = 0,
        memory_limit: int = 0,
    ) -> None:
        super().__init__(dtypes, shapes, names)
        self.name = shared_name or core.get_default_graph().unique_name(type(self).__name__)
        self.capacity, self.memory_limit = capacity, memory_limit

    def _op(self, op_type: str, name: str | None, suffix: str, *inputs: Any, **attrs: Any) -> Any:
        attrs.update(shared_name=self.name, capacity=self.capacity, memory_limit=self.memory_limit)
        return getattr(raw, op_type)(*inputs, name=name or f"{self.name}_{suffix}", **attrs)

    def put(self, values: Any, name: str | None = None) -> Any:
        return self._op("Stage", name, "put", self._components(values))

    def get(self, name: str | None = None) -> Any:
        return self._element(self._op("Unstage", name, "get", dtypes=self._dtypes))

    def peek(self, index: TensorLike, name: str | None = None) -> Any:
        return self._element(self._op("StagePeek", name, "peek", index, dtypes=self._dtypes))

    def size(self, name: str | None = None) -> TensorLike:
        return self._op("StageSize", name, "size", dtypes=self._dtypes)

    def clear(self, name: str | None = None) -> Any:
        return self._op("StageClear", name, "clear", dtypes=self._dtypes)
