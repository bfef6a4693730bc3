"""Code for blocks, branches, and the statements that have no block."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from chad.interp.failures import failure_of
from chad.interp.native.assembly import I1, POINTER, Cell, Ramp, Value, matched
from chad.interp.native.codegen import maths, scalars
from chad.interp.native.codegen.frame import Frame
from chad.interp.native.codegen.memory import View
from chad.interp.native.runtime import callbacks, factors, fourier, special
from chad.interp.native.runtime.calls import WRAPPED
from chad.lang import ir
from chad.lang.ir import Atom, Block, Statement, Var
from chad.lang.ops.operations import OPERATIONS
from chad.lang.ops.primitives import PRIMITIVES, is_heavy
from chad.lang.ops.spellings import CLibrary, CythonSpecial, NumpyFourier, UfuncLoop, Vector

_LONGEST_RUN = 200  # statements with no branch; LLVM takes time for the square of that
_CHECKED = {"add": "sadd", "add_terms": "sadd", "multiply": "smul", "product": "smul"}

Results = Sequence[Value | View]


class Statements(Frame):
    def loop(self, statement: Statement, op: ir.For | ir.Loop) -> Results:
        raise NotImplementedError

    @contextmanager
    def block(self, block: Block, given: Sequence[Atom] = ()) -> Iterator[None]:
        """Emit a block, whose results can be used inside the `with`. It owns the `given` arrays."""
        own, dying = {*given, *block.definitions}, self.storage.deaths(block)
        for whole in self.kernel.places.unfilled.intersection(block.definitions):
            self.values.pop(whole, None)  # from an earlier copy of this code
        for position, statement in enumerate(block.statements, 1):
            self.location = statement.location
            if position % _LONGEST_RUN == 0:
                self.spend(_LONGEST_RUN)
                self.look_for_interrupt()
            for result, value in zip(statement.results, self._statement(statement), strict=True):
                self.bind(result, value)
            self.release(each for each in dying.get(statement, ()) if each in own)
        yield
        self.release(ir.in_order(ir.variables(own & self.held)))

    def direct(self, block: Block, position: int, target: View, shape: Sequence[Atom]) -> None:
        """Let that result be made where it has to end up, if it can be."""
        root = self.storage.made_for(block, position)
        if not (isinstance(root, Var) and root in block.definitions and root.shape == tuple(shape)):
            return
        self.destinations.pop(root, None)
        # A lane's own row is far from the next lane's, which makes it slow to read.
        if (
            self.lanes == 1
            or target.is_private
            or not any(root in each.free for each in block.statements)
        ):
            self.destinations[root] = target

    def _statement(self, statement: Statement) -> Results:
        op, results = statement.op, statement.results
        match op:
            case ir.Apply():
                return [self._apply(statement, op)]
            case ir.Index():
                array = self.view(op.array)
                part = array.part(self.position(statement, array, op.indices))
                if statement in self.storage.owned.copied_rows:
                    return [self.copy(self.fresh(part.shape, part.element), part)]
                return [part if results[0].shape else part.load(self.mask)]
            case ir.Add():
                self._add(statement, op)
            case ir.For() | ir.Loop():
                return self.loop(statement, op)
            case ir.If() if self.scalar(op.condition).lanes > 1:
                return self._masked_branch(op)
            case ir.If():
                return self._branch(statement, op)
            case ir.Update():
                return [self._update(statement, op)]
            case ir.Open() if op.start.shape:
                return [self.own(statement, op.start, results[0])]
            case ir.Open():
                self.put(total := self.allocate(results[0]), op.start)
                return [total]
            case ir.Close():
                total = self.hand_over(op.accumulator)
                return [total if results[0].shape else total.load()]
            case ir.Fill():
                array = self.allocate(results[0])
                if results[0] not in self.kernel.places.unfilled:
                    self.fill(array, self.scalar(op.value))
                return [array]
            case ir.Stack():
                array = self.allocate(results[0])
                for position, element in enumerate(op.elements):
                    self.put(array.part([self.code.number(position)]), element)
                return [array]
            case ir.Reshape():
                return [self._reshape(statement, op)]
            case ir.Sweep():
                return [self._extreme(statement, op)]
            case ir.Call():
                return self._call(results, op)
            case ir.Assert():
                details = [self.scalar(each) for each in op.details]
                self.fail_if(~self.scalar(op.condition), failure_of(statement), details)
        return []

    def _apply(self, statement: Statement, op: ir.Apply) -> Value:
        operands = [self.scalar(each) for each in op.arguments]
        match spelling := PRIMITIVES[op.primitive].native:
            case Vector():
                return maths.call(
                    spelling.name, operands[0], self.kernel.schedule.is_hot(statement)
                )
            case CLibrary() | CythonSpecial() | UfuncLoop():
                if not isinstance(spelling, CLibrary):
                    self.kernel.libraries.add(special.library_of(spelling))
                return maths.from_library(spelling, *operands)
        if statement.can_fail:
            wrong = operands[1] < 0 if op.primitive == "power" else operands[1].equals(0)
            self.fail_if(wrong, failure_of(statement))
            if self.mask and operands[1].lanes > 1:
                operands[1] = self.mask.pick(operands[1], 1)
        elif statement in self.kernel.risky:
            a, b = matched(*[operands[0].like(0), *operands][-2:])
            name = f"llvm.{_CHECKED.get(op.primitive, 'ssub')}.with.overflow.{a.suffix}"
            pair = self.code.call(name, f"{{{a.type}, {a.equals(b).type}}}", a, b)
            self.fail_if(a.made(f"extractvalue {pair.typed}, 1", I1), WRAPPED)
        self.code.fuses = statement.results[0] not in self.kernel.rounded
        result = scalars.OPERATIONS[op.primitive](*operands)
        self.code.fuses = True
        return result

    def _add(self, statement: Statement, op: ir.Add) -> None:
        total = self.view(op.accumulator)
        part = total.part(self.position(statement, total, op.indices))

        def add(place: View, value: Value) -> None:
            if is_new := self.once.get(op.accumulator):
                value = is_new.pick(value, -0.0)
            place.add(value, self.lanes, self.mask)

        if not op.value.shape:
            add(part, self.scalar(op.value))
            return
        with self.code.count(part.count) as at:
            add(part.flat(at), self.view(op.value).flat(at).load(self.mask))

    def _update(self, statement: Statement, op: ir.Update) -> View:
        array = self.own(statement, op.array, statement.results[0])
        value = self.view(op.value) if op.value.shape else None
        starts, lengths = (
            [self.scalar(each) for each in op.indices],
            iter(value.shape if value else ()),
        )
        spans = [next(lengths) if span else None for span in op.spans]
        for start, span, size in zip(starts, spans, array.shape, strict=False):
            room = (size - span - start).known if span else None
            if room is not None and start.known is not None and min(room, start.known) >= 0:
                continue
            if span or op.checked:
                wrong = (start < 0) | (start > size - span) if span else ~start.below(size)
                self.fail_if(wrong, failure_of(statement), (start, size))

        def write(at: list[Value], source: View) -> None:
            if len(at) == len(starts) - 1 and (last := spans[-1]):
                run = array.part([*at, starts[-1]])
                self.copy(replace(run, shape=(last, *run.shape)), source)
            elif len(at) == len(starts):
                self.copy(array.part(at), source)
            elif span := spans[len(at)]:
                with self.code.count(span) as step:
                    write([*at, starts[len(at)] + step], source.part([step]))
            else:
                write([*at, starts[len(at)]], source)

        if not value:
            self.put(array.part(starts), op.value)
        elif op.value not in self.placed:
            write([], value)
        if blank := self.kernel.places.blanks.get(statement):
            end = starts[0] + (spans[0] or 1)
            rest = replace(array.part([end]), shape=(array.shape[0] - end, *array.shape[1:]))
            if rest.shape[0].known != 0:
                self.fill(rest, self.scalar(blank))
        return array

    def _reshape(self, statement: Statement, op: ir.Reshape) -> View:
        if op.array in self.placed:
            return self.allocate(statement.results[0])
        source, shape = self.view(op.array), self.lengths(op.shape)
        reshaped, (result,) = replace(source, shape=shape, pooled=False), statement.results
        # Checked even if proved, since a count that wraps around would pass the proof.
        wrong = self.exact_count(shape).differs(self.exact_count(source.shape))
        self.fail_if(wrong, failure_of(statement), (source.count, reshaped.count))
        if statement in self.storage.views:
            return reshaped
        return self.copy(self.allocate(result), reshaped)

    def _extreme(self, statement: Statement, op: ir.Sweep) -> Value:
        code, vector, pick = self.code, self.view(op.vectors[0]), scalars.OPERATIONS[op.kind]
        (length,), done = vector.shape, code.number(0)
        self.fail_if(length.equals(0), failure_of(statement))
        best = code.cell(vector.flat(done).load(self.mask))
        register = self.kernel.module.host.lanes(vector.element)
        long = (
            self.lanes == 1 and self.kernel.schedule.sizes(op.vectors[0].shape[0]) >= 2 * register
        )
        for width in (4 * register, register) if long else ():
            with code.when(length - done >= width):
                stop, running = length & -width, code.cell(best.value.spread(width))
                with code.count(stop, done, width) as at:
                    running.set(
                        pick(running.value, vector.flat(Ramp(at, at.like(1), width)).load())
                    )
                folded = running.value
                while (half := folded.lanes // 2) > 1:
                    folded = pick(*(folded.shuffled(range(k, k + half)) for k in (0, half)))
                best.set(pick(folded.lane(0), folded.lane(1)))
            done = length & -width
        with code.count(length, done, unroll=length.known is not None) as at:
            best.set(pick(best.value, vector.flat(at).load(self.mask)))
        self.spend(length >> 2)
        return best.value

    def _call(self, results: Sequence[Var], op: ir.Call) -> Results:
        views = [self.allocate(each) for each in results]
        if isinstance(own := OPERATIONS[op.name].native, NumpyFourier):
            self._by_fourier(own, self.view(op.operands[0]), *views)
        elif own:
            self._by_lapack(own.name, op.operands, *views)
        else:
            self._by_python(op, views)
        return [each if each.shape else each.load() for each in views]

    def _by_lapack(self, routine: str, operands: Sequence[Atom], x: View, *more: View) -> None:
        matrix = self.view(operands[0])
        self.kernel.libraries |= {"blas", f"factors.{x.element}"}
        size, columns = matrix.shape[0], (*x.shape[1:], self.code.number(1))[0]
        arguments = [matrix.start, size, *(each.start for each in (x, *more))]
        if routine not in factors.EIGENVALUES:
            arguments.append(columns)
            if x.shape:
                self.copy(x, self.view(operands[-1]))
        self.out_of_memory_if(factors.evaluate(routine, x.element, self.workspace, *arguments))
        self.spend(size * size * columns)

    def _by_fourier(self, spelling: NumpyFourier, source: View, target: View) -> None:
        name, element, (before, given, after) = spelling.name, source.element, source.shape[:3]
        loops = (fourier.library_of(each, element) for each in fourier.loops_for(name))
        self.kernel.libraries |= {"fourier", *loops}
        emit = partial(fourier.transform, self.workspace, name, element)
        if spelling.axes == 2:
            rows = before * given, after, after, self.code.number(1)
            self.stop_if(emit(source.start, target.start, *rows))
            source = target
        self.stop_if(emit(source.start, target.start, before, given, target.shape[1], after))
        self.spend(target.count * 8)

    def _by_python(self, op: ir.Call, results: Sequence[View]) -> None:
        def in_memory(operand: Atom) -> View:
            if operand.shape:
                return self.view(operand)
            self.put(view := self.fresh((), scalars.ELEMENTS[operand.dtype]), operand)
            return view

        self.kernel.libraries.add(callbacks.PREFIX + op.name)
        views = [*map(in_memory, op.operands), *results]
        arrays = [(each.start, each.element, each.shape) for each in views]
        self.stop_if(callbacks.evaluate(op.name, self.workspace, arrays))

    # Branches

    def _masked_branch(self, op: ir.If) -> Results:
        condition, code = self.scalar(op.condition), self.code
        cells = [Cell(code, scalars.ELEMENTS[each.dtype], self.lanes) for each in op.then.results]
        sides = []
        for side, holds in ((op.then, condition), (op.otherwise, ~condition)):
            mask = holds & self.mask if self.mask else holds
            for cell in cells:
                cell.set(0)
            # Arithmetic is harmless where no lane needs it, and costs less than asking.
            plain = all(
                isinstance(each.op, ir.Apply) and not each.can_fail for each in side.statements
            )
            plain = plain and not any(
                is_heavy(each) or each in self.kernel.risky for each in side.statements
            )
            needed = code.number(1, I1) if plain else mask.reduced("or")
            with code.when(needed), self.within(self.lanes, mask, self.variance), self.block(side):
                for cell, result in zip(cells, side.results, strict=True):
                    cell.set(self.scalar(result))
            sides.append([cell.value for cell in cells])
        return [condition.pick(*pair) for pair in zip(*sides, strict=True)]

    def _branch(self, statement: Statement, op: ir.If) -> Results:
        taken = [
            each for each in ir.in_order(statement.wants) if self.storage.takes(statement, each)
        ]
        joins = [_Join(self, op, position, each) for position, each in enumerate(statement.results)]
        held = set(self.held)

        def side(block: Block) -> Callable[[], None]:
            def write() -> None:
                self.held = set(held)
                with self.block(block, taken):
                    for join in joins:
                        join.take(block)

            return write

        self.code.branch(self.scalar(op.condition), side(op.then), side(op.otherwise))
        # The size of an array may be another result.
        self.values.update((each.result, each.value()) for each in joins if not each.result.shape)
        return [each.value() for each in joins]


class _Join:
    """Where both sides of a branch leave one result."""

    def __init__(self, frame: Frame, op: ir.If, position: int, result: Var) -> None:
        self.frame, self.position, self.result = frame, position, result
        self.element = scalars.ELEMENTS[result.dtype]
        self.root = frame.storage.shared_root(op, position) if result.shape else None
        small = result.shape and not self.root and frame.is_small(result.shape)
        self.view = frame.on_stack(frame.lengths(result.shape), self.element) if small else None
        form = (POINTER, 1) if result.shape else (self.element, frame.lanes_of(result))
        self.cell = Cell(frame.code, *form)

    def take(self, side: Block) -> None:
        frame, value = self.frame, side.results[self.position]
        if not self.result.shape:
            self.cell.set(frame.scalar(value))
        elif self.root:
            self.view = frame.hand_over(value)
        elif self.view:
            frame.put(self.view, value)
        else:
            owned = frame.storage.given_back(side, self.position) is not None
            self.cell.set(frame.as_block(value, owned).pointer)

    def value(self) -> Value | View:
        if not self.result.shape:
            return self.cell.value
        shape = self.frame.lengths(self.result.shape)
        return self.view or replace(
            self.frame.at_pointer(self.cell.value, shape, self.element), pooled=True
        )
