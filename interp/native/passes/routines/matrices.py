"""Linear algebra on small matrices that are not empty."""

from __future__ import annotations

import math

from chad.interp.native.passes.routines.writing import Terms, loop, number, replaced, total
from chad.lang import ir
from chad.lang.ops.formulas import Term, call, where


def _times(a: Term, b: Term) -> Term:
    """Multiply the factors of a term of a sum."""
    return call("product", a, b)


def cholesky(a: Term) -> Term:
    n = a.length

    def column(j: Term, factor: Term) -> Terms:
        def rest(f: Term, i: Term) -> Term:
            return 0.5 * (a[i, j] + a[j, i]) - total(j, lambda k: _times(f[i, k], f[j, k]))

        pivot = call("sqrt", rest(factor, j))
        return loop(
            n - j,
            [factor],
            lambda below, f: [replaced(f, [j + below, j], rest(f, j + below) / pivot)],
        )

    (factor,) = loop(n, [Term(a.builder, a.builder.zeros(a.atom.shape, a.atom.dtype))], column)
    fails = call("isnan", factor[n - 1, n - 1])
    return factor.shaped(lambda i, j: where(fails, math.nan, factor[i, j]))


def _substituted(triangle: Term, x: Term, i: Term, first: Term, count: Term) -> Terms:
    """Solve for row i of `x`, given the `count` rows from `first` on."""

    def element(c: Term) -> Term:
        known = total(count, lambda j: _times(triangle[i, first + j], x[first + j, c]))
        return (x[i, c] - known) / triangle[i, i]

    return [replaced(x, [i], x[i].shaped(element))]


def solve_lower(lower: Term, b: Term) -> Term:
    return loop(lower.length, [b], lambda i, x: _substituted(lower, x, i, number(b, 0), i))[0]


def solve_upper(upper: Term, b: Term) -> Term:
    n = upper.length
    return loop(n, [b], lambda back, x: _substituted(upper, x, n - 1 - back, n - back, back))[0]


def _eliminated(*arrays: Term) -> Terms:
    """Do Gaussian elimination with pivoting on a matrix, and the same to the rows of any others.

    Return whether the number of swaps was odd, and then the arrays. Only the upper triangle of the
    matrix then counts. Each row below is compared with the pivot's row in turn, so no index depends
    on the data. The pivot is found before it is used, so that equal rows cancel exactly.
    """
    n = arrays[0].length

    def swap(k: Term, i: Term, odd: Term, arrays: Terms) -> Terms:
        swaps = call("abs", arrays[0][i, k]) > call("abs", arrays[0][k, k])

        def swapped(x: Term) -> Term:
            top = x[k].shaped(lambda c: where(swaps, x[i, c], x[k, c]))
            low = x[k].shaped(lambda c: where(swaps, x[k, c], x[i, c]))
            return replaced(replaced(x, [i], low), [k], top)

        return [call("not_equal", odd, swaps), *map(swapped, arrays)]

    def subtract(k: Term, i: Term, arrays: Terms) -> Terms:
        pivot = arrays[0][k, k]
        ratio = arrays[0][i, k] / where(call("equal", pivot, 0), 1, pivot)

        def reduced(x: Term) -> Term:
            return replaced(x, [i], x[i].shaped(lambda c: x[i, c] - ratio * x[k, c]))

        return [*map(reduced, arrays)]

    def column(k: Term, *states: Term) -> Terms:
        rows = n - 1 - k
        odd, *rest = loop(rows, states, lambda i, odd, *rest: swap(k, k + 1 + i, odd, rest))
        return [odd, *loop(rows, rest, lambda i, *rest: subtract(k, k + 1 + i, rest))]

    return loop(n - 1, [number(n, False, ir.BOOL), *arrays], column)


def solve(a: Term, b: Term) -> Term:
    return solve_upper(*_eliminated(a, b)[1:])


def logdet(a: Term) -> Term:
    _, upper = _eliminated(a)
    return upper.total(lambda i: call("log", call("abs", upper[i, i])))


def det_sign(a: Term) -> Term:
    odd, upper = _eliminated(a)

    def step(i: Term, sign: Term) -> Terms:
        pivot = upper[i, i]
        return [where(call("equal", pivot, 0), 0, where(pivot < 0, 0 - sign, sign))]

    return loop(a.length, [where(odd, -1, number(a, 1, a.atom.dtype))], step)[0]
