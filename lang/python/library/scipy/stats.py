"""Models of the distributions in `scipy.stats`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chad.lang.python.library.ufuncs import primitive
from chad.lang.python.values.registry import written

_LGAMMA, _NDTR, _XLOGY = map(primitive, ("lgamma", "ndtr", "xlogy"))


def _standardised(x: Any, loc: Any, scale: Any) -> Any:
    """Return (x - loc) / scale in float64, as SciPy does, or NaN unless the scale is above 0."""
    scale = np.asarray(scale)
    return np.asarray(
        (np.asarray(x) - np.asarray(loc)) / np.where(scale > 0, scale, math.nan), float
    )


@written("scipy.stats.norm.logpdf")
def _normal_logpdf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return -(_standardised(x, loc, scale) ** 2) / 2 - math.log(2 * math.pi) / 2 - np.log(scale)


@written("scipy.stats.norm.pdf")
def _normal_pdf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return np.exp(-(_standardised(x, loc, scale) ** 2) / 2) / math.sqrt(2 * math.pi) / scale


@written("scipy.stats.norm.cdf")
def _normal_cdf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return _NDTR(_standardised(x, loc, scale))


@written("scipy.stats.poisson.logpmf")
def _poisson_logpmf(k: Any, mu: Any, loc: Any = 0) -> Any:
    k, mu = np.asarray(np.asarray(k) - np.asarray(loc), float), np.asarray(mu, float)
    is_count = (k >= 0) & (k == np.floor(k))
    found = np.where(is_count, _XLOGY(k, mu) - _LGAMMA(k + 1) - mu, -math.inf)
    return np.where((mu >= 0) & ~np.isnan(k), found, math.nan)
