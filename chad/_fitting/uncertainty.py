"""The standard errors and the covariance of fitted parameters."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from chad._fitting import curvature
from chad._fitting.curvature import Model, Point
from chad._fitting.evaluation import Evaluation
from chad._fitting.objective import NotFiniteError, Objective
from chad._fitting.programs import joined
from chad.lang.errors import RunError

_INVOLVED = 1e-5  # the share of a flat axis above which a parameter moves along it


@dataclass(frozen=True)
class Uncertainty:
    covariance: Any
    undetermined: Any  # marks the parameters that can move and leave the fit as good
    freedom: int | None  # the residuals that are left to estimate their variance from


def estimate(objective: Objective, evaluation: Evaluation, point: Point | None) -> Uncertainty:
    """`point` is the best one, if the optimiser has left it."""
    size, bounds, vector = (
        objective.size,
        (objective.lower, objective.upper),
        joined(objective.best),
    )
    covariance, undetermined = np.full((size, size), np.nan), np.zeros(size, bool)
    if not math.isfinite(objective.value):
        return Uncertainty(covariance, undetermined, None)
    with np.errstate(all="ignore"):
        if objective.residuals:
            if point is None or point.jacobian is None or point.is_sparse:
                point = evaluation.with_jacobian(vector)
            model = curvature.of_residuals(point, bounds, objective.rounding)
            freedom = len(point.residuals) - int((~model.flat).sum())
            # The Hessian of a sum of squares is twice the Jacobian's product with itself.
            variance = 2 * point.value / freedom if freedom > 0 else math.inf
        else:
            if point is None or point.hessian is None or point.is_sparse:
                point = evaluation.with_hessian(vector)
            model, freedom, variance = _of_likelihood(objective, evaluation, point), None, 1.0
        free, kept = model.free, ~model.flat
        roots = model.axes[:, kept] / np.sqrt(model.curvatures[kept]) / model.scale[free, None]
        covariance[np.ix_(free, free)] = variance * (roots @ roots.T)
    undetermined[free] = np.linalg.norm(model.axes[:, model.flat], axis=1) > _INVOLVED
    covariance[undetermined] = covariance[:, undetermined] = np.nan
    covariance[undetermined, undetermined] = np.inf
    return Uncertainty(covariance, undetermined, freedom)


def _of_likelihood(objective: Objective, evaluation: Evaluation, point: Point) -> Model:
    """Give the model at a point, without the curvature that one more step would take away.

    Along a curved valley, as that of `a * b`, the Hessian is singular only on the very floor.
    """
    bounds = objective.lower, objective.upper
    model = curvature.of_hessian(point, point.hessian, bounds, objective.hessian_accuracy)
    free, units = model.free, np.where(model.scale > 0, model.scale, 1)[model.free]
    is_weak = model.curvatures < objective.rounding ** (1 / 4)
    if not (is_weak & ~model.flat).any():
        return model
    firm, vector = model.axes[:, ~is_weak], point.vector.copy()
    vector[free] += firm @ (firm.T @ (model.step[free] * units)) / units
    try:
        hessian = evaluation.with_hessian(np.clip(vector, *bounds)).hessian[np.ix_(free, free)]
    except (NotFiniteError, RunError):
        return model
    again = np.einsum("ik,ij,jk->k", model.axes, hessian / units / units[:, None], model.axes)
    return replace(model, flat=model.flat | (is_weak & (again < model.curvatures / 2)))
