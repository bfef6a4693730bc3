"""Interpolate on a grid. A *tap* is an index along one axis, with the weight of its elements."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

_MOST_UNROLLED = 16  # more terms than this take seconds to compile


def spread(x: Any, count: int) -> Any:
    """Return `x` with this many more axes of length 1 at its end."""
    return np.asarray(x)[(..., *(None,) * count)]


def blended(grid: Any, taps: Any, chosen: Any = ()) -> Any:
    """Return the weighted sum of elements, given a list of taps for each of the first axes.

    The indices and weights are arrays that broadcast together, with an element for each point.
    """
    if len(chosen) == len(taps):
        return grid[chosen]
    own, rest = taps[len(chosen)], grid.ndim - len(taps)
    if math.prod([len(each) for each in taps[len(chosen) :]]) > _MOST_UNROLLED:
        indices, weights = np.stack([at for at, _ in own]), np.stack([each for _, each in own])
        points = np.broadcast_shapes(*[np.shape(each[0][0]) for each in taps])
        total = np.zeros((*points, *grid.shape[len(taps) :]))
        for k in range(len(indices)):
            total += spread(weights[k], rest) * blended(grid, taps, (*chosen, indices[k]))
        return total
    terms = [spread(weight, rest) * blended(grid, taps, (*chosen, at)) for at, weight in own]
    return sum(terms[1:], terms[0])
