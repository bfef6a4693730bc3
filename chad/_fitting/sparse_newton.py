"""Damped steps of Newton's method, or of Gauss and Newton's, with a sparse matrix."""

from __future__ import annotations

import math

import numpy as np

from chad._fitting.search import Search
from chad._fitting.sparse_curvature import model_of

_FIRST_DAMPING = 1e-3  # where the loss curves downwards


def descend(search: Search) -> None:
    """Run the method of Levenberg and Marquardt, until the search raises `Ended`."""
    damping = 0.0
    while damping < math.inf and not search.is_done():
        best, rounding = search.best, search.objective.rounding
        model = model_of(best, search.bounds, rounding, damping) if damping else search.model(best)
        if model.gain == math.inf:
            if not model.step.any():
                return
            damping = max(4 * damping, _FIRST_DAMPING)
            continue
        point = search.visit(np.clip(best.vector + model.step, *search.bounds))
        share = np.divide(best.value - point.value, model.gain) if point else -1
        # A damping as large as the curvature along the step would halve it.
        length = np.hypot.reduce(np.where(model.scale > 0, model.scale, 1) * model.step)
        along = max(2 * model.gain / length / length, damping, rounding**2)
        if not share > 0.25:
            damping = along * (2 if share > 0 else 4)
        elif share > 0.75:
            damping = damping / 5 if damping > along / 100 else 0
