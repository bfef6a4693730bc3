"""Give the state the slopes that come from the time of a jump in the right side.

If the rate jumps from `before` to `after` a little later, by `delay`, the state gains
`delay * (before - after)`. The delay that is computed here is zero, but has the slopes of the
switch's time. The terms are kept to second order, where a mere bend in the right side has one too.

This is NumPy code that chad compiles.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.library.scipy.integrate.initial_values import fields

_NEAR = 1e-9  # as a share of the span of the solve


def _gaps(field: Any, t: Any, y: Any) -> Any:
    return np.concatenate([np.zeros(1), *[np.ravel(each) for each in field.run("gaps", t, y)]])


def _sides(field: Any, start: Any, end: Any, y: Any, new: Any) -> Any:
    """Return the time and the state on each side of a switch, along the chord of a step.

    The chord is close to the path, since the control of errors makes such a step very short.
    """

    def along(share: Any) -> Any:
        if share == 1:
            return end, new.copy()
        return start + share * (end - start), y + share * (new - y)

    low, high, before = 0.0, 1.0, field.run("signature", start, y)[0]
    for _ in range(50):
        middle = (low + high) / 2
        is_before = field.run("signature", *along(middle))[0] == before
        low, high = (middle, high) if is_before else (low, middle)
    return along(low), along(high)


def _thrown(field: Any, left: Any, rates: Any, span: Any) -> Any:
    """Return the gap that is closing, how fast it does, and whether that decides the time."""

    def change(tangents: Any) -> Any:
        def gaps(t: Any, y: Any, *varied: Any) -> Any:
            return (_gaps(field.with_varied(varied), t, y),)

        return fields.pushed(gaps, (*left, *field.varied), tangents)[1][0]

    at_rest = [0 * each for each in fields.arbitrary_changes(field.varied)]
    speeds, later = [change((1.0, each, *at_rest)) for each in rates]
    is_thrown = np.abs(_gaps(field, *left)) < _NEAR * span * np.abs(speeds)
    which = np.argmax(is_thrown)
    # Switches that are thrown together must also move together.
    moves = (0.0, fields.arbitrary_change(left[1], 0), *fields.arbitrary_changes(field.varied))
    delays = change(moves) / speeds
    is_apart = is_thrown & (np.abs(delays - delays[which]) > 1e-6 * np.abs(delays[which]))
    is_clear = is_thrown[which] and speeds[which] * later[which] > 0 and not np.any(is_apart)
    return which, intrinsics.stop_gradient(speeds[which]), is_clear


def _gain(field: Any, left: Any, right: Any, rates: Any, which: Any, speed: Any) -> Any:
    def delay_at(t: Any, y: Any) -> Any:
        gap = _gaps(field, t, y)[which]
        return (intrinsics.stop_gradient(gap) - gap) / speed

    (t, y), (old, new) = left, rates
    delay = delay_at(t, y)
    before = field(t + delay / 2, y + delay / 2 * old)
    after = field(right[0] + delay / 2, right[1] + delay * (old - new / 2))
    return (delay + delay_at(t + delay, y + delay * before)) * (before - after)


def with_jump(problem: Any, span: Any, start: Any, end: Any, y: Any, new: Any) -> Any:
    """Return the state after a step, with the slopes of any switch that the step has thrown."""
    field, gain = problem.field, np.zeros(len(y))
    if field.run("signature", start, y)[0] != field.run("signature", end, new)[0]:
        left, right = _sides(field, start, end, y, new)
        old, rate = [intrinsics.stop_gradient(field(*each)) for each in (left, right)]
        which, speed, is_clear = _thrown(field, left, (old, rate), span)
        if is_clear:
            gain = _gain(field, left, right, (old, rate), which, speed)
        else:
            noise = (problem.atol + problem.rtol * np.abs(y)) / span + 1e-8 * np.sum(np.abs(old))
            if np.any(np.abs(old - rate) > noise):
                raise NotImplementedError(
                    "the right side of this equation jumps, and the time of the jump has no clear"
                    " slope, as when the state slides along a threshold; make the switch smooth"
                )
    return new + gain
