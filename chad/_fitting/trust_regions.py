"""SciPy's two trust-region methods: one for least squares, and Newton's for any other loss.

Each sees the parameters and the loss in units that make its first radius right at any scale.
"""

from __future__ import annotations

import contextlib
import math
import sys
from typing import Any

import numpy as np
import scipy.optimize

from chad._fitting.curvature import Point
from chad._fitting.search import Ended, Search

_ANCHOR = 1e-4  # the weight that keeps least squares from drifting where the data say nothing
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
    with contextlib.suppress(ValueError):  # its own arithmetic can overflow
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
        self._root = np.sqrt(room)
        self._rate = np.where(lower < upper, np.maximum((upper - lower) ** -0.5, 1e-150), 1)
        self._angle = np.arcsin(self._root * self._rate)
        self._way *= lower < upper

    def __call__(self, x: Any) -> tuple[Any, Any, Any]:
        """Return the parameters, and their first and second derivatives."""
        rate, turn = self._rate, self._rate * x
        moved = np.sin(turn) / rate * np.sin(2 * self._angle + turn) / rate
        twice = 2 * (self._angle + turn)
        folded = self._way * np.array([moved, np.sin(twice) / rate, 2 * np.cos(twice)])
        moved, first, second = np.where(self._is_bounded, folded, [x, 0 * x + 1, 0 * x])
        return self._start + moved, first, second


def newton(search: Search) -> None:
    """Run the method that solves each trust region's problem nearly exactly."""
    radius = 0.0
    while radius := _newton_at_one_scale(search, radius):
        pass


def _newton_at_one_scale(search: Search, radius: float) -> float:
    """Run it while the scales hold. Return the radius to go on with, or 0 if it is stuck."""
    start, zero = search.best, np.zeros(search.objective.size)
    folding = _Folding(start.vector, *search.bounds)

    def derivatives(point: Point, first: Any, second: Any) -> tuple[Any, Any]:
        hessian = point.hessian * first * first[:, None] + np.diag(point.gradient * second)
        return point.gradient * first, hessian

    gradient, hessian = derivatives(start, *folding(zero)[1:])
    own = np.sqrt(np.abs(np.diagonal(hessian)))
    sizes = np.where(start.vector != 0, np.abs(start.vector), 1)
    scale = np.where(own > 0, own, np.sqrt(np.abs(gradient) / sizes))
    scale = np.where(scale > 0, scale, (math.sqrt(abs(start.value)) or 1) / sizes)
    length = np.hypot.reduce(gradient / scale)
    radius = radius or length or math.sqrt(abs(start.value)) or 1
    units, again = radius / scale, 0.0
    known = {zero.tobytes(): (start, gradient, hessian)}
    best = zero

    def at(x: Any) -> tuple[float, Any, Any]:
        nonlocal best, again
        if (key := x.tobytes()) not in known:
            vector, first, second = folding(x * units)
            point = search.visit(vector)
            known.clear()
            known[key] = point and (point, *derivatives(point, first, second))
            if point is search.best:
                now = np.sqrt(np.abs(np.diagonal(known[key][2])))
                if ((now > _DRIFT * own) | (own > _DRIFT * now)).any():
                    again = 2 * float(np.hypot.reduce((x - best) * units * now))
                    raise Ended
                best = x.copy()
        if not known[key]:
            return math.inf, zero, np.eye(len(x))
        point, gradient, hessian = known[key]
        value = (point.value - start.value) / radius / radius
        return value, gradient / scale / radius, hessian / scale / scale[:, None]

    options = {"gtol": 0, "maxiter": sys.maxsize, "max_trust_radius": math.inf}
    with contextlib.suppress(Ended, ValueError):  # its own arithmetic can overflow
        scipy.optimize.minimize(
            lambda x: at(x)[0],
            zero,
            method="trust-exact",
            jac=lambda x: at(x)[1],
            hess=lambda x: at(x)[2],
            options=options,
        )
    return again
