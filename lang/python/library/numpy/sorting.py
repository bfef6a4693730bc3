"""Comparing, finding and picking the elements of arrays. See Note [Written functions]."""

from __future__ import annotations

import math
from typing import Any, Literal

import numpy as np

from chad.lang.python.library import arrays, intrinsics
from chad.lang.python.library.numpy import reshaping
from chad.lang.python.values import indexing, lists, numbers
from chad.lang.python.values.objects import Object
from chad.lang.python.values.registry import builtin, written
from chad.lang.python.values.state import ReaderState

# Comparing


@written("numpy.isclose")
def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    a, b = intrinsics.listless(a), intrinsics.listless(b) * 1.0
    near = abs(a - b) <= intrinsics.listless(atol) + intrinsics.listless(rtol) * abs(b)
    found = (near & np.isfinite(b)) | np.equal(a, b)
    return found | (np.isnan(a) & np.isnan(b)) if equal_nan else found


@written("numpy.allclose")
def _allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    return bool(np.all(np.isclose(a, b, rtol, atol, equal_nan)))


@written("numpy.array_equal")
def _array_equal(a: Any, b: Any, /) -> Any:
    if np.ndim(a) != np.ndim(b):
        return False
    steps = np.arange(min(np.size(a), np.size(b)))
    return np.shape(a) == np.shape(b) and bool(np.all(np.take(a, steps) == np.take(b, steps)))


# Finding


@builtin("numpy.flatnonzero")
def _flatnonzero(state: ReaderState, a: Object, /) -> Object:
    mask = state.as_bool(arrays.atom_of(state, reshaping.flattened(state, a)))
    return state.wrap(lists.positions(state, mask))


@written("numpy.nonzero array:nonzero")
def _nonzero(a: Any, /) -> Any:
    if np.ndim(a) == 0:
        raise ValueError("`nonzero` needs an array; use `np.atleast_1d`")
    flat, shape = np.flatnonzero(a), np.shape(a)
    return (flat,) if len(shape) == 1 else _unravelled(flat, shape)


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
    return _unravelled(indices, shape)


def _unravelled(indices: Any, shape: Any) -> Any:
    found = []
    for size in shape[::-1]:
        found.append(indices % max(size, 1))
        indices = indices // max(size, 1)
    return tuple(found[::-1])


@written("numpy.searchsorted")
def _searchsorted(a: Any, v: Any, side: Literal["left", "right"] = "left") -> Any:
    """Bisect for all the values side by side."""
    a, v = np.asarray(a), np.asarray(v)
    if a.ndim != 1:
        raise ValueError("`searchsorted` searches a vector")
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


# Picking


@builtin("numpy.where")
def _where(state: ReaderState, condition: Object, /, *sides: Object) -> Object:
    test = state.as_bool(arrays.atom_of(state, condition))
    if not sides:
        return state.call(np.nonzero, condition)
    if len(sides) != 2:
        raises = ValueError if len(sides) == 1 else TypeError
        state.dead_end("`where` takes a condition and two values, or the condition alone", raises)
    return state.wrap(numbers.selected(state, test, *(state.numeric(each) for each in sides)))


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


@builtin("numpy.add.at")
def _add_at(state: ReaderState, a: Object, indices: Object, b: Object, /) -> None:
    if not arrays.is_array(a):
        state.wrong("`add.at` adds into an array", a)
    part, term = indexing.place(state, a, indices), state.numeric(b, "`add.at`")
    if len(term.atom.shape) > len(part.shape):
        state.dead_end("the terms of `add.at` have more axes than its places", ValueError)
    if state.dtype(a).is_float or (state.dtype(a).is_integer and not term.atom.dtype.is_float):
        indexing.add(state, part, term)
    else:
        state.call(_add_one_by_one, a, indices, state.wrap(term.atom))


def _add_one_by_one(a: Any, indices: Any, b: Any) -> None:
    """Convert each sum to the type of the array before the next term is added."""
    places = np.arange(a.size).reshape(a.shape)[indices]
    terms = np.ravel(np.broadcast_to(b, places.shape))
    for place, term in zip(np.ravel(places), terms, strict=True):
        at = _unravelled(place, a.shape)
        a[at] = a[at] + term
