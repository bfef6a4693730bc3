"""Linear algebra, with the errors that NumPy and SciPy raise. See Note [Written functions].

The IR's operations never fail: they give NaN or infinities. So each function here looks at its
result, which costs little beside computing it.
"""

from __future__ import annotations

import math
from typing import Any, Literal

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.values.registry import written

_Structure = Literal[
    "gen", "general", "pos", "positive definite", "sym", "symmetric", "her", "hermitian",
    "diagonal", "tridiagonal", "banded", "upper triangular", "lower triangular", None,
]  # fmt: skip


def square(a: Any) -> Any:
    """Return the argument as an array, which must be a square matrix or a stack of them."""
    a = np.asarray(a)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError("this needs a square matrix")
    return a


def for_scipy(a: Any, check_finite: bool) -> Any:
    """Return an argument of a function of SciPy's as floats, after the check that SciPy makes."""
    a = np.asarray(a)
    if a.dtype == np.bool_:
        raise NotImplementedError("this takes no bools; convert them with `.astype(float)`")
    if check_finite and intrinsics.holds_anywhere(~np.isfinite(a)):
        raise ValueError("this array must not contain infinities or NaN")
    return intrinsics.floats(a)


def _one_matrix(a: Any, check_finite: bool) -> Any:
    a = for_scipy(a, check_finite)
    if a.ndim != 2:
        raise NotImplementedError("this takes one matrix; for a stack, use `np.linalg`")
    return square(a)


def _right_side(b: Any, check_finite: bool) -> Any:
    b = for_scipy(b, check_finite)
    if b.ndim not in (1, 2):
        raise NotImplementedError("this solves for a vector or a matrix; use `np.linalg.solve`")
    return b


def _in_float64(function: Any, *stacks: Any) -> Any:
    """Apply a function to each matrix. NumPy computes in float64, and only then rounds."""
    kind = intrinsics.common_dtype(*[intrinsics.floats(each) for each in stacks])
    return intrinsics.each_matrix(function, *[each.astype(float) for each in stacks]).astype(kind)


def _mirrored(a: Any, lower: bool) -> Any:
    """Return the symmetric matrix with that triangle of `a`, which is all that LAPACK reads."""
    a = a if lower else a.T
    return np.where(np.arange(len(a))[:, None] >= np.arange(len(a)), a, a.T)


# Solving


def _solved(a: Any, b: Any) -> Any:
    """Only a pivot of exactly zero is an error, and not overflow or a NaN in the input.

    To find one takes another factorisation, so we look only if the solution is suspiciously large.
    """
    x = intrinsics.solve(a, b)
    growth = np.sum(np.abs(x)) * np.sum(np.abs(a))
    is_modest = 100 * np.finfo(x.dtype).eps * growth < np.sum(np.abs(b))
    # Small matrices are solved side by side, which a branch on their values would prevent.
    if (len(a) <= 16 or not is_modest) and intrinsics.det_sign(a) == 0:
        raise np.linalg.LinAlgError("this matrix is singular")
    return x


def _inverse(a: Any) -> Any:
    return _solved(a, np.eye(len(a), dtype=a.dtype))


@written("numpy.linalg.solve")
def _solve(a: Any, b: Any) -> Any:
    a, b = square(a), np.asarray(b)
    if b.ndim == 0:
        raise ValueError("`solve` needs a vector or a matrix on the right")
    return _in_float64(_solved, a, b)


@written("numpy.linalg.inv")
def _inv(a: Any) -> Any:
    return _in_float64(_inverse, square(a))


@written("scipy.linalg.inv")
def _scipy_inv(a: Any, *, check_finite: bool = True) -> Any:
    return intrinsics.each_matrix(_inverse, square(for_scipy(a, check_finite)))


@written("scipy.linalg.solve")
def _scipy_solve(
    a: Any, b: Any, lower: bool = False, *, check_finite: bool = True, assume_a: _Structure = None
) -> Any:
    a, b = _one_matrix(a, check_finite), _right_side(b, check_finite)
    if len(a) == 1 and len(b) != 1:
        raise NotImplementedError("this right side does not fit a matrix of one row; divide by it")
    a = a.astype(intrinsics.common_dtype(a, b))
    if assume_a in (None, "gen", "general"):
        return _solved(a, b)
    if assume_a in ("sym", "symmetric", "her", "hermitian"):
        return _solved(_mirrored(a, lower), b)
    if assume_a not in ("pos", "positive definite"):
        raise NotImplementedError("this `assume_a` is not supported; leave it out")
    if len(a) == 1:  # SciPy just divides
        return _solved(a, b)
    return _by_factor(_factor(a, lower), b)


@written("scipy.linalg.solve_triangular")
def _solve_triangular(
    a: Any,
    b: Any,
    trans: Any = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    *,
    check_finite: bool = True,
) -> Any:
    a, b = _one_matrix(a, check_finite), _right_side(b, check_finite)
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError("`trans` must be 0, 1, 2, 'N', 'T' or 'C'")
    if unit_diagonal:
        a = np.where(np.eye(len(a), dtype=bool), 1, a)
    if intrinsics.holds_anywhere(np.diagonal(a) == 0) and b.size:
        raise np.linalg.LinAlgError("this triangular matrix is singular: its diagonal has a zero")
    if trans not in (0, "N"):
        a, lower = a.T, not lower
    return intrinsics.solve_lower(a, b) if lower else intrinsics.solve_upper(a, b)


@written("numpy.linalg.matrix_power")
def _matrix_power(a: Any, n: Any) -> Any:
    a = square(a)
    # The sign decides the type of the result, unless the matrix has floats already.
    n = intrinsics.integer(n, "`n`") if a.dtype.kind == "f" else intrinsics.constant_if_possible(n)
    if n == 0:
        return np.broadcast_to(np.eye(a.shape[-1], dtype=a.dtype), a.shape).copy()
    product = factor = np.linalg.inv(a) if n < 0 else a  # the first power is the array itself
    for _ in range(abs(n) - 1):
        product = product @ factor
    return product


# Cholesky's factor


def _factor(a: Any, lower: bool = True) -> Any:
    """Return the lower factor of the matrix with that triangle. LAPACK lets a NaN pass."""
    whole = _mirrored(a, lower)
    factor = intrinsics.cholesky(whole)
    has_failed = intrinsics.holds_anywhere(np.isnan(np.diagonal(factor)))
    if has_failed and not intrinsics.holds_anywhere(np.isnan(whole)):
        raise np.linalg.LinAlgError("this matrix is not positive definite")
    return factor


def _by_factor(factor: Any, b: Any) -> Any:
    return intrinsics.solve_upper(factor.T, intrinsics.solve_lower(factor, b))


@written("numpy.linalg.cholesky")
def _cholesky(a: Any, /, *, upper: bool = False) -> Any:
    return _in_float64(_factor, square(a).mT).mT if upper else _in_float64(_factor, square(a))


@written("scipy.linalg.cholesky")
def _scipy_cholesky(a: Any, lower: bool = False, *, check_finite: bool = True) -> Any:
    factor = _factor(_one_matrix(a, check_finite), lower)
    return factor if lower else factor.T


@written("scipy.linalg.cho_factor")
def _cho_factor(a: Any, lower: bool = False, *, check_finite: bool = True) -> Any:
    """SciPy leaves the other triangle as it was."""
    factor = _scipy_cholesky(a, lower, check_finite=check_finite)
    below = np.arange(len(factor))[:, None] >= np.arange(len(factor))
    return np.where(below if lower else below.T, factor, a), lower


@written("scipy.linalg.cho_solve")
def _cho_solve(c_and_lower: Any, b: Any, *, check_finite: bool = True) -> Any:
    c, lower = c_and_lower
    c, b = _one_matrix(c, check_finite), _right_side(b, check_finite)
    return _by_factor(c if lower else c.T, b)


# Norms


@written("numpy.linalg.norm")
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = intrinsics.floats(x)
    axes = intrinsics.axes_to_reduce(axis, x.ndim)
    if axis is None and ord is None:
        return np.sqrt(np.sum(x**2, keepdims=keepdims))
    if len(axes) == 1:
        return _vector_norm(x, ord, axes, keepdims)
    if len(axes) != 2:
        raise ValueError("a norm is taken along one axis or two")
    if ord in (None, "fro", "f"):
        return np.sqrt(np.sum(x**2, axes, keepdims=keepdims))
    if ord in (2, -2, "nuc"):
        raise NotImplementedError("the norms of a matrix that need its SVD are not supported")
    if ord not in (1, -1, math.inf, -math.inf):
        raise ValueError("a matrix has no norm of this order")
    sums = np.sum(np.abs(x), axes[0 if abs(ord) == 1 else 1], keepdims=True)
    return _extreme(sums, ord > 0, axes, keepdims)


def _vector_norm(x: Any, ord: Any, axes: Any, keepdims: bool) -> Any:
    if isinstance(ord, str):
        raise ValueError("a vector has no norm of this order")
    if ord is None or ord == 2:
        return np.sqrt(np.sum(x**2, axes, keepdims=keepdims))
    if ord == 0:
        return np.sum((x != 0).astype(x.dtype), axes, keepdims=keepdims)
    if abs(ord) == math.inf:
        return _extreme(np.abs(x), ord > 0, axes, keepdims)
    return np.sum(np.abs(x) ** float(ord), axes, keepdims=keepdims) ** (1 / float(ord))


def _extreme(sizes: Any, largest: bool, axes: Any, keepdims: bool) -> Any:
    if not largest:
        return np.min(sizes, axes, keepdims=keepdims)
    if math.prod([sizes.shape[k] for k in axes]) == 0:  # the versions of NumPy differ
        raise NotImplementedError("this norm of an empty array is not supported")
    return np.max(sizes, axes, keepdims=keepdims)


@written("scipy.linalg.norm")
def _scipy_norm(
    a: Any, ord: Any = None, axis: Any = None, keepdims: bool = False, check_finite: bool = True
) -> Any:
    """For floats SciPy calls BLAS, which keeps the squares in range, and gives a Python float."""
    a = np.asarray(a)
    if check_finite and intrinsics.holds_anywhere(~np.isfinite(a)):
        raise ValueError("this array must not contain infinities or NaN")
    if a.dtype.kind != "f" or axis is not None or keepdims or intrinsics.is_known_empty(a):
        return np.linalg.norm(a, ord, axis, keepdims)
    if a.ndim == 1 and ord in (None, 2):
        x = a.astype(float)
        largest = np.max(np.abs(np.append(x, 0.0)))
        unit = 2.0**600 if largest > 2.0**400 else 2.0**-600 if largest < 2.0**-400 else 1.0
        return float((unit * np.linalg.norm(x / unit)).astype(a.dtype))
    found = np.linalg.norm(a, ord)
    return float(found) if a.ndim == 2 and ord in (1, math.inf) else found
