"""Replace the compiled methods of SciPy's continuous distributions. See Note [Distributions]."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

from chad.lang.python.library import intrinsics
from chad.lang.python.library.scipy.stats import numerical
from chad.lang.python.library.scipy.stats.laws import method

_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2
_LAGUERRE = tuple(tuple(each.tolist()) for each in special.roots_laguerre(32))

method("cosine._ppf invgauss._ppf skewnorm._ppf ncf._ppf ncx2._ppf")(numerical.solved_quantile)
method("norminvgauss._sf norminvgauss._isf")(numerical.refused)
method("cosine._isf invgauss._isf skewnorm._isf ncf._isf ncx2._isf")(
    numerical.solved_upper_quantile
)


def normal_logpdf(x: Any) -> Any:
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


@method("t._logpdf")
def _student_logpdf(law: Any, x: Any, df: Any) -> Any:
    """SciPy's takes `poch`, which JAX lacks. The series serves where the terms would cancel."""
    df = np.asarray(df, float)
    factor = special.gammaln((df + 1) / 2) - special.gammaln(df / 2) - np.log(df / 2) / 2
    factor = np.where(df > 100, (-1 / 4 + (1 / 24 - 1 / 20 / df**2) / df**2) / df, factor)
    is_normal = df == math.inf
    df = np.where(is_normal, 1, df)
    fall = np.where(is_normal, x * x / 2, (df + 1) / 2 * np.log1p(x * x / df))
    return factor - _LOG_ROOT_TWO_PI - fall


@method("cosine._cdf")
def _cosine_cdf(law: Any, x: Any) -> Any:
    gap = x + math.pi + math.sin(math.pi)  # that sine is the rounding error of pi
    series = np.polyval([(-1) ** k / math.factorial(2 * k + 3) for k in (5, 4, 3, 2, 1, 0)], gap**2)
    return np.where(gap < 0.3, gap**3 * series, gap + np.sin(x)) / (2 * math.pi)


@method("cosine._sf")
def _cosine_sf(law: Any, x: Any) -> Any:
    return _cosine_cdf(law, -x)


@method("ksone._pdf")
def _smirnov_pdf(law: Any, x: Any, n: Any) -> Any:
    """Differentiate each term of Birnbaum and Tingey's sum for the upper tail."""
    total = np.where(n == 1, 1, n * (1 - x) ** (n - 1))
    for j in range(1, numerical.steps_for(n * 1.0)):
        rest, reach = 1 - x - j / n, x + j / n
        size = (n - j - 1) * np.log(rest) + (j - 2) * np.log(reach)
        size = size - special.betaln(n - j + 1, j + 1) - np.log(n + 1)
        factor = x * (n - j) * reach - rest * (j * x + j / n)
        total = total + np.where(rest > 0, np.exp(size) * factor, 0)
    return np.where(x > 0, total, 1)


@method("kstwobign._pdf")
def _kolmogorov_pdf(law: Any, x: Any) -> Any:
    k, t = np.arange(1.0, 7), x[..., None]
    powers = ((2 * k - 1) * math.pi / t) ** 2 / 8
    low = np.sum((2 * powers - 1) * np.exp(_LOG_ROOT_TWO_PI - powers), -1) / x**2
    high = 8 * x * np.sum((-1) ** (k - 1) * k**2 * np.exp(-2 * (k * t) ** 2), -1)
    return np.where((x < 0.01) | (x > 100), 0, np.where(x < 1, low, high))


@method("landau._pdf")
def _landau_pdf(law: Any, x: Any) -> Any:
    """Sum Zolotarev's integral on the left, and on the right one that oscillates only a little."""
    angles, steps = (np.arange(160) + 0.5) * (math.pi / 160), np.arange(-112, 129) / 32
    x = np.where(np.isinf(x), math.nan, x)[..., None]
    size = np.log(2 / math.pi * angles / np.sin(angles)) - angles / np.tan(angles) - math.pi / 2 * x
    left = np.sum(np.exp(size - np.exp(np.minimum(size, 10))), -1) * (math.pi / 320)
    t = np.exp(steps - np.exp(-steps)) / intrinsics.stop_gradient(1 + np.abs(x))
    terms = np.exp(-t * (x + 2 / math.pi * np.log(t))) * np.sin(2 * t) * t * (1 + np.exp(-steps))
    return np.where(x[..., 0] < 0, left, np.sum(terms, -1) / (32 * math.pi))


@method("irwinhall._pdf")
def _irwinhall_pdf(law: Any, x: Any, n: Any) -> Any:
    """This is a B-spline, which de Boor's recurrence finds without cancellation."""
    most = max(numerical.steps_for(n * 1.0), 1)
    t = x[..., None] - np.arange(most + 1)
    splines = np.where((t >= 0) & (t < 1), 1.0, 0.0)
    for order in range(2, most + 1):
        higher = (t * splines + (order - t) * np.roll(splines, -1, -1)) / (order - 1)
        splines = np.where(np.asarray(n)[..., None] >= order, higher, splines)
    return splines[..., 0]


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


@method("genhyperbolic._pdf skewnorm._pdf t._pdf")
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
    steps = np.arange(-74, 49) / 16
    rises = width[..., None] * np.sinh(steps)
    gaps = peak[..., None] * np.exp(rises) - centre[..., None]
    terms = np.exp(factor[..., None] + power[..., None] * rises - gaps**2 / 2)
    return np.sum(terms * np.cosh(steps), -1) * width / 16


@method("nct._sf")
def _nct_sf(law: Any, x: Any, df: Any, nc: Any) -> Any:
    return special.nctdtr(df, -nc, -x)


@method("nct._isf")
def _nct_isf(law: Any, q: Any, df: Any, nc: Any) -> Any:
    return -special.nctdtrit(df, -nc, q)


def poisson_mixture(rate: Any, low: Any, high: Any, term: Any) -> Any:
    """Return the mean of `term(j)` over Poisson counts. The largest product is from low to high."""
    first = np.floor(np.maximum(low - 9 * np.sqrt(low) - 25, 0))
    total = np.zeros(np.broadcast(rate, low, high).shape)
    for step in range(numerical.steps_for(high + 9 * np.sqrt(high) + 25 - first)):
        j = first + step
        total = total + np.exp(special.xlogy(j, rate) - rate - special.gammaln(j + 1)) * term(j)
    return total


def _mixed_chi_squares(x: Any, df: Any, nc: Any, term: Any) -> Any:
    # Beyond that bound on x, both the density and the upper tail are 0.
    root = np.minimum(np.sqrt(x), np.sqrt(nc) + np.sqrt(df) + 50)
    peak = (np.hypot(df / 2, np.sqrt(nc) * root) - df / 2) / 2
    low, high = np.minimum(nc / 2, peak), np.maximum(nc / 2, peak)
    return poisson_mixture(nc / 2, low, high, lambda j: term(df / 2 + j, x / 2))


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


def _mixed_betas(x: Any, dfn: Any, dfd: Any, nc: Any, term: Any) -> Any:
    odds, high = dfn * x / dfd, (nc + np.sqrt(nc * dfd)) / 2
    low = np.where(odds > 0, nc / 2 / (1 + 1 / odds), 0)
    return poisson_mixture(nc / 2, low, high, lambda j: term(dfn / 2 + j, dfd / 2, odds))


@method("ncf._pdf")
def _ncf_pdf(law: Any, x: Any, dfn: Any, dfd: Any, nc: Any) -> Any:
    def density(a: Any, b: Any, odds: Any) -> Any:
        return np.exp(special.xlogy(a - 1, odds) - (a + b) * np.log1p(odds) - special.betaln(a, b))

    return _mixed_betas(x, dfn, dfd, nc, density) * dfn / dfd


@method("ncf._cdf")
def _ncf_cdf(law: Any, x: Any, dfn: Any, dfd: Any, nc: Any) -> Any:
    return _mixed_betas(x, dfn, dfd, nc, lambda a, b, y: special.betainc(a, b, y / (1 + y)))


@method("ncf._sf")
def _ncf_sf(law: Any, x: Any, dfn: Any, dfd: Any, nc: Any) -> Any:
    return _mixed_betas(x, dfn, dfd, nc, lambda a, b, y: special.betainc(b, a, 1 / (1 + y)))


@method("skewnorm._cdf")
def _skewnorm_cdf(law: Any, x: Any, a: Any) -> Any:
    """In the thin tail Owen's formula cancels. It is there an integral, by Laguerre's rule."""
    nodes, weights = np.array(_LAGUERRE)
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
    return normal_logpdf(x) - _log_normal_mass(a, b)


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
