"""Keep XLA from computing a value again. It copies a cheap producer into each of its consumers.

Outside loops a barrier stops that. Inside one it would too, but XLA aborts on a barrier in a loop
that it compiles to one kernel, and is ten times slower on scalars without such kernels. There a
value is divided by a 1 that XLA cannot see, since it does not copy a division.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from chad.interp.numpy.kernels import IN_PLACE, VIEWS
from chad.interp.vector.graph import Node, Region, overwritten, owner, reads, walk

_OPAQUE = ("repeat", "lu")  # these are no arrays
_MAY_ONLY_RESHAPE = ("copy", "sum", "stack", "pad", "take")

# On a CPU, XLA would remove barriers before it fuses.
KEEP_BARRIERS = {"xla_disable_hlo_passes": "cse_barrier_expander"}


def pinned(value: Any, counter: Any | None) -> Any:
    """The value, computed once. `counter` is that of the loop around it, if any."""
    if counter is None:
        return lax.optimization_barrier(value)
    number = jnp.asarray(value, np.int32 if value.dtype == bool else value.dtype)
    # XLA would turn a division by a stretched scalar into a product.
    ones = counter + lax.iota(np.int64, number.size).reshape(number.shape) >= 0
    return lax.div(number, ones.astype(number.dtype)).astype(value.dtype)


def after(value: Any, earlier: Sequence[Any], counter: Any) -> Any:
    """The value, as if it were computed from the earlier ones."""
    for each in (each for each in earlier if each.size):
        value = jnp.where(counter >= 0, value, each[(0,) * each.ndim].astype(value.dtype))
    return value


def written_once(write: Callable[[Any], Any], array: Any, counter: Any) -> Any:
    """A write that XLA cannot repeat inside the reads that follow, on a copy of the array."""
    return lax.cond(counter >= 0, write, lambda same: same, array)


def written_apart(write: Callable[[Any], Any], array: Any, value: Any) -> Any:
    """A write whose value is complete before any of it is stored. See `overlapping_writes`.

    XLA fuses nothing into a conditional. Both sides are the write, so any test on data will do.
    """
    return lax.cond(value[(0,) * value.ndim] != 0, write, write, array)


def overlapping_writes(region: Region) -> set[Node]:
    """The writes, such as `a[1:] = a[:-1]`, of several values that come from their own array.

    XLA writes in place, and computes each value as it stores it. It sees the overlap only if the
    reads and the write name the very same operand, and it may have moved a reshape between them.
    That cannot happen to the state of a loop, unless XLA removes the loop for having one step.
    """
    found, states = set(), set[Node]()
    for node in walk(region):
        if node.op == "repeat" and (node.attributes[0] or node.arguments[0].value != 1):
            states.update(node.attributes[1].parameters)
        elif node.op in IN_PLACE:
            array, values = node.arguments[0], node.arguments[2 if node.op == "scatter" else 1]
            if array in states:
                states.update([node] * (values.size < array.size))
            elif values.size > 1 and _comes_from(values, _memory(array)):
                found.add(node)
    return found


def _memory(array: Node) -> Node:
    """The earliest node that XLA may find to be this one under another shape."""
    while array.op in VIEWS or (
        array.op in _MAY_ONLY_RESHAPE and array.arguments[0].size == array.size
    ):
        array = array.arguments[0]
    return array


def _comes_from(value: Node, source: Node) -> bool:
    pending, seen = [value], set[Node]()
    while pending:
        if (node := pending.pop()) is source:
            return True
        if node.serial > source.serial and node not in seen:
            seen.add(node)
            pending += node.arguments
    return False


def writes_read_back(region: Region) -> set[Node]:
    """The writes inside loops whose results are read in the same step."""
    return {
        holder
        for node in walk(region)
        for each in reads(node)
        if (holder := owner(each)).op == "update" and holder.depth == node.depth > 0
        if node.op not in VIEWS and not any(each is base for base in overwritten(node))
    }


def compared_for_ties(region: Region) -> set[Node]:
    """The computed floats that a gradient of `max` or `min` tests for equality.

    XLA would compute these again for the test, perhaps with a fused multiply-add that it did not
    use the first time. Then no element would equal the maximum.
    """
    tests = (node for node in walk(region) if node.op == "map" and node.attributes[0] == "equal")
    operands = (owner(each) for test in tests for each in test.arguments)
    return {each for each in operands if each.op == "map" and each.dtype.is_float}


def read_before_writes(region: Region) -> dict[Node, list[Node]]:
    """For each write inside a loop, what was computed from its array and is still needed.

    XLA would read those again after the write, and copy the whole array at every step to do so.
    """
    found: dict[Node, list[Node]] = {}
    for body in (node.attributes[1] for node in walk(region) if node.op == "repeat"):
        last_use = {each: k for k, node in enumerate(body.steps) for each in reads(node)}
        # Another write may be put off until any time, and with it what it writes.
        writes = (node for node in body.steps if overwritten(node))
        late = [*body.results, *(each for node in writes for each in reads(node))]
        last_use.update(dict.fromkeys(late, len(body.steps)))
        readers = {owner(base): list[Node]() for node in body.steps for base in overwritten(node)}
        sources: dict[Node, set[Node]] = {}  # those arrays from which each node is computed
        for k, node in enumerate(body.steps):
            bases = [each for each in overwritten(node) if each.shape]
            outliving = {
                each
                for base in bases
                for each in readers.pop(owner(base), ())
                if each.op == "check" or (last_use.get(each, -1) >= k and each.op not in _OPAQUE)
            }
            if outliving.difference(bases):
                found[node] = sorted(outliving.difference(bases), key=lambda each: each.serial)
            if node.op not in IN_PLACE:
                used = (sources.get(each, set()) | {each} for each in reads(node))
                sources[node] = {each for group in used for each in group if each in readers}
                for holder in sources[node]:
                    readers[holder].append(node)
    return found
