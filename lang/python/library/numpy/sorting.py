"""Models of NumPy's functions that sort, search and count."""

from __future__ import annotations

import math
from functools import partial
from typing import Any, Literal

import numpy as np

from chad.lang.python.library import arrays, intrinsics
from chad.lang.python.library.numpy import reshaping
from chad.lang.python.library.numpy.indexing import unravelled
from chad.lang.python.library.numpy.reductions import along_axis
from chad.lang.python.values import lists, numbers
from chad.lang.python.values.objects import Object
from chad.lang.python.values.registry import builtin, define, written
from chad.lang.python.values.state import ReaderState


@builtin("numpy.flatnonzero")
def _flatnonzero(state: ReaderState, a: Object, /) -> Object:
    mask = state.as_bool(arrays.atom_of(state, reshaping.flattened(state, a)))
    return state.wrap(lists.positions(state, mask))


@written("numpy.nonzero array:nonzero")
def _nonzero(a: Any, /) -> Any:
    if np.ndim(a) == 0:
        raise ValueError("`nonzero` needs an array; use `np.atleast_1d`")
    flat, shape = np.flatnonzero(a), np.shape(a)
    return (flat,) if len(shape) == 1 else unravelled(flat, shape)


@written("numpy.argwhere")
def _argwhere(a: Any) -> Any:
    if np.ndim(a) == 0:
        return np.zeros((len(np.flatnonzero(a)), 0), int)
    return np.stack(np.nonzero(a), 1)


@written("numpy.searchsorted array:searchsorted")
def _searchsorted(
    a: Any, v: Any, side: Literal["left", "right"] = "left", sorter: Any = None
) -> Any:
    """Run a binary search for all the values at once."""
    a, v = np.asarray(a), np.asarray(v)
    if a.ndim != 1:
        raise ValueError("`searchsorted` searches a vector")
    if sorter is not None:
        order = np.asarray(sorter)
        if order.dtype.kind != "i" or order.shape != a.shape:
            raise NotImplementedError("`sorter` must have an integer for each element")
        if intrinsics.holds_anywhere((order < 0) | (order >= len(a))):
            raise NotImplementedError("an index in `sorter` is out of bounds")
        a = a[order]
    low, high = np.zeros(v.shape, int), np.full(v.shape, len(a))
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


@builtin("numpy.where")
def _where(state: ReaderState, condition: Object, /, *sides: Object) -> Object:
    test = state.as_bool(arrays.atom_of(state, condition))
    if not sides:
        return state.call(np.nonzero, condition)
    if len(sides) != 2:
        raises = ValueError if len(sides) == 1 else TypeError
        state.dead_end("`where` takes a condition and two values, or the condition alone", raises)
    return state.wrap(numbers.selected(state, test, *(state.numeric(each) for each in sides)))


# chad's sort is stable. That is right for every kind, since the others allow ties in any order.
_SortKind = Literal["quicksort", "mergesort", "heapsort", "stable", None]


def _sorting(
    name: str,
    state: ReaderState,
    a: Object,
    axis: Object = -1,
    kind: _SortKind = None,
    *,
    stable: Object = None,
) -> Object:
    if kind is not None and stable is not None:
        state.dead_end("give `kind` or `stable`, but not both", ValueError)
    return along_axis(state, name, arrays.atom_of(state, a), axis)


define("numpy.sort", partial(_sorting, "sort"))
define("numpy.argsort array:argsort", partial(_sorting, "argsort"))


@written("array:sort")
def _sort(a: Any, /, axis: Any = -1, kind: _SortKind = None, *, stable: Any = None) -> None:
    a[...] = np.sort(a, intrinsics.axis(axis, a.ndim), kind, stable=stable)


@written("numpy.lexsort")
def _lexsort(keys: Any, axis: Any = -1) -> Any:
    """Sort by one key after another. Each sort is stable, so the last key counts most."""
    columns = [np.asarray(keys[k]) for k in intrinsics.counted(len(keys))]
    if not columns:
        raise TypeError("`lexsort` needs at least one key")
    for each in columns:
        if each.shape != columns[0].shape:
            raise ValueError("the keys of `lexsort` must all have one shape")
    if columns[0].ndim == 0:
        raise NotImplementedError("the keys of `lexsort` must be arrays")
    axis = intrinsics.axis(axis, columns[0].ndim)
    order = np.argsort(columns[0], axis, "stable")
    for each in columns[1:]:
        within = np.argsort(np.take_along_axis(each, order, axis), axis, "stable")
        order = np.take_along_axis(order, within, axis)
    return order


# Some versions of NumPy return a Python integer, and others one of NumPy's.
_COUNT_TYPE = type(np.count_nonzero(()))


@written("numpy.count_nonzero")
def _count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    count = np.sum(np.asarray(a).astype(bool), axis, keepdims=keepdims)
    return _COUNT_TYPE(count) if axis is None and not keepdims else count
