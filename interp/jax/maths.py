"""Apply the scalar primitives in JAX, with our own versions of those that it has less exactly.

Those can run on a GPU and be split between devices. The rarer special functions call SciPy back.
"""

from __future__ import annotations

import math
import pkgutil
from collections.abc import Callable
from fractions import Fraction
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.special as special
import numpy as np
import scipy.special
from jax import lax
from numpy.polynomial import Polynomial

from chad.interp.jax.callbacks import call_back
from chad.interp.jax.rewrites import hidden
from chad.lang.ops.primitives import PRIMITIVES
from chad.lang.ops.special.common import reflected_zeta
from chad.lang.ops.spellings import Formula, Jax, OnHost, Own, WithJax

_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
_MOST_FACTORS = 16
_FACTORIALS = scipy.special.gamma(np.arange(1.0, 172))  # all that a float can hold


def call(primitive: str, *operands: Any) -> Any:
    """Apply a primitive to arrays."""
    return _function(primitive)(*operands)


@cache
def _function(primitive: str) -> Callable[..., Any]:
    match spelling := PRIMITIVES[primitive].jax or Jax(f"numpy.{primitive}"):
        case Own():
            return _OWN[spelling.name]
        case Formula():
            return partial(spelling.function, call)
        case OnHost():
            return partial(_on_host, PRIMITIVES[primitive].evaluate, spelling)
    return from_jax(spelling)


def _on_host(evaluate: Callable[..., Any], spelling: OnHost, *operands: Any) -> Any:
    shape, dtype = np.broadcast_shapes(*map(np.shape, operands)), operands[-1].dtype

    def quietly(*arrays: Any) -> list[Any]:
        with np.errstate(all="ignore"):
            return [np.asarray(evaluate(*arrays))]

    def called_back() -> Any:
        return call_back(quietly, [jax.ShapeDtypeStruct(shape, dtype)], *operands)[0]

    if spelling.unless is None:
        return called_back()
    found, is_exact = spelling.unless(jax, *(jnp.asarray(each, np.float64) for each in operands))
    return jax.lax.cond(jnp.all(is_exact), lambda: found.astype(dtype), called_back)


def from_jax(spelling: Jax | WithJax) -> Callable[..., Any]:
    """Return the function that a record names in JAX, or writes with it."""
    if isinstance(spelling, WithJax):
        function: Callable[..., Any] = partial(spelling.function, jax)
    else:
        function = pkgutil.resolve_name(f"jax.{spelling.path}")
    return _in_f64(function) if spelling.in_f64 else function


# Arithmetic


def _scale(a: Any, b: Any) -> Any:
    return jnp.where((a == 0) | (b == 0), 0, a * b)


def _multiply(a: Any, b: Any) -> Any:
    """Multiply, but hide an extreme constant c from XLA, which would compute c * c first."""
    product, limit = jnp.multiply(a, b), 2.0 ** (100 if a.dtype == np.float64 else 12)
    known = (each for each in (a, b) if _is_known(each) and each.dtype.kind == "f")
    moderate = all(1 / limit < abs(each.item()) < limit for each in known)
    return product if moderate else hidden(product)


def _is_known(x: Any) -> bool:
    return isinstance(x, np.ndarray | np.generic) and x.size == 1


def _divide(a: Any, b: Any) -> Any:
    """Divide, in a way that XLA cannot rewrite. The two `where`s change no value.

    XLA would multiply by the reciprocal of a broadcast divisor, so that x / x need not be 1. It
    would also turn a / b / c into a / (b * c), where the product may overflow.
    """
    if _is_known(b) and abs(math.frexp(b.item())[0]) == 0.5 and 2**-12 < abs(b.item()) < 2**12:
        return jnp.multiply(a, 1 / b)  # which is exact for a power of two
    quotient = a / jnp.where(jnp.isnan(a), a, b)
    return jnp.where(jnp.isnan(a), a, quotient)


def _power(base: Any, exponent: Any) -> Any:
    if base.dtype.kind == "f":
        is_simple = (
            _is_known(exponent) and not exponent.shape and 0 < abs(exponent) <= _MOST_FACTORS
        )
        if is_simple and exponent % 0.5 == 0:
            return _by_multiplying(base, float(exponent))
        return jnp.power(base, exponent)
    # JAX's own looks at six bits of the exponent, and so does not wrap as ours must.
    result = jnp.ones_like(base * exponent)
    for bit in range(
        int(exponent.max()).bit_length()
        if isinstance(exponent, np.ndarray)
        else 8 * base.dtype.itemsize - 1
    ):
        result, base = jnp.where((exponent >> bit) & 1, result * base, result), base * base
    return result


def _by_multiplying(base: Any, exponent: float) -> Any:
    """Return a power whose exponent is a multiple of a half. `pow` takes ten times as long."""
    whole, half = divmod(abs(exponent), 1)
    found = lax.integer_pow(base, int(whole))
    if half:
        found = jnp.where(base == -jnp.inf, jnp.inf, jnp.abs(found * hidden(jnp.sqrt(base))))
    return _divide(jnp.ones_like(found), found) if exponent < 0 else found


def _floor_divide(a: Any, b: Any) -> Any:
    if a.dtype.kind != "f":
        return jnp.floor_divide(a, b)
    rest = jnp.fmod(a, b)
    exact = _divide(a - rest, b) - ((rest != 0) & ((rest < 0) != (b < 0)))
    whole = jnp.floor(exact)
    whole = jnp.copysign(jnp.where(exact - whole > 0.5, whole + 1, whole), jnp.divide(a, b))
    return jnp.where(b == 0, jnp.divide(a, b), whole)


def _remainder(a: Any, b: Any) -> Any:
    rest = jnp.remainder(a, b)
    return jnp.copysign(rest, b) if rest.dtype.kind == "f" else rest


# Functions


def _in_f64(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compute in f64 and round the result, for a function that loses digits on the way."""
    return lambda *operands: function(*(each.astype(np.float64) for each in operands)).astype(
        operands[-1].dtype
    )


@cache
def _powers(base: int) -> np.ndarray:
    """Return the powers of the base from -n to n, correctly rounded, which XLA's are not."""
    last = int(1022 / math.log2(base))
    return np.array([float(Fraction(base) ** k) for k in range(-last, last + 1)])


def _logarithm(base: int, x: Any) -> Any:
    """Return a logarithm that is exact at the powers of the base, where `floor` would show it."""
    powers = _powers(base)
    last = len(powers) // 2
    whole = jnp.clip(jnp.rint(jnp.log(x) / math.log(base)), -last, last)
    nearest = jnp.take(powers, whole.astype(np.int32) + last, mode="clip")
    return whole + jnp.log(x / nearest) / math.log(base)


def _cbrt(x: Any) -> Any:
    """Return a cube root that is whole at a cube, where `floor` would show it."""
    root = jnp.cbrt(x)
    whole = jnp.rint(root)
    return jnp.where(whole * whole * whole == x, whole, root)


def _logit(p: Any) -> Any:
    return jnp.where(jnp.abs(p - 0.5) < 0.25, 2 * jnp.arctanh(2 * p - 1), jnp.log(p / (1 - p)))


def _is_pole(x: Any) -> Any:
    return (x <= 0) & (x == jnp.floor(x))


def _lgamma(x: Any) -> Any:
    """Return the log of gamma. Near its roots 1 and 2, where XLA's is inexact, sum a series."""
    offset = x - jnp.rint(x)
    powers = np.arange(12, 1, -1)
    terms = [*((-1.0) ** powers * scipy.special.zeta(powers) / powers), -np.euler_gamma, 0]
    series = jnp.polyval(jnp.array(terms), offset) + jnp.where(x > 1.5, jnp.log1p(offset), 0)
    near = (x > 0.5) & (x < 2.5) & (jnp.abs(offset) < 0.05)
    return jnp.where(near, series, jnp.where(jnp.isinf(x), x, special.gammaln(x)))


def _gamma(x: Any) -> Any:
    size = jnp.exp(special.gammaln(x))
    signed = jnp.where((x < 0) & (jnp.floor(x) % 2 == 1), -size, size)
    listed = (x >= 1) & (x <= len(_FACTORIALS)) & (x == jnp.floor(x))
    found = jnp.where(listed, jnp.take(_FACTORIALS, x.astype(np.int32) - 1, mode="clip"), signed)
    # The versions of SciPy differ in what they give at the poles, so ask the installed one.
    poles = [(x == 0) & ~jnp.signbit(x), x == 0, x == -jnp.inf, _is_pole(x)]
    return jnp.select(poles, list(scipy.special.gamma([0.0, -0.0, -np.inf, -1.0])), found)


def _digamma(x: Any) -> Any:
    above = special.digamma(jnp.where(x < 0, 1 - x, x))
    below = jnp.where(_is_pole(x), jnp.nan, above - np.pi / jnp.tan(np.pi * (x - jnp.rint(x))))
    return jnp.where(x == 0, -1 / x, jnp.where(x < 0, below, above))


def _zeta(power: Any, x: Any) -> Any:
    """Return Hurwitz's function for x >= 0, by the Euler-Maclaurin series.

    XLA's underflows for a large x, and is many times slower than this with a Python integer.
    """
    first = sum((1 / jnp.abs(x + k)) ** power for k in range(12))
    inverse, rest, factor = 1 / (x + 12), 0.5, power / 2
    for k, number in enumerate(_BERNOULLI):
        rest += number * factor * inverse ** (2 * k + 1)
        factor *= (power + 2 * k + 1) * (power + 2 * k + 2) / ((2 * k + 3) * (2 * k + 4))
    return first + inverse ** (power - 1) * (1 / (power - 1) + inverse * rest)


def _polygamma(order: Any, x: Any) -> Any:
    """Return polygamma. A constant order, as in every derivative, needs only one `zeta`."""
    if not _is_known(order):
        factor = jnp.where(order % 2 == 1, 1, -1) * _gamma(order + 1)
        total = reflected_zeta(jnp, _zeta, order + 1, x)
        return jnp.where(order == 0, _digamma(x), factor * total)
    if (count := int(order.item())) < 1:
        return _digamma(x)
    factor = -((-1.0) ** count) * scipy.special.gamma(count + 1)
    above = factor * _zeta(count + 1, jnp.where(x < 0, 1 - x, x))
    # The reflection formula has a derivative of the cotangent, which is a polynomial in it.
    derivative = Polynomial([0, 1])
    for _ in range(count):
        derivative = derivative.deriv() * Polynomial([-np.pi, 0, -np.pi])
    offset = x - jnp.rint(x)
    cotangent = jnp.sin(np.pi * (0.5 - jnp.abs(offset))) / jnp.sin(np.pi * offset)
    below = (-1) ** count * above - np.pi * jnp.polyval(derivative.coef[::-1], cotangent)
    return jnp.where(x < 0, jnp.where(offset == 0, factor * jnp.inf, below), above)


def _betaln(a: Any, b: Any) -> Any:
    """Return the log of beta, from Stirling's series where the logs of gamma would cancel."""
    first = (jnp.abs(a) < jnp.abs(b)) | ((a == -b) & (a > 0))
    short, long = jnp.where(first, a, b), jnp.where(first, b, a)
    # If the long one is far below 0, the reflection formula leads to one far above.
    below = long < 0
    start = jnp.where(below, 1 - long - short, long)
    end = jnp.where(below, 1 - long, long + short)

    def tail(x: Any) -> Any:
        return jnp.polyval(jnp.array([-1 / 1680, 1 / 1260, -1 / 360, 1 / 12]), 1 / (x * x)) / x

    def log_sine(x: Any) -> Any:
        return jnp.log(jnp.abs(jnp.sin(np.pi * (x - jnp.rint(x)))))

    ratio = short / start  # which XLA flushes to 0 if it is subnormal
    rise = jnp.where(jnp.abs(ratio) < 1e-300, short, (start - 0.5) * jnp.log1p(ratio))
    rise += short * (jnp.log(end) - 1) + (tail(end) - tail(start))
    turn = log_sine(long) - log_sine(long - jnp.rint(long) + short)
    # At a pole of the long one, a whole short one leaves a limit. SciPy takes it for an int32.
    is_count = (short > 0) & (short == jnp.floor(short))
    limit = _is_pole(long) & (long >= -(2.0**31)) & is_count & (start > 0)
    rise += jnp.where(below & ~limit, turn, 0)
    plain = jnp.where(limit, _lgamma(end) - _lgamma(start), _lgamma(long + short) - _lgamma(long))
    far = (jnp.minimum(start, end) > 30) & (limit | ~_is_pole(long))
    rise = jnp.where(long == jnp.inf, short * long, jnp.where(far, rise, plain))
    found = _lgamma(short) - rise
    return jnp.where((_is_pole(a) | _is_pole(b)) & ~limit, jnp.inf, found)


_OWN: dict[str, Callable[..., Any]] = {
    "scale": _scale,
    "multiply": _multiply,
    "divide": _divide,
    "power": _power,
    "floor_divide": _floor_divide,
    "remainder": _remainder,
    "sign": lambda x: jnp.where(x == 0, 0, jnp.sign(x)),
    "exp2": _in_f64(partial(jnp.power, 2.0)),
    "log2": _in_f64(partial(_logarithm, 2)),
    "log10": _in_f64(partial(_logarithm, 10)),
    "cbrt": _in_f64(_cbrt),
    "logit": _logit,
    "gamma": _in_f64(_gamma),
    "lgamma": _in_f64(_lgamma),
    "digamma": _in_f64(_digamma),
    "polygamma": _in_f64(_polygamma),
    "betaln": _in_f64(_betaln),
}
