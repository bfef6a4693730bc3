"""SciPy's L-BFGS, on all the leaves as one vector."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np
import scipy.optimize
import threadpoolctl

from chad._objective import Objective

_TRIES_PER_STEP = 40


def minimise(objective: Objective, steps: int, tolerance: float) -> bool:
    """Whether it stopped because floats cannot show a lower loss."""
    start = objective.start
    ends = list(itertools.accumulate(each.size for each in start))

    def evaluate(vector: Any) -> tuple[float, Any]:
        parts = zip(np.split(vector, ends[:-1]), start, strict=True)
        point = [part.reshape(like.shape).astype(like.dtype) for part, like in parts]
        value, norm, slopes = objective.evaluate(point)
        if value == math.inf and objective.value < math.inf:
            # A step that went too far. SciPy backs off from a high loss, but not from infinity.
            return first + abs(first) + 1, np.zeros_like(vector)
        if not math.isfinite(value + norm):
            objective.not_finite(point)
        return value, np.concatenate([each.ravel() for each in slopes], dtype=float)

    def after_step(intermediate_result: Any) -> None:
        objective.steps += 1
        objective.record([intermediate_result.fun])
        if objective.norm <= tolerance:
            raise StopIteration

    vector = np.concatenate([each.ravel() for each in start], dtype=float)
    first, _ = evaluate(vector)
    objective.record([first])
    if not steps or objective.norm <= tolerance:
        return False
    rounding = float(np.finfo(objective.whole.flat.function.body.results[0].dtype.numpy).eps)
    options = {"maxiter": steps, "maxfun": steps * _TRIES_PER_STEP, "maxls": _TRIES_PER_STEP}
    # Its vector operations gain nothing from threads, which would then spin beside ours.
    with threadpoolctl.threadpool_limits(None if objective.backend == "numpy" else 1, "blas"):
        found = scipy.optimize.minimize(
            evaluate,
            vector,
            jac=True,
            method="L-BFGS-B",
            callback=after_step,
            options={**options, "ftol": rounding, "gtol": 0},
        )
    return bool(found.success)
