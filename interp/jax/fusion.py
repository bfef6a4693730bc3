"""Choose the values that XLA must store on a CPU, and not fuse into their users.

XLA fuses a value even into a stencil that reads it at several shifts. It then computes the value
again for each shift, and without vector instructions. On a GPU it weighs that cost itself.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable

from chad.interp.numpy.kernels import VIEWS
from chad.interp.vector.graph import Node, Region, regions, walk

# XLA compiles a loop to one kernel only if it touches far fewer bytes than this. See `barriers`.
_SMALLEST_STORED = 1 << 12
_LEAST_SHARE = 16
_MOST_READS = 256  # following more would take quadratic time

_COMPUTED = ("map", "place", "pad", "stack", "take")
_CHEAP = ("add", "subtract", "multiply", "negative", "abs", "where", "min", "max", "f32", "f64")
_FUSED = {*_COMPUTED, *VIEWS}

# One way in which a value is read: the node that ends the fused loop, and the moves on the way.
_Read = tuple[Node, tuple[Hashable, ...]]


def _is_computed(node: Node) -> bool:
    """Tell whether fusing a node adds code to its user. A view does so if its place varies."""
    if node.op in ("row", "slice"):
        return any(each.op != "constant" for each in node.arguments[1:])
    return node.op in _COMPUTED or node.op == "stored"


def _is_large(node: Node) -> bool:
    """Tell whether a barrier may hold this node's value, even inside a loop."""
    return _is_computed(node) and node.nbytes >= _SMALLEST_STORED


def to_store(top: Region, pinned: set[Node]) -> set[Node]:
    """Return the large values that must be stored, which include those that are `pinned`."""
    stored = {node for node in walk(top) if node in pinned or node.op == "stored"}
    for region in regions(top):
        _store_repeated(region, stored)
        _store_moved(region, stored)
    return set(filter(_is_large, stored))


def _store_repeated(region: Region, stored: set[Node]) -> None:
    """Store the computed values that one fused loop would read at several places.

    Also store a sum of shifts that several loops read, since each would add them all again.
    """
    ways = defaultdict[Node, set[_Read]](set)
    for node in region.results:
        ways[node].add((node, ()))
    for node in reversed(region.steps):
        own = ways.pop(node, set())
        ends = {end for end, _ in own}
        is_sum = node.op == "place" and node.attributes[1] and node.arguments[0].op == "place"
        is_repeated = len(own) > (1 if is_sum else len(ends))
        if is_repeated and _is_computed(node) and _is_mostly_read(node, ends):
            stored.add(node)
        if node in stored or node.op not in _FUSED or len(own) > _MOST_READS:
            own = {(node, ())}
        for position, operand in enumerate(node.arguments):
            move = _move(node, position)
            ways[operand].update((end, moves + move) for end, moves in own)


def _is_mostly_read(node: Node, ends: set[Node]) -> bool:
    """Tell whether storing a node is little work beside that of the loops that read it."""
    return any(_LEAST_SHARE * k.size >= node.size for end in ends for k in (end, *end.arguments))


def _store_moved(region: Region, stored: set[Node]) -> None:
    """Store what is transposed or repeated, or is costly and padded. It would get no vectors."""
    costly = set[Node]()

    def source(node: Node) -> Node:
        while node.op in VIEWS and node not in stored:
            node = node.arguments[0]
        return node

    for node in region.steps:
        if node.op in ("pad", "place", "stack"):
            moved = node.arguments[node.op == "place" :]
            stored.update(costly.intersection(map(source, moved)))
        if (node.op == "broadcast" or _transposes(node)) and source(node).op in _COMPUTED:
            stored.add(source(node))
        is_costly = node.op == "map" and node.dtype.is_float and node.attributes[0] not in _CHEAP
        fused = (each for each in map(source, node.arguments) if each not in stored)
        if node.op in _COMPUTED and (is_costly or not costly.isdisjoint(fused)):
            costly.add(node)


def _transposes(node: Node) -> bool:
    """Tell whether a node moves the innermost axis of its operand."""
    return node.op == "align" and node.attributes[0][-1:] < (len(node.attributes[0]) - 1,)


def _move(node: Node, position: int) -> tuple[Hashable, ...]:
    """Describe where a node reads an operand, relative to the element that it computes."""
    if node.op == "map" or (node.op, position) == ("place", 0) or node.op not in _FUSED:
        return ()
    if node.op == "place":
        return (node.attributes[0],)
    return ((node.op, node.attributes, node.arguments[1:]),)
