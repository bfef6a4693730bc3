"""Evaluate, fit, differentiate and integrate sums of B-splines.

As in SciPy, `t` holds the knots, `c` the coefficients along its first axis, and `k` the degree.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.library.scipy.interpolate.interpolator import interval_of, solved_bands
from chad.lang.python.library.scipy.ndimage.taps import spread


def taps_at(x: Any, t: Any, k: int, nu: Any = 0) -> Any:
    """Return the index and the derivative `nu` of each B-spline that is not zero at `x`."""
    nu = intrinsics.known(nu, "the order of a derivative")
    if nu < 0:
        raise ValueError("the order of a derivative cannot be negative")
    at, steps = interval_of(x, t, k, len(t) - k - 2), intrinsics.counted(k)
    below, above = [t[at - j] for j in steps], [t[at + 1 + j] for j in steps]
    values = [np.full(np.shape(x), float(nu <= k))]
    for degree in intrinsics.counted(k + 1)[1:]:  # de Boor's recurrence
        higher, rising = [], np.zeros_like(values[0])
        for j, each in enumerate(values):
            low, high = below[degree - 1 - j], above[j]
            share = each / np.where(high == low, math.inf, high - low)
            is_slope = degree > k - nu
            higher.append(rising + share * (-degree if is_slope else high - x))
            rising = share * (degree if is_slope else x - low)
        values = [*higher, rising]
    return [(at - k + j, each) for j, each in enumerate(values)]


def with_ends(x: Any, inner: Any, k: int) -> Any:
    """Return the knots that have both ends of `x` as often as a spline of this degree allows."""
    return np.concatenate((np.full(k + 1, x[0]), inner, np.full(k + 1, x[-1])))


def free_knots(x: Any, k: int) -> Any:
    """Return the knots for which the values at `x` alone decide a spline."""
    if len(x) <= k:
        raise ValueError("a spline needs more points than its degree")
    at = (k + 1) // 2 + np.arange(len(x) - k - 1)
    return with_ends(x, x[at] if k % 2 else (x[at] + x[at + 1]) / 2, k)


def fitted(x: Any, y: Any, t: Any, k: int, first: Any = (), last: Any = ()) -> Any:
    """Return the coefficients for these values, and for pairs (order, derivative) at the ends."""
    groups = [
        *[(x[:1], nu, np.reshape(value, (1, *y.shape[1:]))) for nu, value in first],
        (x, 0, y),
        *[(x[-1:], nu, np.reshape(value, (1, *y.shape[1:]))) for nu, value in last],
    ]
    sides = np.concatenate([values for _, _, values in groups])
    if len(sides) != len(t) - k - 1:
        raise ValueError("the number of derivatives at the ends does not fit the knots")
    bands, row = np.zeros((2 * k + 1, len(sides))), 0
    for points, nu, _ in groups:
        taps, rows = taps_at(points, t, k, nu), row + np.arange(len(points))
        if intrinsics.holds_anywhere((rows < taps[0][0]) | (rows > taps[-1][0])):
            raise np.linalg.LinAlgError("these knots leave a B-spline without a point")
        for columns, values in taps:
            np.add.at(bands, (k + rows - columns, columns), values)
        row += len(points)
    return solved_bands(k, bands, sides)


def differentiated(t: Any, c: Any, k: int, nu: Any) -> Any:
    """Return a derivative, or an antiderivative if `nu` is negative. `c` is as long as `t`."""
    nu = intrinsics.known(nu, "the order of a derivative")
    if nu > k:
        raise ValueError("the order of a derivative cannot be above the degree of its spline")
    for _ in intrinsics.counted(abs(nu)):
        at = np.arange(len(t) - k - 1)
        if nu > 0:
            widths = spread(t[at[1:] + k] - t[at[1:]], c.ndim - 1)
            if intrinsics.holds_anywhere(widths == 0):
                raise ValueError("this spline has repeated knots, and so lacks this derivative")
            c, t, k = (c[at[1:]] - c[at[:-1]]) * k / widths, t[1:-1], k - 1
            spare = np.zeros((k + 1, *c.shape[1:]))
        else:
            areas = c[at] * spread(t[at + k + 1] - t[at], c.ndim - 1) / (k + 1)
            c = np.cumulative_sum(areas, axis=0, include_initial=True)
            t, k = np.concatenate((t[:1], t, t[-1:])), k + 1
            spare = np.broadcast_to(c[-1], (k + 1, *c.shape[1:]))
        c = np.concatenate((c, spare))
    return t, c, k
