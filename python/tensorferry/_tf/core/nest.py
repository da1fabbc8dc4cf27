"""Nested lists, tuples and dicts. A dict's items count in the order of their keys."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, MappingView, Sequence
from typing import Any

Path = tuple[Any, ...]


class Composite:
    """A value that is made of several tensors. It is a leaf unless `expand_composites` is given."""

    def _components(self) -> list[Any]:
        raise NotImplementedError

    def _rebuild(self, components: list[Any]) -> Any:
        raise NotImplementedError

    def _fetched(self, arrays: list[Any]) -> Any:
        raise TypeError(f"a {type(self).__name__} cannot be fetched")

    def _feeds(self, value: Any) -> list[tuple[Any, Any]]:
        raise TypeError(f"a {type(self).__name__} cannot be fed")


def is_sequence(seq: Any) -> bool:
    if isinstance(seq, (list, tuple, dict)):
        return True
    is_container = isinstance(seq, (Sequence, Mapping, MappingView)) or hasattr(type(seq), "__attrs_attrs__")
    return is_container and not isinstance(seq, (str, bytes))


is_nested = is_sequence


def listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, (list, tuple)) else [value]


def _is_branch(structure: Any, expand_composites: bool) -> bool:
    return is_sequence(structure) or (expand_composites and isinstance(structure, Composite))


def _items(structure: Any) -> list[tuple[Any, Any]]:
    if isinstance(structure, Mapping):
        return [(key, structure[key]) for key in sorted(structure)]
    if isinstance(structure, Composite):
        return list(enumerate(structure._components()))
    if hasattr(type(structure), "__attrs_attrs__"):
        return [(field.name, getattr(structure, field.name)) for field in structure.__attrs_attrs__]
    return list(zip(getattr(structure, "_fields", range(len(structure))), structure, strict=True))


def rebuild(structure: Any, values: list[Any]) -> Any:
    """A container like `structure`, with `values` in the order in which it is flattened."""
    if isinstance(structure, Mapping):
        by_key = dict(zip(sorted(structure), values, strict=True))
        pairs = [(key, by_key[key]) for key in structure]
        factory = (structure.default_factory,) if isinstance(structure, defaultdict) else ()
        return type(structure)(*factory, pairs)  # type: ignore[call-arg]
    if isinstance(structure, Composite):
        return structure._rebuild(values)
    if hasattr(structure, "_fields") or hasattr(type(structure), "__attrs_attrs__"):
        return type(structure)(*values)
    return list(values) if isinstance(structure, (range, MappingView)) else type(structure)(values)


def _walk(shallow: Any, structure: Any, path: Path, expand_composites: bool) -> Iterator[tuple[Path, Any]]:
    if not _is_branch(shallow, expand_composites):
        yield path, structure
        return
    for (key, model), (_, item) in zip(_items(shallow), _items(structure), strict=True):
        yield from _walk(model, item, (*path, key), expand_composites)


def flatten(structure: Any, expand_composites: bool = False) -> list[Any]:
    if not _is_branch(structure, expand_composites):
        return [structure]
    return [leaf for _, item in _items(structure) for leaf in flatten(item, expand_composites)]


def flatten_with_tuple_paths(structure: Any, expand_composites: bool = False) -> list[tuple[Path, Any]]:
    return list(_walk(structure, structure, (), expand_composites))


def flatten_with_joined_string_paths(structure: Any, separator: str = "/") -> list[tuple[str, Any]]:
    return [(separator.join(map(str, path)), leaf) for path, leaf in flatten_with_tuple_paths(structure)]


def yield_flat_paths(nest: Any, expand_composites: bool = False) -> Iterator[Path]:
    return (path for path, _ in flatten_with_tuple_paths(nest, expand_composites))


def pack_sequence_as(structure: Any, flat_sequence: Any, expand_composites: bool = False) -> Any:
    if not is_sequence(flat_sequence):
        raise TypeError(f"the values to pack must be a sequence, not {flat_sequence!r}")
    wanted = len(flatten(structure, expand_composites))
    if wanted != len(flat_sequence):
        raise ValueError(f"{structure!r} has {wanted} leaves, but there are {len(flat_sequence)} values")
    values = iter(flat_sequence)

    def pack(model: Any) -> Any:
        if not _is_branch(model, expand_composites):
            return next(values)
        return rebuild(model, [pack(item) for _, item in _items(model)])

    return pack(structure)


def _kind(structure: Any) -> Any:
    if isinstance(structure, Mapping):
        return Mapping
    return (type(structure).__name__, structure._fields) if hasattr(structure, "_fields") else type(structure)


def _compare(a: Any, b: Any, check_types: bool, expand_composites: bool, *, shallow: bool) -> None:
    branches = _is_branch(a, expand_composites), _is_branch(b, expand_composites)
    if not any(branches) or (shallow and not branches[0]):
        return
    if not all(branches):
        raise (TypeError if shallow else ValueError)(f"the structures differ: only one of {a!r} and {b!r} is nested")
    if check_types and _kind(a) != _kind(b):
        raise TypeError(f"the structures differ: one has a {type(a).__name__} where the other has a {type(b).__name__}")
    ours, theirs = _items(a), _items(b)
    if len(ours) != len(theirs) or (isinstance(a, Mapping) and isinstance(b, Mapping) and set(a) != set(b)):
        raise ValueError(f"the structures differ: {a!r} and {b!r} do not have the same items")
    for (_, x), (_, y) in zip(ours, theirs, strict=True):
        _compare(x, y, check_types, expand_composites, shallow=shallow)


def assert_same_structure(nest1: Any, nest2: Any, check_types: bool = True, expand_composites: bool = False) -> None:
    _compare(nest1, nest2, check_types, expand_composites, shallow=False)


def assert_shallow_structure(
    shallow_tree: Any, input_tree: Any, check_types: bool = True, expand_composites: bool = False
) -> None:
    _compare(shallow_tree, input_tree, check_types, expand_composites, shallow=True)


def flatten_up_to(
    shallow_tree: Any, input_tree: Any, check_types: bool = True, expand_composites: bool = False
) -> list[Any]:
    """The parts of `input_tree` that stand where `shallow_tree` has leaves."""
    assert_shallow_structure(shallow_tree, input_tree, check_types, expand_composites)
    return [leaf for _, leaf in _walk(shallow_tree, input_tree, (), expand_composites)]


def map_structure_up_to(
    shallow_tree: Any, func: Callable[..., Any], *inputs: Any, check_types: bool = True, expand_composites: bool = False
) -> Any:
    columns = [flatten_up_to(shallow_tree, tree, check_types, expand_composites) for tree in inputs]
    return pack_sequence_as(shallow_tree, [func(*row) for row in zip(*columns, strict=True)], expand_composites)


def map_structure(
    func: Callable[..., Any], *structure: Any, check_types: bool = True, expand_composites: bool = False
) -> Any:
    if not structure:
        raise ValueError("map_structure needs at least one structure")
    for other in structure[1:]:
        assert_same_structure(structure[0], other, check_types, expand_composites)
    return map_structure_up_to(structure[0], func, *structure, check_types=False, expand_composites=expand_composites)


def map_structure_with_paths(func: Callable[..., Any], *structure: Any, check_types: bool = True) -> Any:
    paths = iter(flatten_with_joined_string_paths(structure[0]))
    return map_structure(lambda *leaves: func(next(paths)[0], *leaves), *structure, check_types=check_types)
