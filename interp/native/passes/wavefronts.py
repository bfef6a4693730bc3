"""Fill a table along its diagonals, if each cell needs the ones above it and to its left.

    loop r for i < n { loop r for j < m { r with [i + 1, j + 1] = f(r[i, j + 1], r[i + 1, j]) } }
        =>
    loop r for d < n + m - 1 {
      let cells = for k < length { f(...) };
      loop r for k < length { r with [...] = cells[k] }
    }

Each cell of a row waits for the one before, but those of a diagonal can run in lanes. Only the
writes are then left in order. Dynamic time warping and sequence alignment have this form, as do
their gradients.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from itertools import combinations

from chad.interp.native.passes import costs
from chad.interp.sizes import Estimates
from chad.lang import ir
from chad.lang.ir import ONE, ZERO, Atom, Block, Statement, Var
from chad.lang.ir.builder import Builder
from chad.lang.ir.integers import Integers
from chad.lang.ir.regions import Steps
from chad.lang.ir.replay import Replay
from chad.simplify.drafting import drafted, read

_SHORTEST_SIDE = 30
_LEAST_WORK = 12  # cycles in a cell, since the writes and the strided reads cost too
_MOST_TABLES = 31  # a `for` over more tables than this has the lanes itself

_Use = ir.Index | ir.Update | ir.Add


def along_diagonals(body: Block, sizes: Estimates) -> Block:
    def visit(block: Block) -> Block:
        return block.with_statements(new for old in block.statements for new in change(old))

    def change(statement: Statement) -> list[Statement]:
        op = statement.op
        if isinstance(op, ir.For) and sizes(op.bound) > _MOST_TABLES:
            return [statement]
        if isinstance(op, ir.Loop) and (table := _Table.of(op, sizes)):
            if table.is_legal(Integers(body)):
                steps, results = drafted(statement, table.emit)
                pairs = zip(statement.results, results, strict=True)
                return [*steps, *(read(old, new, (), statement) for old, new in pairs)]
        return [statement.map_blocks(visit)]

    return visit(body)


class _Table:
    """Two nested loops that carry the same arrays. `writes` make the arrays' next versions."""

    def __init__(self, outer: ir.Loop, nested: Statement, inner: ir.Loop) -> None:
        self.outer, self.nested, self.inner = outer, nested, inner
        self.origins: dict[Atom, Var] = {each: each for each in inner.states}
        self.writes: list[Statement] = []
        self.rest = [each for each in outer.body.statements if each is not nested]
        for each in inner.body.statements:
            is_write = isinstance(each.op, ir.Update | ir.Open | ir.Add | ir.Close)
            if is_write and (origin := self.origins.get(each.reads[0])):
                self.origins.update(dict.fromkeys(each.results, origin))
                self.writes.append(each)
            else:
                self.rest.append(each)

    @classmethod
    def of(cls, outer: ir.Loop, sizes: Estimates) -> _Table | None:
        loops = [each for each in outer.body.statements if each.loops]
        if len(loops) != 1 or not isinstance(inner := loops[0].op, ir.Loop):
            return None
        if not (outer.bound and inner.bound and _only_wraps(outer, loops[0], inner)):
            return None
        is_large = min(sizes(outer.bound), sizes(inner.bound)) >= _SHORTEST_SIDE
        is_slow = costs.work(inner.body) >= _LEAST_WORK
        return cls(outer, loops[0], inner) if is_large and is_slow else None

    def is_legal(self, integers: Integers) -> bool:
        """Tell whether any two cells that meet in an array are in the same order by diagonals."""
        inner, count, rest = self.inner, len(self.inner.states), Block(tuple(self.rest))
        nexts, outputs = inner.body.results[:count], inner.body.results[count:]
        if [*map(self.origins.get, nexts)] != [*inner.states] or self.origins.keys() & {*outputs}:
            return False
        reads = [each for each in rest.walk() if not self.origins.keys().isdisjoint(each.reads)]
        if not all(isinstance(it.op, ir.Index) and it.op.array in inner.states for it in reads):
            return False
        varying = {it for each in rest.walk() for it in (*each.results, *ir.bound_by(each.op))}
        varying |= {self.outer.index, inner.index}
        if not varying.isdisjoint(size for each in outputs for size in each.shape):
            return False
        uses = defaultdict[Var, list[_Use]](list)
        for each in (*reads, *self.writes):
            if isinstance(each.op, _Use):
                uses[self.origins[each.reads[0]]].append(each.op)
        return all(
            len(array.shape) == 2 and self._keeps_order(own, integers, varying)
            for array, own in uses.items()
        )

    def _keeps_order(self, uses: list[_Use], integers: Integers, varying: set[Var]) -> bool:
        """Tell that for one array, whose row must move with `i`, and whose column with `j`."""
        if any(len(each.indices) != 2 or any(getattr(each, "spans", ())) for each in uses):
            return False
        sign = 1  # negative if just one of the two moves backwards
        for index, loop in zip(uses[0].indices, (self.outer, self.inner), strict=True):
            slope, fixed = integers.polynomial(index).split(loop.index)
            if slope.constant not in (1, -1) or not fixed.unknowns.isdisjoint(varying):
                return False
            sign *= slope.constant
        for first, second in combinations(uses, 2):
            down, across = map(integers.gap, first.indices, second.indices)
            if down is None or across is None:
                return False
            commute = type(first) is type(second) is not ir.Update
            if not commute and sign * down * across < 0:
                return False
        return True

    def emit(self, builder: Builder) -> list[Atom]:
        """Emit the loop over the diagonals, and return what the outer loop gave."""
        outer, inner, apply = self.outer, self.inner, builder.apply
        assert outer.bound and inner.bound
        n, m, count = outer.bound, inner.bound, len(inner.states)
        given = dict(zip(outer.states, outer.starts, strict=True))
        blanks = [builder.zeros((n, m, *it.shape), it.dtype) for it in inner.body.results[count:]]
        diagonals = Steps(builder, apply("subtract", apply("add", n, m), ONE))
        starts = [*(given[each] for each in inner.starts if isinstance(each, Var)), *blanks]
        arrays = [diagonals.carry(each) for each in starts]
        with builder.inside(diagonals.scope):
            after = apply("add", diagonals.index, ONE)
            top = apply("max", apply("subtract", after, m), ZERO)
            length = apply("subtract", apply("min", after, n), top)

            def at_cell(position: Atom) -> Replay:
                row = apply("add", top, position)
                values: dict[Atom, Atom] = {
                    outer.index: row,
                    inner.index: apply("subtract", diagonals.index, row),
                }
                return Replay(
                    builder, values={**values, **dict(zip(inner.states, arrays, strict=False))}
                )

            following = self._one_diagonal(builder, length, arrays, at_cell)
        found = dict(zip(self.nested.results, diagonals.finish(following), strict=True))
        return [found[each] for each in outer.body.results if isinstance(each, Var)]

    def _one_diagonal(
        self, builder: Builder, length: Atom, arrays: list[Var], at_cell: Callable[[Atom], Replay]
    ) -> list[Atom]:
        inner, count = self.inner, len(self.inner.states)
        outputs, rest = inner.body.results[count:], Block(tuple(self.rest))
        written = [
            op.value for each in self.writes if isinstance(op := each.op, ir.Update | ir.Add)
        ]
        values = [each for each in dict.fromkeys((*written, *outputs)) if each in rest.definitions]
        cells = builder.begin_loop(length)
        with builder.inside(cells.scope):
            yields = at_cell(cells.index).block(Block(rest.statements, tuple(values)))
        tables = builder.end_loop(cells, yields, [False] * len(yields))

        writing = Steps(builder, length)
        carried = [writing.carry(each) for each in arrays]
        with builder.inside(writing.scope):
            replay = at_cell(writing.index)
            replay.values.update(zip(inner.states, carried, strict=False))
            positions = (it for each in self.writes for it in getattr(each.op, "indices", ()))
            replay.block(Block(tuple(rest.needed_for(positions))))
            computed = [builder.index(each, [writing.index]) for each in tables]
            replay.values.update(zip(values, computed, strict=True))
            following = replay.block(Block(tuple(self.writes), inner.body.results[:count]))
            cell = replay.each([self.outer.index, inner.index])
            following += [
                builder.update(tape, cell, [False, False], replay(value))
                for tape, value in zip(carried[count:], outputs, strict=True)
            ]
        return writing.finish(following)


def _only_wraps(outer: ir.Loop, nested: Statement, inner: ir.Loop) -> bool:
    """Tell whether a loop does no more than to hand its states to an inner one of fixed length."""
    count, others = len(outer.states), [it for it in outer.body.statements if it is not nested]
    lasts = dict(zip(inner.starts, nested.results, strict=False))
    used = Block(tuple(others)).free | inner.body.free
    return (
        inner.bound not in (outer.index, *outer.body.definitions)
        and len(inner.states) == count
        and outer.body.results[:count] == tuple(map(lasts.get, outer.states))
        and {*outer.body.results[count:]} <= {*nested.results[count:]}
        and used.isdisjoint([*outer.states, *nested.results])
        and all(each.pure for each in others)
    )
