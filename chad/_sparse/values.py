"""Copy the values of a linear program into its tracer, which keeps only those that it needs."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from chad._sparse.survey import Survey, decider
from chad.lang import ir
from chad.lang.ir import FALSE, TRUE, Atom, Statement
from chad.lang.ir.builder import Builder
from chad.lang.ir.replay import Replay
from chad.lang.ops.primitives import PRODUCTS

_DEPTH = 5  # how far the definition of a condition or a factor is followed
_KEEPS_ZERO = frozenset(["negative", "divide", "f32", "f64"])  # in its first operand


class Values(Replay):
    """A copy without the asserts that depend on `unread` values, which would keep those alive.

    The others stay, since slices and sizes rely on them.
    """

    def __init__(self, builder: Builder, survey: Survey, unread: set[Atom]) -> None:
        super().__init__(builder, effects=False)
        self._survey, self.unread, self._is_muted = survey, unread, False

    def statement(self, statement: Statement) -> None:
        op, was_muted = statement.op, self._is_muted
        if isinstance(op, ir.Assert):
            self.effects = not was_muted and self.unread.isdisjoint(ir.operands(op))
        elif isinstance(op, ir.For | ir.Loop | ir.If):
            self._is_muted |= decider(op) in self.unread
        super().statement(statement)
        self.effects, self._is_muted = False, was_muted

    @contextmanager
    def repeated(self, is_guess: bool = False) -> Iterator[None]:
        """Copy a block that is copied once more later, so leave the accumulators around it alone.

        If it `is_guess`, the program may not run the block at all.
        """
        before = self.opened, self.unread
        self.opened, self.unread = set(), self._survey.uncertain if is_guess else self.unread
        yield
        self.opened, self.unread = before

    def may_be(self, condition: Atom, holds: bool, depth: int = _DEPTH) -> Atom:
        """Emit the test of whether some floats could give a condition this value."""
        apply, op = self.builder.apply, self._survey.operation(condition)
        if condition not in self._survey.uncertain:
            return self(condition) if holds else apply("logical_not", self(condition))

        def chosen(test: Atom, a: Atom | None, b: Atom | None) -> Atom:
            first, second = (self.may_be(it, holds, depth - 1) if it else TRUE for it in (a, b))
            return self._chosen(test, first, second, depth)

        match op if depth else None:
            case ir.Apply(primitive="logical_not", arguments=(a,)):
                return self.may_be(a, not holds, depth - 1)
            case ir.Apply(primitive="logical_and", arguments=(a, b)):
                return chosen(a, b, FALSE)
            case ir.Apply(primitive="logical_or", arguments=(a, b)):
                return chosen(a, TRUE, b)
            case ir.Apply(primitive="where", arguments=(test, a, b)):
                return chosen(test, a, b)
            case ir.If(condition=test, then=then, otherwise=otherwise):
                at = self._survey.definitions[condition].results.index(condition)
                return chosen(test, _outside(then, at), _outside(otherwise, at))
        return TRUE

    def may_be_nonzero(self, factor: Atom, depth: int = _DEPTH) -> Atom:
        """Emit a test that fails for the zeros of a constant matrix, and for their multiples."""
        op = self._survey.operation(factor)
        if depth and isinstance(op, ir.Apply) and op.primitive in PRODUCTS:
            return self._both(*(self.may_be_nonzero(each, depth - 1) for each in op.arguments))
        if depth and isinstance(op, ir.Apply) and op.primitive in _KEEPS_ZERO:
            if op.arguments[0].dtype.is_float:
                return self.may_be_nonzero(op.arguments[0], depth - 1)
        if depth and isinstance(op, ir.Apply) and op.primitive == "where":
            a, b = (self.may_be_nonzero(each, depth - 1) for each in op.arguments[1:])
            return self._chosen(op.arguments[0], a, b, depth)
        if self._survey.is_matrix_entry(factor):
            return self.builder.apply("not_equal", self(factor), ir.constant(0, factor.dtype))
        return TRUE

    def _chosen(self, test: Atom, a: Atom, b: Atom, depth: int) -> Atom:
        """Emit whether `where(test, a, b)` could hold for some floats."""
        if a is b:
            return a
        a = self._both(self.may_be(test, True, depth - 1), a)
        b = self._both(self.may_be(test, False, depth - 1), b)
        return TRUE if TRUE in (a, b) else self.builder.apply("logical_or", a, b)

    def _both(self, a: Atom, b: Atom) -> Atom:
        return b if a is TRUE else a if b is TRUE else self.builder.apply("logical_and", a, b)


def _outside(block: ir.Block, position: int) -> Atom | None:
    return None if (result := block.results[position]) in block.definitions else result
