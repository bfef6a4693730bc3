"""The Bessel functions and their kin: spherical, Airy, Kelvin and Struve functions.

`common.py` has `i0` and `i1`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from chad.lang.ops.formulas import Term, call, scale, where
from chad.lang.ops.records import Primitive
from chad.lang.ops.special.orders import hankel_terms, i_by_order, is_far, k_by_order
from chad.lang.ops.special.rows import LACKING, Derivative, row, several
from chad.lang.ops.special.writing import choose, number, series, side_of
from chad.lang.ops.spellings import Jax


def _bessel(of: str, *derivatives: Derivative, **fields: Any) -> Primitive:
    operands = "v x" if len(derivatives) == 2 else "x"
    return row(f"bessel_{of}", operands, *derivatives, of=of, **fields)


def _neighbours(of: str, sign: int, _: Term, v: Term, x: Term) -> Term:
    return (call(f"bessel_{of}", v - 1, x) + sign * call(f"bessel_{of}", v + 1, x)) / 2


def _kv(of: str, y: Term, v: Term, x: Term) -> Term:
    v = side_of(v) * v
    return -call(f"bessel_{of}", v - 1, x) - v / x * y


def _over_x(sign: int, x: Term) -> Term:
    """Return j1(x) / x or i1(x) / x, for a sign of -1 or 1 and |x| < 1."""
    terms = [0.5 / (math.factorial(k) * math.factorial(k + 1)) for k in range(10)]
    return series(sign / 4 * x**2, terms)


def _scaled(sign: int, y: Term, v: Term, x: Term, plain: Callable[[], Term]) -> Term:
    """Return the slope of `ive` or `kve`, for a sign of -1 or 1. Far out, `plain` would cancel."""

    def far() -> Term:
        terms = [term for term, _ in hankel_terms(v, sign * abs(x))]
        slope = sum(((k + 0.5) * each for k, each in enumerate(terms, 1)), number(x, 0.5))
        return -y / x * slope / sum(terms, number(x, 1))

    return choose(is_far(v, abs(x)), far, plain)


def _i0e(y: Term, x: Term) -> Term:
    return _scaled(-1, y, number(x, 0), x, lambda: call("bessel_i1e", x) - call("sign", x) * y)


def _i1e(y: Term, x: Term) -> Term:
    def plain() -> Term:
        ratio = where(abs(x) < 1, call("exp", -abs(x)) * _over_x(1, x), y / x)
        return call("bessel_i0e", x) - ratio - call("sign", x) * y

    return _scaled(-1, y, number(x, 1), x, plain)


def _ive(y: Term, v: Term, x: Term) -> Term:
    return _scaled(-1, y, v, x, lambda: _neighbours("ive", 1, y, v, x) - side_of(x) * y)


def _spherical(kind: str, signs: tuple[int, int], suffix: str) -> Primitive:
    """Return the record of a spherical function, or of its slope, which has the same recurrence."""
    name = f"spherical_{kind}{suffix}"

    def slope(_: Term, n: Term, x: Term) -> Term:
        n = call("trunc", n)
        below, above = call(name, call("max", n - 1, 0), x), call(name, n + 1, x)
        return (signs[0] * scale(n, below) + signs[1] * (n + 1) * above) / (2 * n + 1)

    return row(name, "n z", None, slope, of=f"_{name}", types="ld->d")


def _root(x: Term) -> Term:
    return where(x > 0, call("sqrt", x), 0)


def _kelvin(of: str, sign: int, other: str, *near_zero: float) -> list[Primitive]:
    """Return the records of a Kelvin function and of its slope. `near_zero` is slope / x in x^2."""

    def second(y: Term, x: Term) -> Term:
        ratio = where(abs(x) < 0.05, series(x**2, near_zero), y / x) if near_zero else y / x
        return sign * call(f"kelvin_{other}", x) - ratio

    return [
        row(f"kelvin_{of}", "x", lambda y, x: call(f"kelvin_{of}p", x), of=of),
        row(f"kelvin_{of}p", "x", second, of=f"{of}p"),
    ]


def _struve(name: str, sign: int, _: Term, v: Term, x: Term) -> Term:
    source = (x / 2) ** v * call("rgamma", v + 1.5) / math.sqrt(math.pi)
    return (call(name, v - 1, x) + sign * call(name, v + 1, x) + source) / 2


TABLE = [
    _bessel("j0", lambda y, x: -call("bessel_j1", x)),
    _bessel("j1", lambda y, x: call("bessel_j0", x) - where(abs(x) < 1, _over_x(-1, x), y / x)),
    _bessel("y0", lambda y, x: -call("bessel_y1", x)),
    _bessel("y1", lambda y, x: call("bessel_y0", x) - y / x),
    _bessel("k0", lambda y, x: -call("bessel_k1", x)),
    _bessel("k1", lambda y, x: -call("bessel_k0", x) - y / x),
    _bessel("i0e", _i0e, jax=Jax("scipy.special.i0e", in_f64=True)),
    _bessel("i1e", _i1e, jax=Jax("scipy.special.i1e", in_f64=True)),
    _bessel("k0e", lambda y, x: _scaled(1, y, number(x, 0), x, lambda: y - call("bessel_k1e", x))),
    _bessel(
        "k1e",
        lambda y, x: _scaled(1, y, number(x, 1), x, lambda: y - call("bessel_k0e", x) - y / x),
    ),
    *(_bessel(of, LACKING, partial(_neighbours, of, -1)) for of in ("jv", "jve", "yv", "yve")),
    _bessel("iv", lambda y, v, x: i_by_order(v, x, 0), partial(_neighbours, "iv", 1)),
    _bessel("ive", lambda y, v, x: i_by_order(v, x, 1), _ive),
    _bessel("kv", lambda y, v, x: k_by_order(v, x, x), partial(_kv, "kv")),
    _bessel(
        "kve",
        lambda y, v, x: k_by_order(v, x, number(x, 0)),
        lambda y, v, x: _scaled(1, y, v, x, lambda: y + _kv("kve", y, v, x)),
    ),
    _bessel(
        "yn", None, lambda y, n, x: _neighbours("yn", -1, y, call("trunc", n), x), types="ld->d"
    ),
    _bessel("kn", None, lambda y, n, x: _kv("kn", y, call("trunc", n), x), types="ld->d"),
    *(
        _spherical(kind, signs, suffix)
        for kind, signs in {"jn": (1, -1), "yn": (1, -1), "in": (1, 1), "kn": (-1, -1)}.items()
        for suffix in ("", "_d")
    ),
    *several(
        "airy",
        "x",
        airy_ai=[lambda y, x: call("airy_aip", x)],
        airy_aip=[lambda y, x: x * call("airy_ai", x)],
        airy_bi=[lambda y, x: call("airy_bip", x)],
        airy_bip=[lambda y, x: x * call("airy_bi", x)],
    ),
    *several(
        "airye",
        "x",
        airye_ai=[lambda y, x: call("airye_aip", x) + _root(x) * y],
        airye_aip=[lambda y, x: x * call("airye_ai", x) + _root(x) * y],
        airye_bi=[lambda y, x: call("airye_bip", x) - _root(x) * y],
        airye_bip=[lambda y, x: x * call("airye_bi", x) - _root(x) * y],
    ),
    *_kelvin("ber", -1, "bei", 0, -1 / 16, 0, 1 / 18432),
    *_kelvin("bei", 1, "ber", 1 / 2, 0, -1 / 384, 0, 1 / 1474560),
    *_kelvin("ker", -1, "kei"),
    *_kelvin("kei", 1, "ker"),
    row("struve", "v x", LACKING, partial(_struve, "struve", -1)),
    row("modstruve", "v x", LACKING, partial(_struve, "modstruve", 1)),
]
