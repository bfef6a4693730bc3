"""The slopes of the modified Bessel functions by their order. See Note [Slopes by quadrature]."""

from __future__ import annotations

import math

from chad.lang.ops.formulas import Term, call, where
from chad.lang.ops.special.writing import choose, held, number, refused_if, side_of, summed

_DROP = 45  # an integrand is left out where it has fallen by e to this power
_K_NODES, _I_NODES = 160, 100


def is_far(v: Term, x: Term) -> Term:
    """Tell whether `hankel_terms` are exact to rounding."""
    return x > 200 + 10 * v**2


def hankel_terms(v: Term, x: Term) -> list[tuple[Term, Term]]:
    """Return the terms after the 1 in the asymptotic series of `kve`, each with its slope by v.

    Those of `ive` are the same at -x.
    """
    found = [(number(x, 1), number(x, 0))]
    for k in range(1, 9):
        (term, slope), factor = found[-1], (4 * v**2 - (2 * k - 1) ** 2) / (8 * k * x)
        found.append((term * factor, slope * factor + term * v / (k * x)))
    return found[1:]


def k_by_order(v: Term, x: Term, shift: Term) -> Term:
    """Return the slope of kve(v, x) exp(-shift), the integral of t sinh(v t) exp(x - x cosh(t))."""
    side = side_of(v)
    v = side * v
    peak, bend = call("asinh", v / x), call("hypot", v, x)

    def reach(bend: Term) -> Term:
        return 2 * call("asinh", call("sqrt", _DROP / 2 / bend))

    left = call("min", reach(bend - v), _DROP / v + call("sqrt", 2 * _DROP / abs(v)))
    start = held(call("max", peak - abs(left), 0))
    step = held(peak + reach(bend) - start) / _K_NODES

    def term(k: Term) -> Term:
        t = start + (k + 0.5) * step
        power = v * t - 2 * x * call("sinh", t / 2) ** 2 - shift
        return t * call("expm1", -2 * v * t) * call("exp", power)

    # The nodes are too sparse only for an order below 1 and an x below 1e-25.
    refused_if((step > 0.4) & (x > 0), "the slope of `kv` by its order")
    return where(x >= math.inf, 0, -side * step / 2 * summed(number(x, _K_NODES), term))


def _i_by_series(v: Term, x: Term, shift: Term) -> Term:
    """Differentiate the power series. If its terms form a wide bell, a sample of them is enough."""
    peak, logarithm = (call("hypot", v, x) - v) / 2, call("log", x / 2)
    is_wide, reach = peak > 40, 10 * call("sqrt", peak)
    start = held(where(is_wide, call("max", peak - reach, 0), 0))
    step = held(where(is_wide, (peak + 1.2 * reach - start) / _I_NODES, 1))

    def term(at: Term) -> Term:
        k = start + at * step
        power = (2 * k + v) * logarithm - call("lgamma", k + 1) - call("lgamma", k + v + 1)
        return (logarithm - call("digamma", k + v + 1)) * call("exp", power - shift)

    return step * summed(number(x, _I_NODES), term)


def i_by_order(v: Term, x: Term, scaled: int) -> Term:
    """Return the slope of `iv`, or of `ive` if `scaled` is 1."""
    shift = x if scaled else number(x, 0)

    def far() -> Term:
        slope = sum((each for _, each in hankel_terms(v, -x)), number(x, 0))
        return slope * call("exp", x - shift) / call("sqrt", 2 * math.pi * x)

    def reflection() -> Term:
        """Return the slope of what the negative order adds, which is -2 / pi sin(pi v) kv(v, x)."""
        sine, cosine = (call(each, 180 * v) for each in ("sindg", "cosdg"))
        value = call("bessel_kve", v, x) * call("exp", -x - shift)
        return -2 * cosine * value - 2 / math.pi * sine * k_by_order(v, x, x + shift)

    def near() -> Term:
        is_low = v < -0.9
        found = _i_by_series(where(is_low, -v, v), x, shift)
        return choose(is_low, lambda: reflection() - found, lambda: found)

    return where(call("equal", x, 0) & (v > 0), 0, choose(is_far(v, x), far, near))
