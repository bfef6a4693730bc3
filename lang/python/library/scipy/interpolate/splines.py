"""The stand-ins for `BSpline` and `UnivariateSpline`, and the functions that make or take those."""

from __future__ import annotations

import math
from typing import Any, ClassVar

import numpy as np
from scipy import interpolate

from chad.lang.python.library import intrinsics
from chad.lang.python.library.scipy.interpolate import basis
from chad.lang.python.library.scipy.interpolate.interpolator import (
    Interpolator,
    clamped,
    periodic_integral,
    placed,
    reals,
    require_finite,
    wrapped,
)
from chad.lang.python.library.scipy.ndimage.taps import blended, spread
from chad.lang.python.library.stand_ins.arithmetic import deferred

_OUTSIDE = ("extrapolate", "zeros", "raise", "const")  # FITPACK's `ext` is an index into this


def _spline(t: Any, c: Any, k: Any, extrapolate: Any = True, axis: Any = 0) -> Any:
    return object.__new__(BSpline)._fill(t, c, k, extrapolate, axis)


def _make_interp_spline(
    x: Any,
    y: Any,
    k: Any = 3,
    t: Any = None,
    bc_type: Any = None,
    axis: Any = 0,
    check_finite: Any = True,
) -> Any:
    x, y, k = reals(x), reals(y), intrinsics.known(k, "`k`")
    axis = intrinsics.axis(axis, y.ndim)
    y, ends = np.moveaxis(y, axis, 0), bc_type
    if bc_type is None or isinstance(bc_type, str):
        if bc_type == "periodic":
            raise NotImplementedError("for periodic ends, use `CubicSpline`")
        ends = (None, None) if bc_type == "not-a-knot" else (bc_type, bc_type)
    first, last = [_derivatives(each, y.shape[1:], k) for each in ends]
    if check_finite:
        require_finite(x, y)
    if k < 0 or x.ndim != 1 or len(x) != len(y) or intrinsics.holds_anywhere(x[1:] <= x[:-1]):
        raise ValueError(
            "`x` must rise strictly, with a value for each, and `k` cannot be negative"
        )
    if k == 0 or (k == 1 and t is None):
        if first or last or t is not None:
            raise ValueError("a spline of this degree takes no knots and no conditions at its ends")
        return _spline(np.concatenate((x[:k], x, x[-1:])), np.ascontiguousarray(y), k, True, axis)
    if t is None:
        t = basis.with_ends(x, x[1:-1], k) if first or last else basis.free_knots(x, k)
    else:
        t = _knots(t, k)
        if x[0] < t[k] or x[-1] > t[-k]:
            raise ValueError("the points must lie between the knots")
    return _spline(t, basis.fitted(x, y, t, k, first, last), k, True, axis)


def _derivatives(condition: Any, shape: Any, k: int) -> Any:
    """Return the pairs (order, value) for one end of a spline."""
    if condition is None:
        return []
    if isinstance(condition, str):
        if condition not in ("clamped", "natural"):
            raise ValueError("an end must be 'clamped', 'natural', or pairs (order, value)")
        condition = [(1 if condition == "clamped" else 2, np.zeros(shape))]
    if not all(0 <= order <= k for order, _ in condition):
        raise ValueError("the order of a derivative at an end must be from 0 to the degree")
    return [(order, reals(value)) for order, value in condition]


def _knots(given: Any, k: int) -> Any:
    t = np.ascontiguousarray(reals(given))
    if k < 0 or t.ndim != 1 or len(t) < 2 * k + 2:
        raise ValueError("a spline of degree k needs a vector of at least 2k + 2 knots")
    if intrinsics.holds_anywhere(t[1:] < t[:-1]) or t[k] == t[-k - 1]:
        raise ValueError("the knots must rise")
    require_finite(t)
    return t


def _interp1d(x: Any, y: Any, kind: Any = "linear", *rest: Any, **named: Any) -> Any:
    """Read SciPy's own class, but not its tests for NaN, which choose a method to call later."""
    found = object.__new__(interpolate.interp1d)
    if kind not in ("quadratic", "cubic"):
        found.__init__(x, y, kind, *rest, **named)
        return found
    found.__init__(x, y, "linear", *rest, **named)
    if intrinsics.holds_anywhere(np.isnan(found.x)):
        raise NotImplementedError("the points of a spline cannot be NaN")
    has_nan, k = intrinsics.holds_anywhere(np.isnan(found.y)), 2 + (kind == "cubic")
    spline = _make_interp_spline(found.x, np.where(has_nan, 0, found._y), k, check_finite=False)
    spline.c = np.where(has_nan, math.nan, spline.c)
    found._kind, found._spline, found._call = "spline", spline, interpolate.interp1d._call_spline
    return found


def _splev(x: Any, tck: Any, der: Any = 0, ext: Any = 0) -> Any:
    if isinstance(tck, interpolate.BSpline):
        if tck.c.ndim > 1 or ext != 0:
            raise ValueError("`splev` takes a `BSpline` only of one curve, and with `ext=0`")
        return tck(x, der, True)
    t, c, k = tck
    if np.ndim(c) > 1:
        return [_splev(x, (t, c[j], k), der, ext) for j in intrinsics.counted(len(c))]
    x, t, ext = reals(x), reals(t), intrinsics.known(ext, "`ext`")
    if not (0 <= der <= k and 0 <= ext < len(_OUTSIDE)) or x.size == 0:
        raise ValueError("`splev` needs points, `der` from 0 to the degree, and `ext` from 0 to 3")
    low, high, outside = t[k], t[-k - 1], _OUTSIDE[ext]
    if outside == "raise" and intrinsics.holds_anywhere((x < low) | (x > high)):
        raise ValueError("a point lies outside the knots")
    if outside == "const" and der == 0:  # FITPACK extrapolates the derivatives
        x = clamped(x, low, high)
    found = blended(reals(c), [basis.taps_at(x, t, intrinsics.known(k, "the degree"), der)])
    return np.asarray(np.where((x < low) | (x > high), 0, found) if outside == "zeros" else found)


def _splrep(
    x: Any, y: Any, w: Any = None, xb: Any = None, xe: Any = None, k: Any = 3, *, s: Any = None
) -> Any:
    if not (w is None and xb is None and xe is None) or (s is not None and s != 0):
        raise NotImplementedError("only a spline through its points has a derivative; pass `s=0`")
    x, y, k = reals(x), reals(y), intrinsics.known(k, "`k`")
    if not 1 <= k <= 5 or x.ndim != 1 or x.shape != y.shape or len(x) <= k:
        raise NotImplementedError("this needs a degree from 1 to 5, and two longer vectors")
    if not np.all(x[1:] > x[:-1]):
        raise ValueError("`x` must be strictly increasing")
    t = basis.free_knots(x, k)
    return t, np.concatenate((basis.fitted(x, y, t, k), np.zeros(k + 1))), k


class BSpline(Interpolator):
    makers: ClassVar = {
        "scipy.interpolate.make_interp_spline": _make_interp_spline,
        "scipy.interpolate.interp1d": _interp1d,
        "scipy.interpolate.splev": _splev,
        "scipy.interpolate.splrep": _splrep,
    }

    def __init__(self, t: Any, c: Any, k: Any, extrapolate: Any = True, axis: Any = 0) -> None:
        c, k = reals(c), intrinsics.known(k, "`k`")
        t, axis = _knots(t, k), intrinsics.axis(axis, c.ndim)
        if c.shape[axis] < len(t) - k - 1:
            raise ValueError("there are too few coefficients for these knots")
        extrapolate = extrapolate if extrapolate == "periodic" else bool(extrapolate)
        self._fill(t, np.ascontiguousarray(np.moveaxis(c, axis, 0)), k, extrapolate, axis)

    def _fill(self, t: Any, c: Any, k: Any, extrapolate: Any, axis: Any) -> Any:
        self.t, self.c, self.extrapolate = t, c, extrapolate
        self.k, self.axis = intrinsics.known(k, "the degree"), intrinsics.known(axis, "`axis`")
        return self

    def _take(self, live: Any) -> None:
        self._fill(reals(live.t), reals(live.c), live.k, live.extrapolate, live.axis)

    def _real(self) -> Any:
        return deferred(self._real_class.construct_fast, *self.tck, self.extrapolate, self.axis)

    @property
    def tck(self) -> Any:
        return self.t, self.c, self.k

    def __call__(self, x: Any, nu: Any = 0, extrapolate: Any = None) -> Any:
        x, low, high = reals(x), self.t[self.k], self.t[-self.k - 1]
        extrapolate = self.extrapolate if extrapolate is None else extrapolate
        if extrapolate == "periodic":
            x, extrapolate = wrapped(x, low, high), False
        found = blended(self.c, [basis.taps_at(x, self.t, self.k, nu)])
        has_value = ~np.isnan(x) if extrapolate else (x >= low) & (x <= high)
        found = np.where(spread(has_value, self.c.ndim - 1), found, math.nan)
        return placed(found, np.ndim(x), self.axis)

    def _changed(self, nu: Any, extrapolate: Any) -> Any:
        spare = np.zeros((max(len(self.t) - len(self.c), 0), *self.c.shape[1:]))
        t, c, k = basis.differentiated(self.t, np.concatenate((self.c, spare)), self.k, nu)
        return _spline(t, c, k, extrapolate, self.axis)

    def derivative(self, nu: Any = 1) -> Any:
        return self._changed(nu, self.extrapolate)

    def antiderivative(self, nu: Any = 1) -> Any:
        return self._changed(-nu, False if self.extrapolate == "periodic" else self.extrapolate)

    def integrate(self, a: Any, b: Any, extrapolate: Any = None) -> Any:
        a, b, low, high = float(a), float(b), self.t[self.k], self.t[-self.k - 1]
        extrapolate = self.extrapolate if extrapolate is None else extrapolate
        if extrapolate == "periodic":
            return np.asarray(periodic_integral(self._integral, a, b, low, high))
        if not extrapolate:
            if max(a, b) < low or min(a, b) > high:
                raise NotImplementedError("this integral lies wholly outside the knots")
            a, b = float(clamped(a, low, high)), float(clamped(b, low, high))
        return np.asarray(self._integral(a, b))

    def _integral(self, a: Any, b: Any) -> Any:
        t, c, k = self._changed(-1, True).tck
        values = blended(c, [basis.taps_at(np.array([a, b]), t, k)])
        return values[1] - values[0]


def _outside(ext: Any) -> Any:
    if ext not in (*_OUTSIDE, 0, 1, 2, 3):
        raise ValueError("there is no such way to extrapolate")
    return _OUTSIDE.index(ext) if isinstance(ext, str) else ext


class UnivariateSpline(Interpolator):
    def __init__(
        self, x: Any, y: Any, *, k: Any = 3, s: Any = None, ext: Any = 0, check_finite: Any = False
    ) -> None:
        if check_finite:
            require_finite(x, y)
        self._tck, self.ext = _splrep(x, y, k=k, s=1 if s is None else s), _outside(ext)

    @classmethod
    def stands_for(cls, kind: type) -> bool:
        return kind in (cls.real_class(), interpolate.LSQUnivariateSpline)

    def _take(self, live: Any) -> None:
        self._tck, self.ext = live._eval_args, live.ext

    def _real(self) -> Any:
        return deferred(self._real_class._from_tck, self._tck, self.ext)

    def __call__(self, x: Any, nu: Any = 0, ext: Any = None) -> Any:
        if intrinsics.is_known_empty(reals(x)):
            return np.zeros(0)
        return _splev(x, self._tck, nu, self.ext if ext is None else _outside(ext))

    def _changed(self, nu: Any, ext: Any) -> Any:
        found = object.__new__(UnivariateSpline)
        found._tck, found.ext = _spline(*self._tck).derivative(nu).tck, ext
        return found

    def derivative(self, n: Any = 1) -> Any:
        return self._changed(n, 1 if self.ext == 3 else self.ext)

    def antiderivative(self, n: Any = 1) -> Any:
        return self._changed(-n, self.ext)

    def integral(self, a: Any, b: Any) -> Any:
        spline = _spline(*self._tck)
        low, high = spline.t[spline.k], spline.t[-spline.k - 1]
        return float(spline._integral(clamped(a, low, high), clamped(b, low, high)))


class InterpolatedUnivariateSpline(UnivariateSpline):
    def __init__(
        self, x: Any, y: Any, *, k: Any = 3, ext: Any = 0, check_finite: Any = False
    ) -> None:
        UnivariateSpline.__init__(self, x, y, k=k, s=0, ext=ext, check_finite=check_finite)
