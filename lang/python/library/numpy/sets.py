"""Models of NumPy's functions that treat an array as a set."""

from __future__ import annotations

from typing import Any

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.values.registry import written


@written("numpy.unique")
def _unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    *,
    equal_nan: bool = True,
) -> Any:
    """Keep the first of equal elements, which then gets the whole slope."""
    flat = np.ravel(ar)
    order = np.argsort(flat, kind="stable")
    ordered, steps = flat[order], np.arange(len(flat))
    before = ordered[np.maximum(steps - 1, 0)]
    is_new = ordered != before
    if flat.dtype.kind == "f":
        if equal_nan:
            is_new = is_new & ~np.isnan(before)
        elif return_inverse and not return_index and np.sum(np.isnan(flat)) > 1:
            raise NotImplementedError("the order of these NaNs is left open; add `return_index`")
    is_new = is_new | (steps == 0)
    starts, groups = np.flatnonzero(is_new), np.cumsum(is_new) - 1
    found = [ordered[starts]]
    if intrinsics.known(bool(return_index), "`return_index`"):
        found.append(order[starts])
    if intrinsics.known(bool(return_inverse), "`return_inverse`"):
        inverse = np.zeros(len(flat), int)
        np.add.at(inverse, order, groups)
        found.append(inverse.reshape(np.shape(ar)))
    if intrinsics.known(bool(return_counts), "`return_counts`"):
        counts = np.zeros(len(starts), int)
        np.add.at(counts, groups, 1)
        found.append(counts)
    return found[0] if len(found) == 1 else tuple(found)


@written("numpy.isin")
def _isin(element: Any, test_elements: Any, *, invert: bool = False) -> Any:
    element, among = np.asarray(element), np.ravel(test_elements)
    kind = intrinsics.common_dtype(element, among)
    element, ordered = element.astype(kind), np.sort(among.astype(kind))
    at = np.searchsorted(ordered, element)
    found = (at < len(ordered)) & (np.append(ordered, np.zeros(1, kind))[at] == element)
    return ~found if invert else found
