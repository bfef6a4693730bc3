"""Models of NumPy's functions that join and split arrays, or insert and delete elements."""

from __future__ import annotations

from typing import Any

import numpy as np

from chad.lang import ir
from chad.lang.python.library import intrinsics
from chad.lang.python.library.arrays import atom_of
from chad.lang.python.library.axes import one_axis
from chad.lang.python.library.numpy import reshaping
from chad.lang.python.values import containers, lists, numbers
from chad.lang.python.values.objects import Object
from chad.lang.python.values.registry import builtin, written
from chad.lang.python.values.state import ReaderState


def _pieces(arrays: Any) -> Any:
    """Return the arrays to join, after checking that they are a sequence with at least one item."""
    if not isinstance(arrays, (list, tuple, range, np.ndarray)):
        raise TypeError("the arrays to join must be in a list or a tuple")
    if len(arrays) == 0:
        raise ValueError("there must be at least one array to join")
    return arrays


@builtin("numpy.concatenate")
def _concatenate(state: ReaderState, arrays: Object, /, axis: Object = 0) -> Object:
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
def _stack(arrays: Any, axis: Any = 0) -> Any:
    stacked = np.array(_pieces(arrays))
    return np.moveaxis(stacked, 0, intrinsics.axis(axis, stacked.ndim))


@written("numpy.vstack")
def _vstack(arrays: Any, /) -> Any:
    return np.concatenate([np.atleast_2d(each) for each in _pieces(arrays)])


@written("numpy.hstack")
def _hstack(arrays: Any, /) -> Any:
    pieces = [np.atleast_1d(each) for each in _pieces(arrays)]
    return np.concatenate(pieces, int(pieces[0].ndim > 1))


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
    axis = intrinsics.axis(axis, np.ndim(a))
    if axis and not isinstance(a, np.ndarray):
        raise NotImplementedError("`split` cuts a list only along its first axis; use `np.array`")
    a, cuts = np.moveaxis(a, axis, 0), indices_or_sections
    if not np.ndim(cuts):
        if cuts == 0:
            raise ZeroDivisionError("`split` cannot divide an array into 0 parts")
        if len(a) % cuts or cuts < 0:
            raise ValueError("`split` does not give equal parts")
        cuts = [k * (len(a) // cuts) for k in intrinsics.counted(cuts)[1:]]
    ends = (None, *cuts, None)
    return [
        np.moveaxis(a[ends[k] : ends[k + 1]], 0, axis) for k in intrinsics.counted(len(ends) - 1)
    ]


@written("numpy.insert")
def _insert(arr: Any, obj: Any, values: Any) -> Any:
    flat, at = np.ravel(arr), intrinsics.integer(obj, "the position of `insert`")
    if isinstance(obj, bool) or np.ndim(values) > 1:
        raise NotImplementedError("`insert` takes an integer, and a number or a vector")
    if not -len(flat) <= at <= len(flat):
        raise IndexError("the position of `insert` is out of bounds")
    return np.concatenate((flat[:at], np.array(values, flat.dtype, ndmin=1), flat[at:]))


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
