"""The gamma function's kin, and the zeta functions. `common.py` has `gamma` itself."""

from __future__ import annotations

import math

from chad.lang.ops.formulas import Term, call, scale, where
from chad.lang.ops.special import in_jax
from chad.lang.ops.special.common import digamma_rise
from chad.lang.ops.special.rows import row
from chad.lang.ops.special.writing import BERNOULLI, choose, number, summed
from chad.lang.ops.spellings import OnHost


def _cos_pi(x: Term) -> Term:
    return call("cos", math.pi * call("remainder", x, 2))


def _reflected(y: Term, x: Term, cofactor: Term) -> Term:
    """Return -y digamma(x), where y is cofactor * sin(pi x) / pi. This has no pole for x < 1."""
    return cofactor * _cos_pi(x) - y * call("digamma", 1 - x)


def _is_near_pole(x: Term) -> Term:
    return (x < 0.5) & (abs(x - call("round", x)) < 0.01)


def _rgamma(y: Term, x: Term) -> Term:
    return choose(
        x < 0.5,
        lambda: _reflected(y, x, call("gamma", 1 - x)),
        lambda: -scale(y, call("digamma", x)),
    )


def _poch_by_base(y: Term, z: Term, m: Term) -> Term:
    def at_root() -> Term:
        cofactor = call("gamma", z + m) * call("gamma", 1 - z)
        return y * call("digamma", z + m) + _reflected(y, z, cofactor)

    def elsewhere() -> Term:
        # A whole m makes it a polynomial, also where two poles cancel.
        mirrored = is_pole & call("equal", m, call("round", m))
        return (
            y * where(mirrored, -1, number(y, 1)) * digamma_rise(where(mirrored, 1 - z - m, z), m)
        )

    is_pole = _is_near_pole(z)
    return choose(is_pole & (z + m > 0.5), at_root, elsewhere)


def _binom_by_top(y: Term, n: Term, k: Term) -> Term:
    def at_root() -> Term:
        return y * call("digamma", n + 1) + _reflected(
            y, n - k + 1, call("beta_function", n + 1, k - n)
        )

    return choose(_is_near_pole(n - k + 1), at_root, lambda: y * digamma_rise(n - k + 1, k))


def _binom_by_bottom(y: Term, n: Term, k: Term) -> Term:
    def falling(k: Term) -> Term:
        """Return -y digamma(k + 1)."""
        return choose(
            _is_near_pole(k + 1),
            lambda: _reflected(y, k + 1, call("beta_function", n + 1, -k)),
            lambda: -y * call("digamma", k + 1),
        )

    return falling(k) - falling(n - k)


def _zeta_by_power(s: Term, q: Term) -> Term:
    """Differentiate the Euler-Maclaurin series of Hurwitz's function."""
    first = summed(number(s, 12), lambda k: call("log", q + k) * (q + k) ** -s)
    far = q + 12
    rest, slope = far / (s - 1) + 0.5, -far / (s - 1) ** 2
    factor, growth = s / (2 * far), 1 / (2 * far)  # the second is the slope of the first
    for j, bernoulli in enumerate(BERNOULLI, 1):
        rest, slope = rest + bernoulli * factor, slope + bernoulli * growth
        divisor, rise = (2 * j + 1) * (2 * j + 2) * far**2, (s + 2 * j - 1) * (s + 2 * j)
        factor, growth = (
            factor * rise / divisor,
            (growth * rise + factor * (2 * s + 4 * j - 1)) / divisor,
        )
    return scale(far**-s, slope - call("log", far) * rest) - first


def _riemann(_: Term, s: Term) -> Term:
    """Below 0, differentiate the functional equation."""
    is_low = s < -0.5
    slope = _zeta_by_power(where(is_low, 1 - s, s), number(s, 1))

    def reflected() -> Term:
        size = 2 * call("exp", call("lgamma", 1 - s) + (s - 1) * math.log(2 * math.pi))
        sine, growth = _cos_pi((s - 1) / 2), math.log(2 * math.pi) - call("digamma", 1 - s)
        waves = sine * growth + math.pi / 2 * _cos_pi(s / 2)
        return size * (waves * call("riemann_zeta", 1 - s) - sine * slope)

    return choose(is_low, reflected, lambda: slope)


TABLE = [
    row("loggamma", "z", lambda y, x: call("digamma", x)),
    row("gammasgn", "x", None),
    row("rgamma", "z", _rgamma),
    row(
        "beta_function",
        "a b",
        lambda y, a, b: -y * digamma_rise(a, b),
        lambda y, a, b: -y * digamma_rise(b, a),
        of="beta",
        jax=OnHost(in_jax.beta),
    ),
    row("pochhammer", "z m", _poch_by_base, lambda y, z, m: y * call("digamma", z + m), of="poch"),
    row("binomial_coefficient", "x y", _binom_by_top, _binom_by_bottom, of="binom"),
    row(
        "hurwitz_zeta",
        "x q",
        lambda y, s, q: _zeta_by_power(s, q),
        lambda y, s, q: -s * call("hurwitz_zeta", s + 1, q),
        of="_zeta",
        types="dd->d",
    ),
    row("riemann_zeta", "x", _riemann, of="_riemann_zeta", types="d->d"),
    row("zetac", "x", _riemann),
]
