"""The distribution functions and their inverses. A capital name holds the derivatives of one."""

from __future__ import annotations

import math
from functools import partial

from chad.lang.ops.formulas import Term, call, scale, where
from chad.lang.ops.special import in_jax
from chad.lang.ops.special.common import digamma_rise
from chad.lang.ops.special.error import normal_density
from chad.lang.ops.special.incomplete import (
    beta_by_first,
    beta_by_odds,
    beta_by_second,
    beta_density,
    gamma_by_shape,
    gamma_density,
)
from chad.lang.ops.special.rows import LACKING, Derivatives, inverse, opposite, row
from chad.lang.ops.special.transforms import box_cox_by_power
from chad.lang.ops.special.writing import number, series, summed
from chad.lang.ops.spellings import OnHost

# The gamma family

_GAMMA: Derivatives = (lambda y, a, x: gamma_by_shape(a, x), lambda y, a, x: gamma_density(a, x))
_CHI_SQUARE: Derivatives = (
    lambda y, v, x: gamma_by_shape(v / 2, x / 2) / 2,
    lambda y, v, x: gamma_density(v / 2, x / 2) / 2,
)
_GAMMA_WITH_RATE: Derivatives = (
    lambda y, a, b, x: scale(x, gamma_density(b, a * x)),
    lambda y, a, b, x: gamma_by_shape(b, a * x),
    lambda y, a, b, x: a * gamma_density(b, a * x),
)
_POISSON: Derivatives = (None, lambda y, k, m: -gamma_density(call("floor", k) + 1, m))
# The inverses in a count take it to be any float.
_SMOOTH_POISSON: Derivatives = (
    lambda y, k, m: -gamma_by_shape(k + 1, m),
    lambda y, k, m: -gamma_density(k + 1, m),
)

# The beta family


def _binomial_by_chance(_: Term, k: Term, n: Term, p: Term) -> Term:
    k, n = call("floor", k), call("trunc", n)
    return where((k < 0) | (k >= n), 0, -beta_density(k + 1, n - k, p))


def _binomial_by_trials(_: Term, k: Term, n: Term, p: Term) -> Term:
    return -beta_by_second(k + 1, n - k, call("logit", p))


def _smooth_bdtr(k: Term, n: Term, p: Term) -> Term:
    return call("betaincc", k + 1, n - k, p)


def _smooth_nbdtr(k: Term, n: Term, p: Term) -> Term:
    return call("betainc", n, k + 1, p)


def _student_density(_: Term, df: Term, t: Term) -> Term:
    df = call("min", df, 1e30)  # where it is the normal density, as at infinity
    power = (df + 1) / 2 * call("log1p", t**2 / df)
    return call("exp", -power - call("betaln", df / 2, 0.5)) / call("sqrt", df)


def _student_by_freedom(y: Term, df: Term, t: Term) -> Term:
    z = call("log", df) - 2 * call("log", abs(t))
    half = number(df, 0.5)
    both_tails = beta_by_first(df / 2, half, z) / 2 + beta_by_odds(df / 2, half, z) / df
    near_zero = t * _student_density(y, df, t) * (digamma_rise(df / 2, half) - 1 / df)
    found = where(
        abs(t) < 1e-7 * call("sqrt", call("min", df, 1)), near_zero, -call("sign", t) * both_tails
    )
    # For a huge df the two parts cancel, and Fisher's expansion about the normal takes over.
    second = t * series(t**2, [-3, -5, -7, 3]) / (48 * df)
    expansion = scale(normal_density(t), (t**3 + t) / 4 + second) / df**2
    return where(df > 1e5 * (1 + t**4), expansion, found / 2)


def _odds(dfn: Term, dfd: Term, x: Term) -> tuple[Term, Term, Term]:
    """Return the shapes and the logit at which `betainc` is Fisher's distribution function."""
    return dfn / 2, dfd / 2, call("log", dfn / dfd * x)


def _fisher_density(_: Term, dfn: Term, dfd: Term, x: Term) -> Term:
    a, b, odds = dfn / 2, dfd / 2, dfn / dfd * x
    powers = call("xlogy", a - 1, odds) - (a + b) * call("log1p", odds)
    return where(x >= math.inf, 0, dfn / dfd * call("exp", powers - call("betaln", a, b)))


_BETA: Derivatives = (
    lambda y, a, b, x: beta_by_first(a, b, call("logit", x)),
    lambda y, a, b, x: beta_by_second(a, b, call("logit", x)),
    lambda y, a, b, x: beta_density(a, b, x),
)
_BINOMIAL: Derivatives = (None, None, _binomial_by_chance)
_SMOOTH_BINOMIAL: Derivatives = (
    lambda y, k, n, p: (
        -beta_by_first(k + 1, n - k, call("logit", p)) - _binomial_by_trials(y, k, n, p)
    ),
    _binomial_by_trials,
    lambda y, k, n, p: -beta_density(k + 1, n - k, p),
)
_NEGATIVE_BINOMIAL: Derivatives = (
    None,
    None,
    lambda y, k, n, p: beta_density(call("trunc", n), call("trunc", k) + 1, p),
)
_SMOOTH_NEGATIVE_BINOMIAL: Derivatives = (
    lambda y, k, n, p: beta_by_second(n, k + 1, call("logit", p)),
    lambda y, k, n, p: beta_by_first(n, k + 1, call("logit", p)),
    lambda y, k, n, p: beta_density(n, k + 1, p),
)
_STUDENT: Derivatives = (_student_by_freedom, _student_density)
_FISHER: Derivatives = (
    lambda y, m, n, x: beta_by_first(*_odds(m, n, x)) / 2 + beta_by_odds(*_odds(m, n, x)) / m,
    lambda y, m, n, x: beta_by_second(*_odds(m, n, x)) / 2 - beta_by_odds(*_odds(m, n, x)) / n,
    _fisher_density,
)

# The others


def _kolmogorov(_: Term, x: Term) -> Term:
    """Differentiate whichever of the two theta series converges quickly."""

    def term(k: Term) -> Term:
        power = ((2 * k + 1) * math.pi / x) ** 2 / 8
        low = math.sqrt(2 * math.pi) * scale((1 - 2 * power) / x**2, call("exp", -power))
        sign = 1 - 2 * call("remainder", k, 2)
        high = -8 * sign * (k + 1) ** 2 * scale(x, call("exp", -2 * ((k + 1) * x) ** 2))
        return where(x < 1, low, high)

    return where(x <= 0, 0, summed(number(x, 5), term))


def _tukey_density(y: Term, _: Term, power: Term) -> Term:
    return where((y <= 0) | (y >= 1), 0, 1 / (y ** (power - 1) + (1 - y) ** (power - 1)))


def _tukey_by_power(y: Term, x: Term, power: Term) -> Term:
    lower, upper = (box_cox_by_power(call("log", each), power) for each in (y, 1 - y))
    return scale(upper - lower, _tukey_density(y, x, power))


_NORMAL: Derivatives = (
    lambda y, mean, std, x: -normal_density((x - mean) / std) / std,
    lambda y, mean, std, x: normal_density((x - mean) / std) * (mean - x) / std**2,
    lambda y, mean, std, x: normal_density((x - mean) / std) / std,
)
_SMIRNOV: Derivatives = (None, lambda y, n, d: call("smirnov_slope", n, d))

TABLE = [
    row("gammainc", "a x", *_GAMMA, jax=OnHost(partial(in_jax.gammainc, False))),
    row("gammaincc", "a x", *opposite(_GAMMA), jax=OnHost(partial(in_jax.gammainc, True))),
    inverse("gammaincinv", "a y", "a x", _GAMMA),
    inverse("gammainccinv", "a y", "a x", opposite(_GAMMA)),
    row("chdtr", "v x", *_CHI_SQUARE, jax=OnHost(partial(in_jax.chdtr, False))),
    row("chdtrc", "v x", *opposite(_CHI_SQUARE), jax=OnHost(partial(in_jax.chdtr, True))),
    inverse("chdtri", "v p", "v x", opposite(_CHI_SQUARE)),
    inverse("chdtriv", "p x", "v x", _CHI_SQUARE, partial(call, "chdtr")),
    row("gdtr", "a b x", *_GAMMA_WITH_RATE),
    row("gdtrc", "a b x", *opposite(_GAMMA_WITH_RATE)),
    inverse("gdtria", "p b x", "a b x", _GAMMA_WITH_RATE),
    inverse("gdtrib", "a p x", "a b x", _GAMMA_WITH_RATE, partial(call, "gdtr")),
    inverse("gdtrix", "a b p", "a b x", _GAMMA_WITH_RATE),
    row("pdtr", "k m", *_POISSON),
    row("pdtrc", "k m", *opposite(_POISSON)),
    inverse("pdtri", "k y", "k m", _POISSON, types="ld->d"),
    inverse("pdtrik", "p m", "k m", _SMOOTH_POISSON, lambda k, m: call("gammaincc", k + 1, m)),
    row("betainc", "a b x", *_BETA, jax=OnHost(in_jax.betainc)),
    row("betaincc", "a b x", *opposite(_BETA)),
    inverse("betaincinv", "a b y", "a b x", _BETA),
    inverse("betainccinv", "a b y", "a b x", opposite(_BETA)),
    inverse("btdtria", "p b x", "a b x", _BETA, partial(call, "betainc")),
    inverse("btdtrib", "a p x", "a b x", _BETA, partial(call, "betainc")),
    row("bdtr", "k n p", *_BINOMIAL, types="dld->d"),
    row("bdtrc", "k n p", *opposite(_BINOMIAL), types="dld->d"),
    inverse("bdtri", "k n y", "k n p", _BINOMIAL, types="dld->d"),
    inverse("bdtrik", "y n p", "k n p", _SMOOTH_BINOMIAL, _smooth_bdtr),
    inverse("bdtrin", "k y p", "k n p", _SMOOTH_BINOMIAL, _smooth_bdtr),
    row("nbdtr", "k n p", *_NEGATIVE_BINOMIAL, types="lld->d"),
    row("nbdtrc", "k n p", *opposite(_NEGATIVE_BINOMIAL), types="lld->d"),
    inverse("nbdtri", "k n y", "k n p", _NEGATIVE_BINOMIAL, types="lld->d"),
    inverse("nbdtrik", "y n p", "k n p", _SMOOTH_NEGATIVE_BINOMIAL, _smooth_nbdtr),
    inverse("nbdtrin", "k y p", "k n p", _SMOOTH_NEGATIVE_BINOMIAL, _smooth_nbdtr),
    row("stdtr", "df t", *_STUDENT, jax=OnHost(in_jax.stdtr)),
    inverse("stdtrit", "df p", "df t", _STUDENT),
    inverse("stdtridf", "p t", "df t", _STUDENT, partial(call, "stdtr")),
    row("fdtr", "dfn dfd x", *_FISHER),
    row("fdtrc", "dfn dfd x", *opposite(_FISHER)),
    inverse("fdtri", "dfn dfd p", "dfn dfd x", _FISHER),
    inverse("fdtridfd", "dfn p x", "dfn dfd x", _FISHER, partial(call, "fdtr")),
    inverse("nrdtrimn", "p std x", "mn std x", _NORMAL),
    inverse("nrdtrisd", "mn p x", "mn std x", _NORMAL),
    row("kolmogorov", "y", _kolmogorov),
    inverse("kolmogi", "p", "y", [_kolmogorov]),
    row("smirnov", "n d", *_SMIRNOV, types="ld->d"),
    inverse("smirnovi", "n p", "n d", _SMIRNOV, types="ld->d"),
    row("smirnov_slope", "n d", None, LACKING, of="_smirnovp", types="ld->d"),
    row("tklmbda", "x lmbda", _tukey_density, _tukey_by_power),
]
