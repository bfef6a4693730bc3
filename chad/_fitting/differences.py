"""Judge a slope along one direction by central differences, and tell a kink from a fault."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np

Verdict = Literal["agrees", "too noisy", "kink", "fault"]

_RUNG = 4.0  # the ratio of one step to the next
_RUNGS = 10  # on either side of the first step
_SAFETY = 4.0
_ASIDE = 64  # steps, from a kink to the points on either side at which the gradient is tried


class Comparison(NamedTuple):
    verdict: Verdict
    error: float
    gradient: float
    difference: float


@dataclass(frozen=True)
class Line:
    """A function of a distance `t`. Its direction has the size of the input, so steps are pure."""

    outputs: Callable[[float], Any]  # times their cotangents, and NaN where the call fails
    slope: Callable[[float], float]  # by the gradient
    rounding: float
    tolerance: float
    floor: float  # a smaller slope is compared as if it had this size
    reach: int = 0  # more rungs, for an input so small that it may be no guide to the step

    @property
    def step(self) -> float:
        return float(2.0 ** round(math.log2(self.rounding) / 3))  # a power of 2 adds exactly

    def judge(self) -> Comparison:
        found = _At(self, 0.0).compare()
        if found.verdict == "agrees" or math.isnan(found.gradient) or not self._bends():
            return found
        sides = [_At(self, sign * _ASIDE * self.step).compare() for sign in (-1, 1)]
        defined = [each for each in sides if math.isfinite(each.difference)]
        sound = all(each.verdict != "fault" for each in defined)
        return found._replace(verdict="kink" if sound else "fault")

    def _bends(self) -> bool:
        """Tell whether the slopes on the two sides fail to meet as the step shrinks."""
        middle, gaps = self.outputs(0.0), []
        for step in (self.step, self.step / 16):
            gaps.append(
                abs(np.sum((self.outputs(step) - middle) + (self.outputs(-step) - middle))) / step
            )
        noise = self.rounding * np.sum(np.abs(middle)) / step
        return not math.isfinite(gaps[0]) or gaps[1] > max(gaps[0] / 4, 2 * _SAFETY * noise)


class _At:
    def __init__(self, line: Line, t: float) -> None:
        self._line, self._t, self._gradient = line, t, line.slope(t)
        self._central = cache(self._difference)

    def _difference(self, rung: int) -> tuple[float, float]:
        """Return a central difference, and how much of it may be rounding."""
        line, step = self._line, self._line.step * _RUNG**rung
        after, before = line.outputs(self._t + step), line.outputs(self._t - step)
        changed = after != before
        size = np.sum(np.abs(after[changed] if changed.any() else after))
        return float(np.sum(after - before)) / (2 * step), float(line.rounding * size / step)

    def _extrapolated(self, rung: int) -> tuple[float, float]:
        (fine, noise), (coarse, _) = self._central(rung), self._central(rung + 1)
        return fine + (fine - coarse) / (_RUNG**2 - 1), noise

    def _doubt(self, rung: int) -> float:
        value, noise = self._extrapolated(rung)
        doubt = noise + sum(abs(self._extrapolated(rung + k)[0] - value) for k in (-1, 1))
        return math.inf if math.isnan(doubt) else doubt

    def _size(self, difference: float) -> float:
        return max(abs(self._gradient), abs(difference), self._line.floor)

    def _result(self, verdict: Verdict, difference: float) -> Comparison:
        gap = abs(self._gradient - difference)
        error = gap and (gap / self._size(difference) if math.isfinite(gap) else math.inf)
        return Comparison(verdict, error, self._gradient, difference)

    def compare(self) -> Comparison:
        line = self._line
        rungs = sorted(range(-_RUNGS, _RUNGS // 2 + line.reach), key=abs)
        for rung in rungs:
            # The second costs more calls, so the first is kept if it is well within the tolerance.
            for estimate, margin in ((self._central, 10), (self._extrapolated, 1)):
                value, noise = estimate(rung)
                allowed = line.tolerance * self._size(value)
                if max(margin * abs(self._gradient - value), noise) <= allowed < math.inf:
                    return self._result("agrees", value)
        # Doubt falls and then rises with the step. Far beyond, it may fall again and mean nothing.
        best = next((each for each in rungs if self._doubt(each) < math.inf), 0)
        while (
            near := min((each for each in rungs if abs(each - best) <= 2), key=self._doubt)
        ) != best and self._doubt(near) < self._doubt(best):
            best = near
        value, doubt = self._extrapolated(best)[0], self._doubt(best)
        gap, allowed = abs(self._gradient - value), line.tolerance * self._size(value)
        if not gap <= allowed + _SAFETY * doubt < math.inf:
            return self._result("fault", value)
        return self._result(
            "agrees"
            if gap <= allowed and not (self._size(value) and doubt > 100 * allowed)
            else "too noisy",
            value,
        )
