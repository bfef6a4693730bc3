"""The records of the singular value decomposition, and of the pseudo-inverse.

The rules for the vectors leave out the terms between repeated values, and those that divide by a
value of zero. See Note [Repeated values].
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from chad.lang.ops.clusters import Clusters, least_gap, noise, phases
from chad.lang.ops.decompositions import Choice, records, scipy_linalg
from chad.lang.ops.formulas import Term, call, results_of, where
from chad.lang.ops.matrix_formulas import Matrix, as_float, grid, holds_for_any

_Weights = tuple[Callable[[Term, Term], Term], Callable[[Term], Term]]


class _Side:
    """The singular values of the left or the right vectors, with a zero for each further vector."""

    def __init__(self, values: Matrix, vectors: Matrix) -> None:
        given, self.vectors, self.count = values.real, vectors, values.rows
        self.values = values.fitted(vectors.columns).real
        own = Clusters.of_sorted(given).labels
        # The label 0 is for the values of zero.
        own = given.shaped(
            lambda k: where(call("less_equal", given[k], least_gap(given)), 0, own[k] + 1)
        )
        self.clusters = Clusters(Matrix.of(own).fitted(vectors.columns).real, given)

    def is_zero(self, k: Term) -> Term:
        return call("equal", self.clusters.labels[k], 0)

    def _opened(self, k: Term) -> Term:
        """Return the rate at which `split` moves a value of zero. The further ones stay."""
        return as_float(call("max", self.count - k, 0), self.values)

    def split(self) -> Term:
        apart = self.clusters.split()
        return grid([self.count], lambda k: where(self.is_zero(k), self._opened(k), apart[k]))

    def regular_weights(self) -> _Weights:
        values = self.values

        def between(i: Term, j: Term) -> Term:
            both = call("logical_and", self.is_zero(i), self.is_zero(j))
            over_sum = where(both, 0, 1 / where(both, 1, values[i] + values[j]))
            return 0.5 * (self.clusters.over_gaps(values, i, j) + over_sum)

        return between, lambda j: where(
            self.is_zero(j), 0, 1 / where(self.is_zero(j), 1, values[j])
        )

    def missing_weights(self) -> _Weights:
        def between(i: Term, j: Term) -> Term:
            low, high = self._opened(i), self._opened(j)
            opened = where(call("equal", i, j), 0, 1 / (high - low)) + 1 / (high + low)
            both = call("logical_and", self.is_zero(i), self.is_zero(j))
            return 0.5 * where(both, opened, self.clusters.over_splits(i, j))

        return between, lambda j: where(self.is_zero(j), 1 / self._opened(j), 0)

    def tangent(self, moved: Matrix, weights: _Weights) -> Matrix:
        """Return the vectors' tangent. `moved` is the matrix's, times the other side's vectors."""
        vectors, (between, outward) = self.vectors, weights
        rotated = vectors.adjoint() @ moved
        half = rotated.weighted(between)
        outside = (moved - vectors @ rotated).weighted(
            lambda i, j: where(vectors.columns < vectors.rows, outward(j), 0)
        )
        first = (vectors @ half + outside).fitted(vectors.rows, vectors.columns)
        return first - vectors.fitted(vectors.rows, self.count) @ half.adjoint()

    def tests(self) -> tuple[Term, Term]:
        vectors, count = self.vectors, self.count
        # Alone in a real square matrix, a value of zero passes through as any other does.
        zero_matters = count > 0 if vectors.is_complex else count < vectors.rows

        def repeats(k: Term) -> Term:
            is_twin = self.clusters.are_twins(k, call("max", k - 1, 0))
            return call("logical_or", is_twin, call("logical_and", self.is_zero(k), zero_matters))

        is_repeated = holds_for_any(count, repeats)
        has_spares = count > 0 if vectors.is_complex else vectors.columns > count + 1
        return is_repeated, call("logical_or", is_repeated, has_spares)

    def other(self, seed: int) -> Matrix:
        """Choose other vectors. Those of zero need not agree with the other side's."""
        vectors, like = self.vectors, self.values
        seeds = like.shaped(lambda k: as_float(self.is_zero(k), like) * seed)
        mixed = vectors @ self.clusters.reflection(seeds)
        stray = Matrix.of(vectors.real.shaped(lambda i, j: seeds[j] * noise(like, i, j)))
        mixed += stray - vectors @ (vectors.adjoint() @ stray)
        return mixed * phases(like, like.length, seeds) if vectors.is_complex else mixed


def _tangents(
    weights: Callable[[_Side], _Weights], d: Matrix, u: Matrix, values: Matrix, vh: Matrix
) -> list[Matrix]:
    v, count = vh.adjoint(), values.rows
    left, right = _Side(values, u), _Side(values, v)
    moved = d @ v.fitted(v.rows, count)
    moved_back = d.adjoint() @ u.fitted(u.rows, count)
    along = (u.fitted(u.rows, count).conjugate() * moved).real
    return [
        left.tangent(moved, weights(left)),
        Matrix.of(grid([count], lambda k: along.total(lambda i: along[i, k]))),
        right.tangent(moved_back, weights(right)).adjoint(),
    ]


def _pushforward(d: Matrix, u: Matrix, values: Matrix, vh: Matrix, a: Matrix) -> list[Matrix]:
    return _tangents(_Side.regular_weights, d, u, values, vh)


def _values_pushforward(d: Matrix, values: Matrix, a: Matrix) -> list[Matrix]:
    found, count = results_of("complex_svd" if a.is_complex else "svd", *a.parts), len(a.parts)
    return [_pushforward(d, Matrix.of(*found[:count]), values, Matrix.of(*found[-count:]), a)[1]]


def _tests(used: Sequence[int], u: Matrix, values: Matrix, vh: Matrix) -> tuple[Term, Term]:
    first, last = (_Side(values, vh.adjoint() if used[k] else u).tests() for k in (0, -1))
    return call("logical_or", first[0], last[0]), call("logical_or", first[1], last[1])


_CHOICE = Choice(
    (0, 2),
    _tests,
    lambda u, values, vh: [
        _Side(values, u).other(1),
        _Side(values, vh.adjoint()).other(2).adjoint(),
    ],
    1,
    lambda u, values, vh: _Side(values, u).split(),
    lambda *given: _tangents(_Side.missing_weights, *given)[::2],
)


def _pinv(library: Any, a: Any, cutoff: Any) -> Any:
    u, values, vh = library.linalg.svd(a, full_matrices=False)
    is_kept = values > cutoff[..., None] * values[..., :1]
    inverses = is_kept / library.where(is_kept, values, 1)
    return ((u * inverses[..., None, :]) @ vh).mT.conj(), values


def _pinv_pushforward(d: Matrix, inverse: Matrix, values: Matrix, a: Matrix) -> list[Matrix]:
    """Assume that the rank stays the same. If it is full, the terms that vanish are left out."""
    traced = (inverse.transpose() * a).real
    rank = traced.total(lambda i: traced[i].total(lambda j: traced[i, j]))
    back, turned = inverse.adjoint(), d.adjoint()
    left = (turned - (turned @ a) @ inverse).kept(lambda i, j: rank + 0.5 < as_float(a.rows, rank))
    right = (turned - inverse @ (a @ turned)).kept(
        lambda i, j: rank + 0.5 < as_float(a.columns, rank)
    )
    change = (inverse @ back) @ left + (right @ back - inverse @ d) @ inverse
    return [change, *_values_pushforward(d, values, a)]


SHORTER = {"k": lambda a, *rest: call("min", a.length, Term(a.builder, a.atom.shape[1]))}


def _svd(library: Any, a: Any, **options: bool) -> Any:
    return getattr(library, "numpy", library).linalg.svd(a, **options)


_THIN, _VALUES = partial(_svd, full_matrices=False), partial(_svd, compute_uv=False)

TABLE = [
    *records(
        "svdvals",
        "a: number[m, n] -> singular_values: real[k]",
        _VALUES,
        _values_pushforward,
        jax=_VALUES,
        fuller="svd",
        sizes=SHORTER,
    ),
    *records(
        "svd",
        "a: number[m, n] -> left: number[m, k], singular_values: real[k], right: number[k, n]",
        _THIN,
        _pushforward,
        jax=_THIN,
        narrow=lambda a: scipy_linalg().svd(a, full_matrices=False),
        choice=_CHOICE,
        sizes=SHORTER,
    ),
    *records(
        "svd_full",
        "a: number[m, n] -> left: number[m, m], singular_values: real[k], right: number[n, n]",
        _svd,
        _pushforward,
        jax=_svd,
        narrow=lambda a: scipy_linalg().svd(a),
        choice=_CHOICE,
        sizes=SHORTER,
    ),
    *records(
        "pinv",
        "a: number[m, n], cutoff: real -> inverse: number[n, m], singular_values: real[k]",
        _pinv,
        _pinv_pushforward,
        jax=lambda jax, *given: _pinv(jax.numpy, *given),
        sizes=SHORTER,
    ),
]
