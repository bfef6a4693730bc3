"""The types of a call's arguments. A Python function is read once for each set of these types.

A type is a tree (see `lang/nested.py`). Its leaves are `Numeric` for the numbers and arrays, which
become inputs of the program, `Foreign` for data that only CPython can use, such as a DataFrame, and
`Identity` for all other objects, which are constants.
"""

from __future__ import annotations

import enum
import re
from collections.abc import Sequence
from types import BuiltinMethodType, MethodType
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from chad.lang import nested
from chad.lang.foreign import as_array, has_array, is_lookalike, is_tensor
from chad.lang.ir import DType
from chad.lang.python.values.state import DTYPES

SHORTEST_DATA = 17  # a shorter list of numbers in a global or a closure is a list of constants
_FOREIGN_MODULES = re.compile(r"(pandas|random|numpy\.random|scipy\.sparse|datetime)\b")


class Numeric(NamedTuple):
    """The type of a number, an array, or a rectangular list of numbers."""

    kind: Literal["number", "array", "list"]
    dtype: DType
    sizes: tuple[int, ...] = ()  # for each axis: 0, 1, or 2 for any greater length
    weak: bool = False  # its numbers are Python's own, and not NumPy's
    shared: bool = False  # it is a list in which several rows are the same list object
    mixed: bool = False  # it is a list with both integers and floats
    changeable: bool = False  # it is a number that was given as a writable array with no axes
    tensor: type | None = None  # its class, if it is another framework's array and was converted


class Foreign(NamedTuple):
    """The type of an object that the prologue is given. Any other of its class would do too."""

    kind: type


class Identity:
    """A wrapper that compares an object by identity, whatever the object's own `==` does."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self._key: object = id(value)
        if type(value) in (bool, int, str, MethodType, BuiltinMethodType, range):
            self._key = (type(value), value)  # methods are equal if they are of the same object

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Identity) and self._key == other._key


ArgumentType: TypeAlias = "nested.Structure[type, ArgumentType] | Numeric | Foreign | Identity"


def of(
    value: object, leaves: list[Any] | None = None, objects: list[Any] | None = None
) -> ArgumentType:
    """Return the type of a value. Append its numbers and arrays to `leaves`, and its foreign data
    to `objects`.
    """
    found = [] if leaves is None else leaves

    def leaf_type(leaf: Any) -> Numeric | Foreign | Identity:
        if type(leaf) in (float, int):
            found.append(leaf)
            return Numeric("number", DType.F64 if type(leaf) is float else DType.I64, weak=True)
        if (array := _array_of(leaf)) is None:
            if not is_foreign(leaf):
                return Identity(leaf)
            if objects is not None:
                objects.append(leaf)
            return Foreign(type(leaf))
        dtype = DTYPES[array.dtype.newbyteorder("=")]
        found.append(array)
        sizes = tuple([min(each, 2) for each in array.shape])
        return (_list_type if type(leaf) is list else _array_type)(leaf, dtype, sizes)

    type_: ArgumentType = nested.take_apart(value, leaf_type, _is_array_or_list_of_numbers)
    return type_


def numerics(type_: ArgumentType) -> list[Numeric]:
    """Return the types of the numbers and arrays in a type, in the order that `of` finds them."""
    return [each for each in nested.leaves(type_) if isinstance(each, Numeric)]


def value_of(type_: ArgumentType, objects: Sequence[Any], leaves: Sequence[Any]) -> Any:
    """Return the value of this type that holds these objects and leaves. This undoes `of`."""
    remaining, others = iter(leaves), iter(objects)

    def leaf_value(leaf_type: Numeric | Foreign | Identity) -> Any:
        if not isinstance(leaf_type, Numeric):
            return leaf_type.value if isinstance(leaf_type, Identity) else next(others)
        leaf = next(remaining)
        if leaf_type.weak or leaf_type.kind == "list":
            return np.asarray(leaf).tolist()
        return leaf if leaf_type.sizes else leaf[()]

    return nested.put_together(type_, leaf_value)


def is_data(value: object) -> bool:
    """Tell whether a global or a closure's value should be an input, and not a constant."""
    if isinstance(value, np.generic) or (type(value) is list and len(value) < SHORTEST_DATA):
        return False
    return _array_of(value) is not None


def is_foreign(value: object) -> bool:
    """Tell whether a value is data, or a source of it, that cannot be an input of a program."""
    if _is_real(value) or (type(value) is list and _shape_of_list(value) is not None):
        return _array_of(value) is None
    return bool(_FOREIGN_MODULES.match(str(type(value).__module__)))


def _array_of(value: Any) -> Any:
    """Return the array for a value that can be an input of a program, and else None."""
    if type(value) is list:
        array = None if _shape_of_list(value) is None else np.array(value)
    else:
        array = as_array(value) if has_array(value) and not is_lookalike(value) else None
    return array if array is not None and array.dtype.newbyteorder("=") in DTYPES else None


def _is_array_or_list_of_numbers(value: object) -> bool:
    return _shape_of_list(value) is not None if type(value) is list else _is_real(value)


def _is_real(value: object) -> bool:
    return has_array(value) and not nested.is_complex(value)


def _array_type(value: Any, dtype: DType, sizes: tuple[int, ...]) -> Numeric:
    kind, plain = type(value), Numeric("array" if sizes else "number", dtype, sizes)
    if kind is np.ndarray or isinstance(value, np.generic):
        return plain._replace(changeable=True) if not sizes and value.flags.writeable else plain
    follows_numpy = hasattr(kind, "aval") or hasattr(kind, "__array_namespace__")
    return plain._replace(tensor=kind) if is_tensor(kind) and not follows_numpy else plain


def _list_type(value: Any, dtype: DType, sizes: tuple[int, ...]) -> Numeric:
    kinds = set(map(type, _items_at(value, len(sizes))))
    weak = not any(issubclass(each, np.generic) for each in kinds)
    mixed = dtype.is_float and any(issubclass(each, int | np.integer) for each in kinds)
    rows = _items_at(value, len(sizes) - 1)
    shared = len(sizes) > 1 and len(set(map(id, rows))) < len(rows)
    return Numeric("list", dtype, sizes, weak, shared, mixed)


def _shape_of_list(value: Any) -> tuple[int, ...] | None:
    """Return the shape of a rectangular list of numbers, or None for any other value."""
    shape, level = list[int](), [value]
    while level and all(type(each) is list for each in level):
        if len(lengths := set(map(len, level))) > 1:
            return None
        shape += lengths
        level = [item for each in level for item in each]
    kinds = set(map(type, level)) - {int, float, bool}  # a subclass may have its own arithmetic
    numbers = all(issubclass(kind, np.integer | np.floating | enum.IntEnum) for kind in kinds)
    return tuple(shape) if shape and numbers else None


def _items_at(rows: list[Any], depth: int) -> list[Any]:
    """Return the items of a nested list that are `depth` indices deep."""
    for _ in range(depth - 1):
        rows = [item for each in rows for item in each]
    return rows
