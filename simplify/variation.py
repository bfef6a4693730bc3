"""Which results of a loop or a branch change with some of the values that it reads."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import product

from chad.lang import ir
from chad.lang.ir import Atom, Block, Statement, Var


def reached(statement: Statement, seeds: Iterable[Var]) -> set[Atom]:
    """The seeds and all that depends on them, at any depth."""
    edges = defaultdict[Atom, list[Atom]](list)
    for each in Block((statement,)).walk():
        for source, target in dependences(each):
            edges[source].append(target)
    return reachable(seeds, edges)


def dependences(statement: Statement) -> Iterator[tuple[Atom, Var]]:
    """Pair each value that the statement reads with each that it makes from it."""
    op, made = statement.op, (*statement.results, *statement.writes)
    if not isinstance(op, ir.For | ir.Loop | ir.If):
        yield from product(statement.free, made)
        return
    control = (op.bound or op.states[0]) if isinstance(op, ir.Loop) else ir.operands(op)[0]
    yield from product([control], made)
    yield from carried(statement)


def carried(statement: Statement) -> Iterator[tuple[Atom, Var]]:
    """Where values go on their way into, around and out of its blocks."""
    op, results = statement.op, statement.results
    for block in ir.blocks(op):
        yield from zip(block.results, results, strict=True)
    if isinstance(op, ir.Loop):
        yield from zip(op.starts, results, strict=False)
        yield from zip(op.starts, op.states, strict=True)
        yield from zip(op.body.results, op.states, strict=False)


def reachable(roots: Iterable[Atom], edges: Mapping[Atom, list[Atom]]) -> set[Atom]:
    found = set(roots)
    pending = list(found)
    while pending:
        new = set(edges.get(pending.pop(), ())) - found
        found |= new
        pending += new
    return found
