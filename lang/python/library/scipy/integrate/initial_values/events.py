"""Find the events of `solve_ivp`. Their times have the slopes of the implicit function theorem.

This is NumPy code that chad compiles.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.library.scipy.integrate.initial_values import fields
from chad.lang.python.library.scipy.integrate.initial_values.grid import EPSILON

_ORDERS = 5  # each round of Newton's method makes the slopes of one more order right


class Event:
    """`level` is a function of the time and the state. The solve stops after `limit` zeros."""

    def __init__(self, level: Any, direction: Any, terminal: Any) -> None:
        if terminal is not None and (terminal < 0 or terminal != int(terminal)):
            raise ValueError("`terminal` of an event must be a bool or a positive integer")
        self.level, self.direction = level, direction
        self.limit = float(terminal) if terminal else np.inf

    def crosses(self, old: Any, new: Any) -> Any:
        rises, falls = (old <= 0) & (new >= 0), (old >= 0) & (new <= 0)
        return (rises & (self.direction >= 0)) | (falls & (self.direction <= 0))

    def _zero(self, path: Any, at: Any, first: Any) -> Any:
        """Return the time of a zero within a step, and the level's rate of change there."""
        low, high = path.times[at], path.times[at + 1]
        blur = 4 * EPSILON * max(abs(low), abs(high))
        t, rounds, is_found, level, speed = low, 0, False, first, 1.0
        while not is_found:
            y = path.after(at, t)
            rates = (1.0, path.field(t, y))
            (level,), (speed,) = fields.pushed(lambda s, z: (self.level(s, z),), (t, y), rates)
            low, high = (t, high) if np.sign(level) == np.sign(first) else (low, t)
            guess, rounds = t - level / speed, rounds + 1
            is_found = level == 0 or abs(guess - t) <= blur or not abs(high - low) > blur
            if not is_found:  # Newton's method, unless it leaves the bracket or takes long
                t = (
                    guess
                    if (guess - low) * (guess - high) < 0 and rounds < 12
                    else (low + high) / 2
                )
        if level == 0 and speed == 0 and t == path.times[0]:
            speed = 1.0  # the solve starts at rest on the event
        if fields.is_differentiating() and not abs(level) < 1e-9 * path.span * abs(speed):
            raise NotImplementedError(
                "the time of this event has no slope, since its function does not pass smoothly"
                " through zero; return a difference, such as `y[0] - threshold`"
            )
        return intrinsics.stop_gradient(t), intrinsics.stop_gradient(speed)

    def occurrences(self, path: Any) -> Any:
        """Return the times of the event, and a row with the state at each."""
        levels = np.array(
            [self.level(path.times[k], path.states[k]) for k in range(len(path.times))]
        )
        steps = np.flatnonzero(self.crosses(levels[:-1], levels[1:]))
        times, rows = np.zeros(len(steps)), np.zeros((len(steps), path.states.shape[1]))
        for number in range(len(steps)):
            at = steps[number]
            (t, speed), y = self._zero(path, at, levels[at]), path.states[at].copy()
            for _ in range(_ORDERS if fields.is_differentiating() else 1):
                y = path.after(at, t)
                if fields.is_differentiating():
                    level = self.level(t, y)
                    t = t - (level - intrinsics.stop_gradient(level)) / speed
            times[number], rows[number] = t, y
        return times, rows


def until_stopped(events: Any, path: Any, end: Any) -> Any:
    """Return the time at which a solve ends, and the occurrences of each event up to then."""
    found = [each.occurrences(path) for each in events]
    for each, (times, _) in zip(events, found):  # noqa: B905
        if len(times) >= each.limit and path.direction * (times[-1] - end) <= 0:
            end = times[-1]
    counts = [np.sum(path.direction * (times - end) <= 0) for times, _ in found]
    return end, [(times[:count], rows[:count]) for (times, rows), count in zip(found, counts)]  # noqa: B905
