"""Solve with complex matrices by means of real ones, in which a + bi is [[a, -b], [b, a]].

Each function takes real matrices too. This is NumPy code that chad compiles.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from chad.lang.python.library import intrinsics, matrices
from chad.lang.python.library.numpy.linalg.stacks import applied, as_complex, hermitian
from chad.lang.python.library.stand_ins.complex import complex_of, is_complex


def interleaved(b: Any) -> Any:
    """Return a real matrix that has two rows for each row of a complex one."""
    b = as_complex(b)
    return np.stack([b.real, b.imag], -2).reshape(*b.shape[:-2], 2 * b.shape[-2], b.shape[-1])


def embedded(a: Any) -> Any:
    a = as_complex(a)
    pairs = np.stack([interleaved(a), interleaved(complex_of(-a.imag, a.real))], -1)
    return pairs.reshape(*a.shape[:-2], 2 * a.shape[-2], 2 * a.shape[-1])


def extracted(x: Any, like: Any) -> Any:
    """Undo `embedded`. The last two axes of the result are those of `like`."""
    blocks = x.reshape(*x.shape[:-2], like.shape[-2], 2, like.shape[-1], 2)
    real, imag = (
        blocks[..., 0, :, 0] + blocks[..., 1, :, 1],
        blocks[..., 1, :, 0] - blocks[..., 0, :, 1],
    )
    return complex_of(real / 2, imag / 2)


def by_rows(solve: Any, b: Any) -> Any:
    """Apply a function of an interleaved right side to a complex one, which may be a vector."""
    columns = b[:, None] if b.ndim == 1 else b
    x = solve(interleaved(columns))
    pairs = x.reshape(*x.shape[:-2], columns.shape[-2], 2, columns.shape[-1])
    found = complex_of(pairs[..., 0, :], pairs[..., 1, :])
    return found[..., 0] if b.ndim == 1 else found


def with_real_solver(solve: Any, a: Any, b: Any) -> Any:
    """Solve a system by a function that takes only real ones."""
    if not (is_complex(a) or is_complex(b)):
        return solve(a, b)
    return by_rows(lambda rows: solve(embedded(a), rows), b)


def solved(a: Any, b: Any) -> Any:
    return with_real_solver(matrices.solved, a, b)


def triangular(a: Any, b: Any, lower: Any) -> Any:
    """Solve with one triangle of a matrix, or of each matrix in a stack."""
    if is_complex(a):  # the embedding is a triangle only if the diagonal is real
        at, diagonal = np.arange(a.shape[-1]), np.diagonal(a, 0, -2, -1)
        is_read = at[:, None] > at if lower else at[:, None] < at
        a = np.where(is_read, a / diagonal[..., None], (at[:, None] == at).astype(a.real.dtype))
        b = b / (diagonal if b.ndim == 1 else diagonal[..., None])
    if lower:
        return with_real_solver(lambda x, y: applied("solve_lower", x, y), a, b)
    return with_real_solver(lambda x, y: applied("solve_upper", x, y), a, b)


def lower_factor(a: Any, lower: Any) -> Any:
    """Return the lower Cholesky factor of each matrix, reading only one triangle of it."""
    if is_complex(a):
        factor = intrinsics.each_matrix(matrices.lower_factor, embedded(hermitian(a, lower)))
        return hermitian_triangle(extracted(factor, a))
    return intrinsics.each_matrix(lambda each: matrices.lower_factor(each, lower), a)


def hermitian_triangle(factor: Any) -> Any:
    """Clear what rounding has left in the imaginary part of a factor's diagonal."""
    return complex_of(factor.real, np.tril(factor.imag, -1))


def pivots(a: Any) -> Any:
    """Return numbers whose product is the determinant of a complex matrix."""
    both, swaps, _ = applied("lu", a)
    diagonal = np.diagonal(both, 0, -2, -1)
    return np.where(swaps == np.arange(a.shape[-1]), diagonal, -diagonal)
