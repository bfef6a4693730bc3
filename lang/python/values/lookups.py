"""A read of something outside the function, which can be repeated, compared and stored."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Hashable
from types import CellType, FunctionType, ModuleType, UnionType
from typing import Any, get_args

import numpy as np

_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, type(...))


def is_plain(value: object) -> bool:
    """Tell whether a value is a number, a string or the like, which its `repr` describes."""
    if type(value) is tuple:
        return all(map(is_plain, value))
    if type(value) is slice:
        return is_plain((value.start, value.stop, value.step))
    return type(value) in _PLAIN


class Lookup:
    """A call such as `getattr(model, "rate")`.

    Two are equal if their operands are the same objects, or are equal plain values.
    """

    def __init__(self, function: Callable[..., Any], *operands: Any) -> None:
        self.function, self.operands = function, operands
        self._key = key_of((function, *operands))

    def __call__(self) -> Any:
        return self.function(*self.operands)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Lookup) and self._key == other._key

    def __reduce__(self) -> tuple[Any, ...]:
        return Lookup, (self.function, *self.operands)


def key_of(value: object) -> Hashable:
    """Return a key that is equal for the same object, and for equal plain values."""
    if (kind := type(value)) is tuple:
        return tuple(map(key_of, value))  # type: ignore[call-overload]
    if kind is UnionType:  # `int | float` makes a new one each time
        return "union", key_of(get_args(value))
    if kind is Lookup:
        return value
    return repr(value) if is_plain(value) or issubclass(kind, np.number | np.bool_) else id(value)


def item(container: Lookup, label: Hashable) -> Any:
    """Return an item of the container that another look-up gives."""
    return container()[label]


def part(number: Lookup, name: str) -> Any:
    """Return the real or the imaginary part of what another look-up gives."""
    return getattr(number(), name)


def entry(space: dict[str, Any], name: str, absent: object) -> Any:
    return space.get(name, absent)


def own_attribute(owner: object, name: str, absent: object) -> Any:
    """Return an attribute of the instance itself, and not of its class."""
    return owner.__dict__.get(name, absent)


def contents(cell: CellType, absent: object) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return absent


def cell_of(function: FunctionType, name: str) -> CellType:
    return (function.__closure__ or ())[function.__code__.co_freevars.index(name)]


def imported(name: str) -> ModuleType | str:
    """Import a module, or return the message that says why it cannot be."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        return str(error)
