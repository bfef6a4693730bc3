"""Interpolate on a grid. A *tap* is an index along one axis, with the weight of its elements."""

from __future__ import annotations

from typing import Any

import numpy as np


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
    terms = [spread(weight, rest) * blended(grid, taps, (*chosen, at)) for at, weight in own]
    return sum(terms[1:], terms[0])
