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
from functools import partial

from chad.interp.sizes import Estimates
from chad.lang import ir
from chad.lang.frozen import frozen
from chad.lang.ir import ZERO, Atom, Block, Statement, Var
from chad.lang.ir.builder import Builder
from chad.lang.ir.integers import Integers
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


@frozen
class Place:
    """Where an array can be made directly: in `whole`, from the row `start`.

    `user` is the statement that would otherwise copy it there.
    """

    whole: Var
    start: Atom
    user: Statement


class Places:
    """Finds the arrays that can be made where they end up.

    `found` maps each to its `Place`. `unfilled` holds the results of `Fill`s that need not be
    filled, since pieces overwrite them from the start. `blanks` maps the update of the last piece
    to the fill's value, for any elements that are left after it.
    """

    def __init__(self, body: Block) -> None:
        self.found: dict[Atom, Place] = {}
        self.unfilled: set[Atom] = set()
        self.blanks: dict[Statement, Atom] = {}
        self._uses, self._integers = Counter(body.results), Integers(body)
        for statement in body.walk():
            self._uses.update(ir.operands(statement.op))
            self._uses.update(each for block in ir.blocks(statement.op) for each in block.results)
        self._block(body, is_in_loop=False)

    def _block(self, block: Block, is_in_loop: bool) -> None:
        # The makers of the arrays since the last assert, which may guard a size.
        fresh: dict[Atom, Statement] = {}
        chains: dict[Atom, list[Statement]] = {}  # a `Fill` and its pieces, by the latest array
        for statement in block.statements:
            op = statement.op
            for inner in ir.blocks(op):
                self._block(inner, is_in_loop or not isinstance(op, ir.If))
            # The code of a loop's body may be written twice, with other values for its sizes.
            if is_in_loop and ir.variables(size for it in statement.results for size in it.shape):
                pass
            elif isinstance(op, ir.Reshape) and not is_in_loop:
                self._add(op.array, Place(statement.results[0], ZERO, statement), fresh)
            elif isinstance(op, ir.Fill):
                chains[statement.results[0]] = [statement]
            elif isinstance(op, ir.Update) and self._only_for(op.array, fresh):
                chain = chains.get(op.array)
                if chain and self._follows(op, chain[-1].op, is_in_loop):
                    chains[statement.results[0]] = [*chain, statement]
                    self._join([*chain, statement], fresh)
            if statement.asserts:
                fresh.clear()
            fresh.update(dict.fromkeys(statement.results, statement))

    def _follows(self, update: ir.Update, before: ir.Operation, is_in_loop: bool) -> bool:
        """Tell whether an update starts where the one before it has ended."""
        if len(update.indices) > 1 or (is_in_loop and ir.variables(update.value.shape)):
            return False
        if not isinstance(before, ir.Update):
            return update.indices[0] is ZERO
        polynomial = self._integers.polynomial
        end = polynomial(before.indices[0]) + polynomial(rows_of(before))
        return (polynomial(update.indices[0]) - end).constant == 0

    def _join(self, chain: list[Statement], fresh: dict[Atom, Statement]) -> None:
        blank, *updates = chain
        if len(updates) < 2 or blank.results[0] not in fresh:
            return
        assert isinstance(blank.op, ir.Fill)
        self.unfilled.add(whole := blank.results[0])
        self.blanks.pop(updates[-2], None)
        self.blanks[updates[-1]] = blank.op.value
        for each in updates[-2:]:
            if isinstance(op := each.op, ir.Update) and op.spans[0]:
                self._add(op.value, Place(whole, op.indices[0], each), fresh)

    def _only_for(self, array: Atom, fresh: dict[Atom, Statement]) -> Statement | None:
        """Return the statement that made an array, if the array is fresh and has only one use."""
        return fresh.get(array) if self._uses[array] == 1 else None

    def _add(self, array: Atom, place: Place, fresh: dict[Atom, Statement]) -> None:
        maker = self._only_for(array, fresh)
        if maker and isinstance(maker.op, ir.For | ir.Reshape):
            self.found[array] = place


def rows_of(update: ir.Update) -> Atom:
    """Return how many rows an update of the first axis writes."""
    return update.value.shape[0] if update.spans[0] else ir.ONE
