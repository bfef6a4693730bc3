"""The operations that pass along whole vectors, each with its value and its derivatives.

A pullback takes the result's cotangent `d`, the result `y` and the vectors, and gives one
cotangent per vector. A pushforward takes the vectors' tangents instead, and gives the result's.
Sums are not here: `For` does those, so that they fuse and contract.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from chad.lang.frozen import frozen
from chad.lang.ir import I64, DType, constant
from chad.lang.ops.formulas import Term, call, scale, where


@frozen
class SweepKind:
    name: str
    reduces: bool  # gives a scalar, else a vector as long as its operand
    evaluate: Callable[..., Any]  # takes the arrays, then `axis=`
    pullback: Callable[..., tuple[Term, ...]] | None = None
    pushforward: Callable[..., Term] | None = None
    gives: DType | None = None
    # What fills the end of a vector without changing the answer: a number, or an extreme.
    padding: int | str = 0
    selects: bool = False  # picks an element, so an empty vector is an error


def _sweep(kind: str, *vectors: Term) -> Term:
    builder = vectors[0].builder
    return Term(builder, builder.sweep(kind, *(each.atom for each in vectors)))


def _reversed(v: Term) -> Term:
    return v.shaped(lambda i: v[v.length - 1 - i])


def _shifted(v: Term, first: float) -> Term:
    """Return [first, v[0], ..., v[n - 2]]."""
    builder, start = v.builder, constant(first, v.atom.dtype)

    def element(i: Term) -> Term:
        return Term(builder, builder.choose((i > 0).atom, lambda: v[i - 1].atom, lambda: start))

    return v.shaped(element)


def _ties(y: Term, v: Term) -> Term:
    return v.total(lambda i: call(v.atom.dtype.value, call("equal", v[i], y))).named("ties")


def _share_among_ties(d: Term, y: Term, v: Term) -> tuple[Term]:
    # d_v = for i < n { where(v[i] == y, d / sum(v == y), 0) }
    share = d / _ties(y, v)
    return (v.shaped(lambda i: where(call("equal", v[i], y), share, 0)),)


def _mean_of_ties(d: Term, y: Term, v: Term) -> Term:
    return v.total(lambda i: where(call("equal", v[i], y), d[i], 0)) / _ties(y, v)


def _the_others(v: Term) -> Callable[[Term], Term]:
    # Prefix times suffix. Dividing y by v[i] fails at zeros, and counting them at second order.
    before = _sweep("cumprod", _shifted(v, 1)).named("before")
    after = _sweep("cumprod", _shifted(_reversed(v), 1)).named("after")
    return lambda i: scale(before[i], after[v.length - 1 - i])


def _prod_pullback(d: Term, y: Term, v: Term) -> tuple[Term]:
    others = _the_others(v)
    return (v.shaped(lambda i: scale(d, others(i))),)


def _prod_pushforward(d: Term, y: Term, v: Term) -> Term:
    others = _the_others(v)
    return v.total(lambda i: scale(d[i], others(i)))


def _cumprod_pushforward(d: Term, y: Term, v: Term) -> Term:
    before = _shifted(y, 1)
    return _sweep("recurrence", v, v.shaped(lambda i: scale(d[i], before[i])))


def _recurrence_pushforward(
    d_factors: Term, d_terms: Term, y: Term, factors: Term, terms: Term
) -> Term:
    before = _shifted(y, 0)
    pushed = y.shaped(lambda i: scale(d_factors[i], before[i]) + d_terms[i])
    return _sweep("recurrence", factors, pushed)


def _carried_back(factors: Term, d: Term) -> Term:
    # s[i] = d[i] + factors[i + 1] * s[i + 1]
    return _reversed(_sweep("recurrence", _shifted(_reversed(factors), 0), _reversed(d)))


def _cumprod_pullback(d: Term, y: Term, v: Term) -> tuple[Term]:
    carried, before = _carried_back(v, d), _shifted(y, 1)
    return (v.shaped(lambda i: scale(carried[i], before[i])),)


def _recurrence_pullback(d: Term, y: Term, factors: Term, terms: Term) -> tuple[Term, Term]:
    carried, before = _carried_back(factors, d), _shifted(y, 0)
    return factors.shaped(lambda i: scale(carried[i], before[i])), carried


def _recurrence(factors: Any, terms: Any, axis: int) -> Any:
    """Return y, where y[i] = scale(factors[i], y[i - 1]) + terms[i] and y[-1] is 0."""
    result = np.array(terms)
    steps, factors = np.moveaxis(result, axis, 0), np.moveaxis(factors, axis, 0)
    for i in range(1, len(steps)):
        steps[i] += np.where((factors[i] == 0) | (steps[i - 1] == 0), 0, factors[i] * steps[i - 1])
    return result


def _in_own_type(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda v, axis: function(v, axis=axis, dtype=v.dtype)


_TIES = (_share_among_ties, _mean_of_ties)
_TABLE = [
    SweepKind("max", True, np.maximum.reduce, *_TIES, padding="least", selects=True),
    SweepKind("min", True, np.minimum.reduce, *_TIES, padding="greatest", selects=True),
    SweepKind("argmax", True, np.argmax, gives=I64, padding="least", selects=True),
    SweepKind("argmin", True, np.argmin, gives=I64, padding="greatest", selects=True),
    SweepKind("prod", True, _in_own_type(np.prod), _prod_pullback, _prod_pushforward, padding=1),
    SweepKind("any", True, np.any),
    SweepKind("all", True, np.all, padding=1),
    SweepKind(
        "cumsum",
        False,
        _in_own_type(np.cumsum),
        lambda d, y, v: (_reversed(_sweep("cumsum", _reversed(d))),),
        lambda d, y, v: _sweep("cumsum", d),
    ),
    SweepKind("cumprod", False, _in_own_type(np.cumprod), _cumprod_pullback, _cumprod_pushforward),
    SweepKind("recurrence", False, _recurrence, _recurrence_pullback, _recurrence_pushforward),
    SweepKind(
        "argsort",
        False,
        lambda v, axis: np.argsort(v, axis=axis, kind="stable"),
        gives=I64,
        padding="last",
    ),
]

SWEEPS = {kind.name: kind for kind in _TABLE}
