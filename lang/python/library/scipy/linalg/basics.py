"""Models of the solves, the determinant and the norm in `scipy.linalg`."""

from __future__ import annotations

import math
from typing import Any, Literal

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.library.determinants import determinant, on_each
from chad.lang.python.library.matrices import for_scipy, inverse, square
from chad.lang.python.library.numpy.linalg import stacks
from chad.lang.python.library.numpy.linalg.embedding import lower_factor, solved, triangular
from chad.lang.python.library.numpy.linalg.stacks import adjoint, hermitian
from chad.lang.python.library.stand_ins.complex import is_complex
from chad.lang.python.values.registry import for_any

_Structure = Literal[
    "gen", "general", "pos", "positive definite", "sym", "symmetric", "her", "hermitian",
    "diagonal", "tridiagonal", "banded", "upper triangular", "lower triangular", None,
]  # fmt: skip


def _one_matrix(a: Any, check_finite: bool) -> Any:
    """Return an argument as one square matrix of floats."""
    a = for_scipy(a, check_finite)
    if a.ndim != 2:
        raise NotImplementedError("this function takes one matrix; for a stack, use `np.linalg`")
    return square(a)


def right_side(b: Any, check_finite: bool) -> Any:
    """Return the right side of a linear system as a vector or a matrix of floats."""
    b = for_scipy(b, check_finite)
    if b.ndim not in (1, 2):
        raise NotImplementedError(
            "the right side must be a vector or a matrix; use `np.linalg.solve`"
        )
    return b


@for_any("scipy.linalg.inv")
def _inv(a: Any, *, check_finite: bool = True) -> Any:
    a = square(for_scipy(a, check_finite))
    return np.linalg.inv(a) if is_complex(a) else intrinsics.each_matrix(inverse, a)


@for_any("scipy.linalg.solve")
def _solve(
    a: Any, b: Any, lower: bool = False, *, check_finite: bool = True, assume_a: _Structure = None
) -> Any:
    a, b = _one_matrix(a, check_finite), right_side(b, check_finite)
    if len(a) == 1 and len(b) != 1:
        raise NotImplementedError("this right side does not fit a matrix of one row; divide by it")
    a = stacks.in_precision(a, stacks.precision(a, b))
    if assume_a in (None, "gen", "general"):
        return solved(a, b)
    if assume_a in ("sym", "symmetric"):
        at = np.arange(len(a))
        return solved(np.where(at[:, None] >= at if lower else at[:, None] <= at, a, a.T), b)
    if assume_a in ("her", "hermitian"):
        return solved(hermitian(a, lower), b)
    if assume_a not in ("pos", "positive definite"):
        raise NotImplementedError("this `assume_a` is not supported; leave it out")
    if len(a) == 1:  # SciPy just divides
        return solved(a, b)
    return _by_factor(lower_factor(a, lower), b)


@for_any("scipy.linalg.solve_triangular")
def _solve_triangular(
    a: Any,
    b: Any,
    trans: Any = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    *,
    check_finite: bool = True,
) -> Any:
    a, b = _one_matrix(a, check_finite), right_side(b, check_finite)
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise NotImplementedError("`trans` must be 0, 1, 2, 'N', 'T' or 'C'")
    if unit_diagonal:
        a = np.where(np.eye(len(a), dtype=bool), np.ones((), a.real.dtype), a)
    if intrinsics.holds_anywhere(np.diagonal(a) == 0) and b.size:
        raise np.linalg.LinAlgError("this triangular matrix is singular: its diagonal has a zero")
    if trans not in (0, "N"):
        a, lower = a.T if trans in (1, "T") else adjoint(a), not lower
    return triangular(a, b, lower)


def _by_factor(factor: Any, b: Any) -> Any:
    """Solve a system, given the lower Cholesky factor of its matrix."""
    return triangular(adjoint(factor), triangular(factor, b, True), False)


@for_any("scipy.linalg.cholesky")
def _cholesky(a: Any, lower: bool = False, *, check_finite: bool = True) -> Any:
    factor = lower_factor(_one_matrix(a, check_finite), lower)
    return factor if lower else adjoint(factor)


@for_any("scipy.linalg.cho_factor")
def _cho_factor(a: Any, lower: bool = False, *, check_finite: bool = True) -> Any:
    """Return the factor in one triangle. As in SciPy, the other keeps the elements of `a`."""
    factor = _cholesky(a, lower, check_finite=check_finite)
    below = np.arange(len(factor))[:, None] >= np.arange(len(factor))
    return np.where(below if lower else below.T, factor, a), lower


@for_any("scipy.linalg.cho_solve")
def _cho_solve(c_and_lower: Any, b: Any, *, check_finite: bool = True) -> Any:
    c, lower = c_and_lower
    c, b = _one_matrix(c, check_finite), right_side(b, check_finite)
    return _by_factor(c if lower else adjoint(c), b)


@for_any("scipy.linalg.norm")
def _norm(
    a: Any, ord: Any = None, axis: Any = None, keepdims: bool = False, check_finite: bool = True
) -> Any:
    """Follow SciPy's use of BLAS for floats, which avoids overflow and returns a Python float."""
    a = np.asarray(a)
    if check_finite and intrinsics.holds_anywhere(~np.isfinite(a)):
        raise ValueError("this array must not contain infinities or NaN")
    if is_complex(a) and a.ndim == 1 and axis is None and not keepdims and ord in (None, 2):
        a = np.concatenate([a.real, a.imag])
    if a.dtype.kind != "f" or axis is not None or keepdims or intrinsics.is_known_empty(a):
        return np.linalg.norm(a, ord, axis, keepdims)
    if a.ndim == 1 and ord in (None, 2):
        x = a.astype(float)
        largest = np.max(np.abs(np.append(x, 0.0)))
        unit = 2.0**600 if largest > 2.0**400 else 2.0**-600 if largest < 2.0**-400 else 1.0
        return float((unit * np.linalg.norm(x / unit)).astype(a.dtype))
    found = np.linalg.norm(a, ord)
    return float(found) if a.ndim == 2 and ord in (1, math.inf) else found


@for_any("scipy.linalg.det")
def _det(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    a = stacks.square_matrices(a, ValueError)
    if check_finite and not np.all(np.isfinite(a)):
        raise ValueError("the matrix must not contain infinities or NaN")
    if is_complex(a):
        return np.linalg.det(stacks.in_precision(a, float))
    return on_each(determinant, a.astype(float))
