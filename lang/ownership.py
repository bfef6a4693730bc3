"""Which arrays may be taken over instead of copied.

An array that is handed on (as an accumulator's start, or as the result of a block) can be taken
over if the same block made it afresh and nothing reads it, or a view of it, afterwards.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from chad.lang import ir


@dataclass
class Ownership:
    starts: set[ir.Statement] = field(default_factory=set)  # each `Open` that needs no copy
    results: set[tuple[ir.Block, int]] = field(default_factory=set)  # by block and position


def ownership(function: ir.Function) -> Ownership:
    found = Ownership()
    _analyse(function.body, found)
    for statement in function.body.walk():
        for block in ir.blocks(statement.op):
            _analyse(block, found)
    return found


def _analyse(block: ir.Block, found: Ownership) -> None:
    owners: dict[ir.Atom, ir.Atom] = {}  # from each array to the fresh one that holds its memory
    last_read: dict[ir.Atom, ir.Statement] = {}
    for statement in block.statements:
        for read in statement.free & owners.keys():
            last_read[owners[read]] = statement
        if not isinstance(statement.op, ir.Index | ir.Reshape):
            owners.update((result, result) for result in statement.results if result.shape)
        elif statement.op.array in owners and statement.results[0].shape:
            owners[statement.results[0]] = owners[statement.op.array]
    given = Counter(owners[each] for each in block.results if each in owners)
    for position, result in enumerate(block.results):
        if given[result] == 1:
            found.results.add((block, position))
    for array, statement in last_read.items():
        if statement.op == ir.Open(array) and not given[array]:
            found.starts.add(statement)
