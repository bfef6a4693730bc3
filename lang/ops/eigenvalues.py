"""The records of eigenvalues and eigenvectors.

The rules for the vectors leave out the terms between repeated values, which `repeats.py` of the
derivative passes supplies. See Note [Repeated values].
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from chad.lang.ops.clusters import Clusters, noise, phases, resolution
from chad.lang.ops.decompositions import Choice, on_each, records, scipy_linalg
from chad.lang.ops.formulas import Term, call, results_of, scale, where
from chad.lang.ops.matrix_formulas import Matrix, forbid, grid, holds_for_any, total
from chad.lang.ops.spellings import Own

# Hermitian matrices
#
# The operations read (a + a^H) / 2.

# The routines differ in the signs of their vectors. `eigh_by` takes a position in this list, or the
# position counted from the end for the same routine on the upper triangle.
ROUTINES = ("evd", "evr", "ev", "evx", "tridiagonal", "part of tridiagonal")


def _hermitian(a: Any) -> Any:
    half = a * 0.5
    return half + half.mT.conj()


def _by_routine(a: Any, routine: Any) -> Any:
    name, linalg = ROUTINES[routine % len(ROUTINES)], scipy_linalg()
    if name.endswith("tridiagonal"):
        select = "a" if name == "tridiagonal" else "i"
        diagonals = a.diagonal().real, a.diagonal(1).real
        return linalg.eigh_tridiagonal(*diagonals, select=select, select_range=(0, len(a) - 1))
    # For a part of the spectrum LAPACK uses inverse iteration, as it does for this range.
    everything = (-np.inf, np.inf) if name == "evx" else None
    return linalg.eigh(a, lower=routine >= 0, driver=name, subset_by_value=everything)


def _rotated(d: Matrix, vectors: Matrix) -> Matrix:
    return vectors.adjoint() @ (d.hermitian() @ vectors)


def _eigh_pushforward(d: Matrix, values: Matrix, vectors: Matrix, a: Matrix) -> list[Matrix]:
    clusters, rotated = Clusters.of_sorted(values.real), _rotated(d, vectors)
    turning = rotated.weighted(lambda i, j: clusters.over_gaps(values.real, i, j))
    return [Matrix.of(rotated.diagonal().real), vectors @ turning]


def _eigh_pullback(
    d_values: Matrix | None, d_vectors: Matrix | None, values: Matrix, vectors: Matrix, a: Matrix
) -> Matrix:
    if d_vectors is None:
        assert d_values is not None
        return (vectors * d_values) @ vectors.adjoint()
    clusters, rows = Clusters.of_sorted(values.real), vectors.adjoint()
    middle = (rows @ d_vectors).weighted(lambda i, j: clusters.over_gaps(values.real, i, j))
    if d_values:
        middle += middle.identity(middle.rows) * d_values
    return vectors @ (middle.hermitian() @ rows)


def _with_vectors(a: Matrix) -> list[Matrix]:
    values, *vectors = results_of("complex_eigh" if a.is_complex else "eigh", *a.parts)
    return [Matrix.of(values), Matrix.of(*vectors), a]


def _eigh_tests(used: Sequence[int], values: Matrix, vectors: Matrix) -> tuple[Term, Term]:
    clusters = Clusters.of_sorted(values.real)
    is_repeated = holds_for_any(values.rows, lambda k: clusters.are_twins(k, call("max", k - 1, 0)))
    return is_repeated, values.rows > 0 if vectors.is_complex else is_repeated


def _eigh_other(values: Matrix, vectors: Matrix) -> list[Matrix]:
    mixed = vectors @ Clusters.of_sorted(values.real).reflection()
    return [mixed * phases(values.real, values.rows) if vectors.is_complex else mixed]


def _eigh_turn(d: Matrix, values: Matrix, vectors: Matrix) -> list[Matrix]:
    return [vectors @ _rotated(d, vectors).weighted(Clusters.of_sorted(values.real).over_splits)]


_EIGH_CHOICE = Choice(
    (1,),
    _eigh_tests,
    _eigh_other,
    0,
    lambda values, vectors: Clusters.of_sorted(values.real).split(),
    _eigh_turn,
)

# General matrices
#
# As in LAPACK, each vector has length 1, and its largest element is real.


def _eig_clusters(values: Matrix) -> Clusters:
    size = values.rows
    least = resolution(values.real) ** 2 * total(size, values.squared_size)
    gaps = _gaps(values)

    def first_twin(j: Term) -> Term:
        places = grid([size], lambda i: where(gaps.squared_size(i, j) > least, j, i))
        return Term(size.builder, size.builder.sweep("min", places.atom))

    return Clusters(grid([size], first_twin), values.real)


def _gaps(values: Matrix) -> Matrix:
    return values.each(lambda x: grid([values.rows] * 2, lambda i, j: x[j] - x[i]))


def _in_basis(d: Matrix, vectors: Matrix) -> Matrix:
    """Return vectors^-1 d vectors, and check that the vectors are a basis."""
    size = vectors.rows
    inverse = vectors.solve(vectors.identity(size))
    most = float(np.finfo(vectors.real.dtype).eps ** -0.8)

    def is_lost(i: Term) -> Term:
        return call("logical_not", total(size, lambda j: inverse.squared_size(i, j)) < most)

    is_finite = total(size, lambda i: vectors.squared_size(i, i)) < np.inf
    message = "these eigenvalues have no slopes, since the matrix lacks independent eigenvectors"
    forbid(call("logical_and", is_finite, holds_for_any(size, is_lost)), message)
    return inverse @ (d @ vectors)


def _eig_pushforward(d: Matrix, values: Matrix, vectors: Matrix, a: Matrix) -> list[Matrix]:
    clusters, gaps, size = _eig_clusters(values), _gaps(values), values.rows
    rotated = _in_basis(d, vectors)

    def over_square(i: Term, j: Term) -> Term:
        shares = clusters.share(i, j)
        return where(shares, 0, 1 / where(shares, 1, gaps.squared_size(i, j)))

    moved = vectors @ (rotated * gaps.conjugate().weighted(over_square))
    along = (vectors.conjugate() * moved).real
    stretch = grid([size], lambda j: total(size, lambda i: along[i, j]))

    def phase(j: Term) -> Term:
        real, imaginary = vectors.parts
        sizes = grid(
            [size], lambda i: where(call("equal", imaginary[i, j], 0), call("abs", real[i, j]), 0)
        )
        top = Term(size.builder, size.builder.sweep("argmax", sizes.atom))
        return scale(moved.imaginary[top, j], 1 / real[top, j])

    return [rotated.diagonal(), moved - vectors * Matrix.of(stretch, grid([size], phase))]


def _eig_other(values: Matrix, vectors: Matrix) -> list[Matrix]:
    twins, like = _eig_clusters(values).are_twins, values.real
    mixing = grid([values.rows] * 2, lambda i, j: where(twins(i, j), noise(like, i, j) / 3, 0))
    return [vectors + vectors @ Matrix.of(mixing)]


def _eig_turn(d: Matrix, values: Matrix, vectors: Matrix) -> list[Matrix]:
    return [vectors @ _in_basis(d, vectors).weighted(_eig_clusters(values).over_splits)]


_EIG_CHOICE = Choice(
    (1,),
    lambda used, values, vectors: (_eig_clusters(values).has_twins(),) * 2,
    _eig_other,
    0,
    lambda values, vectors: _eig_clusters(values).split(),
    _eig_turn,
)

TABLE = [
    *records(
        "eigvalsh",
        "a: number[n, n] -> eigenvalues: real[n]",
        lambda np, a: np.linalg.eigvalsh(_hermitian(a)),
        lambda d, values, a: _eigh_pushforward(d, *_with_vectors(a))[:1],
        jax=lambda jax, a: jax.numpy.linalg.eigvalsh(a),
        fuller="eigh",
        native=Own("eigvalsh"),
    ),
    *records(
        "eigh",
        "a: number[n, n] -> eigenvalues: real[n], eigenvectors: number[n, n]",
        lambda np, a: np.linalg.eigh(_hermitian(a)),
        _eigh_pushforward,
        jax=lambda jax, a: jax.numpy.linalg.eigh(a),
        native=Own("eigh"),
        pullback=_eigh_pullback,
        choice=_EIGH_CHOICE,
    ),
    *records(
        "eigh_by",
        "a: number[n, n], routine: i64 -> eigenvalues: real[n], eigenvectors: number[n, n]",
        lambda np, a, routine: on_each(_by_routine, 2, _hermitian(a), routine),
        _eigh_pushforward,
        pullback=_eigh_pullback,
        choice=_EIGH_CHOICE,
    ),
    *records(
        "eig",
        "a: number[n, n] -> eigenvalues: complex[n], eigenvectors: complex[n, n]",
        lambda np, a: np.linalg.eig(a),
        _eig_pushforward,
        jax=lambda jax, a: jax.numpy.linalg.eig(a),
        choice=_EIG_CHOICE,
        narrow=lambda a: scipy_linalg().eig(a),
    ),
]
