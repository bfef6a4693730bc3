"""Arrays in generated code, and the loads and stores of one element in every lane."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from chad.interp.native.assembly import BYTES, I1, I8, I32, I64, Ramp, Value, gathered
from chad.interp.native.codegen.scalars import plus
from chad.lang.frozen import frozen


@frozen(eq=False)
class View:
    """A dense array in row-major order, or a part of one. With no shape it is one element."""

    pointer: Value
    offset: Value  # counted in elements; the only field that may differ between lanes
    shape: tuple[Value, ...]
    element: str
    pitch: int = 1  # the distance between elements: the number of lanes, if each has its own array
    pooled: bool = False  # True if it is the whole of a block; see Note [Blocks]
    fixed: bool = False  # True if nothing writes to it

    @property
    def count(self) -> Value:
        return math.prod(self.shape, start=self.pointer.code.number(1))

    @property
    def start(self) -> Value:
        """The address of the first element, in the first lane."""
        return self.pointer.at(self.offset.lane(0), self.element)

    def part(self, indices: Sequence[Value]) -> View:
        """Return the row or the element at these leading indices."""
        flat = self.pointer.code.number(0)
        for axis, length in enumerate(self.shape):
            flat = flat * length + (indices[axis] if axis < len(indices) else 0)
        return replace(self.flat(flat), shape=self.shape[len(indices) :])

    def flat(self, position: Value) -> View:
        """Return the element at a position in the flattened array."""
        return replace(self, offset=self.offset + position * self.pitch, shape=(), pooled=False)

    def load(self, mask: Value | None = None) -> Value:
        offset, element = self.offset, self.element
        if offset.lanes == 1:
            return self.start.load(element, fixed=self.fixed)
        if run := self._run(mask):
            return run.load()
        if mask:
            offset = mask.pick(offset, 0)  # a live lane reads this array, so it is not empty
        places = (self.pointer.at(offset.lane(lane), element) for lane in range(offset.lanes))
        return gathered([each.load(element, fixed=self.fixed) for each in places])

    def store(self, value: Value, mask: Value | None = None) -> None:
        self._write(lambda old, new: new, value, mask)

    def add(self, value: Value, lanes: int, mask: Value | None = None) -> None:
        """Add each live lane's value to its element, even if lanes share an element or a value."""
        value = value.spread(lanes)
        if mask and (self.offset.lanes == 1 or self.is_private):
            value, mask = mask.pick(value, value.like(-0.0)), None
        if self.offset.lanes == 1:
            value = value.reduced("or" if value.element == I1 else "add")
        self._write(lambda old, new: plus(old(), new), value, mask)

    @property
    def is_private(self) -> bool:
        """Whether each lane has its own copy of the array, with the lanes interleaved."""
        return self.pitch > 1 and isinstance(self.offset, Ramp) and self.offset.step.known == 1

    def _run(self, mask: Value | None) -> _Run | None:
        """Return the lanes' elements as one `_Run` if they are adjacent in memory, or None."""
        step = self.offset.step.known if isinstance(self.offset, Ramp) else None
        if step not in (1, -1):
            return None
        lanes = self.offset.lanes
        first = self.pointer.at(self.offset.lane(0 if step == 1 else lanes - 1), self.element)
        return _Run(first, self, step == -1, None if self.is_private else mask)

    def _write(
        self, new: Callable[[Callable[[], Value], Value], Value], value: Value, mask: Value | None
    ) -> None:
        """Store `new(load_old, value)` in each live lane. A dead lane writes to a spare word."""
        if run := self._run(mask):
            run.store(new(run.load, value.spread(self.offset.lanes)))
            return
        spare = self.pointer.code.reserve(I64) if mask else None
        for lane in range(self.offset.lanes):
            place = self.pointer.at(self.offset.lane(lane), self.element)
            if mask and spare:
                place = mask.lane(lane).pick(place, spare)
            place.store(new(partial(place.load, self.element), value.lane(lane)))


@frozen
class _Run:
    """One element for each lane, adjacent in memory, so one vector load or store serves all."""

    first: Value
    view: View
    backwards: bool
    mask: Value | None

    def _ordered(self, vector: Value) -> Value:
        return vector.shuffled(range(vector.lanes)[::-1]) if self.backwards else vector

    def _masked(self, name: str, result: Value | str, model: Value, *before: Value) -> Value:
        assert self.mask
        code, after = self.first.code, [model] if name == "load" else []
        arguments = (self.first, code.number(BYTES[model.element], I32), self._ordered(self.mask))
        return code.call(
            f"llvm.masked.{name}.{model.suffix}.p0", result, *before, *arguments, *after
        )

    def load(self) -> Value:
        element, lanes = self.view.element, self.view.offset.lanes
        if not self.mask:
            return self._ordered(self.first.load(element, lanes, self.view.fixed))
        zeros = self.first.code.number(0, I8 if element == I1 else element).spread(lanes)
        found = self._ordered(self._masked("load", zeros, zeros))
        return found.differs(0) if element == I1 else found

    def store(self, vector: Value) -> None:
        vector = self._ordered(vector.cast("zext", I8) if vector.element == I1 else vector)
        if self.mask:
            self._masked("store", "void", vector, vector)
        else:
            self.first.store(vector)
