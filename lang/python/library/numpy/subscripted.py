"""Models of NumPy's objects that make an array of their subscript, such as `np.r_`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.library.numpy.creation import on_axis
from chad.lang.python.values.objects import Object
from chad.lang.python.values.registry import special
from chad.lang.python.values.state import ReaderState


@special("__getitem__", type(np.s_))
def _subscript_itself(state: ReaderState, owner: Object, key: Object) -> Object:
    if owner is not np.s_ and owner is not np.index_exp:
        state.fail("use `np.s_` or `np.index_exp` to make a subscript")
    return key if owner is np.s_ or isinstance(key, tuple) else (key,)


def _range_of(state: ReaderState, key: Object) -> tuple[Object, Object, Object, Object]:
    """Return the start, stop and step of a slice, and its count if the step is imaginary."""
    if not isinstance(key, slice):
        state.wrong("a grid needs slices", key)
    start = 0 if key.start is None else key.start
    if isinstance(key.step, complex):
        return start, key.stop, abs(key.step), int(abs(key.step))
    return start, key.stop, 1 if key.step is None else key.step, None


# Joining


@special("__getitem__", type(np.r_), type(np.c_))
def _joined(state: ReaderState, owner: Object, key: Object) -> Object:
    items = key if isinstance(key, tuple) else (key,)
    settings = (0, 1, -1) if isinstance(owner, type(np.r_)) else (-1, 2, 0)
    if isinstance(key, str) or (items and isinstance(items[0], str) and items[0] in ("r", "c")):
        state.fail("this makes an `np.matrix`, which is not supported; use `np.block`")
    if items and isinstance(items[0], str):
        settings, items = _directed(state, items[0], settings), items[1:]
    if any(isinstance(each, str) for each in items):
        state.dead_end("only the first item of `np.r_` or `np.c_` can be a string", ValueError)
    axis, rank, place = settings
    pieces = tuple(
        state.call(_spaced, *_range_of(state, each), rank, place)
        if isinstance(each, slice)
        else state.call(_widened, each, rank, place)
        for each in items
    )
    return state.call(_concatenated, pieces, axis, rank)


def _directed(state: ReaderState, text: str, usual: tuple[int, int, int]) -> tuple[int, int, int]:
    """Read a string of the axis to join along, the least rank, and where a vector's axis goes."""
    try:
        given = [int(each) for each in text.split(",")]
    except ValueError:
        state.dead_end(f"{text!r} is not one to three integers with commas between", ValueError)
    if len(given) > 3:
        state.fail(f"{text!r} has more than three integers")
    axis, rank, place = (*given, *usual[len(given) :])
    return axis, rank, place


def _spaced(start: Any, stop: Any, step: Any, count: Any, rank: Any, place: Any) -> Any:
    found = np.arange(start, stop, step) if count is None else np.linspace(start, stop, count)
    return np.swapaxes(np.array(found, ndmin=rank), -1, place) if rank > 1 else found


def _widened(item: Any, rank: Any, place: Any) -> Any:
    """Give an array at least `rank` axes, with its own from `place` on. Leave a number alone."""
    own = np.ndim(item)
    if own == 0 or own >= rank:
        return intrinsics.listless(item)
    first = place + rank - own + 1 if place < 0 else place
    if not 0 <= first <= rank - own:
        raise NotImplementedError("the axes of this array do not fit at that position")
    return np.asarray(item)[(None,) * first + (...,) + (None,) * (rank - own - first)]


def _concatenated(pieces: Any, axis: Any, rank: Any) -> Any:
    if not pieces:
        raise ValueError("there must be at least one array to join")
    kind = np.result_type(*pieces)
    return np.concatenate([np.array(each, kind, ndmin=rank) for each in pieces], axis)


# Grids


@special("__getitem__", type(np.mgrid), type(np.ogrid))
def _grid(state: ReaderState, owner: Object, key: Object) -> Object:
    if not isinstance(key, tuple):
        return state.call(_line, *_range_of(state, key))
    ranges = tuple(_range_of(state, each) for each in key)
    return state.call(_lines, ranges, isinstance(owner, type(np.ogrid)))


def _line(start: Any, stop: Any, step: Any, count: Any) -> Any:
    if count is None:
        return np.arange(start, stop, step)
    return _points(start, stop, step, count, intrinsics.common_dtype(start, stop, step))


def _points(start: Any, stop: Any, step: Any, count: Any, kind: Any) -> Any:
    if count is None:
        count = intrinsics.size(_count(start, stop, step), "the length of a grid")
    else:
        step = 1 if count == 1 else (stop - start) / float(count - 1)
    return np.arange(count).astype(kind) * step + start


def _count(start: Any, stop: Any, step: Any) -> Any:
    if step == 0:
        raise NotImplementedError("the step of a grid cannot be zero")
    if intrinsics.common_dtype(start, stop, step).kind == "i":  # this keeps the size an integer's
        count = -((start - stop) // step)
    else:
        count = math.ceil((stop - start) / step)
    if count < 0:
        raise NotImplementedError("this grid runs away from its end")
    return count


def _lines(ranges: Any, is_open: bool) -> Any:
    if not ranges:
        raise NotImplementedError("a grid needs at least one slice")
    kind = intrinsics.common_dtype(0, *[end for each in ranges for end in each[:3]])
    lines = [
        on_axis(_points(start, stop, step, count, kind), k, len(ranges))
        for k, (start, stop, step, count) in enumerate(ranges)
    ]
    if is_open:
        return tuple(lines)
    shape = tuple([each.size for each in lines])
    return np.array([np.broadcast_to(each, shape) for each in lines], kind)
