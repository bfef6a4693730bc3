"""Linear algebra, with derivative rules at the level of matrices. They read like those of `sweeps`.

A pushforward is given None for a tangent that is zero. Every rule is written with these same
operations, so derivatives nest.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from chad.lang.ir import Atom, Var
from chad.lang.ops.formulas import Term, call, scale, where


@dataclass(frozen=True)
class AlgebraKind:
    name: str
    pullback: Callable[..., tuple[Term, ...]] | None = None  # None stands for a slope of zero
    pushforward: Callable[..., Term] | None = None
    solves: bool = False  # takes a right-hand side too, and gives an array of that shape
    reduces: bool = False  # gives a scalar


def _algebra(kind: str, *arrays: Term) -> Term:
    builder = arrays[0].builder
    return Term(builder, builder.algebra(kind, *(each.atom for each in arrays)))


def _solved(kind: str, a: Term, change: Term) -> Term:
    """Solve for a tangent or a cotangent under the rule of `scale`: zeros give zeros.

    A column of zeros gives NaN if the matrix is singular or not finite. Only such a NaN is
    replaced, since a second derivative must still see how the result moves with the column.
    """
    x, builder = _algebra(kind, a, change), a.builder

    def is_zero(j: tuple[Atom, ...]) -> Atom:
        column = [Term(builder, each) for each in j]
        return call("equal", x.total(lambda k: call("abs", change[k, *column])), 0).atom

    unused = Term(builder, builder.array(x.atom.shape[1:], is_zero)).named("unused")

    def cleared(i: Term, *j: Term) -> Term:
        return where(call("logical_and", unused[j], call("isnan", x[i, *j])), 0, x[i, *j])

    return x.shaped(cleared)


def _transposed(a: Term) -> Term:
    name = a.atom.name if isinstance(a.atom, Var) else None
    return a.shaped(lambda i, j: a[j, i]).named(f"{name.text}_t" if name else "transposed")


def _product(a: Term, b: Term) -> Term:
    return b.shaped(lambda i, *j: b.total(lambda k: scale(a[i, k], b[k, *j])))


def _symmetric(a: Term) -> Term:
    return a.shaped(lambda i, j: 0.5 * (a[i, j] + a[j, i]))


def _lower_half(a: Term) -> Term:
    """The lower triangle, with its diagonal halved."""
    return a.shaped(lambda i, j: where(i < j, 0, where(j < i, a[i, j], 0.5 * a[i, j]))).named(
        "half"
    )


def _both_sides(kind: str, triangle: Term, a: Term) -> Term:
    """`triangle`^-1 `a`^T `triangle`^-T"""
    return _solved(kind, triangle, _transposed(_solved(kind, triangle, a)))


def _cholesky_pullback(d: Term, factor: Term, a: Term) -> tuple[Term]:
    upper = _transposed(factor)
    return (_symmetric(_both_sides("solve_upper", upper, _lower_half(_product(upper, d)))),)


def _cholesky_pushforward(d: Term, factor: Term, a: Term) -> Term:
    return _product(factor, _lower_half(_both_sides("solve_lower", factor, _symmetric(d))))


def _used(kind: str, a: Term) -> Term:
    """The part of a matrix that this kind of solve reads."""
    if kind == "solve":
        return a
    return a.shaped(lambda i, j: where(i < j if kind == "solve_lower" else j < i, 0, a[i, j]))


_TRANSPOSES = {"solve": "solve", "solve_lower": "solve_upper", "solve_upper": "solve_lower"}


def _solve_pullback(kind: str, d: Term, x: Term, a: Term, b: Term) -> tuple[Term, Term]:
    d_b = _solved(_TRANSPOSES[kind], _transposed(a), d)

    def element(i: Term, j: Term) -> Term:
        if len(x.atom.shape) == 1:
            return -scale(d_b[i], x[j])
        return -x[j].total(lambda k: scale(d_b[i, k], x[j, k]))

    return _used(kind, a.shaped(element)), d_b


def _solve_pushforward(
    kind: str, d_a: Term | None, d_b: Term | None, x: Term, a: Term, b: Term
) -> Term:
    if d_a is None:
        assert d_b is not None
        return _solved(kind, a, d_b)
    moved = _product(_used(kind, d_a), x)
    return _solved(kind, a, x.shaped(lambda *at: d_b[at] - moved[at] if d_b else -moved[at]))


def _inverse_transposed(a: Term) -> Term:
    identity = a.shaped(lambda i, j: call(a.atom.dtype.value, call("equal", i, j)))
    return _algebra("solve", _transposed(a), identity).named("inverse")


def _logdet_pullback(d: Term, y: Term, a: Term) -> tuple[Term]:
    slopes = _inverse_transposed(a)
    return (a.shaped(lambda i, j: scale(d, slopes[i, j])),)


def _logdet_pushforward(d: Term, y: Term, a: Term) -> Term:
    slopes = _inverse_transposed(a)
    return a.total(lambda i: a.total(lambda j: scale(d[i, j], slopes[i, j])))


_TABLE = [
    AlgebraKind("cholesky", _cholesky_pullback, _cholesky_pushforward),
    AlgebraKind("logdet", _logdet_pullback, _logdet_pushforward, reduces=True),
    AlgebraKind("det_sign", reduces=True),
    *(
        AlgebraKind(
            name, partial(_solve_pullback, name), partial(_solve_pushforward, name), solves=True
        )
        for name in _TRANSPOSES
    ),
]

ALGEBRA = {kind.name: kind for kind in _TABLE}
