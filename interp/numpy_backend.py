"""Execute the whole-array IR with NumPy.

Each node is resolved once into a kernel and its slots. Large temporaries live in buffers that are
shared out by lifetime and kept between calls, since fresh memory costs a page fault for every
4 KiB. An elementwise step overwrites an operand that dies with it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from chad.interp.graph import Node, NotANumber, Region, owner, reads
from chad.interp.numpy_kernels import IN_PLACE, VIEWS, kernel, takes_out
from chad.interp.plans import Executable, StoppedError, Target

_SMALLEST_BUFFER = 1 << 13  # bytes; the allocator is quick below this
_LARGEST_BUFFER = 1 << 26  # and above this, memory is too dear to hold between calls

Step = Callable[[list[Any]], None]


def prepare(region: Region, careful: bool) -> Executable:
    return _Program(region).run


TARGET = Target(prepare, columns_first=True, budget=1 << 22)


def _bytes(node: Node) -> int:
    return node.size * node.dtype.numpy.itemsize


@dataclass
class _Memory:
    """The lifetimes of the arrays of one region."""

    last_use: dict[Node, Node]
    returned: set[Node]
    buffers: dict[Node, int] = field(default_factory=dict)  # by owner, for those that have one
    writable: set[Node] = field(default_factory=set)  # owners that are ours, and in C order


class _Program:
    def __init__(self, region: Region) -> None:
        self._slots: dict[Node, int] = {}
        self._template: list[Any] = []
        self._buffer_sizes: list[int] = []
        self._free: dict[int, list[int]] = defaultdict(list)
        self._windows: list[tuple[int, int, Node]] = []  # a slot, its buffer, and its shape's node
        self._idle: list[list[Any]] = []  # slots with their buffers, one set for each thread
        self._inputs = [
            (self._slot(node), node.attributes[0]) for node in region.steps if node.op == "input"
        ]
        self._steps, memory = self._compile(region, outermost=True)
        self._results = []
        for position, node in enumerate(region.results):
            ours = (
                node in memory.writable
                and node not in memory.buffers
                and node not in region.results[:position]
            )
            self._results.append((self._slot(node), ours))

    def run(self, arguments: Sequence[Any]) -> list[Any]:
        try:
            workspace = self._idle.pop()
        except IndexError:
            workspace = self._new_workspace()
        slots = workspace.copy()
        for slot, position in self._inputs:
            slots[slot] = np.asarray(arguments[position])
        with np.errstate(all="ignore"):
            for step in self._steps:
                step(slots)
        results = [
            slots[slot] if ours else np.array(slots[slot], order="C")
            for slot, ours in self._results
        ]
        self._idle.append(workspace)
        return results

    def _new_workspace(self) -> list[Any]:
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
            self._slots[node] = self._new_slot(node.value)
        return self._slots[node]

    def _compile(self, region: Region, outermost: bool) -> tuple[list[Step], _Memory]:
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
                steps.append(self._repeat(node))
            elif node.op == "result":
                self._slots[node] = self._slot(
                    node.arguments[0].attributes[1].parameters[1 + node.attributes[0]]
                )
                memory.writable.add(node)
            elif node.op not in ("input", "constant", "parameter"):
                steps += self._compute(node, memory, outermost)
            for holder in dying[node]:
                if holder in memory.buffers:
                    self._free[_bytes(holder)].append(memory.buffers.pop(holder))
                elif _bytes(holder) >= _SMALLEST_BUFFER:
                    steps.append(_release([self._slot(each) for each in members[holder]]))
        return steps, memory

    def _compute(self, node: Node, memory: _Memory, outermost: bool) -> list[Step]:
        operands, target = [self._slot(each) for each in node.arguments], self._slot(node)
        if not takes_out(node):
            if node.op not in VIEWS and len(node.shape) < 2:
                memory.writable.add(node)
            return [_call(kernel(node), operands, target)]
        leaves = outermost and node in memory.returned
        donor = self._donor(node, memory)
        if donor and not (leaves and owner(donor) in memory.buffers):
            memory.writable.add(node)
            if owner(donor) in memory.buffers:
                memory.buffers[node] = memory.buffers.pop(owner(donor))
            return [_call(kernel(node), operands, target, self._slot(donor))]
        if _bytes(node) < _SMALLEST_BUFFER:
            # NumPy lays a result out like its operands, so only a vector is surely in C order.
            if node.op in IN_PLACE or len(node.shape) < 2 or leaves:
                memory.writable.add(node)
            return [_call(kernel(node), operands, target)]
        memory.writable.add(node)
        if leaves or _bytes(node) > _LARGEST_BUFFER:
            allocate = _call(lambda: np.empty(node.shape, node.dtype.numpy), [], target)
            return [allocate, _call(kernel(node), operands, target, target)]
        if not self._free[_bytes(node)]:
            self._free[_bytes(node)].append(len(self._buffer_sizes))
            self._buffer_sizes.append(_bytes(node))
        memory.buffers[node], out = self._free[_bytes(node)].pop(), self._new_slot()
        self._windows.append((out, memory.buffers[node], node))
        return [_call(kernel(node), operands, target, out)]

    def _donor(self, node: Node, memory: _Memory) -> Node | None:
        """An operand that the node may overwrite with its result."""
        if not node.shape or not (node.op == "map" or node.op in IN_PLACE):
            return None
        for operand in node.arguments[: 1 if node.op in IN_PLACE else None]:
            holder = owner(operand)
            whole = operand is holder or (
                operand.op == "reshape" and operand.arguments[0] is holder
            )
            alone = all(other is operand or owner(other) is not holder for other in node.arguments)
            dies = (
                holder in memory.writable
                and memory.last_use[holder] is node
                and holder not in memory.returned
            )
            if (
                whole
                and alone
                and dies
                and (operand.shape, operand.dtype) == (node.shape, node.dtype)
            ):
                return operand
        return None

    def _repeat(self, node: Node) -> Step:
        count, body = node.attributes
        steps, memory = self._compile(body, outermost=False)
        counter, *states = map(self._slot, body.parameters)
        starts, ends = map(self._slot, node.arguments), map(self._slot, body.results)
        carried = list(zip(states, starts, ends, strict=True))
        for holder, buffer in memory.buffers.items():
            self._free[_bytes(holder)].append(buffer)

        def repeat(slots: list[Any]) -> None:
            for state, start, _ in carried:
                slots[state] = np.array(slots[start], order="C")
            for slots[counter] in np.arange(count):
                for step in steps:
                    step(slots)
                for state, _, end in carried:
                    slots[state][...] = slots[end]  # NumPy sees when these are one array

        return repeat


def _call(
    function: Callable[..., Any], operands: list[int], target: int, out: int | None = None
) -> Step:
    """The common shapes are spelled out: in a small program, calls are most of the time."""

    def general(slots: list[Any]) -> None:
        slots[target] = function(*[slots[each] for each in operands])

    def into(slots: list[Any]) -> None:
        slots[target] = function(*[slots[each] for each in operands], out=slots[out or 0])

    def unary(slots: list[Any]) -> None:
        slots[target] = function(slots[first])

    def binary(slots: list[Any]) -> None:
        slots[target] = function(slots[first], slots[second])

    first, second, *_ = (*operands, 0, 0)
    return into if out is not None else {1: unary, 2: binary}.get(len(operands), general)


def _release(dead: list[int]) -> Step:
    def release(slots: list[Any]) -> None:
        for slot in dead:
            slots[slot] = None

    return release


def _check(node: Node, operands: list[int]) -> Step:
    (report,), tested = node.attributes, operands[0]

    def check_not_nan(slots: list[Any]) -> None:
        flat = slots[tested].ravel("K")
        if (square := flat.dot(flat)) != square:  # infinities give infinity, so only NaN gives NaN
            raise StoppedError(report, ())

    def check(slots: list[Any]) -> None:
        if slots[tested].any():
            failed, *details = np.broadcast_arrays(*[slots[each] for each in operands])
            first = np.unravel_index(failed.argmax(), failed.shape)
            raise StoppedError(report, [each[first] for each in details])

    return check_not_nan if isinstance(report, NotANumber) else check
