"""Logarithms of large f64 arrays on a CPU, as arithmetic that XLA runs on whole vectors.

XLA calls the C library's for one element at a time, which takes five times as long. These are
within 2 units in the last place.
"""

from __future__ import annotations

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from chad.interp.jax import maths
from chad.interp.jax.rewrites import hidden
from chad.lang.ops.primitives import PRIMITIVES
from chad.lang.ops.spellings import Formula

_FEWEST = 128  # for fewer elements, the longer code is not worth compiling
_FRACTION_BITS = 52
_ROOT_OF_HALF = np.float64(math.sqrt(0.5)).view(np.int64)
_TERMS = 10


def call(primitive: str, *operands: Any) -> Any:
    """Do what `maths.call` does, with these logarithms where they pay."""
    if isinstance(spelling := PRIMITIVES[primitive].jax, Formula):
        return spelling.function(call, *operands)
    x = operands[0]
    if primitive not in ("log", "log1p") or np.size(x) < _FEWEST or x.dtype != np.float64:
        return maths.call(primitive, *operands)
    if primitive == "log":
        return _log(x, 0.0)
    whole = hidden(1 + x)
    return jnp.where(whole == 1, x, _log(whole, (x - (whole - 1)) / whole))


@jax.jit  # so that it is traced once
def _log(x: Any, correction: Any) -> Any:
    """Return log(x) plus a tiny correction.

    With x = 2 ** k * (1 + f), and s = f / (2 + f), that is k * log(2) + 2 * atanh(s).
    """
    bits = lax.bitcast_convert_type(x, np.int64)
    exponent = (bits - _ROOT_OF_HALF) >> _FRACTION_BITS
    f = lax.bitcast_convert_type(bits - (exponent << _FRACTION_BITS), np.float64) - 1
    s = f / (2 + hidden(f))
    square, series = s * s, 0.0
    for term in range(_TERMS, 0, -1):
        series = (series + 2 / (2 * term + 1)) * square
    k = exponent.astype(np.int32).astype(np.float64)
    found = k * math.log(2) + (f - (s * (f - series) - correction))
    unusual = jnp.where(x == 0, -jnp.inf, jnp.where(x < 0, jnp.nan, x))
    return jnp.where((x > 0) & (x < jnp.inf), found, unusual)
