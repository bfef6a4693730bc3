"""Models of the sums of exponentials in `scipy.special`, which must not overflow."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.library.ufuncs import ufunc
from chad.lang.python.values.registry import written


@ufunc("scipy.special.log_expit")
def _log_expit(x: Any) -> Any:
    return -np.logaddexp(0, -x)


def _finite_top(a: Any, axis: Any) -> Any:
    """Return the largest element, or 0 if that is not finite, to subtract before taking `exp`.

    Any shift gives the same result, so the shift needs no slope.
    """
    top = intrinsics.stop_gradient(np.max(a, axis, keepdims=True))
    return np.where(np.isfinite(top), top, 0)


@written("scipy.special.logsumexp")
def _logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: bool = False) -> Any:
    a = intrinsics.floats(np.atleast_1d(a) if b is None else np.where(True, a, b))
    shift = _finite_top(a if b is None else np.where(np.equal(b, 0), -math.inf, a), axis)
    # The largest terms are 1. Sum them separately, or the small terms would be lost in rounding.
    ones = np.asarray(a == shift, a.dtype)
    if b is None:
        others = np.sum(np.exp(a - shift) - ones, axis, keepdims=keepdims)
        found = np.log1p(others + (np.sum(ones, axis, keepdims=keepdims) - 1))
    else:
        # Drop a term of weight 0 only if it could overflow, since it has a slope in its weight.
        terms = np.exp(np.where(np.equal(b, 0) & ~(a - shift < 80), -math.inf, a - shift))
        others = np.sum(b * (terms - ones), axis, keepdims=keepdims)
        largest = np.sum(b * ones, axis, keepdims=keepdims)
        found = np.where(largest == 1, np.log1p(others + (largest - 1)), np.log(others + largest))
    return np.sum(shift, axis, keepdims=keepdims) + found


@written("scipy.special.softmax")
def _softmax(x: Any, axis: Any = None) -> Any:
    x = intrinsics.floats(x)
    weights = np.exp(x - intrinsics.stop_gradient(np.max(x, axis, keepdims=True)))
    return weights / np.sum(weights, axis, keepdims=True)


@written("scipy.special.log_softmax")
def _log_softmax(x: Any, axis: Any = None) -> Any:
    x = intrinsics.floats(x)
    shifted = x - _finite_top(x, axis)
    return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True))
