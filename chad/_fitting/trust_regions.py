"""SciPy's two trust-region methods: one for least squares, and Newton's for any other loss.

Each sees the parameters and the loss in units that make its first radius right at any scale.
"""

from __future__ import annotations

import contextlib
import math
import sys
from functools import partial
from typing import Any

import numpy as np
import scipy.optimize

from chad._fitting.curvature import Point
from chad._fitting.search import Ended, Search

_ANCHOR = 1e-4  # the weight that keeps least squares from drifting where the data say nothing
_LEVEL = 1e-8  # a slope below this share of the largest counts as none
_DRIFT = 4  # Newton's method starts again when the scales have changed by this factor


def _power_of_two(x: Any) -> Any:
    """Round a unit, so that converting to it and back is exact."""
    return np.ldexp(1.0, np.frexp(x)[1])


def least_squares(search: Search) -> None:
    """Run the reflective method. It is given the rotated problem, which has few rows."""
    latest = start = search.best
    lower, upper = search.bounds
    moving, length = lower < upper, _power_of_two(math.sqrt(start.value))
    units = length / search.model(start).scale
    units = _power_of_two(np.where(np.isfinite(units), units, np.abs(start.vector)))[moving]
    # SciPy's first radius is the length of the starting point.
    shift = 0.0 if start.vector[moving].any() else 1.0
    first, size = start.vector[moving] / units + shift, len(start.vector)

    def residuals(x: Any) -> Any:
        nonlocal latest
        vector = start.vector.copy()
        vector[moving] = (x - shift) * units
        point = start if latest is start and np.array_equal(x, first) else search.visit(vector)
        if point is None:
            return np.full(2 * size + 1, np.inf)
        latest = point
        return np.concatenate([point.triangle[:, -1] / length, np.zeros(size)])

    def jacobian(x: Any) -> Any:
        model, anchors = search.model(latest), np.zeros((size, size))
        if count := model.flat.sum():
            anchors[:count, model.free] = _ANCHOR * model.axes.T[model.flat]
        rows = np.concatenate([latest.triangle[:, :-1], anchors * model.scale])
        return rows[:, moving] * (units / length)

    bounds = [each[moving] / units + shift for each in (lower, upper)]
    never = {"ftol": None, "gtol": None, "xtol": sys.float_info.epsilon, "max_nfev": sys.maxsize}
    with search.despite_overflow():
        scipy.optimize.least_squares(residuals, first, jacobian, bounds, x_scale="jac", **never)


class _Folding:
    """Smooth coordinates that turn back at the bounds, since Newton's method knows of none.

    The distance to a single bound is a square, and that to one of two is the square of a sine. So
    a minimum on a bound becomes an ordinary one. The coordinates are 0 at `start`.
    """

    def __init__(self, start: Any, lower: Any, upper: Any) -> None:
        self._start, self._way = start, np.where(start - lower <= upper - start, 1, -1)
        room = np.minimum(start - lower, upper - start)
        self._is_bounded = np.isfinite(room)
        self._rate = np.where(lower < upper, np.maximum((upper - lower) ** -0.5, 1e-150), 1)
        self._angle = np.arcsin(np.sqrt(room) * self._rate)
        self._way *= lower < upper

    def vector(self, x: Any) -> Any:
        rate, turn = self._rate, self._rate * x
        moved = np.sin(turn) / rate * np.sin(2 * self._angle + turn) / rate
        return self._start + np.where(self._is_bounded, self._way * moved, x)

    def derivatives(self, point: Point, x: Any) -> tuple[Any, Any]:
        """Return a point's gradient and Hessian in these coordinates, of which `x` are its own."""
        twice = 2 * (self._angle + self._rate * x)
        first = np.where(self._is_bounded, self._way * np.sin(twice) / self._rate, 1)
        second = np.where(self._is_bounded, self._way * 2 * np.cos(twice), 0)
        hessian = point.hessian * first * first[:, None] + np.diag(point.gradient * second)
        return point.gradient * first, hessian


def newton(search: Search) -> None:
    """Run the method that solves each trust region's problem nearly exactly."""
    radius = 0.0
    while radius := _newton_at_one_scale(search, radius):
        pass


def _turned_up(hessian: Any, gradient: Any) -> Any:
    """Make every curvature positive.

    Far from a minimum, a step along negative curvature is long, and often leaves its basin. One
    along an axis with neither curvature nor slope would only drift.
    """
    curvatures, axes = np.linalg.eigh(hessian)
    least = len(gradient) * sys.float_info.epsilon * max(curvatures[-1], 1)
    slopes, sizes = np.abs(gradient @ axes), np.abs(curvatures)
    sizes = np.where(sizes > least, sizes, np.where(slopes > _LEVEL * slopes.max(), least, 1))
    return hessian + (axes * (sizes - curvatures)) @ axes.T


def _newton_at_one_scale(search: Search, radius: float) -> float:
    """Run it while the scales hold. Return the radius to go on with, or 0 if it is stuck."""
    start = search.best
    folding = _Folding(start.vector, *search.bounds)
    latest = best = np.zeros(len(start.vector))
    gradient, hessian = folding.derivatives(start, best)
    own = np.sqrt(np.abs(np.diagonal(hessian)))
    # A parameter with no curvature is measured by its slope, or else by the loss.
    sizes, height = np.where(start.vector, np.abs(start.vector), 1), abs(start.value) ** 0.5 or 1
    scale = np.where(
        own, own, np.where(gradient, np.sqrt(np.abs(gradient) / sizes), height / sizes)
    )
    if not gradient.any():
        return 0
    radius = radius or np.hypot.reduce(gradient / scale)
    is_used = hessian.any(0) | (gradient != 0)  # SciPy would move the others too
    units, following = is_used * radius / scale, 0.0

    def scaled(point: Point, gradient: Any, hessian: Any) -> tuple[float, Any, Any]:
        value, gradient = (point.value - start.value) / radius / radius, gradient / scale / radius
        return value, gradient, _turned_up(hessian / scale / scale[:, None], gradient)

    def evaluate(x: Any) -> tuple[float, Any, Any]:
        nonlocal best, following
        if (point := search.visit(folding.vector(x * units))) is None:
            return math.inf, np.zeros(len(x)), np.eye(len(x))
        gradient, hessian = folding.derivatives(point, x * units)
        if point is search.best:
            now = np.sqrt(np.abs(np.diagonal(hessian)))
            if ((now > _DRIFT * own) | (own > _DRIFT * now)).any():
                following = 2 * float(np.hypot.reduce((x - best) * units * now))
                raise Ended
            best = x.copy()
        return scaled(point, gradient, hessian)

    found: Any = None  # at `latest`

    def part(index: int, x: Any) -> Any:
        nonlocal latest, found
        if not np.array_equal(x, latest):
            latest, found = x.copy(), evaluate(x)
        found = found or scaled(start, gradient, hessian)
        return found[index]

    value, slopes, curvatures = (partial(part, index) for index in range(3))
    options = {"gtol": 0, "maxiter": sys.maxsize, "max_trust_radius": 1e100}
    with contextlib.suppress(Ended), search.despite_overflow():
        scipy.optimize.minimize(value, best, (), "trust-exact", slopes, curvatures, options=options)
    return following
