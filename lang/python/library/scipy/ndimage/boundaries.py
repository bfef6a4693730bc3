"""Extend an array past its edges, and slide a kernel over it. `scipy.signal` uses these too."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from chad.lang.arrays.values import Shape
from chad.lang.ir import Atom
from chad.lang.python.library import arrays
from chad.lang.python.library.axes import chosen_axes, shape_of
from chad.lang.python.values.objects import Builtin, Object
from chad.lang.python.values.state import ReaderState

_SYNONYMS = (("grid-mirror", "reflect"), ("grid-wrap", "wrap"), ("grid-constant", "constant"))


def extension(mode: Any) -> Any:
    """Return the name of the way in which a filter with this mode extends its input."""
    for synonym, name in _SYNONYMS:
        if mode == synonym:
            return name
    if mode not in ("reflect", "wrap", "constant", "nearest", "mirror"):
        raise RuntimeError("there is no such boundary mode")
    return mode


def positions(at: Any, size: Any, mode: str) -> Any:
    """Return the element of an axis that each position repeats, however far outside it lies."""
    if mode == "wrap":
        return at % max(size, 1)
    if mode in ("reflect", "mirror"):
        repeats = int(mode == "reflect")
        period = max(2 * (size - 1 + repeats), 1)
        at = np.minimum(at % period, period - repeats - at % period)
    return np.maximum(np.minimum(at, size - 1), 0)


def extended(a: Any, axis: int, before: Any, after: Any, mode: str, fill: Any) -> Any:
    """Return `a` with more elements at both ends of an axis."""
    size, ends = a.shape[axis], []
    for start, count in ((-before, before), (size, after)):
        if mode == "constant":
            ends.append(np.full((*a.shape[:axis], count, *a.shape[axis + 1 :]), fill, a.dtype))
        else:
            ends.append(np.take(a, positions(start + np.arange(count), size, mode), axis))
    return np.concatenate((ends[0], a, ends[1]), axis)


def along(vector: Any, axis: int, rank: int) -> Any:
    """Return a vector as an array of this rank, with its elements along one axis."""
    return vector[(None,) * axis + (slice(None),) + (None,) * (rank - axis - 1)]


def _slid(
    state: ReaderState,
    a: Object,
    kernel: Object,
    axes: Object,
    counts: Object,
    product: Any = "multiply",
    offsets: Object = None,
) -> Object:
    """Return the sums of `kernel[k] * a[i + k]`, for `counts` values of `i` along the axes.

    A vector of `offsets` takes the place of `k` in that index. The loops are emitted directly, so
    that no window is stored, and each back end sees that the index is a sum of two others.
    """
    builder, source, weights = (
        state.builder,
        arrays.atom_of(state, a),
        arrays.atom_of(state, kernel),
    )
    moving, shape = chosen_axes(state, axes, len(source.shape)), list(source.shape)
    table = None if offsets is None else arrays.atom_of(state, offsets)
    for axis, count in zip(moving, shape_of(state, counts), strict=True):
        shape[axis] = count

    def term(at: Shape, within: Shape) -> Atom:
        place = list(at)
        for axis, k in zip(moving, within, strict=True):
            offset = k if table is None else builder.index(table, [k])
            place[axis] = builder.apply("add", at[axis], offset)
        return builder.apply(product, builder.index(weights, within), builder.index(source, place))

    return state.wrap(
        builder.array(shape, lambda at: builder.total(weights.shape, partial(term, at)))
    )


slid: Any = Builtin("slid", _slid)
