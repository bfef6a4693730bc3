"""Linear algebra, with the errors that NumPy and SciPy raise. See Note [Written functions].

The IR's operations never fail: they give NaN or infinities. So each function here looks at its
result, which costs little beside computing it.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from chad.lang.python.library import intrinsics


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


def in_float64(function: Any, *stacks: Any) -> Any:
    """Apply a function to each matrix. NumPy computes in float64, and only then rounds."""
    kind = intrinsics.common_dtype(*[intrinsics.floats(each) for each in stacks])
    return intrinsics.each_matrix(function, *[each.astype(float) for each in stacks]).astype(kind)


def mirrored(a: Any, lower: bool) -> Any:
    """Return the symmetric matrix with that triangle of `a`, which is all that LAPACK reads."""
    a = a if lower else a.T
    return np.where(np.arange(len(a))[:, None] >= np.arange(len(a)), a, a.T)


def solved(a: Any, b: Any) -> Any:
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


def inverse(a: Any) -> Any:
    return solved(a, np.eye(len(a), dtype=a.dtype))


def lower_factor(a: Any, lower: bool = True) -> Any:
    """Return the lower factor of the matrix with that triangle. LAPACK lets a NaN pass."""
    whole = mirrored(a, lower)
    factor = intrinsics.cholesky(whole)
    has_failed = intrinsics.holds_anywhere(np.isnan(np.diagonal(factor)))
    if has_failed and not intrinsics.holds_anywhere(np.isnan(whole)):
        raise np.linalg.LinAlgError("this matrix is not positive definite")
    return factor
