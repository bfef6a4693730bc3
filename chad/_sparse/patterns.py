"""Find the pattern of a program's Jacobian for one call, and tell when it holds for another.

See Note [Patterns].
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from chad._autodiff.nesting import without_rules
from chad._calling.flat import Flat, Positions
from chad._calling.pipeline import Runner, runner
from chad._sparse.closure import TooDenseError, pattern_of
from chad._sparse.survey import Survey
from chad._sparse.tracing import tracer
from chad.interp.native import availability
from chad.interp.sizes import Estimates, given_sizes
from chad.interp.vector.plans import static_parameters
from chad.lang import ir, progress
from chad.lang.compiling import compiling
from chad.lang.errors import RunError
from chad.simplify.dead_code import remove_dead_code

Shapes = list[tuple[int, ...]]

_MOST_INTERPRETED = 30_000  # steps, which take the reference back end as long as compiling does
_UNKNOWN_STEPS = 10_000  # a guess for a loop whose length depends on data
_FULL = 0.6  # the share of entries that are not 0, from which the zeros of a matrix are ignored
_NODES_PER_SEED = 12  # the room on a first tape


@dataclass(frozen=True)
class Pattern:
    """The entries that may not be 0, and what they were found from."""

    matrix: csr_array
    shapes: Shapes  # of the results
    read: dict[int, Any]  # copies of the leaves that the tracer reads, by position
    follows_floats: bool  # so rounding may take a call along another path than the tracer's
    trace: Sequence[Any] = ()  # the tape and the results' nodes, if they may be met again

    def holds(self, leaves: Sequence[Any]) -> bool:
        """Tell whether it is the pattern for other leaves of the same shapes."""
        return all(_are_same(each, np.asarray(leaves[at])) for at, each in self.read.items())


def _are_same(a: Any, b: Any) -> bool:
    if a.dtype.kind == "f" and a.dtype == b.dtype:  # by their bits, for NaN and -0.0
        a, b = (each.view(f"i{a.itemsize}") for each in (a, b))
    return bool(np.array_equal(a, b))


class _Tracer:
    def __init__(self, function: ir.Function) -> None:
        self.function, self._runners = function, dict[str, Runner]()
        free, self._spent = function.body.free, 0.0
        self.read = [at for at, each in enumerate(function.parameters) if each in free]
        outer = set(function.body.statements)
        self.follows_floats = bool(ir.floats(free)) or any(
            ir.floats(each.results) and (each not in outer or each.results[0].shape)
            for each in function.body.walk()
        )

    def __call__(self, arguments: Sequence[Any]) -> list[Any]:
        function = self.function
        sizes = given_sizes(function, static_parameters(function), arguments)
        self._spent += _steps(function.body, Estimates(function.body, sizes))
        is_long = self._spent > _MOST_INTERPRETED
        backend = "native" if is_long and availability.can_run(True) else "reference"
        if backend not in self._runners:
            self._runners[backend] = runner(function, backend, threads=1)
        return self._runners[backend](arguments)


def _steps(block: ir.Block, sizes: Estimates) -> float:
    total = 0.0
    for statement in block.statements:
        op, times = statement.op, 1.0
        if isinstance(op, ir.For | ir.Loop):
            times = sizes(op.bound) if op.bound and sizes.knows(op.bound) else _UNKNOWN_STEPS
        total += 1 + times * sum(_steps(each, sizes) for each in ir.blocks(op))
    return total


class Finder:
    """Finds the patterns of all the results of a program by its active leaves, in one mode."""

    def __init__(self, flat: Flat, active: Positions, is_forward: bool) -> None:
        self._flat, self._active, self._is_forward = flat, active, is_forward
        linear = flat.pushed(active) if is_forward else flat.pulled(active)
        with compiling(flat.program.location):
            self._linear = remove_dead_code(without_rules(linear.function))
        self._tracers: dict[tuple[Positions, bool], _Tracer] = {}

    def _tracer(self, matrices: Positions, takes_both: bool) -> _Tracer:
        if (key := (matrices, takes_both)) not in self._tracers:
            leaves = self._linear.parameters
            seeds = leaves[len(self._flat.function.parameters) :]
            chosen = ([leaves[at] for at in each] for each in (self._active, matrices))
            survey = Survey(self._linear, seeds, *chosen)
            self._tracers[key] = _Tracer(tracer(self._linear, seeds, survey, takes_both))
        return self._tracers[key]

    def find(
        self, leaves: Sequence[Any], backend: str, most: int, earlier: Pattern | None
    ) -> Pattern:
        """Raise `TooDenseError` beyond `most` entries or nodes. An equal `earlier` is reused."""
        flat, given = self._flat, [*map(np.asarray, leaves)]
        like = [given[at] for at in self._active] if self._is_forward else None
        shapes = [np.shape(each) for each in like or flat.compiled(backend)(*leaves)]
        matrices = tuple(
            at for at, each in enumerate(given) if at not in self._active and _has_zeros(each)
        )
        doing = progress.stage("finding the pattern of")
        with compiling(flat.program.location), progress.about(str(flat)), doing:
            try:
                trace = _traced(used := self._tracer(matrices, True), given, shapes, most)
            except RunError:  # perhaps only on a side that these floats do not take
                trace = _traced(used := self._tracer(matrices, False), given, shapes, most)
            read = {at: given[at].copy() for at in used.read if at < len(given)}
            tape, *nodes = trace
            found = [each.shape for each in nodes] if self._is_forward else shapes
            if earlier and earlier.trace and earlier.shapes == found:
                if all(map(np.array_equal, trace, earlier.trace)):
                    return replace(earlier, read=read, follows_floats=used.follows_floats)
            results = np.concatenate([each.ravel() for each in nodes])
            matrix = pattern_of(tape, results, sum(map(math.prod, shapes)), most)
        matrix = matrix if self._is_forward else matrix.T.tocsr()
        matrix.sum_duplicates()  # there are none, but this sorts the entries and says so
        if earlier and earlier.shapes == found and _is_equal(matrix, earlier.matrix):
            matrix = earlier.matrix
        return Pattern(matrix, found, read, used.follows_floats, trace if read else ())


def _has_zeros(leaf: Any) -> bool:
    """Tell whether a leaf is a matrix of floats with enough zeros to act as an index array."""
    is_matrix = leaf.ndim > 1 and leaf.dtype.kind == "f"
    return bool(is_matrix and np.count_nonzero(leaf) < _FULL * leaf.size)


def _is_equal(a: csr_array, b: csr_array) -> bool:
    return np.array_equal(a.indptr, b.indptr) and np.array_equal(a.indices, b.indices)


def split(vector: Any, shapes: Shapes) -> list[Any]:
    """Cut a vector into arrays of these shapes."""
    ends = np.cumsum([math.prod(each) for each in shapes])
    parts = zip(np.split(vector, ends[:-1]), shapes, strict=True)
    return [part.reshape(shape) for part, shape in parts]


def _traced(run: _Tracer, leaves: Sequence[Any], shapes: Shapes, most: int) -> list[Any]:
    """Run a tracer for seeds of these shapes. Return its tape, and the nodes of each result."""
    count = sum(map(math.prod, shapes))
    seeds, room = split(np.arange(1, count + 1), shapes), _NODES_PER_SEED * count + 1024
    while True:
        tape, used, *nodes = map(np.asarray, run([*leaves, *seeds, np.array([count + 1, room])]))
        if used <= room:
            return [tape[:used], *nodes]
        if (room := int(used)) > most:
            raise TooDenseError
