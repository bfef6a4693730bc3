"""Find the cheapest cut through a graph of values.

SciPy has a maximum flow too, but to import it takes longer than all the passes do.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from chad.interp.vector.graph import Node

_SOURCE, _SINK = 0, 1


def minimum_cut(
    saving: Mapping[Node, int], work: Mapping[Node, float], ends: Iterable[Node]
) -> set[Node]:
    """Return the nodes to save, so that `ends` follow from them at the least cost.

    A node that is needed but not saved costs its `work`, and needs its operands. Each node is two
    vertices of a network, with the cost of saving it as the capacity between them.
    """
    inward = {node: 2 + 2 * k for k, node in enumerate(saving)}
    room = defaultdict[int, dict[int, float]](dict)

    def connect(start: int, end: int, capacity: float) -> None:
        room[start][end], room[end][start] = capacity, 0

    for node, vertex in inward.items():
        connect(_SOURCE, vertex, work.get(node, 0))
        connect(vertex, vertex + 1, saving[node])
        for each in inward.keys() & node.arguments:
            connect(inward[each] + 1, vertex, math.inf)
    for node in inward.keys() & ends:
        connect(inward[node] + 1, _SINK, math.inf)
    # One search back from the sink gives a path for each of the source's many edges.
    while _SOURCE in (onward := _search(_SINK, room, lambda near, far: room[far][near])):
        for first in [each for each in room[_SOURCE] if each in onward]:
            path = [(_SOURCE, first)]
            while (last := path[-1][1]) != _SINK:
                path.append((last, onward[last]))
            flow = min(room[start][end] for start, end in path)
            for start, end in path:
                room[start][end] -= flow
                room[end][start] += flow
    reached = _search(_SOURCE, room, lambda near, far: room[near][far])
    return {node for node, k in inward.items() if k in reached and k + 1 not in reached}


def _search(
    root: int, neighbours: Mapping[int, Iterable[int]], room: Callable[[int, int], float]
) -> dict[int, int]:
    """Map each vertex that edges with room connect to the root, to its next on a shortest path."""
    found, queue = {root: root}, [root]
    for near in queue:
        for far in neighbours[near]:
            if far not in found and room(near, far) > 0:
                found[far] = near
                queue += [far] * (far != _SOURCE)
    return found
