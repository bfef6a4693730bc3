"""The hypergeometric functions, and those of Legendre, Wright and the parabolic cylinder."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from chad.lang.ops.formulas import Term, call, scale
from chad.lang.ops.records import Primitive
from chad.lang.ops.special.hypergeometric_series import hyp0f1, hyp1f1, hyp2f1
from chad.lang.ops.special.rows import LACKING, row, several


def _lpmv(y: Term, m: Term, v: Term, x: Term) -> Term:
    square = (1 - x) * (1 + x)
    return -call("lpmv", m + 1, v, x) / call("sqrt", square) - m * x * y / square


def _cylinder(of: str, order: str, bend: Callable[[Term, Term], Term]) -> list[Primitive]:
    """Return the records of a solution of y'' = bend(order, x) y, and of its slope."""
    results = {
        of: [LACKING, lambda y, v, x: call(f"{of}_slope", v, x)],
        f"{of}_slope": [LACKING, lambda y, v, x: bend(v, x) * call(of, v, x)],
    }
    return several(of, f"{order} x", **results)


TABLE = [
    row("hyp0f1", "v z", hyp0f1, lambda y, v, x: call("hyp0f1", v + 1, x) / v),
    row(
        "hyp1f1",
        "a b x",
        *(partial(hyp1f1, *rates) for rates in ((1, 0), (0, 1))),
        lambda y, a, b, x: scale(a / b, call("hyp1f1", a + 1, b + 1, x)),
    ),
    row(
        "hyp2f1",
        "a b c z",
        *(partial(hyp2f1, *rates) for rates in ((1, 0, 0), (0, 1, 0), (0, 0, 1))),
        lambda y, a, b, c, x: scale(a * b / c, call("hyp2f1", a + 1, b + 1, c + 1, x)),
    ),
    row(
        "hyperu",
        "a b x",
        *[LACKING] * 2,
        lambda y, a, b, x: scale(-a, call("hyperu", a + 1, b + 1, x)),
    ),
    row("lpmv", "m v x", None, LACKING, _lpmv),
    row(
        "wright_bessel",
        "a b x",
        *[LACKING] * 2,
        lambda y, a, b, x: call("wright_bessel", a, a + b, x),
    ),
    row(
        "log_wright_bessel",
        "a b x",
        *[LACKING] * 2,
        lambda y, a, b, x: call("exp", call("log_wright_bessel", a, a + b, x) - y),
    ),
    *_cylinder("pbdv", "v", lambda v, x: x**2 / 4 - v - 0.5),
    *_cylinder("pbvv", "v", lambda v, x: x**2 / 4 - v - 0.5),
    *_cylinder("pbwa", "a", lambda a, x: a - x**2 / 4),
]
