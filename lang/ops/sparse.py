"""The solve with a sparse matrix, which is given as a list of entries with their rows and columns.

Note [Sparse factors]
The size of SuperLU's factors depends on the values, so they cannot be an array of the IR. They are
remembered instead, by the contents of the matrix. The operation stays pure, and a matrix is still
factorised only once for its solves, those of their derivatives, and all the steps of a loop.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from chad.lang.memo import Memo
from chad.lang.ops.formulas import Term, call, results_of, scale, where
from chad.lang.ops.records import ArrayOperation, Rules

# The operand `ordering` is a position here. It decides how sparse the factors are.
ORDERINGS = ("COLAMD", "NATURAL", "MMD_ATA", "MMD_AT_PLUS_A")
TRIANGULAR = len(ORDERINGS)  # keeps the rows in their order too, so such a matrix gains no entries
FACTORS = Memo(capacity=1 << 27)


class _Factors(NamedTuple):
    lu: Any  # None if the matrix is singular
    nbytes: int


def _factorised(entries: Any, rows: Any, columns: Any, ordering: int, size: int) -> _Factors:
    from scipy.sparse import csc_array, linalg

    matrix = csc_array((entries, (rows, columns)), (size, size))
    matrix.eliminate_zeros()
    options = ("NATURAL", 0.0) if ordering == TRIANGULAR else (ORDERINGS[ordering],)
    try:
        lu = linalg.splu(matrix, *options)
    except RuntimeError:
        return _Factors(None, 0)
    return _Factors(lu, 16 * lu.nnz)


def _solve_one(entries: Any, rows: Any, columns: Any, ordering: int, b: Any) -> Any:
    if not 0 <= ordering <= TRIANGULAR:
        raise ValueError("there is no such ordering")
    # A matrix and its transpose agree on which of them to factorise. For CSC and CSR this is
    # usually the one that SciPy chooses.
    first = np.argmax(rows != columns)
    is_transposed = rows[first] < columns[first]
    places = (columns, rows) if is_transposed else (rows, columns)
    lu = FACTORS.call(_factorised, entries, *places, ordering, len(b)).lu
    if lu is None:
        return np.full_like(b, np.nan)
    if not b.any() and np.isfinite(entries).all():
        return b
    return lu.solve(b, "T" if is_transposed else "N")


def _solve(*operands: Any) -> Any:
    entries, rows, columns, ordering, b = map(np.asarray, operands)
    found = np.empty_like(b)
    for at in np.ndindex(b.shape[:-2]):
        found[at] = _solve_one(entries[at], rows[at], columns[at], int(ordering[at]), b[at])
    return found


def _solved(change: Term, *matrix: Term) -> Term:
    """Solve for a tangent or a cotangent. A column of zeros gives zeros, even if singular."""
    (x,), builder = results_of("sparse_solve", *matrix, change), change.builder

    def is_zero(*j: Term) -> Term:
        return call("equal", x.total(lambda k: call("abs", change[k, *j])), 0)

    flags = builder.array(x.atom.shape[1:], lambda j: is_zero(*(Term(builder, k) for k in j)).atom)
    unused = Term(builder, flags).named("unused")
    return x.shaped(
        lambda i, *j: where(call("logical_and", unused[j], call("isnan", x[i, *j])), 0, x[i, *j])
    )


def _pullback(
    d: Term, x: Term, entries: Term, rows: Term, columns: Term, ordering: Term, b: Term
) -> tuple[Term | None, ...]:
    d_b = _solved(d, entries, columns, rows, ordering)

    def element(k: Term) -> Term:
        left, right = d_b[rows[k]], x[columns[k]]
        if len(x.atom.shape) == 1:
            return -scale(left, right)
        return -right.total(lambda j: scale(left[j], right[j]))

    return entries.shaped(element), None, None, None, d_b


def _pushforward(*given: Any) -> Term:
    d_entries, *_, d_b, x, entries, rows, columns, ordering, _ = given
    if d_entries is not None:
        builder = x.builder
        total = builder.open(d_b.atom if d_b else builder.zeros(x.atom.shape, x.atom.dtype))
        loop = builder.begin_loop(entries.length.atom)
        with builder.inside(loop.scope):
            k = Term(builder, loop.index)
            known = x[columns[k]]
            term = known.shaped(lambda *j: -scale(d_entries[k], known[j]))
            builder.add(total, [rows[k].atom], term.atom)
        builder.end_loop(loop, [], [])
        d_b = Term(builder, builder.close(total))
    return _solved(d_b, entries, rows, columns, ordering)


TABLE = [
    ArrayOperation(
        "sparse_solve",
        "entries: real[z], row: i64[z], column: i64[z], ordering: i64, b: real[n, columns?]"
        " -> solution: real[n, columns?]",
        _solve,
        (Rules(_pullback, _pushforward),),
        work=lambda z, n, columns=1: 20 * (z + n) * (10 + columns),
        if_empty=math.nan,
    )
]
