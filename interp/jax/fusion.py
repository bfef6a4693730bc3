"""Choose the values that XLA must store on a CPU, and not fuse into their users.

XLA fuses a value even into a stencil that reads it at several shifts. It then computes the value
again for each shift, and without vector instructions. On a GPU it weighs that cost itself.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable

from chad.interp.numpy.kernels import VIEWS
from chad.interp.vector.graph import Node, Region, regions

# XLA compiles a loop to one kernel only if it touches far fewer bytes than this. See `barriers`.
_SMALLEST_STORED = 1 << 12

_COMPUTED = ("map", "place", "pad", "stack", "take")
_FUSED = {*_COMPUTED, *VIEWS}

# One way in which a value is read: the node that ends the fused loop, and the moves on the way.
_Read = tuple[Node, tuple[Hashable, ...]]


def is_large(node: Node) -> bool:
    """Tell whether a barrier may hold this node's value, even inside a loop."""
    return node.op in _COMPUTED and node.size * node.dtype.numpy.itemsize >= _SMALLEST_STORED


def to_store(top: Region, stored: set[Node]) -> set[Node]:
    """Return `stored`, and the computed values that one fused loop would read at several places."""
    stored = set(stored)
    for region in regions(top):
        ways = defaultdict[Node, set[_Read]](set)
        for node in region.results:
            ways[node].add((node, ()))
        for node in reversed(region.steps):
            own = ways.pop(node, set())
            is_repeated = len({end for end, _ in own}) < len(own)
            if is_repeated and is_large(node):
                stored.add(node)
            if node in stored or node.op not in _FUSED or (is_repeated and node.op in _COMPUTED):
                own = {(node, ())}
            for position, operand in enumerate(node.arguments):
                move = _move(node, position)
                ways[operand].update((end, moves + move) for end, moves in own)
    return stored


def _move(node: Node, position: int) -> tuple[Hashable, ...]:
    """Describe where a node reads an operand, relative to the element that it computes."""
    if node.op == "map" or (node.op, position) == ("place", 0) or node.op not in _FUSED:
        return ()
    if node.op == "place":
        return (node.attributes[0],)
    return ((node.op, node.attributes, node.arguments[1:]),)
