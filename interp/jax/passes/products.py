"""Lay out the operands of large matrix products as XLA's fastest kernel for a CPU wants them.

That kernel needs the summed axes last in its first operand. XLA would use a slower one, or
transpose the larger operand. It would also copy the windows of a convolution several times over.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from chad.interp.jax.convolutions import convolutions
from chad.interp.jax.passes.building import Builder
from chad.interp.jax.passes.rebuilding import redirect
from chad.interp.jax.windows import reaches_of
from chad.interp.vector.graph import Node, Region, walk
from chad.lang.ir import F32

_NARROWEST = 8  # a product with fewer rows or columns is nearly one with a vector
_SMALLEST = 1 << 21  # in multiplications
_MOST_TAPS = 128


@dataclass(frozen=True)
class _Factor:
    """An operand of a `contract`, with the label of each of its axes."""

    node: Node
    labels: tuple[int, ...]

    def volume(self, labels: Sequence[int]) -> int:
        return math.prod(self.node.shape[self.labels.index(each)] for each in labels)

    def only(self, other: _Factor) -> list[int]:
        """Return the labels that the other factor lacks."""
        return [each for each in self.labels if each not in other.labels]


def lay_out_products(top: Region) -> bool:
    builder = Builder()
    changed, convolved = False, convolutions(top, on_cpu=True)
    for node in walk(top):
        if node.op != "contract" or not node.attributes[2] or node in convolved:
            continue
        a, b = map(_Factor, node.arguments, node.attributes)
        rows, columns = a.volume(a.only(b)), b.volume(b.only(a))
        if min(rows, columns) >= _NARROWEST and a.node.size * columns >= _SMALLEST:
            a, b = (_with_taps_joined(builder, each) for each in (a, b))
            redirect(node, _product(builder, node, a, b))
            changed = True
    return changed


def _product(builder: Builder, node: Node, first: _Factor, second: _Factor) -> Node:
    """Return what a `contract` of these factors computes, as a product of batches of matrices."""
    rank, larger = len(node.shape), max(first, second, key=lambda each: each.node.size)
    shared = [each for each in larger.labels if each in first.labels and each in second.labels]
    batch, summed = [k for k in shared if k < rank], [k for k in shared if k >= rank]
    # For one product in f32, the kernel for a transposed operand is as fast.
    transposes = bool(batch) or node.dtype is not F32
    first_cost, second_cost = (
        each.node.size * (each.labels[-1] not in summed) for each in (first, second)
    )
    if is_turned := transposes and second_cost + node.size < first_cost:
        first, second = second, first
    rows, columns, count = first.only(second), second.only(first), len(batch)
    operands, labels = [], []
    for factor, own, label in ((first, rows, count), (second, columns, count + 1)):
        is_transposed = factor.labels[-1] not in summed
        moves = is_transposed and transposes and factor is first
        order = -1 if is_transposed and not moves else 1
        matrices = _grouped(builder, factor, batch, *(own, summed)[::order])
        operands.append(builder.stored(matrices) if moves else matrices)
        labels.append((*range(count), *(label, count + 2)[::order]))
    shape = (*operands[0].shape[:count], first.volume(rows), second.volume(columns))
    found = builder.emit("contract", operands, (*labels, True), shape)
    found = builder.stored(found) if is_turned else found  # or XLA would turn it back
    axes = [*batch, *rows, *columns]
    return builder.aligned(builder.reshaped(found, [node.shape[k] for k in axes]), axes, rank)


def _grouped(
    builder: Builder, factor: _Factor, batch: list[int], rows: list[int], columns: list[int]
) -> Node:
    """Return a factor as a batch of matrices."""
    order = [*batch, *rows, *columns]
    turned = builder.aligned(factor.node, [order.index(k) for k in factor.labels], len(order))
    shape = [*turned.shape[: len(batch)], factor.volume(rows), factor.volume(columns)]
    return builder.reshaped(turned, shape)


def _with_taps_joined(builder: Builder, factor: _Factor) -> _Factor:
    """Replace the windows of a factor with one stack of shifted slices, next to its channels."""
    source, reaches = reaches_of(factor.node, factor.labels)
    # On each axis of the source, the longest of the factor's axes stays, and the others are taps.
    labels = [max(reach.steps, key=lambda k: factor.volume([k])) for reach in reaches]
    taps = [each for each in factor.labels if each not in labels]
    if not taps or factor.volume(taps) > _MOST_TAPS:
        return factor
    slices = []
    for positions in itertools.product(*(range(factor.volume([each])) for each in taps)):
        at, part = dict(zip(taps, positions, strict=True)), source
        for axis, (label, reach) in enumerate(zip(labels, reaches, strict=True)):
            start = reach.start + sum(step * at.get(k, 0) for k, step in reach.steps.items())
            part = builder.sliced(part, axis, (start, factor.volume([label]), reach.steps[label]))
        slices.append(part)
    windowed = [axis for axis, reach in enumerate(reaches) if len(reach.steps) > 1]
    place = max(windowed) + 1 if max(windowed) + 1 < len(labels) else min(windowed)
    labels[place:place] = taps
    shape = (*slices[0].shape[:place], len(slices), *slices[0].shape[place:])
    joined = builder.emit("stack", slices, (place,), shape)
    return _Factor(builder.reshaped(joined, [factor.volume([k]) for k in labels]), tuple(labels))
