"""The stand-in for `np.matrix`, which the older classes of `scipy.sparse` give as dense results."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.library.stand_ins.arithmetic import (
    InPlace,
    converted,
    deferred,
    in_cpython,
    in_python,
    is_a,
    refuse,
)

# These give the same for a matrix as for its array.
_TO_ARRAYS = (
    *("asarray", "array", "ravel", "diag", "shape", "ndim", "size", "trace"),
    *("linalg.norm", "linalg.det", "linalg.slogdet", "linalg.eigvalsh"),
)
_REDUCTIONS = ("sum", "mean", "max", "min", "prod")


def unwrapped(value: Any) -> Any:
    """Return the array of a matrix, and any other value as it is."""
    value = converted(value)
    return value.array if is_a(value, Matrix) else value


def _wrapped(array: Any) -> Any:
    if np.ndim(array) > 2:
        raise NotImplementedError("an `np.matrix` has two axes; convert it with `np.asarray`")
    return Matrix(np.atleast_2d(array)) if np.ndim(array) else array


class Matrix(InPlace):
    priority = 4

    def __init__(self, array: Any) -> None:
        self.array = array

    @classmethod
    def stands_for(cls, kind: type) -> bool:
        return kind is np.matrix

    @classmethod
    def real_class(cls) -> type:
        return np.matrix

    @staticmethod
    def _of(live: Any) -> Any:
        return Matrix(converted(in_python("numpy.asarray", np.asarray, live)))

    def _plain(self) -> Any:
        return self.array

    def _real(self) -> Any:
        return deferred(np.matrix, self.array)

    def _compared(self, function: Any, a: Any, b: Any) -> Any:
        return _wrapped(function(_numbers(a), _numbers(b)))

    def _combined(self, function: Any, a: Any, b: Any) -> Any:
        a, b = _numbers(a), _numbers(b)
        if function is operator.pow:
            refuse("`**` of an `np.matrix` is not supported; convert it with `np.asarray`")
        if function is operator.mul and np.ndim(a) and np.ndim(b):
            return _wrapped(a @ np.atleast_2d(b))
        return _wrapped(function(a, b))

    def __matmul__(self, other: Any) -> Any:
        return _wrapped(self.array @ _numbers(other))

    def __rmatmul__(self, other: Any) -> Any:
        return _wrapped(_numbers(other) @ self.array)

    def _mapped(self, function: Any) -> Any:
        return Matrix(function(self.array))

    def _changed(self, function: Any, other: Any) -> Any:
        found = self._combined(function, self, other).array
        if found.shape != self.array.shape or found.dtype.kind != self.array.dtype.kind:
            raise NotImplementedError("the result does not fit this `np.matrix`")
        self.array[...] = found
        return self

    def _numpy(self, function: Any, name: str, arguments: Any, keywords: Any) -> Any:
        own = name.removeprefix("numpy.")
        if own in _REDUCTIONS and arguments[0] is self:
            return self._reduced(function, *arguments[1:], **keywords)
        if own in _TO_ARRAYS and "subok" not in keywords:
            return function(*[unwrapped(each) for each in arguments], **keywords)
        if own == "linalg.solve" and not keywords and not is_a(arguments[1], Matrix):
            return function(self.array, arguments[1])
        if (isinstance(function, np.ufunc) or own in ("dot", "linalg.inv")) and not keywords:
            return _wrapped(function(*[_numbers(each) for each in arguments]))
        return in_cpython(function, arguments, keywords)

    def _reduced(self, function: Any, axis: Any = None) -> Any:
        return _wrapped(function(self.array, axis, keepdims=axis is not None))

    def __len__(self) -> int:
        return len(self.array)

    def __bool__(self) -> bool:
        return bool(self.array)

    def __float__(self) -> float:
        return float(self.array)

    def __iter__(self) -> Any:
        return iter([Matrix(self.array[k : k + 1]) for k in intrinsics.counted(len(self))])

    def __getitem__(self, key: Any) -> Any:
        found = self.array[key]
        is_column = isinstance(key, tuple) and len(key) > 1 and isinstance(key[1], int | np.integer)
        return Matrix(found[:, None]) if np.ndim(found) == 1 and is_column else _wrapped(found)

    def __setitem__(self, key: Any, value: Any) -> None:
        self.array[unwrapped(key)] = _numbers(value)

    def __getattr__(self, name: str) -> Any:
        if name in ("shape", "ndim", "size", "dtype", "item", "tolist", "flat"):
            return getattr(self.array, name)
        if name in ("A", "A1", "T"):
            return self.array if name == "A" else self.array.ravel() if name == "A1" else self.mT
        if name == "mT":
            return Matrix(self.array.T)
        if name in ("reshape", "ravel", "flatten", "transpose", "copy", "astype", "dot"):
            return lambda *given: _wrapped(getattr(self.array, name)(*map(unwrapped, given)))
        if name in _REDUCTIONS:
            return lambda axis=None: self._reduced(getattr(np, name), axis)
        if not hasattr(np.matrix, name):
            raise AttributeError(f"an `np.matrix` has no attribute `{name}`")
        refuse(f"`{name}` of an `np.matrix` is not supported; convert it with `np.asarray`")


def _numbers(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return np.array(value)
    found = unwrapped(value)
    if type(found) is not np.ndarray and np.ndim(found):
        refuse("an `np.matrix` cannot meet this object here; convert it with `np.asarray`")
    return found
