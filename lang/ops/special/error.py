"""The error function's kin: its inverses, its scaled forms, and Voigt's profile."""

from __future__ import annotations

import math
from functools import partial

from chad.lang.ops.formulas import Term, call, scale, where
from chad.lang.ops.special import in_jax
from chad.lang.ops.special.rows import inverse, row, several
from chad.lang.ops.special.writing import Pair, choose, held, number, series
from chad.lang.ops.spellings import Jax, WithJax

_ROOT_PI, _ROOT_2 = math.sqrt(math.pi), math.sqrt(2)
# The slopes of `erfcx`, `dawsn` and `wofz` are differences that cancel beyond this distance from 0.
# There they come from the asymptotic series, which is the same for all three.
_FAR = 10


def _asymptotic(order: int) -> list[float]:
    """Return c, where this derivative of `wofz` is i / sqrt(pi) / (-z)^order / z * c(1 / z^2)."""
    return [math.factorial(2 * k + order) / (math.factorial(k) * 4**k) for k in range(14)]


def normal_density(x: Term) -> Term:
    return call("exp", -0.5 * x**2) / (_ROOT_2 * _ROOT_PI)


def _erfcx(y: Term, x: Term) -> Term:
    square = (1 / x) ** 2
    return where(
        x > _FAR, -square * series(-square, _asymptotic(1)) / _ROOT_PI, 2 * x * y - 2 / _ROOT_PI
    )


def _dawsn(y: Term, x: Term) -> Term:
    square = (1 / x) ** 2
    return where(abs(x) > _FAR, -square * series(square, _asymptotic(1)) / 2, 1 - 2 * x * y)


def _log_ndtr(_: Term, x: Term) -> Term:
    return choose(
        x > -3,
        lambda: normal_density(x) / call("ndtr", x),
        lambda: _ROOT_2 / _ROOT_PI / call("erfcx", -x / _ROOT_2),
    )


def wofz_derivative(order: int, z: Pair) -> Pair:
    """Return the first or the second derivative of `wofz`."""

    def near() -> Pair:
        w = Pair(call("wofz_real", z.real, z.imag), call("wofz_imag", z.real, z.imag))
        first = z * w * -2
        first = Pair(first.real, first.imag + 2 / _ROOT_PI)
        return first if order == 1 else (w + z * first) * -2

    def far() -> Pair:
        square = (reciprocal := z.reciprocal()) * reciprocal
        lead = square * -1 if order == 1 else square * reciprocal
        found = (lead * series(square, _asymptotic(order))).times_i() * (1 / _ROOT_PI)
        # The series lacks exp(-z^2), which counts once on the real axis, and twice below it.
        count = where(z.imag < -1, 2, where(z.imag < 1, 1, number(z.real, 0)))
        count = where((z.real - z.imag) * (z.real + z.imag) > 750, 0, count)
        bell = (z * z * -1).exp() * (z * -2 if order == 1 else z * z * 4 + -2)
        return found + Pair(scale(count, bell.real), scale(count, bell.imag))

    is_far = call("hypot", z.real, z.imag) > _FAR
    return Pair(
        choose(is_far, lambda: far().real, lambda: near().real),
        choose(is_far, lambda: far().imag, lambda: near().imag),
    )


def _voigt(position: int, _: Term, x: Term, sigma: Term, gamma: Term) -> Term:
    sigma += held(1e-30 * call("hypot", x, gamma))  # so that a width of 0 gives the limit
    z = Pair(x, gamma) * (1 / (_ROOT_2 * sigma))
    slope = wofz_derivative(2, z) * (1 / _ROOT_2) if position == 1 else wofz_derivative(1, z)
    return (-slope.imag if position == 2 else slope.real) / (2 * _ROOT_PI * sigma**2)


TABLE = [
    row("erfcx", "x", _erfcx, jax=WithJax(in_jax.erfcx, in_f64=True)),
    row("erfi", "x", lambda y, x: 2 / _ROOT_PI * call("exp", x**2)),
    row("dawsn", "x", _dawsn),
    row(
        "erfinv",
        "y",
        lambda y, x: _ROOT_PI / 2 * call("exp", y**2),
        jax=WithJax(in_jax.erfinv, in_f64=True),
    ),
    row(
        "erfcinv",
        "y",
        lambda y, x: -_ROOT_PI / 2 * call("exp", y**2),
        jax=WithJax(in_jax.erfcinv, in_f64=True),
    ),
    row(
        "ndtri",
        "p",
        lambda y, p: _ROOT_2 * _ROOT_PI * call("exp", 0.5 * y**2),
        jax=Jax("scipy.special.ndtri", in_f64=True),
    ),
    row("log_ndtr", "x", _log_ndtr, jax=WithJax(in_jax.log_ndtr, in_f64=True)),
    inverse("ndtri_exp", "y", "x", [_log_ndtr]),
    row(
        "owens_t",
        "h a",
        lambda y, h, a: -normal_density(h) * call("erf", scale(a, h) / _ROOT_2) / 2,
        lambda y, h, a: normal_density(h) * normal_density(scale(a, h)) / (1 + a**2),
    ),
    *several(
        "fresnel",
        "x",
        fresnel_s=[lambda y, x: call("sin", math.pi / 2 * x**2)],
        fresnel_c=[lambda y, x: call("cos", math.pi / 2 * x**2)],
    ),
    row("voigt_profile", "x sigma gamma", *(partial(_voigt, at) for at in range(3))),
]
