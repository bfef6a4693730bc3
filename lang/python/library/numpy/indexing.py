"""Models of NumPy's functions that build index arrays, or pick elements by them."""

from __future__ import annotations

import math
from typing import Any, Literal

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.library.numpy.creation import on_axis, on_or_below
from chad.lang.python.values.registry import written

Mode = Literal["raise", "wrap", "clip"]  # what to do with an index that is out of bounds


@written("numpy.diagonal array:diagonal")
def _diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Any:
    last, offset = np.moveaxis(a, (axis1, axis2), (-2, -1)), intrinsics.integer(offset, "`offset`")
    row, column = max(-offset, 0), max(offset, 0)
    steps = np.arange(min(last.shape[-2] - row, last.shape[-1] - column))
    return intrinsics.read_only(intrinsics.linked(last[..., steps + row, steps + column], a))


@written("numpy.fill_diagonal")
def _fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    if a.ndim < 2 or (a.ndim > 2 and a.shape != a.shape[:1] * a.ndim):
        raise ValueError("`fill_diagonal` needs a matrix, or more axes that are all of one size")
    values = np.ravel(np.array(val, a.dtype))
    if wrap and a.ndim == 2:
        np.put(a, np.arange(0, a.size, a.shape[1] + 1), values)
        return
    for i in range(min(a.shape[0], a.shape[1]) if len(values) else 0):
        a[(i,) * a.ndim] = values[i % max(len(values), 1)]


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
def _unravel_index(indices: Any, shape: Any, order: Any = "C") -> Any:
    if order not in ("C", "F", None):
        raise NotImplementedError("the order of `unravel_index` must be 'C' or 'F'")
    given = tuple(shape) if np.ndim(shape) else (shape,)
    shape = tuple([intrinsics.size(each, "a size") for each in given])
    if np.asarray(indices).dtype.kind == "f":
        raise TypeError("`unravel_index` needs integers")
    indices = np.asarray(indices, int)
    if intrinsics.holds_anywhere((indices < 0) | (indices >= math.prod(shape))):
        raise ValueError("an index of `unravel_index` is out of bounds")
    if indices.ndim and not shape:
        raise ValueError("an array with no axes has only one index")
    return unravelled(indices, shape[::-1])[::-1] if order == "F" else unravelled(indices, shape)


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


def in_bounds(indices: Any, size: Any, mode: Any) -> Any:
    """Return the indices wrapped or clipped to an axis, if `mode` says so."""
    if mode == "wrap":
        return indices % max(size, 1)
    return np.maximum(np.minimum(indices, size - 1), 0) if mode == "clip" else indices


@written("numpy.take array:take")
def _take(a: Any, indices: Any, axis: Any = None, *, mode: Mode = "raise") -> Any:
    indices = intrinsics.integers(indices)
    if axis is None:
        return np.ravel(a)[in_bounds(indices, np.size(a), mode)]
    a = np.atleast_1d(a)
    axis = intrinsics.axis(axis, a.ndim)
    return np.array(a[(slice(None),) * axis + (in_bounds(indices, a.shape[axis], mode),)])


@written("numpy.take_along_axis")
def _take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    if axis is None:
        return _take_along_axis(arr.ravel(), indices, 0)
    return arr[along_axis(arr, indices, axis)]


def along_axis(arr: Any, indices: Any, axis: Any) -> Any:
    """Return the subscript that has these indices on one axis, and runs along all the others."""
    axis = intrinsics.axis(axis, arr.ndim)
    if indices.dtype.kind != "i":
        raise IndexError("the indices along an axis must be integers")
    if indices.ndim != arr.ndim:
        raise ValueError("the indices along an axis must have as many axes as the array")
    for k in intrinsics.counted(arr.ndim):
        if (
            k != axis
            and arr.shape[k] != indices.shape[k]
            and 1 not in (arr.shape[k], indices.shape[k])
        ):
            raise IndexError("the indices along an axis do not fit the array's other axes")
    grid = list(np.ix_(*[np.arange(each) for each in arr.shape]))
    grid[axis] = indices
    return tuple(grid)


@written("numpy.compress")
def _compress(condition: Any, a: Any, axis: Any = None) -> Any:
    if np.ndim(condition) != 1:
        raise ValueError("the condition of `compress` must be a vector")
    return np.take(a, np.flatnonzero(condition), axis)


@written("array:compress")
def _compress_method(a: Any, /, condition: Any, axis: Any = None) -> Any:
    return np.compress(condition, a, axis)


@written("numpy.extract")
def _extract(condition: Any, arr: Any) -> Any:
    return np.take(arr, np.flatnonzero(condition))


@written("numpy.choose")
def _choose(a: Any, choices: Any, *, mode: Mode = "raise") -> Any:
    picks = intrinsics.integers(a)
    if len(choices) == 0:
        raise ValueError("`choose` needs at least one choice")
    if isinstance(choices, np.ndarray):
        stacked = choices
    else:
        kind = intrinsics.common_dtype(*choices)
        stacked = np.array(np.broadcast_arrays(*[np.asarray(it).astype(kind) for it in choices]))
    shape = np.broadcast_shapes(picks.shape, stacked.shape[1:])
    picks = np.broadcast_to(in_bounds(picks, len(stacked), mode), shape)
    if intrinsics.holds_anywhere((picks < 0) | (picks >= len(stacked))):
        raise ValueError("an index of `choose` is out of bounds")
    return stacked[(picks, *np.ix_(*[np.arange(each) for each in stacked.shape[1:]]))]
