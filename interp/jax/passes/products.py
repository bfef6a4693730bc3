"""Lay out the operands of large matrix products as XLA's fastest kernel for a CPU wants them.

That kernel needs the summed axes last in its first operand. XLA would use a slower one, or
transpose the larger operand. It would also copy the windows of a convolution several times over.
"""

from __future__ import annotations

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
    if is_turned := (transposes or not second_cost) and second_cost + node.size < first_cost:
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
    """Replace the windows of a factor with stacks of shifted slices, next to its channels."""
    array, reaches = reaches_of(factor.node, factor.labels)
    # On each axis of that array, the longer of the factor's axes stays, and the other is its taps.
    pairs = [sorted(reach.steps, key=lambda k: -factor.volume([k])) for reach in reaches]
    labels, taps = [pair[0] for pair in pairs], [k for pair in pairs for k in pair[1:]]
    windowed = [axis for axis, pair in enumerate(pairs) if len(pair) > 1]
    if not taps or len(taps) > len(windowed) or factor.volume(taps) > _MOST_TAPS:
        return factor
    place = windowed[-1] + 1 if windowed[-1] + 1 < len(pairs) else windowed[0]
    for reach, (label, *own) in reversed(list(zip(reaches, pairs, strict=True))):
        shifts = [k * reach.steps[own[0]] for k in range(factor.volume(own))] if own else [0]
        parts = ((reach.start + k, factor.volume([label]), reach.steps[label]) for k in shifts)
        slices = [builder.sliced(array, labels.index(label), part) for part in parts]
        labels[place:place], array = own, slices[0]
        if own:
            shape = (*array.shape[:place], len(slices), *array.shape[place:])
            array = builder.stored(builder.emit("stack", slices, (place,), shape))
    return _Factor(array, tuple(labels))
