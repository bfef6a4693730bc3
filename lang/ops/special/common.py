"""The special functions that models use most, whose slopes are computed in the operands' own type.

`ops/elementary.py` says how to write a slope so that it stays exact.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from chad.lang.ops import expansions
from chad.lang.ops.formulas import Term, call, scale, where
from chad.lang.ops.records import Primitive, Slope, function
from chad.lang.ops.special.rows import from_scipy
from chad.lang.ops.spellings import CLibrary, CythonSpecial, Formula, Jax, Own, WithJax, Written

# Values


def _expit(x: Any) -> Any:
    """Use SciPy's formula, in place. Importing SciPy would slow the start of a small program."""
    found = np.asarray(-x)
    np.exp(found, out=found)
    found += 1
    return np.reciprocal(found, out=found)[()]


def _polygamma(order: Any, x: Any) -> Any:
    import scipy.special

    wide_order, wide = order.astype(np.float64), x.astype(np.float64)
    if np.any(x < 0):  # there SciPy adds a term for each unit below 0, and the terms cancel
        total = reflected_zeta(np, scipy.special.zeta, wide_order + 1, wide)
    else:
        total = scipy.special.zeta(wide_order + 1, wide)
    found = (-1.0) ** (wide_order + 1) * scipy.special.gamma(wide_order + 1) * total
    if np.any(order == 0):
        found = np.where(order == 0, scipy.special.digamma(wide), found)[()]
    return found.astype(x.dtype)


def reflected_zeta(arrays: Any, zeta: Callable[[Any, Any], Any], power: Any, x: Any) -> Any:
    """Return the sum of (x + k) ** -power over k >= 0, given a `zeta` that needs x >= 0.

    `arrays` is NumPy or JAX's NumPy. For a negative x, this is the sum over all integers k, which
    depends only on the distance to the nearest integer, less the terms with k < 0.
    """
    offset, sign = x - arrays.rint(x), arrays.where(power % 2 == 0, 1.0, -1.0)
    near = zeta(power, arrays.abs(arrays.where(x < 0, offset, x)))
    both_ways = near + sign * zeta(power, 1 - arrays.abs(offset))
    below = arrays.where(offset < 0, sign, 1) * both_ways - sign * zeta(power, 1 + arrays.abs(x))
    return arrays.where(x < 0, below, near)


def _bessel_in_jax(order: int, jax: Any, x: Any) -> Any:
    """Undo the scaling of `i0e` or `i1e`. This overflows where SciPy does, and gives no -0.0."""
    wide = x.astype(np.float64)
    found = jax.numpy.exp(abs(wide)) * getattr(jax.scipy.special, f"i{order}e")(wide)
    return jax.numpy.where(x == 0, 1 - order, found.astype(x.dtype))


# Slopes


def _logarithm_times(name: str, pole: float) -> tuple[Slope, Slope]:
    """Return the slopes of x * log(y - pole). Where only x = 0 makes that finite, both are 0."""

    def by_factor(d: Term, _: Term, x: Term, y: Term) -> Term:
        outside = call("logical_and", call("equal", x, 0), call("less_equal", y, pole))
        return scale(d, where(outside, 0, call(name, y)))

    return by_factor, lambda d, _, x, y: scale(d, x.over(y - pole))


def digamma_rise(x: Term, step: Term) -> Term:
    """Return digamma(x + step) - digamma(x).

    The difference cancels if the step is short beside the distance to the nearest pole. It is then
    the integral of the trigamma function, by Gauss's rule of two points.
    """
    kind, x, step = x.atom.dtype.value, call("f64", x), call("f64", step)
    room = where(x > 0, x, call("abs", x - call("round", x)))
    short = call("abs", step) < 1e-3 * room
    start = where(short, x, math.inf)  # SciPy is ten times quicker where the result is not needed
    points = (start + step * (0.5 + side / math.sqrt(12)) for side in (-1, 1))
    left, right = (call("polygamma", 1, each) for each in points)
    difference = call("digamma", x + step) - call("digamma", x)
    return call(kind, where(short, step * (left + right) / 2, difference))


def _bessel_i1(d: Term, y: Term, x: Term) -> Term:
    """Apply the slope i0(x) - i1(x) / x. Near 0, that quotient comes from its series."""
    near, quarter = call("abs", x) < 1, 0.25 * x**2
    *terms, last = (0.5 / (math.factorial(k) * math.factorial(k + 1)) for k in range(10))
    series = reduce(lambda total, term: (total + term) * quarter, terms[:0:-1], last * quarter)
    return scale(d, call("bessel_i0", x) - where(near, 0.5 + series, y / where(near, 1, x)))


def _bell(x: Term) -> Term:
    return 2 / math.sqrt(math.pi) * call("exp", -(x**2))


def _of_scipy(name: str, in_scipy: str, *slopes: Slope, **fields: Any) -> Primitive:
    """Return the record of a function of `scipy.special`.

    Unless told otherwise, native code calls SciPy's too, and JAX its own function of that name.
    """
    defaults = {
        "python": f"scipy.special.{in_scipy}",
        "jax": Jax(f"scipy.special.{in_scipy}"),
        "native": CythonSpecial(in_scipy),
    }
    return function(name, partial(from_scipy, in_scipy), *slopes, **defaults | fields)


def _times_logarithm(name: str, logarithm: str, pole: float) -> Primitive:
    formula = Formula(partial(expansions.logarithm_times, logarithm))
    return _of_scipy(name, name, *_logarithm_times(logarithm, pole), jax=formula, native=formula)


TABLE = [
    function(
        "expit",
        _expit,
        lambda d, y, x: scale(d, scale(0.25, call("sech2", scale(0.5, x)))),
        bounds=(0.0, 1.0),
        python="scipy.special.expit",
        jax=Formula(expansions.expit),
        native=Formula(expansions.expit),
    ),
    _of_scipy("logit", "logit", lambda d, y, x: d.over(x * (1 - x)), jax=Own("logit")),
    _times_logarithm("xlogy", "log", 0),
    _times_logarithm("xlog1py", "log1p", -1),
    _of_scipy(
        "erf", "erf", lambda d, y, x: scale(d, _bell(x)), bounds=(-1.0, 1.0), native=CLibrary("erf")
    ),
    _of_scipy("erfc", "erfc", lambda d, y, x: -scale(d, _bell(x)), native=CLibrary("erfc")),
    _of_scipy(
        "ndtr",
        "ndtr",
        lambda d, y, x: scale(d, 1 / math.sqrt(2 * math.pi) * call("exp", -0.5 * x**2)),
        bounds=(0.0, 1.0),
        jax=Jax("scipy.special.ndtr", in_f64=True),
    ),
    _of_scipy("gamma", "gamma", lambda d, y, x: scale(d, y * call("digamma", x)), jax=Own("gamma")),
    _of_scipy(
        "lgamma",
        "gammaln",
        lambda d, y, x: scale(d, call("digamma", x)),
        jax=Own("lgamma"),
        native=CLibrary("lgamma", keeps=-math.inf),
    ),
    _of_scipy(
        "digamma",
        "digamma",
        lambda d, y, x: scale(d, call("polygamma", 1, x)),
        jax=Own("digamma"),
        native=Written("gamma", "digamma"),
    ),
    function(
        "polygamma",
        _polygamma,
        None,
        lambda d, y, order, x: scale(d, call("polygamma", order + 1, x)),
        jax=Own("polygamma"),
        native=Written("gamma", "polygamma"),
    ),
    _of_scipy(
        "betaln",
        "betaln",
        lambda d, y, a, b: -scale(d, digamma_rise(a, b)),
        lambda d, y, a, b: -scale(d, digamma_rise(b, a)),
        keeps_nan=False,  # a pole in one operand wins over a NaN in the other
        jax=Own("betaln"),
    ),
    # `i0` and `i1` would be taken for loop indices in a printed program.
    _of_scipy(
        "bessel_i0",
        "i0",
        lambda d, y, x: scale(d, call("bessel_i1", x)),
        jax=WithJax(partial(_bessel_in_jax, 0)),
    ),
    _of_scipy("bessel_i1", "i1", _bessel_i1, jax=WithJax(partial(_bessel_in_jax, 1))),
]
