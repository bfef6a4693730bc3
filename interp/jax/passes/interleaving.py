"""Add a chain of strided slices phase by phase, as for the adjoint of `x[::2] + x[1::2]`.

A pad between elements costs XLA a division for each element of the whole array, for each slice. The
slices that start at the same remainder are plain shifts of one smaller array, their *phase*. So the
phases are summed first, and then interleaved once.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

from chad.interp.jax.passes.building import Builder, is_zero
from chad.interp.jax.passes.rebuilding import redirect, users_in
from chad.interp.vector.graph import Node, Region, walk

_MOST_PHASES = 16


def interleave_phases(top: Region) -> bool:
    builder, users, chains = Builder(), users_in(top), dict[Node, list[Node]]()
    for node in walk(top):
        if _strides(node):
            base = node.arguments[0]
            goes_on = base in chains and len(users[base]) == 1 and _strides(base) == _strides(node)
            chains[node] = [*(chains.pop(base) if goes_on else ()), node]
    changed = False
    for last, chain in chains.items():
        # Each phase costs a pass, so the slices must be about as large as the whole in all.
        if len(chain) > 1 and 2 * sum(each.arguments[1].size for each in chain) >= last.size:
            base, terms = chain[0].arguments[0], _interleaved(builder, chain)
            redirect(last, terms if is_zero(base) else builder.apply("add", base, terms))
            changed = True
    return changed


def _strides(node: Node) -> list[int]:
    """Return the steps of an add to a fixed slice that has a few phases, and else none."""
    if node.op != "update" or node.attributes[1:] != ((), True):
        return []
    steps = [step for _, _, step in node.attributes[0]]
    return steps if min(steps) > 0 and 1 < math.prod(steps) <= _MOST_PHASES else []


def _interleaved(builder: Builder, chain: Sequence[Node]) -> Node:
    """Return an array of all that these writes add."""
    shape, steps = chain[0].shape, _strides(chain[0])
    coarse = [-(-size // step) for size, step in zip(shape, steps, strict=True)]
    base = chain[0].arguments[0]
    nothing = builder.filled(0 if is_zero(base) else -0.0, coarse, base.dtype)
    phases = dict.fromkeys(itertools.product(*map(range, steps)), nothing)
    for write in chain:
        phase = tuple(start % step for start, _, step in write.attributes[0])
        parts = tuple((start // step, count, 1) for start, count, step in write.attributes[0])
        operands = [phases[phase], write.arguments[1]]
        phases[phase] = builder.emit("update", operands, (parts, (), True), coarse)
    arrays = list(phases.values())
    for axis, step in reversed(list(enumerate(steps))):
        if step > 1:
            groups = (arrays[k : k + step] for k in range(0, len(arrays), step))
            arrays = [_zipped(builder, group, axis, shape[axis]) for group in groups]
    return arrays[0]


def _zipped(builder: Builder, arrays: Sequence[Node], axis: int, size: int) -> Node:
    """Take rows of that axis from each of the arrays in turn, until there are `size`."""
    before, (count, *after) = arrays[0].shape[:axis], arrays[0].shape[axis:]
    stacked = builder.emit("stack", arrays, (axis + 1,), [*before, count, len(arrays), *after])
    merged = builder.reshaped(stacked, [*before, count * len(arrays), *after])
    return builder.sliced(merged, axis, (0, size, 1))
