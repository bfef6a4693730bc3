"""Models of NumPy's averages, variances, correlations and `np.bincount`."""

from __future__ import annotations

import inspect
import math
from typing import Any

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.library.numpy.reductions import kept
from chad.lang.python.values.objects import Object
from chad.lang.python.values.registry import define, written
from chad.lang.python.values.state import ReaderState

# Only some versions of NumPy transpose a matrix of one row when `rowvar` is false.
_COV_TURNS_ONE_ROW = np.cov([[0.0, 1.0]], rowvar=False, ddof=0).ndim == 2


@written("numpy.var")
def _var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: Any = 0,
    keepdims: bool = False,
    where: Any = True,
    mean: Any = None,
    correction: Any = None,
) -> Any:
    a, chosen = np.asarray(a), intrinsics.axes_to_reduce(axis, np.ndim(a))
    require_float_dtype(dtype)
    centre = np.mean(a, axis, dtype, keepdims=True, where=where) if mean is None else mean
    count = math.prod([a.shape[k] for k in chosen])
    gaps = a - intrinsics.listless(centre)
    if gaps.dtype.kind != "f" or gaps.shape != a.shape:
        raise NotImplementedError("`mean` must hold floats, and broadcast to the array's shape")
    if intrinsics.is_masked(where):
        count = np.sum(kept(a, where), chosen, keepdims=keepdims)
        gaps = np.where(kept(a, where), gaps, 0)
    total = np.sum(gaps**2, axis, dtype, keepdims=keepdims)
    return total / np.maximum(count - lost_degrees(ddof, correction), 0.0).astype(total.dtype)


def require_float_dtype(dtype: Any) -> None:
    """Refuse to compute an average in integers."""
    if dtype is not None and np.zeros((), dtype).dtype.kind != "f":
        raise NotImplementedError("this `dtype` must be float64 or float32")


def lost_degrees(ddof: Any, correction: Any) -> Any:
    """Return the argument that has both of these names, as a float."""
    if correction is not None and ddof != 0:
        raise ValueError("give `ddof` or `correction`, but not both")
    return float(ddof if correction is None else correction)


@written("array:var")
def _var_method(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: Any = 0,
    keepdims: bool = False,
    where: Any = True,
    mean: Any = None,
) -> Any:
    return np.var(a, axis, dtype, ddof=ddof, keepdims=keepdims, where=where, mean=mean)


def define_root(name: str, variance: Any) -> None:
    """Add a standard deviation, which has the parameters of the model of its variance."""

    def root(state: ReaderState, /, *arguments: Object, **keywords: Object) -> Object:
        return state.call(np.sqrt, state.call(variance, *arguments, **keywords))

    own = inspect.signature(variance)
    first = inspect.Parameter("state", inspect.Parameter.POSITIONAL_ONLY)
    vars(root)["__signature__"] = own.replace(parameters=[first, *own.parameters.values()])
    define(name, root)


define_root("numpy.std", _var)
define_root("array:std", _var_method)


@written("numpy.average")
def _average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    a = np.asarray(a)
    axis = None if axis is None else intrinsics.axes(axis, a.ndim)
    if weights is None:
        found = np.mean(a, axis, keepdims=keepdims)
        if np.size(found) == 0:
            raise ZeroDivisionError("`average` cannot give an empty array; use `np.mean`")
        total = a.size / np.size(found)
    else:
        weights = _lined_up(np.asarray(weights), a.shape, axis)
        kind = intrinsics.common_dtype(intrinsics.floats(a), weights)
        total = np.sum(weights, axis, kind, keepdims=keepdims)
        if intrinsics.holds_anywhere(total == 0):
            raise ZeroDivisionError("the weights of `average` sum to zero")
        found = np.sum(a.astype(kind) * weights, axis, keepdims=keepdims) / total
    return (found, np.full(found.shape, total, found.dtype)) if returned else found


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


@written("numpy.cov")
def _cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Any = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Any:
    if ddof is not None and ddof != int(ddof):
        raise ValueError("`ddof` must be an integer")
    require_float_dtype(dtype)
    rows = _variables(m, rowvar, _COV_TURNS_ONE_ROW)
    if dtype is not None and (len(rows) == 0 or fweights is not None or aweights is not None):
        raise NotImplementedError("`dtype` of `cov` needs some variables, and no weights")
    if y is not None:
        if len(rows) == 0:
            raise NotImplementedError("`cov` of no variables takes no `y`")
        rows = np.concatenate((rows, _variables(y, rowvar, False)))
    rows, lost = np.asarray(rows, dtype), int(not bias) if ddof is None else ddof
    if fweights is None and aweights is None:
        rows = rows - np.mean(rows, 1, keepdims=True)
        return np.squeeze(rows @ rows.T / max(float(rows.shape[1] - lost), 0.0))
    if len(rows) == 0:
        raise NotImplementedError("`cov` of no variables takes no weights")
    if fweights is not None and intrinsics.holds_anywhere(np.asarray(fweights) % 1 != 0):
        raise TypeError("`fweights` must be whole numbers")
    repeats, trust = _weights(fweights, rows.shape[1]), _weights(aweights, rows.shape[1])
    weights = repeats * trust
    rows = rows - np.average(rows, 1, weights, keepdims=True)
    count = np.sum(weights) - (lost * np.sum(weights * trust) / np.sum(weights) if lost else 0.0)
    return np.squeeze(rows @ (rows * weights).T / np.maximum(count, 0.0))


def _weights(given: Any, count: Any) -> Any:
    """Return the weights of the observations of `cov`, which are ones if none are given."""
    weights = np.ones(count) if given is None else np.asarray(given, float)
    if weights.shape != (count,):
        raise RuntimeError("`cov` needs one weight for each observation")
    if intrinsics.holds_anywhere(weights < 0):
        raise ValueError("the weights of `cov` cannot be negative")
    return weights


def _variables(given: Any, rowvar: bool, turns_one_row: bool) -> Any:
    """Return an argument of `cov` as a matrix with a row for each variable."""
    if np.ndim(given) > 2:
        raise ValueError("`cov` takes a vector or a matrix")
    rows = np.array(given, float, ndmin=2)
    if rowvar or np.ndim(given) < 2:
        return rows
    return rows.T if turns_one_row or not intrinsics.has_one_row(rows) else rows


@written("numpy.corrcoef")
def _corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Any:
    both = np.cov(x, y, rowvar, dtype=dtype)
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
    if weights is not None and intrinsics.is_known_empty(x):  # NumPy then gives integers
        raise NotImplementedError("`bincount` of an empty vector takes no weights")
    if intrinsics.holds_anywhere(x < 0):
        raise ValueError("`bincount` needs numbers that are not negative")
    size = max(np.max(np.append(x, -1)) + 1, intrinsics.size(minlength, "`minlength`"))
    counts = np.zeros(size, int if weights is None else float)
    np.add.at(counts, x, 1 if weights is None else weights)
    return counts
