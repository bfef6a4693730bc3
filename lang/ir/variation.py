"""Find which values depend on which others, also through loops and branches."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import compress, product

from chad.lang import ir
from chad.lang.ir import Atom, Block, Statement, Var
from chad.lang.ops.operations import OPERATIONS
from chad.lang.ops.primitives import PRIMITIVES


def reached(statement: Statement, seeds: Iterable[Var]) -> set[Atom]:
    """Return the seeds, and every value in the statement that depends on them, at any depth."""
    edges = defaultdict[Atom, list[Atom]](list)
    for each in Block((statement,)).walk():
        for source, target in dependences(each):
            edges[source].append(target)
    return reachable(seeds, edges)


def dependences(statement: Statement) -> Iterator[tuple[Atom, Var]]:
    """Yield a pair (source, target) for each value that a statement makes directly from another.

    The statements inside its blocks are not visited.
    """
    op, made = statement.op, (*statement.results, *statement.writes)
    if not isinstance(op, ir.For | ir.Loop | ir.If):
        yield from product(statement.free, made)
        return
    control = (op.bound or op.states[0]) if isinstance(op, ir.Loop) else ir.operands(op)[0]
    yield from product([control], made)
    yield from carried(statement)


def carried(statement: Statement) -> Iterator[tuple[Atom, Var]]:
    """Yield a pair (source, target) for each value that enters or leaves a statement's blocks.

    That includes a loop's state, on its way from one step to the next.
    """
    op, results = statement.op, statement.results
    for block in ir.blocks(op):
        yield from zip(block.results, results, strict=True)
    if isinstance(op, ir.Loop):
        yield from zip(op.starts, results, strict=False)
        yield from zip(op.starts, op.states, strict=True)
        yield from zip(op.body.results, op.states, strict=False)


def slope_flows(statement: Statement) -> Iterator[tuple[Atom, Var]]:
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


def reachable(roots: Iterable[Atom], edges: Mapping[Atom, list[Atom]]) -> set[Atom]:
    """Return the roots, and every atom that a path of edges leads to from them."""
    found = set(roots)
    pending = list(found)
    while pending:
        new = set(edges.get(pending.pop(), ())) - found
        found |= new
        pending += new
    return found
