"""SciPy's L-BFGS, on all the leaves as one vector.

SciPy stops when a step gains nothing. That happens at a minimum, but also in a narrow valley, at a
kink and at the edge of a function's domain. So a step of Newton's method then either finds a lower
point, from which L-BFGS starts again, or tells whether rounding hides all that is left to gain.
"""

from __future__ import annotations

import itertools
import math
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np
import scipy.optimize

from chad._fitting.objective import NotFiniteError, Objective
from chad.interp.blas_threads import ONE_THREAD
from chad.lang.errors import RunError

_TRIES_PER_STEP = 40
_MOST_DIRECTIONS = 50  # of conjugate gradients, for one step of Newton's method
_SHORTER_STEPS = 4.0 ** -np.arange(5)  # the parts of that step that are tried
_ROUNDINGS = 16  # a gain is hidden if this many roundings could make it


class _Point(NamedTuple):
    vector: Any
    value: float
    norm: float
    gradient: Any


def minimise(objective: Objective, steps: int) -> bool:
    """Run it, and tell whether it ended at a minimum as far as floats can show."""
    # Its vector operations gain nothing from threads, which would then spin beside ours.
    with nullcontext() if objective.backend == "numpy" else ONE_THREAD:
        return _Search(objective, steps).run()


def _joined(arrays: Any) -> Any:
    return np.concatenate([each.ravel() for each in arrays], dtype=float)


class _Search:
    def __init__(self, objective: Objective, steps: int) -> None:
        self._objective, self._steps = objective, steps
        self._ends = list(itertools.accumulate(each.size for each in objective.start))[:-1]
        loss = objective.whole.flat.function.body.results[0].dtype.numpy
        self._loss_rounding = float(np.finfo(loss).eps)
        of_leaves = (float(np.finfo(each.dtype).eps) for each in objective.start)
        self._rounding = max(self._loss_rounding, *of_leaves)
        self._fault: Exception | None = None  # of the latest trial point that failed

    def _is_done(self) -> bool:
        return self._objective.steps >= self._steps or self._objective.is_within_tolerance()

    def run(self) -> bool:
        objective = self._objective
        point = self._at(_joined(objective.start))
        objective.record([point.value])
        while not self._is_done():
            self._descend(point)
            if self._is_done():
                break
            stuck = self._at(_joined(objective.best))
            step = self._newton_step(stuck)
            if step is None or (lower := self._lower_along(stuck, step)) is None:
                if step is not None and self._is_hidden(stuck, step):
                    return True
                if self._fault and not objective.is_within_tolerance():
                    raise self._fault
                break
            self._count(lower.value)
            point = lower
        return False

    def _count(self, value: float) -> None:
        self._objective.steps += 1
        self._objective.record([value])

    def _at(self, vector: Any) -> _Point:
        """Evaluate the loss. Only infinity, which says that a step went too far, is let through."""
        objective = self._objective
        parts = zip(np.split(vector, self._ends), objective.start, strict=True)
        with np.errstate(over="ignore"):
            leaves = [part.reshape(like.shape).astype(like.dtype) for part, like in parts]
        value, norm, slopes = objective.evaluate(leaves)
        if not (math.isfinite(value + norm) or value == math.inf > objective.value):
            objective.not_finite(leaves)
        return _Point(vector, value, norm, _joined(slopes))

    def _tried(self, vector: Any) -> _Point | None:
        """Evaluate a trial point, or give None if it is outside the function's domain."""
        try:
            point = self._at(vector)
        except (NotFiniteError, RunError) as fault:
            self._fault = fault
            return None
        return point if point.value < math.inf else None

    def _descend(self, start: _Point) -> None:
        """Run SciPy's L-BFGS until it is done, or a step gains no more than one rounding."""
        # Some of SciPy's thresholds are absolute, so it sees a loss whose slope is about 1.
        scale, latest = 2.0 ** (math.frexp(start.norm)[1] - 1), start.value
        too_high = (start.value + abs(start.value)) / scale + 1

        def evaluate(vector: Any) -> tuple[float, Any]:
            point = start if np.array_equal(vector, start.vector) else self._tried(vector)
            if point is None:  # SciPy backs off from a high loss, but not from infinity or NaN
                return too_high, np.zeros_like(vector)
            return point.value / scale, point.gradient / scale

        def after_step(intermediate_result: Any) -> None:
            nonlocal latest
            before, latest = latest, intermediate_result.fun * scale
            self._count(latest)
            if self._is_done() or before - latest <= self._loss_rounding * abs(latest):
                raise StopIteration

        self._fault, left = None, self._steps - self._objective.steps
        limits = {"maxiter": left, "maxfun": left * _TRIES_PER_STEP, "maxls": _TRIES_PER_STEP}
        with np.errstate(over="ignore"):
            scipy.optimize.minimize(
                evaluate,
                start.vector,
                jac=True,
                method="L-BFGS-B",
                callback=after_step,
                options={**limits, "ftol": 0, "gtol": 0},
            )

    def _newton_step(self, point: _Point) -> Any:
        """Solve `H step = -gradient` by conjugate gradients, with H from differences of gradients.

        The result is None if the loss does not curve upwards, or is not defined all around.
        """
        sizes = np.abs(point.vector)
        reach = self._rounding ** (1 / 3) * np.maximum(sizes, 1e-3 * sizes.max() or 1.0)
        direction = residual = -point.gradient / point.norm
        step = np.zeros_like(residual)
        for _ in range(min(2 * len(step), _MOST_DIRECTIONS)):
            length = 1 / np.max(np.abs(direction) / reach)
            ahead, behind = (self._tried(point.vector + a * direction) for a in (length, -length))
            if ahead is None or behind is None:
                return None
            curved = (ahead.gradient - behind.gradient) / point.norm / (2 * length)
            if not (curvature := direction @ curved) > 0:
                break
            distance = (before := residual @ residual) / curvature
            step, residual = step + distance * direction, residual - distance * curved
            if (after := residual @ residual) < self._rounding**2:
                break
            direction = residual + after / before * direction
        return step if step.any() else None

    def _lower_along(self, point: _Point, step: Any) -> _Point | None:
        """Find a point along the step whose loss is lower by more than rounding."""
        wanted = point.value - self._loss_rounding * abs(point.value)
        trials = (self._tried(point.vector + part * step) for part in _SHORTER_STEPS)
        return next((each for each in trials if each and each.value < wanted), None)

    def _is_hidden(self, point: _Point, step: Any) -> bool:
        """Tell whether what the step should gain is lost in rounding the loss or the parameters."""
        of_loss = math.sqrt(self._loss_rounding) * abs(point.value)  # its terms may cancel
        of_parameters = _ROUNDINGS * self._rounding * np.abs(point.gradient) @ np.abs(point.vector)
        return bool(abs(point.gradient @ step) / 2 <= of_loss + of_parameters)
