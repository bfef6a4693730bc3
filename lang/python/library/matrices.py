"""Matrices, products and linear algebra. See Note [Written functions]."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.registry import written


@written("numpy.eye")
def _eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    return (np.arange(N)[:, None] + k == np.arange(N if M is None else M)).astype(dtype)


@written("numpy.identity")
def _identity(n: Any, dtype: Any = float) -> Any:
    return np.eye(n, dtype=dtype)


@written("numpy.diagonal array:diagonal")
def _diagonal(a: Any, /, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Any:
    last = np.moveaxis(a, (axis1, axis2), (-2, -1))
    row, column = max(-offset, 0), max(offset, 0)
    steps = np.arange(min(last.shape[-2] - row, last.shape[-1] - column))
    return intrinsics.linked(last[..., steps + row, steps + column], a)


@written("numpy.trace array:trace")
def _trace(a: Any, /, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Any:
    return np.sum(np.diagonal(a, offset, axis1, axis2), -1)


@written("numpy.diag")
def _diag(v: Any, /, k: Any = 0) -> Any:
    v = np.asarray(v)
    if v.ndim != 1:
        return np.diagonal(v, k)
    if k:
        v = np.pad(v, (max(k, 0), max(-k, 0)))
        return np.where(np.eye(len(v), k=k, dtype=bool), v, np.zeros((), v.dtype))
    return np.where(np.eye(len(v), dtype=bool), v, np.zeros((), v.dtype))


@written("numpy.fill_diagonal")
def _fill_diagonal(a: Any, val: Any) -> None:
    assert a.ndim == 2, "`fill_diagonal` needs a matrix"
    values = np.ravel(val).copy()
    for i in range(min(a.shape[0], a.shape[1])):
        a[i, i] = values[i % len(values)]


@written("numpy.diag_indices")
def _diag_indices(n: Any, /) -> Any:
    steps = np.arange(n)
    return steps, steps


@written("numpy.diag_indices_from")
def _diag_indices_from(a: Any, /) -> Any:
    return np.diag_indices(len(a)) if a.ndim == 2 else (np.arange(len(a)),) * a.ndim


@written("numpy.tril")
def _tril(m: Any, k: Any = 0) -> Any:
    m = np.asarray(m)
    return np.where(
        np.arange(m.shape[-2])[:, None] + k >= np.arange(m.shape[-1]), m, np.zeros((), m.dtype)
    )


@written("numpy.triu")
def _triu(m: Any, k: Any = 0) -> Any:
    m = np.asarray(m)
    return np.where(
        np.arange(m.shape[-2])[:, None] + k <= np.arange(m.shape[-1]), m, np.zeros((), m.dtype)
    )


@written("numpy.tril_indices")
def _tril_indices(n: Any, k: Any = 0, m: Any = None) -> Any:
    return np.nonzero(np.tril(np.ones((n, n if m is None else m), bool), k))


@written("numpy.triu_indices")
def _triu_indices(n: Any, k: Any = 0, m: Any = None) -> Any:
    return np.nonzero(np.triu(np.ones((n, n if m is None else m), bool), k))


@written("numpy.vander")
def _vander(x: Any, N: Any = None, increasing: bool = False) -> Any:
    powers = np.arange(len(x) if N is None else N)
    return np.asarray(x)[:, None] ** (powers if increasing else powers[::-1])


@written("numpy.block")
def _block(arrays: Any) -> Any:
    if not isinstance(arrays[0], list):
        assert max([np.ndim(each) for each in arrays]) <= 1, "give `block` a list of rows"
        return np.hstack(arrays)
    found = np.vstack([np.hstack([np.atleast_2d(each) for each in row]) for row in arrays])
    assert found.ndim == 2 and not isinstance(arrays[0][0], list), "`block` joins matrices only"
    return found


@written("numpy.kron")
def _kron(a: Any, b: Any, /) -> Any:
    if np.ndim(a) == 1 and np.ndim(b) == 1:
        return np.outer(a, b).flatten()
    assert max(np.ndim(a), np.ndim(b)) == 2, "`kron` needs vectors or matrices"
    a, b = np.atleast_2d(a), np.atleast_2d(b)
    return (a[:, None, :, None] * b[:, None]).reshape(len(a) * len(b), a.shape[1] * b.shape[1])


@written("numpy.tensordot")
def _tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    if not isinstance(axes, (tuple, list)):
        axes = (
            tuple([a.ndim - axes + k for k in intrinsics.counted(axes)]),
            intrinsics.counted(axes),
        )
    left, right = [tuple(each) if isinstance(each, (tuple, list)) else (each,) for each in axes]
    first = ["abcdefgh"[k] for k in intrinsics.counted(a.ndim)]
    second = ["ijklmnop"[k] for k in intrinsics.counted(b.ndim)]
    for own, other in zip(left, right, strict=True):
        second[other] = first[own]
    return np.einsum("".join(first) + "," + "".join(second), a, b)


@written("numpy.dot array:dot")
def _dot(a: Any, b: Any, /) -> Any:
    if np.ndim(a) == 0 or np.ndim(b) == 0:
        return np.multiply(a, b)
    if np.ndim(b) > 2 and np.ndim(a) > 1:
        return np.tensordot(a, b, (-1, -2))
    return np.matmul(a, b)


@written("numpy.inner")
def _inner(a: Any, b: Any, /) -> Any:
    return np.tensordot(a, b, (-1, -1)) if np.ndim(a) and np.ndim(b) else np.multiply(a, b)


@written("numpy.vdot")
def _vdot(a: Any, b: Any, /) -> Any:
    return np.ravel(a) @ np.ravel(b)


@written("numpy.outer")
def _outer(a: Any, b: Any, /) -> Any:
    return np.ravel(a)[:, None] * np.ravel(b)


@written("numpy.cross")
def _cross(a: Any, b: Any, /) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    assert a.shape[-1] == 3 and b.shape[-1] == 3, "`cross` needs vectors of 3"
    return a[..., [1, 2, 0]] * b[..., [2, 0, 1]] - a[..., [2, 0, 1]] * b[..., [1, 2, 0]]


@written("numpy.linalg.norm scipy.linalg.norm")
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = intrinsics.floats(x)
    of_matrix = x.ndim == 2 if axis is None else isinstance(axis, tuple)
    if ord is None or ord == "fro" or (ord == 2 and not of_matrix):
        return np.sqrt(np.sum(x**2, axis, keepdims=keepdims))
    if of_matrix:
        if axis is not None or keepdims or ord not in (1, math.inf):
            raise TypeError("of a matrix, only the norms of order 1, inf and 'fro' are supported")
        return np.max(np.sum(np.abs(x), 0 if ord == 1 else 1))
    if ord == 0:
        return np.sum((x != 0).astype(x.dtype), axis, keepdims=keepdims)
    if abs(ord) == math.inf:
        return (np.max if ord > 0 else np.min)(np.abs(x), axis, keepdims=keepdims)
    return np.sum(np.abs(x) ** ord, axis, keepdims=keepdims) ** (1 / ord)


@written("numpy.linalg.multi_dot")
def _multi_dot(arrays: Any, /) -> Any:
    product = arrays[0]
    for each in arrays[1:]:
        product = np.dot(product, each)
    return product


@written("numpy.linalg.matrix_power")
def _matrix_power(a: Any, n: Any) -> Any:
    a = np.linalg.inv(a) if n < 0 else np.asarray(a)
    product = np.broadcast_to(np.eye(a.shape[-1], dtype=a.dtype), a.shape).copy()
    for _ in range(abs(n)):
        product = product @ a
    return product


@written("numpy.linalg.solve")
def _solve(a: Any, b: Any, /) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    if b.ndim > a.ndim:
        return np.array([_solve(a, each) for each in b])
    if a.ndim <= 2:
        return intrinsics.solve(a, b)
    if b.ndim < a.ndim:
        return np.array([_solve(each, b) for each in a])
    count = len(np.zeros(len(a)) + np.zeros(len(b)))  # the two stacks broadcast
    return np.array([_solve(a[k % len(a)], b[k % len(b)]) for k in range(count)])


@written("scipy.linalg.solve")
def _scipy_solve(
    a: Any, b: Any, *, assume_a: Any = None, lower: bool = False, check_finite: bool = True
) -> Any:
    assert np.ndim(a) == 2 and np.ndim(b) <= 2, "for a stack of systems, use `np.linalg.solve`"
    if assume_a in ("pos", "sym"):
        return intrinsics.solve(_mirrored(a, lower), b)
    assert assume_a in (None, "gen", "general"), "this `assume_a` is not supported; leave it out"
    return intrinsics.solve(a, b)


@written("numpy.linalg.inv scipy.linalg.inv")
def _inv(a: Any, /) -> Any:
    if np.ndim(a) > 2:
        return np.array([_inv(each) for each in a])
    return intrinsics.solve(a, np.eye(len(a), dtype=intrinsics.floats(a).dtype))


@written("scipy.linalg.solve_triangular")
def _solve_triangular(
    a: Any, b: Any, trans: Any = 0, lower: bool = False, *, check_finite: bool = True
) -> Any:
    if trans not in (0, "N"):
        a, lower = np.transpose(a), not lower
    return intrinsics.solve_lower(a, b) if lower else intrinsics.solve_upper(a, b)


def _mirrored(a: Any, lower: bool) -> Any:
    """LAPACK reads one triangle only."""
    a = np.asarray(a) if lower else np.transpose(a)
    return np.where(np.arange(len(a))[:, None] >= np.arange(len(a)), a, a.T)


@written("numpy.linalg.cholesky")
def _cholesky(a: Any, /) -> Any:
    if np.ndim(a) > 2:
        return np.array([_cholesky(each) for each in a])
    return intrinsics.cholesky(_mirrored(a, True))


@written("scipy.linalg.cholesky")
def _scipy_cholesky(a: Any, lower: bool = False, *, check_finite: bool = True) -> Any:
    factor = intrinsics.cholesky(_mirrored(a, lower))
    return factor if lower else factor.T


@written("scipy.linalg.cho_factor")
def _cho_factor(a: Any, lower: bool = False, *, check_finite: bool = True) -> Any:
    """SciPy leaves the other triangle undefined."""
    return _scipy_cholesky(a, lower), lower


@written("scipy.linalg.cho_solve")
def _cho_solve(c_and_lower: Any, b: Any, *, check_finite: bool = True) -> Any:
    factor = c_and_lower[0] if c_and_lower[1] else c_and_lower[0].T
    return intrinsics.solve_upper(factor.T, intrinsics.solve_lower(factor, b))
