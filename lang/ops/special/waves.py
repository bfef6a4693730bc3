"""Mathieu's functions, and the characteristic values of those and of the spheroidal functions.

The slope of a characteristic value is the mean slope of its equation's potential, weighted by the
square of its function (Hellmann and Feynman). See Note [Slopes by quadrature].
"""

from __future__ import annotations

import math
from functools import partial

from chad.lang.ops.formulas import Term, call
from chad.lang.ops.records import Primitive
from chad.lang.ops.special.rows import LACKING, row, several
from chad.lang.ops.special.writing import held, refused_if, summed

_DEGREE = math.pi / 180


def _mathieu_by_q(function: str, _: Term, m: Term, q: Term) -> Term:
    refused_if((abs(q) > 1000) | (m > 1000), "the slope of a characteristic value")
    count = held(call("ceil", 16 + m + call("sqrt", abs(q))))

    def term(k: Term) -> Term:
        angle = 90 * (k + 0.5) / count
        return call("cosdg", 2 * angle) * call(function, m, q, angle) ** 2

    return 4 * summed(count, term) / count  # the mean square of the function is a half


def _mathieu(value: str, function: str) -> list[Primitive]:
    """Return the records of one kind. Its angle is in degrees, but its slope is by radians."""

    def bend(_: Term, m: Term, q: Term, x: Term) -> Term:
        potential = 2 * q * call("cosdg", 2 * x) - call(value, m, q)
        return _DEGREE * potential * call(function, m, q, x)

    results = {
        function: [None, LACKING, lambda y, m, q, x: _DEGREE * call(f"{function}_slope", m, q, x)],
        f"{function}_slope": [None, LACKING, bend],
    }
    return [
        row(value, "m q", None, partial(_mathieu_by_q, function)),
        *several(function, "m q x", **results),
    ]


def _spheroidal_by_c(kind: str, sign: int, y: Term, m: Term, n: Term, c: Term) -> Term:
    """Integrate over t, where x = tanh(t). Beyond these limits, SciPy's function loses its digits."""
    refused_if((abs(c) > 15) | (n > 15), "the slope of a characteristic value")
    count = held(call("ceil", 8 * (10 + n + abs(c))))

    def term(power: int, k: Term) -> Term:
        t = 16 * (k + 0.5) / count
        x = call("tanh", t)
        return x**power * call(f"{kind}_angular", m, n, c, y, x) ** 2 * call("sech2", t)

    return 2 * sign * c * summed(count, partial(term, 2)) / summed(count, partial(term, 0))


def _spheroidal(kind: str, sign: int) -> list[Primitive]:
    derivatives = [None, None, *[LACKING] * 3]
    fields = {"of": f"{kind}_ang1_cv", "types": "ddddd->dd", "python": ""}
    return [
        row(f"{kind}_cv", "m n c", None, None, partial(_spheroidal_by_c, kind, sign)),
        row(f"{kind}_angular", "m n c cv x", *derivatives, **fields),  # type: ignore[arg-type]
    ]


TABLE = [
    *_mathieu("mathieu_a", "mathieu_cem"),
    *_mathieu("mathieu_b", "mathieu_sem"),
    *_spheroidal("pro", 1),
    *_spheroidal("obl", -1),
]
