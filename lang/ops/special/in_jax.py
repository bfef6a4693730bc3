"""Special functions written with JAX's, so that a GPU keeps its data. Each takes the module first.

They get f64. Those for an `OnHost` also return where they are as exact as SciPy's.
"""

from __future__ import annotations

import math
from typing import Any

_ROOT_2 = math.sqrt(2)


def erfcx(jax: Any, x: Any) -> Any:
    fraction = x  # Laplace's continued fraction
    for k in range(12, 0, -1):
        fraction = x + k / 2 / fraction
    near = jax.numpy.exp(x * x) * jax.lax.erfc(x)
    return jax.numpy.where(x > 10, 1 / math.sqrt(math.pi) / fraction, near)


def log_ndtr(jax: Any, x: Any) -> Any:
    jnp, t = jax.numpy, x / _ROOT_2
    return jnp.where(x < -1, jnp.log(erfcx(jax, -t) / 2) - t * t, jnp.log1p(-jax.lax.erfc(t) / 2))


def erfcinv(jax: Any, y: Any) -> Any:
    return -jax.scipy.special.ndtri(y / 2) / _ROOT_2


def erfinv(jax: Any, y: Any) -> Any:
    tail = jax.numpy.sign(y) * erfcinv(jax, 1 - abs(y))  # where XLA's own loses six digits
    return jax.numpy.where(abs(y) < 0.5, jax.lax.erf_inv(y), tail)


def _is_moderate(shape: Any) -> Any:
    return (shape >= 0.05) & (shape <= 200)


def gammainc(is_upper: bool, jax: Any, a: Any, x: Any) -> tuple[Any, Any]:
    is_exact = _is_moderate(a) & (x >= 0) & (x < 1e100)
    a, x = (jax.numpy.where(is_exact, each, 1) for each in (a, x))  # so that its loops end soon
    return (jax.lax.igammac if is_upper else jax.lax.igamma)(a, x), is_exact


def chdtr(is_upper: bool, jax: Any, v: Any, x: Any) -> tuple[Any, Any]:
    return gammainc(is_upper, jax, v / 2, x / 2)


def betainc(jax: Any, a: Any, b: Any, x: Any) -> tuple[Any, Any]:
    is_exact = _is_moderate(a) & _is_moderate(b) & (x >= 0) & (x <= 1)
    found = jax.lax.betainc(*(jax.numpy.where(is_exact, each, 0.5) for each in (a, b, x)))
    return found, is_exact & ((found > 1e-250) | (x == 0))


def stdtr(jax: Any, df: Any, t: Any) -> tuple[Any, Any]:
    jnp, is_near = jax.numpy, t * t < jax.numpy.minimum(df, 1)
    a, b = jnp.where(is_near, 0.5, df / 2), jnp.where(is_near, df / 2, 0.5)
    part, is_exact = betainc(jax, a, b, jnp.where(is_near, t * t, df) / (df + t * t))
    tail = jnp.where(is_near, 1 - part, part) / 2
    return jnp.where(t < 0, tail, 1 - tail), is_exact & (abs(t) < 1e100)


def beta(jax: Any, a: Any, b: Any) -> tuple[Any, Any]:
    logarithm = jax.lax.lgamma(a) + jax.lax.lgamma(b) - jax.lax.lgamma(a + b)
    return jax.numpy.exp(logarithm), _is_moderate(a) & _is_moderate(b)
