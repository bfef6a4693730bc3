"""Drop statements, loop results and accumulators that nothing needs. Asserts always stay."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import compress, zip_longest

from chad.lang import ir
from chad.lang.ir import Atom, Block, Function, Statement


def remove_dead_code(function: Function) -> Function:
    """Return the function without the code that its results and its asserts do not need."""
    return Function(function.parameters, _sweep(function.body, function.body.results, set()))


def slice_of(statement: Statement, results: Iterable[Atom]) -> Statement:
    """Cut a statement down to the part that computes the given results of it."""
    found = _live_part(statement, set(results))
    assert found
    return found


def _sweep(block: Block, results: Sequence[Atom], live: set[Atom]) -> Block:
    """Return the block without its dead code. Add all that it reads to `live`."""
    # Go backwards, so that an accumulator's `Close` is seen before the adds to it.
    live.update(results)
    kept = [needed for each in reversed(block.statements) if (needed := _live_part(each, live))]
    statements = tuple(reversed(kept))
    same = statements == block.statements and len(results) == len(block.results)
    return block if same else Block(statements, tuple(results))


def _live_part(statement: Statement, live: set[Atom]) -> Statement | None:
    """Return the live part of a statement, or None if it has none. Add its reads to `live`."""
    op, results = statement.op, statement.results
    if live.isdisjoint(results) and live.isdisjoint(statement.writes) and not statement.asserts:
        return None
    made = results if isinstance(op, ir.Call) else live.intersection(results)  # a call makes all
    live.update([size for result in made for size in result.shape])
    if isinstance(op, ir.Loop):
        return _live_part_of_loop(statement, op, live)
    live.update(ir.operands(op))
    if not isinstance(op, ir.For | ir.If):
        return statement.map_blocks(lambda block: _sweep(block, block.results, live))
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


def _live_part_of_loop(statement: Statement, op: ir.Loop, live: set[Atom]) -> Statement:
    """Return the live part of a `Loop`. One with a bound and no live state becomes a `For`.

    A state is live if its last value is, or if a step needs it to compute something else that is.
    """
    live.add(op.bound or op.states[0])

    def wanted() -> list[bool]:
        pairs = zip_longest(statement.results, op.states)
        return [result in live or state in live for result, state in pairs]

    while True:
        used = wanted()
        body = _sweep(op.body, list(compress(op.body.results, used)), live)
        if used == wanted():
            break
    states, starts = tuple(compress(op.states, used)), tuple(compress(op.starts, used))
    results = tuple(compress(statement.results, used))
    live.update(starts)
    if body is op.body:
        return statement
    if op.bound and not states:
        independent = ir.For(op.bound, op.index, body, (False,) * len(results))
        return Statement(results, independent, statement.location)
    return Statement(results, ir.Loop(op.bound, op.index, states, starts, body), statement.location)
