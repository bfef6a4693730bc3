"""Quadratic models of the loss, which say how much is left to gain near a point.

Each parameter is measured in units of its own curvature, so no model depends on their scales.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

_MOST_DIRECTIONS = 50  # of conjugate gradients, for one step of Newton's method
_PROBES = 4  # random directions, for one estimate of the parameters' scales


@dataclass(frozen=True, eq=False)
class Point:
    """All the parameters as one vector, and what has been computed there."""

    vector: Any
    value: float
    gradient: Any
    norm: float  # of the gradient, apart from the parts that bounds block
    hessian: Any = None
    residuals: Any = None
    jacobian: Any = None

    @property
    def is_sparse(self) -> bool:
        return hasattr(self.jacobian if self.hessian is None else self.hessian, "indptr")

    @cached_property
    def triangle(self) -> Any:
        """The Jacobian beside the residuals, rotated into a square with the same products."""
        found: Any = np.linalg.qr(np.column_stack([self.jacobian, self.residuals]), "r")
        square = np.zeros((found.shape[1],) * 2)
        square[: len(found)] = found
        return square


@dataclass(frozen=True)
class Model:
    """Newton's step and what it should gain, which is infinite if the model has no minimum."""

    step: Any
    gain: float
    free: Any  # marks the parameters that no bound holds
    scale: Any  # for each parameter, the root of its own curvature
    # The eigenvalues and eigenvectors of the scaled Hessian of the free parameters, if it is known
    curvatures: Any = None
    axes: Any = None
    flat: Any = None  # marks the axes whose curvature is lost in rounding


def held_at_bounds(point: Point, scale: Any, bounds: tuple[Any, Any]) -> tuple[Any, Any]:
    """Mark the parameters that a step of their own would take to a bound, and give those steps."""
    (lower, upper), slope = bounds, point.gradient
    room = np.where(slope > 0, lower, upper) - point.vector
    held = (np.abs(room) * scale * scale < np.abs(slope)) | (lower == upper)
    held |= np.isfinite(room) & (scale == 0) & (slope != 0)
    return held, np.where(held, room, 0)


def of_residuals(point: Point, bounds: tuple[Any, Any], rounding: float) -> Model:
    """Give the model of Gauss and Newton, in which the residuals are linear."""
    matrix, residuals = math.sqrt(2) * point.triangle[:, :-1], point.triangle[:, -1]
    scale = np.hypot.reduce(matrix, axis=0)
    held, step = held_at_bounds(point, scale, bounds)
    units = np.where(scale > 0, scale, 1)[free := ~held]
    left, sizes, axes = np.linalg.svd(matrix[:, free] / units, full_matrices=False)
    flat = sizes <= rounding**0.75
    parts = np.where(flat, 0, residuals @ left)
    gain = float(parts @ parts - point.gradient @ step)
    if point.value and not scale.any():  # only second derivatives can tell
        gain = math.inf
    step[free] = -math.sqrt(2) * (parts / np.where(flat, 1, sizes)) @ axes / units
    return Model(step, gain, free, scale, sizes**2, axes.T, flat)


def of_hessian(point: Point, hessian: Any, bounds: tuple[Any, Any], accuracy: float) -> Model:
    scale = np.sqrt(np.abs(np.diagonal(hessian)))
    held, step = held_at_bounds(point, scale, bounds)
    units = np.where(scale > 0, scale, 1)[free := ~held]
    scaled = hessian[np.ix_(free, free)] / units / units[:, None]
    curvatures, axes = np.linalg.eigh(np.nan_to_num(scaled + scaled.T, posinf=0, neginf=0) / 2)
    slopes, least = point.gradient[free] / units @ axes, accuracy * len(units)
    lengths = slopes / np.maximum(np.abs(curvatures), least)
    gain = float(slopes @ lengths / 2 - point.gradient @ step)
    if (falling := curvatures < -math.sqrt(least)).any():  # no slope leads off a saddle
        far = np.maximum(np.abs(lengths), math.sqrt(abs(point.value)) or 1)
        lengths = np.where(falling, np.copysign(far, lengths), lengths)
    if falling.any() or point.gradient[free & (scale == 0)].any():
        gain = math.inf
    step[free] = -axes @ lengths / units
    return Model(step, gain, free, scale, curvatures, axes, curvatures <= 16 * least)


@dataclass(frozen=True)
class Differences:
    """The curvature around a point, from central differences of exact gradients."""

    point: Point
    tried: Callable[[Any], Point | None]  # stays within the bounds, and gives None for a failure
    bounds: tuple[Any, Any]
    rounding: float

    def _change(self, step: Any) -> tuple[Any, Any]:
        """Return the changes of the point and of the gradient, across a step to either side."""
        ahead, behind = (self.tried(self.point.vector + each) for each in (step, -step))
        if ahead is None or behind is None:
            raise FloatingPointError
        return ahead.vector - behind.vector, ahead.gradient - behind.gradient

    def hessian(self) -> Any:
        """Return the Hessian, or None if the loss is not defined all around."""
        size, (lower, upper) = len(self.point.vector), self.bounds
        found = np.zeros((size, size))
        for at in np.flatnonzero(lower < upper):
            step = np.zeros(size)
            step[at] = self.rounding ** (1 / 3) * (abs(self.point.vector[at]) or 1.0)
            for attempt in range(10):  # a parameter may be near 0 only by chance
                try:
                    moved, change = self._change(step * 100.0**attempt)
                except FloatingPointError:
                    if attempt:
                        break
                    return None
                found[at] = change / moved[at]
                if abs(change[at] * moved[at]) > self.rounding * abs(self.point.value):
                    break
        return np.nan_to_num(found + found.T, posinf=0, neginf=0) / 2

    def _product(self, direction: Any) -> Any:
        sizes = np.abs(self.point.vector)
        reach = np.maximum(sizes, 1e-3 * sizes.max() or 1.0)
        length = self.rounding ** (1 / 3) / np.max(np.abs(direction) / reach)
        return self._change(length * direction)[1] / (2 * length)

    def _scale(self, free: Any) -> Any:
        """Estimate the scales that give all rows of the Hessian one length."""
        random, scale = np.random.default_rng(0), np.ones(len(free))
        for _ in range(2):
            signs = (random.choice([-1, 1], len(free)) * free for _ in range(_PROBES))
            rows = sum(np.abs(self._product(each / scale)) for each in signs) / _PROBES
            scale = np.where(rows > 0, np.sqrt(rows) * np.sqrt(scale), scale)
        return scale

    def by_conjugate_gradients(self, enough: float = math.inf) -> Model | None:
        """Solve for Newton's step with no matrix, and stop once it would gain more than `enough`.

        The result is None if the loss does not curve upwards, or is not defined all around.
        """
        point, (lower, upper) = self.point, self.bounds
        free = (np.where(point.gradient > 0, lower, upper) != point.vector) & (lower < upper)
        try:
            first = self._solved(free, np.full(len(free), math.sqrt(point.norm)), 1, enough)
            if first and first.gain > enough:
                return first
            return self._solved(free, self._scale(free), _MOST_DIRECTIONS, enough)
        except FloatingPointError:
            return None

    def _solved(self, free: Any, scale: Any, directions: int, enough: float) -> Model | None:
        slope = free * self.point.gradient / scale
        length = float(np.hypot.reduce(slope))
        direction = residual = -slope / length
        step, gain = np.zeros(len(free)), 0.0
        for _ in range(directions):
            curved = free * self._product(direction / scale) / scale
            if not (curvature := direction @ curved) > 0:
                break
            distance = (before := residual @ residual) / curvature
            step, residual = step + distance * direction, residual - distance * curved
            gain += length * distance * before * length / 2
            if (after := residual @ residual) < self.rounding**2 or gain > enough:
                break
            direction = residual + after / before * direction
        return Model(length * step / scale, gain, free, scale) if step.any() else None
