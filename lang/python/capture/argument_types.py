"""The types of Python values as a call sees them. A function is read once for each set of forms."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Hashable, Iterator, Mapping
from types import BuiltinMethodType, MethodType
from typing import NamedTuple

import numpy as np

from chad.lang.errors import InputError, Location
from chad.lang.foreign import as_array, has_array
from chad.lang.ir import DType
from chad.lang.python.values import classes
from chad.lang.python.values.objects import Object
from chad.lang.python.values.state import DTYPES

_SHORTEST_DATA = 17  # a shorter list of numbers from outside is a list of constants


class ArgumentType(NamedTuple):
    """`kind` is "array", "list" (of numbers), "number", "constant", or a container's class.

    An array whose class is not NumPy's has that class as its `lookalike` or its `tensor`. The first
    has a meaning of its own. The second is converted, as the arrays of other frameworks are.
    """

    kind: str | type
    dtype: DType | None = None
    sizes: tuple[int, ...] = ()  # 0, 1, or 2 for any more
    weak: bool = False
    labels: tuple[Hashable, ...] = ()
    items: tuple[ArgumentType, ...] = ()
    constant: Object = None
    shared: bool = False  # whether one list is several of its rows
    mixed: bool = False  # whether it is a list with both integers and floats
    changeable: bool = False  # whether it is a number that is given as a NumPy array
    lookalike: type | None = None
    tensor: type | None = None

    def leaves(self) -> Iterator[ArgumentType]:
        if self.dtype:
            yield self
        for item in self.items:
            yield from item.leaves()


class Identity:
    """Stands for an object in a form, whatever its own `==` does."""

    def __init__(self, value: Object) -> None:
        self.value = value
        self._key: object = id(value)
        if type(value) in (bool, int, str, MethodType, BuiltinMethodType, range):
            self._key = (type(value), value)  # methods are equal if they are of the same object

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Identity) and self._key == other._key


def is_dataclass(value: Object) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type)


def _shape_of_list(value: Object) -> tuple[int, ...] | None:
    """If it is a rectangular list of numbers, or of such lists."""
    shape, level = list[int](), [value]
    while level and all(type(each) is list for each in level):
        if len(lengths := set(map(len, level))) > 1:
            return None
        shape += lengths
        level = [item for each in level for item in each]
    kinds = set(map(type, level)) - {int, float, bool}  # a subclass may have its own arithmetic
    numbers = all(issubclass(kind, np.number) or issubclass(kind, enum.IntEnum) for kind in kinds)
    return tuple(shape) if shape and numbers else None


def _items_at(rows: list[Object], depth: int) -> list[Object]:
    for _ in range(depth - 1):
        rows = [item for each in rows for item in each]
    return rows


def _repeats_a_row(rows: list[Object], rank: int) -> bool:
    rows = _items_at(rows, rank - 1)
    return rank > 1 and len(set(map(id, rows))) < len(rows)


def is_data(value: Object) -> bool:
    """Whether a value from outside is to be an input."""
    shape = _shape_of_list(value)
    return (has_array(value) and not isinstance(value, np.generic)) or (
        shape is not None and shape[0] >= _SHORTEST_DATA
    )


def parts_of(value: Object) -> Mapping[Hashable, Object] | None:
    if isinstance(value, tuple):  # the reader keeps its class, but could not keep attributes
        items = tuple.__iter__(value)
        return None if getattr(value, "__dict__", None) else dict(enumerate(items))
    if isinstance(value, list):
        return dict(enumerate(value)) if classes.behaves_as(type(value), list) else None
    if is_dataclass(value):
        fields = {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
        return fields | getattr(value, "__dict__", {})  # as `__post_init__` may have added
    return value if isinstance(value, dict) and classes.behaves_as(type(value), dict) else None


def of(value: Object, name: str, at: Location, leaves: list[Object] | None = None) -> ArgumentType:
    """`leaves` collects the numbers and the arrays."""
    leaves = [] if leaves is None else leaves
    if type(value) in (float, int):
        leaves.append(value)
        return ArgumentType("number", DType.F64 if type(value) is float else DType.I64, weak=True)
    is_list = _shape_of_list(value) is not None
    if is_list or has_array(value):
        array = np.array(value) if is_list else as_array(value)
        if (dtype := DTYPES.get(array.dtype.newbyteorder("="))) is None:
            advice = "convert it to float64, float32, int64, int32 or bool with `.astype`"
            raise InputError(f"`{name}` has elements of type {array.dtype}; {advice}", at)
        leaves.append(array)
        kind = "list" if is_list else "array" if array.shape else "number"
        sizes = tuple([min(each, 2) for each in array.shape])
        if is_list:
            kinds = set(map(type, _items_at(value, array.ndim)))
            weak = not any(issubclass(each, np.generic) for each in kinds)
            mixed = dtype.is_float and any(issubclass(each, int | np.integer) for each in kinds)
            shared = _repeats_a_row(value, array.ndim)
            return ArgumentType(kind, dtype, sizes, weak, shared=shared, mixed=mixed)
        if type(value) is np.ndarray or isinstance(value, np.generic):
            return ArgumentType(kind, dtype, sizes, changeable=not sizes and value.flags.writeable)
        return _with_class(ArgumentType(kind, dtype, sizes), type(value))
    if (parts := parts_of(value)) is None:
        return ArgumentType("constant", constant=Identity(value))
    items = tuple([of(each, name, at, leaves) for each in parts.values()])
    return ArgumentType(type(value), labels=tuple(parts), items=items)


def _with_class(form: ArgumentType, kind: type) -> ArgumentType:
    """Note the class of an array that is not exactly an `ndarray`, if it makes a difference."""
    if hasattr(kind, "aval") or (hasattr(kind, "__dlpack__") and not issubclass(kind, np.ndarray)):
        follows_numpy = hasattr(kind, "aval") or hasattr(kind, "__array_namespace__")
        return form if follows_numpy else form._replace(tensor=kind)
    return form if classes.behaves_as(kind, np.ndarray) else form._replace(lookalike=kind)
