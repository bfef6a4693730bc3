"""Rewrites that turn adds to an accumulator into plain values, where their pattern allows it.

Each step removes an add, or moves one out of a loop.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from chad.lang import ir
from chad.lang.ir import Atom, Block, Statement, Var
from chad.simplify.drafting import each_block, each_statement, loop_like, read, stacked


def dissolve_accumulators(body: Block) -> Block:
    """Replace an accumulator with `for`s and `sum`s, if each add is at the indices of its loops.

    Before:  accum h = zeros(n) { for i < n, j < m { h[i] += e; } }
    After:   for i < n { sum(for j < m { e }) }
    """
    return each_block(body, _dissolve_in)


def _dissolve_in(block: Block) -> Block:
    writers: dict[Var, list[int]] = {}
    groups = [[statement] for statement in block.statements]
    for position, statement in enumerate(block.statements):
        for accumulator in statement.writes:
            writers.setdefault(accumulator, []).append(position)
    opened: dict[Var, int] = {}
    for position, statement in enumerate(block.statements):
        if isinstance(statement.op, ir.Open):
            opened[statement.results[0]] = position
        elif isinstance(statement.op, ir.Close):
            accumulator = statement.op.accumulator
            places = writers.get(accumulator, [])
            pulled = [_extract_adds(groups[place], accumulator, ()) for place in places]
            found = [each for each in pulled if each]
            if len(found) == len(pulled):
                for place, (statements, _) in zip(places, found, strict=True):
                    groups[place] = statements
                start = ir.operands(groups[opened[accumulator]].pop().op)
                steps, total = _sum_of(
                    [*start, *(term for _, terms in found for term in terms)], statement
                )
                groups[position] = [*steps, read(statement.results[0], total, (), statement)]
    return block.with_statements(statement for group in groups for statement in group)


def _extract_adds(
    statements: Sequence[Statement], accumulator: Var, at: tuple[Var, ...]
) -> tuple[list[Statement], list[Atom]] | None:
    """Remove the adds to `accumulator[at]`. Return the statements left, and the terms added.

    Return None if some add to the accumulator does not fit the pattern.
    """
    kept: list[Statement] = []
    terms: list[Atom] = []
    for statement in statements:
        op = statement.op
        if accumulator not in statement.writes:
            kept.append(statement)
        elif isinstance(op, ir.Add) and op.indices == at:
            terms.append(op.value)
        elif giving := _return_added(statement, accumulator, at):
            kept.append(giving)
            terms.append(giving.results[-1])
        else:
            return None
    return kept, terms


def _return_added(statement: Statement, accumulator: Var, at: tuple[Var, ...]) -> Statement | None:
    """Rewrite a loop or a branch to return what it added as one more result, or return None."""
    op, shape = statement.op, accumulator.shape[len(at) :]
    if isinstance(op, ir.For) and shape[:1] == (op.bound,):
        at = (*at, op.index)
    elif shape or not isinstance(op, ir.For | ir.If):
        return None
    sides = []
    for block in ir.blocks(op):
        pulled = _extract_adds(block.statements, accumulator, at)
        if pulled is None:
            return None
        steps, total = _sum_of(pulled[1] or [ir.constant(0, accumulator.dtype)], statement)
        sides.append(Block((*pulled[0], *steps), (*block.results, total)))
    results = (*statement.results, Var(accumulator.dtype, shape))
    if isinstance(op, ir.For):
        return loop_like(statement, sides[0], results, (*op.summed, not shape))
    return Statement(results, ir.If(op.condition, *sides), statement.location)


def _sum_of(terms: Sequence[Atom], like: Statement) -> tuple[list[Statement], Atom]:
    """Return the statements that add up these scalars or arrays, and their total."""
    total, steps = terms[0], []
    if total.shape and len(terms) > 1:
        index = Var(ir.I64)
        reads = [read(Var(total.dtype, total.shape[1:]), term, [index], like) for term in terms]
        inner, element = _sum_of([each.results[0] for each in reads], like)
        loop = ir.For(total.shape[0], index, Block((*reads, *inner), (element,)), (False,))
        total = stacked(loop, element)
        return [Statement((total,), loop, like.location)], total
    for term in terms[1:]:
        op, total = ir.Apply("add_terms", (total, term)), Var(total.dtype)
        steps.append(Statement((total,), op, like.location))
    return steps, total


def sum_fixed_adds(body: Block) -> Block:
    """Move an add out of a loop that does not change its indices, if they are proved in bounds.

    Before:  for j < m { h[i] += e; }
    After:   h[i] += sum(for j < m { e });
    """
    return each_statement(body, _sum_fixed)


def _sum_fixed(statement: Statement) -> list[Statement]:
    loop = statement.op
    if not isinstance(loop, ir.For) or not statement.writes:
        return [statement]
    inner = {loop.index, *loop.body.definitions}
    fixed = {
        each: each.op
        for each in loop.body.statements
        if isinstance(each.op, ir.Add)
        and not (each.op.checked or each.op.value.shape)
        and inner.isdisjoint((each.op.accumulator, *each.op.indices))
    }
    if not fixed:
        return [statement]
    sums = [Var(add.value.dtype) for add in fixed.values()]
    kept = tuple(each for each in loop.body.statements if each not in fixed)
    body = Block(kept, (*loop.body.results, *(add.value for add in fixed.values())))
    summing = loop_like(
        statement, body, (*statement.results, *sums), (*loop.summed, *[True] * len(sums))
    )
    adds = zip(fixed.items(), sums, strict=True)
    return [summing, *(replace(each, op=replace(add, value=total)) for (each, add), total in adds)]
