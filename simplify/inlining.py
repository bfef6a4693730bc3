"""Compute an array's element where it is read, if that repeats no work.

    let a = for p < n { f(p) };
    for i < n { g(a[i]) }            =>    for i < n { g(f(i)) }

    (if c { a } else { b })[i]       =>    if c { a[i] } else { b[i] }

The first rewrite applies only to reads that are proved in bounds, so no error is lost with the
array. Each step removes one read of a built array. A table that hoisting made is read many times
over, so it stays. Work does not move into a sequential loop, where it could not be vectorised. Nor
does a read move past a write to its array.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from chad.lang import ir
from chad.lang.ir import Atom, Block, Statement, Var
from chad.lang.ops.primitives import is_trivial
from chad.simplify.drafting import read

_MOST_STEPS = 120  # each link of a chain copies all before it, so a limit keeps the pass linear


def inline_elements(body: Block, views_only: bool = False) -> Block:
    """Inline the reads of built arrays. With `views_only`, only those that just move data."""
    uses: Counter[Atom] = Counter(body.results)
    for statement in body.walk():
        uses.update(ir.operands(statement.op))
        for block in ir.blocks(statement.op):
            uses.update(block.results)
    return _Inliner(uses, views_only).block(body, ())


@dataclass
class _Inliner:
    """Walks a function once, and replaces each read that qualifies with its computation.

    In its methods, `loops` holds the indices of the loops around the statement, outermost first.
    """

    uses: Counter[Atom]
    views_only: bool
    # Maps each array to the statement that makes it, as rewritten so far, and to the number of
    # loops around that statement.
    makers: dict[Atom, tuple[Statement, int]] = field(default_factory=dict)
    arithmetic: dict[Atom, ir.Apply] = field(default_factory=dict)
    depths: dict[Atom, int] = field(default_factory=dict)
    sequential: set[Var] = field(default_factory=set)  # the indices of `Loop`s
    # When each array was made, and when a statement last wanted to overwrite it, by `clock`.
    made_at: dict[Atom, int] = field(default_factory=dict)
    overwritten_at: dict[Atom, int] = field(default_factory=dict)
    clock: int = 0
    spent: set[Statement] = field(default_factory=set)  # makers whose only read was inlined

    def block(self, block: Block, loops: tuple[Var, ...]) -> Block:
        changed = [new for old in block.statements for new in self.statement(old, loops)]
        return block.with_statements(each for each in changed if each not in self.spent)

    def statement(self, statement: Statement, loops: tuple[Var, ...]) -> list[Statement]:
        op, self.clock = statement.op, self.clock + 1
        self.depths.update(dict.fromkeys(statement.results, len(loops)))
        self.made_at.update(dict.fromkeys(statement.results, self.clock))
        if not isinstance(op, ir.If) or not statement.wants.isdisjoint(_wanted_inside(statement)):
            self.overwritten_at.update(dict.fromkeys(statement.wants, self.clock))
        if isinstance(op, ir.Apply):
            self.arithmetic[statement.results[0]] = op
        elif isinstance(op, ir.Index) and op.array in self.makers:
            return self.inlined(statement, op, loops) or [statement]
        elif ir.blocks(op):
            inner = (*loops, op.index) if isinstance(op, ir.For | ir.Loop) else loops
            self.depths.update(dict.fromkeys(ir.bound_by(op), len(inner)))
            self.sequential.update([op.index] if isinstance(op, ir.Loop) else [])
            statement = statement.map_blocks(lambda child: self.block(child, inner))
            arrays = statement.results if isinstance(op, ir.For | ir.If) else ()
            self.makers.update((each, (statement, len(loops))) for each in arrays if each.shape)
        return [statement]

    def inlined(
        self, statement: Statement, op: ir.Index, loops: tuple[Var, ...]
    ) -> list[Statement] | None:
        """Return the statements that compute the element that `op` reads, or None to keep it."""
        assert isinstance(op.array, Var)
        maker, depth = self.makers[op.array]
        made = self.made_at[op.array]
        if any(self.overwritten_at.get(each, 0) >= made for each in maker.free):
            return None
        if isinstance(maker.op, ir.If):
            return _read_in_branches(statement, op, maker, maker.op)
        if op.checked:
            return None
        whole = maker
        steps: list[Statement] = []
        # These loops would compute one element more than once.
        repeating = set[Atom](loops[depth:])
        array: Atom
        array, indices, alone = (
            op.array,
            op.indices,
            self.uses[op.array] == 1 and not self.views_only,
        )
        while indices:
            assert isinstance(maker.op, ir.For) and isinstance(array, Var)
            position = maker.results.index(array)
            array, own = maker.op.body.results[position], _steps_for(maker.op, position)
            steps.append(read(maker.op.index, indices[0], (), statement))
            repeating -= {self.distinct_along(indices[0])} - self.sequential
            indices = indices[1:]
            nested = own[-1] if own and indices and _only_makes(own[-1], array) else None
            work = own[:-1] if nested else own
            is_repeated = repeating or not alone or _shares(maker, position, own)
            if is_repeated and not _is_view(work):
                return None
            if nested and len(maker.results) > 1:
                alone = alone and not _shares(maker, position, [nested])
            steps += work
            if len(steps) > _MOST_STEPS:
                return None
            if nested is None:
                break
            maker = nested
        if self.uses[op.array] == len(whole.results) == 1 and whole.pure:
            self.spent.add(whole)
        if (name := op.array.name) and not _is_view(steps):
            ir.adopt_name(statement.results[0], name.passed_on())
        return [*steps, read(statement.results[0], array, indices, statement)]

    def distinct_along(self, index: Atom) -> Atom:
        """Return the loop index of which `index` is a shift or a reversal, such as `i` for `i + 1`.

        No two iterations of that loop read the same element. Any other index is returned as it is.
        """
        op = self.arithmetic.get(index)
        if op and op.primitive in ("add", "subtract"):
            outer, inner = sorted(op.arguments, key=lambda each: self.depths.get(each, 0))
            if not self.depths.get(outer, 0):
                return self.distinct_along(inner)
        return index


def _wanted_inside(branch: Statement) -> set[Var]:
    """Return the arrays that the statements inside a branch want to overwrite."""
    return {array for each in branch.children() for array in each.wants}


def _steps_for(loop: ir.For, position: int) -> list[Statement]:
    return loop.body.needed_for([loop.body.results[position]])


def _only_makes(statement: Statement, array: Atom) -> bool:
    return isinstance(statement.op, ir.For) and array in statement.results and statement.pure


def _is_view(steps: list[Statement]) -> bool:
    """Tell whether the steps only move data. A gather is no view: its cotangent is a scatter."""
    if not all(map(is_trivial, reversed(steps))):
        return False
    looked_up = {each.results[0] for each in steps if isinstance(each.op, ir.Index)}
    return all(looked_up.isdisjoint(_positions(each)) for each in steps)


def _positions(statement: Statement) -> Iterator[Atom]:
    """Yield the operands that a statement uses as indices, or in integer arithmetic."""
    if isinstance(statement.op, ir.Index):
        yield from statement.op.indices
    elif isinstance(statement.op, ir.Apply) and statement.results[0].dtype.is_integer:
        yield from statement.op.arguments


def _shares(loop: Statement, position: int, steps: list[Statement]) -> bool:
    """Tell whether the loop needs real work in `steps` for another result or for an effect."""
    if len(loop.results) == 1 and loop.pure:
        return False
    (body,) = ir.blocks(loop.op)
    effects = [each for each in body.statements if each.asserts or each.writes & body.writes]
    wanted = [*body.results[:position], *body.results[position + 1 :]]
    others = {
        *effects,
        *body.needed_for([*wanted, *(read for each in effects for read in each.free)]),
    }
    return any(each in others and not is_trivial(each) for each in steps)


def _read_in_branches(
    statement: Statement, op: ir.Index, maker: Statement, branch: ir.If
) -> list[Statement] | None:
    """Move a read into both sides of the branch that chose its array, or return None."""
    assert isinstance(op.array, Var)
    position, sides = maker.results.index(op.array), []
    for block in (branch.then, branch.otherwise):
        array, element = block.results[position], Var(op.array.dtype, statement.results[0].shape)
        if array in block.definitions:
            return None
        sides.append(Block((read(element, array, op.indices, statement),), (element,)))
    return [Statement(statement.results, ir.If(branch.condition, *sides), statement.location)]
