"""Linear algebra on batches of NumPy matrices. A singular one gives infinities or NaN.

A large matrix goes to LAPACK. Many small ones are eliminated side by side, a column at a time,
since a call for each would cost far more than its arithmetic.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

_SMALL = 12


def _side_by_side(a: Any) -> bool:
    return bool(a.shape[-1] <= _SMALL and math.prod(a.shape[:-2]) >= 2 * a.shape[-1])


def _routine(library: str, name: str, like: Any) -> Any:
    import scipy.linalg  # slow to import, and most programs never need it

    return getattr(getattr(scipy.linalg, library), ("s" if like.itemsize == 4 else "d") + name)


def cholesky(a: Any) -> Any:
    """Return the lower factor of (a + a^T) / 2, or all NaN if that is not positive definite."""
    factor = np.ascontiguousarray(a + a.swapaxes(-1, -2))
    factor *= 0.5
    if _side_by_side(a):
        for k in range(a.shape[-1]):
            factor[..., k:, k] -= np.einsum("...ij,...j", factor[..., k:, :k], factor[..., k, :k])
            factor[..., k:, k] /= np.sqrt(factor[..., k, k, None])
            factor[..., :k, k] = 0
    else:
        routine = _routine("lapack", "potrf", a)
        for at in np.ndindex(a.shape[:-2]):
            # LAPACK sees the transpose, and works in place.
            if routine(factor[at].T, lower=0, overwrite_a=1)[1]:
                factor[at] = np.nan
    factor[np.isnan(factor[..., -1, -1])] = np.nan
    return factor


def lu(a: Any) -> tuple[Any, Any]:
    """Return L and U in one array, and the order of the rows for which a[order] = L U."""
    size = a.shape[-1]
    order = np.broadcast_to(np.arange(size), a.shape[:-1]).copy()
    if not _side_by_side(a):
        routine, both = _routine("lapack", "getrf", a), np.empty(a.shape, a.dtype).swapaxes(-1, -2)
        both[...] = a
        for at in np.ndindex(a.shape[:-2]):
            rows = list(range(size))
            for k, pivot in enumerate(routine(both[at], overwrite_a=1)[1].tolist()):
                rows[k], rows[pivot] = rows[pivot], rows[k]
            order[at] = rows
        return both, order
    both, batch = np.array(a), tuple(np.indices(a.shape[:-2]))
    for k in range(size - 1):
        pivot = (*batch, k + np.abs(both[..., k:, k]).argmax(-1))
        for array in (both, order):
            array[(*batch, k)], array[pivot] = array[pivot], array[(*batch, k)]
        top = both[..., k, k, None]
        both[..., k + 1 :, k] /= np.where(top == 0, 1, top)
        both[..., k + 1 :, k + 1 :] -= both[..., k + 1 :, k, None] * both[..., None, k, k + 1 :]
    return both, order


def lu_logdet(factors: tuple[Any, Any], transposed: bool) -> Any:
    """Return the logarithm of the absolute determinant, which is also that of the transpose."""
    return np.log(np.abs(factors[0].diagonal(0, -2, -1))).sum(-1)


def lu_det_sign(factors: tuple[Any, Any], transposed: bool) -> Any:
    """Return the sign of the determinant: 1, -1, or 0 if a pivot is zero."""
    pivots, order = factors[0].diagonal(0, -2, -1), factors[1]
    inversions = np.triu(order[..., :, None] > order[..., None, :]).sum((-2, -1))
    flips = (pivots < 0).sum(-1) + inversions
    return np.where((pivots == 0).any(-1), 0, 1 - 2 * (flips % 2)).astype(pivots.dtype)[()]


def lu_solve(factors: tuple[Any, Any], b: Any, transposed: bool) -> Any:
    """Solve with the matrix that has these factors, or with its transpose."""
    both, order = factors
    if not transposed:
        half = _triangular(both, _rows(b, order), lower=True, transposed=False, unit=True)
        return _triangular(both, half, lower=False, transposed=False)
    half = _triangular(both, b, lower=False, transposed=True)
    return _rows(_triangular(both, half, lower=True, transposed=True, unit=True), order.argsort(-1))


def solve_triangular(lower: bool, a: Any, b: Any, transposed: bool) -> Any:
    """Solve with the lower or the upper triangle of `a`, or of its transpose."""
    return _triangular(a, b, lower != transposed, transposed)


def _rows(b: Any, order: Any) -> Any:
    return b[(*np.indices(order.shape, sparse=True)[:-1], order)]


def _triangular(a: Any, b: Any, lower: bool, transposed: bool, unit: bool = False) -> Any:
    """Solve with that triangle of `a`, or with its transpose. `unit` puts ones on its diagonal."""
    if transposed:
        a, lower = a.swapaxes(-1, -2), not lower
    x, size = np.array(b, order="C"), a.shape[-1]
    if _side_by_side(a):
        for k in range(size) if lower else reversed(range(size)):
            done = slice(k) if lower else slice(k + 1, size)
            x[..., k, :] -= np.einsum("...j,...jc->...c", a[..., k, done], x[..., done, :])
            x[..., k, :] /= 1 if unit else a[..., k, k, None]
        return x
    by_matrix, by_vector = (_routine("blas", name, a) for name in ("trsm", "trsv"))
    for at in np.ndindex(a.shape[:-2]):
        # BLAS reads by columns. So it gets whichever of a and its transpose lies that way, and
        # solves x^T a^T = b^T in place.
        flip = not a[at].flags.f_contiguous
        matrix, options = a[at].T if flip else a[at], {"lower": lower != flip, "diag": unit}
        if x.shape[-1] == 1:
            by_vector(matrix, x[at][:, 0], trans=flip, overwrite_x=1, **options)
        else:
            by_matrix(1, matrix, x[at].T, side=1, trans_a=not flip, overwrite_b=1, **options)
    return x
