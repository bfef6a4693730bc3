"""The sparse Jacobian of a flat program, which keeps the patterns of its recent calls."""

from __future__ import annotations

import contextlib
import copy
import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse import csr_array

from chad._calling.flat import Flat, Positions
from chad._sparse import lanes
from chad._sparse.closure import TooDenseError
from chad._sparse.colouring import Colouring, colourings
from chad._sparse.lanes import Lanes
from chad._sparse.patterns import Finder, Pattern, Shapes, split
from chad.lang import ir, limits
from chad.lang.errors import CompileError
from chad.lang.ir import rules

_PATTERNS_KEPT = 4
_MOST_NODES = (1 << 31) - 2
_BYTES_PER_ENTRY = 128  # while a pattern is found and coloured
_SLOW_PASS = 10  # the cost of a pass in the mode that a user's rule was not written for
_BLOCK = 1 << 22  # entries, of a Jacobian that is computed without a pattern


@dataclass(frozen=True)
class _Plan:
    pattern: Pattern
    lanes: list[Lanes]


class SparseJacobian:
    """Computes the Jacobian of some results by the active leaves, each joined into one vector.

    A call raises `TooDenseError` if the pattern does not fit in memory.
    """

    def __init__(self, flat: Flat, active: Positions, results: Positions) -> None:
        def chosen(flat: Flat) -> ir.Function:
            context = flat.context(flat.function.parameters)
            found = flat.replayed(context, {})
            return context.builder.finish(found[at] for at in results)

        is_whole = results == tuple(range(len(flat.function.body.results)))
        self._flat = flat if is_whole else flat.derived("part", results, chosen)
        self._active, self._plans = active, dict[Hashable, _Plan]()
        function = self._flat.function
        floats = [*function.body.results, *(function.parameters[at] for at in active)]
        self._dtype = np.result_type(*(each.dtype.numpy for each in floats))
        favoured = rules.only_mode([*function.body.walk()])
        # The cost of a pass in each mode that has not been refused, with True for forward mode.
        self._costs = {
            True: _SLOW_PASS if favoured == "reverse" else 1.0,
            False: _SLOW_PASS if favoured == "forward" else 1.01,
        }

    @cached_property
    def _finder(self) -> Finder:
        first, *others = sorted(self._costs, key=self._costs.__getitem__)
        try:
            return Finder(self._flat, self._active, first)
        except CompileError:
            for mode in others:
                with contextlib.suppress(CompileError):
                    found, self._costs = Finder(self._flat, self._active, mode), {mode: 1}
                    return found
            raise

    @cached_property
    def _rounding(self) -> float:
        made = {it.dtype for each in self._flat.function.body.walk() for it in each.results}
        return float(np.finfo(np.float32 if ir.F32 in made else self._dtype).eps)

    def program(self, is_forward: bool) -> Flat:
        return lanes.program(self._flat, self._active, is_forward)

    def plan(
        self, leaves: Sequence[Any], backend: str, most: int = _MOST_NODES, passes: float = math.inf
    ) -> _Plan:
        """Return the plan for a call. A new one may have `most` entries, and so many `passes`."""
        key = tuple(map(np.shape, leaves))
        if (earlier := self._plans.get(key)) and earlier.pattern.holds(leaves):
            return earlier
        most = min(most, limits.memory_bytes() // _BYTES_PER_ENTRY)
        pattern = self._finder.find(leaves, backend, most, earlier.pattern if earlier else None)
        if earlier and pattern.matrix is earlier.pattern.matrix:
            plan = _Plan(pattern, earlier.lanes)
        else:
            shapes = [key[at] for at in self._active], pattern.shapes
            found = self._coloured(pattern.matrix, passes)
            plan = _Plan(pattern, [Lanes(pattern.matrix, each, *shapes) for each in found])
        others = [each for each in self._plans.items() if each[0] != key]
        self._plans = dict([*others[1 - _PATTERNS_KEPT :], (key, plan)])
        return plan

    def _coloured(self, matrix: csr_array, passes: float) -> list[Colouring]:
        """Colour a pattern. A mode is compiled, and may be refused, only once it is chosen."""
        found = colourings(matrix, costs := self._costs)
        if sum(each.count for each in found) > passes:
            raise TooDenseError
        for each in found:
            try:
                self.program(each.is_forward)
            except CompileError:
                if len(costs) == 1:
                    raise
                self._costs = {not each.is_forward: 1}
                return self._coloured(matrix, passes)
        return found

    def __call__(self, leaves: Sequence[Any], backend: str) -> tuple[csr_array, Shapes]:
        """Return the matrix, which shares no memory with any other, and the results' shapes."""
        plan = self.plan(leaves, backend)
        pattern, is_forward = plan.pattern, plan.lanes[0].is_forward
        found = self._filled(pattern.matrix, plan.lanes, leaves, backend)
        if pattern.follows_floats and not self._agrees(found, plan, leaves, backend):
            found = self._without_pattern(is_forward, pattern.shapes, leaves, backend)
        return found, pattern.shapes

    def _filled(
        self, pattern: csr_array, passes: Sequence[Lanes], leaves: Sequence[Any], backend: str
    ) -> csr_array:
        parts = [
            part
            for each in passes
            for part in each.parts(self.program(each.is_forward), leaves, backend)
        ]
        if len(parts) == 1:
            data = np.require(parts[0][1], self._dtype, ["W", "E"])
        else:
            data = np.empty(pattern.nnz, self._dtype)
            for home, values in parts:
                data[home] = values
        found = copy.copy(pattern)  # the constructor's checks take as long as a small Jacobian
        found.indices, found.indptr = pattern.indices.copy(), pattern.indptr.copy()
        found.data = data
        return found

    def _agrees(self, found: csr_array, plan: _Plan, leaves: Sequence[Any], backend: str) -> bool:
        """Check a matrix in a random direction, in case rounding has led the tracer astray."""
        flat, active, is_forward = self._flat, self._active, plan.lanes[0].is_forward
        linear = flat.pushed(active) if is_forward else flat.pulled(active)
        shapes = [np.shape(leaves[at]) for at in active] if is_forward else plan.pattern.shapes
        matrix = found if is_forward else found.T
        direction = 1 + np.random.default_rng(0).random(matrix.shape[1], np.float32)
        like = linear.function.parameters[len(leaves) :]
        pairs = zip(split(direction, shapes), like, strict=True)
        given = linear.compiled(backend)(*leaves, *(it.astype(to.dtype.numpy) for it, to in pairs))
        wanted = np.concatenate([np.ravel(each) for each in given])
        rounding = self._rounding
        with np.errstate(all="ignore"):
            sizes = abs(matrix) @ direction
            largest = sizes.max(initial=0, where=np.isfinite(sizes))
            gaps = np.abs(matrix @ direction - wanted)
            return not (gaps > rounding**0.5 * sizes + rounding**0.8 * largest).any()

    def _without_pattern(
        self, is_forward: bool, results: Shapes, leaves: Sequence[Any], backend: str
    ) -> csr_array:
        """Compute the whole Jacobian, some columns or rows at a time, and drop its zeros."""
        inputs = [np.shape(leaves[at]) for at in self._active]
        shape = sum(map(math.prod, results)), sum(map(math.prod, inputs))
        count, length = shape[is_forward], shape[not is_forward]
        step, blocks = max(_BLOCK // length, 1), []
        for start in range(0, count, step):
            colours = np.arange(count) - start
            colours[(colours < 0) | (colours >= step)] = -1
            own = scipy.sparse.kron(np.ones((length, 1)), csr_array([colours >= 0]), "csr")
            pattern = csr_array(own if is_forward else own.T)
            colouring = Colouring(is_forward, colours, np.ones(pattern.nnz, bool))
            passes = [Lanes(pattern, colouring, inputs, results)]
            blocks.append(self._filled(pattern, passes, leaves, backend))
            blocks[-1].eliminate_zeros()
        return sum(blocks[1:], blocks[0])
