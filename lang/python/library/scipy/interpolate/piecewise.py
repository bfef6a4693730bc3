"""The stand-in for `PPoly`, which has a polynomial between each two breakpoints."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.library.scipy.interpolate.interpolator import (
    Interpolator,
    interval_of,
    periodic_integral,
    placed,
    reals,
    wrapped,
)
from chad.lang.python.library.scipy.ndimage.taps import spread
from chad.lang.python.library.stand_ins.arithmetic import deferred


def _differentiated(c: Any) -> Any:
    """Return the coefficients of the derivative. The highest power is in the first row."""
    if intrinsics.has_one_row(c):
        return np.zeros_like(c)
    return c[:-1] * spread(len(c) - 1 - np.arange(len(c) - 1), c.ndim - 1)


def _polynomial(c: Any, at: Any, offset: Any, nu: int = 0) -> Any:
    """Return a derivative of the pieces `at`, at some offsets from their starts."""
    offset, count = spread(offset, c.ndim - 2), intrinsics.known(len(c), "the degree")
    found, power = np.zeros_like(c[0][at]), 1.0
    for k in intrinsics.counted(count)[nu:]:
        found = found + c[count - 1 - k][at] * power * (math.factorial(k) // math.factorial(k - nu))
        power = power * offset
    return found


def _areas(c: Any, at: Any, offset: Any) -> Any:
    """Return the integrals of the pieces `at`, from their starts to some offsets."""
    return _polynomial(_over_powers(c), at, offset) * spread(offset, c.ndim - 2)


def _over_powers(c: Any) -> Any:
    return c / spread(len(c) - np.arange(len(c)), c.ndim - 1)


class PPoly(Interpolator):
    def __init__(self, c: Any, x: Any, extrapolate: Any = None, axis: Any = 0) -> None:
        c, x, axis = reals(c), reals(x), intrinsics.known(axis, "`axis`")
        if not 0 <= axis < c.ndim - 1:
            raise ValueError("`c` needs an axis of powers at `axis`, and then an axis of pieces")
        c = np.moveaxis(c, (axis, axis + 1), (0, 1))
        if x.ndim != 1 or len(x) < 2 or len(c) == 0 or c.shape[1] != len(x) - 1:
            raise ValueError("`x` must be a vector, with a polynomial between each two elements")
        if not (np.all(x[1:] >= x[:-1]) or np.all(x[1:] <= x[:-1])):
            raise ValueError("the breakpoints must rise or fall")
        self._fill(np.ascontiguousarray(c), np.ascontiguousarray(x), extrapolate, axis)

    def _fill(self, c: Any, x: Any, extrapolate: Any, axis: Any) -> Any:
        self.c, self.x, self.axis = c, x, intrinsics.known(axis, "`axis`")
        self.extrapolate = True if extrapolate is None else extrapolate
        return self

    def _take(self, live: Any) -> None:
        self._fill(reals(live.c), live.x, live.extrapolate, live.axis)

    def _real(self) -> Any:
        return deferred(
            self._real_class.construct_fast, self.c, self.x, self.extrapolate, self.axis
        )

    def _like(self, c: Any, extrapolate: Any) -> Any:
        return object.__new__(self._own_class)._fill(c, self.x.copy(), extrapolate, self.axis)

    def _located(self, x: Any, extrapolate: Any) -> Any:
        """Return the piece of each point, its offset there, and whether it has a value."""
        way = 1.0 if self.x[-1] >= self.x[0] else -1.0
        knots, rising = way * self.x, way * x
        at = interval_of(rising, knots, 0, len(knots) - 2)
        is_inside = (rising >= knots[0]) & (rising <= knots[-1])
        return at, x - self.x[at], ~np.isnan(x) if extrapolate else is_inside

    def __call__(self, x: Any, nu: Any = 0, extrapolate: Any = None) -> Any:
        x, nu = reals(x), intrinsics.known(nu, "`nu`")
        extrapolate = self.extrapolate if extrapolate is None else extrapolate
        if nu < 0:
            raise ValueError("the order of a derivative cannot be negative")
        if extrapolate == "periodic":
            x, extrapolate = wrapped(x, self.x[0], self.x[-1]), False
        at, offset, has_value = self._located(x, extrapolate)
        found = _polynomial(self.c, at, offset, nu)
        found = np.where(spread(has_value, self.c.ndim - 2), found, math.nan)
        return placed(found, np.ndim(x), self.axis)

    def derivative(self, nu: Any = 1) -> Any:
        c, nu = self.c.copy(), intrinsics.known(nu, "`nu`")
        if nu < 0:
            return self.antiderivative(-nu)
        for _ in intrinsics.counted(nu):
            c = _differentiated(c)
        return self._like(c, self.extrapolate)

    def antiderivative(self, nu: Any = 1) -> Any:
        c, nu = self.c, intrinsics.known(nu, "`nu`")
        if nu <= 0:
            return self.derivative(-nu)
        for _ in intrinsics.counted(nu):
            areas = _areas(c, slice(None), np.diff(self.x))
            starts = np.cumulative_sum(areas, axis=0, include_initial=True)[:-1]
            c = np.concatenate((_over_powers(c), starts[None]))
        return self._like(c, False if self.extrapolate == "periodic" else self.extrapolate)

    def integrate(self, a: Any, b: Any, extrapolate: Any = None) -> Any:
        a, b = float(a), float(b)
        extrapolate = self.extrapolate if extrapolate is None else extrapolate
        if math.isnan(a) or math.isnan(b):
            raise NotImplementedError("the bounds of an integral cannot be NaN")
        if extrapolate == "periodic":
            return np.asarray(periodic_integral(self._integral, a, b, self.x[0], self.x[-1]))
        return np.asarray(self._integral(a, b, extrapolate))

    def _integral(self, a: Any, b: Any, extrapolate: Any = True) -> Any:
        """Sum only the pieces between the bounds, since the others may be far larger."""
        at, offset, has_value = self._located(np.array([a, b]), extrapolate)
        pieces, rest = np.arange(len(self.x) - 1), self.c.ndim - 2
        counts = spread((pieces < at[1]).astype(int) - (pieces < at[0]), rest)
        whole = np.where(counts == 0, 0, counts * _areas(self.c, slice(None), np.diff(self.x)))
        ends = _areas(self.c, at, offset)
        return np.where(np.all(has_value), np.sum(whole, 0) + (ends[1] - ends[0]), math.nan)
