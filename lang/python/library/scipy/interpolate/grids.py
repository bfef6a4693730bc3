"""The stand-ins for the interpolators on a rectangular grid."""

from __future__ import annotations

import math
from typing import Any, ClassVar

import numpy as np
from scipy import interpolate
from scipy.sparse.linalg import spsolve

from chad.lang.python.library import intrinsics
from chad.lang.python.library.scipy.interpolate import basis
from chad.lang.python.library.scipy.interpolate.interpolator import (
    Interpolator,
    clamped,
    interval_of,
    reals,
)
from chad.lang.python.library.scipy.ndimage.taps import blended, spread
from chad.lang.python.library.stand_ins.arithmetic import deferred


def _through_grid(grid: Any, values: Any, degrees: Any) -> Any:
    """Return the knots and the coefficients of the spline through the values, an axis at a time."""
    knots = [basis.free_knots(x, k) for x, k in zip(grid, degrees, strict=True)]
    for axis, t in enumerate(knots):
        rows = basis.fitted(grid[axis], np.moveaxis(values, axis, 0), t, degrees[axis])
        values = np.moveaxis(rows, 0, axis)
    return knots, values


def _coordinates(xi: Any, rank: int) -> Any:
    """Return an array of coordinates for each axis, given the points in any of SciPy's forms."""
    if isinstance(xi, tuple) and len(xi) == 1:
        xi = xi[0]
    if isinstance(xi, tuple):
        if len(xi) != rank:
            raise ValueError("a point must have a coordinate for each axis of the grid")
        return np.broadcast_arrays(*[reals(each) for each in xi])
    points = reals(xi)
    points = points.reshape(-1, rank) if points.ndim == 1 else points
    if points.shape[-1] != rank:
        raise ValueError("a point must have a coordinate for each axis of the grid")
    return [points[..., axis] for axis in intrinsics.counted(rank)]


def _cell(x: Any, knots: Any) -> Any:
    """Return the knots below and above each point, and its share of the way between them."""
    low = interval_of(x, knots, 0, len(knots) - 2)
    high = np.minimum(low + 1, len(knots) - 1)
    return low, high, (x - knots[low]) / np.where(high == low, math.inf, knots[high] - knots[low])


def _interpn(
    points: Any,
    values: Any,
    xi: Any,
    method: Any = "linear",
    bounds_error: Any = True,
    fill_value: Any = math.nan,
) -> Any:
    if method == "splinef2d":
        raise NotImplementedError("in place of this method, use `RectBivariateSpline`")
    return interpolate.RegularGridInterpolator(points, values, method, bounds_error, fill_value)(xi)


class RegularGridInterpolator(Interpolator):
    makers: ClassVar = {"scipy.interpolate.interpn": _interpn}

    def __init__(
        self,
        points: Any,
        values: Any,
        method: Any = "linear",
        bounds_error: Any = True,
        fill_value: Any = math.nan,
        *,
        solver: Any = None,
    ) -> None:
        values, grid = np.asarray(values), []
        values = values if values.dtype.kind == "f" else reals(values)
        if len(points) > values.ndim:
            raise ValueError("the values have fewer axes than the grid")
        for axis in intrinsics.counted(len(points)):
            knots = reals(points[axis])
            if knots.shape != (values.shape[axis],):
                raise ValueError("the grid needs a vector for each axis, as long as that axis")
            falls = knots[0] > knots[-1]
            knots = np.where(falls, knots[::-1], knots)
            if not np.all(knots[1:] > knots[:-1]):
                raise ValueError("the points of a grid must rise or fall strictly")
            values = np.flip(values, axis) if falls else values
            grid.append(knots)
        self.grid, self.values, self.method = tuple(grid), values, method
        self.bounds_error, self.fill_value, self._spline = bounds_error, fill_value, None
        if method in ("cubic", "quintic"):
            if solver is not spsolve:
                raise NotImplementedError(
                    "by default SciPy fits this spline only roughly; give"
                    " `RegularGridInterpolator` the `solver` `scipy.sparse.linalg.spsolve`"
                )
            degrees = (3 if method == "cubic" else 5,) * len(grid)
            self._spline = (*_through_grid(grid, reals(values), degrees), degrees)
        elif method not in ("linear", "nearest") or solver is not None:
            raise NotImplementedError("the method must be linear, nearest, cubic or quintic")

    def _take(self, live: Any) -> None:
        self.grid, self.values, self.method = live.grid, np.asarray(live.values), live.method
        self.bounds_error, self.fill_value, self._spline = live.bounds_error, live.fill_value, None
        if self.method in ("slinear", "cubic", "quintic"):
            self._spline = (live._spline.t, reals(live._spline.c), live._spline.k)

    def _real(self) -> Any:
        settings = (self.method, self.bounds_error, self.fill_value)
        return deferred(_real_grid, self.grid, self.values, *settings)

    def __call__(self, xi: Any, method: Any = None, *, nu: Any = None) -> Any:
        rank, rest = len(self.grid), self.values.ndim - len(self.grid)
        coordinates, is_outside, is_nan = _coordinates(xi, rank), np.False_, np.False_
        for x, knots in zip(coordinates, self.grid, strict=True):
            is_outside, is_nan = is_outside | (x < knots[0]) | (x > knots[-1]), is_nan | np.isnan(x)
        if self.bounds_error and intrinsics.holds_anywhere(is_outside | is_nan):
            raise ValueError("a point lies outside the grid")
        found = self._evaluated(coordinates, self.method if method is None else method, nu)
        if self.fill_value is not None and not self.bounds_error:
            fill = np.asarray(self.fill_value, found.dtype)
            found = np.where(spread(is_outside, rest), fill, found)
        return np.asarray(np.where(spread(is_nan, rest), math.nan, found))

    def _evaluated(self, coordinates: Any, method: Any, nu: Any) -> Any:
        if method == self.method and self._spline is not None:
            knots, c, degrees = self._spline
            orders = [0] * len(coordinates) if nu is None else nu
            if len(orders) != len(coordinates):
                raise ValueError("`nu` must have an order for each axis")
            taps = [
                basis.taps_at(x, knots[axis], intrinsics.known(degrees[axis], "`k`"), orders[axis])
                for axis, x in enumerate(coordinates)
            ]
            return blended(c, taps)
        if method not in ("linear", "nearest"):
            raise NotImplementedError("a call can only change the method to linear or nearest")
        if nu is not None:
            raise ValueError("only a spline takes `nu`")
        cells = [_cell(x, knots) for x, knots in zip(coordinates, self.grid, strict=True)]
        if method == "nearest":
            return self.values[
                tuple([np.where(part <= 0.5, low, high) for low, high, part in cells])
            ]
        taps = [[(low, 1 - part), (high, part)] for low, high, part in cells]
        return blended(reals(self.values), taps)


def _real_grid(grid: Any, values: Any, method: str, *settings: Any) -> Any:
    """Make the real interpolator. CPython runs this."""
    solver = None if method in ("linear", "nearest") else spsolve
    return interpolate.RegularGridInterpolator(grid, values, method, *settings, solver=solver)


class RectBivariateSpline(Interpolator):
    def __init__(self, x: Any, y: Any, z: Any, *, kx: Any = 3, ky: Any = 3, s: Any = 0) -> None:
        grid, z = (np.ravel(reals(x)), np.ravel(reals(y))), reals(z)
        self.degrees = (intrinsics.known(kx, "`kx`"), intrinsics.known(ky, "`ky`"))
        if s != 0 or not 1 <= min(self.degrees) <= max(self.degrees) <= 5:
            raise NotImplementedError("this spline needs `s=0`, and degrees from 1 to 5")
        if z.shape != (len(grid[0]), len(grid[1])):
            raise ValueError("`z` must have a row for each `x`, and a column for each `y`")
        if not all(np.all(each[1:] > each[:-1]) for each in grid):
            raise ValueError("`x` and `y` must be strictly increasing")
        knots, c = _through_grid(grid, z, self.degrees)
        self.tck = (*knots, c.ravel())

    @classmethod
    def stands_for(cls, kind: type) -> bool:
        others = (interpolate.SmoothBivariateSpline, interpolate.LSQBivariateSpline)
        return kind in (cls.real_class(), *others)

    def _take(self, live: Any) -> None:
        self.tck = (live.tck[0], live.tck[1], live.tck[2])
        self.degrees = (
            intrinsics.known(live.degrees[0], "`kx`"),
            intrinsics.known(live.degrees[1], "`ky`"),
        )

    def _real(self) -> Any:
        return deferred(self._real_class._from_tck, (*self.tck, *self.degrees))

    def __call__(self, x: Any, y: Any, dx: Any = 0, dy: Any = 0, grid: Any = True) -> Any:
        x, y = reals(x), reals(y)
        if intrinsics.known(bool(grid), "`grid`"):
            if x.ndim > 1 or y.ndim > 1:
                raise NotImplementedError("a grid takes two vectors; pass `grid=False` for points")
            x, y = np.atleast_1d(x), np.atleast_1d(y)
            if not (np.all(x[1:] >= x[:-1]) and np.all(y[1:] >= y[:-1])):
                raise ValueError("the points of a grid must rise")
            x = x[:, None]
        taps, shape = [], []
        for at, t, k, nu in zip((x, y), self.tck[:2], self.degrees, (dx, dy), strict=True):
            if (dx or dy) and nu >= k:
                raise ValueError("the order of a derivative must be below the degree")
            taps.append(basis.taps_at(clamped(at, t[k], t[-k - 1]), t, k, nu))
            shape.append(len(t) - k - 1)
        return np.asarray(blended(self.tck[2].reshape(shape), taps))

    def ev(self, xi: Any, yi: Any, dx: Any = 0, dy: Any = 0) -> Any:
        return self(xi, yi, dx, dy, False)
