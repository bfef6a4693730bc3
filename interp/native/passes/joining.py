"""Make the pieces of a long array where they end up, so `concat` and `reshape` copy nothing.

    for i < n { if i < s { f(i) } else { g(i) } }
        =>
    let a = for i < s { f(i) };  let b = for k < n - s { g(s + k) };
    zeros(n) with [:s] = a with [s:] = b

`Places` then finds that `a` and `b` can be made inside the array of zeros, which then needs no
filling.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import partial

from chad.interp.sizes import Estimates
from chad.lang import ir
from chad.lang.ir import ZERO, Atom, Block, Statement, Var
from chad.lang.ir.builder import Builder
from chad.lang.ops.primitives import is_trivial
from chad.simplify.drafting import drafted, read, zeros

_SHORTEST = 1024


def split_into_pieces(block: Block, sizes: Estimates) -> Block:
    """Return a draft with long loops split. Nested loops stay, since they may run in lanes."""
    statements: list[Statement] = []
    for statement in block.statements:
        op = statement.op
        if isinstance(op, ir.If):
            statement = statement.map_blocks(partial(split_into_pieces, sizes=sizes))
        long = isinstance(op, ir.For) and op.summed == (False,) and sizes(op.bound) >= _SHORTEST
        statements += _split(statement) if long and statement.pure else [statement]
    return block.with_statements(statements)


def _split(statement: Statement) -> list[Statement]:
    loop, (result,), at = statement.op, statement.results, statement.location
    assert isinstance(loop, ir.For)
    body, (value,) = loop.body, loop.body.results
    branch = body.definitions.get(value) if isinstance(value, Var) else None
    if not (branch and isinstance(branch.op, ir.If) and isinstance(branch.op.condition, Var)):
        return [statement]
    test = body.definitions.get(condition := branch.op.condition)
    if not (test and isinstance(test.op, ir.Apply) and test.op.primitive == "less"):
        return [statement]
    index, limit = test.op.arguments
    if index is not loop.index or value.shape or not ir.variables([limit]) <= statement.free:
        return [statement]

    def lengths(builder: Builder) -> tuple[Atom, Atom]:
        whole = builder.length(loop.bound)
        first = builder.apply("min", builder.length(limit), whole)
        return first, builder.apply("subtract", whole, first)

    steps, counts = drafted(statement, lengths)
    pieces = [Var(result.dtype, (count,)) for count in counts]
    updates = [zeros(result.dtype, result.shape, statement)]
    for piece, start, holds in zip(pieces, (ZERO, counts[0]), (ir.TRUE, ir.FALSE), strict=True):
        position = Statement((loop.index,), ir.Apply("add", (own := Var(ir.I64), start)), at)
        inside = [
            read(condition, holds, (), test) if each is test else each for each in body.statements
        ]
        part = ir.For(piece.shape[0], own, Block((position, *inside), body.results), (False,))
        steps.append(Statement((piece,), part, at))
        update = ir.Update(updates[-1].results[0], (start,), (True,), piece, checked=False)
        updates.append(Statement((Var(result.dtype, result.shape),), update, at))
    return [*steps, *updates, read(result, updates[-1].results[0], (), statement)]


def sizes_first(block: Block) -> list[Statement]:
    """Return the integer arithmetic that needs nothing else in the block, and so can run first.

    It is safe to run these statements a second time.
    """
    early, unknown = list[Statement](), set[Var]()
    for each in block.statements:
        plain = isinstance(each.op, ir.Apply) and is_trivial(each) and not each.can_fail
        if plain and each.results[0].dtype is ir.I64 and unknown.isdisjoint(each.free):
            early.append(each)
        else:
            unknown.update(each.results)
    return early


@dataclass(frozen=True)
class Place:
    """Where an array can be made directly: in `whole`, from the row `start`.

    `user` is the statement that would otherwise copy it there.
    """

    whole: Var
    start: Atom
    user: Statement


class Places:
    """Finds the arrays, outside all loops, that can be made where they end up.

    `found` maps each to its `Place`. `unfilled` holds the results of `Fill`s that need not be
    filled, since two pieces overwrite them from the start. `blanks` maps the update of the second
    piece to the fill's value, for any elements that are left after it.
    """

    def __init__(self, body: Block) -> None:
        self.found: dict[Atom, Place] = {}
        self.unfilled: set[Atom] = set()
        self.blanks: dict[Statement, Atom] = {}
        self._uses = Counter(body.results)
        for statement in body.walk():
            self._uses.update(ir.operands(statement.op))
            self._uses.update(each for block in ir.blocks(statement.op) for each in block.results)
        self._block(body)

    def _block(self, block: Block) -> None:
        # The makers of the arrays since the last assert, which may guard a size.
        fresh: dict[Atom, Statement] = {}
        for statement in block.statements:
            op = statement.op
            for side in ir.blocks(op) if isinstance(op, ir.If) else ():
                self._block(side)
            if isinstance(op, ir.Reshape):
                self._add(op.array, Place(statement.results[0], ZERO, statement), fresh)
            elif isinstance(op, ir.Update) and (first := self._only_for(op.array, fresh)):
                before = first.op
                if isinstance(before, ir.Update) and (blank := self._only_for(before.array, fresh)):
                    starts = (*before.indices, *op.indices) == (ZERO, *before.value.shape[:1])
                    if (
                        starts
                        and before.spans == op.spans == (True,)
                        and isinstance(blank.op, ir.Fill)
                    ):
                        self.unfilled.add(whole := blank.results[0])
                        self.blanks[statement] = blank.op.value
                        self._add(before.value, Place(whole, ZERO, first), fresh)
                        self._add(op.value, Place(whole, op.indices[0], statement), fresh)
            if statement.asserts:
                fresh.clear()
            fresh.update(dict.fromkeys(statement.results, statement))

    def _only_for(self, array: Atom, fresh: dict[Atom, Statement]) -> Statement | None:
        """Return the statement that made an array, if the array is fresh and has only one use."""
        return fresh.get(array) if self._uses[array] == 1 else None

    def _add(self, array: Atom, place: Place, fresh: dict[Atom, Statement]) -> None:
        maker = self._only_for(array, fresh)
        if maker and isinstance(maker.op, ir.For | ir.Reshape):
            self.found[array] = place
