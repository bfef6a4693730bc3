"""What is known about integers: each `i64` as a polynomial, and bounds on the unknowns in it.

A proof of `p >= 0` replaces the newest unknown of `p` by one of its bounds, until a constant is
left. That shows `i * m + j < n * m` from `i < n` and `j < m`. It may fail on a true claim, and
never succeeds on a false one.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter

from chad.lang.frozen import frozen
from chad.lang.ir import I64, Apply, Atom, Const, Var, in_order

Monomial = tuple[Var, ...]

_MOST_TERMS = 12
_PROOF_STEPS = 200
_SAFE_COEFFICIENT = 1 << 31
_SERIAL = attrgetter("serial")


class Polynomial:
    __slots__ = ("terms",)

    def __init__(self, terms: dict[Monomial, int]) -> None:
        self.terms = terms  # no factor is 0

    def plus(self, other: Polynomial, times: int) -> Polynomial:
        """Return `self + times * other`."""
        terms = self.terms.copy()
        for monomial, factor in other.terms.items():
            if total := terms.get(monomial, 0) + times * factor:
                terms[monomial] = total
            else:
                terms.pop(monomial, None)
        return Polynomial(terms)

    def __add__(self, other: Polynomial | int) -> Polynomial:
        return self.plus(_ONE, other) if isinstance(other, int) else self.plus(other, 1)

    def __neg__(self) -> Polynomial:
        return Polynomial({monomial: -factor for monomial, factor in self.terms.items()})

    def __sub__(self, other: Polynomial | int) -> Polynomial:
        return self.plus(_ONE, -other) if isinstance(other, int) else self.plus(other, -1)

    def __mul__(self, other: Polynomial) -> Polynomial:
        terms: dict[Monomial, int] = defaultdict(int)
        for left, a in self.terms.items():
            for right, b in other.terms.items():
                terms[tuple(in_order(left + right))] += a * b
        return Polynomial({monomial: factor for monomial, factor in terms.items() if factor})

    @property
    def key(self) -> frozenset[tuple[Monomial, int]]:
        return frozenset(self.terms.items())

    @property
    def unknowns(self) -> set[Var]:
        return {unknown for monomial in self.terms for unknown in monomial}

    @property
    def degree(self) -> int:
        return max(map(len, self.terms), default=0)

    @property
    def constant(self) -> int | None:
        terms = self.terms
        return terms.get(()) if len(terms) == 1 else None if terms else 0

    @property
    def newest(self) -> Var:
        """The unknown that was made last. Each monomial lists its own by age."""
        return max([monomial[-1] for monomial in self.terms if monomial], key=_SERIAL)

    def split(self, unknown: Var) -> tuple[Polynomial, Polynomial]:
        """Return `slope` and `rest` such that this polynomial is `slope * unknown + rest`."""
        slope, rest = {}, {}
        for monomial, factor in self.terms.items():
            if unknown in monomial:
                at = monomial.index(unknown)
                slope[monomial[:at] + monomial[at + 1 :]] = factor
            else:
                rest[monomial] = factor
        return Polynomial(slope), Polynomial(rest)

    def in_written_order(self) -> list[tuple[tuple[Var, ...], int]]:
        """Return the terms, with the added ones first, as a person would write them."""
        return sorted(
            self.terms.items(),
            key=lambda term: (term[1] < 0, not term[0], [each.serial for each in term[0]]),
        )


_NOUGHT, _ONE = Polynomial({}), Polynomial({(): 1})


@dataclass(eq=False, slots=True)
class Bound:
    value: Polynomial
    local: bool = False  # holds only in some block, rather than wherever the unknown is in scope


@frozen
class Fact:
    """A bound that comes from a condition, and is withdrawn outside the condition's block."""

    bound: Bound
    among: list[Bound]

    def restore(self) -> None:
        self.among.append(self.bound)

    def withdraw(self) -> None:
        self.among.remove(self.bound)


class Ranges:
    def __init__(self) -> None:
        self._polynomials: dict[Atom, Polynomial] = {}
        self._lower: dict[Var, list[Bound]] = defaultdict(list)
        self._upper: dict[Var, list[Bound]] = defaultdict(list)
        self._one_of: dict[Var, tuple[Polynomial, Polynomial]] = {}
        self._sizes: set[Var] = set()
        self._small: set[Var] = set()
        self._within: set[tuple[Atom, Atom]] = set()  # the indices proved in bounds, with sizes
        self._steps = 0

    def polynomial(self, atom: Atom) -> Polynomial:
        if (found := self._polynomials.get(atom)) is None:
            found = _NOUGHT + atom.value if isinstance(atom, Const) else Polynomial({(atom,): 1})
            self._polynomials[atom] = found
        return found

    def combine(self, op: Apply) -> Polynomial | None:
        """Return the polynomial of a sum or product of integers, or None if it is too big."""
        if op.arguments[0].dtype is not I64:
            return None
        left, right = self.polynomial(op.arguments[0]), self.polynomial(op.arguments[-1])
        if op.primitive in ("add", "add_terms"):
            result = left + right
        elif op.primitive == "subtract":
            result = left - right
        elif op.primitive in ("multiply", "product"):
            result = left * right
        elif op.primitive == "negative":
            result = -left
        else:
            return None
        modest = all(abs(factor) < 1 << 62 for factor in result.terms.values())
        return result if modest and len(result.terms) <= _MOST_TERMS and result.degree < 5 else None

    def cannot_wrap(self, atom: Atom) -> bool:
        """Tell whether the atom has the value that its polynomial has in unbounded integers."""
        polynomial = self.polynomial(atom)
        if polynomial.degree == 0 or polynomial.terms == {(atom,): 1}:
            return True
        return self.is_small(polynomial)

    def is_small(self, polynomial: Polynomial) -> bool:
        # Sizes and loop indices count things in memory or steps in time, so they are far from 2^63.
        modest = all(abs(factor) < _SAFE_COEFFICIENT for factor in polynomial.terms.values())
        return modest and polynomial.degree <= 3 and polynomial.unknowns <= self._small

    def is_size(self, atom: Var) -> bool:
        """Tell whether this is a parameter's size or a loop's index, and so is not negative."""
        return atom in self._sizes

    def declare_size(self, size: Var) -> None:
        self._sizes.add(size)
        self._lower[size].append(Bound(_NOUGHT))
        self._small.add(size)

    def declare_index(self, index: Var, bound: Atom) -> None:
        self.declare_size(index)
        self._upper[index].append(Bound(self.polynomial(bound) - 1))
        self._within.add((index, bound))

    def constant_bound(self, index: Atom) -> int:
        """Return the number of steps of the loop with this index, or 0 if that is no constant."""
        bounds = (bound for each, bound in self._within if each is index)
        return max((int(each.value) for each in bounds if isinstance(each, Const)), default=0)

    def declare_polynomial(self, result: Var, polynomial: Polynomial) -> None:
        self._polynomials[result] = polynomial

    def declare(self, result: Var, op: Apply) -> None:
        """Note the range of an integer that is no polynomial of its operands."""
        if len(op.arguments) < 2 or not all(map(self.cannot_wrap, op.arguments[-2:])):
            return
        left, right = map(self.polynomial, op.arguments[-2:])
        if op.primitive in ("max", "min", "where"):
            self._one_of[result] = (left, right)
            if op.primitive != "where":
                bounds = self._lower if op.primitive == "max" else self._upper
                bounds[result] += [Bound(left), Bound(right)]
        elif op.primitive == "remainder" and self.proves(right):
            self._lower[result].append(Bound(_NOUGHT))
            self._upper[result].append(Bound(right - 1))
        elif op.primitive == "floor_divide" and self.proves(right) and self.proves(left):
            self._lower[result].append(Bound(_NOUGHT))
            self._upper[result].append(Bound(left))
        else:
            return
        if self.is_small(left) and self.is_small(right):
            self._small.add(result)

    def assume(self, nonnegative: Polynomial, local: bool) -> Iterator[Fact]:
        """Record a fact as a bound on its newest unknown, if it is one."""
        for newest in in_order(nonnegative.unknowns)[-1:]:
            slope, rest = nonnegative.split(newest)
            if slope.constant in (1, -1):
                value, bounds = (-rest, self._lower) if slope.constant == 1 else (rest, self._upper)
                fact = Fact(Bound(value, local), bounds[newest])
                fact.restore()
                yield fact

    def proves(self, nonnegative: Polynomial, here: bool = False) -> bool:
        """Try to prove that a polynomial is at least 0. `here` admits the enclosing conditions."""
        self._steps = _PROOF_STEPS
        return self._prove(nonnegative, here)

    def proves_within(self, index: Atom, size: Atom, here: bool = False) -> bool:
        if (index, size) in self._within:
            return True
        position = self.polynomial(index)
        room = self.polynomial(size) - position - 1
        proved = self.proves(position, here) and self.proves(room, here)
        if proved and not here:
            self._within.add((index, size))
        return proved

    def _prove(self, claim: Polynomial, here: bool) -> bool:
        if (constant := claim.constant) is not None:
            return constant >= 0
        self._steps -= 1
        if self._steps < 0:
            return False
        newest = claim.newest
        slope, rest = claim.split(newest)
        times = slope.constant

        def holds_at(value: Polynomial) -> bool:
            return self._prove(rest.plus(value, times) if times else slope * value + rest, here)

        for sign, bounds in ((1, self._lower), (-1, self._upper)):
            if not (known := bounds.get(newest)) or (times and sign * times < 0):
                continue
            tried = known[:2] + known[2:][-6:]
            usable = [bound.value for bound in tried if here or not bound.local]
            if usable and (times or self._prove(slope if sign > 0 else -slope, here)):
                if any(map(holds_at, usable)):
                    return True
                break
        cases = self._one_of.get(newest)
        return cases is not None and all(map(holds_at, cases))
