"""NumPy's diagonal and triangular matrices. See Note [Written functions]."""

from __future__ import annotations

from typing import Any

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.values.registry import written


@written("numpy.eye")
def _eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    rows = np.arange(intrinsics.size(N, "a size"))
    columns = rows if M is None else np.arange(intrinsics.size(M, "a size"))
    return (rows[:, None] + intrinsics.integer(k, "`k`") == columns).astype(dtype)


@written("numpy.identity")
def _identity(n: Any, dtype: Any = None) -> Any:
    return np.eye(n, dtype=dtype)


@written("numpy.diagonal array:diagonal")
def _diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Any:
    last, offset = np.moveaxis(a, (axis1, axis2), (-2, -1)), intrinsics.integer(offset, "`offset`")
    row, column = max(-offset, 0), max(offset, 0)
    steps = np.arange(min(last.shape[-2] - row, last.shape[-1] - column))
    return intrinsics.read_only(intrinsics.linked(last[..., steps + row, steps + column], a))


@written("numpy.trace array:trace")
def _trace(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Any:
    return np.sum(np.diagonal(a, offset, axis1, axis2), -1)


@written("numpy.diag")
def _diag(v: Any, k: Any = 0) -> Any:
    v, k = np.asarray(v), intrinsics.integer(k, "`k`")
    if v.ndim == 2:
        return np.diagonal(v, k)
    if v.ndim != 1:
        raise ValueError("`diag` takes a vector or a matrix")
    if k:
        v = np.pad(v, (max(k, 0), max(-k, 0)))
    return np.where(np.eye(len(v), k=k, dtype=bool), v, False)


@written("numpy.fill_diagonal")
def _fill_diagonal(a: Any, val: Any) -> None:
    if a.ndim < 2:
        raise ValueError("`fill_diagonal` needs a matrix")
    if a.ndim > 2:
        raise NotImplementedError("`fill_diagonal` needs a matrix; use `np.diag_indices_from`")
    values = np.ravel(np.array(val, a.dtype))
    for i in range(min(a.shape[0], a.shape[1]) if len(values) else 0):
        a[i, i] = values[i % max(len(values), 1)]


@written("numpy.diag_indices")
def _diag_indices(n: Any, ndim: Any = 2) -> Any:
    return (np.arange(n),) * ndim


@written("numpy.diag_indices_from")
def _diag_indices_from(a: Any, /) -> Any:
    if a.ndim < 2 or a.shape != a.shape[:1] * a.ndim:
        raise ValueError("`diag_indices_from` needs at least two axes, all of one size")
    return np.diag_indices(len(a), a.ndim)


def _on_or_below(rows: Any, columns: Any, k: Any) -> Any:
    """Return whether each place of a matrix is on its `k`th diagonal or below it."""
    rows, columns = intrinsics.integer(rows, "a size"), intrinsics.integer(columns, "a size")
    return np.arange(rows)[:, None] + intrinsics.integer(k, "`k`") >= np.arange(columns)


def _lower_mask(m: Any, k: Any) -> Any:
    """A vector stands for a square matrix with that vector in each row."""
    if np.ndim(m) == 0:
        raise TypeError("a triangle needs a matrix or a vector")
    return _on_or_below(np.shape(m)[-2:][0], np.shape(m)[-1], k)


@written("numpy.tril")
def _tril(m: Any, k: Any = 0) -> Any:
    return np.where(_lower_mask(m, k), m, False)


@written("numpy.triu")
def _triu(m: Any, k: Any = 0) -> Any:
    return np.where(_lower_mask(m, k - 1), False, m)


@written("numpy.tril_indices")
def _tril_indices(n: Any, k: Any = 0, m: Any = None) -> Any:
    return np.nonzero(_on_or_below(n, n if m is None else m, k))


@written("numpy.triu_indices")
def _triu_indices(n: Any, k: Any = 0, m: Any = None) -> Any:
    return np.nonzero(~_on_or_below(n, n if m is None else m, k - 1))


@written("numpy.vander")
def _vander(x: Any, N: Any = None, increasing: bool = False) -> Any:
    if np.ndim(x) != 1:
        raise ValueError("`vander` needs a vector")
    powers = np.arange(len(x) if N is None else intrinsics.size(N, "`N`"))
    return np.asarray(x)[:, None] ** (powers if increasing else powers[::-1])
