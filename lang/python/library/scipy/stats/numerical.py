"""Replace the methods that SciPy's base classes compute by a solver or a sum."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy.stats import rv_continuous, rv_discrete

from chad.lang.python.library import intrinsics
from chad.lang.python.library.scipy.stats.laws import is_discrete
from chad.lang.python.values.registry import replaces

_WIDEST, _TOLERANCE = 1e300, 1e-9


def steps_for(counts: Any) -> int:
    """Return how many steps a loop needs for all of these counts, leaving out those not finite."""
    counts = intrinsics.stop_gradient(counts)
    return int(np.max(np.where(np.isfinite(counts), counts, 0), initial=0))


def inverse(rising: Any, slope: Any, support: Any, y: Any, shapes: Any) -> Any:
    """Return the x in the support at which `rising(x, *shapes)` is y.

    Bisection finds it. Two of Newton's steps then add the last digits, and the slopes by y and the
    shapes up to the third order.
    """
    fixed = [intrinsics.stop_gradient(each) for each in shapes]
    target = intrinsics.stop_gradient(np.asarray(y, float))
    first, last = [np.zeros_like(target) + intrinsics.stop_gradient(each) for each in support]
    low, high = (
        np.maximum(first, np.minimum(last, 0) - 1),
        np.minimum(last, np.maximum(first, 0) + 1),
    )
    is_short = np.ones(target.shape, bool)
    while np.any(is_short):
        sinks = (low > np.maximum(first, -_WIDEST)) & (rising(low, *fixed) > target)
        climbs = (high < np.minimum(last, _WIDEST)) & (rising(high, *fixed) < target)
        reach, is_short = 3 * (high - low), (sinks | climbs) & (low < high)
        low = np.where(sinks, np.maximum(low - reach, first), low)
        high = np.where(climbs, np.minimum(high + reach, last), high)
    x, is_open = (low + high) / 2, low < high
    while np.any(is_open):
        is_above = rising(x, *fixed) > target
        low, high = np.where(is_above, low, x), np.where(is_above, x, high)
        x = (low + high) / 2
        room = np.minimum(np.maximum(np.abs(x), 1e-6), np.minimum(x - first, last - x))
        is_open = is_open & (high - low > _TOLERANCE * room) & (low < x) & (x < high)
    for _ in (1, 2):
        step = (rising(x, *shapes) - y) / slope(x, *shapes)
        # Where the function is nearly flat, its rounding errors could throw a step far out.
        size = intrinsics.stop_gradient(step)
        step = np.where(np.abs(size) <= high - low, step, step - size)
        x = np.where(np.isfinite(size), x - step, x)
    return x


@replaces(rv_continuous._ppf)
def solved_quantile(law: Any, q: Any, *shapes: Any) -> Any:
    if is_discrete(law):
        raise NotImplementedError("the quantiles of this distribution cannot be compiled")
    q = np.where((q > 0) & (q < 1), q, np.full(np.broadcast(q, *shapes).shape, 0.5))
    return inverse(law._cdf, law._pdf, law._get_support(*shapes), q, shapes)


def solved_upper_quantile(law: Any, q: Any, *shapes: Any) -> Any:
    q = np.where((q > 0) & (q < 1), q, np.full(np.broadcast(q, *shapes).shape, 0.5))
    support = law._get_support(*shapes)
    return inverse(lambda *given: -law._sf(*given), law._pdf, support, -q, shapes)


def logarithm(p: Any, complement: Any) -> Any:
    return np.where(p < 0.5, np.log(p), np.log1p(-complement))


# SciPy's choose between the same two formulas by the median, which may take a solver.
@replaces(vars(rv_continuous).get("_logcdf"))
def _logcdf(law: Any, x: Any, *shapes: Any) -> Any:
    return logarithm(law._cdf(x, *shapes), law._sf(x, *shapes))


@replaces(vars(rv_continuous).get("_logsf"))
def _logsf(law: Any, x: Any, *shapes: Any) -> Any:
    return logarithm(law._sf(x, *shapes), law._cdf(x, *shapes))


@replaces(rv_discrete._cdf)
def _summed_masses(law: Any, x: Any, *shapes: Any) -> Any:
    low, high = law._get_support(*shapes)
    first = np.floor(low) + np.zeros(np.broadcast(x, *shapes).shape)
    counts = np.where(x < high, np.floor(x) - first + 1, math.nan)
    total = np.zeros(first.shape)
    for step in range(steps_for(counts)):
        total = total + np.where(step < counts, law._pmf(first + step, *shapes), 0)
    return total


@replaces(rv_continuous._cdf, rv_continuous._munp, rv_continuous._entropy, rv_discrete._entropy)
def refused(law: Any, *operands: Any) -> Any:
    raise NotImplementedError(
        "this distribution has no formula for this method, and SciPy's numerical integral or sum"
        " has no derivative"
    )
