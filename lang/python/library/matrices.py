"""The checks and the solvers that the models of `numpy.linalg` and `scipy.linalg` share.

The IR's matrix operations never fail: they give NaN or infinities. NumPy and SciPy raise instead,
so each solver here inspects its result, which costs little compared with computing it.

This is NumPy code that chad compiles. See Note [Written functions].
"""

from __future__ import annotations

from typing import Any

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.library.fourier import as_input


def square(a: Any) -> Any:
    """Return the argument as an array, which must be a square matrix or a stack of them."""
    a = np.asarray(a)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError("this function needs a square matrix")
    return a


def for_scipy(a: Any, check_finite: bool) -> Any:
    """Return an argument as floats or complex numbers. With `check_finite`, they must be finite."""
    a = np.asarray(a)
    if a.dtype == np.bool_:
        raise NotImplementedError(
            "this function takes no bools; convert them with `.astype(float)`"
        )
    if check_finite and intrinsics.holds_anywhere(~np.isfinite(a)):
        raise ValueError("this array must not contain infinities or NaN")
    return as_input(a)


def in_float64(function: Any, *stacks: Any) -> Any:
    """Apply a function to each matrix in float64, and only then round, as NumPy does."""
    kind = intrinsics.common_dtype(*[intrinsics.floats(each) for each in stacks])
    return intrinsics.each_matrix(function, *[each.astype(float) for each in stacks]).astype(kind)


def mirrored(a: Any, lower: bool) -> Any:
    """Return the symmetric matrix that has the lower or the upper triangle of `a`.

    LAPACK reads only that triangle.
    """
    a = a if lower else a.T
    return np.where(np.arange(len(a))[:, None] >= np.arange(len(a)), a, a.T)


def solved(a: Any, b: Any) -> Any:
    """Solve `a @ x = b`, and raise if `a` is singular.

    As in LAPACK, only a pivot of exactly zero is an error. Overflow, or a NaN in the input, is not.
    Finding such a pivot takes another factorisation, so a large matrix is checked only if the
    solution is suspiciously large.
    """
    x = intrinsics.solve(a, b)
    growth = np.sum(np.abs(x)) * np.sum(np.abs(a))
    is_modest = 100 * np.finfo(x.dtype).eps * growth < np.sum(np.abs(b))
    # Small matrices are always checked: a branch on their values would prevent vectorising.
    if (len(a) <= 16 or not is_modest) and intrinsics.det_sign(a) == 0:
        raise np.linalg.LinAlgError("this matrix is singular")
    return x


def inverse(a: Any) -> Any:
    """Return the inverse of one matrix, and raise if it is singular."""
    return solved(a, np.eye(len(a), dtype=a.dtype))


def lower_factor(a: Any, lower: bool = True) -> Any:
    """Return the lower Cholesky factor, reading only the lower or the upper triangle of `a`.

    Raise if the matrix is not positive definite. As in LAPACK, a NaN in the input is no error.
    """
    whole = mirrored(a, lower)
    factor = intrinsics.cholesky(whole)
    has_failed = intrinsics.holds_anywhere(np.isnan(np.diagonal(factor)))
    if has_failed and not intrinsics.holds_anywhere(np.isnan(whole)):
        raise np.linalg.LinAlgError("this matrix is not positive definite")
    return factor
