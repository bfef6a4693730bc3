"""Vectorise an `Update`.

It becomes the write of a slice if it is at one place in every lane. Otherwise it becomes a scatter
that sets elements.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from chad.interp.vector.lanes import Affine, Axis, Scalar, Value, volume
from chad.interp.vector.writing import Accumulator, Write, put
from chad.lang import ir
from chad.lang.ir import Statement

if TYPE_CHECKING:
    from chad.interp.vector.vectorise import Vectoriser


def lower(vectoriser: Vectoriser, statement: Statement, op: ir.Update) -> Sequence[Scalar]:
    lanes, array, given = vectoriser.lanes, vectoriser.value(op.array), vectoriser.value(op.value)
    starts = [vectoriser.get(each) for each in op.indices]
    single = [k for k, span in enumerate(op.spans) if not span]
    vectoriser.check_indices(
        statement, [starts[k] for k in single], [op.array.shape[k] for k in single]
    )
    slices = [replace(axis) for axis in given.dimensions[: sum(op.spans)]]
    if not (volume(array.dimensions) and volume(slices)):
        return [array]
    value = lanes.fitted(given, (*slices, *array.dimensions[len(starts) :]))
    masks = vectoriser.masks[vectoriser.kept_from(statement.results[0]) :]

    indices: dict[Axis, Scalar] = {}
    along = iter(zip(slices, op.value.shape, strict=False))
    for axis, start, span in zip(array.dimensions, starts, op.spans, strict=False):
        offset, room, padded = Affine(0), axis.size, False
        if span:
            lane, length = next(along)
            offset, room = Affine(0, {lane: 1}), axis.size - lane.size + 1
            masks.append(vectoriser.within(offset, vectoriser.get(length)))
            padded = masks[-1].known() is not True
        # A padded slice may stick out of the array. Then its start must not be clamped, since that
        # would move its live part.
        inside = start if padded or room < 1 else lanes.clamped(start, room)
        indices[axis] = vectoriser.apply("add", inside, offset)
    mask = lanes.all_of(masks)

    boxes = {axis: index for axis, index in indices.items() if isinstance(index, Affine)}
    target = Accumulator(
        array.dtype, array.dimensions, tuple(lanes.open), 0, Value(array.node, array.axes)
    )
    if len(boxes) == len(indices) and all(_fits(*each, slices) for each in boxes.items()):
        value = lanes.apply("where", mask, value, vectoriser.read(array, boxes))
        Write(lanes, target, [], [], False, True).update(boxes, value, adds=False)
    else:
        put(lanes, target, indices, value, mask, adds=False)
    return [target.result(lanes)]


def _fits(axis: Axis, index: Affine, slices: Sequence[Axis]) -> bool:
    """Tell whether an index is always in bounds, and varies only along the update's own slices."""
    return index.is_below(axis.size) and all(lane in slices for lane in index.lanes())
