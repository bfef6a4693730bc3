"""The stand-in for an array of small or unsigned integers, or of float16."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from chad.lang.python.library.stand_ins.arithmetic import (
    Arithmetic,
    deferred,
    in_python,
    is_a,
    refuse,
    with_plain_operands,
)
from chad.lang.python.values import lists
from chad.lang.python.values.objects import Array, Builtin, Instance, Object
from chad.lang.python.values.state import DTYPES, ReaderState

_IN_A_LOOP = "this array's dtype has few operations in a compiled loop; convert it with `.astype`"
# These take integers as positions or counts, and do not compute with them.
_INDEXING = (
    "at",
    "take",
    "take_along_axis",
    "bincount",
    "repeat",
    "choose",
    "put",
    "delete",
    "roll",
)


def _is_too_large(live: Any) -> bool:
    return bool(np.any(live >> np.uint64(63)))


def _widened(live: Any) -> Any:
    return live.astype(np.float32 if live.dtype.kind == "f" else np.int64)


def _narrowed(values: Any, dtype: Any) -> Any:
    return np.asarray(values).astype(dtype)[()]


def _common(state: ReaderState, /, *operands: Object) -> Object:
    """Return the dtype that NumPy promotes the numeric operands to, if a program can hold it."""
    samples: list[Any] = []
    for each in operands:
        if isinstance(each, Instance):
            samples.append(state.store.entries(each)["dtype"])
        elif isinstance(each, Array) or lists.is_number(each) or lists.is_list(each):
            found = state.numeric(each)
            one = found.atom.dtype.numpy.type(1)
            samples.append(one.item() if found.weak else one.dtype)
    return np.result_type(*samples), np.result_type(*samples) in DTYPES


_common_dtype: Any = Builtin("common_dtype", _common)


def _as(value: Any, dtype: Any) -> Any:
    return value.values.astype(dtype) if is_a(value, Narrow) else value


class Narrow(Arithmetic):
    """Holds the numbers as int64 or float32, and gives each result the dtype that NumPy would."""

    def __init__(self, values: Any, dtype: Any) -> None:
        self.values, self.dtype = values, dtype

    @classmethod
    def stands_for(cls, kind: type) -> bool:
        return kind is np.ndarray or issubclass(kind, np.generic)

    @classmethod
    def real_class(cls) -> type:
        return np.ndarray

    @staticmethod
    def _of(live: Any) -> Any:
        if live.dtype.kind not in "iuf" or live.dtype.itemsize > 8:
            raise NotImplementedError(
                f"an array of {live.dtype} cannot meet a differentiated value"
            )
        if live.dtype == np.uint64 and in_python("astype", _is_too_large, live):
            raise NotImplementedError("an unsigned integer does not fit the 63 bits that chad has")
        return Narrow(in_python("astype", _widened, live), live.dtype)

    def _plain(self) -> Any:
        return self.values

    def _real(self) -> Any:
        return deferred(_narrowed, self.values, self.dtype)

    def _combined(self, function: Any, a: Any, b: Any) -> Any:
        dtype, is_held = _common_dtype(a, b)
        if is_held:
            return function(_as(a, dtype), _as(b, dtype))
        if dtype.kind == "f" or dtype.itemsize == 8 or function is operator.pow:
            refuse(_IN_A_LOOP)
        found = function(_as(a, int), _as(b, int))
        if function is operator.truediv:
            return found
        limits = np.iinfo(dtype)
        for each in (a, b):
            if type(each) is int and not limits.min <= each <= limits.max:
                raise OverflowError("this Python integer does not fit the array's dtype")
        return Narrow((found - limits.min) % 2**limits.bits + limits.min, dtype)

    def _compared(self, function: Any, a: Any, b: Any) -> Any:
        if self.dtype.kind == "f" and not _common_dtype(a, b)[1]:
            refuse(_IN_A_LOOP)
        return function(a.values if is_a(a, Narrow) else a, b.values if is_a(b, Narrow) else b)

    def _mapped(self, function: Any) -> Any:
        refuse(_IN_A_LOOP)

    def __matmul__(self, other: Any) -> Any:
        return self._numpy(np.matmul, "matmul", (self, other), {})

    def __rmatmul__(self, other: Any) -> Any:
        return self._numpy(np.matmul, "matmul", (other, self), {})

    def _numpy(self, function: Any, name: str, arguments: Any, keywords: Any) -> Any:
        own = name.rpartition(".")[2]
        if own in _INDEXING and (own in ("at", "bincount") or not is_a(arguments[0], Narrow)):
            return with_plain_operands(function, arguments, keywords)
        if own in ("array", "asarray") and (len(arguments) > 1 or "dtype" in keywords):
            return with_plain_operands(function, arguments, keywords)
        dtype, is_held = _common_dtype(*arguments, *keywords.values())
        if not is_held:
            refuse(_IN_A_LOOP)
        named = {key: _as(each, dtype) for key, each in keywords.items()}
        return function(*[_as(each, dtype) for each in arguments], **named)

    def __getitem__(self, key: Any) -> Any:
        return Narrow(self.values[key], self.dtype)

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Any:
        return (Narrow(each, self.dtype) for each in self.values)

    def __bool__(self) -> bool:
        return bool(self.values)

    def __index__(self) -> int:
        return operator.index(self.values)

    def __float__(self) -> float:
        return float(self.values)

    def astype(self, dtype: Any) -> Any:
        return self.values.astype(dtype)

    def __getattr__(self, name: str) -> Any:
        if name in ("shape", "ndim", "size"):
            return getattr(self.values, name)
        return in_python(f"numpy.ndarray.{name}", getattr, self, name)
