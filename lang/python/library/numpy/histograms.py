"""Models of NumPy's functions that sort numbers into bins."""

from __future__ import annotations

from typing import Any

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.values.registry import written


@written("numpy.digitize")
def _digitize(x: Any, bins: Any, right: bool = False) -> Any:
    bins = np.asarray(bins)
    if bins.ndim != 1:
        raise ValueError("the bins of `digitize` must be a vector")
    if intrinsics.holds_anywhere(np.isnan(bins)):
        raise NotImplementedError("the bins of `digitize` must not be NaN")
    edges = bins.astype(float)  # NumPy finds their direction in float64
    falls = intrinsics.holds_anywhere(edges[1:] < edges[:-1])
    if falls and intrinsics.holds_anywhere(edges[1:] > edges[:-1]):
        raise ValueError("the bins of `digitize` must rise or fall throughout")
    side: Any = "left" if intrinsics.known(right, "`right`") else "right"
    found = np.searchsorted(np.where(falls, bins[::-1], bins), x, side)
    return np.where(falls, len(bins) - found, found)


@written("numpy.histogram_bin_edges")
def _edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Any:
    if weights is not None and np.shape(weights) != np.shape(a):
        raise ValueError("the weights of a histogram must have the shape of its data")
    if isinstance(bins, str):
        raise NotImplementedError("a rule for the bins is not supported; give their number")
    a = np.ravel(a)
    if a.dtype == np.bool_:
        raise NotImplementedError("a histogram of bools is not supported; use `.astype(int)`")
    if np.ndim(bins):
        edges = np.asarray(bins)
        if edges.ndim > 1 or intrinsics.holds_anywhere(edges[:-1] > edges[1:]):
            raise ValueError("the edges of the bins must be a vector that rises")
        return edges
    count = intrinsics.integer(bins, "the number of bins")
    if count < 1:
        raise ValueError("a histogram needs at least one bin")
    low, high = _limits(a, range)
    kind = intrinsics.common_dtype(low, high, a, 1.0)
    margin = 0.5 if low == high else 0.0
    edges = np.linspace(low - margin, high + margin, count + 1, dtype=kind)
    if not np.all(edges[:-1] < edges[1:]) or np.isinf(edges[-1] - edges[0]):
        raise NotImplementedError("floats cannot divide this range into so many bins")
    return edges


def _limits(a: Any, given: Any) -> Any:
    """Return the outer edges of a histogram's bins."""
    if given is not None:
        low, high = given
        if np.ndim(low) or np.ndim(high):
            raise NotImplementedError("the `range` of a histogram must be two numbers")
    elif len(a) == 0:
        low, high = a.dtype.type(0), a.dtype.type(1)
    else:
        low, high = np.min(a), np.max(a)
    if not (low <= high and np.isfinite(low) and np.isfinite(high)):
        raise ValueError("the range of a histogram must be finite, and must not fall")
    return low, high


def _even_places(edges: Any, a: Any) -> Any:
    """Find each value's bin by dividing, and then move it by one if rounding has misplaced it."""
    last = len(edges) - 2
    guess = np.clip(((a - edges[0]) / (edges[-1] - edges[0]) * (last + 1)).astype(int), 0, last)
    return guess - (a < edges[guess]) + (a >= edges[guess + 1])


@written("numpy.histogram")
def _histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    edges, a = _edges(a, bins, range, weights), np.ravel(a)
    if len(edges) < 2 or intrinsics.holds_anywhere(np.isnan(edges)):
        raise NotImplementedError("a histogram needs two edges or more, and none may be NaN")
    is_even = np.ndim(bins) == 0
    low, high = edges[0], edges[-1]
    if is_even and range is not None and range[0] != range[1]:  # these may have more digits
        is_inside = (a >= range[0]) & (a <= range[1])
    else:
        is_inside = (a >= low) & (a <= high)
    if is_even:
        places = _even_places(edges, np.where(is_inside, a.astype(edges.dtype), low))
    else:
        places = np.searchsorted(edges, a, "right") - 1
    terms = np.ones(len(a), int) if weights is None else np.ravel(weights)
    if terms.dtype == np.bool_:
        raise NotImplementedError("weights that are bools are not supported; use `.astype(int)`")
    if not is_even and intrinsics.holds_anywhere(~np.isfinite(terms)):
        # NumPy takes differences of a running total, so one such weight would spoil other bins.
        raise NotImplementedError("with these bins, the weights must be finite")
    counts = np.zeros(len(edges) - 1, terms.dtype)
    np.add.at(counts, np.clip(places, 0, len(counts) - 1), np.where(is_inside, terms, 0))
    if density is not None and intrinsics.known(density, "`density`"):
        return counts / np.diff(edges).astype(float) / np.sum(counts), edges
    return counts, edges
