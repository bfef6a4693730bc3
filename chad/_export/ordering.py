"""Order array code as a person would: the function line by line, and then its derivative backwards.

The simplifier fuses loops and lifts values out of them, which shuffles the lines of the source.
"""

from __future__ import annotations

import heapq
from collections import defaultdict

from chad._export.code import Block, Check, Let, Statement, Variable, viewed
from chad._export.tidying import overwritten
from chad.lang.errors import Location
from chad.lang.text.remarks import is_derivative


def put_in_order(body: Block, home: Location) -> None:
    _mark_derivatives(body, set())
    for block in (body, *(inner for each in body.walk() for inner in each.blocks)):
        block.statements = _in_order(block.statements, home)


def _mark_derivatives(block: Block, slopes: set[Variable]) -> None:
    for statement in block.statements:
        named = [each for each in statement.targets if is_derivative(each.name)]
        slopes.update(named)
        for inner in statement.blocks:
            _mark_derivatives(inner, slopes)
        if not isinstance(statement, Check) and (named or not slopes.isdisjoint(statement.free())):
            statement.is_derivative = True
            slopes.update(statement.targets if not statement.blocks else ())


def _is_fixed(statement: Statement) -> bool:
    """Tell whether later statements may rely on this one, as on a check."""
    if isinstance(statement, Check) or any(each.is_borrowed for each in statement.targets):
        return True
    inner = (each for block in statement.blocks for each in block.statements)
    return (isinstance(statement, Let) and statement.has_effects) or any(map(_is_fixed, inner))


def _predecessors(statements: list[Statement]) -> list[set[int]]:
    makers: dict[Variable, int] = {}
    readers: dict[Variable, list[int]] = defaultdict(list)
    bases: dict[Variable, list[Variable]] = defaultdict(list)
    found, fixed = [], list[int]()
    for position, statement in enumerate(statements):
        free = statement.free()
        needs = {*fixed, *(makers[each] for each in free if each in makers)}
        needs.update(at for each in overwritten(statement) for at in readers[each])
        found.append(needs)
        for each in free.union(*(bases[it] for it in free)):
            readers[each].append(position)
        makers.update(dict.fromkeys(statement.targets, position))
        if isinstance(statement, Let) and isinstance(
            base := viewed(statement.operands[0]), Variable
        ):
            bases.update((each, [base, *bases[base]]) for each in statement.targets)
        fixed = [position] if _is_fixed(statement) else fixed
    return found


def _in_order(statements: list[Statement], home: Location) -> list[Statement]:
    keys, line = [], home.line
    for position, statement in enumerate(statements):
        at = statement.location  # a line of a function that is called counts as that of the call
        line = at.line if at.source.name == home.source.name and at.line >= home.line else line
        keys.append((statement.is_derivative, -line if statement.is_derivative else line, position))
    waiting, followers = _predecessors(statements), defaultdict(list)
    for position, needs in enumerate(waiting):
        for each in needs:
            followers[each].append(position)
    for position, statement in reversed(list(enumerate(statements))):
        if statement.is_bookkeeping() and followers[position]:  # it goes with its first use
            keys[position] = (*min(keys[it] for it in followers[position])[:2], position)
    ready = sorted(key for key, needs in zip(keys, waiting, strict=True) if not needs)
    found = []
    while ready:
        found.append(statements[position := heapq.heappop(ready)[-1]])
        for each in followers[position]:
            waiting[each].remove(position)
            if not waiting[each]:
                heapq.heappush(ready, keys[each])
    return found
