"""Evaluate the loss at a vector, with the derivatives that each optimiser needs."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from chad._fitting.curvature import Differences, Point
from chad._fitting.objective import NotFiniteError, Objective
from chad._fitting.programs import Jacobian, joined
from chad.lang.errors import CompileError, InputError, RunError


class Evaluation:
    """Each method raises `NotFiniteError` or `RunError` outside the function's domain."""

    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        self._has_forward_mode = True

    @cached_property
    def _jacobian(self) -> Jacobian:
        objective = self._objective
        return Jacobian(objective.active, objective.residuals, objective.start)

    @cached_property
    def _hessian(self) -> Jacobian:
        active = self._objective.active
        return Jacobian(active, tuple(range(1 + len(active))), self._objective.start)

    def _point(self, leaves: list[Any], value: float, gradient: Any, **more: Any) -> Point:
        vector = joined(leaves)
        norm = self._objective.free_norm(vector, gradient)
        if not (math.isfinite(value) and np.isfinite(gradient).all()):
            raise NotFiniteError(self._objective.leaves_at(leaves), value == math.inf)
        return Point(vector, value, gradient, norm, **more)

    def with_gradient(self, vector: Any) -> Point:
        leaves = self._objective.point(vector)
        return self._point(leaves, *self._objective.evaluate(leaves))

    def with_jacobian(self, vector: Any) -> Point:
        objective = self._objective
        bound, data = objective.call_at(leaves := objective.point(vector))
        compute = self._jacobian if self._has_forward_mode else self._jacobian.backwards
        try:
            residuals, jacobian = compute(bound.flat, data, objective.backend)
        except CompileError:
            if not self._has_forward_mode:
                raise
            self._has_forward_mode = False
            return self.with_jacobian(vector)
        if not len(residuals):
            raise InputError(f"`{bound.flat}` gives no residuals", bound.location)
        with np.errstate(all="ignore"):
            value, gradient = float(residuals @ residuals), 2 * (residuals @ jacobian)
        return self._point(leaves, value, gradient, residuals=residuals, jacobian=jacobian)

    def with_hessian(self, vector: Any) -> Point:
        objective = self._objective
        if not self._has_forward_mode:
            return self._by_differences(self.with_gradient(vector))
        bound, data = objective.call_at(leaves := objective.point(vector))
        gradient = objective.loss_of(bound).with_gradient(objective.active)
        try:
            values, rows = self._hessian(gradient, data, objective.backend)
        except CompileError:
            self._has_forward_mode = False
            objective.hessian_accuracy = objective.rounding ** (2 / 3)
            return self.with_hessian(vector)
        hessian = np.nan_to_num(rows[1:], posinf=0, neginf=0)  # as for a norm at 0
        return self._point(leaves, float(values[0]), values[1:], hessian=hessian)

    def _by_differences(self, point: Point) -> Point:
        objective = self._objective
        bounds = objective.lower, objective.upper

        def tried(vector: Any) -> Point | None:
            try:
                return self.with_gradient(np.clip(vector, *bounds))
            except (NotFiniteError, RunError):
                return None

        with np.errstate(all="ignore"):
            hessian = Differences(point, tried, bounds, objective.rounding).hessian()
        return replace(
            point, hessian=np.zeros((objective.size,) * 2) if hessian is None else hessian
        )
