"""Replace some methods of SciPy's continuous distributions. See Note [Distributions]."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

from chad.lang.python.library import intrinsics
from chad.lang.python.library.scipy.stats import numerical
from chad.lang.python.library.scipy.stats.laws import method

_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2
_LAGUERRE = np.polynomial.laguerre.laggauss(32)
_SINH_STEPS = np.arange(-74, 49) / 16

# SciPy computes these by compiled code.

method("cosine._ppf invgauss._ppf skewnorm._ppf ncf._ppf ncx2._ppf")(numerical.solved_quantile)
method("invgauss._isf skewnorm._isf ncf._isf ncx2._isf")(numerical.solved_upper_quantile)


def _normal_logpdf(x: Any) -> Any:
    return -(x**2) / 2 - _LOG_ROOT_TWO_PI


def _stirling_rest(x: Any) -> Any:
    inverse_square = 1 / x**2
    return (1 / 12 - (1 / 360 - inverse_square / 1260) * inverse_square) / x


def beta_density(x: Any, a: Any, b: Any) -> Any:
    """For large shapes the plain terms cancel, so this then expands about the mean."""
    plain = special.xlogy(a - 1, x) + special.xlog1py(b - 1, -x) - special.betaln(a, b)
    excess = x * b - (1 - x) * a
    far = a * np.log1p(excess / a) + b * np.log1p(-excess / b) - np.log(x * (1 - x))
    far = far + np.log(a / (a + b) * b) / 2 - _LOG_ROOT_TWO_PI
    far = far + _stirling_rest(a + b) - _stirling_rest(a) - _stirling_rest(b)
    least = np.minimum(a, b)
    return np.exp(np.where((least > 100) & (np.abs(excess) < least / 2), far, plain))


@method("beta._pdf")
def _beta_pdf(law: Any, x: Any, a: Any, b: Any) -> Any:
    return beta_density(x, a * 1.0, b * 1.0)


@method("beta._ppf")
def _beta_ppf(law: Any, q: Any, a: Any, b: Any) -> Any:
    return special.betaincinv(a, b, q)


@method("cauchy._ppf")
def _cauchy_ppf(law: Any, q: Any) -> Any:
    tail = np.where(q < 0.5, -1 / np.tan(np.pi * q), 1 / np.tan(np.pi * (1 - q)))
    return np.where(np.abs(q - 0.5) < 0.25, np.tan(np.pi * (q - 0.5)), tail)


@method("cauchy._isf")
def _cauchy_isf(law: Any, q: Any) -> Any:
    return -_cauchy_ppf(law, q)


@method("geninvgauss._logpdf")
def _geninvgauss_logpdf(law: Any, x: Any, p: Any, b: Any) -> Any:
    found = (p - 1) * np.log(x) - b * (x + 1 / x - 2) / 2 - np.log(2 * special.kve(p, b))
    return np.where(x > 0, found, -math.inf)


@method("genhyperbolic._logpdf")
def _genhyperbolic_logpdf(law: Any, x: Any, p: Any, a: Any, b: Any) -> Any:
    gamma, radius = np.sqrt((a + b) * (a - b)), np.hypot(1, x)
    factor = p * np.log(gamma) - np.log(special.kve(p, gamma)) + gamma - _LOG_ROOT_TWO_PI
    bessel = np.log(special.kve(p - 0.5, a * radius)) - a * radius
    return factor + bessel + (p - 0.5) * np.log(radius / a) + b * x


@method("genhyperbolic._pdf skewnorm._pdf")
def _from_logarithm(law: Any, x: Any, *shapes: Any) -> Any:
    return np.exp(law._logpdf(x, *shapes))


@method("nct._pdf")
def _nct_pdf(law: Any, x: Any, df: Any, nc: Any) -> Any:
    """Integrate y ** df * exp(-(y - centre) ** 2 / 2), by the trapezoidal rule about its peak."""
    spread = x**2 + df
    centre, power = nc * x / np.sqrt(spread), df + np.ones_like(x)
    peak = intrinsics.stop_gradient(centre + np.sqrt(centre**2 + 4 * power)) / 2
    width = intrinsics.stop_gradient(1 / np.sqrt(peak**2 + power))
    factor = df / 2 * np.log(df / 2) - special.gammaln(df / 2) + math.log(2 / math.pi) / 2
    factor = factor - df * nc**2 / (2 * spread) + power * np.log(peak / np.sqrt(spread))
    rises = width[..., None] * np.sinh(_SINH_STEPS)
    gaps = peak[..., None] * np.exp(rises) - centre[..., None]
    terms = np.exp(factor[..., None] + power[..., None] * rises - gaps**2 / 2)
    return np.sum(terms * np.cosh(_SINH_STEPS), -1) * width / 16


def poisson_mixture(rate: Any, peak: Any, term: Any) -> Any:
    """Return the mean of `term(j)` over Poisson counts. No large product lies beyond `peak`."""
    total = np.zeros(np.shape(peak))
    for j in range(numerical.steps_for(peak + 9 * np.sqrt(peak) + 25)):
        total = total + np.exp(special.xlogy(j, rate) - rate - special.gammaln(j + 1)) * term(j)
    return total


def _mixed_chi_squares(x: Any, df: Any, nc: Any, term: Any) -> Any:
    # Beyond that bound on x, both the density and the upper tail are 0.
    root = np.minimum(np.sqrt(x), np.sqrt(nc) + np.sqrt(df) + 50)
    peak = np.maximum(nc, np.sqrt(nc) * root) / 2
    return poisson_mixture(nc / 2, peak, lambda j: term(df / 2 + j, x / 2))


def _gamma_density(a: Any, x: Any) -> Any:
    return np.exp(special.xlogy(a - 1, x) - x - special.gammaln(a))


@method("ncx2._pdf")
def _ncx2_pdf(law: Any, x: Any, df: Any, nc: Any) -> Any:
    return _mixed_chi_squares(x, df, nc, _gamma_density) / 2


@method("ncx2._cdf")
def ncx2_cdf(law: Any, x: Any, df: Any, nc: Any) -> Any:
    return _mixed_chi_squares(x, df, nc, special.gammainc)


@method("ncx2._sf")
def ncx2_sf(law: Any, x: Any, df: Any, nc: Any) -> Any:
    return _mixed_chi_squares(x, df, nc, special.gammaincc)


@method("rice._cdf")
def _rice_cdf(law: Any, x: Any, b: Any) -> Any:
    return ncx2_cdf(law, x**2, 2, b**2)


method("rice._ppf")(numerical.solved_quantile)


def _mixed_betas(x: Any, dfn: Any, dfd: Any, nc: Any, term: Any) -> Any:
    peak = (nc + np.sqrt(nc * dfd)) / 2 + np.zeros(np.broadcast(x, dfn).shape)
    return poisson_mixture(nc / 2, peak, lambda j: term(dfn / 2 + j, dfd / 2, dfn * x / dfd))


@method("ncf._pdf")
def _ncf_pdf(law: Any, x: Any, dfn: Any, dfd: Any, nc: Any) -> Any:
    def density(a: Any, b: Any, odds: Any) -> Any:
        return np.exp(special.xlogy(a - 1, odds) - (a + b) * np.log1p(odds) - special.betaln(a, b))

    return _mixed_betas(x, dfn, dfd, nc, density) * dfn / dfd


@method("ncf._cdf")
def _ncf_cdf(law: Any, x: Any, *shapes: Any) -> Any:
    dfn, dfd, nc = shapes
    return _mixed_betas(x, dfn, dfd, nc, lambda a, b, y: special.betainc(a, b, y / (1 + y)))


@method("ncf._sf")
def _ncf_sf(law: Any, x: Any, dfn: Any, dfd: Any, nc: Any) -> Any:
    return _mixed_betas(x, dfn, dfd, nc, lambda a, b, y: special.betainc(b, a, 1 / (1 + y)))


@method("skewnorm._cdf")
def _skewnorm_cdf(law: Any, x: Any, a: Any) -> Any:
    """In the thin tail Owen's formula cancels. It is there an integral, by Laguerre's rule."""
    nodes, weights = _LAGUERRE
    squares = (a + np.zeros_like(x))[..., None] ** 2 + 2 * nodes / x[..., None] ** 2
    total = np.sum(weights / (np.sqrt(squares) * (1 + squares)), -1)
    tail = total * np.exp(-(x**2) * (1 + a**2) / 2) / (np.pi * x**2)
    return np.where((a > 0) & (a * x < -3), tail, special.ndtr(x) - 2 * special.owens_t(x, a))


# SciPy computes these with complex numbers, and by recursion on some of the points.


def _log_normal_mass(a: Any, b: Any) -> Any:
    low, high = np.where(a > 0, -b, a), np.where(a > 0, -a, b)
    top = special.log_ndtr(high)
    one_sided = top + np.log(-np.expm1(special.log_ndtr(low) - top))
    return np.where(high <= 0, one_sided, np.log1p(-special.ndtr(a) - special.ndtr(-b)))


@method("truncnorm._logpdf")
def _truncnorm_logpdf(law: Any, x: Any, a: Any, b: Any) -> Any:
    return _normal_logpdf(x) - _log_normal_mass(a, b)


@method("truncnorm._logcdf")
def _truncnorm_logcdf(law: Any, x: Any, a: Any, b: Any) -> Any:
    whole = _log_normal_mass(a, b)
    below, above = _log_normal_mass(a, x) - whole, _log_normal_mass(x, b) - whole
    return np.where(below > -0.1, np.log1p(-np.exp(above)), below)


@method("truncnorm._logsf")
def _truncnorm_logsf(law: Any, x: Any, a: Any, b: Any) -> Any:
    return _truncnorm_logcdf(law, -x, -b, -a)


@method("truncnorm._ppf")
def _truncnorm_ppf(law: Any, q: Any, a: Any, b: Any) -> Any:
    outside = special.log_ndtr(np.where(a < 0, a, -b))
    inside = np.where(a < 0, np.log(q), np.log1p(-q)) + _log_normal_mass(a, b)
    return np.where(a < 0, 1, -1) * special.ndtri_exp(np.logaddexp(outside, inside))


@method("truncnorm._isf")
def _truncnorm_isf(law: Any, q: Any, a: Any, b: Any) -> Any:
    return -_truncnorm_ppf(law, q, -b, -a)


# SciPy's source has a special case or `abs` where these are smooth, and so the wrong slope there.


@method("skewnorm._logpdf")
def _skewnorm_logpdf(law: Any, x: Any, a: Any) -> Any:
    return math.log(2) + _normal_logpdf(x) + special.log_ndtr(_times(a, x))


@method("cauchy._logpdf")
def _cauchy_logpdf(law: Any, x: Any) -> Any:
    size = np.abs(x)
    is_huge = size > 1e100
    return -math.log(math.pi) - np.where(is_huge, 2, 1) * np.log1p(np.where(is_huge, size, x**2))


@method("genlogistic._logpdf")
def _genlogistic_logpdf(law: Any, x: Any, c: Any) -> Any:
    size = np.where(x < 0, -x, x)
    return np.log(c) + np.where(x < 0, c * x, -x) - (c + 1) * np.log1p(np.exp(-size))


@method("logistic._logpdf")
def _logistic_logpdf(law: Any, x: Any) -> Any:
    return _genlogistic_logpdf(law, x, 1)


@method("gennorm._cdf")
def _gennorm_cdf(law: Any, x: Any, beta: Any) -> Any:
    tail = special.gammaincc(1 / beta, np.abs(x) ** beta) / 2
    central = 0.5 + x / (2 * special.gamma(1 + 1 / beta))
    return np.where(x == 0, central, np.where(x < 0, tail, 1 - tail))


def _times(a: Any, b: Any) -> Any:
    """Multiply, but give 0 for 0 times an infinity, as at the end of a support."""
    return a * np.where((a == 0) & np.isinf(b), 0, b)


def _log1p_over(c: Any, x: Any) -> Any:
    """Return log1p(c * x) / c, which tends to x as c goes to 0."""
    t = _times(c, x)
    series = 1 - t * (1 / 2 - t * (1 / 3 - t * (1 / 4 - t * (1 / 5 - t / 6))))
    return np.where(np.abs(t) < 1e-3, x * series, np.log1p(t) / c)


def _expm1_over(c: Any, x: Any) -> Any:
    t = c * x
    series = 1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120 + t / 720))))
    return np.where(np.abs(t) < 1e-3, x * series, np.expm1(t) / c)


@method("genpareto._logsf")
def _genpareto_logsf(law: Any, x: Any, c: Any) -> Any:
    return -_log1p_over(c, x)


@method("genpareto._logpdf")
def _genpareto_logpdf(law: Any, x: Any, c: Any) -> Any:
    return -_times(c + 1, _log1p_over(c, x))


@method("genextreme._loglogcdf")
def _genextreme_loglogcdf(law: Any, x: Any, c: Any) -> Any:
    return -_log1p_over(-c, x)


@method("genextreme._logpdf")
def _genextreme_logpdf(law: Any, x: Any, c: Any) -> Any:
    exponent = -_log1p_over(-c, x)
    at_end = np.where((c == 1) & (x == 1), 0, -math.inf)
    return np.where(np.isinf(exponent), at_end, (1 - c) * exponent - np.exp(exponent))


@method("genextreme._ppf")
def _genextreme_ppf(law: Any, q: Any, c: Any) -> Any:
    return _expm1_over(-c, -np.log(-np.log(q)))


@method("genextreme._isf")
def _genextreme_isf(law: Any, q: Any, c: Any) -> Any:
    return _expm1_over(-c, -np.log(-np.log1p(-q)))


@method("kappa4._logcdf")
def _kappa4_logcdf(law: Any, x: Any, h: Any, k: Any) -> Any:
    return -_log1p_over(-h, np.exp(-_log1p_over(-k, x)))


@method("kappa4._logpdf")
def _kappa4_logpdf(law: Any, x: Any, h: Any, k: Any) -> Any:
    return _times(k - 1, _log1p_over(-k, x)) + _times(1 - h, _kappa4_logcdf(law, x, h, k))


@method("kappa4._ppf")
def _kappa4_ppf(law: Any, q: Any, h: Any, k: Any) -> Any:
    return -_expm1_over(k, np.log(-_expm1_over(h, np.log(q))))
