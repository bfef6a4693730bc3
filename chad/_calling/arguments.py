"""Check users' values against a signature and flatten them into leaves (Note [Leaves] in `types`).

Values come from Python or from JSON. A fault is located at its parameter, and says which part.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from chad._calling.variants import Left, Right, Some
from chad.lang import limits, nested
from chad.lang.ad import syntax
from chad.lang.arrays import types
from chad.lang.arrays.types import Type
from chad.lang.errors import InputError, counted, suggestion
from chad.lang.foreign import as_array, has_array
from chad.lang.ir import BOOL, F32, F64, I64, REAL, DType

_WRAPPERS = {"Some": Some, "Left": Left, "Right": Right}
_ABSENT = object()  # stands for a payload that is not there
_ARITHMETIC: dict[str, Callable[..., int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": lambda base, exponent: pow(base, exponent, 1 << 64) if exponent >= 0 else base // 0,
    "max": max,
    "min": min,
}


def is_array(value: object) -> bool:
    return hasattr(value, "__array__") and hasattr(value, "shape") and hasattr(value, "dtype")


def with_arrays(value: Any) -> Any:
    """Replace each array of another library, such as a PyTorch tensor, by a NumPy array."""

    def is_leaf(part: Any) -> bool:
        if type(part) in (list, tuple):  # a long list of numbers is not worth a walk
            return bool(part) and type(part[0]) in (int, float, bool)
        return has_array(part)

    return nested.map_leaves(
        lambda leaf: as_array(leaf) if has_array(leaf) else leaf, value, is_leaf=is_leaf
    )


def real_type(parameters: Sequence[syntax.Parameter], arguments: Sequence[Any]) -> DType:
    """Return what `real` means in this call: f32 if the arrays given for it are, else f64."""
    found: dict[DType, str] = {}
    for parameter, argument in zip(parameters, arguments, strict=True):
        pending: list[tuple[Type, Any]] = [(parameter.type, argument)]
        while pending:
            type_, value = pending.pop()
            if types.Scalar(REAL) not in types.parts(type_):
                continue
            if is_array(value) and getattr(value.dtype, "kind", "") == "f":
                found[F32 if value.dtype.itemsize <= 4 else F64] = parameter.name
            elif isinstance(value, Some | Left | Right) and isinstance(type_, types.Struct):
                pending.append((type_.items[isinstance(value, Right) and -1], value.value))
            elif isinstance(type_, types.Array) and isinstance(value, list | tuple):
                pending += [
                    (types.array_of(type_.element, type_.sizes[1:]), item) for item in value
                ]
            elif isinstance(type_, types.Struct) and isinstance(value, list | tuple | Mapping):
                items = (
                    [value.get(label) for label in type_.labels]
                    if isinstance(value, Mapping)
                    else value
                )
                pending += zip(type_.items, items, strict=False)
        if len(found) > 1:
            message = f"`real` is f32 in `{found[F32]}` but f64 in `{found[F64]}`; give one type"
            raise InputError(message, parameter.location)
    return next(iter(found), F64)


def flatten(parameters: Sequence[syntax.Parameter], arguments: Sequence[Any]) -> list[Any]:
    readers = [_Reader(parameter) for parameter in parameters]
    columns = [
        reader.columns(reader.parameter.type, [value], ())
        for reader, value in zip(readers, arguments, strict=True)
    ]
    _settle_sizes(readers, columns)
    return [column.leaf() for own in columns for column in own]


def sources(parameters: Sequence[syntax.Parameter], arguments: Sequence[Any]) -> list[Any]:
    """Return the value or the nested lists that each leaf of checked arguments came from."""

    def found(reader: _Reader, type_: Type, value: Any) -> list[Any]:
        leaves = types.leaves(type_)
        if value is _ABSENT or not (isinstance(type_, types.Struct) or leaves[0].among_structs):
            return [value] * len(leaves)
        if isinstance(type_, types.Array):
            inner = types.array_of(type_.element, type_.sizes[1:])
            rows = [found(reader, inner, each) for each in value]
            return [[row[at] for row in rows] for at in range(len(leaves))]
        assert isinstance(type_, types.Struct)
        tag, *items = reader.items(type_, value)
        parts = [
            each for pair in zip(type_.items, items, strict=True) for each in found(reader, *pair)
        ]
        return [tag] * types.is_tagged(type_.kind) + parts

    pairs = zip(parameters, arguments, strict=True)
    return [leaf for each, value in pairs for leaf in found(_Reader(each), each.type, value)]


@dataclass(eq=False)
class _Axis:
    """One pair of brackets in a type, and the length that the data shows for it, if any."""

    size: types.Size
    length: int | None = None


@dataclass
class _Column:
    """One leaf. Each of its cells is an array, or None where a payload is absent."""

    dtype: DType
    outer: tuple[_Axis, ...]
    inner: tuple[_Axis, ...]
    cells: list[Any]

    def leaf(self) -> Any:
        outer, inner = ([axis.length or 0 for axis in each] for each in (self.outer, self.inner))
        if not outer and self.cells[0] is not None and list(self.cells[0].shape) == inner:
            return self.cells[0]
        if limits.has_too_many_elements(outer + inner):
            raise MemoryError
        leaf = np.zeros((len(self.cells), *inner), self.dtype.numpy)
        for position, cell in enumerate(self.cells):
            if cell is not None and cell.size:
                leaf[position] = cell
        return leaf.reshape(outer + inner)


@dataclass
class _Reader:
    parameter: syntax.Parameter
    axes: list[_Axis] = field(default_factory=list)

    def fail(self, problem: str) -> NoReturn:
        parameter = self.parameter
        raise InputError(
            f"`{parameter.name}` must be {parameter.type}, but {problem}", parameter.location
        )

    def expected(self, what: str, value: Any) -> NoReturn:
        shown = "null" if value is None else repr(value)
        self.fail(
            f"has {shown if len(shown) < 40 else 'a ' + type(value).__name__} in place of {what}"
        )

    def measure(self, axis: _Axis, length: int) -> None:
        if axis.length is not None and axis.length != length:
            self.fail(f"is ragged: it has rows of {axis.length} and of {length}")
        axis.length = length

    def columns(self, type_: Type, values: list[Any], outer: tuple[_Axis, ...]) -> list[_Column]:
        """Read values of a type into leaves. There is one for each position on the `outer` axes."""
        if isinstance(type_, types.Struct):
            return self.struct(type_, values, outer)
        axes = tuple(map(_Axis, type_.sizes if isinstance(type_, types.Array) else ()))
        self.axes += axes
        element = type_.element if isinstance(type_, types.Array) else type_
        if isinstance(element, types.Scalar):
            cells = [
                None if each is _ABSENT else self.numbers(each, element.dtype, axes)
                for each in values
            ]
            return [_Column(element.dtype, outer, axes, cells)]
        for axis in axes:
            for value in values:
                if value is not _ABSENT:
                    if not isinstance(value, list | tuple):
                        self.expected("a list", value)
                    self.measure(axis, len(value))
            if (
                axis.length is None and values
            ):  # only absent payloads, so their number is still open
                return [
                    _Column(each.dtype, (), (*outer, *axes, *each.outer, *each.inner), [None])
                    for each in self.columns(element, [], ())
                ]
            values = [
                item
                for value in values
                for item in ([_ABSENT] * (axis.length or 0) if value is _ABSENT else value)
            ]
        return self.columns(element, values, outer + axes)

    def struct(
        self, type_: types.Struct, values: list[Any], outer: tuple[_Axis, ...]
    ) -> list[_Column]:
        rows = [
            [_ABSENT] * (len(type_.items) + 1) if each is _ABSENT else self.items(type_, each)
            for each in values
        ]
        tags = [None if row[0] is _ABSENT else np.bool_(row[0]) for row in rows]
        found = [_Column(BOOL, outer, (), tags)] if types.is_tagged(type_.kind) else []
        for position, item in enumerate(type_.items, 1):
            found += self.columns(item, [row[position] for row in rows], outer)
        return found

    def items(self, type_: types.Struct, value: Any) -> list[Any]:
        """Take apart a value of a compound type. Return its tag, and then its items."""
        if type_.kind == "unit":
            if value is not None and not (isinstance(value, list | tuple) and not value):
                self.expected("null", value)
            return [False]
        if type_.kind == "tuple":
            if not (isinstance(value, list | tuple) or (is_array(value) and value.shape)) or len(
                value
            ) != len(type_.items):
                self.expected(f"a tuple of {len(type_.items)}", value)
            return [False, *value]
        if type_.kind == "record":
            if not isinstance(value, Mapping):
                self.expected("a record", value)
            for label in value:
                if label not in type_.labels:
                    self.fail(f"has a field `{label}`{suggestion(str(label), type_.labels)}")
            for label in type_.labels:
                if label not in value:
                    self.fail(f"lacks the field `{label}`")
            return [False, *(value[label] for label in type_.labels)]
        names = types.CONSTRUCTORS[type_.kind]
        if value is None and type_.kind == "Maybe":
            return [False, _ABSENT]
        for position, name in enumerate(names[: len(type_.items)]):
            spelled = isinstance(value, Mapping) and list(value) == [name]
            if spelled or isinstance(value, _WRAPPERS[name]):
                payload = value[name] if spelled else value.value
                return [
                    position == 0,
                    *(payload if k == position else _ABSENT for k in range(len(type_.items))),
                ]
        return self.expected(f"`{names[0]}` or `{names[1]}`", value)

    def numbers(self, value: Any, dtype: DType, axes: tuple[_Axis, ...]) -> Any:
        if is_array(value) and getattr(value.dtype, "kind", "O") != "O":
            array = value
        elif is_array(value):
            array = np.asarray(value)
            array = (
                self.from_lists(array.tolist(), dtype, len(axes))
                if array.dtype.kind == "O"
                else array
            )
        else:
            array = self.from_lists(value, dtype, len(axes))
        if array.ndim > len(axes) or (array.ndim < len(axes) and array.size):
            self.fail(f"has {counted(array.ndim, 'axis', 'axes')}")
        for axis, length in zip(axes, array.shape, strict=False):
            self.measure(axis, length)
        if array.dtype == dtype.numpy:
            return array
        if hasattr(array, "aval") and np.can_cast(array.dtype, dtype.numpy) and array.dtype != bool:
            with sys.modules["jax"].enable_x64(True):  # where it is
                return array.astype(dtype.numpy)
        return self.converted(np.asarray(array), dtype)

    def from_lists(self, value: Any, dtype: DType, rank: int) -> Any:
        shape, level = [], [value]
        while level and all(
            isinstance(each, list | tuple | range) or (is_array(each) and each.shape)
            for each in level
        ):
            axis = _Axis(None)
            for each in level:
                self.measure(axis, len(each))
            shape.append(axis.length or 0)
            level = [item for each in level for item in each]
            if len(shape) > rank:
                self.fail(f"has more than {counted(rank, 'axis', 'axes')}" if rank else "is a list")
        kinds = set(map(type, level))
        for item in () if kinds <= ({bool} if dtype is BOOL else {int, float}) else level:
            kind = (
                np.asarray(item).dtype.kind
                if is_array(item) or isinstance(item, int | float)
                else "U"
            )
            if kind not in ("b" if dtype is BOOL else "iufO") or np.ndim(item):
                self.expected("true or false" if dtype is BOOL else "a number", item)
        try:
            if dtype.is_integer and float in kinds:  # one array of both would round large integers
                level = [
                    int(item) if float(item).is_integer() else self.expected("an integer", item)
                    for item in level
                ]
            exact = (
                dtype.numpy
                if dtype is not F32 and (dtype.is_float or kinds <= {int, float, bool})
                else None
            )
            return np.array(level, np.float64 if dtype is F32 else exact).reshape(shape)
        except OverflowError:
            self.fail(f"has a number that does not fit {dtype}")

    def converted(self, array: Any, dtype: DType) -> Any:
        if not array.size:  # whose type says nothing, and may not convert
            return np.zeros(array.shape, dtype.numpy)
        if array.dtype.kind not in ("b" if dtype is BOOL else "iuf"):
            self.fail(f"has elements of type {array.dtype}")
        with np.errstate(all="ignore"):
            converted = array.astype(dtype.numpy)
        if dtype.is_integer and (changed := converted != array).any():
            self.expected(f"an {dtype}", array[changed].flat[0].item())
        return converted


def _settle_sizes(readers: list[_Reader], columns: list[list[_Column]]) -> None:
    """Check each axis against its size, and give those that no data shows a length."""
    known: dict[str, tuple[int, str]] = {}
    for reader, own in zip(readers, columns, strict=True):
        if reader.parameter.type == types.Scalar(I64):
            known[reader.parameter.name] = (int(own[0].cells[0]), "")
    axes = [(reader, axis) for reader in readers for axis in reader.axes]
    for reader, axis in sorted(axes, key=lambda pair: pair[1].length is None):
        if isinstance(axis.size, syntax.Identifier):
            known.setdefault(axis.size.name, (axis.length or 0, f" from `{reader.parameter.name}`"))
    for reader, axis in axes:
        if axis.size is None:
            continue
        spelled = types.show_size(axis.size)
        try:
            wanted = _evaluate(axis.size, known)
        except ZeroDivisionError:
            reader.fail(f"its size `{spelled}` divides by zero or has a negative power")
        wanted, origin = known.get(spelled, (max(wanted, 0), ""))
        if wanted < 0 or axis.length not in (None, wanted):
            expected = (
                str(wanted)
                if isinstance(axis.size, syntax.Number)
                else f"`{spelled}`, which is {wanted}{origin}"
            )
            reader.fail(f"has an axis of size {axis.length or 0} in place of {expected}")
        axis.length = wanted


def _evaluate(size: syntax.Node, known: Mapping[str, tuple[int, str]]) -> int:
    match size:
        case syntax.Identifier():
            return known[size.name][0]
        case syntax.Unary():
            return -_evaluate(size.operand, known)
        case syntax.Binary():
            return _ARITHMETIC[size.operator](
                _evaluate(size.left, known), _evaluate(size.right, known)
            )
        case syntax.Call():
            return _ARITHMETIC[types.show_size(size.function)](
                *(_evaluate(each, known) for each in size.arguments)
            )
    assert isinstance(size, syntax.Number)
    return int(size.value)
