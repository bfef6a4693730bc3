"""Keep long sums of f32 as accurate as `np.sum` is along a row.

NumPy uses pairwise summation only along a contiguous axis, and BLAS and `einsum` never do. So the
longest summed axis is cut into stretches, which are summed side by side. Their sums are then added
in f64.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from chad.interp.vector.graph import Node

Kernel = Callable[..., Any]

_STRETCH = 512
_BLAS_STRETCH = 4096  # BLAS keeps many partial sums itself, and each call has a cost
_FEWEST_STRETCHES = 16


def in_stretches(node: Node, plain: Callable[[Node], Kernel]) -> Kernel:
    """Make the kernel of a `sum` or a `contract`. `plain` makes a node's ordinary kernel."""
    whole, labels = plain(node), _labels(node)
    lengths = {
        label: length
        for operand, own in zip(node.arguments, labels, strict=True)
        for label, length in zip(own, operand.shape, strict=True)
    }
    summed = [label for label in lengths if label >= len(node.shape)]
    longest = max(summed, key=lengths.__getitem__)
    # BLAS already takes a product of two matrices a stretch at a time.
    of_matrices = len(labels) == 2 and all(set(a) - set(b) for a, b in (labels, labels[::-1]))
    length = _BLAS_STRETCH if node.op == "contract" and node.attributes[2] else _STRETCH
    count, left = divmod(lengths[longest], length)
    if node.dtype.numpy != np.float32 or count < _FEWEST_STRETCHES or of_matrices:
        return whole
    axes = [own.index(longest) for own in labels]
    side_by_side = plain(_resized(node, axes, length, count))
    rest, end = plain(_resized(node, axes, left, None)), count * length

    def stretches(array: Any, axis: int) -> Any:
        shape = (*array.shape[:axis], count, length, *array.shape[axis + 1 :])
        order = (axis, *range(axis), *range(axis + 1, len(shape)))
        return array[(*[slice(None)] * axis, slice(end))].reshape(shape).transpose(order)

    def kernel(*arrays: Any, out: Any = None) -> Any:
        if node.op == "sum" and arrays[0].strides[axes[0]] == arrays[0].itemsize:
            return whole(*arrays, out=out)
        pairs = list(zip(arrays, axes, strict=True))
        sums = side_by_side(*(stretches(*pair) for pair in pairs))
        total = np.add.reduce(sums, 0, np.float64)
        if left:
            total += rest(
                *(each[(*[slice(None)] * axis, slice(end, None))] for each, axis in pairs)
            )
        if out is None:
            return total.astype(np.float32)
        out[...] = total
        return out

    return kernel


def _labels(node: Node) -> list[Sequence[int]]:
    """Number each operand's axes by their place in the result, with the summed axes after those."""
    if node.op == "contract":
        return list(node.attributes[:2])
    axes = range(len(node.arguments[0].shape))
    order = sorted(axes, key=node.attributes[0].__contains__)
    return [[order.index(axis) for axis in axes]]


def _resized(node: Node, axes: Sequence[int], length: int, count: int | None) -> Node:
    """Return a copy of the node in which each operand's axis in `axes` has a new length.

    If `count` is given, the operands and the result also get a first axis of that length.
    """
    first = () if count is None else (count,)
    operands = tuple(
        replace(each, shape=(*first, *each.shape[:axis], length, *each.shape[axis + 1 :]))
        for each, axis in zip(node.arguments, axes, strict=True)
    )
    attributes = node.attributes
    if first and node.op == "sum":
        attributes = (tuple(axis + 1 for axis in attributes[0]),)
    elif first:
        attributes = (*((0, *(label + 1 for label in own)) for own in _labels(node)), attributes[2])
    return replace(node, arguments=operands, attributes=attributes, shape=(*first, *node.shape))
