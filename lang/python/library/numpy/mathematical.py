"""Models of NumPy's elementwise mathematical functions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.library.ufuncs import Casting, delivered, primitive, ufunc
from chad.lang.python.values.objects import Object
from chad.lang.python.values.registry import builtin, written
from chad.lang.python.values.state import ReaderState

_ABS, _FLOOR, _CEIL, _TRUNC, _FMOD = map(primitive, ("abs", "floor", "ceil", "trunc", "fmod"))
# The series of sin(t) / t in powers of t^2, highest first. It is exact to rounding for |t| < 1.
_SINC_TERMS = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(10, -1, -1))


def _kind(x: Any) -> Any:
    """Return the kind of the dtype of `x`: "f" for floats, "i" for integers, or "b" for bools."""
    return np.asarray(x).dtype.kind


# Arithmetic


@ufunc("numpy.abs")
def _abs(x: Any) -> Any:
    return x if _kind(x) == "b" else _ABS(x)


@ufunc("numpy.square")
def _square(x: Any) -> Any:
    return np.power(x, 2)


@ufunc("numpy.reciprocal")
def _reciprocal(x: Any) -> Any:
    if _kind(x) == "f":
        return 1 / x
    assert np.all(np.not_equal(x, 0)), "`reciprocal` of the integer 0; use `1 / x`"
    return np.where(np.abs(x) == 1, x, 0)


@ufunc("numpy.fmod")
def _fmod(x: Any, y: Any) -> Any:
    if _kind(x) == "f":
        return _FMOD(x, y)
    rest = np.remainder(x, y)
    return np.where((rest != 0) & (np.less(x, 0) != np.less(y, 0)), rest - y, rest)


@ufunc("numpy.conj numpy.positive")
def _same(x: Any) -> Any:
    return x


@ufunc("numpy.divmod")
def _divmod(x: Any, y: Any) -> Any:
    return np.floor_divide(x, y), np.remainder(x, y)


@ufunc("numpy.float_power")
def _float_power(x: Any, y: Any) -> Any:
    return np.power(x, y)


@ufunc("numpy.logaddexp2")
def _logaddexp2(x: Any, y: Any) -> Any:
    """Subtract the larger operand first, since a change of base would round away their gap."""
    top = intrinsics.stop_gradient(np.maximum(x, y))
    shift, unit = np.where(np.isfinite(top), top, 0), math.log(2)
    return shift + np.logaddexp((x - shift) * unit, (y - shift) * unit) / unit


@ufunc("numpy.radians numpy.deg2rad")
def _radians(x: Any) -> Any:
    return x * (math.pi / 180)


@ufunc("numpy.degrees numpy.rad2deg")
def _degrees(x: Any) -> Any:
    return x * (180 / math.pi)


@written("numpy.sinc")
def _sinc(x: Any, /) -> Any:
    """Use a polynomial near 0, where the terms in the slopes of sin(t) / t would cancel."""
    angle = math.pi * np.asarray(x)
    small = np.abs(angle) < 1
    square, far = np.where(small, angle, 0) ** 2, np.where(small, 1, angle)
    series = _SINC_TERMS[0]
    for term in _SINC_TERMS[1:]:
        series = series * square + term
    return np.where(small, series, np.sin(far) / far)


# Rounding


@ufunc("numpy.floor")
def _floor(x: Any) -> Any:
    return _FLOOR(x) if _kind(x) == "f" else x


@ufunc("numpy.ceil")
def _ceil(x: Any) -> Any:
    return _CEIL(x) if _kind(x) == "f" else x


@ufunc("numpy.trunc")
def _trunc(x: Any) -> Any:
    return _TRUNC(x) if _kind(x) == "f" else x


@written("numpy.fix")
def _fix(x: Any, out: Any = None) -> Any:
    return np.trunc(x, out)


# Older versions of NumPy return an array of integers itself, and not a copy.
_ROUND_KEEPS_INTEGERS = (lambda a: a.round() is a)(np.arange(1))


@written("numpy.round numpy.around array:round")
def _round(a: Any, decimals: Any = 0, out: Any = None) -> Any:
    a = np.asarray(a)
    if _kind(decimals) == "f":
        raise TypeError("`decimals` must be an integer")
    if _kind(a) == "b":
        raise NotImplementedError("`round` of bools is not supported; use `.astype(float)` first")
    if out is not None and (a.ndim == 0 or np.shape(out) != a.shape):
        raise NotImplementedError("the `out` of `round` must have the shape of an array to round")
    unit = 10.0 ** abs(int(decimals))
    if decimals < 0:
        found = (np.rint(a / unit) * unit).astype(a.dtype)
    else:
        found = np.rint(a * unit) / unit if _kind(a) == "f" else a.copy()
        if _ROUND_KEEPS_INTEGERS and _kind(a) != "f" and out is None:
            return intrinsics.linked(found, a)
    return delivered(found, out)


# Extremes and limits


@ufunc("numpy.heaviside")
def _heaviside(x: Any, middle: Any) -> Any:
    return np.where(x == 0, middle, (np.sign(x) + 1) / 2)


@ufunc("numpy.fmax")
def _fmax(a: Any, b: Any) -> Any:
    return np.where(np.isnan(a), b, np.where(np.isnan(b), a, np.maximum(a, b)))


@ufunc("numpy.fmin")
def _fmin(a: Any, b: Any) -> Any:
    return np.where(np.isnan(a), b, np.where(np.isnan(b), a, np.minimum(a, b)))


@builtin("numpy.clip")
def _clip(
    state: ReaderState,
    a: Object,
    a_min: Object = ...,
    a_max: Object = ...,
    out: Object = None,
    *,
    min: Object = ...,
    max: Object = ...,
    where: Object = True,
    dtype: Object = None,
    casting: Casting = "same_kind",
) -> Object:
    """Accept both of NumPy's names for the bounds.

    None means no bound, so `...` marks an argument that is missing.
    """
    if a_min is ... and a_max is ...:
        a_min, a_max = (None if each is ... else each for each in (min, max))
    elif a_min is ... or a_max is ...:
        state.dead_end("`clip` needs both `a_min` and `a_max`; give None for no bound", TypeError)
    elif min is not ... or max is not ...:
        state.dead_end("`clip` takes `a_min` and `a_max`, or `min` and `max`", ValueError)
    return state.call(_clipped, a, a_min, a_max, out, where=where, dtype=dtype, casting=casting)


@written("array:clip")
def _clipped(
    a: Any,
    /,
    min: Any = None,
    max: Any = None,
    out: Any = None,
    *,
    where: Any = True,
    dtype: Any = None,
    casting: Casting = "same_kind",
) -> Any:
    found = np.array(a)
    if min is None and max is None and dtype is None and found.dtype == np.bool_:
        raise TypeError("`clip` of bools needs a bound")
    if out is not None and found.ndim == 0:
        raise NotImplementedError("`clip` of one number takes no `out`")
    if dtype is None and casting in ("no", "equiv"):
        raise NotImplementedError("this `casting` of `clip` is not supported; leave it out")
    if dtype is not None:
        found = intrinsics.cast_by_rule(found, dtype, casting)
        if found.dtype.kind != "f":
            raise NotImplementedError("the `dtype` of `clip` must be float64 or float32")
    elif max is not None:  # promote all three to one dtype first, so that nothing rounds twice
        found = np.where(True, found, max)
    found = found if min is None else np.maximum(found, min, dtype=dtype, casting=casting)
    found = found if max is None else np.minimum(found, max, dtype=dtype, casting=casting)
    return delivered(found, out, where, casting)


@written("numpy.nan_to_num")
def _nan_to_num(
    x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    if not copy:
        if not isinstance(x, np.ndarray) or x.ndim == 0:
            raise NotImplementedError("`nan_to_num` works in place only on an array with axes")
        if x.dtype.kind == "f":
            x[...] = _nan_to_num(x, True, nan, posinf, neginf)
        return x
    x = np.array(x)
    if x.dtype.kind != "f":
        return x
    largest = np.finfo(x.dtype).max
    for is_bad, value in (
        (np.isnan(x), nan),
        (x == math.inf, largest if posinf is None else posinf),
        (x == -math.inf, -largest if neginf is None else neginf),
    ):
        x = np.where(is_bad, np.full_like(x, value), x)
    return x
