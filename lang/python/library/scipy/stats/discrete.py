"""Replace the compiled methods of SciPy's discrete distributions. See Note [Distributions]."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special, stats

from chad.lang.python.library.scipy.stats import continuous, numerical
from chad.lang.python.library.scipy.stats.laws import method

# SciPy's loop over the points, which must all be valid.
method("hypergeom._logcdf hypergeom._logsf")(numerical.refused)


@method("bernoulli._pmf")
def _bernoulli_pmf(law: Any, k: Any, p: Any) -> Any:
    return np.where(k == 1, p, 1 - p)


@method("bernoulli._logpmf")
def _bernoulli_logpmf(law: Any, k: Any, p: Any) -> Any:
    return np.where(k == 1, np.log(p), np.log1p(-p))


@method("binom._pmf")
def _binomial_pmf(law: Any, k: Any, n: Any, p: Any) -> Any:
    return continuous.beta_density(p, k + 1.0, n - k + 1.0) / (n + 1)


@method("binom._cdf")
def _binomial_cdf(law: Any, k: Any, n: Any, p: Any) -> Any:
    return special.betaincc(np.floor(k) + 1, n - np.floor(k), p)


@method("binom._sf")
def _binomial_sf(law: Any, k: Any, n: Any, p: Any) -> Any:
    return special.betainc(np.floor(k) + 1, n - np.floor(k), p)


@method("nbinom._pmf")
def _negative_binomial_pmf(law: Any, k: Any, n: Any, p: Any) -> Any:
    return continuous.beta_density(p, n * 1.0, k + 1.0) * p / (n + k)


@method("nbinom._cdf")
def _negative_binomial_cdf(law: Any, k: Any, n: Any, p: Any) -> Any:
    return special.betainc(n, np.floor(k) + 1, p)


@method("nbinom._sf")
def _negative_binomial_sf(law: Any, k: Any, n: Any, p: Any) -> Any:
    return special.betaincc(n, np.floor(k) + 1, p)


@method("nbinom._logcdf")
def _negative_binomial_logcdf(law: Any, k: Any, n: Any, p: Any) -> Any:
    return numerical.logarithm(law._cdf(k, n, p), law._sf(k, n, p))


@method("nbinom._stats")
def _negative_binomial_moments(law: Any, n: Any, p: Any) -> Any:
    failures = n * (1 - p)
    return failures / p, failures / p**2, (2 - p) / np.sqrt(failures), 6 / n + p**2 / failures


@method("skellam._pmf")
def _skellam_pmf(law: Any, k: Any, mu1: Any, mu2: Any) -> Any:
    larger, smaller, gap = np.where(k < 0, mu2, mu1), np.where(k < 0, mu1, mu2), np.abs(k)

    def mass(j: Any) -> Any:
        return np.exp(special.xlogy(j + gap, larger) - larger - special.gammaln(j + gap + 1))

    peak = (np.hypot(gap, 2 * np.sqrt(larger * smaller)) - gap) / 2
    return continuous.poisson_mixture(smaller, peak, peak, mass)


@method("skellam._cdf")
def _skellam_cdf(law: Any, k: Any, mu1: Any, mu2: Any) -> Any:
    k = np.floor(k)
    below = continuous.ncx2_cdf(law, 2 * mu2, -2 * k, 2 * mu1)
    return np.where(k < 0, below, continuous.ncx2_sf(law, 2 * mu1, 2 * (k + 1), 2 * mu2))


def _harmonic_share(first: Any, last: Any, a: Any, n: Any) -> Any:
    """Return the share of the terms from `first` to `last` in the sum of j ** -a up to n."""
    part, whole = (
        np.zeros(np.broadcast(first, last, a, n).shape),
        np.zeros(np.broadcast(a, n).shape),
    )
    for j in range(1, numerical.steps_for(n) + 1):
        term = np.power(float(j), -a)
        part = part + np.where((first <= j) & (j <= last), term, 0)
        whole = whole + np.where(j <= n, term, 0)
    return part / whole


@method("zipfian._pmf")
def _zipfian_pmf(law: Any, k: Any, a: Any, n: Any) -> Any:
    return np.power(k * 1.0, -a) * _harmonic_share(1, 1, a, n)


@method("zipfian._cdf")
def _zipfian_cdf(law: Any, k: Any, a: Any, n: Any) -> Any:
    return _harmonic_share(1, k, a, n)


@method("zipfian._sf")
def _zipfian_sf(law: Any, k: Any, a: Any, n: Any) -> Any:
    return _harmonic_share(np.floor(k) + 1, n, a, n)


@method("nchypergeom_fisher._pmf")
def _fisher_pmf(law: Any, k: Any, total: Any, good: Any, drawn: Any, odds: Any) -> Any:
    def log_weight(j: Any) -> Any:
        cells = (j, good - j, drawn - j, total - good - drawn + j)
        return j * np.log(odds) - sum([special.gammaln(each + 1.0) for each in cells])

    if not isinstance(law, type(stats.nchypergeom_fisher)):  # Wallenius's shares this method
        numerical.refused(law)
    low, high = law._get_support(total, good, drawn, odds)
    log_sum = log_weight(low)
    for step in range(1, numerical.steps_for(high - low + 1.0)):
        log_sum = np.where(
            low + step > high, log_sum, np.logaddexp(log_sum, log_weight(low + step))
        )
    return np.exp(log_weight(k) - log_sum)
