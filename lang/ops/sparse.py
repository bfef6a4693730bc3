"""The solve with a sparse matrix, which is a list of entries with their rows and columns."""

from __future__ import annotations

import math
from typing import Any

from chad.lang.ops import superlu
from chad.lang.ops.formulas import Term, call, results_of, scale, where
from chad.lang.ops.records import ArrayOperation, Rules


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
        superlu.solve,
        (Rules(_pullback, _pushforward),),
        work=lambda z, n, columns=1: 20 * (z + n) * (10 + columns),
        if_empty=math.nan,
    )
]
