"""The functions that are defined as integrals of others, such as the exponential integrals."""

from __future__ import annotations

import math
from functools import partial

from chad.lang.ops.formulas import Term, call, scale, where
from chad.lang.ops.special.hypergeometric_series import besselpoly
from chad.lang.ops.special.rows import row, several
from chad.lang.ops.special.writing import series
from chad.lang.ops.spellings import Jax


def _expn(y: Term, n: Term, x: Term) -> Term:
    return where(n < 1, -y * (1 + 1 / x), -call("expn", call("max", n - 1, 0), x))


def _sine_over(name: str, sign: int, x: Term) -> Term:
    near = series(sign * x**2, [1 / math.factorial(2 * k + 1) for k in range(8)])
    return where(abs(x) < 0.5, near, call(name, x) / x)


def _bessel_over(name: str, sign: int, x: Term) -> Term:
    """Return (1 - j0(x)) / x or (i0(x) - 1) / x, for a sign of -1 or 1."""
    near = x / 4 * series(sign / 4 * x**2, [math.factorial(k + 1) ** -2 for k in range(9)])
    return where(abs(x) < 1, near, sign * (call(name, x) - 1) / x)


def _struve_over(x: Term) -> Term:
    near = 2 / math.pi * series(-(x**2), [1, 1 / 9, 1 / 225, 1 / 11025, 1 / 893025])
    return where(abs(x) < 0.1, near, call("struve", 0, x) / x)


def _besselpoly(_: Term, a: Term, power: Term, order: Term) -> Term:
    return call("besselpoly", a, power + 1, order - 1) - call("besselpoly", a, power + 1, order + 1)


TABLE = [
    row("exponential_e1", "z", lambda y, x: -call("exp", -x) / x, of="exp1"),
    row("expi", "x", lambda y, x: call("exp", x) / x),
    row("expn", "n x", None, _expn, types="ld->d"),
    row(
        "spence",
        "z",
        lambda y, x: -1 / call("exprel", call("log", x)),
        jax=Jax("scipy.special.spence", in_f64=True),
    ),
    *several(
        "sici",
        "x",
        sine_integral=[lambda y, x: where(abs(x) >= math.inf, 0, _sine_over("sin", -1, x))],
        cosine_integral=[lambda y, x: scale(call("cos", x), 1 / x)],
    ),
    *several(
        "shichi",
        "x",
        sinh_integral=[lambda y, x: _sine_over("sinh", 1, x)],
        cosh_integral=[lambda y, x: call("cosh", x) / x],
    ),
    *several(
        "itj0y0",
        "x",
        itj0=[lambda y, x: call("bessel_j0", x)],
        ity0=[lambda y, x: call("bessel_y0", x)],
    ),
    *several(
        "iti0k0",
        "x",
        iti0=[lambda y, x: call("bessel_i0", x)],
        itk0=[lambda y, x: call("bessel_k0", x)],
    ),
    *several(
        "it2j0y0",
        "x",
        it2j0=[lambda y, x: _bessel_over("bessel_j0", -1, x)],
        it2y0=[lambda y, x: -call("bessel_y0", x) / x],
    ),
    *several(
        "it2i0k0",
        "x",
        it2i0=[lambda y, x: _bessel_over("bessel_i0", 1, x)],
        it2k0=[lambda y, x: -call("bessel_k0", x) / x],
    ),
    *several(
        "itairy",
        "x",
        itairy_apt=[lambda y, x: call("airy_ai", x)],
        itairy_bpt=[lambda y, x: call("airy_bi", x)],
        itairy_ant=[lambda y, x: call("airy_ai", -x)],
        itairy_bnt=[lambda y, x: call("airy_bi", -x)],
    ),
    row("itstruve0", "x", lambda y, x: call("struve", 0, x)),
    row("it2struve0", "x", lambda y, x: -_struve_over(x)),
    row("itmodstruve0", "x", lambda y, x: call("modstruve", 0, x)),
    row(
        "besselpoly", "a lmb nu", _besselpoly, partial(besselpoly, 1, 0), partial(besselpoly, 0, 1)
    ),
]
