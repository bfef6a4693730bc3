"""Evaluate a large problem with a sparse Jacobian of its residuals, or Hessian of its loss."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from chad._calling.bound import Bound
from chad._calling.flat import Flat
from chad._fitting import lbfgs, sparse_newton
from chad._fitting.curvature import Point
from chad._fitting.evaluation import Evaluation
from chad._fitting.objective import Objective
from chad._fitting.programs import joined, lengths_of
from chad._fitting.search import Search
from chad._sparse.closure import TooDenseError
from chad._sparse.jacobian import SparseJacobian
from chad.lang.errors import CompileError, RunError

_MOST_PASSES = 100
_MOST_ENTRIES = 1 << 26
_FIRST_STEPS = (50, 200)  # the range of steps of L-BFGS, before a Hessian's pattern is looked for


class SparseEvaluation(Evaluation):
    """`of_residuals` chooses the Jacobian of the residuals, and not the Hessian of the loss."""

    def __init__(self, objective: Objective, of_residuals: bool) -> None:
        super().__init__(objective)
        self._of_residuals = of_residuals
        self._derivatives: dict[Flat, SparseJacobian] = {}
        self._count: int | None = None  # of the residuals at the start
        self.is_used = False

    def _derivative(self, bound: Bound) -> SparseJacobian:
        objective, active = self._objective, self._objective.active
        if bound.flat not in self._derivatives:
            if self._of_residuals:
                made = SparseJacobian(bound.flat, active, objective.residuals)
            else:
                gradient = objective.loss_of(bound).with_gradient(active)
                made = SparseJacobian(gradient, active, tuple(range(1, 1 + len(active))))
            self._derivatives = {bound.flat: made}
        return self._derivatives[bound.flat]

    def try_out(self) -> bool:
        """Find the pattern at the start, and tell whether it is sparse enough to be used."""
        objective, whole = self._objective, self._objective.whole
        rows = sum(lengths_of(whole.flat, whole.leaves, objective.residuals))
        most = min(_MOST_PASSES * (rows + objective.size) + (1 << 22), _MOST_ENTRIES)
        try:
            plan = self._derivative(whole).plan(
                objective.data, objective.backend, most, _MOST_PASSES
            )
        except (TooDenseError, MemoryError, CompileError, RunError):
            return False
        self.is_used = 2 * plan.pattern.matrix.nnz < math.prod(plan.pattern.matrix.shape)
        return self.is_used

    def __call__(self, vector: Any) -> Point:
        objective = self._objective
        bound, data = objective.call_at(leaves := objective.point(vector))
        try:
            matrix = self._derivative(bound)(data, objective.backend)[0].astype(float, copy=False)
        except TooDenseError:
            raise RunError("the derivative is too dense here", bound.location) from None
        if not self._of_residuals:
            gradient = objective.loss_of(bound).with_gradient(objective.active)
            loss, *slopes = map(np.asarray, gradient.compiled(objective.backend)(*data))
            matrix.data = np.nan_to_num(matrix.data, posinf=0, neginf=0)  # as for a norm at 0
            return self._point(leaves, float(loss), joined(slopes), hessian=matrix)
        found = bound.flat.compiled(objective.backend)(*data)
        residuals = joined([found[at] for at in objective.residuals])
        self._count = self._count or len(residuals)
        if len(residuals) != self._count:
            raise RunError(
                "the number of residuals is not what it was at the start", bound.location
            )
        with np.errstate(all="ignore"):
            value, slope = float(residuals @ residuals), 2 * (residuals @ matrix)
        return self._point(leaves, value, slope, residuals=residuals, jacobian=matrix)

    def after_lbfgs(self, steps: int) -> Iterator[Callable[[Search], None]]:
        """Yield L-BFGS, which Newton's method replaces if it is slow and the Hessian is sparse."""
        patience = int(np.clip(steps // 4, *_FIRST_STEPS))

        def descend(search: Search) -> None:
            if not self.is_used:
                lbfgs.descend(search, lambda: search.objective.steps == patience and self.try_out())
                if not self.is_used:
                    return
                search.evaluate_by(self)
            sparse_newton.descend(search)

        yield descend
        if self.is_used:
            yield lbfgs.descend
