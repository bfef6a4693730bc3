"""Models of NumPy's functions of neighbouring elements, such as `np.diff` and `np.trapezoid`."""

from __future__ import annotations

import math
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


@written("numpy.ediff1d")
def _ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    flat = np.ravel(ary)
    pieces = [to_begin, flat[1:] - flat[:-1], to_end]
    return np.concatenate([np.ravel(each) for each in pieces if each is not None], dtype=flat.dtype)


@written("numpy.unwrap")
def _unwrap(p: Any, discont: Any = None, axis: Any = -1, *, period: Any = 2 * math.pi) -> Any:
    if np.ndim(period) or np.ndim(0 if discont is None else discont):
        raise NotImplementedError("`period` and `discont` must be numbers")
    jumps = np.moveaxis(np.diff(p, axis=axis), axis, 0)
    kind = intrinsics.common_dtype(jumps, period)
    if kind.kind != "f":
        raise NotImplementedError("`unwrap` needs floats, or a period that is a float")
    half = period / 2
    short = (jumps + half) % period - half
    short = np.where((short == -half) & (jumps > 0), half, short)
    is_small = np.abs(jumps) < (half if discont is None else discont)
    rows = np.moveaxis(np.array(p, kind), axis, 0)
    rows[1:] += np.cumsum(np.where(is_small, 0, short - jumps), 0)
    return np.moveaxis(rows, 0, axis)


@written("numpy.gradient")
def _gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: Any = 1) -> Any:
    f, order = np.asarray(f), intrinsics.known(edge_order, "`edge_order`")
    if order not in (1, 2):
        raise NotImplementedError("`edge_order` must be 1 or 2")
    chosen = intrinsics.counted(f.ndim) if axis is None else intrinsics.axes(axis, f.ndim)
    if len(varargs) == 0 or (len(varargs) == 1 and np.ndim(varargs[0]) == 0):
        varargs = (varargs or (1.0,)) * len(chosen)
    if len(varargs) != len(chosen) or f.dtype == np.bool_:
        raise TypeError("`gradient` takes numbers, and one spacing or one for each axis")
    found = [
        np.moveaxis(_slopes(np.moveaxis(intrinsics.floats(f), k, -1), spacing, order), -1, k)
        for k, spacing in zip(chosen, varargs, strict=True)
    ]
    return found[0] if len(found) == 1 else tuple(found)


def _slopes(f: Any, spacing: Any, order: Any) -> Any:
    """Return central differences along the last axis, with one-sided ones at its ends."""
    if np.ndim(spacing) and np.shape(spacing) != f.shape[-1:]:
        raise ValueError("the coordinates for `gradient` must be a vector as long as their axis")
    if f.shape[-1] <= order:
        raise ValueError("`gradient` needs more points along each axis than its `edge_order`")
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
    if order == 2:
        ratios = (steps[1] / first, steps[-2] / last) if np.ndim(spacing) else (1.0, 1.0)
        head = _at_edge(f, 1.0 * first, ratios[0])
        tail = _at_edge(f[..., ::-1], -1.0 * last, ratios[1])
    pieces = (np.expand_dims(head, -1), inner, np.expand_dims(tail, -1))
    return np.concatenate(pieces, -1).astype(f.dtype)


def _at_edge(f: Any, step: Any, ratio: Any) -> Any:
    """Return the first slope of the parabola through three points, the last `ratio` steps on."""
    both = 1 + ratio
    return (
        -(1 + both) / both / step * f[..., 0]
        + both / ratio / step * f[..., 1]
        - 1 / ratio / both / step * f[..., 2]
    )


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
