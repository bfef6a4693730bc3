"""The solution of an equation at every time, with its slopes. See Note [Differential equations].

This is NumPy code that chad compiles.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from chad.lang.python.library.scipy.integrate.initial_values import grid, jumps, methods


class Trajectory:
    def __init__(self, problem: Any) -> None:
        times, self.first_stiff, self.status = grid.grid_of(problem)
        times[0] = problem.start  # the only time of the grid that can have a slope
        self.field, self.direction, self.times = problem.field, problem.direction, times
        self.is_stiff, self.span = problem.is_stiff, abs(times[-1] - times[0])
        y, states = problem.y.copy(), []
        for at in range(len(times)):
            states.append(y)
            end = times[min(at + 1, len(times) - 1)]
            new = self._stepped(at, end, y)
            if problem.field.has("signature"):
                new = jumps.with_jump(problem, self.span, times[at], end, y, new)
            y = new
        self.states = np.array(states)

    def _stepped(self, at: Any, end: Any, y: Any) -> Any:
        is_stiff = at >= self.first_stiff if self.is_stiff is None else self.is_stiff
        return methods.step(self.field, self.times[at], end, y, is_stiff)[0]

    def after(self, at: Any, t: Any) -> Any:
        """Return the state at a time within the step of this index."""
        return self._stepped(at, t, self.states[at])

    def state(self, t: Any) -> Any:
        low, high = 0, len(self.times)
        while high - low > 1:
            middle = (low + high) // 2
            is_reached = self.direction * (t - self.times[middle]) >= 0
            low, high = (middle, high) if is_reached else (low, middle)
        return self.after(low, t)

    def rows(self, times: Any) -> Any:
        """Return a row with the state for each of these times."""
        found = np.zeros((len(times), self.states.shape[1]))
        for at in range(len(times)):
            found[at] = self.state(np.float64(times[at]))
        return found
