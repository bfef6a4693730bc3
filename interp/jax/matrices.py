"""The routines of linear algebra that the records in `lang/ops/algebra.py` name for JAX."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import jax.numpy as jnp
from jax import lax


def _cholesky(a: Any) -> Any:
    factor = lax.linalg.cholesky(jnp.asarray(a))
    return jnp.where(jnp.isnan(factor[..., -1:, -1:]), jnp.nan, factor)


def _triangular(a: Any, b: Any, lower: bool, transposed: bool, unit: bool = False) -> Any:
    return lax.linalg.triangular_solve(
        a, b, left_side=True, lower=lower, transpose_a=transposed, unit_diagonal=unit
    )


def _solve_triangular(lower: bool, a: Any, b: Any, transposed: bool) -> Any:
    return _triangular(a, b, lower != transposed, transposed)


def _logdet(factors: tuple[Any, ...], transposed: bool) -> Any:
    return jnp.log(jnp.abs(jnp.diagonal(factors[0], 0, -2, -1))).sum(-1)


def _det_sign(factors: tuple[Any, ...], transposed: bool) -> Any:
    pivots, swapped = jnp.diagonal(factors[0], 0, -2, -1), factors[1]
    flips = jnp.sum(pivots < 0, -1) + jnp.sum(swapped != jnp.arange(swapped.shape[-1]), -1)
    return jnp.where(jnp.any(pivots == 0, -1), 0, 1 - 2 * (flips % 2))


def _solve(factors: tuple[Any, ...], b: Any, transposed: bool) -> Any:
    both, _, order = factors
    if not transposed:
        rows = jnp.take_along_axis(b, order[..., None], -2)
        half = _triangular(both, rows, lower=True, transposed=False, unit=True)
        return _triangular(both, half, lower=False, transposed=False)
    half = _triangular(both, b, lower=False, transposed=True)
    whole = _triangular(both, half, lower=True, transposed=True, unit=True)
    return jnp.take_along_axis(whole, jnp.argsort(order)[..., None], -2)


ROUTINES: dict[str, Callable[..., Any]] = {
    "cholesky": _cholesky,
    "logdet": _logdet,
    "det_sign": _det_sign,
    "solve": _solve,
    "solve_lower": partial(_solve_triangular, True),
    "solve_upper": partial(_solve_triangular, False),
}
