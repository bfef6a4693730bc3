"""Remember the results of a pure function by the contents of its operands, arrays included."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any

import numpy as np

_SAMPLED = 64  # the elements of an array that its hash is made of
_OVERHEAD = 1 << 14  # the bytes that a result counts for, however small it is


class _Contents:
    """An array as a key. Comparing two is much faster than hashing all of one."""

    def __init__(self, array: Any) -> None:
        self.array = array

    def __hash__(self) -> int:
        sample = self.array.flat[:: self.array.size // _SAMPLED + 1]
        return hash((self.array.shape, self.array.dtype, sample.tobytes()))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _Contents) or self.array.dtype != other.array.dtype:
            return False
        bits = f"u{self.array.itemsize}"  # so that a NaN equals itself
        return np.array_equal(self.array.view(bits), other.array.view(bits))


def _key(value: Any, arrays: list[_Contents]) -> Any:
    if type(value) is np.ndarray and value.dtype.kind in "biuf" and value.itemsize <= 8:
        arrays.append(_Contents(value))
        return arrays[-1]
    if isinstance(value, slice):
        return slice, _key((value.start, value.stop, value.step), arrays)
    if isinstance(value, dict):
        return dict, _key(tuple(value.items()), arrays)
    if isinstance(value, tuple | list):
        return type(value), *(_key(each, arrays) for each in value)
    return type(value), value


def _bytes_in(value: Any) -> int:
    parts = value if isinstance(value, tuple) else ()
    return getattr(value, "nbytes", 0) or sum(map(_bytes_in, parts))


class Memo:
    """Keeps the most recently used results, up to `capacity` bytes as their `nbytes` tell them.

    It keeps the `least` latest ones however large they are. Threads may share it without a lock:
    at worst a result is computed twice.
    """

    def __init__(self, capacity: int, least: int) -> None:
        self._capacity, self._least = capacity, least
        self._entries: OrderedDict[Hashable, tuple[Hashable, Any, int]] = OrderedDict()
        self._size = 0

    def call(self, function: Callable[..., Any], *operands: Any) -> Any:
        """Return `function(*operands)`. Nobody may change the result, or anything that it holds."""
        arrays: list[_Contents] = []
        key = function, _key(operands, arrays)
        try:
            entry = self._entries.get(key)
        except TypeError:  # an operand has no hash, and so may change
            return function(*operands)
        if entry:
            with suppress(KeyError):
                self._entries.move_to_end(entry[0])
            return entry[1]
        result = function(*operands)
        for each in arrays:
            each.array = each.array.copy()
        size = _OVERHEAD + _bytes_in((result, *(each.array for each in arrays)))
        self._entries[key] = key, result, size
        self._size += size
        with suppress(KeyError):
            while self._size > self._capacity and len(self._entries) > self._least:
                self._size -= self._entries.popitem(last=False)[1][2]
        return result

    def clear(self) -> None:
        self._entries.clear()
        self._size = 0
