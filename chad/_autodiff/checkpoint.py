"""Split loops in two levels, so that the reverse pass needs memory for the root of their length.

    loop s = a for t < n { f(s, t) }
        =>
    loop s = a for c < ceil(n / size) { loop s = s for k < min(size, n - c * size) { ... } }

The outer loop saves its whole states. The inner one has a varying length, so its tapes are not
saved, and it runs again in the backward sweep.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from chad._autodiff.counting import counted, rehearsal, renamed
from chad.lang import ir
from chad.lang.ir import ONE, Atom, Block, Statement, Var
from chad.lang.ir.builder import Builder
from chad.lang.ir.ownership import Ownership
from chad.simplify.drafting import drafted, each_statement, zeros

_SHORT_LOOP = 64


def checkpointed(body: Block, active: Collection[Atom]) -> tuple[Block, set[Var]]:
    """Split the long loops of a block. Return a draft, and the indices of the new outer loops."""
    ownership, outer_indices = Ownership(body), set[Var]()
    chosen = {
        each.op.index
        for each in body.walk()
        if isinstance(each.op, ir.Loop)
        and any(state in active for state in each.op.states)
        and not (isinstance(each.op.bound, ir.Const) and each.op.bound.value <= _SHORT_LOOP)
        and not _fills_a_table(each.op, ownership)
    }

    def change(statement: Statement) -> list[Statement]:
        op, before = statement.op, []
        if not isinstance(op, ir.Loop) or op.index not in chosen:
            return [statement]
        if op.bound is None:
            counter, statement = counted(statement, op)
            before = [rehearsal(counter, counter.results[-1:])]
        return [*before, *_split(statement, outer_indices)]

    return each_statement(body, change), outer_indices


def _fills_a_table(op: ir.Loop, ownership: Ownership) -> bool:
    """Tell whether a loop writes a new part of an array at each step, and so logs little."""
    varying = set(ir.bound_by(op))
    for statement in op.body.walk():
        if not varying.isdisjoint(statement.free):
            varying.update(statement.results)
    threaded = any(ownership.updates_in_place(op.body, k) for k in range(len(op.states)))
    return threaded and any(
        isinstance(each.op, ir.Update) and not varying.isdisjoint(each.op.indices)
        for each in op.body.walk()
    )


def _split(statement: Statement, outer_indices: set[Var]) -> list[Statement]:
    op = statement.op
    assert isinstance(op, ir.Loop) and op.bound
    bound, count = op.bound, len(op.states)
    stretch, offset = Var(ir.I64, name=ir.Name("stretch")), Var(ir.I64, name=ir.Name("k"))
    outer_indices.add(stretch)

    def sizes(builder: Builder) -> tuple[Atom, Atom]:
        root = builder.apply("sqrt", builder.cast(builder.apply("max", bound, ONE), ir.F64))
        size = builder.cast(builder.apply("ceil", root), ir.I64)
        ir.adopt_name(size, ir.Name("stride"))
        rounded_up = builder.apply("subtract", builder.apply("add", bound, size), ONE)
        return size, builder.apply("floor_divide", rounded_up, size)

    def extent(builder: Builder) -> tuple[Atom, Atom]:
        first = builder.apply("multiply", stretch, size)
        return first, builder.apply("min", size, builder.apply("subtract", bound, first))

    before, (size, stretches) = drafted(statement, sizes)
    placing, (first, length) = drafted(statement, extent)

    # What the loop stacks becomes more states, written in place.
    blanks = [zeros(each.dtype, each.shape, statement) for each in statement.results[count:]]
    arrays, written = (renamed(statement.results[count:]) for _ in range(2))
    writes = (
        Statement((new,), ir.Update(old, (op.index,), (False,), value), statement.location)
        for old, new, value in zip(arrays, written, op.body.results[count:], strict=True)
    )
    step = Statement((op.index,), ir.Apply("add", (first, offset)), statement.location)
    body = Block((step, *op.body.statements, *writes), (*op.body.results[:count], *written))
    states, middle = (*op.states, *arrays), renamed((*op.states, *arrays))
    steps = ir.Loop(length, offset, states, middle, body)
    inner = Statement(renamed(states), steps, statement.location)
    starts = (*op.starts, *(each.results[0] for each in blanks))
    outer = ir.Loop(stretches, stretch, middle, starts, Block((*placing, inner), inner.results))
    return [*before, *blanks, replace(statement, op=outer)]
