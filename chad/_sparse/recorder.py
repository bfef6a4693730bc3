"""Emit the part of a tracer that writes its tape. See Note [Patterns]."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence

from chad.lang import ir
from chad.lang.ir import ZERO, Atom, constant
from chad.lang.ir.builder import Builder, Shape
from chad.lang.ir.regions import Steps

HALF = 1 << 32  # an item of the tape is `first * HALF + second`
_REMEMBERED = 8191  # unions


class Recorder:
    """Keeps the `cells`, which are values that change as the tracer runs.

    They are the tape, the number of nodes, a table of recent unions, and any that the caller adds.
    The loops and branches here carry all of them. A full tape goes on counting its nodes.
    """

    def __init__(self, builder: Builder, first: Atom, room: Atom) -> None:
        """`first` is the number of the first union, and `room` that of the last that fits."""
        self.builder, self._room = builder, room
        self.cells: dict[Hashable, Atom] = {
            "tape": builder.zeros([builder.apply("add", room, ir.ONE)], ir.I64),
            "count": first,
            "recent": builder.zeros([constant(_REMEMBERED), constant(2)], ir.I64),
        }

    def union(self, a: Atom, b: Atom, remembers: bool = False) -> Atom:
        """Emit the node for the seeds of both nodes.

        The sums of a matrix product join the same nodes again and again, so they `remember` them.
        """
        if a is b or ZERO in (a, b):
            return b if a is ZERO else a
        builder, apply, cells = self.builder, self.builder.apply, self.cells
        low, high, count = apply("min", a, b), apply("max", a, b), cells["count"]
        item = apply("add", apply("multiply", low, constant(HALF)), high)
        is_new = apply("logical_and", apply("not_equal", low, ZERO), apply("not_equal", low, high))
        if remembers:
            mixed = apply("add", apply("multiply", low, constant(31)), high)
            slot, recent = apply("remainder", mixed, constant(_REMEMBERED)), cells["recent"]
            is_known = apply("equal", builder.index(recent, [slot, ZERO]), item)
            high = apply("where", is_known, builder.index(recent, [slot, ir.ONE]), high)
            is_new = apply("logical_and", is_new, apply("logical_not", is_known))
        node = apply("where", is_new, count, high)
        if remembers:
            for column, value in ((ZERO, item), (ir.ONE, node)):
                cells["recent"] = self.stored(cells["recent"], (slot, column), value, False)
        cells["tape"] = self.stored(cells["tape"], (apply("min", count, self._room),), item, False)
        cells["count"] = apply("add", count, apply("where", is_new, ir.ONE, ZERO))
        return node

    def total(self, nodes: Iterable[Atom]) -> Atom:
        found: Atom = ZERO
        for each in nodes:
            found = self.union(found, each)
        return found

    def loop(
        self,
        bound: Atom | None,
        starts: Sequence[Atom],
        step: Callable[[Atom, Sequence[Atom]], Sequence[Atom]],
    ) -> list[Atom]:
        """Emit a `Loop`. `step` takes the index and the states, and gives states, then outputs."""
        steps, keys, count = Steps(self.builder, bound), list(self.cells), len(starts)
        states = [steps.carry(each) for each in starts]
        self.cells.update({key: steps.carry(self.cells[key]) for key in keys})
        with self.builder.inside(steps.scope):
            found = step(steps.index, states)
        results = steps.finish([*found[:count], *(self.cells[key] for key in keys)], found[count:])
        self.cells.update(zip(keys, results[count:], strict=False))
        return [*results[:count], *results[count + len(keys) :]]

    def branch(self, condition: Atom, side: Callable[[bool], Sequence[Atom]]) -> list[Atom]:
        before = dict(self.cells)

        def with_cells(holds: bool) -> list[Atom]:
            self.cells.update(before)
            found = side(holds)
            return [*(self.cells[key] for key in before), *found]

        results = self.builder.branch(condition, with_cells)
        self.cells.update(zip(before, results, strict=False))
        return results[len(before) :]

    def fold(
        self, shape: Shape, start: Atom, step: Callable[[Shape, Atom], Atom], at: Shape = ()
    ) -> Atom:
        """Emit a nest of loops that takes one value through a `step` at each position."""
        if not shape:
            return step(at, start)
        return self.loop(
            shape[0], [start], lambda i, states: [self.fold(shape[1:], states[0], step, (*at, i))]
        )[0]

    def array(self, shape: Shape, element: Callable[[Shape], Atom], at: Shape = ()) -> Atom:
        if not shape:
            return element(at)
        return self.loop(shape[0], [], lambda i, _: [self.array(shape[1:], element, (*at, i))])[0]

    def gathered(self, shape: Shape, element: Callable[[Shape], Atom]) -> Atom:
        """Emit the union of the nodes at all positions."""
        return self.fold(shape, ZERO, lambda at, total: self.union(total, element(at), True))

    def stored(self, array: Atom, at: Shape, node: Atom, keeps_old: bool) -> Atom:
        """Emit an array with a node put in, or joined to the one that is there."""
        if keeps_old:
            node = self.union(self.builder.index(array, at), node)
        return self.builder.update(array, at, [False] * len(at), node)
