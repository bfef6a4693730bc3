"""Views of arrays: what integers, slices and transposes give. A view shares its array's cell."""

from __future__ import annotations

import operator
from collections.abc import Sequence

from chad.lang import ir
from chad.lang.ir import BOOL, I64, ONE, ZERO, Atom, Const
from chad.lang.python.values import doubts
from chad.lang.python.values.decisions import AssertBounds
from chad.lang.python.values.objects import (
    Array,
    Axis,
    Object,
    Rows,
    number,
    whole_axes,
)
from chad.lang.python.values.state import ReaderState
from chad.lang.python.values.unused_values import Subscript

_FARTHEST = 1 << 61  # no axis is this long, and sums of such numbers still fit 64 bits


def wrapped(state: ReaderState, index: Atom, size: Atom) -> Atom:
    """Return the position for an index, which counts from the end if it is negative."""
    builder = state.builder
    behind = builder.apply("less", index, ZERO)
    if behind is ir.FALSE:
        return index
    return builder.apply("where", behind, builder.apply("add", index, builder.length(size)), index)


def checked(state: ReaderState, array: Array, axis: int, index: Atom) -> Atom:
    """Assert that an index is within its axis, unless the IR's own check will do.

    That check is against the memory, so it is not enough for a part of an axis. It is also lost
    with a value that is not used; see `unused_values`.
    """
    builder, size = state.builder, array.shape[axis]
    sizes = state.store.held(array.cell).shape
    whole = any(
        each == Axis(ZERO, axis) and size is own
        for each, own in zip(array.axes, sizes, strict=True)
    )
    if builder.within([index], (size,), here=True):
        return index
    is_handled = any(issubclass(IndexError, each) for each in state.handled)
    is_handled |= state.host.keeps_order and state.host.is_at_top  # no later effect may happen
    if whole and not is_handled and AssertBounds(builder.location) not in state.decisions:
        state.store.subscripts.append(Subscript(builder.location, index, size))
    else:
        inside = builder.is_within(index, size)
        builder.require(
            inside,
            "index out of bounds",
            "{} on an axis of size {}",
            (index, builder.length(size)),
            raises=IndexError,
        )
    return index


def span(state: ReaderState, part: slice, size: Atom) -> tuple[Atom, Atom, Atom]:
    """Return the start, step and length of a slice, which is cut to fit as in Python."""
    builder, apply = state.builder, state.builder.apply
    step = 1 if part.step is None else state.known(_limited(part.step), "the step of a slice")
    step = max(-_FARTHEST, min(step, _FARTHEST))
    if not step:
        state.dead_end("the step of a slice cannot be zero", ValueError)
    if (part.start, part.stop, step) == (None, None, 1):
        return ZERO, ONE, size
    length, lowest = builder.length(size), ir.constant(0 if step > 0 else -1)
    highest = apply("add", length, lowest)

    def end(given: Object, is_low: bool) -> Atom:
        """Return one end. It is cut on one side only, since crossed ends give an empty slice."""
        if given is None:
            return lowest if is_low else highest
        index = state.integer(_limited(given), "the end of a slice")
        if (
            size in state.long_axes
            and isinstance(index, Const)
            and (is_low, index.value) in _NEAR_ENDS
        ):
            builder.require(
                apply("less_equal", ir.constant(abs(index.value)), size), "this axis is too short"
            )
        index = wrapped(state, index, size)
        return apply("max", index, lowest) if is_low else apply("min", index, highest)

    start, stop = end(part.start, step > 0), end(part.stop, step < 0)
    distance = apply("subtract", *((stop, start) if step > 0 else (start, stop)))
    count = apply(
        "floor_divide", apply("add", distance, ir.constant(abs(step) - 1)), ir.constant(abs(step))
    )
    if part.start is not None and part.stop is not None:
        ends = (state.integer(_limited(each), "an end") for each in (part.stop, part.start))
        if operator.sub(*map(builder.ranges.polynomial, ends)).constant == (1 if step > 0 else -1):
            count = apply("min", count, ONE)  # so that `x[i : i + 1]` is known to broadcast
    return start, ir.constant(step), count


def _limited(given: Object) -> Object:
    """Replace a huge number in a slice by one that selects the same, and cannot overflow."""
    return max(-_FARTHEST, min(given, _FARTHEST)) if type(given) is int else given


_NEAR_ENDS = {(False, 1), (False, 2), (True, -1), (True, -2)}  # so that `x[:1]` has a size of 1


def viewed(state: ReaderState, array: Array, moves: Sequence[Axis], shape: Sequence[Atom]) -> Array:
    """Return a view of a view. `moves` say where the new one lies along each axis of the old."""
    apply, axes = state.builder.apply, []
    for each in array.axes:
        if each.own is not None:
            move = moves[each.own]
            start = apply("add", each.start, apply("multiply", each.step, move.start))
            each = (
                Axis(start)
                if move.own is None
                else Axis(start, move.own, apply("multiply", each.step, move.step))
            )
        axes.append(each)
    depth = sum(move.own is not None for move in moves[: array.lists])
    weak = array.weak and array.lists == len(array.shape)
    return Array(array.cell, tuple(shape), tuple(axes), depth, weak, read_only=array.read_only)


def value_of(state: ReaderState, view: Array) -> Object:
    """Return the view itself, or its one element if it has no axes."""
    if view.shape:
        return view
    atom = state.elements(view)
    return number(atom, view.weak and atom.dtype in (ir.F64, I64, BOOL))


def row_view(state: ReaderState, array: Array, indices: Sequence[Atom]) -> Array:
    moves = [Axis(checked(state, array, axis, each)) for axis, each in enumerate(indices)]
    rest = array.shape[len(indices) :]
    return viewed(state, array, [*moves, *whole_axes(len(rest))], rest)


def picked(state: ReaderState, array: Array, indices: Sequence[Atom]) -> Object:
    """Return `array[i, j, ...]` for indices that are not negative."""
    return value_of(state, row_view(state, array, indices))


def transposed(state: ReaderState, array: Array, order: Sequence[int]) -> Array:
    moves = [Axis(ZERO, order.index(axis)) for axis in range(len(order))]
    return viewed(state, array, moves, [array.shape[axis] for axis in order])


def rows_of(state: ReaderState, array: Array) -> Rows:
    """Return the items that a loop over an array visits."""

    def row(index: Atom) -> Object:
        item = picked(state, array, [index])
        return doubts.given(state, item, doubts.for_item(array, item))

    return Rows(array.shape[0], row, array)
