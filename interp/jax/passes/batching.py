"""Take the matrix products that no later step needs out of a loop, as one product for all steps.

A recurrent network has two kinds. Its inputs' products are known before the loop. The gradients of
its weights are sums of products that only its end needs, so their small factors are saved instead.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from chad.interp.jax.passes.building import Builder, affine, steps_of
from chad.interp.jax.passes.rebuilding import add_tape, redirect, users_in
from chad.interp.vector.graph import Node, Region, walk
from chad.interp.vector.lanes import Axis

_SMALLEST = 1 << 10  # the fewest elements of a matrix that is worth it
_MOST_STORED = 1 << 22  # the elements for all steps, so that a long loop's memory stays bounded

_Factors = list[tuple[Node, tuple[int, ...]]]  # each with the labels of its axes


def batch_products(top: Region) -> bool:
    builder, users, changed = Builder(), users_in(top), False
    for loop in [node for node in walk(top) if node.op == "repeat"]:
        if not (steps := steps_of(loop)) or steps.size < 2:
            continue
        for position in range(len(loop.arguments) - 1):
            changed |= _sum_after(builder, loop, steps, position, users, top.rounded)
        for node in loop.attributes[1].steps:
            changed |= _multiply_before(builder, node, steps)
    return changed


def _multiply_before(builder: Builder, node: Node, steps: Axis) -> bool:
    """Multiply all rows of an array by a fixed matrix at once, if the node does it for one."""
    if node.op != "contract" or not node.attributes[2] or steps.size * node.size > _MOST_STORED:
        return False
    factors = list(zip(node.arguments, node.attributes, strict=False))
    for (row, own), (matrix, other) in (factors, factors[::-1]):
        if row.op != "row" or len(row.arguments) > 2 or matrix.size < _SMALLEST:
            continue
        (array, index), ((axis,),) = row.arguments, row.attributes
        position = affine(index)
        is_fixed = max(array.depth, matrix.depth) < node.depth
        if (
            is_fixed
            and position
            and steps in position.terms
            and array.shape[axis] <= steps.size + 1
        ):
            labels = [each + 1 for each in own]
            labels.insert(axis, 0)
            attributes = (tuple(labels), tuple(each + 1 for each in other), True)
            shape = (array.shape[axis], *node.shape)
            whole = builder.emit("contract", [array, matrix], attributes, shape)
            redirect(node, builder.row(whole, {0: index}))
            return True
    return False


def _sum_after(
    builder: Builder,
    loop: Node,
    steps: Axis,
    position: int,
    users: Mapping[Node, list[Node]],
    rounded: set[Node],
) -> bool:
    """Add products to a state after its loop, if the loop does nothing but add to it."""
    result = next((each for each in users[loop] if each.attributes == (position,)), None)
    if result is None or result.size < _SMALLEST or not result.dtype.is_float:
        return False
    total = last = builder.fresh("result", [loop], (position,), result.shape, result.dtype)
    for add in _adds(loop, position, users):
        before, term = add.arguments
        factors = [] if term in rounded or term.shape != add.shape else _factors(builder, term)
        stored = sum(factor.size for factor, _ in factors)
        if not factors or stored > 2 * add.size or steps.size * stored > _MOST_STORED:
            continue
        step = 1 + max(label for _, labels in factors for label in labels)
        tapes = [add_tape(builder, loop, factor) for factor, _ in factors]
        attributes = (*((step, *labels) for _, labels in factors), True)
        total = builder.apply("add", total, builder.emit("contract", tapes, attributes, add.shape))
        redirect(add, before)
    if total is not last:
        redirect(result, total)
    return total is not last


def _adds(loop: Node, position: int, users: Mapping[Node, list[Node]]) -> Sequence[Node]:
    """Return the adds that take a state through a step, or none if anything else uses it."""
    body, adds = loop.attributes[1], list[Node]()
    version = body.parameters[1 + position]
    while len(users[version]) == 1:
        if version is body.results[position]:
            return adds
        (add,) = users[version]
        if (add.op, add.attributes) != ("map", ("add",)) or add.arguments[0] is not version:
            break
        adds.append(version := add)
    return []


def _factors(builder: Builder, term: Node) -> _Factors:
    """Return the two factors of a matrix product or an outer product, and else none."""
    rank = len(term.shape)
    if term.op == "align" and all(term.attributes[1]):
        names = {own: k for k, own in enumerate(term.attributes[0])}
        inner = _factors(builder, term.arguments[0])
        return [(factor, tuple(names.get(k, k) for k in labels)) for factor, labels in inner]
    if term.op == "contract" and term.attributes[2]:
        return list(zip(term.arguments, term.attributes, strict=False))
    if term.op != "map" or term.attributes[0] not in ("multiply", "negative"):
        return []
    *scalars, last = sorted(term.arguments, key=lambda each: len(each.shape))
    if not any(each.shape for each in scalars):  # then the first factor takes the scalar
        return [
            (builder.apply(term.attributes[0], *scalars, factor) if k == 0 else factor, labels)
            for k, (factor, labels) in enumerate(_factors(builder, last))
        ]
    axes = [tuple(k for k, size in enumerate(each.shape) if size > 1) for each in term.arguments]
    if not all(axes) or sorted(axes[0] + axes[1]) != list(range(rank)):
        return []
    return [
        (builder.reshaped(each, [term.shape[k] for k in own]), own)
        for each, own in zip(term.arguments, axes, strict=True)
    ]
