"""Tell whether a block is linear in some of its inputs, as it must be to be transposed.

The test goes by the forms alone. So it rejects a loop that runs until its state has converged,
though the limit may be linear.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import product

from chad.lang import ir
from chad.lang.ir import Atom, Statement
from chad.lang.ops.operations import OPERATIONS
from chad.lang.ops.primitives import PRODUCTS

_SUMS = frozenset(["add", "add_terms", "subtract", "negative", "f32", "f64"])


def dependence(block: ir.Block, inputs: Iterable[Atom]) -> tuple[set[Atom], set[Atom]]:
    """Return the variables that depend on the inputs, and those among them that are not linear."""
    uses = defaultdict[Atom, list[Atom]](list)
    for statement in block.walk():
        for source, target in _flows(statement):
            uses[source].append(target)
    varied = _reached(inputs, uses)
    bent = (
        target
        for each in block.walk()
        if not _is_linear(each, varied)
        for target in (*each.results, *each.writes)
    )
    return varied, _reached(bent, uses)


def _reached(roots: Iterable[Atom], uses: dict[Atom, list[Atom]]) -> set[Atom]:
    pending = list(found := set(roots))
    while pending:
        pending += (new := set(uses.get(pending.pop(), ())) - found)
        found |= new
    return found


def _flows(statement: Statement) -> Iterator[tuple[Atom, Atom]]:
    op, results = statement.op, statement.results
    if isinstance(op, ir.Ruled):
        yield from zip(op.values, results, strict=True)
    elif isinstance(op, ir.Derivative):
        values, _ = op.split(op.body.results)
        yield from zip(op.at, op.inputs, strict=True)
        yield from zip(values, results, strict=False)
        yield from product(op.body.results, results[len(values) :])
    else:
        sources = _controls(op) if ir.blocks(op) else ir.operands(op)
        yield from product(sources, (*results, *statement.writes))
        for block in ir.blocks(op):
            yield from zip(block.results, results, strict=True)
    if isinstance(op, ir.Loop):
        yield from zip(op.starts, results, strict=False)
        yield from zip(op.starts, op.states, strict=True)
        yield from zip(op.body.results, op.states, strict=False)


def _controls(op: ir.Operation) -> tuple[Atom, ...]:
    """Return the atom that decides whether, or how often, a statement's blocks run."""
    return (op.bound or op.states[0],) if isinstance(op, ir.Loop) else ir.operands(op)[:1]


def _is_linear(statement: Statement, varied: set[Atom]) -> bool:
    """Tell whether a statement is linear in its varied operands.

    An integer or a bool can only vary through a step that is not linear, so indices and conditions
    need no test here.
    """
    op = statement.op
    if isinstance(op, ir.Derivative):  # it is linear in its seeds alone
        return varied.isdisjoint(op.split(op.body.results)[0])
    moving = [each in varied for each in ir.operands(op)]
    if not any(moving):
        return True
    if isinstance(op, ir.Apply):
        if op.primitive in PRODUCTS:
            return not all(moving)
        return op.primitive in (*_SUMS, "where") or (op.primitive == "divide" and not moving[1])
    if isinstance(op, ir.Sweep):
        return op.kind == "cumsum" or (op.kind == "recurrence" and not moving[0])
    if isinstance(op, ir.Call):  # only the right side of a solve has columns
        pairs = zip(OPERATIONS[op.name].takes, moving, strict=True)
        return all(wanted.has_columns for wanted, moves in pairs if moves)
    return True
