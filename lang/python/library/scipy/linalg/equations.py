"""Models of SciPy's functions of matrices, and of its solvers for equations with a structure."""

from __future__ import annotations

from typing import Any

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.library.matrices import for_scipy
from chad.lang.python.library.numpy.linalg import embedding, stacks
from chad.lang.python.library.numpy.linalg.embedding import embedded, extracted
from chad.lang.python.library.numpy.linalg.stacks import adjoint, applied, decomposable, is_spoiled
from chad.lang.python.library.stand_ins.complex import is_complex
from chad.lang.python.values.objects import Builtin
from chad.lang.python.values.registry import for_any, written

# Functions of matrices

_is_in_loop: Any = Builtin("is_in_loop", lambda state: bool(state.store.loops))


def _operand(A: Any) -> Any:
    A = for_scipy(A, False)
    if A.ndim < 2:  # the versions of SciPy differ
        raise NotImplementedError("this function takes a matrix, or a stack of them")
    return decomposable(stacks.square_matrices(A))


@for_any("scipy.linalg.expm")
def _expm(A: Any) -> Any:
    A = _operand(A)
    return extracted(applied("expm", embedded(A)), A) if is_complex(A) else applied("expm", A)


def _real_if_possible(name: Any, A: Any) -> Any:
    """Apply a function that gives a complex matrix for some real ones."""
    found = applied(name, stacks.as_complex(A))
    if is_complex(A):
        return found
    if intrinsics.holds_anywhere(found.imag != 0):
        if _is_in_loop():  # which would have to be unrolled, for the type to differ between steps
            raise NotImplementedError("in a loop, a complex result needs `A.astype(complex)`")
        return found
    return found.real


@for_any("scipy.linalg.sqrtm")
def _sqrtm(A: Any) -> Any:
    return _real_if_possible("sqrtm", _operand(A))


@for_any("scipy.linalg.logm")
def _logm(A: Any) -> Any:
    A = _operand(A)
    if A.size == 0 or A.real.dtype != np.float64:  # the dtype then depends on SciPy's route
        raise NotImplementedError("`logm` takes a matrix of 64-bit floats, which must not be empty")
    return _real_if_possible("logm", A)


# Banded and Toeplitz matrices


def _system(matrix: Any, rank: int, b: Any, check_finite: bool) -> Any:
    """Check an array that describes a matrix, and the right side. Return both in one precision."""
    matrix, b = for_scipy(matrix, check_finite), for_scipy(b, check_finite)
    if matrix.ndim < rank or b.ndim == 0:
        raise NotImplementedError("this matrix or its right side has too few axes")
    if matrix.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise ValueError("the sizes of the matrix and of the right side differ")
    kind = stacks.precision(matrix, b)
    return stacks.in_precision(matrix, kind), stacks.in_precision(b, kind)


def _solution(x: Any, matrix: Any, b: Any, problem: str) -> Any:
    if is_spoiled(x):
        if is_spoiled(matrix) or is_spoiled(b) or matrix.shape[-1] == 1:
            raise NotImplementedError("this system has no finite solution")
        raise np.linalg.LinAlgError(problem)
    return x


def _embedded_bands(ab: Any) -> Any:
    """Return the bands of the real embedding. Each side has twice as many, and one more."""
    ab = stacks.as_complex(ab)
    width, size = ab.shape[-2:]
    found = np.zeros((*ab.shape[:-2], 2 * width + 1, 2 * size), ab.real.dtype)
    found[..., 1::2, ::2], found[..., 2::2, ::2] = ab.real, ab.imag
    found[..., 1::2, 1::2], found[..., :-1:2, 1::2] = ab.real, -ab.imag
    return found


@for_any("scipy.linalg.solve_banded")
def _solve_banded(l_and_u: Any, ab: Any, b: Any, *, check_finite: bool = True) -> Any:
    below, over = l_and_u
    below, over = intrinsics.constant_if_possible(below), intrinsics.constant_if_possible(over)
    if np.size(b) > 0 and np.shape(ab)[-1] == 1 and np.asarray(ab).dtype != np.asarray(b).dtype:
        raise NotImplementedError("for a matrix of one row, both arrays must have one dtype")
    ab, b = _system(ab, 2, b, check_finite)
    if below + over + 1 != ab.shape[-2] or below < 0 or over < 0:
        raise ValueError("the numbers of bands do not match the rows of `ab`")
    if is_complex(ab) or is_complex(b):
        bands = _embedded_bands(ab)
        x = embedding.by_rows(lambda rows: applied("solve_banded", bands, 2 * below + 1, rows), b)
    elif below == 1 and over == 1:
        lower, upper = np.roll(ab[..., 2, :], 1, -1), np.roll(ab[..., 0, :], -1, -1)
        x = applied("solve_tridiagonal", lower, ab[..., 1, :], upper, b)
    else:
        x = applied("solve_banded", ab, below, b)
    return _solution(x, ab, b, "this matrix is singular")


@written("scipy.linalg.solveh_banded")
def _solveh_banded(ab: Any, b: Any, *, lower: bool = False, check_finite: bool = True) -> Any:
    ab, b = _system(ab, 2, b, check_finite)
    width, size = ab.shape[-2:]
    if width == 0 or (size == 1 and width == 2):  # SciPy trips over these
        raise NotImplementedError("this banded matrix is too small")
    steps = np.arange(width)[:, None]
    bands = (
        ab if lower else ab[..., width - 1 - steps, np.minimum(np.arange(size) + steps, size - 1)]
    )
    x = applied("solve_positive_banded", bands, b)
    return _solution(x, ab, b, "this matrix is not positive definite")


@written("scipy.linalg.solve_toeplitz")
def _solve_toeplitz(c_or_cr: Any, b: Any, check_finite: bool = True) -> Any:
    column, row = c_or_cr if isinstance(c_or_cr, tuple) else (c_or_cr, c_or_cr)
    column, row = _system(column, 1, b, check_finite)[0], _system(row, 1, b, check_finite)[0]
    b = for_scipy(b, False).astype(float)
    x = applied("solve_toeplitz", column.astype(float), row.astype(float), b)
    return _solution(x, column + row, b, "a leading minor of this matrix is singular")


# Equations for matrices


@for_any("scipy.linalg.solve_sylvester")
def _solve_sylvester(a: Any, b: Any, q: Any) -> Any:
    a = stacks.square_matrices(for_scipy(a, True), ValueError)
    b = stacks.square_matrices(for_scipy(b, True), ValueError)
    q = decomposable(stacks.matrices(for_scipy(q, False), NotImplementedError))
    if q.shape[-2] != a.shape[-1] or q.shape[-1] != b.shape[-1]:
        raise ValueError("`q` must have as many rows as `a`, and as many columns as `b`")
    kind = stacks.precision(a, b, q)
    a, b, q = [stacks.in_precision(each, kind) for each in (a, b, q)]
    if is_complex(a) or is_complex(b) or is_complex(q):
        return extracted(applied("solve_sylvester", embedded(a), embedded(b), embedded(q)), q)
    return applied("solve_sylvester", a, b, q)


@for_any("scipy.linalg.solve_continuous_lyapunov")
def _continuous_lyapunov(a: Any, q: Any) -> Any:
    a, q = np.atleast_2d(for_scipy(a, True)), np.atleast_2d(for_scipy(q, True))
    return _solve_sylvester(a, adjoint(a), q)


@for_any("scipy.linalg.solve_discrete_lyapunov")
def _discrete_lyapunov(a: Any, q: Any, method: Any = None) -> Any:
    a, q = for_scipy(a, True), for_scipy(q, True)
    if a.ndim != 2 or a.shape != q.shape or a.shape[0] != a.shape[1]:
        raise NotImplementedError("this function takes two square matrices of one size")
    if method is not None and method.lower() not in ("direct", "bilinear"):
        raise ValueError("`method` must be 'direct' or 'bilinear'")
    a, q = stacks.in_precision(a, float), stacks.in_precision(q, float)
    is_direct = len(a) < 10 if method is None else method.lower() == "direct"
    # Back ends may compute both sides of a branch, so the route that is not taken gets no rows.
    small, large = len(a) * int(is_direct), len(a) * int(not is_direct)
    first = _by_kronecker(a[:small, :small], q[:small, :small])
    second = _by_cayley(a[:large, :large], q[:large, :large])
    return np.concatenate([first.ravel(), second.ravel()]).reshape(q.shape)


def _by_kronecker(a: Any, q: Any) -> Any:
    return np.linalg.solve(np.eye(a.size) - np.kron(a, a.conj()), q.ravel())


def _by_cayley(a: Any, q: Any) -> Any:
    """Map the unit disc to the left half plane, which makes the equation a continuous one."""
    inverse = np.linalg.inv(a + np.eye(len(a)))
    return _continuous_lyapunov(np.eye(len(a)) - 2 * inverse, -2 * inverse @ q @ adjoint(inverse))
