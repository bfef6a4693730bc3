"""Put leaves back together as the Python values, JSON or named arrays that users see."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from chad._calling.variants import Left, Right, Some
from chad.lang import nested
from chad.lang.arrays import types

Assembler = Callable[[Sequence[Any]], Any]


def assembler(type_: types.Type) -> Assembler:
    """Return a function that makes a value of this type from its leaves."""
    return _assembler(type_, itertools.count())


def _assembler(type_: types.Type, positions: Iterator[int]) -> Assembler:
    if isinstance(type_, types.Array) and isinstance(type_.element, types.Struct):
        own = [next(positions) for _ in types.leaves(type_)]
        element, rank = assembler(type_.element), len(type_.sizes)
        return lambda leaves: _rows([leaves[each] for each in own], rank, element)
    if not isinstance(type_, types.Struct):
        position = next(positions)
        return itemgetter(position) if isinstance(type_, types.Array) else scalar_at(position)
    tag = next(positions) if types.is_tagged(type_.kind) else 0
    items, labels = [_assembler(item, positions) for item in type_.items], type_.labels
    return {
        "unit": lambda leaves: None,
        "tuple": tuple_of(items),
        "record": lambda leaves: dict(zip(labels, [item(leaves) for item in items], strict=True)),
        "Maybe": lambda leaves: Some(items[0](leaves)) if leaves[tag] else None,
        "Either": lambda leaves: Left(items[0](leaves)) if leaves[tag] else Right(items[1](leaves)),
    }[type_.kind]


def scalar_at(position: int) -> Assembler:
    """Return an assembler for a NumPy scalar. A scalar of JAX or PyTorch stays an array."""
    return lambda leaves: leaf[()] if type(leaf := leaves[position]) is np.ndarray else leaf


def tuple_of(items: Sequence[Assembler]) -> Assembler:
    if len(items) == 2:  # as a value and its gradient are
        first, second = items
        return lambda leaves: (first(leaves), second(leaves))
    return lambda leaves: tuple([item(leaves) for item in items])


def _rows(leaves: Sequence[Any], rank: int, element: Assembler) -> Any:
    if not rank:
        return element(leaves)
    return [_rows(row, rank - 1, element) for row in zip(*leaves, strict=True)]


def _keys(node: nested.Structure[type, Any]) -> Sequence[Hashable]:
    """Return a container's keys as files spell them: a payload is named after its constructor."""
    return [node.kind.__name__] if issubclass(node.kind, Some | Left | Right) else node.keys()


def to_json(value: Any) -> Any:
    """Return a result as the lists, dicts and numbers that `json.dumps` takes."""

    def on_container(node: nested.Structure[type, Any], items: list[Any]) -> Any:
        is_list = issubclass(node.kind, list | tuple)
        return items if is_list else dict(zip(_keys(node), items, strict=True))

    return nested.fold(
        nested.take_apart(value),
        lambda leaf: leaf.tolist() if hasattr(leaf, "tolist") else leaf,
        on_container,
    )


def to_arrays(value: Any) -> dict[str, Any]:
    """Return each array and scalar under its path, as in `grad.layers.0`. A bare one is `value`."""

    def relabelled(node: nested.Structure[type, Any], items: list[Any]) -> Any:
        return nested.Structure(node.kind, tuple(items), tuple(_keys(node)))

    tree = nested.fold(nested.take_apart(value), lambda leaf: leaf, relabelled)
    return {
        ".".join(map(str, path)) or "value": np.asarray(leaf)
        for path, leaf in nested.paths(tree)
        if leaf is not None
    }
