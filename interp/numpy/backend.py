"""Run the vectoriser's graph with NumPy.

Each node has a slot in a list of values. It is compiled once into a step, a closure that calls its
kernel on the slots of its operands. Large temporaries live in buffers that are kept between calls,
since fresh memory costs a page fault for every 4 KiB. Arrays whose lifetimes do not overlap share a
buffer. An elementwise step overwrites an operand that has no later use.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from chad.interp.numpy.kernels import IN_PLACE, VIEWS, kernel, takes_out
from chad.interp.vector.graph import Node, NotANumber, Region, owner, reads
from chad.interp.vector.plans import Executable, StoppedError, Target

_SMALLEST_BUFFER = 1 << 13  # in bytes; below this the allocator is fast enough
_LARGEST_BUFFER = 1 << 26  # a larger buffer is too much memory to hold between calls

Step = Callable[[list[Any]], None]


def prepare(region: Region, careful: bool) -> Executable:
    return _Program(region).run


TARGET = Target(
    lambda graphs, careful: prepare(graphs(careful), careful), columns_first=True, budget=1 << 22
)


@dataclass
class _Memory:
    """Tracks the lifetimes of one region's arrays, and which of them may be overwritten."""

    last_use: dict[Node, Node]
    returned: set[Node]
    buffers: dict[Node, int] = field(default_factory=dict)  # the buffer of each owner that has one
    writable: set[Node] = field(default_factory=set)  # owners that we made, and that are in C order

    def dies_in(self, node: Node, operand: Node, others: Sequence[Node]) -> bool:
        """Tell whether the node may overwrite this operand while it reads the `others`."""
        holder = owner(operand)
        whole = operand is holder or (operand.op == "reshape" and operand.arguments[0] is holder)
        return (
            whole
            and holder in self.writable
            and self.last_use[holder] is node
            and holder not in self.returned
            and all(owner(other) is not holder for other in others)
        )


class _Program:
    """A graph compiled to a list of steps. Several threads may run it at once."""

    def __init__(self, region: Region) -> None:
        self._slots: dict[Node, int] = {}
        self._template: list[Any] = []
        self._buffer_sizes: list[int] = []
        self._free: dict[int, list[int]] = defaultdict(list)
        # Each is a slot, the buffer that it views, and the node that gives its shape.
        self._windows: list[tuple[int, int, Node]] = []
        self._idle: list[list[Any]] = []  # workspaces that no call is using
        self._inputs = [
            (self._slot(node), node.attributes[0]) for node in region.steps if node.op == "input"
        ]
        self._steps, self._results = self._compile(region)

    def run(self, arguments: Sequence[Any]) -> list[Any]:
        try:
            workspace = self._idle.pop()
        except IndexError:
            workspace = self._new_workspace()
        slots = workspace.copy()
        for slot, position in self._inputs:
            slots[slot] = np.asarray(arguments[position])[()]
        with np.errstate(all="ignore"):
            for step in self._steps:
                step(slots)
        results = _take_or_copy(slots, self._results)
        self._idle.append(workspace)
        return results

    def _new_workspace(self) -> list[Any]:
        """Return the first contents of the slots: the constants, and views of fresh buffers."""
        slots, buffers = (
            self._template.copy(),
            [np.empty(size, np.uint8) for size in self._buffer_sizes],
        )
        for slot, buffer, node in self._windows:
            slots[slot] = buffers[buffer].view(node.dtype.numpy).reshape(node.shape)
        return slots

    def _new_slot(self, value: Any = None) -> int:
        self._template.append(value)
        return len(self._template) - 1

    def _slot(self, node: Node) -> int:
        if node not in self._slots:
            self._slots[node] = self._new_slot(None if node.value is None else node.value[()])
        return self._slots[node]

    def _compile(self, region: Region) -> tuple[list[Step], list[tuple[int, bool]]]:
        """Return the region's steps, and each result's slot with whether it needs no copy."""
        last_use = {owner(used): node for node in region.steps for used in (node, *reads(node))}
        memory = _Memory(
            last_use, set(map(owner, region.results)), writable=set(region.parameters[1:])
        )
        members, dying = defaultdict(list), defaultdict(list)
        for node in region.steps:
            members[owner(node)].append(node)
        for holder in region.steps:
            if (
                holder in last_use
                and holder not in memory.returned
                and holder.op not in ("constant", "parameter")
            ):
                dying[last_use[holder]].append(holder)
        steps: list[Step] = []
        for node in region.steps:
            if node.op == "check":
                steps.append(_check(node, [self._slot(each) for each in node.arguments]))
            elif node.op == "repeat":
                steps.append(self._repeat(node, memory))
            elif node.op == "result":
                self._slots[node] = self._slot(
                    node.arguments[0].attributes[1].parameters[1 + node.attributes[0]]
                )
                memory.writable.add(node)
            elif node.op not in ("input", "constant", "parameter"):
                steps += self._compute(node, memory)
            for holder in dying[node]:
                if holder in memory.buffers:
                    self._free[holder.nbytes].append(memory.buffers.pop(holder))
                elif holder.nbytes >= _SMALLEST_BUFFER:
                    steps.append(_release([self._slot(each) for each in members[holder]]))
        results, given = [], set[Node]()
        for node in region.results:
            ours = not node.shape or (node in memory.writable and node not in given)
            results.append((self._slot(node), ours))
            given.add(node)
        return steps, results

    def _compute(self, node: Node, memory: _Memory) -> list[Step]:
        """Return the steps that compute a node, and choose the memory for its result."""
        operands, target = [self._slot(each) for each in node.arguments], self._slot(node)
        if not takes_out(node):
            if node.op not in VIEWS and len(node.shape) < 2:
                memory.writable.add(node)
            return [_call(kernel(node), operands, target)]
        leaves = node in memory.returned  # a result cannot be in a buffer that is kept
        donor = self._donor(node, memory)
        if donor and not (leaves and owner(donor) in memory.buffers):
            memory.writable.add(node)
            if owner(donor) in memory.buffers:
                memory.buffers[node] = memory.buffers.pop(owner(donor))
            return [_call(kernel(node), operands, target, self._slot(donor))]
        # NumPy lays a result out like its operands, so only a vector is surely in C order.
        ordered = node.op in IN_PLACE or len(node.shape) < 2
        if node.nbytes < _SMALLEST_BUFFER and (ordered or not leaves):
            memory.writable.update([node] * ordered)
            return [_call(kernel(node), operands, target)]
        memory.writable.add(node)
        if leaves or node.nbytes > _LARGEST_BUFFER:
            allocate = _call(lambda: np.empty(node.shape, node.dtype.numpy), [], target)
            return [allocate, _call(kernel(node), operands, target, target)]
        if not self._free[node.nbytes]:
            self._free[node.nbytes].append(len(self._buffer_sizes))
            self._buffer_sizes.append(node.nbytes)
        memory.buffers[node], out = self._free[node.nbytes].pop(), self._new_slot()
        self._windows.append((out, memory.buffers[node], node))
        return [_call(kernel(node), operands, target, out)]

    def _donor(self, node: Node, memory: _Memory) -> Node | None:
        """Return an operand that the node may overwrite with its result, or None."""
        if not node.shape or not (node.op == "map" or node.op in IN_PLACE):
            return None
        for operand in node.arguments[: 1 if node.op in IN_PLACE else None]:
            alike = (operand.shape, operand.dtype) == (node.shape, node.dtype)
            others = [other for other in node.arguments if other is not operand]
            if alike and memory.dies_in(node, operand, others):
                return operand
        return None

    def _repeat(self, node: Node, memory: _Memory) -> Step:
        conditional, body = node.attributes
        steps, ends = self._compile(body)
        counter, *states = map(self._slot, body.parameters)
        count, starts, read = self._slot(node.arguments[0]), [], reads(node)
        for position, start in enumerate(node.arguments[1:], 1):
            others = read[:position] + read[position + 1 :]
            ours = owner(start) not in memory.buffers and memory.dies_in(node, start, others)
            starts.append((self._slot(start), ours or not start.shape))

        def repeat(slots: list[Any]) -> None:
            values = _take_or_copy(slots, starts)
            for index in itertools.count() if conditional else range(slots[count]):
                if conditional and not values[0]:
                    break
                slots[counter] = np.int64(index)
                for state, value in zip(states, values, strict=True):
                    slots[state] = value
                for step in steps:
                    step(slots)
                values = _take_or_copy(slots, ends)
            for state, value in zip(states, values, strict=True):
                slots[state] = value

        return repeat


def _take_or_copy(slots: list[Any], sources: list[tuple[int, bool]]) -> list[Any]:
    """Return values that their receiver may overwrite, by copying those that are not ours."""
    return [slots[slot] if ours else np.array(slots[slot], order="C") for slot, ours in sources]


def _call(
    function: Callable[..., Any], operands: list[int], target: int, out: int | None = None
) -> Step:
    """Return a step that calls a kernel on some slots, and stores its result in `target`.

    The common numbers of operands have closures of their own, since in a small program the calls
    take most of the time.
    """

    def general(slots: list[Any]) -> None:
        slots[target] = function(*[slots[each] for each in operands])

    def into(slots: list[Any]) -> None:
        slots[target] = function(*[slots[each] for each in operands], out=slots[out or 0])

    def into_one(slots: list[Any]) -> None:
        slots[target] = function(slots[first], out=slots[out or 0])

    def into_two(slots: list[Any]) -> None:
        slots[target] = function(slots[first], slots[second], out=slots[out or 0])

    def unary(slots: list[Any]) -> None:
        slots[target] = function(slots[first])

    def binary(slots: list[Any]) -> None:
        slots[target] = function(slots[first], slots[second])

    first, second, *_ = (*operands, 0, 0)
    if out is not None:
        return {1: into_one, 2: into_two}.get(len(operands), into)
    return {1: unary, 2: binary}.get(len(operands), general)


def _release(dead: list[int]) -> Step:
    """Return a step that empties these slots, so that their memory is freed."""

    def release(slots: list[Any]) -> None:
        for slot in dead:
            slots[slot] = None

    return release


def _check(node: Node, operands: list[int]) -> Step:
    """Return a step that raises `StoppedError` if the check fails."""
    (report,), tested, spread = node.attributes, operands[0], node.arguments[0].shape

    def check_not_nan(slots: list[Any]) -> None:
        value = slots[tested]
        if spread:  # a sum of squares is NaN only if an element is, even with infinities
            value = (flat := value.ravel("K")).dot(flat)
        if value != value:
            raise StoppedError(report, ())

    def check(slots: list[Any]) -> None:
        if slots[tested].any() if spread else slots[tested]:
            failed, *details = np.broadcast_arrays(*[slots[each] for each in operands])
            first = np.unravel_index(failed.argmax(), failed.shape)
            raise StoppedError(report, [each[first] for each in details])

    return check_not_nan if isinstance(report, NotANumber) else check
