"""The special functions that are elementary: Box-Cox transforms, entropies, losses and degrees."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from chad.lang.ops import expansions
from chad.lang.ops.formulas import Term, call, scale, where
from chad.lang.ops.special.rows import Derivatives, inverse, quotient, row
from chad.lang.ops.special.writing import series
from chad.lang.ops.spellings import Formula

_DEGREE = math.pi / 180


def _exprel_near_zero(x: Term) -> Term:
    return series(x, [(k + 1) / math.factorial(k + 2) for k in range(12)])


def _exprel(y: Term, x: Term) -> Term:
    return where(abs(x) < 0.2, _exprel_near_zero(x), (call("exp", x) - y) / x)


def box_cox_by_power(logarithm: Term, power: Term) -> Term:
    """Return the slope of expm1(power * logarithm) / power."""
    x = power * logarithm
    far = (scale(x, call("exp", x)) - call("expm1", x)) / power**2
    return where(abs(x) < 0.2, logarithm**2 * _exprel_near_zero(x), far)


def _log_ratio(x: Term, y: Term) -> Term:
    """Return log(x / y), where the quotient may overflow."""
    is_near = abs(x - y) < 0.5 * y
    return where(
        is_near, call("log1p", (x - y) / y), call("log", x) - call("log", where(y + x <= 0, 1, y))
    )


def _pseudo_huber_by_residual(_: Term, delta: Term, r: Term) -> Term:
    is_far = abs(r) > delta
    ratio = where(is_far, delta / r, quotient(r, delta))
    return where(is_far, call("sign", r) * delta, r) / call("sqrt", 1 + ratio**2)


def _pseudo_huber_by_width(_: Term, delta: Term, r: Term) -> Term:
    length = call("hypot", delta, r)
    excess = r * quotient(r, length + delta)
    return excess * quotient(excess, length)


def _expanded(formula: Callable[..., Any]) -> dict[str, Any]:
    return dict.fromkeys(("jax", "native"), Formula(formula))


_BOX_COX: Derivatives = (
    lambda y, x, power: x ** (power - 1),
    lambda y, x, power: box_cox_by_power(call("log", x), power),
)
_SHIFTED_BOX_COX: Derivatives = (
    lambda y, x, power: call("exp", scale(power - 1, call("log1p", x))),
    lambda y, x, power: box_cox_by_power(call("log1p", x), power),
)

TABLE = [
    row("boxcox", "x lmbda", *_BOX_COX, **_expanded(partial(expansions.box_cox, "log"))),
    row(
        "boxcox1p", "x lmbda", *_SHIFTED_BOX_COX, **_expanded(partial(expansions.box_cox, "log1p"))
    ),
    inverse("inv_boxcox", "y lmbda", "x lmbda", _BOX_COX),
    inverse("inv_boxcox1p", "y lmbda", "x lmbda", _SHIFTED_BOX_COX),
    row("exprel", "x", _exprel, **_expanded(expansions.exprel)),
    row("cosm1", "x", lambda y, x: -call("sin", x), **_expanded(expansions.cosm1)),
    row(
        "powm1",
        "x y",
        lambda y, x, k: scale(k, x ** (k - 1)),
        lambda y, x, k: scale(x**k, call("log", x)),
    ),
    row("exp10", "x", lambda y, x: math.log(10) * y),
    row("entr", "x", lambda y, x: -1 - call("log", x), **_expanded(expansions.entr)),
    row(
        "rel_entr",
        "x y",
        lambda _, x, y: _log_ratio(x, y) + 1,
        lambda _, x, y: -quotient(x, y),
        **_expanded(expansions.rel_entr),
    ),
    row(
        "kl_div",
        "x y",
        lambda _, x, y: _log_ratio(x, y),
        lambda _, x, y: 1 - quotient(x, y),
        **_expanded(expansions.kl_div),
    ),
    row(
        "huber_loss",
        "delta r",
        lambda y, delta, r: where(abs(r) <= delta, 0, abs(r) - delta),
        lambda y, delta, r: where(abs(r) <= delta, r, call("sign", r) * delta),
        of="huber",
        **_expanded(expansions.huber),
    ),
    row("pseudo_huber", "delta r", _pseudo_huber_by_width, _pseudo_huber_by_residual),
    row("sindg", "x", lambda y, x: _DEGREE * call("cosdg", x)),
    row("cosdg", "x", lambda y, x: -_DEGREE * call("sindg", x)),
    row("tandg", "x", lambda y, x: _DEGREE * (1 + y**2)),
    row("cotdg", "x", lambda y, x: -_DEGREE * (1 + y**2)),
    row("wrightomega", "z", lambda y, x: where(y > 1, 1 - 1 / (1 + y), y / (1 + y))),
]
