"""Find the states of a loop that are histories, of which each step writes a new row.

A read of a row that no step has written yet may as well read the loop's start. The backward loop
over a history undoes a row at each step, but reads only rows that it has yet to undo. So it then
needs neither that state nor the log of what was overwritten, and is left with fewer states.

A history whose steps are a later axis, as in `u[:, t + 1] = ...`, gets that axis moved to the
front, so that each step's elements are next to each other.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import TypeVar

from chad.lang import ir
from chad.lang.frozen import frozen
from chad.lang.ir import Atom, Block, Statement, Var
from chad.lang.ir.builder import Builder
from chad.lang.ir.integers import Integers
from chad.simplify.drafting import drafted, each_statement, read

_Item = TypeVar("_Item")


@frozen
class History:
    """A state that is updated in place, at positions on one axis that move by one at each step."""

    versions: frozenset[Atom]
    makers: frozenset[Statement]
    axis: int
    direction: int
    positions: tuple[Atom, ...]
    integers: Integers

    @classmethod
    def of(cls, loop: ir.Loop, state: int, integers: Callable[[], Integers]) -> History | None:
        versions, makers = [loop.body.results[state]], list[Statement]()
        while isinstance(last := versions[-1], Var) and last in loop.body.definitions:
            makers.append(loop.body.definitions[last])
            if not isinstance(makers[-1].op, ir.Update | ir.Open | ir.Close):
                return None
            versions.append(ir.operands(makers[-1].op)[0])
        if versions[-1] is not loop.states[state] or not makers:
            return None
        places = [
            [None if span else it for it, span in zip(op.indices, op.spans, strict=True)]
            for each in makers
            if isinstance(op := each.op, ir.Update)
        ]
        adds = (each.op for each in loop.body.walk() if isinstance(each.op, ir.Add))
        places += [list(each.indices) for each in adds if each.accumulator in versions]
        inner = {it for each in loop.body.walk() for it in (*each.results, *ir.bound_by(each.op))}
        for axis, column in enumerate(zip(*places, strict=False)):
            if len(positions := tuple(filter(None, column))) == len(column):
                slope, rest = integers().polynomial(positions[0]).split(loop.index)
                is_fixed = rest.unknowns.isdisjoint([*inner, *loop.states])
                if is_fixed and slope.constant in (1, -1):
                    given = frozenset(versions), frozenset(makers), axis, slope.constant
                    return cls(*given, positions, integers())
        return None

    def is_ahead(self, read: ir.Index) -> bool:
        """Tell whether a read misses the writes of this step and of all earlier ones."""
        return self._is_beyond(read, self.direction)

    def is_behind(self, read: ir.Index) -> bool:
        """Tell whether a read misses the writes of this step and of all later ones."""
        return self._is_beyond(read, -self.direction)

    def _is_beyond(self, read: ir.Index, direction: int) -> bool:
        if read.array not in self.versions or len(read.indices) <= self.axis:
            return False
        gaps = (self.integers.gap(read.indices[self.axis], each) for each in self.positions)
        return all(each is not None and each * direction > 0 for each in gaps)


def read_past_updates(body: Block) -> Block:
    integers = cache(partial(Integers, body))

    @cache
    def used() -> set[Atom]:
        return {*body.results, *(it for each in body.walk() for it in each.reads)}

    def change(statement: Statement) -> list[Statement]:
        loop, starts = statement.op, dict[Atom, Atom]()
        if not isinstance(loop, ir.Loop):
            return [statement]
        for position, start in enumerate(loop.starts):
            history = History.of(loop, position, integers)
            if history and statement.results[position] not in used() and _is_idle(loop, history):
                starts.update(dict.fromkeys(history.versions, start))

        def from_start(each: Statement) -> list[Statement]:
            if isinstance(op := each.op, ir.Index) and op.array in starts:
                return [replace(each, op=replace(op, array=starts[op.array]))]
            return [each]

        return [
            statement.map_blocks(partial(each_statement, change=from_start))
            if starts
            else statement
        ]

    return each_statement(body, change)


def _is_idle(loop: ir.Loop, history: History) -> bool:
    """Tell whether nothing in the loop sees what it has written to a history."""
    if sum(each in history.versions for each in loop.body.results) > 1:
        return False
    return all(
        isinstance(each.op, ir.Add) or (isinstance(each.op, ir.Index) and history.is_ahead(each.op))
        for each in loop.body.walk()
        if each not in history.makers and not history.versions.isdisjoint(each.reads)
    )


def put_steps_first(body: Block) -> Block:
    """Turn histories round, but not inside another `Loop`, where that would copy at each step."""
    integers = cache(partial(Integers, body))

    def change(statement: Statement) -> list[Statement]:
        if not isinstance(loop := statement.op, ir.Loop):
            return [statement.map_blocks(visit)]
        for position, state in enumerate(loop.states):
            history = len(state.shape) > 1 and History.of(loop, position, integers)
            if history and history.axis and _can_turn(loop, history):
                return _turned(statement, loop, position, history)
        return [statement]

    def visit(block: Block) -> Block:
        return block.with_statements(new for old in block.statements for new in change(old))

    return visit(body)


def _can_turn(loop: ir.Loop, history: History) -> bool:
    """Tell whether a step writes slices, and each use of the history has an index for steps."""
    uses = [each.op for each in loop.body.walk() if not history.versions.isdisjoint(each.reads)]
    is_wide = any(
        isinstance(it, ir.Add) or (isinstance(it, ir.Update) and any(it.spans)) for it in uses
    )
    others = (each for each in uses if not any(each is it.op for it in history.makers))
    is_plain = all(
        isinstance(it, ir.Index | ir.Add) and len(it.indices) > history.axis for it in others
    )
    return is_wide and is_plain and sum(each in history.versions for each in loop.body.results) == 1


def _turned(
    statement: Statement, loop: ir.Loop, position: int, history: History
) -> list[Statement]:
    axis, last = history.axis, statement.results[position]

    def first(items: Sequence[_Item]) -> tuple[_Item, ...]:
        return items[axis], *items[:axis], *items[axis + 1 :]

    def moved(each: Statement) -> list[Statement]:
        op = each.op
        if isinstance(op, ir.Index | ir.Add | ir.Update) and each.reads[0] in history.versions:
            op = replace(op, spans=first(op.spans)) if isinstance(op, ir.Update) else op
            return [replace(each, op=replace(op, indices=first(op.indices)))]
        return [each]

    def turn(builder: Builder) -> Atom:
        start, shape = loop.starts[position], first(last.shape[: axis + 1])
        return builder.array(shape, lambda at: builder.index(start, [*at[1:], at[0]]))

    def turn_back(builder: Builder) -> Atom:
        return builder.array(last.shape[: axis + 1], lambda at: builder.index(own, first(at)))

    own = Var(last.dtype, first(last.shape), last.name)
    (before, start), (after, whole) = drafted(statement, turn), drafted(statement, turn_back)
    starts = (*loop.starts[:position], start, *loop.starts[position + 1 :])
    op = replace(loop, starts=starts, body=each_statement(loop.body, moved))
    results = tuple(own if each is last else each for each in statement.results)
    return [
        *before,
        Statement(results, op, statement.location),
        *after,
        read(last, whole, (), statement),
    ]
