"""Build a `repeat`, the graph's loop, which carries the accumulators that its body adds to."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from chad.interp.vector.graph import Node, Region
from chad.interp.vector.lanes import Axis, Lanes, Value, sizes
from chad.interp.vector.writing import Accumulator
from chad.lang.frozen import frozen
from chad.lang.ir import I64, DType


@frozen
class State:
    """One state of a `repeat`: its node in the body, its first value and its next value."""

    parameter: Node
    start: Node
    end: Node


class Repeat:
    """A `repeat` under construction. Its body is all that is emitted until `close` or `abandon`."""

    def __init__(self, lanes: Lanes, targets: Sequence[Accumulator]) -> None:
        self.lanes = lanes
        self._depth = lanes.repeats = lanes.repeats + 1
        self._outer_checks = lanes.graph.begin_region()
        self._targets = [(target, replace(target)) for target in targets]
        self._carried: list[tuple[Accumulator, Value]] = []
        self.counter = self.parameter((), I64)
        for target in targets:
            target.total, target.carried = None, partial(self._carry, target)

    def parameter(self, shape: Sequence[int], dtype: DType) -> Node:
        node = self.lanes.graph.fresh("parameter", (), (), shape, dtype)
        node.depth = self._depth
        return node

    def _carry(self, target: Accumulator, order: Sequence[Axis]) -> Value:
        """Make an accumulator a state of the loop, when the body first adds to it."""
        others = (axis for axis in (*target.lanes, *target.dimensions) if axis not in order)
        axes = (*others, *order)
        self._carried.append((target, Value(self.parameter(sizes(axes), target.dtype), axes)))
        return self._carried[-1][1]

    def abandon(self) -> list[Node]:
        """End the body without making a loop, restore the accumulators, and return its checks."""
        for target, earlier in self._targets:
            target.total, target.carried = earlier.total, earlier.carried
        self.lanes.repeats = self._depth - 1
        return self.lanes.graph.end_region(self._outer_checks)

    def close(self, count: Node | None, states: Sequence[State] = ()) -> list[Node]:
        """Make the loop, and return the last value of each state.

        Without a count, the loop runs as long as its first state is true.
        """
        lanes, graph = self.lanes, self.lanes.graph
        ends = [lanes.spread(target.total or own, own.axes) for target, own in self._carried]
        checks, carried = self.abandon(), list(states)
        for (target, own), end in zip(self._carried, ends, strict=True):
            start = target.current(own.axes) or lanes.number(0, own.dtype)
            carried.append(State(own.node, lanes.spread(start, own.axes), end))
        parameters = [each.parameter for each in carried]
        region = Region([self.counter, *parameters], [each.end for each in carried], checks)
        arguments = [count or graph.scalar(0, I64), *(each.start for each in carried)]
        loop = graph.fresh("repeat", arguments, (count is None, region), (), I64)
        loop.depth = self._depth - 1
        if checks:
            graph.checks[loop] = loop
        results = [
            graph.fresh("result", [loop], (k,), each.shape, each.dtype)
            for k, each in enumerate(parameters)
        ]
        for (target, own), result in zip(self._carried, results[len(states) :], strict=True):
            target.total = Value(result, own.axes)
        return results[: len(states)]
