"""Models of NumPy's comparisons, logical operations and tests such as `np.isfinite`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.library.ufuncs import ufunc
from chad.lang.python.values.registry import written


@written("numpy.isscalar")
def _isscalar(value: Any, /) -> Any:
    return isinstance(value, (int, float, str, np.generic))


@written("numpy.isclose")
def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    a, b = intrinsics.listless(a), intrinsics.listless(b) * 1.0
    near = abs(a - b) <= intrinsics.listless(atol) + intrinsics.listless(rtol) * abs(b)
    found = (near & np.isfinite(b)) | np.equal(a, b)
    return found | (np.isnan(a) & np.isnan(b)) if equal_nan else found


@written("numpy.allclose")
def _allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    return bool(np.all(np.isclose(a, b, rtol, atol, equal_nan)))


@written("numpy.array_equal")
def _array_equal(a: Any, b: Any, /, equal_nan: bool = False) -> Any:
    if np.ndim(a) != np.ndim(b):
        return False
    steps = np.arange(min(np.size(a), np.size(b)))
    own, other = np.take(a, steps), np.take(b, steps)
    same = (own == other) | ((own != own) & (other != other) & bool(equal_nan))
    return np.shape(a) == np.shape(b) and bool(np.all(same))


@ufunc("numpy.isfinite")
def _isfinite(x: Any) -> Any:
    return np.abs(x) < math.inf


@ufunc("numpy.isinf")
def _isinf(x: Any) -> Any:
    return np.abs(x) == math.inf


@ufunc("numpy.logical_not")
def _logical_not(x: Any) -> Any:
    return ~np.asarray(x, bool)


@ufunc("numpy.logical_and")
def _logical_and(a: Any, b: Any) -> Any:
    return np.asarray(a, bool) & np.asarray(b, bool)


@ufunc("numpy.logical_or")
def _logical_or(a: Any, b: Any) -> Any:
    return np.asarray(a, bool) | np.asarray(b, bool)


@ufunc("numpy.logical_xor")
def _logical_xor(a: Any, b: Any) -> Any:
    return np.asarray(a, bool) != np.asarray(b, bool)


@written("numpy.isposinf")
def _isposinf(x: Any) -> Any:
    return np.equal(x, math.inf)


@written("numpy.isneginf")
def _isneginf(x: Any) -> Any:
    return np.equal(x, -math.inf)


def _bools(x: Any) -> Any:
    if np.asarray(x).dtype != np.bool_:
        raise NotImplementedError("functions of the bits of integers are not supported")
    return x


@ufunc("numpy.bitwise_and")
def _bitwise_and(a: Any, b: Any) -> Any:
    return np.logical_and(_bools(a), _bools(b))


@ufunc("numpy.bitwise_or")
def _bitwise_or(a: Any, b: Any) -> Any:
    return np.logical_or(_bools(a), _bools(b))


@ufunc("numpy.bitwise_xor")
def _bitwise_xor(a: Any, b: Any) -> Any:
    return np.logical_xor(_bools(a), _bools(b))


@ufunc("numpy.invert")
def _invert(x: Any) -> Any:
    return np.logical_not(_bools(x))
