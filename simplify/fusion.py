"""Fuse a loop with an earlier one over the same range, whose arrays it reads at its own index.

    let a = for i < n { f(i) };
    let s = sum(for i < n { g(a[i]) });    =>    one loop, which makes both a and s

This lets the forward and backward sweeps of a top-level sum share their work, so the arrays that
the first saved for the second disappear. Each step leaves one loop fewer.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from chad.lang import ir
from chad.lang.errors import Location
from chad.lang.ir import Block, Statement
from chad.simplify.drafting import each_block, each_statement, loop_like, read

# Each fusion looks at both bodies and at every statement between them. These limits on the size of
# the bodies and on their distance, in statements, keep the pass nearly linear.
_LARGEST_BODY = 400
_FURTHEST = 400


_Gains = Callable[[Statement, Statement], bool]


def fuse_loops(body: Block) -> Block:
    """Fuse each `For` with an earlier one whose results it reads, where that is safe."""
    return each_block(body, partial(_fuse_in, lambda a, b: not b.free.isdisjoint(a.results)))


def fuse_repeats(body: Block) -> Block:
    """Fuse a loop with an earlier one whose inner loops it repeats, so that those run once.

    A backward sweep repeats inner loops where it could not save their results, as in a branch.
    """

    def inner_loops(loop: Statement) -> set[Location]:
        return {each.location for each in loop.children() if each.results and each.loops}

    def repeats(first: Statement, second: Statement) -> bool:
        twins = first.pure and first.location == second.location
        return twins and not inner_loops(first).isdisjoint(inner_loops(second))

    return each_block(body, partial(_fuse_in, repeats))


def _fuse_in(gains: _Gains, block: Block) -> Block:
    """Fuse the loops of one block. `gains` tells whether a pair of loops is worth fusing."""
    done: list[Statement] = []
    for statement in block.statements:
        later: list[Statement] = []
        while isinstance(statement.op, ir.For) and (
            fused := _fuse_with_earlier(done, statement, statement.op, gains)
        ):
            statement, moved = fused
            later = moved + later
        done += [statement, *later]
    return block.with_statements(done)


def _fuse_with_earlier(
    done: list[Statement], second: Statement, loop: ir.For, gains: _Gains
) -> tuple[Statement, list[Statement]] | None:
    """Fuse `second` with a loop among the statements before it, `done`, or return None.

    Return the fused loop and the statements that must follow it. Those statements and the earlier
    loop are removed from `done`.
    """
    for position in reversed(range(max(0, len(done) - _FURTHEST), len(done))):
        first = done[position]
        if not (isinstance(first.op, ir.For) and first.op.bound is loop.bound):
            continue
        if not gains(first, second):
            continue
        if len(first.op.body.statements) + len(loop.body.statements) > _LARGEST_BODY:
            continue
        order = _reorder(first, done[position + 1 :], second)
        merged = order and _merge(first, first.op, second, loop)
        if order and merged:
            done[position:] = order[0]
            return merged, order[1]
    return None


def _reorder(
    first: Statement, between: list[Statement], second: Statement
) -> tuple[list[Statement], list[Statement]] | None:
    """Split the statements between two loops into those before the fused loop and those after.

    Return None if no order is safe.
    """
    before, after = [], []
    made, written = set(first.results), set(first.writes)
    for statement in between:
        op = statement.op
        if made.isdisjoint(statement.free) and not (
            isinstance(op, ir.Close) and op.accumulator in written
        ):
            before.append(statement)
        else:
            after.append(statement)
            made.update(statement.results)
            written.update(statement.writes)
    # An assert must stay ahead of the statements that it protects.
    overtakes = any(each.asserts for each in after) or (
        first.asserts and any(each.can_fail for each in before)
    )
    overwrites = any(not first.free.isdisjoint(each.wants) for each in before)
    if overtakes or overwrites or not second.free.isdisjoint(made.difference(first.results)):
        return None
    return before, after


def _merge(first: Statement, early: ir.For, second: Statement, late: ir.For) -> Statement | None:
    """Return the fused loop, or None if the second reads the first's results at other indices."""
    elements = {
        result: value
        for result, value, summed in zip(
            first.results, early.body.results, early.summed, strict=True
        )
        if not summed
    }

    def forward(statement: Statement) -> list[Statement]:
        op = statement.op
        if isinstance(op, ir.Index) and op.array in elements and op.indices[0] is late.index:
            return [read(statement.results[0], elements[op.array], op.indices[1:], statement)]
        return [statement]

    rest = each_statement(late.body, forward)
    if not rest.free.isdisjoint(first.results):
        return None
    ir.adopt_name(late.index, early.index.name)
    for array, element in elements.items():  # the array itself may now be dead
        if array.name and element in early.body.definitions:
            ir.adopt_name(element, array.name.passed_on())
    shared_index = read(early.index, late.index, (), second)
    body = Block(
        (shared_index, *early.body.statements, *rest.statements), early.body.results + rest.results
    )
    return loop_like(second, body, first.results + second.results, early.summed + late.summed)
