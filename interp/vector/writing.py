"""Vectorise the adds to an accumulator, which come from many lanes at once.

First the lanes that the indices do not mention are summed away. What is left is added as a whole
array or a slice if the indices are affine, and scattered only if they are not.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from chad.interp.vector.contraction import total
from chad.interp.vector.graph import Pattern
from chad.interp.vector.lanes import (
    Affine,
    Axis,
    Lanes,
    Scalar,
    Value,
    lanes_of,
    sizes,
    union,
    volume,
)
from chad.interp.vector.reading import SHORT_ROW, flat_index, positions_in, read
from chad.interp.vector.runs import is_alone, runs_of
from chad.lang.frozen import frozen
from chad.lang.ir import BOOL, DType

_LONGEST_ONE_HOT = 32
_MOST_SHIFTS = 64


@dataclass
class Accumulator:
    """An accumulator of the IR while it is vectorised. Each add replaces `total`."""

    dtype: DType
    dimensions: tuple[Axis, ...]
    lanes: tuple[Axis, ...]  # the loops around its `Open`; each iteration has its own total
    masks: int  # the number of masks in force at its `Open`
    total: Value | None = None  # None means zero, or whatever `carried` gives if that is set
    # Set inside a `repeat`. It makes the total a state of that loop, with its axes in the order
    # that suits the first add.
    carried: Callable[[Sequence[Axis]], Value] | None = None

    def current(self, order: Sequence[Axis]) -> Value | None:
        """Return the total so far, or None if it is still zero."""
        if self.total is None and self.carried:
            self.total = self.carried(order)
        return self.total

    def result(self, lanes: Lanes) -> Value:
        return replace(self.total or lanes.number(0, self.dtype), dimensions=self.dimensions)


@frozen
class Write:
    """One write to an accumulator, with the loops and the masks that it happens under."""

    lanes: Lanes
    target: Accumulator
    inner: Sequence[Axis]  # the loops between the `Open` and the add
    masks: Sequence[Value]
    columns_first: bool
    in_bounds: bool  # True if the indices are in bounds even in dead lanes

    def add(self, indices: Mapping[Axis, Scalar], value: Value) -> None:
        """Add a value at `indices`. The value shares each axis of the target that has no index."""
        ways = (self._add_as_runs, self._add_as_window, self._add_as_shifts)
        if not volume(indices) or any(way(indices, value) for way in ways):
            return
        lanes, masks = self.lanes, list(self.masks)
        indices = {axis: lanes.clamped(index, axis.size) for axis, index in indices.items()}
        for axis, index in list(indices.items()):
            fixed = lanes_of(index).isdisjoint(self.inner)
            short = axis.size <= _LONGEST_ONE_HOT or lanes.is_split(lanes_of(index))
            if fixed and not self._is_slice(index) and short:
                masks.append(lanes.apply("equal", Affine(0, {axis: 1}), indices.pop(axis)))
        varying = [lanes_of(index) for index in indices.values()]
        sliced = {
            axis: index
            for axis, index in indices.items()
            if isinstance(index, Affine)
            and self._is_slice(index, axis)
            and sum(bool(each & index.lanes().keys()) for each in varying) <= 1
        }
        mentioned = set[Axis]().union(*varying)
        value = total(lanes, value, [lane for lane in self.inner if lane not in mentioned], masks)
        whole = {axis: lane for axis, index in sliced.items() if (lane := _covering(axis, index))}
        value = value.renamed({lane: axis for axis, lane in whole.items()})
        rest = {axis: index for axis, index in indices.items() if axis not in whole}
        if not rest:
            self.add_whole(value)
        elif len(sliced) == len(indices):
            self.update({axis: sliced[axis] for axis in rest}, value, adds=True)
        else:
            self._scatter(rest, value)

    def _is_slice(self, index: Scalar, axis: Axis | None = None) -> bool:
        """Tell whether an index picks a plain slice: it is affine in at most one inner lane."""
        if (
            not isinstance(index, Affine)
            or len(index.lanes()) > 1
            or not lanes_of(index) <= set(self.inner)
        ):
            return False
        return not (axis and index.moving().terms) or index.is_below(axis.size)

    def _add_as_runs(self, indices: Mapping[Axis, Scalar], value: Value) -> bool:
        """Add at an index such as `(i + 1) % n` as one slice for each of its runs.

        Return False, and add nothing, if no index has runs.
        """
        for axis, index in indices.items():
            runs = runs_of(index, axis.size)
            if not (runs and runs[0].whole in self.inner and is_alone(axis, indices)):
                continue
            for run in runs:
                at = {run.whole: Affine(run.first, {run.lane: 1})}
                narrower = replace(
                    self,
                    inner=[run.lane if each is run.whole else each for each in self.inner],
                    masks=[read(self.lanes, mask, at, False) for mask in self.masks],
                )
                narrower.add({**indices, axis: run.index}, _at_position(self.lanes, value, at))
            return True
        return False

    def _add_as_window(self, indices: Mapping[Axis, Scalar], value: Value) -> bool:
        """Turn `d_x[i + a] += scale(g[i], w[a])` into `d_x[p] += scale(g[p - a], w[a])`.

        With zeros around `g`, that is a convolution. Return False, and add nothing, if the add has
        another form, or if shifts would do better.
        """
        inner, starts, places, taps = list(self.inner), dict(indices), {}, set[Axis]()
        for axis, index in indices.items():
            if not (isinstance(index, Affine) and len(steps := index.lanes()) == 2):
                continue
            short, long = sorted(steps, key=lambda lane: lane.size)
            reach = steps[short] * (short.size - 1)
            if not (
                steps[long] == 1
                and abs(reach) <= long.size
                and {short, long} <= set(inner)
                and is_alone(axis, indices)
                and not any(long in mask.axes for mask in self.masks)
            ):
                return False
            wider = inner[inner.index(long)] = replace(long, size=long.size + abs(reach))
            places[long] = Affine(min(reach, 0), {wider: 1, short: -steps[short]})
            starts[axis] = index.plus(places[long]).plus(Affine(0, {long: -1}))
            taps.add(short)
        lanes, channels = self.lanes, set(self.inner).difference(*map(lanes_of, indices.values()))
        is_filter = lanes.fuses and volume(channels) <= SHORT_ROW
        is_large = volume({*value.axes} - channels) > lanes.most_windows
        pays = taps and (is_filter or is_large or volume(taps) > _MOST_SHIFTS)
        if not (pays and (moved := _zero_outside(lanes, value, places, taps))):
            return False
        replace(self, inner=inner).add(starts, moved)
        return True

    def _add_as_shifts(self, indices: Mapping[Axis, Scalar], value: Value) -> bool:
        """Add to a window, such as `d_image[i + a]`, as one slice for each value of the short `a`.

        Return False, and add nothing, if the indices are no such window.
        """
        windows = [
            index.lanes()
            for index in indices.values()
            if isinstance(index, Affine) and len(index.lanes()) > 1
        ]
        short = [min(each, key=lambda lane: lane.size) for each in windows]
        affine = {axis: index for axis, index in indices.items() if isinstance(index, Affine)}
        if (
            not short
            or volume(short) > _MOST_SHIFTS
            or len(affine) < len(indices)
            or short[0] not in self.inner
        ):
            return False
        mentioned = set[Axis]().union(*map(lanes_of, indices.values()))
        if self.lanes.fuses and (summed := [each for each in self.inner if each not in mentioned]):
            # One product for all the shifts, whose slices then fuse into one sum.
            rest = replace(self, inner=[k for k in self.inner if k in mentioned], masks=[])
            rest.add(indices, total(self.lanes, value, summed, self.masks))
            return True
        lane = short[0]
        for position in range(lane.size):
            fixed = {lane: Affine(position)}
            shifted = {
                axis: index.plus(Affine(position, {lane: -1}).times(index.terms.get(lane, 0)))
                for axis, index in affine.items()
            }
            masks = [read(self.lanes, mask, fixed, False) for mask in self.masks]
            narrower = replace(
                self, inner=[each for each in self.inner if each is not lane], masks=masks
            )
            narrower.add(shifted, _at_position(self.lanes, value, fixed))
        return True

    def add_whole(self, value: Value) -> None:
        """Add a value to the whole accumulator."""
        before = self.target.current(value.axes)
        self.target.total = self.lanes.apply("add", before, value) if before else value

    def _base(self, order: Sequence[Axis]) -> tuple[Value, list[Axis]]:
        """Return the total so far, and all the axes that it must have after this write."""
        base = self.target.current(order) or self.lanes.number(0, self.target.dtype)
        return base, list(dict.fromkeys([*base.axes, *order, *self.target.dimensions]))

    def update(self, indices: Mapping[Axis, Affine], value: Value, adds: bool) -> None:
        """Add the value to the slice that affine indices pick, or set that slice unless `adds`."""
        lanes, parts, offsets = self.lanes, {}, {}
        for axis, index in indices.items():
            lane, step = next(iter(index.lanes().items()), (Axis(1), 1))
            start, first, last = index.constant, 0, lane.size - 1
            if index.moving().terms:
                offsets[axis] = lanes.value(index.moving()).node
            else:  # leave out the lanes that fall outside, which are dead or have failed
                low, high = (
                    (-start, axis.size - 1 - start) if step > 0 else (start - axis.size + 1, start)
                )
                first, last = max(first, -(-low // abs(step))), min(last, high // abs(step))
            if first > last:
                return
            part = Axis(last - first + 1)
            value = lanes.sliced(value, lane, part, first)
            parts[axis] = (start + first * step, part, step)
        owners = {part: axis for axis, (_, part, _) in parts.items()}
        wanted = [owners.get(axis, axis) for axis in value.axes]
        base, order = self._base([*(axis for axis in indices if axis not in wanted), *wanted])
        # Follow the value's layout if that has every axis, and else the array's own.
        if not any(set(self.target.dimensions) <= set(each) for each in (base.axes, wanted)):
            order.sort(
                key=lambda axis: (
                    axis not in self.target.lanes and self.target.dimensions.index(axis) + 1
                )
            )
        placed = [parts.get(axis, (0, axis, 1)) for axis in order]
        moving = [axis for axis in order if axis in offsets]
        arguments = [
            lanes.spread(base, order),
            lanes.aligned(value, [part for _, part, _ in placed]) if value.axes else value.node,
            *map(offsets.__getitem__, moving),
        ]
        attributes = (
            tuple((start, part.size, step) for start, part, step in placed),
            tuple(map(order.index, moving)),
            adds,
        )
        self.target.total = lanes.emit("update", arguments, attributes, order)

    def _scatter(self, indices: Mapping[Axis, Scalar], value: Value) -> None:
        """Add the value at any indices, as a scatter into the rows or columns of a matrix."""
        lanes, target = self.lanes, self.target
        varying = union(lanes.value(index) for index in indices.values())
        picked = [
            axis
            for axis in (*target.lanes, *target.dimensions)
            if axis in indices or axis in varying
        ]
        if not volume(picked):
            return
        flat = flat_index(lanes, indices, picked)
        if not self.in_bounds:
            flat = lanes.apply(
                "min", lanes.apply("max", flat, Affine(0)), Affine(volume(picked) - 1)
            )
        present = [
            *target.dimensions,
            *value.axes,
            *(target.total.axes if target.total else ()),
            *(target.lanes if target.carried else ()),
        ]
        rest = [
            axis
            for axis in (*target.lanes, *target.dimensions)
            if axis in present and axis not in picked
        ]
        last = self.columns_first and (
            volume(rest) <= SHORT_ROW or 16 * volume(rest) <= flat.node.size
        )

        def arranged(chosen: Sequence[Axis]) -> tuple[list[Axis], list[int]]:
            groups = (rest, chosen) if last else (chosen, rest)
            return [*groups[0], *groups[1]], [volume(each) for each in groups]

        (order, matrix), (term_order, term_matrix) = arranged(picked), arranged(flat.axes)
        before = self._base(order)[0]
        if (
            before.node.depth
            and list(before.axes) != order
            and 4 * volume(term_order) < before.node.size
        ):
            # Rearranging the total at every step of a loop would cost more than the adds.
            put(lanes, target, indices, value, lanes.number(True, BOOL), adds=True)
            return
        base = lanes.reshaped(lanes.spread(before, order), matrix)
        terms = lanes.reshaped(lanes.spread(value, term_order), term_matrix)
        positions = lanes.reshaped(flat.node, [flat.node.size])
        if positions.op == "constant":
            unique = len(np.unique(positions.value)) == positions.size
        else:  # the positions are distinct if each lane writes to its own row
            unique = self.in_bounds and set(flat.axes) <= set(target.lanes)
        pattern = Pattern(lanes.graph.rises(positions), unique)
        scattered = lanes.graph.emit("scatter", [base, positions, terms], (last, pattern), matrix)
        target.total = Value(lanes.reshaped(scattered, sizes(order)), tuple(order))


def put(
    lanes: Lanes,
    target: Accumulator,
    indices: Mapping[Axis, Scalar],
    value: Value,
    mask: Value,
    adds: bool,
) -> None:
    """Set, or add to, the elements at `indices` where the mask holds and they are in bounds."""
    varying = union([value, mask, *map(lanes.value, indices.values())])
    array = target.result(lanes)
    new = [lane for lane in target.lanes if lane in varying and lane not in array.axes]
    axes = list(dict.fromkeys([*new, *array.axes, *array.dimensions]))
    order = list(dict.fromkeys([*varying, *(axis for axis in axes if axis not in indices)]))
    arguments = [
        lanes.spread(array, axes),
        *(lanes.aligned(each, order) for each in (value, mask)),
        *positions_in(lanes, axes, indices, order),
    ]
    target.total = lanes.emit("put", arguments, (adds,), axes)


def _covering(axis: Axis, index: Affine) -> Axis | None:
    """Return the lane that the index runs over, if it covers exactly this axis, or else None."""
    lane = next(iter(index.terms), None)
    return (
        lane
        if lane and lane.size == axis.size and not lane.counter and index == Affine(0, {lane: 1})
        else None
    )


def _at_position(lanes: Lanes, value: Value, fixed: Mapping[Axis, Scalar]) -> Value:
    """Read a value at fixed positions. For an inflated product, read only its factors there."""
    primitive, operands = lanes.made_from(value)
    if value.node not in lanes.inflated or primitive != "multiply":
        return read(lanes, value, fixed, False)
    risky = value.node in lanes.graph.risky
    return lanes.apply(
        "scale" if risky else primitive, *(_at_position(lanes, each, fixed) for each in operands)
    )


def _zero_outside(
    lanes: Lanes, value: Value, places: Mapping[Axis, Affine], taps: set[Axis]
) -> Value | None:
    """Read a product of `scale`s at `places`, with zeros outside it. Return None for anything else.

    One factor must have all those axes, and none of the `taps`. Only that one is padded.
    """
    if not places.keys() <= set(value.axes):
        return None
    if taps.isdisjoint(value.axes):
        inside = {}
        for axis, index in places.items():
            low, high = index.extent()
            value, longer = lanes.padded(value, axis, -low, high + 1 - axis.size)
            inside[longer] = index.plus(Affine(-low))
        return read(lanes, value, inside, False)
    primitive, operands = lanes.made_from(value)
    if primitive == "multiply" and value.node in lanes.graph.risky:
        primitive = "scale"
    own = [each for each in operands if not places.keys().isdisjoint(each.axes)]
    if primitive not in ("scale", "negative") or len(own) != 1:
        return None
    moved = _zero_outside(lanes, own[0], places, taps)
    return moved and lanes.apply(primitive, moved, *(k for k in operands if k is not own[0]))
