"""Linear algebra: the record of each operation, with derivative rules at the level of matrices.

In the rules, `d` is a tangent or a cotangent. `records` says what each field of a record means.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from chad.lang.ir import Atom, Var
from chad.lang.ops import matrices
from chad.lang.ops.formulas import Term, call, results_of, scale, where
from chad.lang.ops.records import ArrayOperation, Factorisation, Rules
from chad.lang.ops.spellings import Jax, Own, Written

# Helpers for the rules


def solved(kind: str, a: Term, change: Term) -> Term:
    """Solve for a tangent or a cotangent under the rule of `scale`: zeros give zeros.

    A column of zeros gives NaN if the matrix is singular or not finite. Only such a NaN is
    replaced, since a second derivative must still see how the result moves with the column.
    """
    (x,), builder = results_of(kind, a, change), a.builder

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


# Cholesky's factor
#
# The operation reads (a + a^T) / 2, and the rules assume that this is positive definite.


def _lower_half(a: Term) -> Term:
    """Return the lower triangle, with its diagonal halved."""
    half = a.shaped(lambda i, j: where(i < j, 0, where(j < i, a[i, j], 0.5 * a[i, j])))
    return half.named("lower_half")


def _both_sides(kind: str, triangle: Term, a: Term) -> Term:
    """Return triangle^-1 a^T triangle^-T."""
    one_side = solved(kind, triangle, a).named("solved_once")
    return solved(kind, triangle, _transposed(one_side)).named("solved_twice")


def _cholesky_pullback(d: Term, factor: Term, a: Term) -> tuple[Term]:
    upper = _transposed(factor)
    return (_symmetric(_both_sides("solve_upper", upper, _lower_half(_product(upper, d)))),)


def _cholesky_pushforward(d: Term, factor: Term, a: Term) -> Term:
    return _product(factor, _lower_half(_both_sides("solve_lower", factor, _symmetric(d))))


_CHOLESKY = ArrayOperation(
    "cholesky",
    "a: real[n, n] -> factor: real[n, n]",
    matrices.cholesky,
    (Rules(_cholesky_pullback, _cholesky_pushforward),),
    work=lambda n: n**3,
    jax=Own("cholesky"),
    native=Own("cholesky"),
    small=Written("matrices", "cholesky"),
    pads_with_identity=True,
)

# Solves
#
# The rules assume that the matrix is not singular. A triangular solve reads only its own triangle.

_LU = Factorisation(matrices.lu, Jax("lax.linalg.lu"))


def _used(kind: str, a: Term) -> Term:
    """Return the part of a matrix that this kind of solve reads."""
    if kind == "solve":
        return a
    return a.shaped(lambda i, j: where(i < j if kind == "solve_lower" else j < i, 0, a[i, j]))


_TRANSPOSES = {"solve": "solve", "solve_lower": "solve_upper", "solve_upper": "solve_lower"}


def _solve_pullback(kind: str, d: Term, x: Term, a: Term, b: Term) -> tuple[Term, Term]:
    d_b = solved(_TRANSPOSES[kind], _transposed(a), d)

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
        return solved(kind, a, d_b)
    moved = _product(_used(kind, d_a), x)
    return solved(kind, a, x.shaped(lambda *at: d_b[at] - moved[at] if d_b else -moved[at]))


def _solve(
    name: str, evaluate: Callable[..., Any], factorisation: Factorisation | None = None
) -> ArrayOperation:
    return ArrayOperation(
        name,
        "a: real[n, n], b: real[n, columns?] -> solution: real[n, columns?]",
        evaluate,
        (Rules(partial(_solve_pullback, name), partial(_solve_pushforward, name)),),
        work=lambda n, columns=1: n**2 * columns + (n**3 if factorisation else 0),
        jax=Own(name),
        native=Own(name),
        small=Written("matrices", name),
        factorisation=factorisation,
        transposable=True,
        pads_with_identity=True,
    )


# Determinants
#
# `logdet` is the logarithm of the absolute value. Its rules assume that the matrix is not singular.


def _inverse_transposed(a: Term) -> Term:
    identity = a.shaped(lambda i, j: call(a.atom.dtype.value, call("equal", i, j)))
    return results_of("solve", _transposed(a), identity)[0].named("inverse")


def _logdet_pullback(d: Term, y: Term, a: Term) -> tuple[Term]:
    slopes = _inverse_transposed(a)
    return (a.shaped(lambda i, j: scale(d, slopes[i, j])),)


def _logdet_pushforward(d: Term, y: Term, a: Term) -> Term:
    slopes = _inverse_transposed(a)
    return a.total(lambda i: a.total(lambda j: scale(d[i, j], slopes[i, j])))


def _of_determinant(
    name: str, result: str, evaluate: Callable[..., Any], rules: Rules | None, if_empty: float
) -> ArrayOperation:
    return ArrayOperation(
        name,
        f"a: real[n, n] -> {result}: real",
        evaluate,
        (rules,),
        work=lambda n: n**3,
        if_empty=if_empty,
        jax=Own(name),
        native=Own(name),
        small=Written("matrices", name),
        factorisation=_LU,
        transposable=True,
        pads_with_identity=True,
    )


_LOGDET_RULES = Rules(_logdet_pullback, _logdet_pushforward)

TABLE = [
    _CHOLESKY,
    _solve("solve", matrices.lu_solve, _LU),
    _solve("solve_lower", partial(matrices.solve_triangular, True)),
    _solve("solve_upper", partial(matrices.solve_triangular, False)),
    _of_determinant("logdet", "log_determinant", matrices.lu_logdet, _LOGDET_RULES, if_empty=0),
    _of_determinant("det_sign", "orientation", matrices.lu_det_sign, None, if_empty=1),
]
