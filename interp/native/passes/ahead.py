"""Move costly functions of stored values out of a sequential loop, so that they can use lanes.

    loop s for i < n { g(s, cos(tape[i])) }
        =>
    let table = for i < n { cos(tape[i]) };  loop s for i < n { g(s, table[i]) }

Most of the functions in a backward loop are of this kind. The table is no longer than the tape.
"""

from __future__ import annotations

from dataclasses import replace

from chad.interp.native.passes.sites import is_arithmetic
from chad.interp.sizes import Estimates
from chad.lang import ir
from chad.lang.ir import Block, Statement
from chad.lang.ops.primitives import PRIMITIVES
from chad.lang.ops.spellings import Vector
from chad.simplify.drafting import read, stacked

_FEWEST_STEPS = 64


def compute_ahead(block: Block, sizes: Estimates) -> Block:
    """Return a draft with such tables. Loops inside a `for` stay, since that can have the lanes."""
    statements: list[Statement] = []
    for statement in block.statements:
        if not isinstance(statement.op, ir.For):
            statement = statement.map_blocks(lambda inner: compute_ahead(inner, sizes))
        statements += _split(statement, sizes)
    return block.with_statements(statements)


def _split(statement: Statement, sizes: Estimates) -> list[Statement]:
    loop = statement.op
    if not (isinstance(loop, ir.Loop) and loop.bound and sizes(loop.bound) >= _FEWEST_STEPS):
        return [statement]
    late, moving, stored = set(loop.states), {loop.index}, set[ir.Var]()
    early: dict[Statement, ir.Var] = {}
    for each in loop.body.statements:
        op = each.op
        if each.can_fail or each.free & late or not isinstance(op, ir.Apply | ir.Index):
            late.update(each.results)
            continue
        reads = isinstance(op, ir.Index) and each.free & moving
        if reads or each.free & stored:
            stored.update(each.results)
        elif each.free & moving and is_arithmetic(each):
            moving.update(each.results)
        has_lanes = isinstance(op, ir.Apply) and isinstance(PRIMITIVES[op.primitive].native, Vector)
        if has_lanes and each.free & stored:
            early[each] = each.results[0]
    if not early:
        return [statement]
    values = tuple(early.values())
    ahead = ir.For(
        loop.bound,
        loop.index,
        Block(tuple(loop.body.needed_for(values)), values),
        (False,) * len(values),
    )
    tables = {each: stacked(ahead, value) for each, value in early.items()}
    body = loop.body.with_statements(
        read(early[each], tables[each], [loop.index], each) if each in early else each
        for each in loop.body.statements
    )
    return [
        Statement(tuple(tables.values()), ahead, statement.location),
        replace(statement, op=replace(loop, body=body)),
    ]
