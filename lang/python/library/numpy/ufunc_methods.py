"""Models of the methods of every ufunc that has a model, such as `np.maximum.at`.

Each takes the ufunc first, and calls it as any other function. The real method is tried on ones,
which shows the dtype of its result and whether it accepts the call.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chad.lang.arrays import notation
from chad.lang.arrays.values import Shape
from chad.lang.python.library import arrays, intrinsics
from chad.lang.python.library.numpy import reductions
from chad.lang.python.library.numpy.creation import on_axis
from chad.lang.python.values import indexing, loops
from chad.lang.python.values.objects import Number, Object
from chad.lang.python.values.registry import builtin, written
from chad.lang.python.values.state import ReaderState

# These give the same result however their operands are grouped, and have no sweep in the IR.
_ASSOCIATIVE = (np.maximum, np.minimum, np.fmax, np.fmin, np.logaddexp, np.logaddexp2)


@builtin("numpy.ufunc.at")
def _at(state: ReaderState, ufunc: Any, a: Object, indices: Object, b: Object = None, /) -> None:
    if ufunc.signature or ufunc.nout > 1 or ufunc.nin != 1 + (b is not None):
        problem = "`at` needs an elementwise ufunc with one result, and all of its operands"
        state.dead_end(problem, TypeError if ufunc.signature else ValueError)
    target = arrays.target_of(state, a, "the first argument of `at`")
    if target.read_only:  # only some versions of NumPy raise
        state.fail("this array is read-only; take a `.copy()`")
    part, held = indexing.place(state, target, indices), state.dtype(target)
    others = [] if b is None else [arrays.atom_of(state, b)]
    if any(len(each.shape) > len(part.shape) for each in others):
        state.dead_end("the operand of `at` has more axes than what it indexes", ValueError)
    if ufunc is np.add and (held.is_float or (held.is_integer and not others[0].dtype.is_float)):
        indexing.add(state, part, state.numeric(b))
        return
    others = [notation.stretch_computed_ones(state.context, each, part.shape) for each in others]
    for each in others:
        notation.require_stretches(state.context, each.shape, part.shape)

    def visit(at: Shape) -> None:
        if len(at) < len(part.shape):
            key = (state.builder.location, len(at))
            loops.repeat(state, key, part.shape[len(at)], lambda index: visit((*at, index)))
            return
        place = part.locate(state, at)
        rest = (state.builder.index(it, notation.stretched(it.shape, at)) for it in others)
        found = state.call(ufunc, *map(Number, (state.store.part(target.cell, place), *rest)))
        converted = arrays.atom_of(state, arrays.copied(state, found, held.numpy))
        state.store.update(target.cell, place, [False] * len(place), converted)

    visit(())


# In newer versions of NumPy, `outer` lets a Python number adapt to the other operand's dtype.
_NUMBERS_ADAPT = np.add.outer(np.ones(1, np.float32), 1.0).dtype == np.float32


@builtin("numpy.ufunc.outer")
def _outer(state: ReaderState, ufunc: Any, a: Object, b: Object, /, **options: Object) -> Object:
    if ufunc.signature or ufunc.nin != 2:
        problem = "`outer` needs an elementwise ufunc of two operands"
        state.dead_end(problem, TypeError if ufunc.signature else ValueError)
    operands = state.call(_crossed, a, b)
    assert isinstance(operands, tuple)
    return state.call(ufunc, *operands, **options)


def _crossed(a: Any, b: Any) -> Any:
    if _NUMBERS_ADAPT and (np.ndim(a) == 0 or np.ndim(b) == 0):
        return a, b
    return np.reshape(a, np.shape(a) + (1,) * np.ndim(b)), np.asarray(b)


@written("numpy.ufunc.reduce")
def _reduce(
    ufunc: Any,
    array: Any,
    /,
    axis: Any = 0,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = ...,
    where: Any = True,
) -> Any:
    a = np.asarray(array)
    chosen = reductions.axes_of(a, axis)
    kind = intrinsics.dtype_of_method(ufunc, "reduce", a, axis=chosen, dtype=dtype)
    a, options = np.asarray(a, kind), {"keepdims": keepdims, "where": where}
    if ufunc is np.add or ufunc is np.multiply:
        whole: Any = np.sum if ufunc is np.add else np.prod
        return whole(a, chosen, kind, initial=initial, **options)
    if ufunc is np.maximum or ufunc is np.minimum:
        whole = np.max if ufunc is np.maximum else np.min
        return whole(a, chosen, initial=initial, **options)
    if initial is ... and (ufunc is np.logical_and or ufunc is np.logical_or):
        whole = np.all if ufunc is np.logical_and else np.any
        return whole(a, chosen, **options)
    initial = ufunc.identity if initial is ... else initial
    if initial is None and intrinsics.is_masked(where):
        raise ValueError("a reduction with `where` needs `initial`, or a ufunc with an identity")
    if ufunc is np.logaddexp and initial is not None:
        found = _log_of_sum(reductions.after_start(a, chosen, initial, where, -math.inf))
    elif ufunc is np.fmax or ufunc is np.fmin:
        rows = intrinsics.gathered(a, chosen)
        if initial is not None:
            rows = reductions.after_start(a, chosen, initial, where, initial)
        found = reductions.extreme_of_numbers(ufunc is np.fmax, rows)
    else:
        found = _folded(ufunc, a, chosen, initial, where)
    return np.expand_dims(found, chosen) if keepdims else found


def _log_of_sum(rows: Any) -> Any:
    top = intrinsics.stop_gradient(np.max(rows, 0))
    shift = np.where(np.isfinite(top), top, 0)
    # The largest terms are 1. Sum them separately, or the small terms would be lost in rounding.
    ones = np.asarray(rows == shift, rows.dtype)
    return shift + np.log1p(np.sum(np.exp(rows - shift) - ones, 0) + (np.sum(ones, 0) - 1))


def _folded(ufunc: Any, a: Any, chosen: Any, initial: Any, where: Any) -> Any:
    """Apply the ufunc to one row after another."""
    rows = intrinsics.gathered(a, chosen)
    if initial is None:
        if len(rows) == 0:
            raise ValueError("this ufunc has no identity, so it cannot reduce an empty array")
        total, rows = rows[0].copy(), rows[1:]
    else:
        total = np.full(rows.shape[1:], reductions.start_of(initial, a.dtype))
    if not intrinsics.is_masked(where):
        for row in rows:
            total = ufunc(total, row).astype(a.dtype)
        return total
    for row, kept in zip(rows, intrinsics.gathered(reductions.kept(a, where), chosen), strict=True):
        total = np.where(kept, ufunc(total, row, where=kept).astype(a.dtype), total)
    return total


@written("numpy.ufunc.accumulate")
def _accumulate(ufunc: Any, array: Any, /, axis: Any = 0, dtype: Any = None) -> Any:
    a = np.asarray(array)
    axis = _only_axis(a, axis)
    kind = intrinsics.dtype_of_method(ufunc, "accumulate", a, dtype=dtype)
    a = np.asarray(a, kind)
    if ufunc is np.add or ufunc is np.logical_or:
        return np.cumsum(a, axis, kind)
    if ufunc is np.multiply or ufunc is np.logical_and:
        return np.cumprod(a, axis, kind)
    running = _running_in_blocks if ufunc in _ASSOCIATIVE else _running
    return np.moveaxis(running(ufunc, np.moveaxis(a, axis, 0)), 0, axis)


def _only_axis(a: Any, axis: Any) -> Any:
    chosen = reductions.axes_of(a, axis)
    if a.ndim == 0:
        raise TypeError("`accumulate` and `reduceat` need an array with at least one axis")
    if len(chosen) != 1:
        raise ValueError("`accumulate` and `reduceat` take one axis")
    return chosen[0]


def _running(ufunc: Any, rows: Any) -> Any:
    found = rows.copy()
    for k in range(1, len(rows)):
        found[k] = ufunc(found[k - 1], rows[k]).astype(rows.dtype)
    return found


def _running_in_blocks(ufunc: Any, rows: Any) -> Any:
    """Run through all the blocks side by side, and then through their totals.

    That is twice the work, but takes few enough steps for the back ends that run on whole arrays.
    """
    width, last = int(math.sqrt(len(rows))) + 1, len(rows) - 1
    if last < 0:
        return rows.copy()
    within = _running(
        ufunc, rows[np.minimum(np.arange(width)[:, None] + width * np.arange(width), last)]
    )
    totals, steps = _running(ufunc, within[-1]), np.arange(len(rows))
    own, before = within[steps % width, steps // width], totals[np.maximum(steps // width - 1, 0)]
    return np.where(on_axis(steps < width, 0, rows.ndim), own, ufunc(before, own))


@written("numpy.ufunc.reduceat")
def _reduceat(ufunc: Any, array: Any, /, indices: Any, axis: Any = 0, dtype: Any = None) -> Any:
    a, starts = np.asarray(array), intrinsics.integers(indices)
    if starts.ndim != 1:
        raise ValueError("the indices of `reduceat` must be a vector")
    axis = _only_axis(a, axis)
    kind = intrinsics.dtype_of_method(ufunc, "reduceat", a, indices=(0,), dtype=dtype)
    rows = np.moveaxis(np.asarray(a, kind), axis, 0)
    if intrinsics.holds_anywhere((starts < 0) | (starts >= len(rows))):
        raise IndexError("an index of `reduceat` is out of bounds")
    steps = np.arange(len(starts))
    following = starts[np.minimum(steps + 1, len(starts) - 1)]
    # Each part starts as its first row. The other rows of all the parts are laid end to end.
    counts = np.maximum(np.where(steps + 1 < len(starts), following, len(rows)) - starts - 1, 0)
    parts = np.repeat(steps, counts)
    picks = np.arange(len(parts)) + (starts + 1 + counts - np.cumsum(counts))[parts]
    found = rows[starts]
    ufunc.at(found, parts, rows[picks])
    return np.moveaxis(found, 0, axis)
