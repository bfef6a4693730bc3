"""The derivatives of `lgamma`, which the C library lacks.

A recurrence moves the argument up to where the Euler-Maclaurin series is accurate, and a reflection
formula serves arguments below zero.
"""

from __future__ import annotations

import math

from chad.interp.native.passes.routines.writing import branch, number, total
from chad.lang import ir
from chad.lang.ops.formulas import Term, call, where

_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)


def _correction(s: Term, x: Term) -> Term:
    """Return the sum over j >= 1 of B(2j) / (2j)! times s (s + 1) ... (s + 2j - 2) / x^(2j - 1)."""
    factor = s / (2 * x)
    found = _BERNOULLI[0] * factor
    for j, bernoulli in enumerate(_BERNOULLI[1:], 1):
        factor = factor * (s + 2 * j - 1) * (s + 2 * j) / ((2 * j + 1) * (2 * j + 2) * x * x)
        found += bernoulli * factor
    return found


def digamma(x: Term) -> Term:
    above, nearest = where(x < 0, 1 - x, x), call("round", x)
    far = above + 10
    steps = 1 / above + total(number(x, 9), lambda k: 1 / (above + call("f64", k + 1)))
    value = call("log", far) - (0.5 + _correction(number(x, 1, ir.F64), far)) / far - steps

    def reflected() -> list[Term]:
        pole = math.pi / call("tan", math.pi * (x - nearest))
        return [where(call("equal", x, nearest), math.nan, value - pole)]

    return branch(x < 0, reflected, lambda: [value])[0]


def _zeta(s: Term, x: Term) -> Term:
    """Return Hurwitz's zeta function, for x >= 0."""
    far = x + 20
    first = total(number(x, 20), lambda k: (x + call("f64", k)) ** -s)
    return first + far ** (1 - s) / (s - 1) + far**-s * (0.5 + _correction(s, far))


def polygamma(order: Term, x: Term) -> Term:
    s, offset = order + 1, x - call("round", x)
    sign = where(call("equal", call("remainder", s, 2), 0), number(x, 1, ir.F64), -1)

    def reflected() -> list[Term]:
        """Start from the sum over all integers, and subtract the terms that do not belong.

        That sum depends only on the distance from x to the nearest integer.
        """
        both_ways = _zeta(s, call("abs", offset)) + sign * _zeta(s, 1 - call("abs", offset))
        return [where(offset < 0, sign, 1) * both_ways - sign * _zeta(s, 1 - x)]

    def of_higher_order() -> list[Term]:
        is_above = call("greater_equal", x, 0)
        (series,) = branch(is_above, lambda: [_zeta(s, call("abs", x))], reflected)
        return [sign * call("round", call("exp", call("lgamma", s))) * series]

    return branch(call("equal", order, 0), lambda: [digamma(x)], of_higher_order)[0]
