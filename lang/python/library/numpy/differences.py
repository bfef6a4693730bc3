"""Models of `np.diff`, `np.gradient` and `np.trapezoid`."""

from __future__ import annotations

from typing import Any

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.values.registry import written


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
    """Return the `prepend` or `append` argument of `diff` in a shape that can be joined to `a`."""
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
        raise ValueError("`gradient` needs two points or more along each axis")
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
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    """Integrate along an axis by the trapezoidal rule."""
    y = np.asarray(y)
    position = intrinsics.axis(axis, y.ndim)
    if x is not None and np.ndim(x) == 1:
        dx = np.diff(x)[(slice(None),) + (None,) * (y.ndim - 1 - position)]
    elif x is not None:
        dx = np.diff(x, axis=axis)
    before = (slice(None),) * position
    return np.sum(dx * (y[(*before, slice(1, None))] + y[(*before, slice(-1))]) / 2.0, axis)
