"""Models of the decompositions in `scipy.linalg`, and of the functions that rest on them."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.library.matrices import for_scipy
from chad.lang.python.library.numpy.linalg import embedding, stacks
from chad.lang.python.library.numpy.linalg.stacks import adjoint, applied, decomposable
from chad.lang.python.library.scipy.linalg.basics import right_side
from chad.lang.python.library.stand_ins.complex import is_complex
from chad.lang.python.values.decisions import Follow
from chad.lang.python.values.objects import Builtin, Object, Poison
from chad.lang.python.values.registry import for_any, written
from chad.lang.python.values.state import ReaderState

_Driver = Literal["ev", "evd", "evr", "evx", "gv", "gvd", "gvx", None]


def _finite(a: Any, is_checked: bool) -> Any:
    return a if is_checked else decomposable(a)


def _matrices(a: Any, check_finite: bool) -> Any:
    return _finite(stacks.matrices(for_scipy(a, check_finite), ValueError), check_finite)


def _square(a: Any, check_finite: bool) -> Any:
    return stacks.square_matrices(for_scipy(a, check_finite), ValueError)


def _several(a: Any, *results: Any) -> Any:
    """For a stack of matrices SciPy gives a list, and not a tuple."""
    return list(results) if np.ndim(a) > 2 else results


def _decomposed(name: Any, a: Any) -> Any:
    """Unlike NumPy, SciPy works in 32 bits if it gets them, which can change signs and order."""
    return applied(name + "_narrow" if a.real.dtype == np.float32 else name, a)


# Eigenvalues


def _chosen(values: Any, by_index: Any, by_value: Any) -> Any:
    """Return the index that takes a part of the spectrum."""
    if by_index is not None:
        low, high = by_index
        if not 0 <= int(low) <= int(high) < values.shape[-1]:
            raise ValueError("the indices of the eigenvalues are out of order, or out of bounds")
        return slice(int(low), int(high) + 1)
    low, high = by_value
    if not low < high:
        raise ValueError("the bounds on the eigenvalues are out of order")
    if values.ndim > 1:
        raise NotImplementedError("a range of eigenvalues needs one matrix, and not a stack")
    return (low < values) & (values <= high)


def _spectrum(a: Any, routine: Any, by_index: Any, by_value: Any) -> Any:
    """Return a part of the eigenvalues. With a `routine`, return their vectors too."""
    if routine is None:
        values, vectors = applied("eigvalsh", a), None
    else:
        values, vectors = applied("eigh_by", a, routine)
    if by_index is None and by_value is None:
        return values, vectors
    part = _chosen(values, by_index, by_value)
    return values[..., part], None if vectors is None else vectors[..., part]


def _routine(driver: Any, lower: Any, size: Any, by_index: Any, by_value: Any) -> Any:
    """Find the routine whose signs a driver's vectors have. Those of a part have their own."""
    name = "e" + driver[1:]
    of_all = stacks.routine_number("ev" if name == "evx" else name, lower)
    of_part = stacks.routine_number("evx", lower)
    if by_index is None:
        return of_all if by_value is None else of_part
    return of_all if int(by_index[1]) - int(by_index[0]) + 1 == size else of_part


@for_any("scipy.linalg.eigh")
def _eigh(
    a: Any,
    b: Any = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    type: Any = 1,
    check_finite: bool = True,
    subset_by_index: Any = None,
    subset_by_value: Any = None,
    driver: _Driver = None,
) -> Any:
    a = _finite(stacks.hermitian(_square(a, check_finite), lower), check_finite)
    is_part = subset_by_index is not None or subset_by_value is not None
    if subset_by_index is not None and subset_by_value is not None:
        raise ValueError("a part of the spectrum is chosen by index or by value, and not both")
    if driver is None:
        driver = "evr" if b is None else "gvx" if is_part else "gvd"
    if driver.startswith("g") == (b is None) or (is_part and driver[2:] not in ("r", "x")):
        raise ValueError("this `driver` does not solve this kind of problem")
    if b is not None:
        b = _square(b, check_finite)
        if b.shape[-1] != a.shape[-1] or type not in (1, 2, 3):
            raise ValueError("`b` must have the shape of `a`, and `type` must be 1, 2 or 3")
        b = stacks.in_precision(_finite(b, check_finite), stacks.precision(a, b))
        factor = embedding.lower_factor(b, lower)
        if type == 1:
            a = embedding.triangular(factor, adjoint(embedding.triangular(factor, a, True)), True)
        else:
            a = adjoint(factor) @ a @ factor
    parts = (subset_by_index, subset_by_value)
    if eigvals_only:
        return _spectrum(a, None, *parts)[0]
    values, vectors = _spectrum(a, _routine(driver, lower, a.shape[-1], *parts), *parts)
    if b is not None and type == 3:
        vectors = factor @ vectors
    elif b is not None:
        vectors = embedding.triangular(adjoint(factor), vectors, False)
    return _several(a, values, vectors)


@for_any("scipy.linalg.eigvalsh")
def _eigvalsh(
    a: Any,
    b: Any = None,
    *,
    lower: bool = True,
    type: Any = 1,
    check_finite: bool = True,
    subset_by_index: Any = None,
    subset_by_value: Any = None,
    driver: _Driver = None,
) -> Any:
    parts = {"subset_by_index": subset_by_index, "subset_by_value": subset_by_value}
    options = {"lower": lower, "type": type, "check_finite": check_finite, "driver": driver}
    return _eigh(a, b, eigvals_only=True, **parts, **options)


@written("scipy.linalg.eigh_tridiagonal")
def _eigh_tridiagonal(
    d: Any,
    e: Any,
    eigvals_only: bool = False,
    select: Any = "a",
    select_range: Any = None,
    check_finite: bool = True,
) -> Any:
    d, e = for_scipy(d, check_finite), for_scipy(e, check_finite)
    if d.ndim > 1 or e.ndim > 1 or select not in ("a", "i", "v"):
        raise NotImplementedError("this takes two vectors, and 'a', 'i' or 'v' for `select`")
    if d.ndim == 0 or e.ndim == 0 or len(d) != len(e) + 1:
        raise ValueError("the diagonal must have one element more than its neighbour")
    if d.dtype != e.dtype and len(d) == 1:
        raise NotImplementedError("both diagonals must have one dtype")
    if select != "a" and (select_range is None or len(select_range) != 2):
        raise ValueError("`select_range` must have two elements")
    if select == "i" and np.asarray(select_range).dtype.kind != "i":
        raise ValueError("`select_range` must have integers")
    a = _finite(np.diag(d) + np.diag(e, 1) + np.diag(e, -1), check_finite)
    parts = (select_range if select == "i" else None, select_range if select == "v" else None)
    if eigvals_only:
        return _spectrum(a, None, *parts)[0]
    name = "tridiagonal" if select == "a" else "part of tridiagonal"
    return _spectrum(a, stacks.routine_number(name, True), *parts)


@written("scipy.linalg.eigvalsh_tridiagonal")
def _eigvalsh_tridiagonal(
    d: Any, e: Any, select: Any = "a", select_range: Any = None, check_finite: bool = True
) -> Any:
    return _eigh_tridiagonal(d, e, True, select, select_range, check_finite)


@for_any("scipy.linalg.eigvals")
def _eigvals(a: Any, *, check_finite: bool = True) -> Any:
    return _decomposed("eig", _finite(_square(a, check_finite), check_finite))[0]


@for_any("scipy.linalg.eig")
def _eig(a: Any, *, right: bool = True, check_finite: bool = True) -> Any:
    values, vectors = _decomposed("eig", _finite(_square(a, check_finite), check_finite))
    if not right:
        return values
    if is_complex(np.asarray(a)) or intrinsics.holds_anywhere(values.imag != 0):
        return _several(a, values, vectors)
    return _several(a, values, vectors.real)


# Singular values


@for_any("scipy.linalg.svd")
def _svd(
    a: Any, full_matrices: bool = True, compute_uv: bool = True, *, check_finite: bool = True
) -> Any:
    a = _matrices(a, check_finite)
    if not compute_uv:
        return applied("svdvals", a)
    if full_matrices:
        return _several(a, *_decomposed("svd_full", stacks.with_complete_bases(a)))
    return _several(a, *_decomposed("svd", a))


@for_any("scipy.linalg.svdvals")
def _svdvals(a: Any, *, check_finite: bool = True) -> Any:
    return applied("svdvals", _matrices(a, check_finite))


def _pseudo_inverse(a: Any, atol: Any, rtol: Any, return_rank: bool) -> Any:
    relative = max(a.shape[-2:]) * np.finfo(a.real.dtype).eps if rtol is None else rtol
    absolute = 0.0 if atol is None else atol
    if relative < 0 or absolute < 0:
        raise ValueError("`atol` and `rtol` must not be negative")
    if atol is None and rtol is None:
        inverse, rank, _ = stacks.pseudo_inverse(a, relative)
    else:
        inverse, rank, _ = stacks.truncated_inverse(a, relative, absolute)
    return _several(a, inverse, rank) if return_rank else inverse


@for_any("scipy.linalg.pinv")
def _pinv(
    a: Any,
    *,
    atol: Any = None,
    rtol: Any = None,
    return_rank: bool = False,
    check_finite: bool = True,
) -> Any:
    return _pseudo_inverse(_matrices(a, check_finite), atol, rtol, return_rank)


@for_any("scipy.linalg.pinvh")
def _pinvh(
    a: Any,
    atol: Any = None,
    rtol: Any = None,
    lower: bool = True,
    return_rank: bool = False,
    check_finite: bool = True,
) -> Any:
    a = _finite(stacks.hermitian(_square(a, check_finite), lower), check_finite)
    found = _pseudo_inverse(a, atol, rtol, return_rank)
    return (found[0], int(found[1])) if return_rank and a.ndim == 2 else found


def _when_read(state: ReaderState, compute: Object) -> Object:
    """Put off a value whose kind depends on the data, since finding that takes a second run."""
    decision = Follow((state.builder.location, state.call_chain))
    if decision in state.decisions:
        return state.call(compute)
    return Poison("assign the residuals of `lstsq` to a name before using them", decision)


_if_used: Any = Builtin("if_used", _when_read)


@for_any("scipy.linalg.lstsq")
def _lstsq(a: Any, b: Any, cond: Any = None, *, check_finite: bool = True) -> Any:
    a, b = _matrices(a, check_finite), _finite(right_side(b, check_finite), check_finite)
    if a.ndim > 2 or a.size == 0:
        raise NotImplementedError("`lstsq` takes one matrix, which must not be empty")
    if len(a) != len(b):
        raise ValueError("the matrix and the right side must have as many rows")
    kind = stacks.precision(a, b)
    a, b = stacks.in_precision(a, kind), stacks.in_precision(b, kind)
    cutoff = np.finfo(kind).eps if cond is None else cond
    x, residuals, rank, values = stacks.least_squares(a, b, cutoff, cond is None)
    are_given = rank == a.shape[1] and len(a) > a.shape[1]
    if b.ndim == 2:
        return x, residuals[: len(residuals) * int(are_given)], int(rank), values
    return x, _if_used(lambda: residuals if are_given else np.zeros(0, kind)), int(rank), values


# Factors


@for_any("scipy.linalg.qr")
def _qr(
    a: Any,
    *,
    mode: Literal["full", "qr", "r", "economic", "raw"] = "full",
    check_finite: bool = True,
) -> Any:
    if mode == "raw":
        raise NotImplementedError("the mode 'raw' of `qr` is not supported; use 'economic'")
    a = _matrices(a, check_finite)
    if mode == "r" and a.ndim > 2:  # the versions of SciPy differ
        raise NotImplementedError("the mode 'r' takes one matrix; for a stack, use `np.linalg.qr`")
    q, r = stacks.qr(a, mode in ("full", "qr"))
    return (stacks.with_all_rows(r, a),) if mode == "r" else _several(a, q, r)


@for_any("scipy.linalg.lu_factor")
def _lu_factor(a: Any, *, check_finite: bool = True) -> Any:
    if np.ndim(a) < 2 or (np.size(a) == 0 and np.asarray(a).dtype.kind not in "fc"):
        raise NotImplementedError("`lu_factor` takes a matrix, which must have floats if empty")
    both, swaps, _ = applied("lu", _matrices(a, check_finite))
    return _several(a, both, swaps.astype(np.int32))


@for_any("scipy.linalg.lu")
def _lu(
    a: Any, permute_l: bool = False, *, check_finite: bool = True, p_indices: bool = False
) -> Any:
    a = _matrices(a, check_finite)
    if not permute_l and (a.shape[-1] == 0 or (len(a) == 1 and (p_indices or is_complex(a)))):
        raise NotImplementedError("SciPy's permutation has another type for so small a matrix")
    both, swaps, order = applied("lu", a)
    rows, count, kind = a.shape[-2], swaps.shape[-1], a.real.dtype
    lower = np.tril(both[..., :count], -1) + np.eye(rows, count, dtype=kind)
    upper, places = np.triu(both[..., :count, :]), np.argsort(order)
    if permute_l:
        return np.take_along_axis(lower, places[..., None], -2), upper
    if p_indices:
        return places.astype(np.int32), lower, upper
    return (places[..., None] == np.arange(rows)).astype(kind), lower, upper


@for_any("scipy.linalg.lu_solve")
def _lu_solve(lu_and_piv: Any, b: Any, trans: Any = 0, *, check_finite: bool = True) -> Any:
    both, swaps = lu_and_piv
    both, b = for_scipy(both, False), right_side(b, check_finite)
    if both.ndim != 2 or np.ndim(swaps) != 1 or trans not in (0, 1, 2):
        raise NotImplementedError("`lu_solve` takes one matrix, and 0, 1 or 2 for `trans`")
    if not both.shape[0] == both.shape[1] == len(b) == len(swaps):
        raise ValueError("the sizes of the factors and of the right side differ")
    order = np.arange(len(b))
    for k in range(len(b)):
        order[k], order[swaps[k]] = order[swaps[k]], order[k]
    lower = np.where(np.eye(len(b), dtype=bool), np.ones((), both.real.dtype), both)
    if trans == 0:
        return embedding.triangular(both, embedding.triangular(lower, b[order], True), False)
    upper, lower = (both.T, lower.T) if trans == 1 else (adjoint(both), adjoint(lower))
    found = embedding.triangular(lower, embedding.triangular(upper, b, True), False)
    return found[np.argsort(order)]
