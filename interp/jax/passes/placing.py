"""Turn the writes to fixed slices into pads and selections, which XLA fuses.

An `update` in place is a pass of its own over its slice, and XLA must order it after all reads of
its array. A `place` has the same operands and result, but computes every element of a new array. So
the adjoint of a stencil, which is a chain of adds to shifted slices, becomes one pass.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence

from chad.interp.jax.passes.building import Builder, Part, is_zero
from chad.interp.jax.passes.rebuilding import redirect, users_in
from chad.interp.vector.graph import Node, Region, owner, walk

_LEAST_SHARE = 8  # a slice of less than this fraction of its array is thin
_MOST_THIN = 8  # the most thin writes that are fused into one pass
_FEWEST_SHIFTS = 3


def place_slices(top: Region) -> bool:
    builder = Builder()
    users, thin = users_in(top), dict[Node, int]()  # how many thin writes each result has fused
    shifts = defaultdict[tuple[Node, tuple[int, ...]], list[Node]](list)
    for node in walk(top):
        if node.op != "update" or node.attributes[1] or not node.size:
            continue
        (base, value), (parts, _, adds) = node.arguments, node.attributes
        counts = tuple(count for _, count, _ in parts)
        is_thin = _LEAST_SHARE * math.prod(counts) < node.size
        depth = thin.get(base, 0) + is_thin
        # A thin write is free only in a pass that is made anyway.
        is_made = base.op in ("map", "place", "pad") and base.depth == node.depth
        if is_thin and not (is_made and len(users[base]) == 1 and depth <= _MOST_THIN):
            continue
        node.op, node.attributes, thin[node] = "place", (parts, adds), depth
        is_plain = value.shape == counts and all(step == 1 for _, _, step in parts)
        if adds and is_plain and not is_thin and owner(value).op in ("map", "place"):
            shifts[value, node.shape].append(node)
    padded = set[Node]()
    for (value, _), writes in shifts.items():
        if len(writes) >= _FEWEST_SHIFTS and value not in padded:
            _pad_once(builder, value, writes, top.rounded)
            padded.add(value)
    return bool(thin)


def _pad_once(builder: Builder, value: Node, writes: Sequence[Node], rounded: set[Node]) -> None:
    """Add one value at several shifts as slices of one padded array, which need no masks."""
    shape, starts = writes[0].shape, {each: _starts(each) for each in writes}
    before, least = (
        [extreme(axis) for axis in zip(*starts.values(), strict=True)] for extreme in (max, min)
    )
    larger = [size + a - b for size, a, b in zip(shape, before, least, strict=True)]
    if math.prod(larger) > 2 * math.prod(shape):
        return
    own = builder.fresh(value.op, value.arguments, value.attributes, value.shape, value.dtype)
    rounded.add(own)  # XLA can see through the slice of a pad, but `jax.rewrites` cannot
    parts = tuple((start, count, 1) for start, count in zip(before, value.shape, strict=True))
    nothing = builder.filled(-0.0, larger, value.dtype)  # adding this changes no sign of a zero
    padded = builder.fresh("place", [nothing, own], (parts, False), larger, value.dtype)
    redirect(value, _box(builder, padded, parts))
    for write in writes:
        box = [(a - b, size, 1) for a, b, size in zip(before, starts[write], shape, strict=True)]
        base, term = write.arguments[0], _box(builder, padded, box)
        redirect(write, term if is_zero(base) else builder.apply("add", base, term))


def _starts(write: Node) -> list[int]:
    return [start for start, _, _ in write.attributes[0]]


def _box(builder: Builder, array: Node, parts: Sequence[Part]) -> Node:
    for axis, part in enumerate(parts):
        array = builder.sliced(array, axis, part)
    return array
