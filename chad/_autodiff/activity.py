"""Find the floats that need a derivative: they change with the inputs, and change the results."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import compress, product

from chad.lang import ir
from chad.lang.errors import CompileError
from chad.lang.ir import Atom, Block, Statement, Var
from chad.lang.ops.operations import OPERATIONS
from chad.lang.ops.primitives import PRIMITIVES
from chad.simplify.variation import carried, reachable


def activity(body: Block, inputs: Iterable[Atom]) -> set[Atom]:
    """Return the active variables of a block, for a derivative with respect to `inputs`."""
    uses, sources = defaultdict[Atom, list[Atom]](list), defaultdict[Atom, list[Atom]](list)
    ruled = []
    for statement in body.walk():
        if isinstance(statement.op, ir.Ruled):
            ruled.append((statement, statement.op))
        for source, target in _flows(statement):
            if isinstance(source, Var) and source.dtype.is_float and target.dtype.is_float:
                uses[source].append(target)
                sources[target].append(source)
    varied = reachable(inputs, uses)
    active = varied & reachable(body.results, sources)
    for statement, op in ruled:
        if not (active.isdisjoint(statement.results) or varied.isdisjoint(op.captured)):
            message = (
                f"`{op.rule.name}` has an `adjoint`, so a function passed to it may not capture"
                " a value being differentiated; pass that value as an argument"
            )
            raise CompileError(op.rule.on_capture or message, statement.location)
    return active


def _flows(statement: Statement) -> Iterator[tuple[Atom, Var]]:
    """Yield a pair for each operand that passes a derivative on to a result or an accumulator."""
    op, results = statement.op, statement.results
    if isinstance(op, ir.Apply):
        pairs = zip(op.arguments, PRIMITIVES[op.primitive].slopes, strict=True)
        yield from ((operand, results[0]) for operand, slope in pairs if slope)
    elif isinstance(op, ir.Add):
        yield op.value, op.accumulator
    elif isinstance(op, ir.Ruled):
        yield from product((*op.arguments, *op.captured), results)
    elif isinstance(op, ir.Call):
        yield from product(op.operands, compress(results, OPERATIONS[op.name].rules))
    elif not ir.blocks(op):
        yield from product(ir.operands(op), results)
    yield from carried(statement)
