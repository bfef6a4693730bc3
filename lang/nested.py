"""Walk nested values: containers within containers, with leaves at the ends.

The first half of this file works on `Structure`, the record for one container and its items. The
types of arguments, the values of .ad and the reader's snapshots are all made of it, each with its
own kind of leaf. The second half works on Python's own containers: tuples, lists, dicts and
dataclasses. `take_apart` and `put_together` convert between the two.

    take_apart({"w": [1.0, 2.0]})  # Structure(dict, (Structure(list, (1.0, 2.0), (0, 1)),), ("w",))

Every walk visits the leaves from left to right.
"""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from chad.lang.frozen import frozen
from chad.lang.subclasses import behaves_as

Path = tuple[Hashable, ...]  # the keys that lead from a value to one of its parts
IsLeaf = Callable[[Any], object] | None  # picks the containers that a walk must not enter

_COMPLEX = (complex, np.complex64, np.complex128)
_Kind = TypeVar("_Kind", covariant=True)
_Item = TypeVar("_Item", covariant=True)
_Result = TypeVar("_Result")


@frozen
class Structure(Generic[_Kind, _Item]):
    """A container of some `kind`. An item that is not a `Structure` itself is a leaf."""

    kind: _Kind
    items: tuple[_Item, ...] = ()
    labels: tuple[Hashable, ...] = ()  # the key of each item; if empty, the keys are 0, 1, ...

    def keys(self) -> Sequence[Hashable]:
        return self.labels or range(len(self.items))


def nodes(tree: Any, is_leaf: IsLeaf = None) -> Iterator[Any]:
    """Yield every structure and every leaf of a tree, each structure before its items."""
    pending = [tree]
    while pending:
        yield (node := pending.pop())
        if isinstance(node, Structure) and not (is_leaf and is_leaf(node)):
            pending += node.items[::-1]


def leaves(tree: Any) -> list[Any]:
    """Return the leaves of a tree of structures."""
    if not isinstance(tree, Structure):
        return [tree]
    return [leaf for item in tree.items for leaf in leaves(item)]


def paths(tree: Any, start: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Yield each leaf of a tree of structures, after the keys that lead to it."""
    if not isinstance(tree, Structure):
        yield start, tree
        return
    for key, item in zip(tree.keys(), tree.items, strict=True):
        yield from paths(item, (*start, key))


def fold(
    tree: Any,
    on_leaf: Callable[[Any], _Result],
    on_structure: Callable[[Any, list[_Result]], _Result],
    is_leaf: IsLeaf = None,
) -> _Result:
    """Compute a result from the leaves up. `on_structure` is also given its items' results."""
    if not isinstance(tree, Structure) or (is_leaf and is_leaf(tree)):
        return on_leaf(tree)
    return on_structure(tree, [fold(each, on_leaf, on_structure, is_leaf) for each in tree.items])


# Python's own containers


def is_dataclass(value: object) -> bool:
    """Tell whether a value is an instance of a dataclass, and not the class itself."""
    return dataclasses.is_dataclass(value) and not isinstance(value, type)


def is_complex(value: Any) -> bool:
    """Tell whether a value is a complex number or array, which counts as its two parts."""
    kind = type(value)
    return kind in _COMPLEX or (kind is np.ndarray and value.dtype.type in _COMPLEX)


def complex_of(real: Any, imag: Any) -> Any:
    """Join two parts exactly. `real + 1j * imag` would spread a NaN, and lose the sign of a 0."""
    if type(real) is float:
        return complex(real, imag)
    if hasattr(real, "aval"):
        return sys.modules["jax"].lax.complex(real, imag)
    made = np.empty(np.shape(real), np.result_type(real, np.complex64))
    made.real, made.imag = real, imag
    return made[()]


def parts_of(value: Any) -> Mapping[Hashable, Any] | None:
    """Return the items of a container by their keys, or None if the value is a leaf.

    A subclass that changes what its base does is a leaf, since its items do not describe it.
    """
    if isinstance(value, tuple):  # a rebuilt tuple keeps its class, but would lose attributes
        items = tuple.__iter__(value)
        return None if getattr(value, "__dict__", None) else dict(enumerate(items))
    if isinstance(value, list):
        return dict(enumerate(value)) if behaves_as(type(value), list) else None
    if is_complex(value):
        return {"real": value.real, "imag": value.imag}
    if is_dataclass(value):
        fields = {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
        return fields | getattr(value, "__dict__", {})  # `__post_init__` may have added some
    return value if isinstance(value, dict) and behaves_as(type(value), dict) else None


def container(kind: type, keys: Iterable[Any], items: Sequence[Any]) -> Any:
    """Make a container of a class from its keys and items. Any kind of dict gives a plain one.

    The constructor of a dataclass is not run, since its checks may not hold for a gradient.
    """
    if issubclass(kind, tuple):
        return tuple_like(kind, items)
    if issubclass(kind, list):
        return kind(items)
    if issubclass(kind, dict):
        return dict(zip(keys, items, strict=True))
    if kind in (*_COMPLEX, np.ndarray):
        return complex_of(*items)
    made: Any = (BaseException if issubclass(kind, BaseException) else object).__new__(kind)
    for name, item in zip(keys, items, strict=True):
        object.__setattr__(made, name, item)
    return made


def as_lists(array: Any, depth: int, weak: bool) -> Any:
    """Return an array with its first `depth` axes as lists. `weak` gives Python's own numbers."""
    if weak and depth and depth == array.ndim:
        return array.tolist()
    return [as_lists(row, depth - 1, weak) for row in array] if depth else array


def tuple_like(kind: type, items: Iterable[Any]) -> Any:
    """Make a tuple of a class, such as a named tuple, without running the class's `__new__`."""
    is_built_in = hasattr(kind, "n_sequence_fields")  # such as `os.stat_result`
    return tuple(items) if is_built_in else tuple.__new__(kind, items)


def take_apart(
    value: Any, on_leaf: Callable[[Any], Any] = lambda leaf: leaf, is_leaf: IsLeaf = None
) -> Any:
    """Return a Python value as a tree of structures, with `on_leaf` applied to each leaf."""
    if (is_leaf and is_leaf(value)) or (parts := parts_of(value)) is None:
        return on_leaf(value)
    items = [take_apart(each, on_leaf, is_leaf) for each in parts.values()]
    return Structure(type(value), tuple(items), tuple(parts))


def put_together(tree: Any, on_leaf: Callable[[Any], Any] = lambda leaf: leaf) -> Any:
    """Return the Python value for a tree that `take_apart` made, with `on_leaf` for each leaf."""
    return fold(tree, on_leaf, lambda node, items: container(node.kind, node.keys(), items))


def flatten(value: Any) -> list[Any]:
    """Return the leaves of a Python value."""
    return leaves(take_apart(value))


def map_leaves(change: Callable[..., Any], value: Any, *others: Any, is_leaf: IsLeaf = None) -> Any:
    """Return a copy of a Python value with `change` applied to each leaf.

    `others` are nested like `value`, and `change` is also given their parts at the same place.
    """
    if (is_leaf and is_leaf(value)) or (parts := parts_of(value)) is None:
        return change(value, *others)
    beside = [parts_of(each) or dict(enumerate(each)) for each in others] if parts else []
    items = [
        map_leaves(change, part, *[each[key] for each in beside], is_leaf=is_leaf)
        for key, part in parts.items()
    ]
    return container(type(value), parts, items)


def outline(values: Iterable[Any], describe: Callable[[Any], Hashable], found: list[Any]) -> Any:
    """Return a hashable summary of some values, and append their leaves to `found`.

    Two summaries are equal if the nesting is the same and `describe` gives the same for each leaf.
    Warm calls use this, so it enters only plain tuples and dicts, and makes no records.
    """
    summary: list[Hashable] = []
    for value in values:
        if (kind := type(value)) is tuple:
            summary.append((tuple, outline(value, describe, found)))
        elif kind is dict:
            summary.append((dict, outline(value.values(), describe, found), *value))
        else:
            summary.append(describe(value))
            found.append(value)
    return tuple(summary)
