"""The slopes of hypergeometric functions by their parameters, from their power series.

Each function is first transformed so that its terms do not alternate. Where they cancel all the
same, or converge too slowly, the slope is refused when the program runs.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from chad.lang import ir
from chad.lang.ir.regions import Steps
from chad.lang.ops.formulas import Term, call, where
from chad.lang.ops.special.writing import held, number, refused_if

_MOST_TERMS = 100_000
Moving = tuple[Term, Term | float]  # a parameter, and how fast it changes


def slope_of_series(
    name: str, tops: Sequence[Moving], bottoms: Sequence[Moving], x: Term, first: Term, growth: Term
) -> Term:
    """Return the slope of a series whose first term is `first`, and has the slope `growth`."""
    builder, zero = x.builder, number(x, 0)
    # Until each parameter has passed 0, small terms may yet be followed by large ones.
    settled = functools.reduce(lambda a, b: call("max", a, b), (-p for p, _ in (*tops, *bottoms)))
    steps = Steps(builder, None)
    # `envelope` is like the term, but is never 0, since the slopes of a term that is 0 need not be.
    starts = (Term(builder, ir.TRUE), zero, first, growth, first, growth, abs(growth), held(first))
    _, k, term, slope, value, found, size, envelope = (
        Term(builder, steps.carry(each.atom)) for each in starts
    )
    with builder.inside(steps.scope):
        term, slope, envelope = (each * (x / (k + 1)) for each in (term, slope, envelope))
        for p, rate in bottoms:
            term, slope = term / (p + k), (slope - rate * term / (p + k)) / (p + k)
            envelope /= p + k
        for p, rate in tops:
            term, slope = term * (p + k), slope * (p + k) + rate * term
            envelope *= call("max", abs(p + k), 1)
        value, found, size = value + term, found + slope, held(size + abs(slope))
        matters = (abs(envelope) > 1e-20 * (abs(value) + size)) | (k < call("max", settled, 0) + 3)
        ends = (matters & (k < _MOST_TERMS), k + 1, term, slope, value, found, size, held(envelope))
    _, k, _, _, value, found, size, _ = (
        Term(builder, each) for each in steps.finish([each.atom for each in ends], [])
    )
    is_lost = (k > _MOST_TERMS) | (size > 1e6 * (abs(found) + abs(value))) | (size > 1e308)
    refused_if(is_lost, f"the slope of `{name}` by a parameter")
    return found


def hyp0f1(_: Term, v: Term, x: Term) -> Term:
    return slope_of_series("hyp0f1", [], [(v, 1)], x, number(x, 1), number(x, 0))


def hyp1f1(by_a: int, by_b: int, _: Term, a: Term, b: Term, x: Term) -> Term:
    """Below 0, use Kummer's transformation. Its factor comes in two halves, against overflow."""
    is_low, one = x < 0, number(x, 1)
    half = call("exp", where(is_low, x / 2, 0))
    top = where(is_low, b - a, a), where(is_low, by_b - by_a, one * by_a)
    refused_if(x < -1400, "the slope of `hyp1f1` by a parameter")
    return half * slope_of_series("hyp1f1", [top], [(b, by_b)], where(is_low, -x, x), half, one * 0)


def hyp2f1(by_a: int, by_b: int, by_c: int, _: Term, a: Term, b: Term, c: Term, x: Term) -> Term:
    """Below 0, use Pfaff's transformation."""
    is_low, one = x < 0, number(x, 1)
    logarithm = where(is_low, call("log1p", -x), 0)
    first = call("exp", -a * logarithm)
    tops = [(a, by_a), (where(is_low, c - b, b), where(is_low, by_c - by_b, one * by_b))]
    moved = where(is_low, x / (x - 1), x)
    return slope_of_series("hyp2f1", tops, [(c, by_c)], moved, first, -by_a * logarithm * first)


def besselpoly(by_power: int, by_order: int, _: Term, a: Term, power: Term, order: Term) -> Term:
    half, rate = (power + order + 1) / 2, (by_power + by_order) / 2
    first = a**order * call("rgamma", order + 1) / (2 * half)
    growth = first * -rate / half
    if by_order:
        growth += call("scale", first, call("log", a) - call("digamma", order + 1))
    bottoms = [(order + 1, by_order), (half + 1, rate)]
    return slope_of_series("besselpoly", [(half, rate)], bottoms, -(a**2), first, growth)
