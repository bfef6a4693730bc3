"""Compute which check of a block would fail first, in place of failing there."""

from __future__ import annotations

from collections.abc import Callable

from chad.lang import ir
from chad.lang.ir import ZERO, Atom, Statement
from chad.lang.ir.builder import Builder
from chad.lang.ir.regions import Steps
from chad.lang.ir.replay import Replay

CodeOf = Callable[[ir.Assert], int]


def first_failure(builder: Builder, block: ir.Block, code_of: CodeOf) -> Atom:
    """Emit the code of the first assert that fails in a block, or 0 if none does. No code is 0.

    The values after a failure are computed too, but are meaningless, so none gets a derivative.
    """
    floats = ir.floats(ir.in_order(block.free - block.writes))
    values: dict[Atom, Atom] = {each: builder.map("stop_gradient", each) for each in floats}
    replay = _Failures(builder, values, code_of)
    replay.block(block)
    return replay.code


class _Failures(Replay):
    def __init__(self, builder: Builder, values: dict[Atom, Atom], code_of: CodeOf) -> None:
        super().__init__(builder, effects=False, values=values)
        self.code: Atom = ZERO
        self._code_of = code_of

    def _is_well(self, code: Atom) -> Atom:
        return self.builder.apply("equal", code, ZERO)

    def _then(self, code: Atom) -> None:
        self.code = self.builder.apply("where", self._is_well(self.code), code, self.code)

    def _with_code(self, block: ir.Block, before: Atom) -> list[Atom]:
        """Copy an inner block. Return its results, and then the code at its end."""
        outer, self.code = self.code, before
        found = [*self.block(block), self.code]
        self.code = outer
        return found

    def statement(self, statement: Statement) -> None:
        builder, op = self.builder, statement.op
        if not statement.asserts or isinstance(op, ir.Derivative):
            return self._unless_failed(statement)
        builder.location = statement.location
        found: list[Atom] = []
        if isinstance(op, ir.Assert):
            self._then(
                builder.apply("where", self(op.condition), ZERO, ir.constant(self._code_of(op)))
            )
        elif isinstance(op, ir.If):
            sides = (op.otherwise, op.then)
            *found, self.code = builder.branch(
                self(op.condition), lambda holds: self._with_code(sides[holds], self.code)
            )
        elif isinstance(op, ir.For):
            found = self._for(op)
        elif isinstance(op, ir.Loop):
            found = self._loop_until_failure(op)
        for old, new in zip(statement.results, found, strict=True):
            self.bind(old, new)
        return None

    def _unless_failed(self, statement: Statement) -> None:
        """Copy a statement. If it has a check of its own, skip it after a failure."""
        results, builder = statement.results, self.builder
        has_own_sizes = any(size in results for each in results for size in each.shape)
        if self.code is ZERO or statement.writes or has_own_sizes or not statement.can_fail:
            return super().statement(statement)

        def side(is_well: bool) -> list[Atom]:
            if not is_well:
                return [builder.zeros(self.each(it.shape), it.dtype) for it in results]
            super(_Failures, self).statement(statement)
            return [*self.each(results)]

        for old, new in zip(results, builder.branch(self._is_well(self.code), side), strict=True):
            self.bind(old, new)
        return None

    def _for(self, op: ir.For) -> list[Atom]:
        builder = self.builder
        loop = builder.begin_loop(self(op.bound))
        self.values[op.index] = loop.index
        with builder.inside(loop.scope):
            yields = self._with_code(op.body, self.code)
        *found, codes = builder.end_loop(loop, yields, [*op.summed, False])
        steps = Steps(builder, codes.shape[0])
        first = steps.carry(self.code)
        with builder.inside(steps.scope):
            own = builder.index(codes, [steps.index])
            following = builder.apply("where", self._is_well(first), own, first)
        (self.code,) = steps.finish([following])
        return found

    def _loop_until_failure(self, op: ir.Loop) -> list[Atom]:
        builder, count = self.builder, len(op.states)
        steps = self.begin_steps(op)
        if op.bound is None:  # a `while` must not go on with meaningless values
            steps.starts[0] = builder.apply(
                "logical_and", steps.starts[0], self._is_well(self.code)
            )
        before = steps.carry(self.code)
        with builder.inside(steps.scope):
            *results, code = self._with_code(op.body, before)
            if op.bound is None:
                results[0] = builder.apply("logical_and", results[0], self._is_well(code))
        found = steps.finish([*results[:count], code], results[count:])
        self.code = found.pop(count)
        return found
