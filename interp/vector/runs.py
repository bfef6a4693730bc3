"""Split a known index into a few runs that are each affine, and so each a slice.

`(i + 1) % n` has two runs, and the index of an array that is padded with its edges has three. Such
an index needs no gather and no scatter.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from chad.interp.vector.lanes import Affine, Axis, Scalar, Value, lanes_of
from chad.lang.frozen import frozen

_MOST_RUNS = 5
_SHORTEST_MEAN = 3  # with shorter runs on average, the index has no pattern worth following


@frozen
class Run:
    """Position k of `lane` is position `first + k` of `whole`, and has index `start + step * k`."""

    whole: Axis
    lane: Axis
    first: int
    start: int
    step: int

    @property
    def index(self) -> Affine:
        return Affine(self.start, {self.lane: self.step} if self.step else {})


def runs_of(index: Scalar, size: int) -> list[Run]:
    """Return the runs of an index into an axis of that size, the longest first.

    The list is empty unless the index is known, varies along one lane and has few runs.
    """
    if not (isinstance(index, Value) and index.node.op == "constant" and len(index.axes) == 1):
        return []
    (whole,), runs, first = index.axes, list[Run](), 0
    positions = np.clip(index.node.value, 0, size - 1)  # those outside belong to dead lanes
    while first < whole.size:
        if len(runs) == min(_MOST_RUNS, whole.size // _SHORTEST_MEAN):
            return []
        steps = np.diff(positions[first:])
        count = 1 + int(np.argmax(np.append(steps != steps[:1], True)))
        # Any two indices are a run, but the second may be the start of a longer one.
        count, step = (count, int(steps[0])) if count > 2 else (1, 1)
        runs.append(Run(whole, replace(whole, size=count), first, int(positions[first]), step))
        first += count
    return sorted(runs, key=lambda run: -run.lane.size)


def is_alone(axis: Axis, indices: Mapping[Axis, Scalar]) -> bool:
    """Tell whether the index of this axis shares no lane with any of the others."""
    own = lanes_of(indices[axis])
    return all(own.isdisjoint(lanes_of(at)) for other, at in indices.items() if other is not axis)
