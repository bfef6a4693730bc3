"""Models of NumPy's functions that join and split arrays, or insert and delete elements."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from chad.lang import ir
from chad.lang.python.library import intrinsics
from chad.lang.python.library.arrays import atom_of
from chad.lang.python.library.axes import one_axis
from chad.lang.python.library.numpy import reshaping
from chad.lang.python.library.options import separate_out
from chad.lang.python.library.ufuncs import Casting
from chad.lang.python.values import containers, lists, numbers
from chad.lang.python.values.objects import Object
from chad.lang.python.values.registry import builtin, written
from chad.lang.python.values.state import ReaderState


def _pieces(arrays: Any) -> Any:
    """Return the arrays to join, after checking that they are a sequence with at least one item."""
    if not isinstance(arrays, (list, tuple, range, np.ndarray)):
        raise TypeError("the arrays to join must be in a list or a tuple")
    if isinstance(arrays, np.ndarray) and arrays.ndim == 0:
        raise TypeError("an array with no axes holds no arrays to join")
    if len(arrays) == 0:
        raise ValueError("there must be at least one array to join")
    return arrays


def _converted(arrays: Any, dtype: Any, casting: Any) -> Any:
    """Return the arrays to join in the dtype of the result, if the rule `casting` allows it."""
    for each in _pieces(arrays):
        if isinstance(each, (int, float)):  # the versions of NumPy differ in whether it adapts
            raise NotImplementedError("with `dtype` or `casting`, only arrays can be joined")
    kind = intrinsics.common_dtype(*arrays) if dtype is None else dtype
    return [intrinsics.cast_by_rule(each, kind, casting) for each in arrays]


@builtin("numpy.concatenate")
def _concatenate(
    state: ReaderState,
    arrays: Object,
    /,
    axis: Object = 0,
    out: Object = None,
    *,
    dtype: Object = None,
    casting: Casting = "same_kind",
) -> Object:
    if out is not None:
        if dtype is not None:
            state.dead_end("give the arrays to join `out` or `dtype`, but not both", TypeError)
        return separate_out(state, out, partial(_concatenate, state, arrays, axis, casting=casting))
    if dtype is not None or casting in ("no", "equiv"):
        arrays = state.call(_converted, arrays, dtype, casting)
    content = containers.iterated(state, state.call(_pieces, arrays))
    if not isinstance(content, tuple):
        return state.call(_concatenate_stacked, state.wrap(atom_of(state, content)), axis)
    dtype = numbers.promoted([state.numeric(each, "NumPy") for each in content])[0]
    pieces = content if axis is not None else [reshaping.flattened(state, each) for each in content]
    atoms = [state.builder.cast(atom_of(state, each), dtype) for each in pieces]
    along = one_axis(state, 0 if axis is None else axis, len(atoms[0].shape))
    if len({len(each.shape) for each in atoms}) > 1:
        state.dead_end("the arrays to join differ in their number of axes", ValueError)
    joined = lists.builtin(state, "concat", *atoms, axis=ir.constant(along))
    if joined is not atoms[0]:
        state.concatenations[along, joined] = atoms
    return state.wrap(joined)


def _concatenate_stacked(stacked: Any, axis: Any) -> Any:
    """Concatenate the rows of `stacked`. This serves when their number is not a constant."""
    if axis is None:
        return stacked.flatten()
    axis = intrinsics.axis(axis, stacked.ndim - 1)
    sizes = stacked.shape[1:]
    joined = (*sizes[:axis], len(stacked) * sizes[axis], *sizes[axis + 1 :])
    return np.moveaxis(stacked, 0, axis).reshape(joined).copy()


@written("numpy.stack")
def _stack(
    arrays: Any,
    axis: Any = 0,
    out: Any = None,
    *,
    dtype: Any = None,
    casting: Casting = "same_kind",
) -> Any:
    if out is not None or dtype is not None or casting in ("no", "equiv"):
        axis = intrinsics.axis(axis, np.ndim(_pieces(arrays)[0]) + 1)
        pieces = [np.expand_dims(each, axis) for each in arrays]
        return np.concatenate(pieces, axis, out, dtype=dtype, casting=casting)
    stacked = np.array(_pieces(arrays))
    return np.moveaxis(stacked, 0, intrinsics.axis(axis, stacked.ndim))


@written("numpy.unstack")
def _unstack(x: Any, /, *, axis: Any = 0) -> Any:
    if not isinstance(x, np.ndarray):
        raise NotImplementedError("`unstack` takes an array with at least one axis")
    rows = np.moveaxis(x, intrinsics.axis(axis, x.ndim), 0)
    return tuple([rows[k] for k in intrinsics.counted(len(rows))])


@written("numpy.vstack")
def _vstack(arrays: Any, /, *, dtype: Any = None, casting: Casting = "same_kind") -> Any:
    pieces = [np.atleast_2d(each) for each in _pieces(arrays)]
    return np.concatenate(pieces, dtype=dtype, casting=casting)


@written("numpy.hstack")
def _hstack(arrays: Any, /, *, dtype: Any = None, casting: Casting = "same_kind") -> Any:
    pieces = [np.atleast_1d(each) for each in _pieces(arrays)]
    return np.concatenate(pieces, int(pieces[0].ndim > 1), dtype=dtype, casting=casting)


@written("numpy.dstack")
def _dstack(arrays: Any, /) -> Any:
    return np.concatenate([np.atleast_3d(each) for each in _pieces(arrays)], 2)


@written("numpy.column_stack")
def _column_stack(arrays: Any, /) -> Any:
    return np.concatenate(
        [each if np.ndim(each) > 1 else np.atleast_2d(each).T for each in _pieces(arrays)], 1
    )


@written("numpy.append")
def _append(arr: Any, values: Any, axis: Any = None) -> Any:
    return np.concatenate((np.asarray(arr), np.asarray(values)), axis)


@written("numpy.block")
def _block(arrays: Any) -> Any:
    depth, rank = _first_block(arrays)
    return np.array(_joined_blocks(arrays, depth, max(depth, rank)))


def _first_block(arrays: Any) -> Any:
    """Return how many lists the first block is nested in, and its number of axes."""
    if not isinstance(arrays, list):
        return 0, np.ndim(arrays)
    depth, rank = _first_block(_pieces(arrays)[0])
    return depth + 1, rank


def _joined_blocks(arrays: Any, depth: Any, rank: Any) -> Any:
    """Join the blocks in lists that are nested `depth` deep, into an array with `rank` axes."""
    if isinstance(arrays, tuple):
        raise TypeError("`block` takes lists, not tuples")
    if isinstance(arrays, list) != (depth > 0):
        raise ValueError("the lists of `block` are not all equally deep")
    if depth:
        return np.concatenate([_joined_blocks(each, depth - 1, rank) for each in arrays], -depth)
    if np.ndim(arrays) > rank:
        raise NotImplementedError("give the first array of `block` as many axes as the others")
    return np.array(arrays, ndmin=rank)


@written("numpy.split")
def _split(a: Any, indices_or_sections: Any, axis: Any = 0) -> Any:
    size, cuts = np.size(a, axis), indices_or_sections
    if not np.ndim(cuts):
        if not isinstance(a, np.ndarray):
            raise NotImplementedError("`split` cuts only an array into equal parts; use `np.array`")
        if cuts == 0:
            raise ZeroDivisionError("`split` cannot divide an array into 0 parts")
        if size % cuts or cuts < 0:
            raise ValueError("`split` does not give equal parts")
        cuts = [k * (size // cuts) for k in intrinsics.counted(cuts)[1:]]
    return np.array_split(a, cuts, axis)


@written("numpy.array_split")
def _array_split(a: Any, indices_or_sections: Any, axis: Any = 0) -> Any:
    axis = intrinsics.axis(axis, np.ndim(a))
    if axis and not isinstance(a, np.ndarray):
        raise NotImplementedError("a list can be split only along its first axis; use `np.array`")
    a, cuts = np.moveaxis(a, axis, 0), indices_or_sections
    if not np.ndim(cuts):
        if cuts <= 0:
            raise ValueError("an array must be split into at least one part")
        cuts = [k * (len(a) // cuts) + min(k, len(a) % cuts) for k in intrinsics.counted(cuts)[1:]]
    ends = (None, *cuts, None)
    return [
        np.moveaxis(a[ends[k] : ends[k + 1]], 0, axis) for k in intrinsics.counted(len(ends) - 1)
    ]


@written("numpy.hsplit")
def _hsplit(a: Any, indices_or_sections: Any) -> Any:
    return _split_from_rank(1, a, indices_or_sections, int(np.ndim(a) > 1))


@written("numpy.vsplit")
def _vsplit(a: Any, indices_or_sections: Any) -> Any:
    return _split_from_rank(2, a, indices_or_sections, 0)


@written("numpy.dsplit")
def _dsplit(a: Any, indices_or_sections: Any) -> Any:
    return _split_from_rank(3, a, indices_or_sections, 2)


def _split_from_rank(least: Any, a: Any, cuts: Any, axis: Any) -> Any:
    if isinstance(a, (list, tuple)):
        raise NotImplementedError("this function splits only an array; use `np.array`")
    if np.ndim(a) < least:
        raise ValueError("this array has too few axes to be split in this direction")
    return np.split(a, cuts, axis)


@written("numpy.insert")
def _insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    a = np.ravel(arr) if axis is None else np.asarray(arr)
    axis = 0 if axis is None else intrinsics.axis(axis, a.ndim)
    rows = np.moveaxis(a, axis, 0)
    at = np.arange(len(rows))[obj] if isinstance(obj, slice) else intrinsics.indices(obj)
    if at.dtype.kind != "i" or at.ndim > 1:
        raise NotImplementedError("the positions of `insert` must be integers or a slice")
    is_single = at.ndim == 0 or intrinsics.has_one_row(at)
    if intrinsics.holds_anywhere((at < -len(rows)) | (at > len(rows))):
        if is_single:
            raise IndexError("the position of `insert` is out of bounds")
        raise NotImplementedError("a position of `insert` is out of bounds")
    values = np.array(values, a.dtype, ndmin=a.ndim)
    if values.ndim > a.ndim:
        raise NotImplementedError("the values to insert have more axes than the array")
    if at.ndim:  # for one position, the values' first axis is already the one to insert along
        values = np.moveaxis(values, axis, 0)
    added = np.broadcast_to(values, (len(values) if is_single else len(at), *rows.shape[1:]))
    if is_single:
        place = at.item()
        return np.moveaxis(np.concatenate((rows[:place], added, rows[place:])), 0, axis)
    places = np.concatenate((np.where(at < 0, at + len(rows), at), np.arange(len(rows))))
    return np.moveaxis(np.concatenate((added, rows))[np.argsort(places, kind="stable")], 0, axis)


@written("numpy.delete")
def _delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    size = np.size(arr, axis)
    if not isinstance(obj, slice):
        obj = intrinsics.indices(obj)
        if obj.dtype == np.bool_ and obj.shape != (size,):
            raise ValueError("a mask for `delete` must be a vector as long as the axis")
        if not obj.ndim:
            at, kept = intrinsics.integer(obj, "the position of `delete`"), np.arange(size - 1)
            if not -size <= at < size:
                raise IndexError("the position of `delete` is out of bounds")
            return np.take(arr, kept + (kept >= (at + size if at < 0 else at)), axis)
    wanted = np.ones(size, bool)
    wanted[obj] = False
    return np.take(arr, np.flatnonzero(wanted), axis)
