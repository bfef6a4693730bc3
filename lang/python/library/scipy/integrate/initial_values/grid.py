"""Choose the times at which a solver steps. See Note [Differential equations].

This is NumPy code that chad compiles.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.library.scipy.integrate.initial_values import fields, methods

EPSILON = 2.0**-52
_CAPACITY = 4096  # a grid with more points is found twice, since its array needs a size beforehand
_NEVER = 1 << 62
_LOOSEST = 1e-6  # with looser tolerances, steps of high order would pass over events
_RUNNING = 2  # a status; the others are SciPy's


class Problem:
    """An initial value problem. `is_stiff` is None if the solver has to find that out."""

    def __init__(self, field: Any, start: Any, end: Any, y: Any, is_stiff: Any) -> None:
        self.field, self.start, self.end, self.y, self.is_stiff = field, start, end, y, is_stiff
        self.direction = 1.0 if end >= start else -1.0
        self.events: Any = ()

    def set_limits(self, rtol: Any, atol: Any, first_step: Any, max_step: Any) -> None:
        self.rtol = np.minimum(np.maximum(rtol, 100 * EPSILON), _LOOSEST)
        self.atol, self.first_step, self.max_step = atol + 1e-300, first_step, max_step


def _norm(x: Any) -> Any:
    return np.sqrt(np.sum(x * x) / max(len(x), 1))


def _first_size(problem: Any) -> Any:
    """Return a step in which the state changes by about a hundredth."""
    scale = problem.atol + problem.rtol * np.abs(problem.y)
    size, rate = _norm(problem.y / scale), _norm(problem.field(problem.start, problem.y) / scale)
    guess = 0.01 * size / rate if size > 1e-5 and 1e-5 < rate < np.inf else 1e-6
    return problem.first_step if problem.first_step > 0 else guess


def _attempt(problem: Any, changes: Any, t: Any, end: Any, y: Any, probe: Any, stiff: Any) -> Any:
    """Take a step. Return the state, the probe, and the error of each as a share of its limit."""

    def taken(z: Any, *varied: Any) -> Any:
        return methods.step(problem.field.with_varied(varied), t, end, z, stiff)

    def share(error: Any, old: Any, new: Any, floor: Any) -> Any:
        return _norm(error / (floor + problem.rtol * np.maximum(np.abs(old), np.abs(new))))

    if probe is None:
        new, error = taken(y, *problem.field.varied)
        return new, None, share(error, y, new, problem.atol), 0.0
    points = (y, *problem.field.varied)
    (new, error), (moved, slip) = fields.pushed(taken, points, (probe, *changes))
    rounding = 50 * EPSILON * _norm(moved)  # a slope that cancels to 0 has this much noise
    of_probe = share(slip, probe, moved, problem.atol + rounding)
    if not np.isfinite(of_probe):  # a slope that is infinite must not stop the solve
        of_probe, moved = 0.0, np.where(np.isfinite(moved), moved, 0.0)
    return new, moved, share(error, y, new, problem.atol), of_probe


def _up_to_switch(field: Any, t: Any, end: Any, y: Any) -> Any:
    """Cut a step short of a switch that the time throws, or else just across one that is at hand.

    Return its end, and whether it crosses. So no pulse is passed over, however short.
    """
    before, is_across = field.run("clock", t, y)[0], False
    if field.run("clock", end, y)[0] != before:
        low, high, blur = t, end, 4 * EPSILON * max(abs(t), abs(end))
        while abs(high - low) > blur:
            middle = (low + high) / 2
            is_before = field.run("clock", middle, y)[0] == before
            low, high = (middle, high) if is_before else (low, middle)
        is_across = abs(low - t) <= 4 * blur
        end = high if is_across else low - np.copysign(blur, end - t)
    return end, is_across


def _search(problem: Any, capacity: Any) -> Any:
    """Return the grid's first times, its number of steps, its first stiff step and a status."""
    field, direction, events = problem.field, problem.direction, problem.events
    t, y, size, probe = problem.start, problem.y.copy(), _first_size(problem), None
    if fields.may_vary(y) or field.varied:
        probe = fields.arbitrary_change(y, 0) * fields.may_vary(y)
    changes = fields.arbitrary_changes(field.varied)
    times, count, status = np.full(capacity, t), 0, 0 if t == problem.end else _RUNNING
    first_stiff, attempts, crossings, may_grow = _NEVER, 0, 0, True
    levels = np.array([each.level(t, y) for each in events])
    left = np.array([each.limit for each in events])
    while status == _RUNNING:
        smallest = 10 * EPSILON * abs(t) + 1e-290
        is_stiff, is_trial, attempts = problem.is_stiff, False, attempts + 1
        if is_stiff is None:
            # Now and then the stiff method tries a longer step, and it takes over if that works.
            is_trial = first_stiff == _NEVER and attempts % (50 + len(y)) == 0
            is_stiff = is_trial or first_stiff != _NEVER
        wanted = max(min(5 * size if is_trial else size, problem.max_step), smallest)
        end = problem.end if wanted >= abs(problem.end - t) else t + direction * wanted
        is_across = False
        if field.has("clock") and crossings < 8:  # more in a row come from rounding
            end, is_across = _up_to_switch(field, t, end, y)
        taken = abs(end - t)
        new, moved, error, of_probe = _attempt(problem, changes, t, end, y, probe, is_stiff)
        error = np.maximum(error, of_probe if taken > 1000 * smallest else 0.0)
        growth = min(max(0.85 * error**-0.2, 0.2), 8.0) if np.isfinite(error) else 0.2
        if (error <= 1 or is_across) and np.isfinite(_norm(new * 0)):
            size = max(taken * (growth if may_grow else 1.0), size if taken < size / 2 else 0.0)
            first_stiff = count if is_trial and taken > 0.9 * wanted else first_stiff
            if is_trial and first_stiff == _NEVER:  # it was cut short, and so shows nothing
                continue
            t, y, probe, count, may_grow = end, new, moved, count + 1, True
            times[min(count, capacity - 1)] = t
            crossings = crossings + 1 if is_across or crossings >= 8 else 0
            status = 0 if t == problem.end else status
            if events:
                for at, each in enumerate(events):
                    level = each.level(t, y)
                    left[at] -= each.crosses(levels[at], level)
                    levels[at] = level
                status = 1 if np.min(left) <= 0 else status
        elif not is_trial:
            size, may_grow = taken * growth, False
            status = status if smallest <= size < np.inf else -1
    return times, count, first_stiff, status


def grid_of(problem: Any) -> Any:
    """Return the times of the grid, the index of its first stiff step, and SciPy's status."""
    times, count, first_stiff, status = _search(problem, _CAPACITY)
    places = np.arange(count + 1)
    found = times[places] if count < _CAPACITY else _search(problem, count + 1)[0][places]
    return intrinsics.stop_gradient(found), first_stiff, status
