"""Quadratic models of the loss, like those of `curvature.py`, from a sparse Hessian or Jacobian.

SciPy's sparse trust regions only iterate, which takes too long on a fine grid. Here the steps come
from conjugate gradients, with SuperLU's factors as a preconditioner wherever those are affordable.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import splu

from chad._fitting.curvature import Model, Point, held_at_bounds

_SHIFT = 1e-13  # keeps the factors of a singular matrix finite
_WIDEST = 1500  # band, beyond which the factors may be too dense
_MOST_DIRECTIONS = 1000
_LONG_ROW = 200  # entries of a Jacobian, whose product with itself would be a dense block

_Map = Callable[[Any], Any]


def model_of(point: Point, bounds: tuple[Any, Any], rounding: float, damping: float = 0) -> Model:
    """Give the model at a point. Each parameter gets `damping` times its own curvature more."""
    if point.hessian is None:
        scale = np.sqrt(2 * point.jacobian.power(2).sum(axis=0))
    else:
        scale = np.sqrt(np.abs(point.hessian.diagonal()))
    held, step = held_at_bounds(point, scale * math.sqrt(1 + damping), bounds)
    units = np.where(scale > 0, scale, 1)[free := ~held]
    inverse, slopes = scipy.sparse.diags_array(1 / units), point.gradient[free] / units
    if point.hessian is None:
        rows = (math.sqrt(2) * point.jacobian[:, free] @ inverse).tocsr()
        short, shift = rows[np.diff(rows.indptr) <= _LONG_ROW], damping + rounding**1.5
        matrix, curved = short.T @ short, lambda v: rows.T @ (rows @ v) + shift * v
    else:
        matrix, shift = inverse @ point.hessian[free][:, free] @ inverse, damping + rounding
        matrix, curved = (matrix + matrix.T) / 2, lambda v: matrix @ v + shift * v
    nearly = _factored(matrix, shift + _SHIFT, is_positive=point.hessian is None)
    lengths = _solved(curved, nearly, slopes) if nearly else None
    is_blind = slopes[scale[free] == 0].any() or (point.hessian is None and not scale.any())
    if lengths is None or (is_blind and point.value and not damping):
        lengths, gain = slopes, math.inf
    else:
        gain = float(slopes @ lengths / 2 - point.gradient @ step)
    step[free] = -lengths / units
    return Model(step, gain, free, scale, flat=np.zeros(0, bool))


def _factored(matrix: Any, shift: float, is_positive: bool) -> _Map | None:
    """Return a map that is near the inverse, or None if the matrix is not positive definite."""
    size = matrix.shape[0]
    # Unless it is near 1, a parameter's curvature comes from the long rows that were left out.
    lacking = np.maximum(1 - matrix.diagonal(), 0) if is_positive else np.zeros(size)
    matrix = (matrix + scipy.sparse.diags_array(shift + lacking * (lacking > 0.5))).tocsc()
    is_sparse = np.diff(matrix.indptr) <= max(10 * math.sqrt(size), _LONG_ROW)
    if not size or _band(matrix[is_sparse][:, is_sparse]) + np.sum(~is_sparse) > _WIDEST:
        return np.copy
    ordering = "MMD_AT_PLUS_A" if is_sparse.all() else "COLAMD"  # the first is slow on dense rows
    try:
        factors = splu(matrix, ordering, diag_pivot_thresh=0, options={"SymmetricMode": True})
    except RuntimeError:  # it is singular
        return np.copy if is_positive else None
    solve: _Map = factors.solve
    return solve if is_positive or (factors.U.diagonal() > 0).all() else None


def _band(matrix: Any) -> int:
    """Return how far from the diagonal the entries of a symmetric matrix are, in a good order."""
    if not matrix.nnz:
        return 0
    places, entries = np.argsort(reverse_cuthill_mckee(matrix, True)), matrix.tocoo()
    return int(np.abs(places[entries.row] - places[entries.col]).max())


def _solved(curved: _Map, nearly: _Map, slopes: Any) -> Any:
    """Solve by conjugate gradients. Return None if a direction does not curve upwards."""
    if not (length := float(np.hypot.reduce(slopes, initial=0))):
        return slopes
    found, residual = np.zeros(len(slopes)), slopes / length
    direction = nearly(residual)
    first = left = residual @ direction
    for _ in range(_MOST_DIRECTIONS):
        if not (curvature := direction @ (change := curved(direction))) > 0:
            return None
        found, residual = found + left / curvature * direction, residual - left / curvature * change
        before, left = left, residual @ (guess := nearly(residual))
        if not left > 1e-12 * min(first, found @ slopes / length):
            break
        direction = guess + left / before * direction
    return length * found
