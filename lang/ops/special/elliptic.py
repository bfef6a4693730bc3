"""The elliptic integrals and Jacobi's functions. Slopes in Carlson's forms do not cancel at m = 0."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from chad.lang.ops.formulas import Term, call, scale, where
from chad.lang.ops.special.rows import Derivatives, row, several
from chad.lang.ops.special.writing import choose, held, number, summed

_NODES = 320


def _rd(x: Term | float, y: Term | float, z: Term | float) -> Term:
    return call("elliprd", x, y, z)


def _rj_integral(extra: Term, x: Term, y: Term, z: Term, p: Term) -> Term:
    """Return the integral of `elliprj` with a further divisor t + extra, by steps in log(t).

    Its closed form divides by differences of the operands. See Note [Slopes by quadrature].
    """
    others = call("min", call("max", x, y), call("max", call("min", x, y), z))  # their median
    start = held(call("log", call("min", extra, p))) - 75
    step = (held(call("log", call("max", extra, call("min", others, p)))) + 75 - start) / _NODES

    def term(k: Term) -> Term:
        t = call("exp", start + k * step)
        roots = call("sqrt", t + x) * call("sqrt", t + y) * call("sqrt", t + z)
        return t / (t + extra) / (t + p) / roots

    return 1.5 * step * summed(number(x, _NODES), term)


def _rj_by_first(value: Term, x: Term, y: Term, z: Term, p: Term) -> Term:
    """For a negative p, the integral is a principal value, and the closed form does not cancel."""
    return choose(
        p > 0,
        lambda: -_rj_integral(x, x, y, z, p) / 2,
        lambda: (value - _rd(y, z, x)) / (2 * (p - x)),
    )


def _rj_by_pole(value: Term, x: Term, y: Term, z: Term, p: Term) -> Term:
    def by_homogeneity() -> Term:
        turns = ((x, y, z), (y, z, x), (z, x, y))
        parts = (scale(a, (value - _rd(b, c, a)) / (2 * (p - a))) for a, b, c in turns)
        return -sum(parts, 1.5 * value) / p

    return choose(p > 0, lambda: -_rj_integral(p, x, y, z, p), by_homogeneity)


def _symmetric(by_first: Callable[..., Term]) -> Derivatives:
    """Return the derivatives by three operands that can be exchanged."""
    return (
        by_first,
        lambda value, x, y, z, *rest: by_first(value, y, z, x, *rest),
        lambda value, x, y, z, *rest: by_first(value, z, x, y, *rest),
    )


def _first_kind(rest: Term, sine: Term | float = 1, cosine: Term | float = 0) -> Term:
    """Return the slope of `ellipkinc` by m, given 1 - m, for an angle up to a right one."""
    return _rd(cosine**2, 1, rest * sine**2 + cosine**2) * sine**3 / 6


def _second_kind(rest: Term, sine: Term | float = 1, cosine: Term | float = 0) -> Term:
    return -_rd(cosine**2, rest * sine**2 + cosine**2, 1) * sine**3 / 6


def _by_parameter(kind: Callable[..., Term], _: Term, phi: Term, m: Term) -> Term:
    turns = call("round", phi / math.pi)
    angle = phi - math.pi * turns
    return kind(1 - m, call("sin", angle), call("cos", angle)) + scale(2 * turns, kind(1 - m))


def _delta(phi: Term, m: Term) -> Term:
    return call("sqrt", call("cos", phi) ** 2 + (1 - m) * call("sin", phi) ** 2)


def _agm(y: Term, a: Term, b: Term) -> Term:
    return 2 / (3 * math.pi) * (a / y) * _rd(0, (b / y) ** 2, (a / y) ** 2)


def _jacobi(result: str, by_m: bool, y: Term, u: Term, m: Term) -> Term:
    """Return a slope of a result of `ellipj`, from that of the amplitude."""
    sn, cn, dn, phi = (call(f"ellipj_{each}", u, m) for each in ("sn", "cn", "dn", "ph"))
    turn = -dn * _by_parameter(_first_kind, y, phi, m) if by_m else dn
    if result == "dn":
        return -(sn**2 / 2 + m * sn * cn * turn) / dn if by_m else -m * sn * cn
    return {"sn": cn * turn, "cn": -sn * turn, "ph": turn}[result]


TABLE = [
    row("ellipk", "m", lambda y, m: _first_kind(1 - m)),
    row("ellipkm1", "p", lambda y, p: -_first_kind(p)),
    row("ellipe", "m", lambda y, m: _second_kind(1 - m)),
    row(
        "ellipkinc",
        "phi m",
        lambda y, phi, m: 1 / _delta(phi, m),
        partial(_by_parameter, _first_kind),
    ),
    row(
        "ellipeinc", "phi m", lambda y, phi, m: _delta(phi, m), partial(_by_parameter, _second_kind)
    ),
    row("agm", "a b", _agm, lambda y, a, b: _agm(y, b, a)),
    row(
        "elliprc",
        "x y",
        lambda value, x, y: where(y > 0, -_rd(y, y, x) / 6, (value - x**-0.5) / (2 * (y - x))),
        lambda value, x, y: where(y > 0, -_rd(x, y, y) / 3, (x**0.5 / y - value) / (2 * (y - x))),
    ),
    row("elliprf", "x y z", *_symmetric(lambda _, x, y, z: -_rd(y, z, x) / 6)),
    row(
        "elliprg",
        "x y z",
        *_symmetric(lambda _, x, y, z: (call("elliprf", x, y, z) - scale(x, _rd(y, z, x)) / 3) / 4),
    ),
    row(
        "elliprd",
        "x y z",
        lambda _, x, y, z: -_rj_integral(x, x, y, z, z) / 2,
        lambda _, x, y, z: -_rj_integral(y, x, y, z, z) / 2,
        lambda _, x, y, z: -1.5 * _rj_integral(z, x, y, z, z),
    ),
    row("elliprj", "x y z p", *_symmetric(_rj_by_first), _rj_by_pole),
    *several(
        "ellipj",
        "u m",
        **{
            f"ellipj_{each}": [partial(_jacobi, each, False), partial(_jacobi, each, True)]
            for each in ("sn", "cn", "dn", "ph")
        },
    ),
]
