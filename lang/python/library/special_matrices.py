"""Models of the functions of `scipy.linalg` that build a matrix from its parts."""

from __future__ import annotations

from typing import Any

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.values.registry import written


def _vector(given: Any) -> Any:
    if np.ndim(given) > 1 or np.size(given) == 0:  # the versions of SciPy differ
        raise NotImplementedError("this function takes one vector, which must not be empty")
    return np.ravel(given)


@written("scipy.linalg.toeplitz")
def _toeplitz(c: Any, r: Any = None) -> Any:
    column, row = _vector(c), _vector(c if r is None else r)
    diagonals = np.concatenate((column[::-1], row[1:]))
    return diagonals[len(column) - 1 - np.arange(len(column))[:, None] + np.arange(len(row))]


@written("scipy.linalg.circulant")
def _circulant(c: Any) -> Any:
    column = _vector(c)
    steps = np.arange(len(column))
    return column[(steps[:, None] - steps) % len(column)]


@written("scipy.linalg.block_diag")
def _block_diag(*arrs: Any) -> Any:
    blocks = [np.atleast_2d(each) for each in arrs]
    if not blocks or max([each.ndim for each in blocks]) > 2:  # the versions of SciPy differ
        raise NotImplementedError("`block_diag` takes one matrix or more, and no stacks of them")
    kind = intrinsics.common_dtype(*blocks)
    width, left, rows = sum([each.shape[1] for each in blocks]), 0, []
    for each in blocks:
        right = width - left - each.shape[1]
        rows.append(np.pad(each.astype(kind), ((0, 0), (left, right))))
        left += each.shape[1]
    return np.concatenate(rows)
