"""Models of NumPy's functions that build index arrays, or pick elements by them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.library.numpy.creation import on_axis, on_or_below
from chad.lang.python.values.registry import written


@written("numpy.diagonal array:diagonal")
def _diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Any:
    last, offset = np.moveaxis(a, (axis1, axis2), (-2, -1)), intrinsics.integer(offset, "`offset`")
    row, column = max(-offset, 0), max(offset, 0)
    steps = np.arange(min(last.shape[-2] - row, last.shape[-1] - column))
    return intrinsics.read_only(intrinsics.linked(last[..., steps + row, steps + column], a))


@written("numpy.fill_diagonal")
def _fill_diagonal(a: Any, val: Any) -> None:
    if a.ndim < 2:
        raise ValueError("`fill_diagonal` needs a matrix")
    if a.ndim > 2:
        raise NotImplementedError("`fill_diagonal` needs a matrix; use `np.diag_indices_from`")
    values = np.ravel(np.array(val, a.dtype))
    for i in range(min(a.shape[0], a.shape[1]) if len(values) else 0):
        a[i, i] = values[i % max(len(values), 1)]


@written("numpy.diag_indices")
def _diag_indices(n: Any, ndim: Any = 2) -> Any:
    return (np.arange(n),) * ndim


@written("numpy.diag_indices_from")
def _diag_indices_from(a: Any, /) -> Any:
    if a.ndim < 2 or a.shape != a.shape[:1] * a.ndim:
        raise ValueError("`diag_indices_from` needs at least two axes, all of one size")
    return np.diag_indices(len(a), a.ndim)


@written("numpy.tril_indices")
def _tril_indices(n: Any, k: Any = 0, m: Any = None) -> Any:
    return np.nonzero(on_or_below(n, n if m is None else m, k))


@written("numpy.triu_indices")
def _triu_indices(n: Any, k: Any = 0, m: Any = None) -> Any:
    return np.nonzero(~on_or_below(n, n if m is None else m, k - 1))


@written("numpy.ix_")
def _ix(*args: Any) -> Any:
    return tuple([on_axis(_picks(each), k, len(args)) for k, each in enumerate(args)])


def _picks(given: Any) -> Any:
    """Return one argument of `np.ix_` as a vector of indices. A mask gives its true positions."""
    if np.ndim(given) != 1:
        raise ValueError("`ix_` takes vectors")
    picks = intrinsics.indices(given)
    return np.flatnonzero(picks) if picks.dtype == np.bool_ else picks


@written("numpy.unravel_index")
def _unravel_index(indices: Any, shape: Any) -> Any:
    given = tuple(shape) if np.ndim(shape) else (shape,)
    shape = tuple([intrinsics.size(each, "a size") for each in given])
    if np.asarray(indices).dtype.kind == "f":
        raise TypeError("`unravel_index` needs integers")
    indices = np.asarray(indices, int)
    if intrinsics.holds_anywhere((indices < 0) | (indices >= math.prod(shape))):
        raise ValueError("an index of `unravel_index` is out of bounds")
    if indices.ndim and not shape:
        raise ValueError("an array with no axes has only one index")
    return unravelled(indices, shape)


def unravelled(indices: Any, shape: Any) -> Any:
    """Return a tuple with an index for each axis, given flat indices. Nothing is checked."""
    found = []
    for size in shape[::-1]:
        found.append(indices % max(size, 1))
        indices = indices // max(size, 1)
    return tuple(found[::-1])


@written("numpy.select")
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    if len(condlist) != len(choicelist) or len(condlist) == 0:
        raise ValueError("`select` needs at least one condition, and a choice for each")
    choices = choicelist if isinstance(choicelist, (list, tuple)) else (choicelist,)
    kind = intrinsics.common_dtype(*choices, default)
    found = np.asarray(default).astype(kind)
    for condition, choice in zip(condlist[::-1], choicelist[::-1], strict=True):
        if np.asarray(condition).dtype != np.bool_:
            raise TypeError("the conditions of `select` must be bools")
        found = np.where(condition, np.asarray(choice).astype(kind), found)
    return found


@written("numpy.take array:take")
def _take(a: Any, indices: Any, axis: Any = None) -> Any:
    indices = intrinsics.integers(indices)
    if axis is None:
        return np.ravel(a)[indices]
    a = np.atleast_1d(a)
    return np.array(a[(slice(None),) * intrinsics.axis(axis, a.ndim) + (indices,)])


@written("numpy.take_along_axis")
def _take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    if axis is None:
        return _take_along_axis(arr.ravel(), indices, 0)
    axis = intrinsics.axis(axis, arr.ndim)
    if indices.dtype.kind != "i":
        raise IndexError("the indices of `take_along_axis` must be integers")
    if indices.ndim != arr.ndim:
        raise ValueError("the indices of `take_along_axis` must have as many axes as the array")
    for k in intrinsics.counted(arr.ndim):
        if (
            k != axis
            and arr.shape[k] != indices.shape[k]
            and 1 not in (arr.shape[k], indices.shape[k])
        ):
            raise IndexError("the indices of `take_along_axis` do not fit the array's other axes")
    grid = list(np.ix_(*[np.arange(each) for each in arr.shape]))
    grid[axis] = indices
    return arr[tuple(grid)]
