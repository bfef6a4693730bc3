"""Differences, integrals, interpolation and convolution. See Note [Written functions]."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.values.registry import written

_Overlap = Literal["full", "same", "valid"]


@written("numpy.diff")
def _diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Any:
    steps = intrinsics.counted(intrinsics.size(n, "the order of `diff`"))
    if not steps:
        return a
    axis = intrinsics.axis(axis, np.ndim(a))
    a = np.moveaxis(a, axis, 0)
    if prepend is not None:
        a = np.concatenate((_as_end(prepend, a, axis), a))
    if append is not None:
        a = np.concatenate((a, _as_end(append, a, axis)))
    for _ in steps:
        a = a[1:] != a[:-1] if a.dtype == np.bool_ else a[1:] - a[:-1]
    return np.moveaxis(a, 0, axis)


def _as_end(end: Any, a: Any, axis: Any) -> Any:
    return np.moveaxis(end, axis, 0) if np.ndim(end) else np.full((1, *a.shape[1:]), end)


@written("numpy.gradient")
def _gradient(f: Any, *varargs: Any, axis: Any = None) -> Any:
    f = np.asarray(f)
    chosen = intrinsics.counted(f.ndim) if axis is None else intrinsics.axes(axis, f.ndim)
    if len(varargs) == 0 or (len(varargs) == 1 and np.ndim(varargs[0]) == 0):
        varargs = (varargs or (1.0,)) * len(chosen)
    if len(varargs) != len(chosen) or f.dtype == np.bool_:
        raise TypeError("`gradient` takes numbers, and one spacing or one for each axis")
    found = [
        np.moveaxis(_slopes(np.moveaxis(intrinsics.floats(f), k, -1), spacing), -1, k)
        for k, spacing in zip(chosen, varargs, strict=True)
    ]
    return found[0] if len(found) == 1 else tuple(found)


def _slopes(f: Any, spacing: Any) -> Any:
    """Return central differences along the last axis, with one-sided ones at its ends."""
    if np.ndim(spacing) and np.shape(spacing) != f.shape[-1:]:
        raise ValueError("the coordinates for `gradient` must be a vector as long as their axis")
    if f.shape[-1] < 2:
        raise ValueError("`gradient` needs two points")
    across = f[..., 2:] - f[..., :-2]
    if np.ndim(spacing) == 0:
        first, last, inner = spacing, spacing, across / (2.0 * spacing)
    else:
        steps = np.diff(intrinsics.floats(spacing))
        first, last, back, ahead = steps[0], steps[-1], steps[:-1], steps[1:]
        inner = (
            -ahead / (back * (back + ahead)) * f[..., :-2]
            + (ahead - back) / (back * ahead) * f[..., 1:-1]
            + back / (ahead * (back + ahead)) * f[..., 2:]
        )
        # With even steps NumPy does not read the middle point, which matters if it is not finite.
        is_even = np.all(steps == first)
        inner = np.where(is_even & ~np.isfinite(inner), across / (2.0 * first), inner)
    head, tail = (f[..., 1] - f[..., 0]) / first, (f[..., -1] - f[..., -2]) / last
    pieces = (np.expand_dims(head, -1), inner, np.expand_dims(tail, -1))
    return np.concatenate(pieces, -1).astype(f.dtype)


@written("numpy.trapezoid")
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    y = np.asarray(y)
    position = intrinsics.axis(axis, y.ndim)
    if x is not None and np.ndim(x) == 1:
        dx = np.diff(x)[(slice(None),) + (None,) * (y.ndim - 1 - position)]
    elif x is not None:
        dx = np.diff(x, axis=axis)
    before = (slice(None),) * position
    return np.sum(dx * (y[(*before, slice(1, None))] + y[(*before, slice(-1))]) / 2.0, axis)


@written("scipy.integrate.trapezoid")
def _scipy_trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    found = _trapezoid(y, x, dx, axis)
    if x is not None and np.ndim(x) > 1:  # the versions of SciPy broadcast it differently
        if np.ndim(x) != np.ndim(y) or np.size(x, axis) != np.size(y, axis):
            raise NotImplementedError("`x` must be a vector, or have the shape of `y`")
    return found.astype(intrinsics.real_dtype("scipy.integrate.trapezoid", y, x, dx))


@written("numpy.polyval")
def _polyval(p: Any, x: Any) -> Any:
    x = np.asarray(x)
    total = np.zeros_like(x)
    for coefficient in np.asarray(p):
        total = total * x + coefficient
    return total


@written("numpy.interp")
def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    x, xp, fp = np.asarray(x, float), np.asarray(xp, float), np.asarray(fp, float)
    if xp.ndim != 1 or xp.shape != fp.shape:
        raise ValueError("`xp` and `fp` must be vectors of one length")
    if len(xp) == 0:
        raise ValueError("`interp` needs at least one point")
    low = np.clip(np.searchsorted(xp, x, "right") - 1, 0, len(xp) - 1)
    high = np.minimum(low + 1, len(xp) - 1)
    width = xp[high] - xp[low]
    slope = (fp[high] - fp[low]) / np.where(width == 0, 1, width)
    found = slope * (x - xp[low]) + fp[low]
    # Beside a value that is not finite, NumPy tries the point itself, then the other end.
    backwards = slope * (x - xp[high]) + fp[high]
    is_level = (x == xp[low]) | (len(xp) == 1) | (np.isnan(backwards) & (fp[low] == fp[high]))
    is_level = is_level & (~np.isnan(x) | (len(xp) == 1))
    found = np.where(np.isnan(found), np.where(is_level, fp[low], backwards), found)
    found = np.where(x < xp[0], fp[0] if left is None else float(left), found)
    return np.where(x > xp[-1], fp[-1] if right is None else float(right), found)


@written("numpy.convolve")
def _convolve(a: Any, v: Any, mode: _Overlap = "full") -> Any:
    return _convolved(np.atleast_1d(a), np.atleast_1d(v), mode, False)


@written("numpy.correlate")
def _correlate(a: Any, v: Any, mode: _Overlap = "valid") -> Any:
    return _convolved(np.asarray(a), np.flip(v), mode, True)


def _convolved(a: Any, v: Any, mode: str, is_correlation: bool) -> Any:
    if a.ndim != 1 or v.ndim != 1:
        raise ValueError("this needs two vectors")
    short, long = min(len(a), len(v)), max(len(a), len(v))
    if short == 0:
        raise ValueError("this needs vectors that are not empty")
    # An even length has no middle. NumPy takes the later one only to correlate with a longer `v`.
    middle = (short - 1 + (is_correlation and len(a) < len(v))) // 2
    start, count = {
        "full": (0, len(a) + len(v) - 1),
        "same": (middle, long),
        "valid": (short - 1, long - short + 1),
    }[mode]
    at = start + np.arange(count)[:, None] - np.arange(len(v))
    terms = np.where((at >= 0) & (at < len(a)), a[np.clip(at, 0, len(a) - 1)] * v, False)
    return np.sum(terms, 1, terms.dtype)
