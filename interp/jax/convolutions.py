"""Run a sum of products over the windows of an array as a convolution, which stores no window.

An example is `for p < n { sum(for t < k { x[p + t] * w[t] }) }`. Here `p` is the window's position,
and `t` is a tap. As in a `contract` node, axes are named by numbers, or labels. Those of the result
come first, and the summed ones follow.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jax import lax

from chad.interp.jax.windows import Reach, reaches_of
from chad.interp.vector.graph import Node, Region, walk

_FEWEST_TAPS = 65  # with fewer, shifted slices are used, which XLA fuses into their sum
_FEWEST_CHANNELS = 8  # with this many outputs, the product of the windows is a matrix product
MOST_WINDOWS = 1 << 24  # on a CPU, the most elements of windows that are stored for such a product

_Operand = tuple[Node, list[int]]  # a node, and the label of each of its axes


@dataclass(frozen=True)
class _Window:
    """One windowed axis. Position p and tap t read `start + stride * p + dilation * t`."""

    start: int
    position: int  # this and `tap` are the labels of the two axes
    tap: int
    stride: int
    dilation: int


@dataclass(frozen=True)
class Convolution:
    """A way to compute `node` by convolving `source` with `kernel`.

    `labels` name the axes of `source`. An axis with windows has the label of their position.
    """

    node: Node
    source: Node
    labels: tuple[int, ...]
    kernel: Node
    kernel_labels: tuple[int, ...]
    windows: tuple[_Window, ...]

    def of(self, values: Mapping[Node, Any]) -> Any:
        """Trace the convolution, given the values of the earlier nodes."""
        x, kernel, shape = values[self.source], values[self.kernel], self.node.shape
        for each in self.windows:
            at = self.kernel_labels.index(each.tap)
            reach = (kernel.shape[at] - 1) * each.dilation
            first, last = each.start + min(reach, 0), each.start + max(reach, 0)
            end = last + (shape[each.position] - 1) * each.stride + 1
            x = lax.slice_in_dim(x, first, end, axis=self.labels.index(each.position))
            kernel = jnp.flip(kernel, at) if reach < 0 else kernel
        positions, taps = (
            [each.position for each in self.windows],
            [each.tap for each in self.windows],
        )
        inputs = [each for each in self.labels if each in self.kernel_labels]
        batch = [each for each in self.labels if each not in (*inputs, *positions)]
        outputs = [each for each in self.kernel_labels if each not in (*inputs, *taps)]
        # The channels go last, where the libraries of both CPUs and GPUs want them.
        last = len(positions) + 1
        image = (0, last, *range(1, last))
        found = lax.conv_general_dilated(
            _grouped(x, self.labels, [batch, *zip(positions), inputs]),
            _grouped(kernel, self.kernel_labels, [*zip(taps), inputs, outputs]),
            [each.stride for each in self.windows],
            "VALID",
            rhs_dilation=[abs(each.dilation) for each in self.windows],
            dimension_numbers=lax.ConvDimensionNumbers(
                image, (last, last - 1, *range(last - 1)), image
            ),
        )
        order = [*batch, *positions, *outputs]
        return found.reshape([shape[each] for each in order]).transpose(
            [order.index(k) for k in range(len(shape))]
        )


def _grouped(array: Any, labels: tuple[int, ...], groups: Sequence[Sequence[int]]) -> Any:
    """Transpose an array to these groups of axes, and merge the axes of each."""
    lengths = dict(zip(labels, array.shape, strict=True))
    turned = jnp.transpose(array, [labels.index(each) for group in groups for each in group])
    return turned.reshape([math.prod(lengths[each] for each in group) for group in groups])


def convolutions(region: Region, on_cpu: bool) -> dict[Node, Convolution]:
    """Find the nodes that are best computed as convolutions.

    Nested sums give a contraction and then sums of it. All of those may be one convolution.
    """
    products: dict[Node, list[_Operand]] = {}
    for node in walk(region):
        if node.op == "contract" and node.dtype.is_float and node.size:
            products[node] = [
                (a, list(b)) for a, b in zip(node.arguments, node.attributes, strict=False)
            ]
        elif node.op == "sum" and (inner := node.arguments[0]) in products:
            order = sorted(range(len(inner.shape)), key=node.attributes[0].__contains__)
            names = {axis: position for position, axis in enumerate(order)}
            products[node] = [
                (a, [names.get(each, each) for each in b]) for a, b in products[inner]
            ]
    found = (
        _convolution(node, *pair[::step]) for node, pair in products.items() for step in (1, -1)
    )
    return {each.node: each for each in found if each and _pays(each, on_cpu)}


def _pays(found: Convolution, on_cpu: bool) -> bool:
    """Tell whether a convolution beats laying its windows side by side.

    With many channels, it does on a GPU. On a CPU, XLA's matrix products are the faster
    while there is room for the windows.
    """
    shape, lengths = (
        found.node.shape,
        dict(zip(found.kernel_labels, found.kernel.shape, strict=True)),
    )
    outputs = math.prod(length for label, length in lengths.items() if label < len(shape))
    if outputs < _FEWEST_CHANNELS:
        return math.prod(lengths[each.tap] for each in found.windows) >= _FEWEST_TAPS
    shifts = max(min(shape[each.position], lengths[each.tap]) for each in found.windows)
    size = math.prod(shape) // outputs * found.kernel.size // outputs
    return not on_cpu or shifts >= _FEWEST_TAPS or size > MOST_WINDOWS


def _convolution(node: Node, windowed: _Operand, kernel: _Operand) -> Convolution | None:
    """Match a product of these two operands as a convolution, or return None."""
    own, others, rank = windowed[1], kernel[1], len(node.shape)
    if any((each < rank) == (each in others) for each in own) or any(
        each >= rank and each not in own for each in others
    ):
        return None
    source, reaches = reaches_of(windowed[0], own)
    lengths, windows = dict(zip(own, windowed[0].shape, strict=True)), list[_Window]()
    for reach, size in zip(reaches, source.shape, strict=True):
        position, tap, steps = min(reach.steps), max(reach.steps), reach.steps
        if len(steps) == 2 and position < rank <= tap and steps[position] > 0:
            windows.append(_Window(reach.start, position, tap, steps[position], steps[tap]))
        elif (reach, size) != (Reach(0, {position: 1}), lengths[position]):
            return None
    if not windows:
        return None
    labels = tuple(min(reach.steps) for reach in reaches)
    return Convolution(node, source, labels, kernel[0], tuple(others), tuple(windows))
