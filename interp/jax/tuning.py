"""The options of XLA's compiler for a graph that runs on a CPU."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from chad.interp.jax.barriers import REMOVES_BARRIERS
from chad.interp.vector.graph import Region

_SHARES_LOOPS = "cpu-parallel-task-assigner"
_SMALLEST_SHARED = 1 << 16  # to hand a shorter loop to other threads takes longer than to run it
_WIDEST_VECTORS = 512  # in bits; XLA otherwise stops at 256
_UNKNOWN_STEPS = 100


def options_for(region: Region) -> dict[str, Any]:
    passes = list(_passes(region))
    shared = sum(size * count for size, count in passes if size >= _SMALLEST_SHARED)
    is_small = 2 * shared < sum(size * count for size, count in passes)
    return {
        "xla_cpu_prefer_vector_width": _WIDEST_VECTORS,
        "xla_disable_hlo_passes": ",".join([REMOVES_BARRIERS, *[_SHARES_LOOPS] * is_small]),
    }


def elements_computed(region: Region) -> int:
    """Estimate the work of a call."""
    return sum(size * count for size, count in _passes(region))


def _passes(region: Region, times: int = 1) -> Iterator[tuple[int, int]]:
    """Yield the size of each array that is computed, and how often it is."""
    for node in region.steps:
        if node.op == "repeat":
            (conditional, body), count = node.attributes, node.arguments[0]
            is_known = count.op == "constant" and not conditional
            yield from _passes(body, times * (int(count.value) if is_known else _UNKNOWN_STEPS))
        elif node.op in ("map", "place", "contract", "take"):
            yield node.size, times
