"""Choose again what a loop saves for a later loop, now that the sizes are known.

The reverse pass cannot know that `f[i] - cost[i, j]` is far larger than `f`, or that only one row
of a saved array is read. So a step of the first loop is joined with what a step of the second
computes from the tapes alone. Every cut through that graph is a choice of tapes: the nodes before
it are computed in the first loop, and those after it in the second. A minimum cut is the cheapest.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping

from chad.interp.jax.passes.building import Builder, affine, covers, steps_of
from chad.interp.jax.passes.cuts import minimum_cut
from chad.interp.jax.passes.rebuilding import add_tape, new_state, redirect, users_in
from chad.interp.numpy.kernels import VIEWS
from chad.interp.vector.graph import Node, Region, reads, regions, walk
from chad.interp.vector.lanes import Affine
from chad.lang.ops.primitives import PRIMITIVES

_SMALLEST = 1 << 15  # tapes with fewer elements in all are left as they are
# Costs are for each byte, in units of one fused add.
_SAVING = 24
_FOR_EACH_TAPE = 1 << 13
_OPERATIONS = {"item": 0, "pad": 1, "update": 2, "stack": 2, "take": 8, **dict.fromkeys(VIEWS, 0)}
_PRIMITIVES = {
    **dict.fromkeys(("add", "subtract", "multiply", "negative", "abs", "where", "min", "max"), 1),
    **dict.fromkeys(("f32", "f64", "i32", "i64", "logical_and", "logical_or", "logical_not"), 1),
    **dict.fromkeys(("scale", "divide", "sqrt"), 3),
    **dict.fromkeys(("exp", "tanh", "expit", "sech2"), 8),
}
_OTHER_PRIMITIVES = 32


def tapes_of(loop: Node, users: Mapping[Node, list[Node]]) -> dict[int, Node]:
    """Map the position of each state whose row t is set at step t to that row's value."""
    steps, body, found = steps_of(loop), loop.attributes[1], {}
    for position, (state, end) in enumerate(zip(body.parameters[1:], body.results, strict=True)):
        if not (steps and end.op == "update" and users[state] == [end] and users[end] == [loop]):
            continue
        parts, moving, adds = end.attributes
        if (
            (end.arguments[0], moving, adds, state.shape[0]) == (state, (0,), False, steps.size)
            and covers(parts, (1, *state.shape[1:]))
            and end.arguments[2] is steps.counter
        ):
            found[position] = end.arguments[1]
    return found


def blank_tapes(top: Region) -> bool:
    """Start each tape as a `blank`, since all its rows will be set."""
    builder = Builder()
    users, changed = users_in(top), False
    for loop in (node for node in top.steps if node.op == "repeat"):
        count, *starts = loop.arguments
        for k in tapes_of(loop, users):
            starts[k], changed = builder.blank(starts[k].shape, starts[k].dtype), True
        loop.arguments = (count, *starts)
    return changed


def choose_tapes(top: Region) -> bool:
    builder = Builder()
    builder.adopt(walk(top))
    users, edited = users_in(top), set[Node]()
    for region in regions(top):
        loops = [node for node in region.steps if node.op == "repeat" and steps_of(node)]
        for k, first in enumerate(loops):
            values = tapes_of(first, users)
            tapes = {
                each: values[each.attributes[0]]
                for each in users[first]
                if each.attributes[0] in values
            }
            if sum(each.size for each in tapes) < _SMALLEST:
                continue
            readers = {user for tape in tapes for user in users[tape]}
            for second in loops[k + 1 :]:
                if edited.isdisjoint((first, second)) and readers & set(second.attributes[1].steps):
                    pair = _Pair(builder, top.rounded, first, second, _after(region, first))
                    edited.update((first, second) * pair.retape(tapes, users))
    return bool(edited)


def _after(region: Region, loop: Node) -> set[Node]:
    """Find the nodes of a region that need this loop or a later one."""
    found = set[Node]()
    for node in region.steps[region.steps.index(loop) :]:
        if node.op == "repeat" or not found.isdisjoint(node.arguments):
            found.add(node)
    return found


class _Pair:
    """A loop that writes tapes, and one that reads them.

    The image of a node of the second loop is the same value as a node of the first.
    """

    def __init__(
        self, builder: Builder, rounded: set[Node], first: Node, second: Node, late: set[Node]
    ) -> None:
        self.builder, self.rounded, self.late = builder, rounded, late
        self.first, self.second = first, second
        self.counter, self.body = first.attributes[1].parameters[0], second.attributes[1]
        self.images: dict[Node, Node] = {}
        self.saved: dict[Node, Node] = {}  # the tape that holds each value
        self._is_reversed = False

    def retape(self, tapes: Mapping[Node, Node], users: Mapping[Node, list[Node]]) -> bool:
        """Give the loops the cheapest tapes, and tell whether anything has changed."""
        if (index := self._find_images(tapes)) is None:
            return False
        while self._find_restored_states():
            self._find_images(tapes)
        others = [each for each in self.body.steps if each not in self.images]
        states = zip(self.body.parameters[1:], self.body.results, strict=True)
        ends = [end for state, end in states if state not in self.images]
        needed = [*ends, *(each for node in others for each in reads(node))]
        needed = [each for each in dict.fromkeys(needed) if each in self.images]
        nodes = self._ancestors(self.images[each] for each in needed)
        forward, repeated = set(self.first.attributes[1].steps), set(self.images.values())
        # Computing a value again may round it differently, which a comparison would magnify.
        tests = [each for each in self.body.steps if _jumps(each)]
        compared = [self.images[each] for each in self._ancestors(tests) if each in self.images]
        fixed = {*self._ancestors(compared), *filter(_jumps, nodes)} - repeated
        work = {
            each: math.inf if each in fixed else _work(each) for each in nodes if each in forward
        }
        free = {value for value, tape in self.saved.items() if set(users[tape]) - set(self.images)}
        saving = {each: _SAVING * each.nbytes + _FOR_EACH_TAPE for each in nodes}
        saving |= dict.fromkeys(saving.keys() & {self.counter, *free}, 0)
        cut = minimum_cut(saving, work, [self.images[each] for each in needed])
        if cut - {self.counter} == self.saved.keys():
            return False
        # These nodes must not merge with those that they replace.
        drafts, again = Builder(), {self.counter: index}
        for node in nodes:
            if node in cut and node not in again:
                again[node] = drafts.row(
                    self.saved.get(node) or add_tape(self.builder, self.first, node), {0: index}
                )
            elif node not in again and _can_move(node):
                operands = [again.get(each, each) for each in node.arguments]
                again[node] = self._like(drafts, node, operands)
        for each in needed:
            if each in self.body.parameters[1:]:  # the loop may still give its last value
                position = self.body.parameters.index(each)
                self.body.parameters[position] = new_state(drafts, self.second, each)
            if affine(each) is None:
                redirect(each, again.get(self.images[each], self.images[each]))
        return True

    def _find_images(self, tapes: Mapping[Node, Node]) -> Node | None:
        """Fill in the images, and return the index at which the second loop reads the tapes."""
        builder, images = self.builder, self.images
        rows: dict[Node, Node] = {
            node: node.arguments[1]
            for node in self.body.steps
            if node.op in ("row", "item") and node.arguments[0] in tapes
            if node.attributes[0][0] == 0
        }
        own, steps = steps_of(self.first), steps_of(self.second)
        assert own
        assert steps
        ways = (Affine(0, {steps: 1}), Affine(own.size - 1, {steps: -1}))
        index = next((each for each in rows.values() if affine(each) in ways), None)
        if index is None or steps.size != own.size:
            return None
        # This is the second loop's counter, as a function of the first one's.
        self._is_reversed = affine(index) == ways[1]
        back = Affine(own.size - 1, {own: -1}) if self._is_reversed else Affine(0, {own: 1})
        for node in self.body.steps:
            is_read = rows.get(node) is index
            given = node.arguments[2 * is_read :]
            if position := affine(node):
                moving = back.times(position.terms.get(steps, 0))
                images[node] = builder.integer(moving.plus(Affine(position.constant)))
                continue
            if not all(each in images or self._is_early(each) for each in given):
                continue
            operands = [images.get(each, each) for each in given]
            if is_read:
                tape = node.arguments[0]
                value = builder.spread(tapes[tape], (1, *tape.shape[1:]))
                self.saved[value := builder.reshaped(value, tape.shape[1:])] = tape
                axes = (axis - 1 for axis in node.attributes[0][1:])
                images[node] = builder.row(value, dict(zip(axes, operands, strict=True)))
            elif _can_move(node):
                images[node] = self._like(builder, node, operands)
        return index

    def _find_restored_states(self) -> bool:
        """Give images to the states that run back through those of the first loop, from its last.

        Each step sets such a state to what the first loop's step began with. So each step begins
        with what that step ended with. Tell whether there are any new ones.
        """
        forward, count = self.first.attributes[1], len(self.images)
        flows = zip(
            self.body.parameters[1:], self.second.arguments[1:], self.body.results, strict=True
        )
        for state, start, end in flows:
            if self._is_reversed and start.op == "result" and start.arguments[0] is self.first:
                (position,) = start.attributes
                if self.images.get(end) is forward.parameters[1 + position]:
                    self.images[state] = forward.results[position]
        return len(self.images) > count

    def _is_early(self, node: Node) -> bool:
        """Tell whether a node can be computed before the first loop."""
        return node.depth <= self.first.depth and node not in self.late

    def _like(self, builder: Builder, node: Node, operands: list[Node]) -> Node:
        new = builder.emit(node.op, operands, node.attributes, node.shape, node.dtype)
        self.rounded.update([new] * (node in self.rounded))
        return new

    def _ancestors(self, ends: Iterable[Node]) -> list[Node]:
        """Return these nodes and all in their loop's body that they come from, operands first."""
        found, pending = set[Node](), list(ends)
        while pending:
            if (node := pending.pop()) not in found and node.depth > self.first.depth:
                found.add(node)
                pending += reads(node)
        return sorted(found, key=lambda node: node.serial)


def _can_move(node: Node) -> bool:
    return node.op in _OPERATIONS or node.op in ("map", "sum", "contract")


def _jumps(node: Node) -> bool:
    """Tell whether the least change in a float operand can change the result by a whole step."""
    if not any(each.dtype.is_float for each in node.arguments) or node.op == "check":
        return False
    if node.op != "map":
        return not node.dtype.is_float
    name = node.attributes[0]
    return name in ("floor_divide", "remainder", "copysign") or not any(PRIMITIVES[name].slopes)


def _work(node: Node) -> float:
    """Estimate the cost of computing a node a second time."""
    if node.op == "map":
        return node.nbytes * _PRIMITIVES.get(node.attributes[0], _OTHER_PRIMITIVES)
    if node.op == "sum" or (node.op == "contract" and not node.attributes[2]):
        return 4 * sum(each.nbytes for each in node.arguments) + _SAVING * node.nbytes
    return node.nbytes * _OPERATIONS[node.op] if node.op in _OPERATIONS else math.inf
