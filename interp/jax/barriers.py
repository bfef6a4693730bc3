"""Keep XLA from computing a value twice, and from reordering reads and writes of an array.

XLA copies a cheap operation into each of its consumers. Outside loops, an optimisation barrier
stops that. Inside a loop it would too, but XLA aborts on a barrier in a loop that it compiles to
one kernel, and without such kernels it is ten times slower on scalars. So in a loop the value is
divided by a 1 that XLA cannot recognise, since XLA does not copy a division.

The first functions here wrap values while tracing. The others find the nodes that need them. A
loop's `counter` is never negative, but XLA does not know that.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from chad.interp.numpy.kernels import IN_PLACE, VIEWS
from chad.interp.vector.graph import Node, Region, overwritten, owner, reads, walk

# The values of these nodes are not arrays.
_OPAQUE = ("repeat", "factorise", "call", "padded_call")
_MAY_ONLY_RESHAPE = ("copy", "sum", "stack", "pad", "take")

# On a CPU, this pass of XLA would remove barriers before it fuses.
REMOVES_BARRIERS = "cse_barrier_expander"


def compute_once(value: Any, counter: Any | None) -> Any:
    """Return the value in a form that XLA computes once. Outside loops, `counter` is None."""
    if counter is None:
        return lax.optimization_barrier(value)
    number = jnp.asarray(value, np.int32 if value.dtype == bool else value.dtype)
    # The divisor is a whole array, since XLA turns a division by a broadcast scalar into a product.
    ones = counter + lax.iota(np.int64, number.size).reshape(number.shape) >= 0
    return lax.div(number, ones.astype(number.dtype)).astype(value.dtype)


def compute_after(value: Any, earlier: Sequence[Any], counter: Any) -> Any:
    """Return the value, with a false dependence on the earlier ones so that they come first."""
    for each in (each for each in earlier if each.size):
        value = jnp.where(counter >= 0, value, each[(0,) * each.ndim].astype(value.dtype))
    return value


def write_once(write: Callable[[Any], Any], array: Any, counter: Any) -> Any:
    """Return `write(array)`, in a form that XLA cannot repeat inside each later read.

    Each such repeat would work on its own copy of the array.
    """
    return lax.cond(counter >= 0, write, lambda same: same, array)


def write_apart(write: Callable[[Any], Any], array: Any, value: Any) -> Any:
    """Return `write(array)`, in a form that computes all of `value` before storing any of it.

    XLA fuses nothing into a conditional. Both sides do the write, so any test on the data will do.
    See `overlapping_writes`.
    """
    return lax.cond(value[(0,) * value.ndim] != 0, write, write, array)


def overlapping_writes(region: Region) -> set[Node]:
    """Find the writes of several values that come from the same array, as in `a[1:] = a[:-1]`.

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
    """Return the earliest node that XLA may find to be this array under another shape."""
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
    """Find the writes inside loops whose results are read in the same step."""
    return {
        holder
        for node in walk(region)
        for each in reads(node)
        if (holder := owner(each)).op == "update" and holder.depth == node.depth > 0
        if node.op not in VIEWS and not any(each is base for base in overwritten(node))
    }


def compared_for_ties(region: Region) -> set[Node]:
    """Find the computed floats that are tested for equality, as by the gradient of `max`.

    XLA would compute these again for the test, perhaps with a fused multiply-add that it did not
    use the first time. Then no element would equal the maximum.
    """
    tests = (node for node in walk(region) if node.op == "map" and node.attributes[0] == "equal")
    pairs = ([owner(each) for each in test.arguments] for test in tests)
    operands = (each for pair in pairs if all(k.op != "constant" for k in pair) for each in pair)
    return {each for each in operands if each.op == "map" and each.dtype.is_float}


def read_before_writes(region: Region) -> dict[Node, list[Node]]:
    """Map each write inside a loop to the values read from its array that are needed later.

    XLA would do those reads after the write, and copy the whole array at every step to allow it.
    """
    found: dict[Node, list[Node]] = {}
    for body in (node.attributes[1] for node in walk(region) if node.op == "repeat"):
        last_use = {each: k for k, node in enumerate(body.steps) for each in reads(node)}
        # XLA may put off another write until any time, and with it the value that it writes.
        writes = (node for node in body.steps if overwritten(node))
        late = [*body.results, *(each for node in writes for each in reads(node))]
        last_use.update(dict.fromkeys(late, len(body.steps)))
        readers = {owner(base): list[Node]() for node in body.steps for base in overwritten(node)}
        sources: dict[Node, set[Node]] = {}  # the written arrays that each node comes from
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
