"""Keep the memory of large tapes between calls, on a CPU.

XLA takes fresh memory for each call, which costs a page fault for every 4 KiB, and it would fill
each tape with zeros first. So a call is given its tapes, writes over them, and gives them back.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from chad.interp.jax.passes.rebuilding import users_in
from chad.interp.vector.graph import Node, Region, owner

_SMALLEST = 1 << 18  # in bytes; below this the allocator is fast enough
_MOST_KEPT = 1 << 28  # more is too much memory to hold between calls


def kept_tapes(region: Region) -> dict[Node, Node]:
    """Map each `blank` whose memory is worth keeping to the last node that has that memory."""
    users, found, room = users_in(region), {}, _MOST_KEPT
    for blank in sorted((n for n in region.steps if n.op == "blank"), key=lambda n: -n.size):
        size, loop = blank.size * blank.dtype.numpy.itemsize, users[blank][0]
        if loop not in region.steps or loop.op != "repeat" or not _SMALLEST <= size <= room:
            continue
        state = (loop.arguments.index(blank) - 1,)
        last = next((each for each in users[loop] if each.attributes == state), None)
        while last and (writes := [each for each in users[last] if _writes(each, last)]):
            last = writes[0]
        if last and last not in map(owner, region.results):
            found[blank], room = last, room - size
    return found


def _writes(node: Node, array: Node) -> bool:
    return node.op == "update" and node.arguments[0] is array and not node.depth


class Workspace:
    """A compiled function with the tapes that it keeps. Several threads may call it at once.

    `function` takes the keyword `lent` of a `Tracer`.
    """

    def __init__(
        self, tapes: Mapping[Node, Node], jit: Callable[..., Any], function: Callable[..., Any]
    ) -> None:
        def traced(arrays: list[Any], *given: Any) -> tuple[Any, list[Any]]:
            values = dict(zip(tapes, arrays, strict=True))
            return function(*given, lent=values), [values[last] for last in tapes.values()]

        self._blanks, self._compiled = list(tapes), jit(traced, donate_argnums=0)
        self._idle: list[list[Any]] = []

    def __call__(self, *given: Any) -> Any:
        try:
            arrays = self._idle.pop()
        except IndexError:
            arrays = self._fresh(given[0])
        found, arrays = self._compiled(arrays, *given)
        self._idle.append(jax.block_until_ready(arrays))  # after a failure they are of no use
        return found

    def _fresh(self, arguments: Sequence[Any]) -> list[Any]:
        """Return new tapes that are placed as the results will be, or JAX would compile again."""
        placed = (each.device for each in arguments if getattr(each, "committed", False))
        device = next(placed, None)
        return [jnp.zeros(each.shape, each.dtype.numpy, device=device) for each in self._blanks]
