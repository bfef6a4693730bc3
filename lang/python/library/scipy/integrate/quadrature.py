"""`quad`, and the multiple integrals that are made of it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy.integrate import IntegrationWarning

from chad.lang.python.library import intrinsics
from chad.lang.python.library.scipy.callables import packed, slopeless, solver, traced, warn
from chad.lang.python.library.scipy.integrate.adaptive import EPSILON, integrated
from chad.lang.python.library.scipy.integrate.kronrod import OF_15, OF_21
from chad.lang.python.library.scipy.integrate.leibniz import integral
from chad.lang.python.values.objects import Builtin, Poison

_TOLERANCE = 1.49e-8
# The shorter rule, with idle nodes in the middle, since the limits may choose it at run time.
_PADDED = tuple((*each, *[0.0] * 6) for each in OF_15)


def _ends(low: Any, high: Any, points: Any) -> Any:
    if points is None:
        return np.array([low, high])
    if np.isinf(low) or np.isinf(high):
        raise ValueError("Infinity inputs cannot be used with break points.")
    inner = np.sort(np.ravel(np.asarray(points, float)))
    is_new = np.diff(inner, prepend=-math.inf) > 0
    return np.concatenate([[low], inner[is_new & (low < inner) & (inner < high)], [high]])


@solver("scipy.integrate.quad")
def _quad(
    func: Any,
    a: Any,
    b: Any,
    args: Any = (),
    *,
    epsabs: Any = _TOLERANCE,
    epsrel: Any = _TOLERANCE,
    limit: Any = 50,
    points: Any = None,
) -> Any:
    args, a, b = packed(args), np.float64(float(a)), np.float64(float(b))
    f = traced(lambda x: float(func(x, *args)), 0.0)
    low, high, sign = (b, a, -1.0) if b < a else (a, b, 1.0)
    ends = _ends(low, high, points)
    if (epsabs <= 0 and epsrel < 50 * EPSILON) or limit < len(ends) - 1:
        raise ValueError("the tolerances or `limit` of `quad` are too small")
    is_infinite, is_whole_line = np.isinf(a) or np.isinf(b), np.isinf(a) and np.isinf(b)
    direction = (1.0 if high == math.inf else -1.0) if is_infinite else 0.0
    origin = 0.0 if is_whole_line or not is_infinite else low if direction > 0 else high

    def mapped(t: Any) -> Any:
        x = origin + direction * (1 - t) / t if is_infinite else t
        value = f(x) + f(-x) if is_whole_line else f(x)
        return value / t / t if is_infinite else value

    value, error, failure, count = np.float64(0), np.float64(0), 0, 0
    lows, highs = np.zeros(limit), np.zeros(limit)
    if a != b:
        pairs = zip(_PADDED, OF_21, strict=True)
        rule = [np.where(is_infinite, np.array(short), np.array(long)) for short, long in pairs]
        cuts = np.where(is_infinite, np.arange(len(ends)), ends)
        found = integrated(mapped, rule, cuts, points is not None, epsabs, epsrel, limit)
        value, error, failure, lows, highs, count = found
    if failure:
        warn(failure, IntegrationWarning)
    shape = count, 1 + is_whole_line, origin, direction
    accuracy = float(epsrel), 1e-10 * abs(value), math.nan if failure else 1.0
    value = integral(f, value, ends, (lows, highs, *shape, *accuracy))
    return float(sign * value), slopeless(
        float(error), value, "the estimate of an integral's error"
    )


_NO_ERROR = Poison("the estimate of a multiple integral's error is not supported")
_without_error: Any = Builtin("without_error", lambda state, value: (value, _NO_ERROR))


def _limit(limit: Any, *outer: Any) -> Any:
    return limit(*outer) if intrinsics.is_function(limit) else limit


@solver("scipy.integrate.dblquad")
def _dblquad(
    func: Any,
    a: Any,
    b: Any,
    gfun: Any,
    hfun: Any,
    args: Any = (),
    epsabs: Any = _TOLERANCE,
    epsrel: Any = _TOLERANCE,
) -> Any:
    def inner(x: Any) -> Any:
        limits = _limit(gfun, x), _limit(hfun, x)
        return _quad(func, *limits, (x, *args), epsabs=epsabs, epsrel=epsrel)[0]

    return _without_error(_quad(inner, a, b, epsabs=epsabs, epsrel=epsrel)[0])
