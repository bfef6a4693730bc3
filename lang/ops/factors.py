"""The records of the QR and the LU factorisation."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from chad.lang.ops.clusters import resolution
from chad.lang.ops.decompositions import on_each, records, scipy_linalg
from chad.lang.ops.formulas import Term, call, where
from chad.lang.ops.matrix_formulas import Matrix, forbid, grid, holds_for_any, total
from chad.lang.ops.singular_values import SHORTER


def _over_upper(x: Matrix, upper: Matrix) -> Matrix:
    """Return x upper^-1."""
    return upper.transpose().solve(x.transpose(), "solve_lower").transpose()


# QR
#
# As in LAPACK, Q is a product of reflections, and the diagonal of R is real.


def _qr_pushforward(d: Matrix, q: Matrix, r: Matrix, a: Matrix) -> list[Matrix]:
    count = q.columns
    corner, least = r.fitted(count, count), resolution(r.real) ** 2

    def is_lost(j: Term) -> Term:
        column = total(count, lambda i: corner.squared_size(i, j))
        return call("less_equal", corner.squared_size(j, j), least * column)

    message = "this QR factorisation has no slope, since the matrix's columns are not independent"
    forbid(holds_for_any(count, is_lost), message)
    moved = _over_upper(d.fitted(q.rows, count), corner)
    rotated = q.adjoint() @ moved
    lower = rotated.kept(lambda i, j: j < i) + rotated.kept(partial(call, "equal")).each(
        lambda x: x.shaped(lambda i, j: 0.5 * x[i, j])
    )
    turning = lower - lower.adjoint()
    d_r = (q.adjoint() @ d - turning @ r).kept(partial(call, "less_equal"))
    return [moved + q @ (turning - rotated), d_r]


def _complete_pushforward(d: Matrix, q: Matrix, r: Matrix, a: Matrix) -> list[Matrix]:
    """Follow the further columns too, which leave fixed the vectors that no reflection moves."""
    size, count = q.rows, r.rows
    thin = q.fitted(size, count)
    d_thin, d_r = _qr_pushforward(d, thin, r, a)
    extra = q.kept(lambda i, j: call("less_equal", count, j))
    # In the basis of q, `first` turns the first columns, and `across` turns them into the others.
    first, across = thin.adjoint() @ d_thin, extra.adjoint() @ d_thin
    corner = q.identity(count) - q.fitted(count, count)
    fixed = corner.solve(extra.fitted(count, size)).kept(lambda i, j: call("less_equal", count, j))
    spread = extra @ fixed.adjoint()
    among = spread @ (across.adjoint() - first @ fixed) - (extra @ across) @ fixed
    return [d_thin.fitted(size, size) - thin @ across.adjoint() + among, d_r]


def _qr(library: Any, a: Any, mode: str = "reduced") -> Any:
    q, r = getattr(library, "numpy", library).linalg.qr(a, mode=mode)
    return q, r[..., : min(a.shape[-2:]), :]


# LU


def _lu_of_one(a: Any) -> Any:
    both, swaps, _ = scipy_linalg().get_lapack_funcs("getrf", (a,))(a)
    order = list(range(len(a)))
    for k, other in enumerate(swaps.tolist()):
        order[k], order[other] = order[other], order[k]
    return both, swaps, np.array(order)


def _lu_pushforward(
    d: Matrix, both: Matrix, swaps: Matrix, order: Matrix, a: Matrix
) -> list[Matrix]:
    """With both factors extended by an identity, split lower^-1 d upper^-1 into its triangles."""
    rows, columns, count = both.rows, both.columns, swaps.rows
    lower = both.kept(lambda i, j: j < i).fitted(rows, rows) + both.identity(rows)
    upper = both.kept(partial(call, "less_equal")).fitted(columns, columns)
    # The last pivot of a matrix that is not tall is not divided by, and so it may be zero.
    used = where(rows > columns, count, count - 1)
    upper = upper.kept(lambda i, j: i < used) + both.identity(columns).kept(
        lambda i, j: call("less_equal", used, i)
    )
    ordered = d.each(lambda x: grid([rows, columns], lambda i, j: x[order.real[i], j]))
    half = lower.solve(ordered, "solve_lower")
    below = _over_upper(half, upper).kept(lambda i, j: j < i)
    d_upper = (half - below @ upper).kept(partial(call, "less_equal"))
    return [(lower @ below).kept(lambda i, j: j < i) + d_upper, swaps, order]


TABLE = [
    *records(
        "qr",
        "a: number[m, n] -> orthogonal: number[m, k], triangle: number[k, n]",
        _qr,
        _qr_pushforward,
        jax=_qr,
        sizes=SHORTER,
    ),
    *records(
        "qr_complete",
        "a: number[m, n] -> orthogonal: number[m, m], triangle: number[k, n]",
        partial(_qr, mode="complete"),
        _complete_pushforward,
        jax=partial(_qr, mode="complete"),
        sizes=SHORTER,
    ),
    *records(
        "lu",
        "a: number[m, n] -> factors: number[m, n], swaps: i64[k], order: i64[m]",
        lambda np, a: on_each(_lu_of_one, 2, a),
        _lu_pushforward,
        jax=lambda jax, a: jax.lax.linalg.lu(a),
        sizes=SHORTER,
    ),
]
