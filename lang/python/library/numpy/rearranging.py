"""Models of NumPy's functions that flip, roll, repeat and pad an array."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.values.registry import written

_PadMode = Literal[
    "constant", "edge", "wrap", "reflect", "symmetric",
    "empty", "linear_ramp", "maximum", "mean", "median", "minimum",
]  # fmt: skip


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


@written("numpy.pad")
def _pad(
    array: Any, pad_width: Any, mode: _PadMode = "constant", *, constant_values: Any = None
) -> Any:
    if mode not in ("constant", "edge", "wrap", "reflect", "symmetric"):
        raise NotImplementedError("this mode of `pad` is not supported; use `np.concatenate`")
    if mode != "constant" and constant_values is not None:
        raise ValueError("`constant_values` is only for the mode 'constant'")
    if np.ndim(array) == 0 or np.asarray(pad_width).dtype.kind != "i":
        raise TypeError("`pad` needs an array, and integers for its widths")
    array = np.asarray(array)
    widths = np.broadcast_to(pad_width, (array.ndim, 2))
    fills = np.broadcast_to(0 if constant_values is None else constant_values, (array.ndim, 2))
    for axis in intrinsics.counted(array.ndim):
        before = intrinsics.size(widths[axis, 0], "the width of `pad`")
        after = intrinsics.size(widths[axis, 1], "the width of `pad`")
        array = np.moveaxis(array, axis, 0)
        if mode == "constant":
            head = np.full((before, *array.shape[1:]), fills[axis, 0].item(), array.dtype)
            tail = np.full((after, *array.shape[1:]), fills[axis, 1].item(), array.dtype)
            array = np.concatenate((head, array, tail))
        else:
            array = array[_padded_positions(len(array), before, after, mode)]
        array = np.moveaxis(array, 0, axis)
    return array


def _padded_positions(size: Any, before: Any, after: Any, mode: str) -> Any:
    """Return the index into the original axis of each element of the padded axis."""
    if size == 0 and before + after > 0:
        raise ValueError("an empty axis can only be padded with a constant")
    at = np.arange(before + size + after) - before
    if mode == "edge":
        return np.clip(at, 0, size - 1)
    if mode == "wrap":
        return at % max(size, 1)
    repeats = int(mode == "symmetric")
    period = max(2 * (size - 1 + repeats), 1)
    return np.minimum(at % period, period - repeats - at % period)
