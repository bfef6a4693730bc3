"""The series, sums and branches in which the derivatives of special functions are written.

Note [Slopes by quadrature]
A slope by a parameter, such as the shape of `gammainc`, seldom has a closed form. It is then
written as an integral, and summed at a fixed number of nodes. That sum is ordinary IR, so every
back end runs it, vector code included, and its own derivatives come for free. The nodes are placed
by values that are `held`: any placement near that one gives the same integral, so it needs no
slope.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import TypeVar

from chad.lang import ir
from chad.lang.frozen import frozen
from chad.lang.ops.formulas import Term, call, where

BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)


@frozen
class Pair:
    """A complex number, as its real and imaginary parts."""

    real: Term
    imag: Term

    def __add__(self, other: Pair | float) -> Pair:
        if isinstance(other, Pair):
            return Pair(self.real + other.real, self.imag + other.imag)
        return Pair(self.real + other, self.imag)

    def __mul__(self, other: Pair | Term | float) -> Pair:
        if not isinstance(other, Pair):
            return Pair(self.real * other, self.imag * other)
        real = self.real * other.real - self.imag * other.imag
        return Pair(real, self.real * other.imag + self.imag * other.real)

    def times_i(self) -> Pair:
        return Pair(-self.imag, self.real)

    def reciprocal(self) -> Pair:
        length = call("hypot", self.real, self.imag)
        return Pair(self.real / length / length, -self.imag / length / length)

    def exp(self) -> Pair:
        return Pair(call("cos", self.imag), call("sin", self.imag)) * call("exp", self.real)


_Number = TypeVar("_Number", Term, Pair)


def number(like: Term, value: float) -> Term:
    return Term(like.builder, ir.constant(value, like.atom.dtype))


def held(x: Term) -> Term:
    return call("stop_gradient", x)


def side_of(x: Term) -> Term:
    """Return 1 or -1. Unlike `abs(x)`, `side_of(x) * x` keeps an even function smooth at 0."""
    return where(x < 0, -1, number(x, 1))


def series(x: _Number, coefficients: Sequence[float]) -> _Number:
    """Evaluate a polynomial, whose constant term comes first."""
    first, *middle, last = coefficients
    return reduce(lambda total, each: (total + each) * x, reversed(middle), x * last) + first


def choose(test: Term, then: Callable[[], Term], otherwise: Callable[[], Term]) -> Term:
    """Emit a branch, for sides that cost too much to compute both."""
    (found,) = test.builder.branch(test.atom, lambda holds: [(then if holds else otherwise)().atom])
    return Term(test.builder, found)


def refused_if(test: Term, what: str) -> None:
    """Emit a check that refuses a slope where its method would give a wrong number."""
    message = f"{what} is not supported for these operands; give the call a rule"
    test.builder.require(call("logical_not", test).atom, message, raises=NotImplementedError)


def summed(count: Term, term: Callable[[Term], Term]) -> Term:
    """Emit the sum of `term(k)` for the whole floats k from 0 up to, and without, `count`."""
    builder = count.builder
    length = call("max", call("i64", count), 0).atom
    found = builder.total([length], lambda at: term(call("f64", Term(builder, *at))).atom)
    return Term(builder, found)


def over_half_line(width: Term, integrand: Callable[[Term], Term]) -> Term:
    """Integrate from 0 to infinity a smooth function that falls by a factor of e in each `width`.

    It may fall faster further out. This is the trapezoid rule in t, where u = exp(t - exp(-t)).
    """
    step, width = 1 / 9, held(width)

    def term(k: Term) -> Term:
        t = step * k - 3.3
        node = call("exp", t - call("exp", -t))
        return node * (1 + call("exp", -t)) * integrand(width * node)

    return step * width * summed(number(width, 64), term)
