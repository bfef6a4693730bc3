"""Carry an array that grows by the same length at each step of a loop, as with `np.append`.

A state of the IR has one size. So the loop carries a buffer of the final size, and each step sees
the part of it that is filled so far.
"""

from __future__ import annotations

from chad.lang import ir
from chad.lang.frozen import frozen
from chad.lang.ir import ZERO, Atom
from chad.lang.python.values.state import ReaderState


@frozen
class Growth:
    """The axis along which an array grows, and by how much at each step."""

    axis: int
    step: Atom

    @staticmethod
    def between(state: ReaderState, before: Atom, after: Atom) -> Growth | None:
        """Return the growth that one step shows, if it may be the same at every step."""
        builder = state.builder
        changed = [k for k, size in enumerate(before.shape) if size is not after.shape[k]]
        if len(changed) != 1 or not builder.visible(size := after.shape[changed[0]]):
            return None
        step = builder.apply("subtract", size, builder.length(before.shape[changed[0]]))
        never_shrinks = builder.apply("less", step, ZERO) is ir.FALSE
        grows = step is not ZERO and (never_shrinks or state.is_positive(step))
        return Growth(changed[0], step) if grows else None


class Buffer:
    """The memory of one growing array, in one attempt to read its loop."""

    def __init__(self, state: ReaderState, growth: Growth, first: Atom, steps: Atom) -> None:
        self._state, self._builder, self._growth, self._first = state, state.builder, growth, first
        blank = self._builder.zeros(self._shape_after(self._builder.length(steps)), first.dtype)
        self.start = self._with_part(blank, ZERO, first)

    def _shape_after(self, steps: Atom) -> list[Atom]:
        builder, shape, axis = self._builder, list(self._first.shape), self._growth.axis
        added = builder.apply("multiply", self._growth.step, steps)
        shape[axis] = size = builder.apply("add", builder.length(shape[axis]), added)
        if isinstance(size, ir.Var):  # the builder may not know that the growth is positive
            builder.ranges.declare_size(size)
        return shape

    def _with_part(self, whole: Atom, start: Atom, part: Atom) -> Atom:
        starts = [*[ZERO] * self._growth.axis, start]
        return self._builder.update(whole, starts, [True] * len(starts), part)

    def filled(self, carried: Atom, index: Atom) -> Atom:
        """Emit the array as it is when step `index` begins."""
        builder = self._builder
        self._carried, self._index = carried, index
        self._filled = builder.array(
            self._shape_after(index), lambda at: builder.index(carried, at)
        )
        return self._filled

    def following(self, end: Atom) -> Atom | None:
        """Emit the buffer for the next step, or return None if `end` has an unexpected size."""
        builder, axis = self._builder, self._growth.axis
        expected = self._shape_after(builder.apply("add", self._index, ir.ONE))
        if any(
            builder.same_length(*it) is not ir.TRUE for it in zip(end.shape, expected, strict=True)
        ):
            return None
        # If the old array comes first, write only the rest, so that a step takes constant time.
        added, head = list[Atom](), end
        while head is not self._filled and (axis, head) in self._state.concatenations:
            head, *rest = self._state.concatenations[axis, head]
            added[:0] = rest
        is_extended = head is self._filled
        whole, start = self._carried, head.shape[axis] if is_extended else ZERO
        for piece in added if is_extended else [end]:
            whole = self._with_part(whole, start, piece)
            start = builder.apply("add", start, builder.length(piece.shape[axis]))
        return whole
