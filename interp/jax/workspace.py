"""Keep the memory of large temporaries between calls, on a CPU.

XLA takes fresh memory for each call, which costs a page fault for every 4 KiB, and it would fill
each tape with zeros first. So a call is given such arrays, writes over them, and gives them back as
further results.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import jax
import numpy as np

from chad.interp.jax.passes.rebuilding import users_in
from chad.interp.numpy.kernels import VIEWS
from chad.interp.vector.graph import Node, Region, owner

_SMALLEST = 1 << 18  # in bytes; below this the allocator is fast enough
_REUSED = 1 << 24  # the allocator itself keeps about this much, in which XLA packs temporaries
_MOST_KEPT = 1 << 29  # by all workspaces together; one may have half

_RECENT: WeakKeyDictionary[Workspace, None] = WeakKeyDictionary()  # the latest last
_LOCK = threading.Lock()


def worth_keeping(region: Region, stored: set[Node]) -> dict[Node, Node]:
    """Map each array whose memory is worth keeping to the last node that has that memory.

    These are tapes, and if they are large in all, the other arrays that XLA is sure to store.
    """
    users, steps = users_in(region), [each for each in region.steps if each.nbytes >= _SMALLEST]
    tapes = {each: _last_version(each, users) for each in steps if each.op == "blank"}
    others = {each: each for each in steps if _is_stored(each, stored)}
    is_large = sum(each.nbytes for each in others) > _REUSED
    returned, found, room = set(map(owner, region.results)), {}, _MOST_KEPT // 2
    for first, last in (tapes | others if is_large else tapes).items():
        if last and last not in returned and first.nbytes <= room:
            found[first], room = last, room - first.nbytes
    return found


def _is_stored(node: Node, stored: set[Node]) -> bool:
    is_product = node.op == "contract" and node.attributes[2]
    return is_product or node.op == "stack" or (node in stored and node.op not in VIEWS)


def _last_version(blank: Node, users: Mapping[Node, list[Node]]) -> Node | None:
    """Return a tape after all its writes, or None if it belongs to an inner loop."""
    loop = users[blank][0]
    if loop.op != "repeat" or loop.depth:
        return None
    state = (loop.arguments.index(blank) - 1,)
    last = next((each for each in users[loop] if each.attributes == state), None)
    while last and (writes := [each for each in users[last] if _writes(each, last)]):
        last = writes[0]
    return last


def _writes(node: Node, array: Node) -> bool:
    return node.op == "update" and node.arguments[0] is array and not node.depth


class Workspace:
    """A compiled function with the arrays that it keeps. Several threads may call it at once.

    `function` takes the keyword `lent` of a `Tracer`.
    """

    def __init__(
        self, kept: Mapping[Node, Node], jit: Callable[..., Any], function: Callable[..., Any]
    ) -> None:
        def traced(arrays: list[Any], *given: Any) -> tuple[Any, list[Any]]:
            pairs = zip(kept, arrays, strict=True)
            values = {node: array for node, array in pairs if node.op == "blank"}
            return function(*given, lent=values), [values[last] for last in kept.values()]

        self._nodes, self._compiled = list(kept), jit(traced, donate_argnums=0, keep_unused=True)
        self._bytes = sum(each.nbytes for each in kept)
        self._idle: list[list[Any]] = []

    def __call__(self, *given: Any) -> Any:
        try:
            arrays = self._idle.pop()
        except IndexError:
            arrays = self._fresh(given[0])
        found, arrays = self._compiled(arrays, *given)
        self._idle.append(jax.block_until_ready(arrays))  # this raises if they are of no more use
        self._make_room()
        return found

    def _make_room(self) -> None:
        """Free the arrays of the workspaces that were used longest ago, if there are too many."""
        with _LOCK:
            _RECENT[self] = _RECENT.pop(self, None)
            room = _MOST_KEPT
            for each in reversed(list(_RECENT)):
                room -= each._bytes
                if room < 0:
                    each._idle.clear()
                    del _RECENT[each]

    def _fresh(self, arguments: Sequence[Any]) -> list[Any]:
        """Return new arrays that are placed as the results will be, or JAX would compile again."""
        placed = (each.device for each in arguments if getattr(each, "committed", False))
        device = next(placed, None)
        zeros = [np.zeros(each.shape, each.dtype.numpy) for each in self._nodes]
        return [jax.device_put(each, device, may_alias=False) for each in zeros]
