"""Run one of SciPy's optimisers on all the leaves as one vector, and judge where it ends.

Note [Convergence]
SciPy's tests for stopping depend on the scales of the loss and the parameters, so they are turned
off. A fit has converged when a step of Newton's method would gain no more than rounding hides, or
than the noise that the loss has shown. Noise is a fall of the loss that its slopes promise but its
values do not show, as when an ODE solver chooses other steps.

SciPy also stops in a narrow valley, at a kink and at the edge of a function's domain. A step of
Newton's method then either finds a lower point, from which SciPy starts again, or shows which.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from chad._fitting import curvature
from chad._fitting.curvature import Differences, Model, Point
from chad._fitting.objective import NotFiniteError, Objective
from chad._fitting.programs import joined
from chad.lang.errors import RunError

MOST_FOR_HESSIAN = 50  # parameters
AT_MINIMUM = "it is at a minimum, as far as rounding shows"
AT_NOISE = "what is left to gain is within the noise of the function"
NEAR_MINIMUM = "it is very near a minimum"

_SHORTER_STEPS = 5  # parts of Newton's step are tried, each a quarter of the last
_ROUNDINGS = 16  # a gain is hidden if this many roundings could make it
_LOUDEST = 0.01  # noise, as a share of the loss or of the parameters


class Ended(Exception):
    """Leaves SciPy's loop."""


class Search:
    """`evaluate` computes a point, with whatever derivatives the optimiser needs."""

    def __init__(self, objective: Objective, steps: int, evaluate: Callable[[Any], Point]) -> None:
        self.objective, self.steps, self._evaluate = objective, steps, evaluate
        self.bounds, self._start = (objective.lower, objective.upper), joined(objective.start)
        self.fault: Exception | None = None  # of the latest trial point that failed
        self.verdict = ""  # why it has converged, if it has
        self.best: Point
        self._raised: Exception | None = None
        self._extent = np.abs(self._start)  # the largest size that each parameter has had
        self._model: tuple[Point, Model] | None = None

    def run(self, descents: Iterable[Callable[[Search], None]]) -> None:
        """Run the first descent until it gets no further, and then each of the others."""
        objective = self.objective
        self._keep(self._evaluate(self._start))
        objective.record([self.best.value])
        with np.errstate(all="ignore"):
            self._judge()
            for descend in descents:
                while not self.is_done() and self._round(descend):
                    pass
            if objective.steps:
                self._polish()
            if not self.verdict and objective.steps >= self.steps:
                self.verdict = NEAR_MINIMUM * self.is_near(self.best)
        if self.fault and not self.is_done():
            raise self.fault

    def evaluate_by(self, evaluate: Callable[[Any], Point]) -> None:
        """Go on with other derivatives."""
        self._evaluate = evaluate
        self._keep(evaluate(self.best.vector))
        self._judge()

    def is_done(self) -> bool:
        objective = self.objective
        return (
            bool(self.verdict) or objective.steps >= self.steps or objective.is_within_tolerance()
        )

    def _round(self, descend: Callable[[Search], None]) -> bool:
        """Let SciPy go as far as it can, and tell whether it is worth starting it again."""
        before, self.fault = self.best, None
        with contextlib.suppress(Ended):
            if before.norm:
                descend(self)
        if self.is_done():
            return False
        stuck = self.best
        gained = before.value - stuck.value > self._hidden(stuck)
        if gained and (stuck.hessian is not None or stuck.jacobian is not None):
            return True  # with new scales
        if not stuck.norm and stuck.hessian is None and len(stuck.vector) > MOST_FOR_HESSIAN:
            self._conclude(AT_MINIMUM)
            return False
        if (model := self.second_order(stuck)) is None:
            return False
        # The length of a step off a saddle is only a guess.
        for part in 4.0 ** -np.arange(_SHORTER_STEPS * (1 if model.gain < math.inf else 3)):
            trial = self.tried(stuck.vector + part * model.step)
            if trial and self._is_better(trial, self.objective.loss_rounding * abs(stuck.value)):
                self._keep(trial)
                self.count(trial.value)
                self._judge()
                return True
        if model.gain <= self._hidden(stuck):
            self._conclude(AT_MINIMUM)
        elif trial and self._is_slight(model, stuck, 10 * model.gain):
            promised = stuck.gradient @ (step := trial.vector - stuck.vector)
            if abs(trial.gradient @ step - promised) < -promised / 2:  # so it is no kink
                self._conclude(AT_NOISE)
        return False

    @contextlib.contextmanager
    def despite_overflow(self) -> Iterator[None]:
        """End a descent if SciPy refuses numbers that overflow. The function's errors pass."""
        try:
            yield
        except (ValueError, OverflowError, UnboundLocalError) as error:
            if error is self._raised:
                raise

    def _conclude(self, verdict: str) -> None:
        if self.objective.tolerance is None:
            self.verdict = verdict

    def count(self, value: float) -> None:
        self.objective.steps += 1
        self.objective.record([value])

    def tried(self, vector: Any) -> Point | None:
        """Evaluate a trial point, or give None if it is outside the function's domain."""
        try:
            is_bounded = self.objective.is_bounded
            return self._evaluate(np.clip(vector, *self.bounds) if is_bounded else vector)
        except NotFiniteError as fault:
            if not fault.is_too_high:
                self.fault = fault
        except RunError as fault:
            self.fault = fault
        except Exception as error:
            self._raised = error
            raise
        return None

    def _keep(self, point: Point) -> None:
        self.best, self._extent = point, np.maximum(self._extent, np.abs(point.vector))
        self.objective.keep(self.objective.point(point.vector), point.value, point.norm)

    def _is_better(self, point: Point, margin: float = 0) -> bool:
        best, tolerance = self.best, self.objective.tolerance
        if tolerance is not None and point.norm <= tolerance < best.norm:
            margin = -self._hidden(best)
        return point.value < best.value - margin

    def offer(self, point: Point) -> bool:
        if is_better := self._is_better(point):
            self._keep(point)
        return is_better

    def visit(self, vector: Any) -> Point | None:
        """Evaluate a trial point of a trust region. Raise `Ended` if no more are needed."""
        if not np.isfinite(vector).all():
            raise Ended
        before = self.best
        point = self.tried(vector)
        if point and self.offer(point):
            self.count(point.value)
            self._judge()
        if point and not self.verdict and self._is_noise(before, point):
            self._conclude(AT_NOISE)
        promised = abs(before.gradient @ (vector - before.vector))
        is_lost = not promised > self._hidden(before, self.objective.loss_rounding, 1)
        is_level = point is None or point.value - before.value <= self._hidden(before)
        if self.is_done() or (is_lost and is_level and self.best is before):
            raise Ended
        return point

    def model(self, point: Point) -> Model:
        """Give the model from the point's own Jacobian or Hessian."""
        if not (self._model and self._model[0] is point):
            rounding = self.objective.rounding
            if point.is_sparse:
                from chad._fitting.sparse_curvature import model_of  # SciPy is slow to import

                self._model = point, model_of(point, self.bounds, rounding)
            elif point.hessian is None:
                self._model = point, curvature.of_residuals(point, self.bounds, rounding)
            else:
                hessian, accuracy = point.hessian, self.objective.hessian_accuracy
                self._model = point, curvature.of_hessian(point, hessian, self.bounds, accuracy)
        return self._model[1]

    def second_order(self, point: Point, enough: float = math.inf) -> Model | None:
        """Give a model with all of the curvature, by differences if there is no other way."""
        if point.hessian is not None:
            return self.model(point)
        rounding = self.objective.rounding
        differences = Differences(point, self.tried, self.bounds, rounding)
        if len(point.vector) > MOST_FOR_HESSIAN:
            return differences.by_conjugate_gradients(enough)
        if (hessian := differences.hessian()) is None:
            return None
        return curvature.of_hessian(point, hessian, self.bounds, rounding ** (2 / 3))

    def _hidden(self, point: Point, share: float = 0, roundings: float = _ROUNDINGS) -> float:
        """Give the gain that is lost in a share of the loss, or in rounding the parameters."""
        share = share or math.sqrt(self.objective.loss_rounding)  # the loss's terms may cancel
        blur = roundings * self.objective.rounding * np.abs(point.vector)
        return float(share * abs(point.value) + np.abs(point.gradient) @ blur)

    def _judge(self) -> None:
        best, share = self.best, _ROUNDINGS * self.objective.loss_rounding
        if best.hessian is None and best.jacobian is None:
            return
        model = self.model(best)
        # Rounding hides nothing where the loss and the parameters all go to 0.
        has_vanished = (np.abs(model.step) <= self.objective.rounding**2 * self._extent).all()
        if model.gain <= self._hidden(best, share, 2) or (has_vanished and model.gain < math.inf):
            self._conclude(AT_MINIMUM)

    def _is_noise(self, before: Point, after: Point) -> bool:
        """Tell whether a step has shown noise that hides what is left. See Note [Convergence]."""
        step = after.vector - before.vector
        promised, fall = -(before.gradient + after.gradient) @ step / 2, before.value - after.value
        if not (promised > abs(before.gradient @ step) / 4 and fall < promised / 4):
            return False
        # Only a mismatch that the change of the derivatives cannot explain is noise.
        if before.hessian is None:
            first, second = before.jacobian @ step, after.jacobian @ step
            mismatch = after.residuals - before.residuals - (first + second) / 2
        else:
            first, second = (step @ each.hessian @ step for each in (before, after))
            mismatch = promised - fall
        bend, whole, mismatch = map(np.linalg.norm, (second - first, first, mismatch))
        if not bend < min(mismatch, whole / 4):
            return False
        model, noise = self.model(self.best), promised - fall
        return model.gain <= _ROUNDINGS * noise and self._is_slight(model, self.best, noise)

    def _is_slight(self, model: Model, point: Point, noise: float) -> bool:
        """Tell whether noise is too small to be a jump or a wrong slope."""
        size = np.hypot.reduce(model.scale * point.vector)
        return bool(noise <= _LOUDEST * abs(point.value) or noise <= (_LOUDEST * size) ** 2 / 100)

    def is_near(self, point: Point, share: float = 1e-10) -> bool:
        """Judge a point that was not pushed as far as rounding allows, as those of Adam are not.

        It is near if Newton's step is within a share of the way that it has come.
        """
        if self.objective.tolerance is not None:
            return False
        near = 1e-8 * np.abs(point.vector) + share * np.abs(point.vector - self._start)
        enough = self._hidden(point) + np.abs(point.gradient) @ near
        if point.jacobian is not None:
            model: Model | None = self.model(point)
        elif point.norm or point.hessian is not None:
            model = self.second_order(point, enough)
        else:
            return True
        if model is None or not model.gain <= enough:
            return False
        is_short = np.abs(model.scale * model.step).max() <= (model.scale * near).max()
        return bool(is_short or model.gain <= self._hidden(point))

    def _polish(self) -> None:
        """Take a last step of Newton's method, and land on the bounds that are only neared."""
        best = self.best
        if best.hessian is None and best.jacobian is None:
            return
        model = self.model(best)
        # The slopes still show the way when the loss has too large a constant part to show it.
        is_sharp = self.verdict == AT_MINIMUM and best.hessian is not None and not model.flat.any()
        nearest = np.where(best.gradient > 0, *self.bounds)
        vector = np.where(model.free, best.vector + (model.step if is_sharp else 0), nearest)
        point = self.tried(vector) if (vector != best.vector).any() else None
        if point and point.value <= best.value + self._hidden(best):
            self._keep(point)
            self._judge()
