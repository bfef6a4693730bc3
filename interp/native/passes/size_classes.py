"""Group sizes into classes, each of which shares one kernel.

A small size is a class of its own, and is a constant in its kernel. For a large one, the class only
guides the choices of the passes.
"""

from __future__ import annotations

import bisect
import math
from dataclasses import dataclass

_LARGEST_EXACT = 16
_STARTS = (-(2**63), 0, _LARGEST_EXACT + 1, 2**6, 2**8, 2**10, 2**12, 2**15, 2**20, 2**31, 2**63)


@dataclass(frozen=True)
class SizeClass:
    """The sizes from `low` to `high`, inclusive."""

    low: int
    high: int

    @classmethod
    def of(cls, size: int) -> SizeClass:
        if 0 <= size <= _LARGEST_EXACT:
            return cls(size, size)
        at = bisect.bisect(_STARTS, size)
        return cls(_STARTS[at - 1], _STARTS[at] - 1)

    @property
    def is_exact(self) -> bool:
        return self.low == self.high

    @property
    def typical(self) -> float:
        """The size that the cost model assumes for this class."""
        return round(math.sqrt(self.low * min(self.high, 8 * self.low))) if self.low > 0 else 0

    @property
    def bits(self) -> int:
        """The number of bits that the magnitude of any size in the class fits in."""
        return max(-self.low, self.high).bit_length()
