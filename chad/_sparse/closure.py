"""List the seeds under the nodes of a tape. See Note [Patterns].

A search from each result would walk the shared nodes again and again, as in a long time loop. To
list the seeds of every node would take quadratic time for a long sum. So a shared node gets a list
only if that is short, and a search stops at the nodes that have one. If the searches still take
long, longer lists are allowed.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse

from chad._sparse import compiled
from chad._sparse.recorder import HALF

_SHARED, _RESULT = 1, 2
_UNLISTED, _LONG = -1, -2  # in place of the length of a list
_SHORT = 16  # seeds, at first
_LARGEST = np.iinfo(np.int32).max


class TooDenseError(Exception):
    """A pattern, or the work of finding it, is over the caller's limit."""


def _lists(first: Any, second: Any, kinds: Any, limits: Any) -> Any:
    """Return a pool of seeds, each node's start and length in it, and the room and steps used."""
    seeds, longest, room, most_steps = limits[0], limits[1], limits[2], limits[3]
    pool = np.zeros(room + seeds + 1, np.int32)
    starts, lengths = np.zeros(len(kinds), np.int64), np.full(len(kinds), _UNLISTED, np.int32)
    seen, stack = np.zeros(len(kinds), np.int32), np.zeros(len(kinds) + 2, np.int32)
    listed = np.zeros(seeds + 1, np.int32)
    lengths[0] = 0
    for seed in range(1, seeds + 1):
        pool[seed - 1], starts[seed], lengths[seed] = seed - 1, seed - 1, 1
    end, steps = seeds, np.int64(0)
    for node in range(seeds + 1, len(kinds)):
        if kinds[node] > 0 and end <= room and steps <= most_steps:
            most = longest if kinds[node] == _SHARED else seeds
            stack[0], height, count, largest = node, 1, np.int64(0), np.int64(0)
            while height > 0 and count <= most:
                height -= 1
                top = np.int64(stack[height])
                steps += 1
                if lengths[top] >= 0:
                    for at in range(starts[top], starts[top] + lengths[top]):
                        item = pool[at]
                        pool[end + count] = item
                        count += listed[item] != node
                        listed[item] = node
                    largest = top if lengths[top] > lengths[largest] else largest
                elif lengths[top] == _LONG and most < seeds:
                    count = most + 1
                else:
                    for child in (first[top], second[top]):
                        stack[height] = child
                        height += 1 if seen[child] != node else 0
                        seen[child] = node
            is_new = count <= most and count > lengths[largest]
            starts[node] = end if is_new else starts[largest]
            lengths[node] = count if count <= most else _LONG
            end += count if is_new else 0
    return pool, starts, lengths, end, steps


def pattern_of(tape: Any, nodes: Any, seeds: int, most: int) -> scipy.sparse.csr_array:
    """Return a matrix that marks the seeds of each node, or give up at `most` entries."""
    first, second = ((tape // HALF).astype(np.int32), (tape % HALF).astype(np.int32))
    uses = np.bincount(first, minlength=len(tape)) + np.bincount(second, minlength=len(tape))
    kinds = np.where(uses > 1, np.int32(_SHARED), np.int32(0))
    kinds[nodes] = _RESULT
    longest, room, most_room = _SHORT, 2 * len(tape), 4 * most + 2 * len(tape)
    while True:
        limits = np.array([seeds, longest, room, longest * len(tape)])
        work = max(room, longest * len(tape) // 4)
        pool, starts, lengths, end, steps = compiled.run(_lists, work, first, second, kinds, limits)
        if end > room:
            if room >= most_room:
                raise TooDenseError
            room = min(4 * room, most_room)
        elif steps > limits[3]:
            longest *= 4
        else:
            break
    counts = lengths[nodes]
    ends = np.cumsum(counts, dtype=np.int64)
    if (entries := int(counts.sum(dtype=np.int64))) > min(most, _LARGEST):
        raise TooDenseError
    places = np.repeat(starts[nodes] - ends + counts, counts)
    places += np.arange(entries)
    parts = np.ones(entries, bool), pool[places], np.append(0, ends).astype(np.int32)
    return scipy.sparse.csr_array(parts, shape=(len(nodes), seeds))
