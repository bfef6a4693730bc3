"""Models of NumPy's functions of how a float is stored, such as `np.frexp` and `np.nextafter`.

The IR cannot read the bits of a float. These use products with powers of two, which are exact.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.library.ufuncs import ufunc

_BITS = tuple((1 << k, 2.0 ** (1 << k)) for k in range(10))
_LARGEST_STEP = 1000  # two to this power is a float64, and so is its inverse


@ufunc("numpy.signbit")
def _signbit(x: Any) -> Any:
    return np.copysign(1.0, np.asarray(x, float)) < 0


@ufunc("numpy.modf")
def _modf(x: Any) -> Any:
    whole = np.trunc(x)
    return np.copysign(np.where(np.isinf(x), 0, x - whole), x), whole


def _power_of_two(exponent: Any) -> Any:
    """Multiply the powers for the exponent's bits, since `**` is not exact on every back end."""
    found: Any = 1.0
    size = np.abs(exponent)
    for bit, factor in _BITS:
        found = found * np.where(size // bit % 2 == 1, factor, 1.0)
    return np.where(exponent < 0, 1 / found, found)


def _scaled(x: Any, exponent: Any) -> Any:
    """Multiply a float64 by a power of two. The largest factor is last, so only that one rounds."""
    last = np.clip(exponent, -_LARGEST_STEP, _LARGEST_STEP)
    middle = np.clip(exponent - last, -_LARGEST_STEP, _LARGEST_STEP)
    first = np.clip(exponent - last - middle, -_LARGEST_STEP, _LARGEST_STEP)
    return x * _power_of_two(first) * _power_of_two(middle) * _power_of_two(last)


@ufunc("numpy.ldexp")
def _ldexp(x: Any, exponent: Any) -> Any:
    steps = np.clip(exponent, -3 * _LARGEST_STEP, 3 * _LARGEST_STEP).astype(int)
    return _scaled(x.astype(float), steps).astype(x.dtype)


def _exponent(x: Any) -> Any:
    """Return the exponent that `frexp` gives, which is 0 for zero, infinities and NaN."""
    is_ordinary = np.isfinite(x) & (x != 0)
    size = np.where(is_ordinary, np.abs(intrinsics.stop_gradient(x)), 0.5).astype(float)
    guess = np.floor(np.log2(size)).astype(int) + 1
    fraction = _scaled(size, -guess)  # the logarithm may have rounded to a whole number
    return guess + (fraction >= 1) - (fraction < 0.5)


@ufunc("numpy.frexp")
def _frexp(x: Any) -> Any:
    exponent = _exponent(x)
    return _scaled(x.astype(float), -exponent).astype(x.dtype), exponent.astype(np.int32)


def _gap(x: Any, is_inward: Any) -> Any:
    """Return the distance from a finite float to the next one, away from zero or towards it."""
    limits, exponent = np.finfo(x.dtype), _exponent(x)
    is_power = _scaled(np.abs(x).astype(float), -exponent) == 0.5  # the floats below are denser
    exponent = np.where(x == 0, limits.minexp, exponent - 1 - (is_inward & is_power))
    return _scaled(1.0, np.maximum(exponent, limits.minexp) - limits.nmant).astype(x.dtype)


@ufunc("numpy.spacing")
def _spacing(x: Any) -> Any:
    gap = np.where(np.abs(x) == np.finfo(x.dtype).max, math.inf, _gap(x, False))
    return np.where(np.isfinite(x), np.where(x < 0, -gap, gap), math.nan)


@ufunc("numpy.nextafter")
def _nextafter(x: Any, towards: Any) -> Any:
    rises = towards > x
    gap = _gap(x, rises == (x < 0))
    moved = np.where(rises, x + gap, x - gap)
    moved = np.where(moved == 0, np.copysign(0, x), moved)
    moved = np.where(np.isinf(x), np.sign(x) * np.finfo(x.dtype).max, moved)
    found = np.where(x == towards, np.copysign(x, towards), moved)
    return np.where(np.isnan(towards), math.nan, found)
