"""The operations that pass along whole vectors, each with its value and its pullback.

A pullback takes the result's cotangent `d`, the result `y` and the vectors, and gives one
cotangent per vector. Sums are not here: `For` does those, so that they fuse and contract.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from chad.lang.formulas import Term, call, scale, where
from chad.lang.ir import I64, DType, Name, adopt_name, constant


@dataclass(frozen=True)
class SweepKind:
    name: str
    reduces: bool  # gives a scalar, else a vector as long as its operand
    evaluate: Callable[..., Any]  # takes the arrays, then `axis=`
    pullback: Callable[..., tuple[Term, ...]] | None = None
    gives: DType | None = None
    # What fills the end of a vector without changing the answer: a number, or an extreme.
    padding: int | str = 0
    selects: bool = False  # picks an element, so an empty vector is an error


def _sweep(kind: str, *vectors: Term) -> Term:
    builder = vectors[0].builder
    return Term(builder, builder.sweep(kind, *(each.atom for each in vectors)))


def _named(text: str, term: Term) -> Term:
    adopt_name(term.atom, Name(text))
    return term


def _reversed(v: Term) -> Term:
    return v.each(lambda i: v[v.length - 1 - i])


def _shifted(v: Term, first: float) -> Term:
    """[first, v[0], ..., v[n - 2]]"""
    builder, start = v.builder, constant(first, v.atom.dtype)

    def element(i: Term) -> Term:
        return Term(builder, builder.choose((i > 0).atom, lambda: v[i - 1].atom, lambda: start))

    return v.each(element)


def _share_among_ties(d: Term, y: Term, v: Term) -> tuple[Term]:
    # d_v = for i < n { where(v[i] == y, d / sum(v == y), 0) }
    ties = _named("ties", v.total(lambda i: call(v.atom.dtype.value, call("equal", v[i], y))))
    return (v.each(lambda i: where(call("equal", v[i], y), d / ties, 0)),)


def _product_of_the_others(d: Term, y: Term, v: Term) -> tuple[Term]:
    # Prefix times suffix. Dividing y by v[i] fails at zeros, and counting them at second order.
    before = _named("before", _sweep("cumprod", _shifted(v, 1)))
    after = _named("after", _sweep("cumprod", _shifted(_reversed(v), 1)))
    return (v.each(lambda i: scale(d, scale(before[i], after[v.length - 1 - i]))),)


def _carried_back(factors: Term, d: Term) -> Term:
    # s[i] = d[i] + factors[i + 1] * s[i + 1]
    return _reversed(_sweep("recurrence", _shifted(_reversed(factors), 0), _reversed(d)))


def _cumprod_pullback(d: Term, y: Term, v: Term) -> tuple[Term]:
    carried, before = _carried_back(v, d), _shifted(y, 1)
    return (v.each(lambda i: scale(carried[i], before[i])),)


def _recurrence_pullback(d: Term, y: Term, factors: Term, terms: Term) -> tuple[Term, Term]:
    carried, before = _carried_back(factors, d), _shifted(y, 0)
    return factors.each(lambda i: scale(carried[i], before[i])), carried


def _recurrence(factors: Any, terms: Any, axis: int) -> Any:
    """y[i] = scale(factors[i], y[i - 1]) + terms[i], from y[-1] = 0."""
    result = np.array(terms)
    steps, factors = np.moveaxis(result, axis, 0), np.moveaxis(factors, axis, 0)
    for i in range(1, len(steps)):
        steps[i] += np.where((factors[i] == 0) | (steps[i - 1] == 0), 0, factors[i] * steps[i - 1])
    return result


def _in_own_type(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda v, axis: function(v, axis=axis, dtype=v.dtype)


_TABLE = [
    SweepKind("max", True, np.maximum.reduce, _share_among_ties, padding="least", selects=True),
    SweepKind("min", True, np.minimum.reduce, _share_among_ties, padding="greatest", selects=True),
    SweepKind("argmax", True, np.argmax, gives=I64, padding="least", selects=True),
    SweepKind("argmin", True, np.argmin, gives=I64, padding="greatest", selects=True),
    SweepKind("prod", True, _in_own_type(np.prod), _product_of_the_others, padding=1),
    SweepKind("any", True, np.any),
    SweepKind("all", True, np.all, padding=1),
    SweepKind(
        "cumsum",
        False,
        _in_own_type(np.cumsum),
        lambda d, y, v: (_reversed(_sweep("cumsum", _reversed(d))),),
    ),
    SweepKind("cumprod", False, _in_own_type(np.cumprod), _cumprod_pullback),
    SweepKind("recurrence", False, _recurrence, _recurrence_pullback),
    SweepKind(
        "argsort",
        False,
        lambda v, axis: np.argsort(v, axis=axis, kind="stable"),
        gives=I64,
        padding="last",
    ),
]

SWEEPS = {kind.name: kind for kind in _TABLE}
