"""Replace the methods whose source has `abs` or a special case where the function is smooth.

SciPy's have the right value there, but would give the wrong slope. Such points are common: a fit
often starts from a shape of 0, or with `loc` on a datum. See Note [Distributions].
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

from chad.lang.python.library.scipy.stats.continuous import normal_logpdf
from chad.lang.python.library.scipy.stats.laws import method


@method("skewnorm._logpdf")
def _skewnorm_logpdf(law: Any, x: Any, a: Any) -> Any:
    return math.log(2) + normal_logpdf(x) + special.log_ndtr(_times(a, x))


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
