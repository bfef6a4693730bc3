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

from collections.abc import Callable, Sequence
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
        nested, count = loops[0], len(outer.states)
        if not (outer.bound and inner.bound) or inner.bound in (
            outer.index,
            *outer.body.definitions,
        ):
            return None
        if {*inner.starts} != {*outer.states} or len(inner.states) != count:
            return None
        lasts = dict(zip(inner.starts, nested.results, strict=False))
        if outer.body.results[:count] != tuple(map(lasts.get, outer.states)):
            return None
        if not {*outer.body.results[count:]} <= {*nested.results[count:]}:
            return None
        others = [each for each in outer.body.statements if each is not nested]
        used = Block(tuple(others)).free | inner.body.free
        if not (
            used.isdisjoint([*outer.states, *nested.results]) and all(it.pure for it in others)
        ):
            return None
        is_large = min(sizes(outer.bound), sizes(inner.bound)) >= _SHORTEST_SIDE
        return (
            cls(outer, nested, inner)
            if is_large and costs.work(inner.body) >= _LEAST_WORK
            else None
        )

    def is_legal(self, integers: Integers) -> bool:
        """Tell whether any two cells that meet in an array are in the same order by diagonals."""
        inner, count, rest = self.inner, len(self.inner.states), Block(tuple(self.rest))
        nexts, outputs = inner.body.results[:count], inner.body.results[count:]
        if [*map(self.origins.get, nexts)] != [*inner.states] or self.origins.keys() & {*outputs}:
            return False
        reads = [each for each in rest.walk() if not self.origins.keys().isdisjoint(each.reads)]
        if not all(isinstance(it.op, ir.Index) and it.op.array in inner.states for it in reads):
            return False
        uses = [each.op for each in (*reads, *self.writes)]
        varying = {
            *self.origins,
            *(it for each in rest.walk() for it in (*each.results, *ir.bound_by(each.op))),
        }
        if not varying.isdisjoint(size for each in outputs for size in each.shape):
            return False
        places: list[tuple[Var, type, list[int]]] = []
        firsts: dict[Var, Sequence[Atom]] = {}
        for op in (each for each in uses if isinstance(each, ir.Index | ir.Update | ir.Add)):
            origin = self.origins[ir.operands(op)[0]]
            if len(op.indices) != 2 or len(origin.shape) != 2 or any(getattr(op, "spans", ())):
                return False
            offsets = []
            first = firsts.setdefault(origin, op.indices)
            for index, base, own in zip(
                op.indices, first, (self.outer.index, inner.index), strict=True
            ):
                slope, fixed = integers.polynomial(index).split(own)
                gap = integers.gap(index, base)
                is_fixed = fixed.unknowns.isdisjoint([self.outer.index, inner.index, *varying])
                if slope.constant not in (1, -1) or gap is None or not is_fixed:
                    return False
                offsets.append(gap * slope.constant)
            places.append((origin, type(op), offsets))
        return all(
            array is not other
            or kind is like is not ir.Update
            or (a[0] - b[0]) * (a[1] - b[1]) >= 0
            for (array, kind, a), (other, like, b) in combinations(places, 2)
        )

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
