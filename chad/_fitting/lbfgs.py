"""SciPy's L-BFGS, which needs only gradients."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.optimize

from chad._fitting.search import NEAR_MINIMUM, Search

_TRIES_PER_STEP = 40


def descend(search: Search, gives_way: Callable[[], bool] = bool) -> None:
    """Run it until the search is done, a step gains at most one rounding, or it `gives_way`."""
    start, objective = search.best, search.objective
    # Some of SciPy's thresholds are absolute, so it sees a loss whose slope is about 1.
    scale, latest = 2.0 ** (math.frexp(start.norm)[1] - 1), start.value
    vanished = objective.loss_rounding**2 * abs(start.value)
    too_high = (start.value + abs(start.value)) / scale + 1

    def evaluate(vector: Any) -> tuple[float, Any]:
        point = start if np.array_equal(vector, start.vector) else search.tried(vector)
        if point is None:  # SciPy backs off from a high loss, but not from infinity or NaN
            return too_high, np.zeros_like(vector)
        search.offer(point)
        return point.value / scale, point.gradient / scale

    def after_step(intermediate_result: Any) -> None:
        nonlocal latest, vanished
        before, latest = latest, intermediate_result.fun * scale
        search.count(latest)
        if abs(latest) < vanished:  # a loss that goes to 0 gains more than rounding at every step
            vanished *= objective.loss_rounding
            search.verdict = NEAR_MINIMUM * search.is_near(search.best)
        if search.is_done() or before - latest <= objective.loss_rounding * abs(latest):
            raise StopIteration
        if gives_way():
            raise StopIteration

    left = search.steps - objective.steps
    limits = {"maxiter": left, "maxfun": left * _TRIES_PER_STEP, "maxls": _TRIES_PER_STEP}
    scipy.optimize.minimize(
        evaluate,
        start.vector,
        jac=True,
        method="L-BFGS-B",
        bounds=scipy.optimize.Bounds(*search.bounds) if objective.is_bounded else None,
        callback=after_step,
        options={**limits, "ftol": 0, "gtol": 0},
    )
