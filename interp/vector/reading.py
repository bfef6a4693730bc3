"""Vectorise the read of an array: as a view if its indices are affine, and else as a gather.

No read here can go outside its array. A lane that is dead, or has failed its bounds check, gets
some element or a zero.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from chad.interp.vector.graph import Node
from chad.interp.vector.lanes import (
    Affine,
    Axis,
    Lanes,
    Scalar,
    Value,
    lanes_of,
    natural_order,
    union,
    volume,
)
from chad.interp.vector.runs import is_alone, runs_of

SHORT_ROW = 4


def read(lanes: Lanes, value: Value, indices: Mapping[Axis, Scalar], columns_first: bool) -> Value:
    """Read a value at an index for each of some axes. The indices may vary between lanes.

    `columns_first` asks for short rows to be gathered one column at a time.
    """
    indices = {axis: index for axis, index in indices.items() if axis in value.axes}
    if not volume(indices):
        return lanes.number(0, value.dtype)
    fixed = {axis: lanes.value(at).node for axis, at in indices.items() if not lanes_of(at)}
    if fixed:
        places = tuple(k for k, axis in enumerate(value.axes) if axis in fixed)
        rest = [axis for axis in value.axes if axis not in fixed]
        arguments = [value.node, *(fixed[value.axes[k]] for k in places)]
        value = lanes.emit("row" if rest else "item", arguments, (places,), rest)
    gathered: dict[Axis, Value] = {}
    for axis, index in indices.items():
        if axis in fixed:
            continue
        viewed = _view(lanes, value, axis, index) if isinstance(index, Affine) else None
        if not viewed and lanes.fuses and is_alone(axis, indices):
            viewed = _joined(lanes, value, axis, index)
        if viewed:
            value = viewed
        else:
            gathered[axis] = lanes.value(index)
    return (
        _gather(lanes, value, gathered, columns_first)
        if gathered
        else Value(value.node, value.axes)
    )


def _view(lanes: Lanes, value: Value, axis: Axis, index: Affine) -> Value | None:
    """Read one axis at an affine index as a view, or return None if that takes too much padding."""
    low, high = index.extent()
    before, after = max(-low, 0), max(high + 1 - axis.size, 0)
    if before + after > 2 * axis.size + volume(index.lanes()):
        return None
    if (before or after) and value.node.depth and axis.size > 4 * volume(index.lanes()):
        return None  # it would be padded at every step of a loop
    if before or after:  # as in a stencil, where a branch masks the lanes that fall outside
        value, axis = lanes.padded(value, axis, before, after)
    start, steps, moving = index.constant + before, index.lanes(), index.moving()
    offset = lanes.value(moving).node if moving.terms else None
    copies = {
        replace(lane): step for lane, step in sorted(steps.items(), key=lambda term: -abs(term[1]))
    }
    originals = dict(zip(copies, sorted(steps, key=lambda lane: -abs(steps[lane])), strict=True))
    if len(copies) == 1:
        ((lane, step),) = copies.items()
        value = lanes.sliced(value, axis, lane, start, step, offset)
    else:
        low, high = Affine(0, copies).extent()
        span = replace(axis, size=high - low + 1)
        value = _window(
            lanes, lanes.sliced(value, axis, span, start + low, 1, offset), span, -low, copies
        )
    for copy, lane in originals.items():
        value = (
            _diagonal(lanes, value, copy, lane)
            if lane in value.axes
            else value.renamed({copy: lane})
        )
    return value


def _joined(lanes: Lanes, value: Value, axis: Axis, index: Scalar) -> Value | None:
    """Read one axis as a few slices side by side, or return None if the index has no such runs."""
    runs = runs_of(index, axis.size)
    if not runs or runs[0].whole in value.axes:
        return None
    order = value.renamed({axis: runs[0].whole}).axes
    joined = lanes.number(0, value.dtype)
    for run in runs:
        part = lanes.sliced(
            value, axis, run.lane if run.step else Axis(1), run.start, run.step or 1
        )
        parts = tuple(
            (run.first, run.lane.size, 1) if each is run.whole else (0, each.size, 1)
            for each in order
        )
        joined = lanes.emit(
            "update", [lanes.spread(joined, order), part.node], (parts, (), False), order
        )
    return joined


def _window(lanes: Lanes, value: Value, axis: Axis, start: int, steps: dict[Axis, int]) -> Value:
    """Replace one axis with several, which step along it from `start` and may overlap."""
    place = value.axes.index(axis)
    axes = (*value.axes[:place], *steps, *value.axes[place + 1 :])
    order = list(steps)
    # An index such as `i * m + j` has no overlaps or gaps, and needs only a reshape.
    if all(steps[lane] == volume(order[k + 1 :]) for k, lane in enumerate(order)):
        return Value(lanes.reshaped(value.node, [each.size for each in axes]), axes)
    return lanes.emit("window", [value.node], (place, start, tuple(steps.values())), axes)


def _diagonal(lanes: Lanes, value: Value, copy: Axis, lane: Axis) -> Value:
    """Merge two axes into `lane`, by keeping the elements whose two indices are equal."""
    others = [axis for axis in value.axes if axis not in (copy, lane)]
    return lanes.emit(
        "diagonal", [value.node], (value.axes.index(lane), value.axes.index(copy)), [*others, lane]
    )


def flat_index(lanes: Lanes, indices: Mapping[Axis, Scalar], order: Sequence[Axis]) -> Value:
    """Return one index into the axes `order`, flattened.

    An axis that has no entry in `indices` is a lane, and is indexed by its own position.
    """
    flat: Value | None = None
    for axis in order:
        index = lanes.value(indices.get(axis) or Affine(0, {axis: 1}))
        flat = (
            lanes.apply("add", lanes.apply("multiply", flat, Affine(axis.size)), index)
            if flat
            else index
        )
    return flat or lanes.value(Affine(0))


def positions_in(
    lanes: Lanes, axes: Sequence[Axis], indices: Mapping[Axis, Scalar], order: Sequence[Axis]
) -> list[Node]:
    """Return an index for each of `axes`, aligned to `order`. See `flat_index` for the default."""
    own = (lanes.value(indices.get(axis) or Affine(0, {axis: 1})) for axis in axes)
    return [lanes.aligned(each, order) for each in own]


def _gather(lanes: Lanes, value: Value, indices: dict[Axis, Value], columns_first: bool) -> Value:
    varying = union(indices.values())
    picked = [axis for axis in value.axes if axis in indices or axis in varying]
    order = natural_order(dict.fromkeys([*varying, *(a for a in value.axes if a not in indices)]))
    (axis, index), *others = indices.items()
    if not others and set(index.axes) <= set(value.axes) and lanes.is_split(index.axes):
        # Each lane reads its own row, which a flat index would hide from the device that has it.
        rest = [each for each in value.axes if each is not axis]
        arguments = [value.node, lanes.aligned(index, value.axes)]
        return lanes.emit("along", arguments, (value.axes.index(axis),), rest)
    if value.node.depth and len(value.axes) > 1 and 4 * volume(order) < value.node.size:
        # `take` may have to copy its table, and this one is new at every step of a loop.
        positions = positions_in(lanes, value.axes, indices, order)
        return lanes.emit("pick", [value.node, *positions], (), order)
    flat = flat_index(lanes, indices, picked)
    if lanes.fuses and flat.node.depth < value.node.depth:  # then turning the index costs nothing
        flat = Value(lanes.aligned(flat, own := natural_order(flat.axes)), own)
    place = value.axes.index(picked[0])
    before, after = (
        list(value.axes[:place]),
        [axis for axis in value.axes[place:] if axis not in picked],
    )
    if columns_first and after and volume(after) <= SHORT_ROW and flat.node.size >= volume(picked):
        before, after = before + after, []
    table = lanes.aligned(value, [*before, *picked, *after])
    if table is not value.node:
        table = lanes.graph.emit("copy", [table], (), table.shape)
    table = lanes.reshaped(
        table, [*table.shape[: len(before)], volume(picked), *(axis.size for axis in after)]
    )
    return lanes.emit("take", [table, flat.node], (len(before),), [*before, *flat.axes, *after])
