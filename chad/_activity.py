"""Which floats need a derivative: those that change with the inputs and that change the results."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import product

from chad.lang import ir
from chad.lang.errors import CompileError
from chad.lang.ir import Atom, Block, Statement, Var
from chad.lang.primitives import PRIMITIVES


def activity(body: Block, inputs: Iterable[Atom]) -> set[Atom]:
    uses, sources = defaultdict[Atom, list[Atom]](list), defaultdict[Atom, list[Atom]](list)
    ruled = []
    for statement in body.walk():
        if isinstance(statement.op, ir.Ruled):
            ruled.append((statement, statement.op))
        for source, target in _flows(statement):
            if isinstance(source, Var) and source.dtype.is_float and target.dtype.is_float:
                uses[source].append(target)
                sources[target].append(source)
    varied = _reachable(inputs, uses)
    active = varied & _reachable(body.results, sources)
    for statement, op in ruled:
        if not (active.isdisjoint(statement.results) or varied.isdisjoint(op.captured)):
            message = (
                f"`{op.rule.name}` has an `adjoint`, so a function passed to it may not capture"
                " a value being differentiated; pass that value as an argument"
            )
            raise CompileError(message, statement.location)
    return active


def _flows(statement: Statement) -> Iterator[tuple[Atom, Var]]:
    op, results = statement.op, statement.results
    if isinstance(op, ir.Apply):
        pairs = zip(op.arguments, PRIMITIVES[op.primitive].slopes, strict=True)
        yield from ((operand, results[0]) for operand, slope in pairs if slope)
    elif isinstance(op, ir.Add):
        yield op.value, op.accumulator
    elif isinstance(op, ir.Ruled):
        yield from product((*op.arguments, *op.captured), results)
    elif not ir.blocks(op):
        yield from product(ir.operands(op), results)
    for block in ir.blocks(op):
        yield from zip(block.results, results, strict=True)
    if isinstance(op, ir.Loop):
        yield from zip(op.starts, results, strict=False)
        yield from zip(op.starts, op.states, strict=True)
        yield from zip(op.body.results, op.states, strict=False)


def _reachable(roots: Iterable[Atom], edges: Mapping[Atom, list[Atom]]) -> set[Atom]:
    found = set(roots)
    pending = list(found)
    while pending:
        new = set(edges.get(pending.pop(), ())) - found
        found |= new
        pending += new
    return found
