"""Models of NumPy's averages, variances, quantiles, correlations and `np.bincount`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.values.registry import written

# Only some versions of NumPy transpose a matrix of one row when `rowvar` is false.
_COV_TURNS_ONE_ROW = np.cov([[0.0, 1.0]], rowvar=False, ddof=0).ndim == 2


@written("numpy.var array:var")
def _var(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    a = np.asarray(a)
    squares = (a - np.mean(a, axis, keepdims=True)) ** 2
    count = math.prod([a.shape[k] for k in intrinsics.axes_to_reduce(axis, a.ndim)])
    return np.sum(squares, axis, keepdims=keepdims) / max(count - float(ddof), 0.0)


@written("numpy.std array:std")
def _std(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    return np.sqrt(np.var(a, axis, ddof=ddof, keepdims=keepdims))


@written("numpy.average")
def _average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    a = np.asarray(a)
    axis = None if axis is None else intrinsics.axes(axis, a.ndim)
    if weights is None:
        found = np.mean(a, axis, keepdims=keepdims)
        if np.size(found) == 0:
            raise ZeroDivisionError("`average` cannot give an empty array; use `np.mean`")
        return found
    weights = _lined_up(np.asarray(weights), a.shape, axis)
    kind = intrinsics.common_dtype(intrinsics.floats(a), weights)
    total = np.sum(weights, axis, kind, keepdims=keepdims)
    if intrinsics.holds_anywhere(total == 0):
        raise ZeroDivisionError("the weights of `average` sum to zero")
    return np.sum(a.astype(kind) * weights, axis, keepdims=keepdims) / total


def _lined_up(weights: Any, shape: Any, axes: Any) -> Any:
    """Check the weights of `average`, and return them in a shape that broadcasts with the array."""
    if axes is None:
        if weights.shape != shape:
            raise TypeError("`average` needs an axis, since its weights have another shape")
        return weights
    if weights.ndim == len(shape):
        if weights.shape != shape:
            raise ValueError("the weights of `average` must have the shape of the array")
        return weights
    if weights.shape != tuple([shape[k] for k in axes]):
        raise ValueError("the weights of `average` must have the shape of the axes to average")
    widened = weights[(..., *(None,) * (len(shape) - len(axes)))] if axes else weights
    return np.moveaxis(widened, intrinsics.counted(len(axes)), axes)


@written("numpy.ptp")
def _ptp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


def _ordered(a: Any, axis: Any, keepdims: bool) -> Any:
    """Sort the elements along `axis`, which may be several axes, and put them on the first axis."""
    a = np.asarray(a)
    every = intrinsics.counted(a.ndim)
    chosen = every if axis is None else intrinsics.axes(axis, a.ndim)
    front = np.moveaxis(a, chosen, intrinsics.counted(len(chosen)))
    if len(chosen) != 1:
        front = front.reshape(math.prod(front.shape[: len(chosen)]), *front.shape[len(chosen) :])
    ordered = np.sort(front, 0)
    return np.expand_dims(ordered, tuple([k + 1 for k in chosen])) if keepdims else ordered


def _unless_missing(found: Any, ordered: Any) -> Any:
    """Return `found`, with NaN wherever the sorted values end in a NaN."""
    if ordered.dtype.kind != "f":
        return found
    return np.where(np.any(np.isnan(ordered[-1:]), 0), math.nan, found)


@written("numpy.median")
def _median(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    ordered = _ordered(a, axis, keepdims)
    middle = ordered[(len(ordered) - 1) // 2 : len(ordered) // 2 + 1]
    return _unless_missing(np.mean(middle, 0), ordered)


@written("numpy.quantile")
def _quantile(a: Any, q: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    found = _interpolated(a, q, axis, keepdims)
    return found.astype(intrinsics.real_dtype("numpy.quantile", a, q))


@written("numpy.percentile")
def _percentile(a: Any, q: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    found = _interpolated(a, intrinsics.listless(q) / 100, axis, keepdims)
    return found.astype(intrinsics.real_dtype("numpy.percentile", a, q))


def _interpolated(a: Any, q: Any, axis: Any, keepdims: bool) -> Any:
    """Return the quantiles `q`, interpolating linearly between the sorted values."""
    share = np.asarray(q)
    if share.ndim > 2:
        raise ValueError("the quantiles must be a number or a vector")
    if intrinsics.holds_anywhere(~((share >= 0) & (share <= 1))):
        raise ValueError("quantiles must be from 0 to 1, and percentiles from 0 to 100")
    ordered = _ordered(a, axis, keepdims)
    if len(ordered) == 0:
        raise IndexError("an empty array has no quantiles")
    place = share * (len(ordered) - 1)
    if share.dtype.kind != "f":
        return _unless_missing(np.take(ordered, place, 0), ordered)
    low = np.floor(place).astype(int)
    below, above = ordered[low], ordered[np.minimum(low + 1, len(ordered) - 1)]
    part = np.reshape(place - np.floor(place), share.shape + (1,) * (ordered.ndim - 1))
    rise = above - below
    found = np.where(part < 0.5, below + rise * part, above - rise * (1 - part))
    return _unless_missing(found, ordered)


@written("numpy.nanmean")
def _nanmean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    if np.asarray(a).dtype.kind != "f":
        return np.mean(a, axis, keepdims=keepdims)
    total = np.nansum(a, axis, keepdims=keepdims)
    return total / np.sum(~np.isnan(a), axis, keepdims=keepdims).astype(total.dtype)


@written("numpy.cov")
def _cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None) -> Any:
    if ddof is not None and ddof != int(ddof):
        raise ValueError("`ddof` must be an integer")
    rows = _variables(m, rowvar, _COV_TURNS_ONE_ROW)
    if y is not None:
        if len(rows) == 0:
            raise NotImplementedError("`cov` of no variables takes no `y`")
        rows = np.concatenate((rows, _variables(y, rowvar, False)))
    rows = rows - np.mean(rows, 1, keepdims=True)
    count = rows.shape[1] - (int(not bias) if ddof is None else ddof)
    return np.squeeze(rows @ rows.T / max(float(count), 0.0))


def _variables(given: Any, rowvar: bool, turns_one_row: bool) -> Any:
    """Return an argument of `cov` as a matrix with a row for each variable."""
    if np.ndim(given) > 2:
        raise ValueError("`cov` takes a vector or a matrix")
    rows = np.array(given, float, ndmin=2)
    if rowvar or np.ndim(given) < 2:
        return rows
    return rows.T if turns_one_row or not intrinsics.has_one_row(rows) else rows


@written("numpy.corrcoef")
def _corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Any:
    both = np.cov(x, y, rowvar)
    if not both.ndim:
        return both / both
    spread = np.sqrt(np.diag(both))
    found = both / spread[:, None] / spread
    return np.where(np.abs(found) > 1, np.sign(found), found)  # rounding can go past the limits


@written("numpy.bincount")
def _bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Any:
    if np.ndim(x) != 1 or (weights is not None and np.shape(weights) != np.shape(x)):
        raise ValueError("`bincount` needs a vector, and as many weights as it has elements")
    x = intrinsics.integers(x)
    if intrinsics.holds_anywhere(x < 0):
        raise ValueError("`bincount` needs numbers that are not negative")
    size = max(np.max(np.append(x, -1)) + 1, intrinsics.size(minlength, "`minlength`"))
    counts = np.zeros(size, int if weights is None else float)
    np.add.at(counts, x, 1 if weights is None else weights)
    return counts
