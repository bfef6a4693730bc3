"""Generate code for loops, which run step by step, in lanes, or as a matrix product."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

from chad.interp.native.assembly import DOUBLE, FLOAT, I1, POINTER, Cell, Ramp, Value
from chad.interp.native.codegen import scalars
from chad.interp.native.codegen.long_sums import in_stretches, sums_in_f64
from chad.interp.native.codegen.memory import View
from chad.interp.native.codegen.statements import Results, Statements
from chad.interp.native.codegen.states import states_of
from chad.interp.native.passes.sites import Nest
from chad.interp.native.runtime import blas, products
from chad.lang import ir
from chad.lang.ir import Atom, Block, Const, Statement, Var

_SHORT = 16  # LLVM may unroll a loop of this many steps, and it need not test for Ctrl-C


class Loops(Statements):
    """The code generator for all statements, including loops, on one thread."""

    def loop(self, statement: Statement, op: ir.For | ir.Loop) -> Results:
        if isinstance(op, ir.Loop):
            return self._steps(statement, op)
        if nest := self.kernel.schedule.nests.get(statement):
            self._multiply(nest)
            return []
        outputs = [self.allocate(each) if each.shape else None for each in statement.results]
        sums = iter(
            self.iterate(statement, op, self.code.number(0), self.scalar(op.bound), outputs)
        )
        return [each or next(sums) for each in outputs]

    def iterate(
        self,
        statement: Statement,
        loop: ir.For,
        start: Value,
        stop: Value,
        outputs: Sequence[View | None],
    ) -> list[Value]:
        """Emit the iterations from `start` to `stop`, and return the loop's sums over them.

        Stacked results go into `outputs`.
        """
        code, lanes = self.code, self.kernel.schedule.lanes.get(statement)
        summed = [each for each in statement.results if not each.shape]
        elements = [scalars.ELEMENTS[each.dtype] for each in summed]
        widens = sums_in_f64(self, statement, loop)
        zeros = [code.number(0, DOUBLE if widens and each == FLOAT else each) for each in elements]

        def step(index: Value, sums: Sequence[Cell], mask: Value | None = None) -> None:
            self.values[loop.index] = index
            with self._yielding(loop.body, statement.results, outputs, index):
                terms = (
                    each for each, sums in zip(loop.body.results, loop.summed, strict=True) if sums
                )
                for cell, term in zip(sums, map(self.scalar, terms), strict=True):
                    kept = mask.pick(term, 0) if mask else term
                    cell.set(cell.value + scalars.cast(cell.element, kept))

        if lanes is None:
            sums = [
                code.cell(zero.spread(self.lanes_of(each)))
                for zero, each in zip(zeros, summed, strict=True)
            ]
            with (
                in_stretches(self, statement, sums, start, stop, 1) as stretch,
                self._counting(statement, loop, *stretch, 1) as index,
            ):
                step(index, sums)
            return list(map(scalars.cast, elements, (each.value for each in sums)))

        if lanes.backs_up:
            (width,) = lanes.widths
            sums = [code.cell(each.spread(width)) for each in zeros]
            with (
                in_stretches(self, statement, sums, start, stop, width) as stretch,
                self._counting(statement, loop, *stretch, width) as first,
            ):
                is_uneven = (stop % width).known != 0
                index = Ramp(
                    first.at_most(stop - width) if is_uneven else first, first.like(1), width
                )
                is_new = index >= first if is_uneven else None
                self.once = dict.fromkeys(statement.writes, is_new) if is_new else {}
                with self.within(width, None, lanes.variance):
                    step(index, sums, is_new)
                self.once = {}
            return list(map(scalars.cast, elements, (each.value.reduced("add") for each in sums)))

        stop, running = stop.at_least(start), zeros
        widths = lanes.widths if lanes.masked else (*lanes.widths, 1)
        for position, width in enumerate(widths):
            left, is_last = (stop - start).known, position == len(widths) - 1
            if left is not None and left < (1 if is_last else width):
                continue
            end = stop if is_last else stop - (stop - start) % width
            sums = [code.cell(_narrowed(each, width)) for each in running]
            stretches = (
                in_stretches(self, statement, sums, start, end, width)
                if position == 0  # the others take only a few steps
                else nullcontext((start, end))
            )
            with stretches as stretch, self._counting(statement, loop, *stretch, width) as first:
                index = Ramp(first, first.like(1), width) if width > 1 else first
                mask = (
                    Ramp(first.like(0), first.like(1), width) < stop - first
                    if is_last and width > 1
                    else None
                )
                with self.within(width, mask, lanes.variance if width > 1 else None):
                    step(index, sums, mask)
            start, running = end, [each.value for each in sums]
        return list(map(scalars.cast, elements, (each.reduced("add") for each in running)))

    @contextmanager
    def _yielding(
        self,
        body: Block,
        results: Sequence[Var],
        outputs: Sequence[View | None],
        index: Value,
        given: Sequence[Atom] = (),
    ) -> Iterator[None]:
        """Emit one iteration, and store its stacked results in their rows of the outputs."""
        rows = {k: each.part([index]) for k, each in enumerate(outputs) if each}
        for position, row in rows.items():
            if row.shape:
                self.direct(body, position, row, results[position].shape[1:])
        with self.block(body, given):
            for position, row in rows.items():
                self.put(row, body.results[position])
            yield

    @contextmanager
    def _counting(
        self, statement: Statement, loop: ir.For | ir.Loop, start: Value, stop: Value, step: int
    ) -> Iterator[Value]:
        """Emit the counting loop itself, with a test for Ctrl-C if it could run for long."""
        inside = list(statement.children())
        is_leaf = not any(each.loops or any(one.shape for one in each.results) for each in inside)
        short = isinstance(loop.bound, Const) and loop.bound.value <= _SHORT
        # A loop that passes over an array needs no test, since the size of memory bounds its time.
        passes = any(
            each.shape[:1] == (loop.bound,)
            for each in statement.results[len(ir.bound_by(loop)) - 1 :]
        )
        passes = passes or any(_walks(each, loop.index) for each in inside)
        looks = not (is_leaf and passes) and not (short and is_leaf)
        if not looks:
            self.spend((stop - start).at_least(0))
        with self.code.count(stop, start, step, unroll=short and is_leaf) as index:
            yield index
            if looks:
                self.spend((1 + len(inside) // 4) * step)
                self.look_for_interrupt()

    def _steps(self, statement: Statement, loop: ir.Loop) -> Results:
        """Emit a sequential `Loop`."""
        code, count = self.code, len(loop.states)
        code.packs |= any(each.shape and self.is_small(each.shape) for each in loop.states)
        outputs = [None] * count + [self.allocate(each) for each in statement.results[count:]]
        states = states_of(self, statement, outputs)

        def step(index: Value) -> None:
            self.values[loop.index] = index
            for state, carried in zip(loop.states, states, strict=True):
                self.bind(state, carried.enter(index))
            with self._yielding(loop.body, statement.results, outputs, index, loop.states):
                # Read every next state before writing any, since states may swap places.
                for write in [each.following() for each in states]:
                    write()

        if loop.bound:
            with self._counting(
                statement, loop, code.number(0), self.scalar(loop.bound), 1
            ) as index:
                step(index)
        else:
            with code.repeat() as go_on_if:
                running = states[0].end()
                assert isinstance(running, Value)
                go_on_if(running)
                step(code.number(0))
                self.spend(1 + len(loop.body.statements) // 4)
                self.look_for_interrupt()
        return [*(each.end() for each in states), *filter(None, outputs)]

    def _multiply(self, nest: Nest) -> None:
        """Emit a call of the runtime's matrix product, in place of a nest of three loops."""
        code, zero = self.code, self.code.number(0)

        def offsets(moving: ir.For | None) -> list[View]:
            """Evaluate the places in A, B and C, with the `moving` loop's index as a ramp.

            The step of each offset is then that matrix's stride along the loop.
            """
            for axis in nest.axes:
                self.values[axis.index] = Ramp(zero, zero + 1, 2) if axis is moving else zero
            with self.block(Block(nest.steps)):
                return [self.view(array).part([*map(self.scalar, at)]) for array, at in nest.parts]

        m, n, k = (
            [each.offset.step if isinstance(each.offset, Ramp) else zero for each in offsets(axis)]
            for axis in nest.axes
        )
        a, b, c = (
            products.Matrix(view.start, down[at], across[at], view.element)
            for at, (view, down, across) in enumerate(
                zip(offsets(None), (m, k, m), (k, n, n), strict=True)
            )
        )
        self.kernel.libraries.add(f"products.{a.element}")
        routine = code.number(0, POINTER)
        if self.kernel.schedule.uses_blas(nest):
            self.kernel.libraries.add("blas")
            routine = blas.address(code, "gemm", a.element)
        rows, columns, depth = self.lengths(each.bound for each in nest.axes)
        sign, careful = code.number(nest.term.sign, a.element), code.number(nest.term.careful, I1)
        product = products.Product(rows, columns, depth, a, b, c, sign, careful, routine)
        self.stop_if(products.multiply(self.workspace, product))
        self.spend(rows * columns * depth >> 5)


def _walks(statement: Statement, index: Var) -> bool:
    """Tell whether a statement indexes an array by this loop index."""
    op = statement.op
    return isinstance(op, ir.Index | ir.Add | ir.Update) and index in op.indices


def _narrowed(vector: Value, width: int) -> Value:
    """Return a vector of `width` lanes with the same sum. A scalar must be 0, unless that is 1."""
    if vector.lanes == 1 or width == 1:
        return vector.reduced("add").spread(width)
    parts = [vector.shuffled(range(at, at + width)) for at in range(0, vector.lanes, width)]
    return sum(parts[1:], parts[0])
