"""Models of NumPy's functions that flip, turn, roll and repeat an array."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.values.registry import written


@written("numpy.flip")
def _flip(a: Any, /, axis: Any = None) -> Any:
    a = np.asarray(a)
    every = intrinsics.counted(a.ndim)
    chosen = every if axis is None else intrinsics.axes(axis, a.ndim)
    return a[tuple([slice(None, None, -1 if k in chosen else 1) for k in every])] if every else a


@written("numpy.flipud")
def _flipud(a: Any, /) -> Any:
    return np.flip(a, 0)


@written("numpy.fliplr")
def _fliplr(a: Any, /) -> Any:
    return np.flip(a, 1)


@written("numpy.roll")
def _roll(a: Any, shift: Any, axis: Any = None) -> Any:
    if axis is None:
        return np.roll(np.ravel(a), shift, 0).reshape(np.shape(a)).copy()
    if np.ndim(shift) > 1 or np.ndim(axis) > 1:
        raise ValueError("`roll` takes numbers or vectors for `shift` and `axis`")
    if np.ndim(axis) == 0:
        return _rolled(a, np.sum(shift) if np.ndim(shift) else shift, axis)
    if np.ndim(shift) and len(axis) == 1:
        return _rolled(a, np.sum(shift), axis[0])
    a, shifts = np.array(a), np.broadcast_to(shift, len(axis))
    for position in intrinsics.counted(len(axis)):
        a = _rolled(a, shifts[position], axis[position])
    return a


def _rolled(a: Any, shift: Any, axis: Any) -> Any:
    size, by = np.size(a, axis), intrinsics.integer(shift, "the shift of `roll`")
    return np.take(a, (np.arange(size) - by) % max(size, 1), axis)


@written("numpy.repeat array:repeat")
def _repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    a = np.atleast_1d(a)
    size = np.size(a, axis)
    if np.ndim(repeats) == 0:
        count = intrinsics.size(repeats, "the number of repeats")
        return np.take(a, np.arange(size * count) // max(count, 1), axis)
    counts = np.broadcast_to(intrinsics.integers(repeats), (size,))
    if intrinsics.holds_anywhere(counts < 0):
        raise ValueError("the number of repeats cannot be negative")
    return np.take(a, np.searchsorted(np.cumsum(counts), np.arange(np.sum(counts)), "right"), axis)


@written("numpy.tile")
def _tile(a: Any, reps: Any) -> Any:
    reps = tuple(reps) if np.ndim(reps) else (reps,)
    a = np.array(a, ndmin=len(reps))
    for back, each in enumerate(reps[::-1]):
        size, count = a.shape[-1 - back], intrinsics.size(each, "the number of repeats")
        a = np.take(a, np.arange(size * count) % max(size, 1), -1 - back)
    return a


@written("numpy.resize")
def _resize(a: Any, new_shape: Any) -> Any:
    given = tuple(new_shape) if np.ndim(new_shape) else (new_shape,)
    shape = tuple([intrinsics.size(each, "a size") for each in given])
    flat = np.ravel(a)
    padded = np.append(flat, np.zeros(1, flat.dtype))  # an empty array gives zeros
    return padded[np.arange(math.prod(shape)) % max(len(flat), 1)].reshape(shape)


@written("numpy.rot90")
def _rot90(m: Any, k: Any = 1, axes: Any = (0, 1)) -> Any:
    m, turns = np.asarray(m), intrinsics.known(k, "`k`") % 4
    if len(axes) != 2:
        raise ValueError("`rot90` turns in the plane of two axes")
    first, second = intrinsics.axes(axes, m.ndim)
    for _ in intrinsics.counted(turns):
        m = np.swapaxes(np.flip(m, second), first, second)
    return m
