"""Drop statements, loop results and accumulators that nothing needs. Asserts always stay."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

from chad.lang import ir
from chad.lang.ir import Atom, Block, Function, Statement


def remove_dead_code(function: Function) -> Function:
    return Function(function.parameters, _sweep(function.body, function.body.results, set()))


def _sweep(block: Block, results: Sequence[Atom], live: set[Atom]) -> Block:
    # Backwards, so that an accumulator's `Close` is seen before the adds to it.
    live.update(results)
    kept = [needed for each in reversed(block.statements) if (needed := _needed(each, live))]
    statements = tuple(reversed(kept))
    same = statements == block.statements and len(results) == len(block.results)
    return block if same else Block(statements, tuple(results))


def _needed(statement: Statement, live: set[Atom]) -> Statement | None:
    op, results = statement.op, statement.results
    if live.isdisjoint(results) and live.isdisjoint(statement.writes) and not statement.asserts:
        return None
    live.update([size for result in results if result in live for size in result.shape])
    live.update(ir.operands(op))
    if not isinstance(op, ir.For | ir.If):
        return statement
    used = [result in live for result in results]
    swept = statement.map_blocks(
        lambda block: _sweep(block, list(compress(block.results, used)), live)
    )
    if all(used):
        return swept
    op = swept.op
    if isinstance(op, ir.For):
        op = replace(op, summed=tuple(compress(op.summed, used)))
    return Statement(tuple(compress(results, used)), op, statement.location)
