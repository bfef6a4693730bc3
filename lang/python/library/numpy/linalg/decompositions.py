"""Models of the decompositions in `numpy.linalg`, and of the functions that rest on them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.library.fourier import as_input
from chad.lang.python.library.numpy.linalg import stacks
from chad.lang.python.library.numpy.linalg.stacks import applied, decomposable, square_matrices
from chad.lang.python.library.stand_ins.complex import is_complex
from chad.lang.python.values.registry import for_any


class EighResult(NamedTuple):
    eigenvalues: Any
    eigenvectors: Any


class EigResult(NamedTuple):
    eigenvalues: Any
    eigenvectors: Any


class SVDResult(NamedTuple):
    U: Any
    S: Any
    Vh: Any


class QRResult(NamedTuple):
    Q: Any
    R: Any


def _hermitian(a: Any, UPLO: str) -> Any:
    if UPLO.upper() not in ("L", "U"):
        raise ValueError("`UPLO` must be 'L' or 'U'")
    return decomposable(stacks.hermitian(square_matrices(a), UPLO.upper() == "L"))


@for_any("numpy.linalg.eigvalsh")
def _eigvalsh(a: Any, UPLO: str = "L") -> Any:
    return applied("eigvalsh", _hermitian(a, UPLO))


@for_any("numpy.linalg.eigh")
def _eigh(a: Any, UPLO: str = "L") -> Any:
    a = _hermitian(a, UPLO)
    if UPLO.upper() == "L":
        return EighResult(*applied("eigh", a))
    return EighResult(*applied("eigh_by", a, stacks.routine_number("evd", False)))


def _general(a: Any) -> Any:
    """Return the eigenvalues and the vectors as complex arrays, and whether NumPy's are real."""
    a = square_matrices(a)
    if stacks.is_spoiled(a):
        raise np.linalg.LinAlgError("this array must not contain infinities or NaN")
    values, vectors = applied("eig", a)
    return values, vectors, not is_complex(a) and not intrinsics.holds_anywhere(values.imag != 0)


@for_any("numpy.linalg.eig")
def _eig(a: Any) -> Any:
    values, vectors, are_real = _general(a)
    return EigResult(values.real, vectors.real) if are_real else EigResult(values, vectors)


@for_any("numpy.linalg.eigvals")
def _eigvals(a: Any) -> Any:
    values, _, are_real = _general(a)
    return values.real if are_real else values


def _for_svd(a: Any) -> Any:
    a = stacks.matrices(a)
    if intrinsics.holds_anywhere(np.isnan(a)):
        raise np.linalg.LinAlgError("the SVD of a matrix with a NaN does not converge")
    decomposable(np.where(np.isnan(a), 0, a))
    return a


@for_any("numpy.linalg.svd")
def _svd(
    a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    if not hermitian:
        a = _for_svd(a)
        if not compute_uv:
            return applied("svdvals", a)
        if full_matrices:
            return SVDResult(*applied("svd_full", stacks.with_complete_bases(a)))
        return SVDResult(*applied("svd", a))
    if not compute_uv:
        return np.sort(np.abs(np.linalg.eigvalsh(a)))[..., ::-1]
    values, vectors = np.linalg.eigh(a)
    order = np.argsort(np.abs(values))[..., ::-1]
    values = np.take_along_axis(values, order, -1)
    vectors = np.take_along_axis(vectors, order[..., None, :], -1)
    flipped = np.where(np.signbit(values)[..., None, :], -vectors, vectors)
    return SVDResult(vectors, np.abs(values), stacks.adjoint(flipped))


@for_any("numpy.linalg.svdvals")
def _svdvals(x: Any, /) -> Any:
    return applied("svdvals", _for_svd(x))


@for_any("numpy.linalg.cond")
def _cond(x: Any, p: Any = None) -> Any:
    x = stacks.matrices(x)
    if x.shape[-1] * x.shape[-2] == 0:
        raise np.linalg.LinAlgError("an empty matrix has no condition number")
    if p is None or p == 2 or p == -2:
        values = np.linalg.svdvals(x)
        ratio = values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
        return np.where(np.isnan(ratio), np.inf, ratio)[()]
    is_singular = np.linalg.slogdet(decomposable(square_matrices(x)))[0] == 0
    if p != "fro" and (p == "nuc" or p < 0) and intrinsics.holds_anywhere(is_singular):
        raise NotImplementedError("this condition number of a singular matrix is not supported")
    identity = np.eye(x.shape[-1], dtype=x.real.dtype)
    inverse = np.linalg.inv(np.where(np.asarray(is_singular)[..., None, None], identity, x))
    product = np.linalg.norm(x, p, (-2, -1)) * np.linalg.norm(inverse, p, (-2, -1))
    return np.where(is_singular, np.inf, product)[()]


@for_any("numpy.linalg.matrix_rank")
def _matrix_rank(A: Any, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Any:
    if tol is not None and rtol is not None:
        raise ValueError("`tol` and `rtol` cannot both be given")
    A = as_input(A)
    if A.ndim < 2:
        return int(intrinsics.holds_anywhere(A != 0))
    values = np.linalg.svd(A, compute_uv=False, hermitian=hermitian)
    if tol is not None:
        return np.sum(values > np.asarray(tol)[..., None], -1)
    share = max(A.shape[-2:]) * np.finfo(values.dtype).eps if rtol is None else rtol
    return np.sum(values > stacks.largest(values) * np.asarray(share)[..., None], -1)


@for_any("numpy.linalg.qr")
def _qr(a: Any, mode: str = "reduced") -> Any:
    if mode in ("raw", "full", "f", "economic", "e"):
        raise NotImplementedError("this mode of `qr` is not supported; use 'reduced'")
    if mode not in ("reduced", "complete", "r"):
        raise ValueError("`qr` has no such mode")
    q, r = stacks.qr(decomposable(stacks.matrices(a)), mode == "complete")
    return r if mode == "r" else QRResult(q, r)


@for_any("numpy.linalg.pinv")
def _pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = ...) -> Any:
    if rcond is not None and rtol is not ...:
        raise ValueError("`rcond` and `rtol` cannot both be given")
    if np.ndim(a) >= 2 and np.asarray(a).dtype.kind not in "fc" and np.size(a) == 0:
        raise NotImplementedError("the pseudo-inverse of no integers is not supported")
    a = _hermitian(a, "L") if hermitian else _for_svd(a)
    if rcond is not None:
        return stacks.truncated_inverse(a, rcond)[0]
    if rtol is None:
        return stacks.pseudo_inverse(a, max(a.shape[-2:]) * np.finfo(a.real.dtype).eps)[0]
    return (stacks.pseudo_inverse(a, 1e-15) if rtol is ... else stacks.truncated_inverse(a, rtol))[
        0
    ]


@for_any("numpy.linalg.lstsq")
def _lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    a, b = as_input(a), as_input(b)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise np.linalg.LinAlgError("`lstsq` needs a matrix, and a right side with as many rows")
    kind, (rows, columns) = stacks.precision(a, b), a.shape
    x, residuals, rank, values = stacks.least_squares(
        stacks.in_precision(_for_svd(a), float),
        stacks.in_precision(decomposable(b), float),
        max(rows, columns) * np.finfo(float).eps if rcond is None else rcond,
        rcond is None,
    )
    residuals = np.atleast_1d(residuals).astype(kind)
    count = len(residuals) * int(rank == columns and rows > columns)
    return stacks.in_precision(x, kind), residuals[:count], np.int32(rank), values.astype(kind)
