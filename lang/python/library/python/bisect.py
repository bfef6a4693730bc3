"""Models of `bisect`. They halve the range as CPython does, so they agree on unsorted items too."""

from __future__ import annotations

import operator
from typing import Any

from chad.lang.python.values.registry import written


@written("bisect.bisect_left")
def _bisect_left(a: Any, x: Any, lo: Any = 0, hi: Any = None, *, key: Any = None) -> Any:
    return _first(a, lo, hi, key, lambda item: not item < x)


@written("bisect.bisect_right bisect.bisect")
def _bisect_right(a: Any, x: Any, lo: Any = 0, hi: Any = None, *, key: Any = None) -> Any:
    return _first(a, lo, hi, key, lambda item: x < item)


def _first(items: Any, lo: Any, hi: Any, key: Any, is_past: Any) -> Any:
    """Return the first position from `lo` up to `hi` whose item is past the one that is sought."""
    low, high = operator.index(lo), -1 if hi is None else operator.index(hi)
    if low < 0:
        raise ValueError("`lo` of `bisect` cannot be negative")
    if high == -1:
        high = len(items)
    while low < high:
        middle = (low + high) // 2
        if is_past(items[middle] if key is None else key(items[middle])):
            high = middle
        else:
            low = middle + 1
    return low
