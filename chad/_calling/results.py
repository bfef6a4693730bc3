"""Put leaves back together as the Python values, JSON or named arrays that users see."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from chad._calling.variants import Left, Right, Some
from chad.lang.arrays import types

Assembler = Callable[[Sequence[Any]], Any]


def assembler(type_: types.Type) -> Assembler:
    """A function from all the leaves of a value of this type to the value."""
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
    """Those of other frameworks stay arrays."""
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


def _parts(value: Any) -> dict[str, Any] | None:
    """The named parts of a record or a sum type."""
    if isinstance(value, Some | Left | Right):
        return {type(value).__name__: value.value}
    if dataclasses.is_dataclass(value):
        return {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
    return value if isinstance(value, dict) else None


def to_json(value: Any) -> Any:
    if (parts := _parts(value)) is not None:
        return {name: to_json(part) for name, part in parts.items()}
    if isinstance(value, list | tuple):
        return [to_json(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def to_arrays(value: Any, path: str = "") -> dict[str, Any]:
    """Each array and scalar under its path, such as `grad.layers.0`. A bare one is `value`."""
    parts = dict(enumerate(value)) if isinstance(value, list | tuple) else _parts(value)
    if parts is None:
        return {} if value is None else {path or "value": np.asarray(value)}
    prefix = f"{path}." if path else ""
    return {
        name: array
        for key, part in parts.items()
        for name, array in to_arrays(part, f"{prefix}{key}").items()
    }
