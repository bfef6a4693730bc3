"""The stand-ins for SciPy's piecewise cubics. They differ in the slopes that they give the knots.

Here `widths` and `chords` are the width and the mean slope of each interval, along the first axis.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.library.scipy.interpolate.interpolator import (
    reals,
    require_finite,
    solved_bands,
)
from chad.lang.python.library.scipy.interpolate.piecewise import PPoly
from chad.lang.python.library.scipy.ndimage.taps import spread


def _prepared(x: Any, y: Any, axis: Any) -> Any:
    """Return the knots, the values with their axis first, and that axis."""
    x, y = reals(x), reals(y)
    axis = intrinsics.known(axis, "`axis`") % y.ndim
    y = np.moveaxis(y, axis, 0)
    if x.ndim != 1 or len(x) < 2 or len(x) != len(y):
        raise ValueError("`x` must be a vector of two or more knots, with a value of `y` for each")
    require_finite(x, y)
    if intrinsics.holds_anywhere(x[1:] <= x[:-1]):
        raise ValueError("`x` must be strictly increasing")
    return x.copy(), y, axis


def _intervals(x: Any, y: Any) -> Any:
    widths = spread(x[1:] - x[:-1], y.ndim - 1)
    return widths, (y[1:] - y[:-1]) / widths


def _outermost(rows: Any, is_last: bool) -> Any:
    """Return the row at one end, and its neighbour. A single row is its own neighbour."""
    inward = min(1, len(rows) - 1)
    return (rows[-1], rows[len(rows) - 1 - inward]) if is_last else (rows[0], rows[inward])


def _between(first: Any, inner: Any, last: Any) -> Any:
    ends = [np.broadcast_to(each, (1, *inner.shape[1:])) for each in (first, last)]
    return np.concatenate((ends[0], inner, ends[1]))


class CubicHermiteSpline(PPoly):
    def __init__(self, x: Any, y: Any, dydx: Any, axis: Any = 0, extrapolate: Any = None) -> None:
        if np.shape(y) != np.shape(dydx):
            raise ValueError("`y` and `dydx` must have one shape")
        x, y, axis = _prepared(x, y, axis)
        require_finite(reals(dydx))
        self._through(x, y, np.moveaxis(reals(dydx), axis, 0), extrapolate, axis)

    def _through(self, x: Any, y: Any, slopes: Any, extrapolate: Any, axis: int) -> None:
        widths, chords = _intervals(x, y)
        bend = (slopes[:-1] + slopes[1:] - 2 * chords) / widths
        c = np.stack((bend / widths, (chords - slopes[:-1]) / widths - bend, slopes[:-1], y[:-1]))
        self._fill(c, x, extrapolate, axis)


class PchipInterpolator(CubicHermiteSpline):
    def __init__(self, x: Any, y: Any, axis: Any = 0, extrapolate: Any = None) -> None:
        x, y, axis = _prepared(x, y, axis)
        widths, chords = _intervals(x, y)
        # A knot gets a harmonic mean of the chords beside it, unless it is a peak or on a flat.
        is_steady = np.sign(chords[:-1]) * np.sign(chords[1:]) > 0
        left, right = np.where(is_steady, chords[:-1], 1), np.where(is_steady, chords[1:], 1)
        of_left, of_right = 2 * widths[1:] + widths[:-1], widths[1:] + 2 * widths[:-1]
        inner = np.where(is_steady, (of_left + of_right) / (of_left / left + of_right / right), 0)
        first, last = [_monotone_end(widths, chords, is_last) for is_last in (False, True)]
        self._through(x, y, _between(first, inner, last), extrapolate, axis)


def _monotone_end(widths: Any, chords: Any, is_last: bool) -> Any:
    """Return the slope of a parabola through three points, limited so that it cannot overshoot."""
    (near, far), (own, next_one) = _outermost(widths, is_last), _outermost(chords, is_last)
    slope = ((2 * near + far) * own - near * next_one) / (near + far)
    is_steep = (np.sign(own) != np.sign(next_one)) & (abs(slope) > 3 * abs(own))
    return np.where(np.sign(slope) != np.sign(own), 0, np.where(is_steep, 3 * own, slope))


class Akima1DInterpolator(CubicHermiteSpline):
    def __init__(
        self, x: Any, y: Any, axis: Any = 0, *, method: Any = "akima", extrapolate: Any = None
    ) -> None:
        if method not in ("akima", "makima"):
            raise NotImplementedError("`method` must be 'akima' or 'makima'")
        x, y, axis = _prepared(x, y, axis)
        chords = _intervals(x, y)[1]
        for _ in (0, 1):  # continue them by straight lines
            ends = [_outermost(chords, is_last) for is_last in (False, True)]
            chords = _between(2 * ends[0][0] - ends[0][1], chords, 2 * ends[1][0] - ends[1][1])
        changes = abs(chords[1:] - chords[:-1])
        if method == "makima":
            changes = changes + abs(chords[1:] + chords[:-1]) / 2
        total, left, right = changes[:-2] + changes[2:], chords[1:-2], chords[2:-1]
        is_clear = total > 1e-9 * np.max(total)
        blend = left + changes[:-2] / np.where(is_clear, total, 1) * (right - left)
        slopes = np.where(is_clear, blend, (chords[:-3] + chords[3:]) / 2)
        self._through(x, y, slopes, False if extrapolate is None else extrapolate, axis)


class CubicSpline(CubicHermiteSpline):
    def __init__(
        self, x: Any, y: Any, axis: Any = 0, bc_type: Any = "not-a-knot", extrapolate: Any = None
    ) -> None:
        x, y, axis = _prepared(x, y, axis)
        widths, chords = np.diff(x), _intervals(x, y)[1]
        ends = (bc_type, bc_type) if isinstance(bc_type, str) else bc_type
        if len(ends) != 2:
            raise ValueError("`bc_type` must be a name, or a condition for each of the two ends")
        if isinstance(bc_type, str) and bc_type == "periodic":
            if not np.allclose(y[0], y[-1], rtol=1e-15, atol=1e-15):
                raise ValueError("the first and the last value of a periodic spline must be equal")
            slopes = _periodic_slopes(widths, chords)
            extrapolate = "periodic" if extrapolate is None else extrapolate
        else:
            are_free = all(isinstance(each, str) and each == "not-a-knot" for each in ends)
            first, last = [_end(widths, chords, ends[k], k == 1, are_free) for k in (0, 1)]
            slopes = _smooth_slopes(widths, chords, first, last)
        self._through(x, y, slopes, extrapolate, axis)


def _end(widths: Any, chords: Any, condition: Any, is_last: bool, are_free: bool) -> Any:
    """Return an end's equation: the factors of its slope and of the next, and the right side."""
    (near, far), (own, next_one) = _outermost(widths, is_last), _outermost(chords, is_last)
    if isinstance(condition, str):
        if condition == "not-a-knot":
            if len(widths) == 1:
                return 1.0, 0.0, own
            if are_free and len(widths) == 2:  # both ends say the same, so take the parabola
                return 1.0, 1.0, 2 * own
            both = near + far
            return far, both, ((near + 2 * both) * far * own + near**2 * next_one) / both
        if condition not in ("clamped", "natural"):
            raise ValueError("an end must be 'not-a-knot', 'clamped', 'natural' or (order, value)")
        condition = (1 if condition == "clamped" else 2, np.zeros_like(own))
    order, value = condition
    if order not in (1, 2) or np.shape(value) != np.shape(own):
        raise ValueError("an end takes a first or a second derivative, with the shape of a value")
    if order == 1:
        return 1.0, 0.0, reals(value)[()]
    return 2.0, 1.0, 3 * own + (near if is_last else -near) * reals(value) / 2


def _smooth_slopes(widths: Any, chords: Any, first: Any, last: Any) -> Any:
    """Return the slopes that make the second derivative continuous, given the ends' equations."""
    above = np.concatenate(([0.0, first[1]], widths[:-1]))
    diagonal = _between(first[0], 2 * (widths[:-1] + widths[1:]), last[0])
    below = np.concatenate((widths[1:], [last[1], 0.0]))
    tall = spread(widths, chords.ndim - 1)
    sides = _between(first[2], 3 * (tall[1:] * chords[:-1] + tall[:-1] * chords[1:]), last[2])
    return solved_bands(1, np.stack((above, diagonal, below)), sides)


def _periodic_slopes(widths: Any, chords: Any) -> Any:
    """Add to the spline with level ends the multiple of another that makes the seam smooth."""
    level = _smooth_slopes(widths, chords, (1.0, 0.0, 0.0), (1.0, 0.0, 0.0))
    tilted = _smooth_slopes(widths, np.zeros_like(widths), (1.0, 0.0, 1.0), (1.0, 0.0, 1.0))
    after, before = widths[0], widths[-1]
    lacking = after * (3 * chords[-1] - level[-2]) + before * (3 * chords[0] - level[1])
    share = lacking / (after * (2 + tilted[-2]) + before * (2 + tilted[1]))
    return level + share * spread(tilted, chords.ndim - 1)
