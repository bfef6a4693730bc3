"""Run a function on the numpy or the jax back end, with one plan for each set of sizes.

A plan is made on first use. It vectorises the function and runs the graph. It runs the call again
if a capacity was too small (Note [Capacities] in `vectorise`), or if the quick graph met a NaN
(Note [Optimism] in `graph`).
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Hashable, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np

from chad.interp.failures import Failure
from chad.interp.numpy.kernels import IN_PLACE, VIEWS
from chad.interp.vector.graph import NotANumber, Region, walk
from chad.interp.vector.reading import SHORT_ROW
from chad.interp.vector.vectorise import Choices, Overflow, Vectoriser
from chad.lang import ir, limits, progress
from chad.lang.compiling import compiling
from chad.lang.errors import NOWHERE
from chad.lang.frozen import frozen
from chad.lang.ir.ownership import Ownership

Executable = Callable[[Sequence[Any]], list[Any]]
Graphs = Callable[[bool], Region]  # given True it returns the careful graph, and else the quick one

_PLANS_KEPT = 16
_CAREFUL_CALLS = 20  # after a NaN, this many calls go straight to the careful graph
_TAPE_ALLOWANCE = 32
_LEAST_GAIN = 8  # for a back end that fuses, and so may never store the temporary


class StoppedError(Exception):
    """A check in a graph failed. `args` holds its report and its details."""


@frozen
class Target:
    """What a `Planner` needs to know of a back end that runs graphs."""

    prepare: Callable[[Graphs, bool], Executable]  # the bool asks for the careful graph
    columns_first: bool  # see `reading.read`
    budget: int  # a loop runs in chunks if a temporary would have more elements than this
    split: frozenset[int] = frozenset()  # the lengths of the axes that are split over devices
    # This rewrites a finished graph, for a back end that fuses operations into loops of its own.
    for_fusing: Callable[[Region], Region] | None = None
    most_windows: float = math.inf  # see `Lanes`


class Planner:
    """A function that runs on a `Target`. It keeps the plans for the most recent sizes."""

    def __init__(self, function: ir.Function, target: Target) -> None:
        self.function = function
        self.target = target
        self.ownership = Ownership(function.body)
        self.static = static_parameters(function)
        self._plan = lru_cache(_PLANS_KEPT)(lambda shapes, known: Plan(self, shapes, known))

    def plan(self, arguments: Sequence[Any]) -> Plan:
        """Return the plan for these shapes, and for these values at the `static` positions."""
        shapes = tuple([each.shape for each in arguments])
        return self._plan(shapes, tuple([int(arguments[position]) for position in self.static]))

    def __call__(self, arguments: Sequence[Any]) -> list[Any]:
        return self.plan(arguments)(arguments)


def static_parameters(function: ir.Function) -> list[int]:
    """Return the positions of the scalar parameters whose values a plan is specialised to.

    These are the booleans, and the integers that a size or a loop's bound is computed from.
    """
    sizing = set(function.sizes)
    for statement in function.body.walk():
        sizing |= ir.variables(size for result in statement.results for size in result.shape)
        if isinstance(statement.op, ir.For | ir.Loop) and statement.op.bound:
            sizing |= ir.variables([statement.op.bound])
    # The operands of a size are sizes too. Inner blocks come after their statement in the walk, so
    # repeat until nothing is added.
    integers = [each for each in function.body.walk() if isinstance(each.op, ir.Apply | ir.If)]
    count = 0
    while count < len(sizing):
        count = len(sizing)
        for statement in reversed(integers):
            for position, result in enumerate(statement.results):
                if result in sizing:
                    yielded = [block.results[position] for block in ir.blocks(statement.op)]
                    sizing |= ir.variables([*ir.operands(statement.op), *yielded])
    return [
        position
        for position, each in enumerate(function.parameters)
        if not each.shape and (each.dtype is ir.BOOL or (each.dtype.is_integer and each in sizing))
    ]


class Plan:
    """Runs a function for one set of sizes, and holds its executables and its capacities."""

    def __init__(
        self, planner: Planner, shapes: Sequence[Sequence[int]], known: Sequence[int]
    ) -> None:
        self._planner = planner
        self._shapes = shapes
        self._known = dict(zip(planner.static, known, strict=True))
        self._capacities: dict[Hashable, int] = {}
        self._executables: dict[bool, Executable] = {}
        self._careful_calls = 0
        self.notes: dict[ir.Statement, str] = {}  # how the latest graph runs each loop

    def __call__(self, arguments: Sequence[Any]) -> list[Any]:
        careful = self._careful_calls > 0
        self._careful_calls -= careful
        while True:
            try:
                if executable := self._executables.get(careful):
                    return executable(arguments)
                with progress.stage("compiling and running"):  # JAX compiles at the first call
                    return self._prepare(careful)(arguments)
            except StoppedError as stop:
                report, details = stop.args
            except RuntimeError as fault:  # XLA has one class for all its faults
                if "RESOURCE_EXHAUSTED" in str(fault) or "Out of memory" in str(fault):
                    raise MemoryError from None
                raise
            if isinstance(report, Failure):
                self._careful_calls = 0
                raise report.error(details)
            careful = isinstance(report, NotANumber)
            self._careful_calls = _CAREFUL_CALLS * careful
            if isinstance(report, Overflow):
                # Each new capacity costs a new plan, so a size that is growing gets room to spare.
                needed = int(details[0]) * (2 if report.key in self._capacities else 1)
                self._capacities[report.key] = 1 << (needed - 1).bit_length()
                self._executables = {}

    def graph(self, careful: bool = False) -> Region:
        """Vectorise the function, again with more loops in chunks until its temporaries fit."""
        target = self._planner.target
        fuses = target.for_fusing is not None
        choices = Choices(
            careful,
            target.columns_first,
            fuses,
            target.most_windows,
            self._capacities,
            target.split,
        )
        with compiling(NOWHERE):
            while True:
                vectoriser = Vectoriser(choices, self._planner.ownership)
                region = vectoriser.function(self._planner.function, self._shapes, self._known)
                chunks = _chunks(vectoriser, region, target.budget)
                if not chunks:
                    self.notes = vectoriser.notes
                    return target.for_fusing(region) if target.for_fusing else region
                choices.chunks.update(chunks)

    def runnable(self, careful: bool) -> Region:
        """Return the graph to run. It returns its results' lengths only if some have padding."""
        region, count = self.graph(careful), len(self._planner.function.body.results)
        if any(limits.has_too_many_elements(node.shape) for node in walk(region)):
            raise MemoryError
        arrays, lengths = region.results[:count], region.results[count:]
        sizes = [size for array in arrays for size in array.shape]
        pairs = zip(lengths, sizes, strict=True)
        if all(length.op == "constant" and max(length.value, 0) == size for length, size in pairs):
            region.results = arrays
        return region

    def _prepare(self, careful: bool) -> Executable:
        graphs, count = cache(self.runnable), len(self._planner.function.body.results)
        run = self._planner.target.prepare(graphs, careful)
        padded = len(graphs(careful).results) > count
        executable = (lambda arguments: _trimmed(run(arguments), count)) if padded else run
        self._executables[careful] = executable
        return executable


def _trimmed(results: list[Any], count: int) -> list[Any]:
    """Cut the padding off the first `count` results. The others are their true lengths."""
    lengths, trimmed = iter(results[count:]), []
    for array in results[:count]:
        shape = [max(int(next(lengths)), 0) for _ in array.shape]
        if not all(shape):
            trimmed.append(np.zeros(shape, array.dtype))
        elif not hasattr(array, "aval"):
            trimmed.append(np.array(array[tuple(map(slice, shape))]))
        else:
            with sys.modules["jax"].enable_x64(True):
                trimmed.append(array[tuple(map(slice, shape))])
    return trimmed


def _chunks(vectoriser: Vectoriser, region: Region, budget: int) -> dict[ir.Statement, int]:
    """Choose a chunk size for the outermost suitable loop around each temporary over budget."""
    chunks: dict[ir.Statement, int] = {}
    shortest = SHORT_ROW if vectoriser.lanes.fuses else 1  # XLA gets these written out
    for node in walk(region):
        # A tape, the saved values of a reverse pass, is written a little at a time. Chunks would
        # each repeat its whole loop, so it may be larger.
        limit = budget * (_TAPE_ALLOWANCE if node.depth and node.op in IN_PLACE else 1)
        if vectoriser.lanes.fuses and node.op == "contract" and node.dtype is ir.F32:
            limit *= 2  # as many bytes as in f64
        if node.size <= limit or node.op in VIEWS:
            continue
        for span in vectoriser.lanes.spans.get(node, ()):
            for axis in span:
                if axis.loop is None or axis.size <= shortest or vectoriser.lanes.is_split([axis]):
                    continue  # a chunk of a split axis would lie on one device
                # Each chunk also pays for what outlives the loop, so it should not be much smaller.
                room = max(limit, vectoriser.kept.get(axis.loop, 0))
                gain = _LEAST_GAIN if vectoriser.lanes.fuses and room > limit else 2
                if node.size >= gain * room:
                    chunk = _even_chunk(axis.size, max(1, axis.size * room // node.size))
                    chunks[axis.loop] = min(chunk, chunks.get(axis.loop, chunk))
                    break
    return chunks


def _even_chunk(count: int, most: int) -> int:
    """Return a chunk size near `most` that divides the count, if there is one.

    An even split needs no second copy of the body for the iterations that are left over.
    """
    fewest = math.ceil(count / most)
    steps = next(
        (
            each
            for each in range(fewest, min(fewest * 3 // 2, fewest + 1000) + 1)
            if count % each == 0
        ),
        fewest,
    )
    return count // steps
