"""Remove the states of a loop that no step changes.

  Before:  loop (a, b) = (x, y) for i < n { (f(a, b), b) }
  After:   (loop a = x for i < n { f(a, y) }, y)

Each step leaves a loop with fewer states.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import compress

from chad.lang import ir
from chad.lang.ir import Block, Statement
from chad.simplify.drafting import each_statement, read


def drop_fixed_states(body: Block) -> Block:
    return each_statement(body, _drop)


def _drop(statement: Statement) -> list[Statement]:
    op = statement.op
    if not isinstance(op, ir.Loop):
        return [statement]
    kept, copies = [True] * len(statement.results), []
    for k, (state, start) in enumerate(zip(op.states, op.starts, strict=True)):
        if op.body.results[k] in (state, start) and (op.bound or k):
            kept[k] = False
            copies += [read(each, start, (), statement) for each in (state, statement.results[k])]
    if not copies:
        return [statement]
    loop = replace(
        op,
        states=tuple(compress(op.states, kept)),
        starts=tuple(compress(op.starts, kept)),
        body=Block(op.body.statements, tuple(compress(op.body.results, kept))),
    )
    return [*copies, Statement(tuple(compress(statement.results, kept)), loop, statement.location)]
