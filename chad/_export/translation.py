"""Translate a function of the IR into array code. See Note [Lanes in exported code]."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from chad._export import (
    branches,
    callbacks,
    loops,
    operations,
    places,
    scalars,
    solves,
    totals,
    triangles,
)
from chad._export.code import Block, Code, Form, Live, call, form, holes, list_of
from chad._export.context import Context, lend_name
from chad._export.facts import NOUGHT, unknown
from chad._export.space import (
    Lane,
    NoArrayFormError,
    Space,
    Value,
    in_order,
    literal,
    zero,
)
from chad.lang import ir
from chad.lang.errors import CompileError, Error
from chad.lang.ir import BOOL, I64, Statement, Var
from chad.lang.ir.ranges import Polynomial
from chad.lang.ops import callbacks as records
from chad.lang.ops.primitives import CASTS


def translated(space: Space, function: ir.Function) -> Block:
    """Return the array code of a function, whose parameters and sizes have their values."""
    values = _Translator(space, function.body).block(function.body)
    pairs = zip(values, function.body.results, strict=True)
    results = [space.strong(space.whole(value, atom.shape)).code for value, atom in pairs]
    return Block(space.scopes[0].statements, results)


class _Translator(Context):
    def statement(self, statement: Statement) -> None:
        space, op, results = self.space, statement.op, statement.results
        if self.is_polynomial(statement):
            return
        space.location = statement.location
        for size in {size for each in results for size in each.shape}.difference(results):
            if ragged := places.lanes_of(space, self.facts.of(size)):
                raise NoArrayFormError(ragged)
        if isinstance(op, ir.Apply) and self._is_extreme(results[0], op):
            return
        count = len(space.scopes[-1].statements)
        values = self._values(statement)
        made = {it for each in space.scopes[-1].statements[count:] for it in each.targets}
        for result, value in zip(results, values, strict=not isinstance(op, ir.Open)):
            is_own = value.code in made
            if result.shape and is_own and result.name and result.name.is_users:
                value = self._as_the_user_has_it(value, result)
            if is_own or not isinstance(op, ir.Index | ir.For):
                lend_name(value, result.name, wins_ties=is_own and isinstance(op, ir.For))
            self.bind(result, value)

    def _as_the_user_has_it(self, value: Value, result: Var) -> Value:
        """Put the axes of a named array in their order."""
        if value.lanes or len(value.axes) < len(result.shape):
            return value
        whole = self.space.whole(value, result.shape)
        return self.space.let(whole.code, whole.axes, whole.dtype)

    def _is_extreme(self, result: Var, op: ir.Apply) -> bool:
        """Tell whether this is the `max` or the `min` of two sizes. If so, note it."""
        if op.primitive not in ("max", "min") or not self.facts.are_plain(op):
            return False
        a, b = map(self.facts.of, op.arguments)
        if places.lanes_of(self.space, a) or places.lanes_of(self.space, b):
            return False
        self.facts.ranges.declare_polynomial(result, self.facts.extreme(op.primitive, a, b))
        return True

    def _values(self, statement: Statement) -> Sequence[Value]:
        space, op, results = self.space, statement.op, statement.results
        match op:
            case ir.Apply():
                return [self._apply(results[0], op)]
            case ir.Index():
                assert isinstance(op.array, Var)
                array, positions = space.values[op.array], [*map(self.facts.of, op.indices)]
                return [places.read(space, array, op.array.shape, positions, op.checked)]
            case ir.For():
                return loops.for_loop(self, statement, op)
            case ir.Loop():
                return loops.python_loop(self, statement, op)
            case ir.If():
                return branches.branch(self, statement, op)
            case ir.Fill():
                return [replace(self.value(op.value), recipe=None)]
            case ir.Stack():
                return [self._stack(op)]
            case ir.Reshape():
                return [self._reshape(op)]
            case ir.Update():
                return [self._update(op)]
            case ir.Sweep():
                return [operations.sweep(self, results[0], op)]
            case ir.Call() if isinstance(op.name, records.Name):
                return callbacks.called(self, statement, op)
            case ir.Call():
                return operations.operation(self, statement, op)
            case ir.Open():
                totals.begin(space, results[0], self.value(op.start))
            case ir.Add():
                positions = [*map(self.facts.of, op.indices)]
                totals.add(space, op.accumulator, positions, self.value(op.value), op.checked)
            case ir.Close():
                return [space.totals.pop(op.accumulator)]
            case _:
                assert isinstance(op, ir.Assert)
                self._assert(op)
        return []

    def _apply(self, result: Var, op: ir.Apply) -> Value:
        space, facts = self.space, self.facts
        if result.dtype is BOOL and op.arguments[0].dtype is I64:
            if (outcome := facts.outcome(result)) is not None:
                return literal(outcome, BOOL)
            if found := triangles.comparison(space, result, op):
                return found
        operands = self.values(op.arguments)
        if ir.is_partial(op):
            operands[1] = self._checked_operand(op, *operands)
        found = triangles.simpler(space, op.primitive, operands)
        found = found or (op.primitive == "where" and solves.of_derivative(space, operands)) or None
        found = found or scalars.apply(space, op.primitive, *operands)
        if op.primitive in CASTS and result.dtype.is_float and op.arguments[0].dtype is I64:
            is_count = facts.are_plain(op) and facts.is_positive(facts.of(op.arguments[0]))
            found = replace(found, is_count=is_count)
        if result.dtype is I64 and op.arguments[-1].dtype is I64:
            facts.ranges.declare(result, op)
            if (wrapping := facts.wrapping(result)) and found.axes == operands[2].axes:
                if not places.lanes_of(space, wrapping[1]) and found.constant is None:
                    space.wrapped[found.code] = (operands[2].code, wrapping[1])
        return found

    def _checked_operand(self, op: ir.Apply, left: Value, right: Value) -> Value:
        """Check the divisor or the exponent of integers."""
        space, is_power, atom = self.space, op.primitive == "power", op.arguments[1]
        if atom.dtype is I64 and self.facts.ranges.cannot_wrap(atom):
            claim = self.facts.of(atom) - (not is_power)
            if self.facts.proves(claim):
                return right
            with self.facts.scope():  # as for `i % n`, which has no elements if `n` is 0
                for lane in left.lanes:
                    self.facts.assume(lane.length - 1)
                if self.facts.proves(claim):
                    return right
        fails = scalars.apply(space, "less" if is_power else "equal", right, zero(right.dtype))
        if is_power:
            space.check(fails, ValueError, "an integer cannot be raised to a negative power")
        else:
            space.check(fails, ZeroDivisionError, "integer division by zero")
        return space.spread(right, space.doubtful_lanes(right.axes))

    def _assert(self, op: ir.Assert) -> None:
        space, test = self.space, self.value(op.condition)
        if test.constant or op.raises is records.CallbackError:  # a callback raises by itself
            return
        error: type[Exception] | Code = op.raises or (ValueError if op.implied else RuntimeError)
        if op.raises and issubclass(op.raises, Error):
            error = NotImplementedError if op.raises is CompileError else RuntimeError
        elif op.raises and (
            hasattr(op.raises.__init__, "__code__") or issubclass(op.raises, UnicodeError)
        ):
            kind = Live(op.raises, location=space.location)  # whose constructor wants other things
            error = form("functools.partial({}.__new__, {})", kind, kind)
        space.check(scalars.apply(space, "logical_not", test), error, op.message)
        if not (test.axes or space.doubtful_lanes()):
            self.facts.assume_condition(op.condition, True)

    def _stack(self, op: ir.Stack) -> Value:
        space, shape, values = self.space, op.elements[0].shape, self.values(op.elements)
        lanes, dtype = {each for value in values for each in value.lanes}, values[0].dtype
        rows = [space.whole(each, shape, lanes) for each in values]
        types = [] if dtype is ir.F64 or rows[0].axes else [space.type_of(dtype, is_brief=True)]
        code = call("np.array", list_of([each.code for each in rows]), *types)
        axes = (0, *(each + 1 if isinstance(each, int) else each for each in rows[0].axes))
        return space.let(code, axes, dtype)

    def _reshape(self, op: ir.Reshape) -> Value:
        space, value = self.space, self.value(op.array)
        if op.checked:
            counts = [self._count(each) for each in (op.array.shape, op.shape)]
            if not self.facts.same(*counts):
                space.require_unmasked()
                value = space.whole(value, op.array.shape, space.doubtful_lanes())
        array = space.whole(value, op.array.shape)
        axes = in_order([*array.lanes, *range(len(op.shape))])
        lengths = space.lengths(axes, op.shape)
        template = f"{{}}.reshape({holes(len(lengths))})" if lengths else "{}.reshape(())[()]"
        return space.let(Form(template, (array.code, *lengths), bool(axes)), axes, value.dtype)

    def _count(self, shape: Sequence[ir.Atom]) -> Polynomial:
        sizes = (self.facts.clamped(self.facts.of(each)) for each in shape)
        return math.prod(sizes, start=NOUGHT + 1)

    def _update(self, op: ir.Update) -> Value:
        space, shape = self.space, op.array.shape
        array, value = self.value(op.array), self.value(op.value)
        spans = space.lanes_over(op.value.shape[: sum(op.spans)])
        if spans:
            value = places.read(space, value, op.value.shape, places.positions_of(spans))
        along, positions = iter(spans), []
        for index, is_span in zip(op.indices, op.spans, strict=True):
            positions.append(self._start(index, next(along)) if is_span else self.facts.of(index))
        lanes = {each for position in positions for each in places.lanes_of(space, position)}
        is_checked = op.checked or bool(spans and (space.mask or space.doubtful_lanes()))
        lanes = (lanes | set(value.lanes)).difference(spans)
        lanes.update(space.doubtful_lanes() * is_checked)
        is_full = len(array.axes) == len({*array.lanes, *lanes}) + len(shape)
        array = array if is_full else space.whole(array, shape, lanes)
        place = places.place_in(space, array.axes, shape, positions, is_checked)
        return places.assigned(space, array, place, value)

    def _start(self, index: ir.Atom, span: Lane) -> Polynomial:
        """Return the positions of a slice. Where it starts matters only if it is not empty."""
        if choice := self.facts.applied(index, "where"):
            if (gap := self.facts.gap(choice[0])) and self.facts.proves(gap - span.length + 1):
                index = choice[1]
        return self.facts.of(index) + unknown(span.variable)
