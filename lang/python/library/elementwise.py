"""NumPy's functions of each element that are no primitives. See Note [Written functions]."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.objects import Object
from chad.lang.python.registry import define, written
from chad.lang.python.run import Run


@written("numpy.square")
def _square(x: Any, /) -> Any:
    return np.asarray(x) ** 2


@written("numpy.fabs")
def _fabs(x: Any, /) -> Any:
    return np.abs(intrinsics.floats(x))


@written("numpy.real numpy.conj array:conj")
def _real(x: Any, /) -> Any:
    return intrinsics.linked(np.array(x), x)


@written("numpy.reciprocal")
def _reciprocal(x: Any, /) -> Any:
    assert np.asarray(x).dtype.kind == "f", "`reciprocal` of integers rounds; use `1 / x`"
    return np.divide(1, x)


@written("numpy.cbrt")
def _cbrt(x: Any, /) -> Any:
    return np.sign(x) * np.abs(x) ** (1 / 3)


@written("numpy.sinc")
def _sinc(x: Any, /) -> Any:
    angle = math.pi * intrinsics.floats(x)
    small = np.abs(angle) < 1e-3
    safe = np.where(small, 1, angle)
    return np.where(small, 1 - angle**2 / 6 + angle**4 / 120, np.sin(safe) / safe)


@written("numpy.trunc numpy.fix")
def _trunc(x: Any, /) -> Any:
    return np.where(np.less(x, 0), np.ceil(x), np.floor(x))


@written("numpy.copysign")
def _copysign(x: Any, y: Any, /) -> Any:
    size, model = np.fabs(np.where(True, x, y)), intrinsics.stop_gradient(y)
    return np.where((model < 0) | (1 / model < 0), -size, size)  # -0.0 counts


@written("numpy.heaviside")
def _heaviside(x: Any, middle: Any, /) -> Any:
    return np.where(np.equal(x, 0), middle, (np.sign(intrinsics.floats(x)) + 1) / 2)


@written("numpy.fmod")
def _fmod(x: Any, y: Any, /) -> Any:
    size = np.remainder(np.abs(x), abs(intrinsics.listless(y)))
    return np.where(np.less(x, 0), -size, size)


@written("numpy.fmax")
def _fmax(a: Any, b: Any, /) -> Any:
    return np.where(np.isnan(a), b, np.where(np.isnan(b), a, np.maximum(a, b)))


@written("numpy.fmin")
def _fmin(a: Any, b: Any, /) -> Any:
    return np.where(np.isnan(a), b, np.where(np.isnan(b), a, np.minimum(a, b)))


@written("numpy.logical_xor")
def _logical_xor(a: Any, b: Any, /) -> Any:
    return np.logical_not(a) != np.logical_not(b)


@written("numpy.log2")
def _log2(x: Any, /) -> Any:
    return np.log(x) / math.log(2)


@written("numpy.log10")
def _log10(x: Any, /) -> Any:
    return np.log(x) / math.log(10)


@written("numpy.exp2")
def _exp2(x: Any, /) -> Any:
    return 2.0 ** np.asarray(x)


@written("numpy.radians numpy.deg2rad")
def _radians(x: Any, /) -> Any:
    return np.multiply(x, math.pi / 180)


@written("numpy.degrees numpy.rad2deg")
def _degrees(x: Any, /) -> Any:
    return np.multiply(x, 180 / math.pi)


@written("numpy.isfinite")
def _isfinite(x: Any, /) -> Any:
    return np.abs(x) < math.inf


@written("numpy.isinf")
def _isinf(x: Any, /) -> Any:
    return np.abs(x) == math.inf


@written("numpy.hypot")
def _hypot(a: Any, b: Any, /) -> Any:
    unit = intrinsics.stop_gradient(
        np.maximum(abs(intrinsics.listless(a)), abs(intrinsics.listless(b)))
    )  # keeps the squares in range
    unit = np.where((unit > 0) & (unit < math.inf), unit, 1)
    return unit * np.sqrt((a / unit) ** 2 + (b / unit) ** 2)


@written("numpy.arcsinh")
def _arcsinh(x: Any, /) -> Any:
    size = np.where(np.less(x, 0), np.negative(x), x)
    found = np.log1p(size + size * (size / (1 + np.hypot(1, size))))
    return np.where(np.less(x, 0), -found, found)


@written("numpy.arccosh")
def _arccosh(x: Any, /) -> Any:
    return np.log1p(np.subtract(x, 1) + np.sqrt(np.subtract(x, 1)) * np.sqrt(np.add(x, 1)))


@written("numpy.arctanh")
def _arctanh(x: Any, /) -> Any:
    return 0.5 * (np.log1p(x) - np.log1p(np.negative(x)))


@written("numpy.logaddexp")
def _logaddexp(a: Any, b: Any, /) -> Any:
    high, low = np.where(np.greater(a, b), a, b), np.where(np.greater(a, b), b, a)
    return high + np.log1p(np.exp(np.where(np.isinf(high), 0, low - high)))


@written("numpy.clip array:clip")
def _clip(a: Any, /, a_min: Any = None, a_max: Any = None, min: Any = None, max: Any = None) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    a = np.array(a) if low is None else np.maximum(a, low)
    return a if high is None else np.minimum(a, high)


@written("numpy.round numpy.around array:round")
def _round(a: Any, /, decimals: Any = 0) -> Any:
    if decimals < 0:
        found = np.rint(np.divide(a, 10.0**-decimals)) * 10.0**-decimals
    else:
        found = np.rint(np.multiply(a, 10.0**decimals)) / 10.0**decimals
    kind = np.asarray(a).dtype
    return found if kind.kind == "f" else np.where(decimals < 0, found.astype(kind), a)


def _outer(name: str, run: Run, a: Object, b: Object, /) -> Object:
    return run.call(_all_pairs, getattr(np, name), a, b)


def _all_pairs(function: Any, a: Any, b: Any) -> Any:
    return function(np.reshape(a, np.shape(a) + (1,) * np.ndim(b)), b)


for _name in ("add", "subtract", "multiply", "maximum", "minimum"):
    define(f"numpy.{_name}.outer", partial(_outer, _name))
