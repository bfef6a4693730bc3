"""What is known about the integers of a program, at the place that is being translated."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from chad.lang import ir
from chad.lang.ir import I64, Atom, Var
from chad.lang.ir.ranges import Fact, Polynomial, Ranges

NOUGHT = Polynomial({})
_ORDERS = ("less", "less_equal", "greater", "greater_equal")


def unknown(variable: Var) -> Polynomial:
    return Polynomial({(variable,): 1})


def lone(polynomial: Polynomial) -> Var | None:
    """Return the unknown that a polynomial is, if it is just that."""
    found = next(iter(polynomial.unknowns), None)
    return found if found and polynomial.terms == {(found,): 1} else None


class Facts:
    """`has_long_axes` says that the program was made for arrays with several elements."""

    def __init__(self, function: ir.Function, has_long_axes: bool) -> None:
        self.ranges = Ranges()
        for size in function.sizes:
            self.ranges.declare_size(size)
        self._long = set(function.sizes) if has_long_axes else set()
        self.definitions: dict[Atom, ir.Apply] = {
            each.results[0]: each.op for each in function.body.walk() if type(each.op) is ir.Apply
        }
        # The unknowns that are a `max` or a `min`. They are written where they are used.
        self.extremes: dict[Var, tuple[str, Polynomial, Polynomial]] = {}
        self._known_extremes: dict[Hashable, Var] = {}
        self._declared: set[Var] = set()
        self._assumed: list[Fact] = []

    def of(self, atom: Atom) -> Polynomial:
        return self.ranges.polynomial(atom)

    def declare_index(self, index: Var, bound: Atom) -> None:
        """Note the range of a loop's index, unless an earlier attempt has."""
        if index not in self._declared:
            self._declared.add(index)
            self.ranges.declare_index(index, bound)

    def applied(self, atom: Atom | None, primitive: str) -> tuple[Atom, ...]:
        """Return the operands if `atom` is the result of that primitive, and else none."""
        op = self.definitions.get(atom) if atom else None
        return op.arguments if op and op.primitive == primitive else ()

    def proves(self, nonnegative: Polynomial) -> bool:
        return self.ranges.proves(nonnegative, here=True)

    def same(self, a: Polynomial, b: Polynomial) -> bool:
        return self.proves(a - b) and self.proves(b - a)

    def is_positive(self, length: Polynomial) -> bool:
        """Tell whether a loop has steps, at least for such arrays as the program was made for."""
        if self.proves(length - 1):
            return True
        with self.scope():
            for size in length.unknowns & self._long:
                self.assume(unknown(size) - 1)
            return self.proves(length - 1)

    def extreme(self, name: str, a: Polynomial, b: Polynomial) -> Polynomial:
        """Return the `max` or the `min`, which may be a new unknown."""
        for low, high in ((a, b), (b, a)):
            if self.proves(high - low):
                return high if name == "max" else low
        key = (name, frozenset([a.key, b.key]))
        if key not in self._known_extremes:
            made = self._known_extremes[key] = Var(I64)
            self.extremes[made] = (name, a, b)
            self.ranges.declare(made, ir.Apply(name, (self._atom(a), self._atom(b))))
        return unknown(self._known_extremes[key])

    def _atom(self, polynomial: Polynomial) -> Var:
        if (found := lone(polynomial)) is None or self.of(found).key != polynomial.key:
            self.ranges.declare_polynomial(found := Var(I64), polynomial)
        return found

    def clamped(self, size: Polynomial) -> Polynomial:
        return self.extreme("max", size, NOUGHT)

    def are_plain(self, op: ir.Apply) -> bool:
        """Tell whether the operands are integers that equal their polynomials."""
        return all(each.dtype is I64 and self.ranges.cannot_wrap(each) for each in op.arguments)

    def gap(self, condition: Atom, holds: bool = True) -> Polynomial | None:
        """Return a polynomial that is at least 0 just where a comparison has this outcome."""
        if inner := self.applied(condition, "logical_not"):
            return self.gap(inner[0], not holds)
        op = self.definitions.get(condition)
        if not (op and op.primitive in _ORDERS and self.are_plain(op)):
            return None
        gap = self.of(op.arguments[1]) - self.of(op.arguments[0])
        gap = (gap if op.primitive.startswith("less") else -gap) - ("equal" not in op.primitive)
        return gap if holds else -gap - 1

    def outcome(self, condition: Atom) -> bool | None:
        """Return the value of a comparison of integers, if it can be proved."""
        for holds in (True, False):
            if (gap := self.gap(condition, holds)) and self.proves(gap):
                return holds
        op = self.definitions[condition]
        if op.primitive in ("equal", "not_equal") and self.are_plain(op):
            if self.same(*map(self.of, op.arguments)):
                return op.primitive == "equal"
        return None

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Forget afterwards what is assumed in here."""
        count = len(self._assumed)
        try:
            yield
        finally:
            while len(self._assumed) > count:
                self._assumed.pop().withdraw()

    def assume(self, nonnegative: Polynomial) -> None:
        self._assumed += self.ranges.assume(nonnegative, local=True)

    def assume_condition(self, condition: Atom, holds: bool) -> None:
        """Assume the outcome of a condition that is the same in all lanes."""
        if gap := self.gap(condition, holds):
            self.assume(gap)
        elif not (op := self.definitions.get(condition)):
            return
        elif op.primitive in ("logical_not", "logical_and" if holds else "logical_or"):
            for each in op.arguments:
                self.assume_condition(each, holds != (op.primitive == "logical_not"))
        elif op.primitive == ("equal" if holds else "not_equal") and self.are_plain(op):
            a, b = map(self.of, op.arguments)
            self.assume(a - b)
            self.assume(b - a)

    def wrapping(self, index: Atom | None) -> tuple[Polynomial, Polynomial] | None:
        """Return `k` and `size`, if the index is Python's `where(k < 0, k + size, k)`."""
        if not (choice := self.applied(index, "where")) or choice[1].dtype is not I64:
            return None
        test, raw = self.applied(choice[0], "less"), self.of(choice[2])
        is_sign = test and test[0] is choice[2] and test[1] is ir.ZERO
        return (raw, self.of(choice[1]) - raw) if is_sign else None
