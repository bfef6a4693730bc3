"""Vectorise a `Loop` as one `repeat` over whole arrays, however many `for`s are around it.

A state gets an axis only for the lanes that it depends on. So in a `for` over `jvp`s the function
runs once, beside all the tangents.

Note [Keeping]
A lane that has finished its loop, or is on the other side of a branch, must keep its state.
Choosing between the old array and the new one would cost a pass over the whole array. So where an
array is updated in place (Note [Threads] in `lang.ir.ownership`), its writes are masked instead.
`Vectoriser.keeping` maps each version of the array to the first mask that its writes obey.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from chad.interp.vector.lanes import Affine, Axis, Scalar, Value, natural_order, sizes
from chad.interp.vector.repeats import Repeat, State
from chad.interp.vector.writing import Accumulator, Write
from chad.lang import ir
from chad.lang.ir import BOOL, Statement

if TYPE_CHECKING:
    from chad.interp.vector.vectorise import Vectoriser


def lower(vectoriser: Vectoriser, statement: Statement, op: ir.Loop) -> Sequence[Scalar]:
    return _Lowering(vectoriser, statement, op).results()


class _Lowering:
    """The work of lowering one `Loop`. `count` is the most steps that any live lane takes."""

    def __init__(self, vectoriser: Vectoriser, statement: Statement, op: ir.Loop) -> None:
        self.vectoriser, self.lanes = vectoriser, vectoriser.lanes
        self.statement, self.op = statement, op
        self.stacked = statement.results[len(op.states) :]
        self.starts = [self._own_axes(vectoriser.value(each)) for each in op.starts]
        lanes, alive = self.lanes, self.lanes.all_of(vectoriser.masks)
        self.bound = vectoriser.get(op.bound) if op.bound else None
        self.capacity: int | None = None
        if self.bound is None:
            self.starts[0] = lanes.apply("logical_and", alive, self.starts[0])
            self.count, self.runs = None, lanes.reduced("any", self.starts[0])
        else:
            self.count = lanes.reduced("max", lanes.apply("where", alive, self.bound, Affine(0)))
            self.runs = lanes.apply("greater", self.count, Affine(0))
            if self.stacked or isinstance(self.bound, Affine):
                self.capacity = vectoriser.capacity(self.bound, op.bound)

    def _own_axes(self, start: Value) -> Value:
        """Move a state's first value onto new axes, which no other array shares."""
        dimensions = tuple(
            self.vectoriser.new_axis(axis.size, inner=k) for k, axis in enumerate(start.dimensions)
        )
        return replace(self.lanes.fitted(start, dimensions), dimensions=dimensions)

    def results(self) -> list[Value]:
        vectoriser, lanes = self.vectoriser, self.lanes
        if self.runs.known() is False or self.capacity == 0:
            return [*self.starts, *map(vectoriser.zeros, self.stacked)]
        outputs = []
        for result in self.stacked:
            assert self.capacity is not None
            axes = (
                vectoriser.new_axis(self.capacity, inner=-1),
                *vectoriser.axes_for(result.shape[1:]),
            )
            outputs.append(Accumulator(result.dtype, axes, (), len(vectoriser.masks)))
        added = [vectoriser.accumulators[each] for each in ir.in_order(self.statement.writes)]

        # Which lanes each state depends on is found by lowering the body until they stop growing.
        # They are remembered, since a loop around this one may be lowered several times too.
        layouts = self._layouts(self.starts)
        while True:
            repeat = Repeat(lanes, outputs + added)
            states = [
                Value(repeat.parameter(sizes(axes), start.dtype), axes, start.dimensions)
                for start, axes in zip(self.starts, layouts, strict=True)
            ]
            following = self._step(repeat, states, outputs)
            if (wider := self._layouts(following)) == layouts:
                break
            layouts = wider
            repeat.abandon()

        carried = [
            State(state.node, lanes.spread(start, state.axes), lanes.spread(end, state.axes))
            for state, start, end in zip(states, self.starts, following, strict=True)
        ]
        if self.count is None:
            goes_on = lanes.reduced("any", following[0]).node
            carried.insert(0, State(repeat.parameter((), BOOL), self.runs.node, goes_on))
        lasts = repeat.close(self.count.node if self.count else None, carried)[-len(states) :]
        return [
            *(replace(state, node=node) for state, node in zip(states, lasts, strict=True)),
            *(each.result(lanes) for each in outputs),
        ]

    def _layouts(self, values: Sequence[Value]) -> list[tuple[Axis, ...]]:
        """Record that the states can take these values too, and return the axes of each state."""
        layouts, open_lanes = [], self.lanes.open
        for k, (state, value) in enumerate(zip(self.op.states, values, strict=True)):
            known = self.vectoriser.state_lanes.setdefault((state, len(open_lanes)), set())
            known.update(depth for depth, lane in enumerate(open_lanes) if lane in value.axes)
            own, dimensions = (
                [open_lanes[each] for each in sorted(known)],
                self.starts[k].dimensions,
            )
            # An array that is updated in place is read and written by rows, for all lanes at once.
            # So its lanes go last.
            in_place = self.vectoriser.ownership.updates_in_place(self.op.body, k)
            if in_place and self._takes_whole_rows:
                layouts.append((*dimensions[:1], *natural_order([*own, *dimensions[1:]])))
            else:
                layouts.append(
                    (*dimensions, *own) if in_place else natural_order([*own, *dimensions])
                )
        return layouts

    @cached_property
    def _takes_whole_rows(self) -> bool:
        """Tell whether each step is vector code along rows, in a loop that has its own layouts.

        Nested loops must agree on the layout of an array that they both update.
        """
        forms = {type(each.op) for each in self.op.body.walk()}
        is_nested = ir.Loop in forms or bool(self.vectoriser.guards)
        return self.lanes.fuses and ir.For in forms and not is_nested

    def _step(self, repeat: Repeat, states: list[Value], outputs: list[Accumulator]) -> list[Value]:
        """Lower the body, and return the next states, in which finished lanes are unchanged."""
        vectoriser, lanes, op = self.vectoriser, self.lanes, self.op
        counted = Affine(0, {Axis(self.capacity or 0, counter=repeat.counter): 1})
        index = vectoriser.values[op.index] = counted if self.capacity else Value(repeat.counter)
        vectoriser.values.update(zip(op.states, states, strict=True))
        live = states[0] if self.bound is None else lanes.apply("less", index, self.bound)
        live = live if live.axes else lanes.number(True, BOOL)
        levels = [vectoriser.kept_from(each) for each in self.statement.results]
        in_place = [
            bool(state.shape) and vectoriser.keep(op.body, k, state, levels[k])
            for k, state in enumerate(op.states)
        ]
        with vectoriser.masked(live), vectoriser.guarded(self.runs):
            results = [lanes.value(each) for each in vectoriser.block(op.body)]
            following = []
            for state, value, level, masked in zip(states, results, levels, in_place, strict=False):
                value = lanes.fitted(value, state.dimensions)
                changes = lanes.all_of([] if masked else vectoriser.masks[level:])
                following.append(lanes.apply("where", changes, value, state))
        for output, value in zip(outputs, results[len(states) :], strict=True):
            element = lanes.fitted(value, output.dimensions[1:])
            Write(lanes, output, [], [], False, True).update(
                {output.dimensions[0]: counted}, element, adds=False
            )
        return following
