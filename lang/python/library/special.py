"""Special functions and distributions. See Note [Written functions]."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.registry import written


@written("scipy.special.expit")
def _expit(x: Any, /) -> Any:
    x = intrinsics.floats(x)
    decay = np.exp(np.where(x > 0, -x, x))
    return np.where(x > 0, 1, decay) / (1 + decay)


@written("scipy.special.log_expit")
def _log_expit(x: Any, /) -> Any:
    return -np.logaddexp(0, np.negative(x))


@written("scipy.special.logit")
def _logit(p: Any, /) -> Any:
    return np.log(p) - np.log1p(np.negative(p))


@written("scipy.special.xlogy")
def _xlogy(x: Any, y: Any, /) -> Any:
    return x * np.log(np.where(np.equal(x, 0) & np.less_equal(y, 0), 1, y))


@written("scipy.special.xlog1py")
def _xlog1py(x: Any, y: Any, /) -> Any:
    return x * np.log1p(np.where(np.equal(x, 0) & np.less_equal(y, -1), 0, y))


@written("scipy.special.gamma")
def _gamma(x: Any, /) -> Any:
    x = intrinsics.floats(x)
    size = np.exp(intrinsics.lgamma(x))
    signed = np.where((x < 0) & (np.floor(x) % 2 == 1), -size, size)
    return np.where((x < 0) & (x == np.floor(x)), math.nan, signed)


@written("scipy.special.betaln")
def _betaln(a: Any, b: Any, /) -> Any:
    return intrinsics.lgamma(a) + intrinsics.lgamma(b) - intrinsics.lgamma(np.add(a, b))


@written("scipy.special.erfc")
def _erfc(x: Any, /) -> Any:
    """Far out, `1 - erf` has no digits left, and Laplace's continued fraction converges."""
    x = intrinsics.floats(x)
    far = np.clip(x, 2, 30)
    fraction = far
    for k in range(60, 0, -1):
        fraction = far + k / 2 / fraction
    return np.where(
        x > 2, np.exp(-far * far) / fraction / math.sqrt(math.pi), 1 - intrinsics.erf(x)
    )


@written("scipy.special.ndtr")
def _ndtr(x: Any, /) -> Any:
    return _erfc(-intrinsics.floats(x) / math.sqrt(2)) / 2


@written("math.gamma")
def _math_gamma(x: Any, /) -> Any:
    return float(_gamma(float(x)))


@written("math.erfc")
def _math_erfc(x: Any, /) -> Any:
    return float(_erfc(float(x)))


@written("scipy.special.logsumexp")
def _logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: bool = False) -> Any:
    counted = a if b is None else np.where(np.equal(b, 0), -math.inf, a)
    top = intrinsics.stop_gradient(np.max(counted, axis, keepdims=True))
    shift = np.where(np.isfinite(top), top, 0)
    if b is None:
        terms = np.exp(a - shift)
    else:  # a term of weight 0 may be too large, and yet has a slope in its weight if it is not
        terms = b * np.exp(np.where(np.equal(b, 0) & (a - shift > 80), -math.inf, a - shift))
    return np.sum(shift, axis, keepdims=keepdims) + np.log(np.sum(terms, axis, keepdims=keepdims))


@written("scipy.special.softmax")
def _softmax(x: Any, axis: Any = None) -> Any:
    weights = np.exp(x - intrinsics.stop_gradient(np.max(x, axis, keepdims=True)))
    return weights / np.sum(weights, axis, keepdims=True)


@written("scipy.special.log_softmax")
def _log_softmax(x: Any, axis: Any = None) -> Any:
    shifted = x - intrinsics.stop_gradient(np.max(x, axis, keepdims=True))
    return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True))


# Distributions


@written("scipy.stats.norm.logpdf")
def _normal_logpdf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    z = (np.asarray(x, float) - loc) / scale
    return -(z**2) / 2 - math.log(2 * math.pi) / 2 - np.log(scale)


@written("scipy.stats.norm.pdf")
def _normal_pdf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return np.exp(_normal_logpdf(x, loc, scale))


@written("scipy.stats.norm.cdf")
def _normal_cdf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return np.where(np.greater(scale, 0), _ndtr((np.asarray(x, float) - loc) / scale), math.nan)


@written("scipy.stats.poisson.logpmf")
def _poisson_logpmf(k: Any, mu: Any) -> Any:
    k = np.asarray(k, float)
    is_count = (k >= 0) & (k == np.floor(k))
    found = np.where(is_count, _xlogy(k, mu) - intrinsics.lgamma(k + 1) - mu, -math.inf)
    return np.where(np.greater_equal(mu, 0) & ~np.isnan(k), found, math.nan)
