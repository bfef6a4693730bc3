"""Find how each value in a loop's body differs between the iterations that share a vector.

Note [Lanes]
One `for` of a nest runs several iterations at once, each in one lane of a SIMD vector. A value is
the same in all lanes, or is an integer that rises evenly across them, or is a general vector. The
loops inside run once for all lanes, so their bounds must be the same in all. Both sides of a branch
run, under a mask. An array that is made inside has its lanes interleaved, so reading an element is
one vector load.
"""

from __future__ import annotations

import enum
from collections.abc import Sequence

from chad.interp.native.passes.sites import is_arithmetic
from chad.lang import ir
from chad.lang.ir import Atom, Block, Statement
from chad.lang.ops.operations import OPERATIONS
from chad.lang.ops.spellings import NumpyFourier


class Kind(enum.IntEnum):
    """How a value differs between lanes, from the cheapest case to the most general."""

    SAME = 0
    NEXT = 1  # one more, or one less, from each lane to the next
    STRIDED = 2
    VARYING = 3


def callee_of(op: ir.Call) -> str:
    """Name what native code calls for an operation."""
    own = OPERATIONS[op.name].native
    return "NumPy's FFT" if isinstance(own, NumpyFourier) else "LAPACK" if own else "Python"


class Variance:
    """Finds the `Kind` of each value in a loop. Call it on atoms to get their greatest kind.

    `obstacle` says why the loop cannot have lanes, or is empty if it can.
    """

    def __init__(self, loop: ir.For) -> None:
        self.obstacle = ""
        # The arrays and accumulators of which each lane has its own.
        self.private: set[Atom] = set()
        self._kinds: dict[Atom, Kind] = {loop.index: Kind.NEXT}
        self._block(loop.body)

    def __call__(self, *atoms: Atom) -> Kind:
        return max([self._kinds.get(each, Kind.SAME) for each in atoms], default=Kind.SAME)

    def access(self, array: Atom, indices: Sequence[Atom]) -> Kind:
        """Return how the address of an element differs between lanes."""
        if array in self.private:
            return Kind.VARYING if self(*indices) else Kind.NEXT
        last = indices[-1:] if len(indices) == len(array.shape) else ()
        leading = self(array, *indices[: len(indices) - len(last)])
        return max(leading, Kind.STRIDED, self(*last)) if leading else self(*last)

    def _block(self, block: Block) -> None:
        for statement in block.statements:
            op, results = statement.op, statement.results
            if isinstance(op, ir.Call):
                self.obstacle = f"it calls {callee_of(op)}"
            kinds = self._kinds_of(statement)
            for result, kind in zip(results, kinds, strict=True):
                outer_row = isinstance(op, ir.Index) and op.array not in self.private
                if isinstance(op, ir.Open) or (result.shape and not outer_row):
                    self.private.add(result)
                    kind = Kind.VARYING
                self._kinds[result] = kind
            if self(*(size for each in results for size in each.shape)):
                self.obstacle = "its arrays differ in size"

    def _kinds_of(self, statement: Statement) -> list[Kind]:
        op = statement.op
        if isinstance(op, ir.Loop):
            return self._steps(op)
        for inner in ir.blocks(op):
            self._block(inner)
        if isinstance(op, ir.For):
            self._require_same_bound(op.bound)
            return [self._any(each) for each in op.body.results]
        if isinstance(op, ir.If):
            if self(op.condition) and (
                statement.wants or any(each.shape for each in statement.results)
            ):
                self.obstacle = "a branch in it gives or overwrites an array"
            pairs = zip(op.then.results, op.otherwise.results, strict=True)
            return [self._any(op.condition, *pair) for pair in pairs]
        if isinstance(op, ir.Apply) and is_arithmetic(statement):
            moving = [each for each in op.arguments if self(each)]
            if op.primitive in ("multiply", "product"):
                least = (Kind.SAME, Kind.STRIDED, Kind.VARYING)[len(moving)]
                return [max(self(*moving), least)]
            return [max(self(*moving), Kind.STRIDED) if len(moving) > 1 else self(*moving)]
        return [self._any(*ir.operands(op))] * len(statement.results)

    def _any(self, *atoms: Atom) -> Kind:
        return Kind.VARYING if self(*atoms) else Kind.SAME

    def _require_same_bound(self, bound: Atom) -> None:
        """Record an obstacle if an inner loop's bound differs between lanes."""
        if self(bound):
            self.obstacle = "the loops in it differ in length"

    def _steps(self, loop: ir.Loop) -> list[Kind]:
        """Find the kinds of a `Loop`'s results, by repeating its body until its states settle."""
        self.private.update(each for each in loop.states if each.shape)
        incoming: Sequence[Atom] = loop.starts
        for first in (True, *[False] * len(loop.states)):
            before = [self(each) for each in loop.states]
            for state, value in zip(loop.states, incoming, strict=False):
                self._kinds[state] = Kind.VARYING if state.shape else self._any(state, value)
            if not first and before == [self(each) for each in loop.states]:
                break
            self._block(loop.body)
            incoming = loop.body.results
        self._require_same_bound(loop.bound or loop.states[0])
        outputs = len(loop.body.results) - len(loop.states)
        return [*map(self, loop.states), *[Kind.VARYING] * outputs]
