"""The noncentral distribution functions, and their inverses."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from chad.lang.ops.formulas import Term, call, scale, where
from chad.lang.ops.special.incomplete import (
    beta_by_first,
    beta_by_odds,
    beta_by_second,
    gamma_by_shape,
    gamma_density,
)
from chad.lang.ops.special.rows import LACKING, Derivatives, inverse, row
from chad.lang.ops.special.writing import held, refused_if, summed


def _mixed(nc: Term, central: Callable[[Term], Term]) -> Term:
    """Return the mean of `central(j)` for Poisson's j, up to where its weights underflow."""
    refused_if(nc > 1e6, "the slope of a noncentral distribution by its degrees of freedom")
    count = held(nc / 2 + 30 * call("sqrt", nc) + 200)
    return summed(count, lambda j: scale(gamma_density(j + 1, nc / 2), central(j)))


# Chi-square


def _chi_density_by_freedom(_: Term, x: Term, df: Term, nc: Term) -> Term:
    def central(j: Term) -> Term:
        growth = call("log", x / 2) - call("digamma", df / 2 + j)
        return scale(gamma_density(df / 2 + j, x / 2), growth)

    return _mixed(nc, central) / 4


def _chi(x: Term, df: Term, nc: Term) -> Term:
    return where(x > 1e308, 0, call("ncx2_density", x, df, nc))


_CHI_SQUARE: Derivatives = (
    lambda y, x, df, nc: _chi(x, df, nc),
    lambda y, x, df, nc: _mixed(nc, lambda j: gamma_by_shape(df / 2 + j, x / 2)) / 2,
    lambda y, x, df, nc: -_chi(x, df + 2, nc),
)

# Fisher's


def _mixture(raised: int, dfn: Term, dfd: Term, nc: Term, f: Term) -> Term:
    """Sum Poisson's mixture of beta densities, with Kummer's transformation against overflow."""
    a, b, z = dfn / 2, dfd / 2, call("log", dfn / dfd * f)
    series = call("hyp1f1", raised - b, a + raised, -nc / 2 * call("expit", z))
    return scale(beta_by_odds(a, b, z) * call("exp", -nc / 2 * call("expit", -z)), series)


def _fisher_by_freedom(is_first: bool, _: Term, dfn: Term, dfd: Term, nc: Term, f: Term) -> Term:
    by_shape, z = beta_by_first if is_first else beta_by_second, call("log", dfn / dfd * f)
    shapes = _mixed(nc, lambda j: by_shape(dfn / 2 + j, dfd / 2, z)) / 2
    return shapes + _mixture(0, dfn, dfd, nc, f) / (dfn if is_first else -dfd)


_FISHER: Derivatives = (
    partial(_fisher_by_freedom, True),
    partial(_fisher_by_freedom, False),
    lambda y, dfn, dfd, nc, f: -_mixture(1, dfn, dfd, nc, f) / dfn,
    lambda y, dfn, dfd, nc, f: _mixture(0, dfn, dfd, nc, f) / f,
)

# Student's. With s as the root of a chi-square over df, a moment is the mean of s^k phi(t s - nc).
# The first moment is the density, and the others follow from it by a recurrence.


def _second_moment(t: Term, df: Term, nc: Term) -> Term:
    stretch, mean = call("sqrt", 1 + 1 / df), call("pochhammer", df / 2, 0.5) / call("sqrt", df / 2)
    return mean * stretch * call("nct_density", t * stretch, df + 1, nc)


def _student_by_shift(_: Term, df: Term, nc: Term, t: Term) -> Term:
    found = nc * t * call("nct_density", t, df, nc) - (df + t**2) * _second_moment(t, df, nc)
    return where(abs(t) > 1e150, 0, found / df)


def _density_by_place(y: Term, t: Term, df: Term, nc: Term) -> Term:
    return (nc * df * _second_moment(t, df, nc) - t * (df + 1) * y) / (df + t**2)


_STUDENT: Derivatives = (
    LACKING,
    _student_by_shift,
    lambda y, df, nc, t: where(abs(t) > 1e308, 0, call("nct_density", t, df, nc)),
)

TABLE = [
    row("chndtr", "x df nc", *_CHI_SQUARE),
    inverse("chndtrix", "p df nc", "x df nc", _CHI_SQUARE),
    inverse("chndtridf", "x p nc", "x df nc", _CHI_SQUARE, partial(call, "chndtr")),
    inverse("chndtrinc", "x df p", "x df nc", _CHI_SQUARE, partial(call, "chndtr")),
    row(
        "ncx2_density",
        "x df nc",
        lambda y, x, df, nc: ((df - 2 - x) * y + nc * _chi(x, df + 2, nc)) / (2 * x),
        _chi_density_by_freedom,
        lambda y, x, df, nc: (_chi(x, df + 2, nc) - y) / 2,
        of="_ncx2_pdf",
        types="ddd->d",
    ),
    row("ncfdtr", "dfn dfd nc f", *_FISHER),
    inverse("ncfdtri", "dfn dfd nc p", "dfn dfd nc f", _FISHER),
    inverse("ncfdtridfn", "p dfd nc f", "dfn dfd nc f", _FISHER, partial(call, "ncfdtr")),
    inverse("ncfdtridfd", "dfn p nc f", "dfn dfd nc f", _FISHER, partial(call, "ncfdtr")),
    inverse("ncfdtrinc", "dfn dfd p f", "dfn dfd nc f", _FISHER, partial(call, "ncfdtr")),
    row("nctdtr", "df nc t", *_STUDENT),
    inverse("nctdtrit", "df nc p", "df nc t", _STUDENT),
    inverse("nctdtrinc", "df p t", "df nc t", _STUDENT, partial(call, "nctdtr")),
    row(
        "nct_density",
        "t df nc",
        _density_by_place,
        LACKING,
        lambda y, t, df, nc: t * _second_moment(t, df, nc) - nc * y,
        of="_nct_pdf",
        types="ddd->d",
    ),
]
