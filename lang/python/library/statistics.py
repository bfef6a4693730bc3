"""Statistics, searches and signals. See Note [Written functions]."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.registry import written


@written("numpy.var array:var")
def _var(a: Any, /, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    centre = np.mean(a, axis, keepdims=True)
    count = np.size(a) / max(np.size(centre), 1)
    return np.sum((a - centre) ** 2, axis, keepdims=keepdims) / max(count - ddof, 0.0)


@written("numpy.std array:std")
def _std(a: Any, /, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    return np.sqrt(np.var(a, axis, ddof=ddof, keepdims=keepdims))


@written("numpy.average")
def _average(a: Any, /, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        return np.mean(a, axis)
    if np.ndim(weights) == np.ndim(a):
        return np.sum(np.multiply(a, weights), axis) / np.sum(weights, axis)
    return np.moveaxis(a, axis, -1) @ np.asarray(weights) / np.sum(weights)


@written("numpy.count_nonzero")
def _count_nonzero(a: Any, /, axis: Any = None) -> Any:
    return np.sum(np.not_equal(a, 0), axis)


@written("numpy.trapezoid scipy.integrate.trapezoid")
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    y = np.moveaxis(y, axis, -1)
    if x is not None:
        dx = np.diff(x if np.ndim(x) == 1 else np.moveaxis(x, axis, -1))
    return np.sum(dx * (y[..., 1:] + y[..., :-1]) / 2.0, -1)


@written("numpy.polyval")
def _polyval(p: Any, x: Any) -> Any:
    total = np.zeros_like(x)
    for coefficient in p:
        total = total * x + coefficient
    return total


@written("numpy.ptp")
def _ptp(a: Any, axis: Any = None) -> Any:
    return np.max(a, axis) - np.min(a, axis)


@written("numpy.quantile")
def _quantile(a: Any, q: Any, axis: Any = None) -> Any:
    ordered = intrinsics.floats(
        np.sort(a, None) if axis is None else np.moveaxis(np.sort(a, axis), axis, 0)
    )
    place = np.multiply(q, len(ordered) - 1)
    low = np.floor(place).astype(int)
    below, above = ordered[low], ordered[np.minimum(low + 1, len(ordered) - 1)]
    part = np.reshape(place - low, np.shape(q) + (1,) * (ordered.ndim - 1))
    found = np.where((part == 0) | (above == below), below, (1 - part) * below + part * above)
    return np.where(np.any(np.isnan(ordered), 0), math.nan, found).astype(ordered.dtype)


@written("numpy.percentile")
def _percentile(a: Any, q: Any, axis: Any = None) -> Any:
    return np.quantile(a, np.divide(q, 100), axis)


@written("numpy.median")
def _median(a: Any, axis: Any = None) -> Any:
    return np.quantile(a, 0.5, axis)


@written("numpy.nansum")
def _nansum(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.sum(np.where(np.isnan(a), 0, a), axis, keepdims=keepdims)


@written("numpy.nanmean")
def _nanmean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    total = np.nansum(intrinsics.floats(a), axis, keepdims=keepdims)
    return total / np.sum(~np.isnan(a), axis, keepdims=keepdims).astype(total.dtype)


@written("numpy.nan_to_num")
def _nan_to_num(x: Any, *, nan: Any = 0.0) -> Any:
    x = np.array(x)
    if x.dtype.kind != "f":
        return x
    largest = np.finfo(x.dtype).max
    return np.where(np.isnan(x), nan, np.clip(x, -largest, largest))


@written("numpy.cov")
def _cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None) -> Any:
    rows = np.atleast_2d(m if rowvar else np.transpose(m))
    if y is not None:
        rows = np.concatenate((rows, np.atleast_2d(y if rowvar else np.transpose(y))))
    rows = rows.astype(float) - np.mean(rows, 1, dtype=float, keepdims=True)
    count = rows.shape[1] - (int(not bias) if ddof is None else ddof)
    return np.squeeze(rows @ rows.T / max(count, 0))


@written("numpy.corrcoef")
def _corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Any:
    both = np.cov(x, y, rowvar)
    if not both.ndim:
        return both / both
    spread = np.sqrt(np.diag(both))
    return both / spread[:, None] / spread


@written("numpy.bincount")
def _bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Any:
    assert np.all(np.greater_equal(x, 0)), "`bincount` needs numbers that are not negative"
    size = max(np.max(np.append(x, -1)) + 1, minlength)
    counts = np.zeros(size, int if weights is None else float)
    np.add.at(counts, np.asarray(x), 1 if weights is None else weights)
    return counts


# Comparing and choosing


@written("numpy.isclose")
def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    near = np.abs(np.subtract(a, b)) <= atol + rtol * np.abs(b)
    return (near & np.isfinite(b)) | np.equal(a, b)


@written("numpy.allclose")
def _allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    return bool(np.all(np.isclose(a, b, rtol, atol)))


@written("numpy.array_equal")
def _array_equal(a: Any, b: Any, /) -> Any:
    if np.ndim(a) != np.ndim(b):
        return False
    steps = np.arange(min(np.size(a), np.size(b)))
    return np.shape(a) == np.shape(b) and bool(np.all(np.take(a, steps) == np.take(b, steps)))


@written("numpy.nonzero array:nonzero")
def _nonzero(a: Any, /) -> Any:
    flat, shape = np.flatnonzero(a), np.shape(a)
    return (flat,) if len(shape) == 1 else np.unravel_index(flat, shape)


@written("numpy.unravel_index")
def _unravel_index(indices: Any, shape: Any) -> Any:
    found = []
    for size in shape[::-1]:
        found.append(np.remainder(indices, max(size, 1)))
        indices = np.floor_divide(indices, max(size, 1))
    return tuple(found[::-1])


@written("numpy.select")
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in zip(condlist[::-1], choicelist[::-1], strict=True):
        default = np.where(condition, choice, default)
    return default


@written("numpy.take_along_axis")
def _take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    grid = list(np.ix_(*[np.arange(each) for each in arr.shape]))
    grid[axis] = indices
    return arr[tuple(grid)]


@written("numpy.searchsorted")
def _searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    """A bisection of all the values side by side."""
    a = np.asarray(a)
    low, high = np.zeros(np.shape(v), int), np.full(np.shape(v), len(a))
    for _ in range(math.ceil(math.log2(len(a) + 1)) + (len(a) > 0)):
        middle = (low + high) // 2
        found = a[np.minimum(middle, len(a) - 1)]
        before = (
            (found < v) | (np.isnan(v) & ~np.isnan(found))
            if side == "left"
            else (found <= v) | np.isnan(v)
        )
        before = before & (low < high)
        low, high = np.where(before, middle + 1, low), np.where(before, high, middle)
    return low


# Signals


@written("numpy.interp")
def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    x, xp, fp = np.asarray(x, float), np.asarray(xp, float), np.asarray(fp, float)
    assert len(xp) == len(fp), "`xp` and `fp` differ in length"
    low = np.clip(np.searchsorted(xp, x, "right") - 1, 0, len(xp) - 1)
    high = np.minimum(low + 1, len(xp) - 1)
    width = xp[high] - xp[low]
    found = fp[low] + (fp[high] - fp[low]) / np.where(width == 0, 1, width) * (x - xp[low])
    found = np.where(x < xp[0], fp[0] if left is None else left, found)
    return np.where(x > xp[-1], fp[-1] if right is None else right, found)


@written("numpy.convolve")
def _convolve(a: Any, v: Any, mode: str = "full") -> Any:
    a, v = np.asarray(a), np.asarray(v)
    short, long = min(len(a), len(v)), max(len(a), len(v))
    assert short > 0, "`convolve` of an empty array"
    start, count = {
        "full": (0, len(a) + len(v) - 1),
        "same": ((short - 1) // 2, long),
        "valid": (short - 1, long - short + 1),
    }[mode]
    at = start + np.arange(count)[:, None] - np.arange(len(v))
    return np.sum(np.where((at >= 0) & (at < len(a)), a[np.clip(at, 0, len(a) - 1)] * v, 0), 1)


@written("numpy.correlate")
def _correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    assert mode != "same" or len(a) >= len(v), "give `correlate` the longer array first"
    return np.convolve(a, np.flip(v), mode)


@written("numpy.gradient")
def _gradient(f: Any, spacing: Any = 1.0, /, *, axis: Any = None) -> Any:
    if axis is None and np.ndim(f) > 1:
        return tuple([_gradient(f, spacing, axis=k) for k in intrinsics.counted(np.ndim(f))])
    f = np.moveaxis(intrinsics.floats(f), axis or 0, -1)
    assert f.shape[-1] > 1, "`gradient` needs two points"
    steps = np.diff(spacing) if np.ndim(spacing) else np.full(f.shape[-1] - 1, spacing)
    slopes = np.diff(f) / steps
    inner = (steps[1:] * slopes[..., :-1] + steps[:-1] * slopes[..., 1:]) / (steps[1:] + steps[:-1])
    found = np.concatenate((slopes[..., :1], inner, slopes[..., -1:]), -1)
    return np.moveaxis(found.astype(f.dtype), -1, axis or 0)
