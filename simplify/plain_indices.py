"""Drop the guards and the index arithmetic that cannot matter, for a program that will be read.

    for i < n - 2 { a[where(n - 2 > 0, 1, 0) + i] }    =>    for i < n - 2 { a[i + 1] }
    5 - (4 - i)                                        =>    i + 1
    0.0 + f64(i)                                       =>    f64(i)

A loop's body runs only if its bound is positive. The builder does not use that, since it would keep
integers from being shared between loops. Here each loop gets its own, simpler ones.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from chad.lang import ir
from chad.lang.ir import BOOL, I64, ZERO, Atom, Statement, Var
from chad.lang.ir.builder import Builder
from chad.lang.ir.folding import fold
from chad.lang.ir.ranges import Polynomial
from chad.lang.ir.replay import Replay
from chad.lang.ops.primitives import CASTS, COMPARISONS

_DEEPEST = 6


def plainly(function: ir.Function, has_long_axes: bool) -> ir.Function:
    """Return a draft of the function with plain indices.

    If it `has_long_axes`, it is for axes of several elements, so a slice may start at 1 or 2.
    """
    builder = Builder(function.parameters)
    return builder.finish(_Plain(builder, function, has_long_axes).block(function.body))


class _Plain(Replay):
    def __init__(self, builder: Builder, function: ir.Function, has_long_axes: bool) -> None:
        super().__init__(builder)
        body, self._long = function.body, function.sizes * has_long_axes
        # These must stay the very atoms that they are, since shapes are compared by identity.
        self._sizes = {it for each in body.walk() for made in each.results for it in made.shape}
        self._sizes.update(
            it.op.bound for it in body.walk() if isinstance(it.op, ir.For) and it.op.bound
        )

    def statement(self, statement: Statement) -> None:
        op = statement.op
        self.builder.location = statement.location
        if isinstance(op, ir.For | ir.Loop) and op.bound:
            with self._running(
                self(op.bound), ir.in_order(op.body.free.difference(ir.operands(op)))
            ):
                return super().statement(statement)
        found = None
        if isinstance(op, ir.Update) and any(op.spans):
            found = self._update(op)
        elif isinstance(op, ir.Apply):
            found = self._primitive(ir.Apply(op.primitive, tuple(self.each(op.arguments))))
        elif isinstance(op, ir.Index):
            found = self._position(self(op.array), self.each(op.indices))
        if found is None:
            return super().statement(statement)
        return self.bind(statement.results[0], found)

    # What holds in a loop

    @contextmanager
    def _running(self, bound: Atom, free: Sequence[Var]) -> Iterator[None]:
        """Replace the integers from outside a loop by what they are if it has a step."""
        simpler: dict[Atom, Atom] = {
            each: found
            for each in free
            if each.dtype in (I64, BOOL) and not each.shape and self(each) is not bound
            if (found := self._given(bound, self(each), _DEEPEST)) is not self(each)
            if each not in self._sizes
        }
        before = {each: self(each) for each in simpler}
        self.values.update(simpler)
        yield
        self.values.update(before)

    def _given(self, bound: Atom, atom: Atom, depth: int) -> Atom:
        """Simplify an integer or a condition, given that `bound` is positive."""
        builder, op = self.builder, self.builder.operation(atom)
        if not (depth and isinstance(op, ir.Apply) and builder.ranges.cannot_wrap(bound)):
            return atom
        if op.primitive not in ("where", "max", "min", *COMPARISONS):
            return atom
        if any(each.dtype not in (I64, BOOL) for each in op.arguments):
            return atom
        if op.primitive == "where":
            test = self._given(bound, op.arguments[0], depth - 1)
            return op.arguments[1 if test.value else 2] if isinstance(test, ir.Const) else atom
        facts = list(builder.ranges.assume(builder.ranges.polynomial(bound) - 1, local=True))
        found = fold(builder, op)
        for each in facts:
            each.withdraw()
        return found or atom

    def _update(self, op: ir.Update) -> Atom:
        """Start each slice where it would if it were not empty, if that is within its axis."""
        builder, array, value = self.builder, self(op.array), self(op.value)
        lengths, indices = iter(value.shape), self.each(op.indices)
        for axis in (axis for axis, is_span in enumerate(op.spans) if is_span):
            start, size = self._given(next(lengths), indices[axis], _DEEPEST), array.shape[axis]
            is_near = size in self._long and isinstance(start, ir.Const) and 0 <= start.value <= 2
            place, room = builder.ranges.polynomial(start), builder.ranges.polynomial(size)
            if is_near or (builder.ranges.proves(place) and builder.ranges.proves(room - place)):
                indices[axis] = start
        return builder.update(array, indices, op.spans, value)

    # Scalars

    def _primitive(self, op: ir.Apply) -> Atom | None:
        builder, first, last = self.builder, op.arguments[0], op.arguments[-1]
        if op.primitive == "add" and first.dtype.is_float:
            for nought, other in ((first, last), (last, first)):
                if ir.equals(nought, 0) and self._is_whole(other):  # and so is not -0.0
                    return other
        if op.primitive in ("greater_equal", "less") and last is ZERO:
            if ZERO in (builder.applied(first, "max") or ()):
                return ir.constant(op.primitive != "less", BOOL)
        if op.primitive == "floor_divide" and (quotient := self._quotient(first, last)):
            return self._spelled(quotient)
        if (polynomial := builder.ranges.combine(op)) and polynomial.constant is None:
            if _terms(polynomial) <= sum(map(self._leaves, op.arguments)):
                return self._spelled(polynomial)
        return None

    def _quotient(self, a: Atom, b: Atom) -> Polynomial | None:
        """Return `a // b` if `b` divides the factor of each unknown, as in `(2 * n + 1) // 2`."""
        ranges = self.builder.ranges
        if not (
            a.dtype is I64 and isinstance(b, ir.Const) and b.value > 0 and ranges.cannot_wrap(a)
        ):
            return None
        terms = ranges.polynomial(a).terms
        if any(factor % b.value for unknowns, factor in terms.items() if unknowns):
            return None
        return Polynomial({it: part for it, factor in terms.items() if (part := factor // b.value)})

    def _is_whole(self, atom: Atom) -> bool:
        op = self.builder.operation(atom)
        is_cast = isinstance(op, ir.Apply) and op.primitive in CASTS
        return is_cast and not ir.operands(op)[0].dtype.is_float  # type: ignore[arg-type]

    def _leaves(self, atom: Atom) -> int:
        """Count the names and the numbers with which an integer is written."""
        op = self.builder.operation(atom)
        is_named = isinstance(atom, Var) and atom.name and atom.name.is_users
        if is_named or not (isinstance(op, ir.Apply) and self.builder.ranges.combine(op)):
            return 1
        return sum(map(self._leaves, op.arguments))

    def _spelled(self, polynomial: Polynomial) -> Atom:
        """Emit a polynomial with what it adds before what it subtracts, and its number last."""
        builder, total = self.builder, ZERO
        for unknowns, factor in polynomial.in_written_order():
            term = builder.fold("multiply", [ir.constant(abs(factor)), *unknowns])
            total = builder.apply("add" if factor > 0 else "subtract", total, term)  # type: ignore[assignment]
        return total

    def _position(self, array: Atom, indices: Sequence[Atom]) -> Atom | None:
        """Return the index itself in place of a read of `for i < n, j < m { i }`."""
        maker = self.builder.definitions.get(array)
        if not (maker and isinstance(op := maker.op, ir.For) and isinstance(array, Var)):
            return None
        inner = self.builder.operation(value := op.body.results[maker.results.index(array)])
        is_table = (inner.value if isinstance(inner, ir.Fill) else value) is op.index
        is_element = len(indices) == len(array.shape) and self.builder.within(indices, array.shape)
        return indices[0] if is_table and is_element else None


def _terms(polynomial: Polynomial) -> int:
    return sum(len(it) + (abs(factor) != 1 or not it) for it, factor in polynomial.terms.items())
