"""The state of one routine while its code is written: its values, lanes, memory and checks.

`Frame` is the base of the code generator. `Statements`, `Loops` and `Tasks` each extend it.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from chad.interp.failures import OUT_OF_MEMORY, Failure, failure_of
from chad.interp.native.assembly import BYTES, DOUBLE, I1, I8, Module, Ramp, Routine, Value
from chad.interp.native.codegen import scalars
from chad.interp.native.codegen.memory import View
from chad.interp.native.passes.joining import Place, Places
from chad.interp.native.passes.schedule import Schedule
from chad.interp.native.passes.storage import Storage
from chad.interp.native.passes.variance import Variance
from chad.interp.native.runtime import workers
from chad.interp.native.runtime.workspace import REPORT, Workspace, give_back, take
from chad.lang import ir
from chad.lang.errors import NOWHERE
from chad.lang.ir import Atom, Statement, Var

_SMALL_ELEMENTS = 256
_STACK_WORDS = 16 << 10
_LARGEST_COUNT = 2.0**46
_IMPOSSIBLE_BYTES = 1 << 60
_FUEL = 1 << 22  # the steps of work between two tests for Ctrl-C


@dataclass
class Kernel:
    """What all the routines of one kernel share while they are written."""

    module: Module
    schedule: Schedule
    storage: Storage
    places: Places
    risky: set[Statement]  # those that must test for overflow; see `passes.wrapping`
    rounded: set[Atom]  # products that must not fuse; see `interp.rounding`
    failures: dict[Failure, int] = field(default_factory=dict)  # numbered from 1
    libraries: set[str] = field(default_factory=set)
    tasks: dict[str, Routine] = field(default_factory=dict)  # by their text


class Frame:
    """Maps the IR's variables to values of one routine, and emits its allocations and checks."""

    def __init__(self, kernel: Kernel, code: Routine) -> None:
        self.kernel, self.code, self.storage = kernel, code, kernel.storage
        self.workspace = code.parameters[0]
        self.values: dict[Atom, Value | View] = {}
        self.location = NOWHERE
        self.lanes = 1
        self.mask: Value | None = None  # the live lanes, of which there is always at least one
        self.variance: Variance | None = None
        self.held: set[Atom] = set()  # the arrays whose blocks we must give back
        self.destinations: dict[Atom, View] = {}  # memory that is already chosen for an array
        self.placed: set[Atom] = set()  # the arrays that have been made in their `Place`
        # The lanes that may add to each accumulator, where the others repeat earlier iterations.
        self.once: dict[Var, Value] = {}
        self.shared: set[Var] = set()  # the accumulators that other threads add to as well
        self._stack_words = 0
        # Adding "raised", which is 0, hides the count from LLVM.
        self._fuel = code.cell(Workspace(self.workspace)["raised"] + _FUEL)
        code.fuses = True

    # Values

    def scalar(self, atom: Atom) -> Value:
        if isinstance(atom, ir.Const):
            return self.code.number(atom.value, scalars.ELEMENTS[atom.dtype])
        value = self.values[atom]
        assert isinstance(value, Value)
        return value

    def view(self, atom: Atom) -> View:
        view = self.values[atom]
        assert isinstance(view, View)
        return view

    def lengths(self, shape: Iterable[Atom]) -> tuple[Value, ...]:
        return tuple(self.scalar(size).at_least(0) for size in shape)

    def lanes_of(self, atom: Atom) -> int:
        """Return how many lanes a scalar needs here: one, unless it differs between lanes."""
        return self.lanes if self.variance and self.variance(atom) else 1

    @contextmanager
    def within(self, lanes: int, mask: Value | None, variance: Variance | None) -> Iterator[None]:
        before = self.lanes, self.mask, self.variance
        self.lanes, self.mask, self.variance = lanes, mask, variance
        yield
        self.lanes, self.mask, self.variance = before

    # Checks

    def fail_if(self, wrong: Value, failure: Failure, details: Sequence[Value] = ()) -> None:
        """Emit a check that fails the call if `wrong` holds, and reports the first such lane."""
        code, failures = self.code, self.kernel.failures
        wrong = wrong & self.mask if self.mask and wrong.lanes > 1 else wrong
        with code.when(wrong.reduced("or"), rarely=True):
            lane = code.number(0)
            if any(each.lanes > 1 for each in details):
                lanes = (wrong if wrong.lanes > 1 else self.mask or wrong).spread(self.lanes)
                lane = lanes.pick(Ramp(lane, lane + 1, self.lanes), self.lanes).reduced("smin")
            number = code.number(failures.setdefault(failure, len(failures) + 1))
            shown = [scalars.OPERATIONS["i64"](each.lane(lane)) for each in details]
            for name, word in zip(REPORT, [number, *shown], strict=False):
                Workspace(self.workspace)[name] = word
            code.give(True)

    def position(self, statement: Statement, view: View, indices: Sequence[Atom]) -> list[Value]:
        """Return the values of a statement's indices, after any bounds checks that it needs."""
        found = [self.scalar(each) for each in indices]
        for index, length in zip(found if statement.can_fail else (), view.shape, strict=False):
            self.fail_if(~index.below(length), failure_of(statement), (index, length))
        return found

    def out_of_memory_if(self, wrong: Value) -> None:
        self.fail_if(wrong, Failure(self.location, OUT_OF_MEMORY))

    def stop_if(self, stopped: Value) -> None:
        """Emit an early return for when a callee has failed, and has already made the report."""
        with self.code.when(stopped, rarely=True):
            self.code.give(True)

    def spend(self, steps: Value | int) -> None:
        """Count steps of work towards the next test for Ctrl-C."""
        self._fuel.set(self._fuel.value - steps)

    def look_for_interrupt(self) -> None:
        """Emit a test for Ctrl-C, which runs only once enough work has been done."""
        with self.code.when(self._fuel.value < 0, rarely=True):
            self._fuel.set(_FUEL)
            self.stop_if(workers.should_stop(self.workspace))

    # Memory

    def is_small(self, shape: Iterable[Atom]) -> bool:
        """Tell whether an array of this shape is known to fit on the stack."""
        sizes = [size.value if isinstance(size, ir.Const) else math.inf for size in shape]
        return self._fits_stack(math.prod(max(size, 1) for size in sizes))

    def _fits_stack(self, count: float) -> bool:
        return count <= _SMALL_ELEMENTS and self._stack_words + count * self.lanes <= _STACK_WORDS

    def on_stack(self, shape: tuple[Value, ...], element: str) -> View:
        count = int(math.prod(each.known or 0 for each in shape)) * self.lanes
        self._stack_words += count
        room = self.code.reserve(f"[{count} x {I8 if element == I1 else element}]")
        return self.at_pointer(room, shape, element)

    def exact_count(self, shape: Sequence[Value]) -> Value:
        """Return the number of elements as a float, which cannot overflow."""
        start = self.code.number(1, DOUBLE)
        return math.prod((each.cast("sitofp", DOUBLE) for each in shape), start=start)

    def at_pointer(self, pointer: Value, shape: tuple[Value, ...], element: str) -> View:
        """View memory as one array for each lane, with the lanes' elements interleaved."""
        zero = self.code.number(0)
        offset = Ramp(zero, zero + 1, self.lanes) if self.lanes > 1 else zero
        return View(pointer, offset, shape, element, self.lanes)

    def fresh(self, shape: tuple[Value, ...], element: str, pooled: bool = False) -> View:
        """Allocate an array: on the stack if it is small and not `pooled`, and else in a block."""
        count = math.prod(math.inf if each.known is None else max(each.known, 1) for each in shape)
        if not shape or (self._fits_stack(count) and not pooled):
            return self.on_stack(shape, element)
        elements = math.prod(shape, start=self.code.number(self.lanes))
        too_many = self.exact_count(shape) > _LARGEST_COUNT
        block = take(self.workspace, too_many.pick(_IMPOSSIBLE_BYTES, elements * BYTES[element]))
        self.out_of_memory_if(block.equals(0))
        return replace(self.at_pointer(block, shape, element), pooled=True)

    def allocate(self, variable: Var) -> View:
        """Return the memory for a variable: where it must end up if that is known, or fresh."""
        if variable in self.destinations:
            return self.destinations.pop(variable)
        shape, place = self.lengths(variable.shape), self.kernel.places.found.get(variable)
        if place and ir.variables([place.start, *place.whole.shape]) <= self.values.keys():
            self.placed.add(variable)
            return self._in_place(place, shape)
        return self.fresh(shape, scalars.ELEMENTS[variable.dtype])

    def _in_place(self, place: Place, shape: tuple[Value, ...]) -> View:
        """Allocate the whole array of a `Place`, and return the part for one piece of it."""
        if place.whole in self.values:  # its `Fill` has come before this piece
            whole = self.view(place.whole)
        else:
            whole = self.destinations[place.whole] = self.allocate(place.whole)
        start, failure = self.scalar(place.start), failure_of(place.user)
        part = replace(whole.part([start][: len(whole.shape)]), shape=shape)
        if isinstance(place.user.op, ir.Reshape):
            wrong = self.exact_count(shape).differs(self.exact_count(whole.shape))
            self.fail_if(wrong, failure, (part.count, whole.count))
        elif (room := (whole.shape[0] - shape[0] - start).known) is None or room < 0:
            wrong = (start < 0) | (start > whole.shape[0] - shape[0])
            self.fail_if(wrong, failure, (start, whole.shape[0]))
        return part

    def bind(self, variable: Var, value: Value | View) -> None:
        self.values[variable] = value
        if isinstance(value, View) and value.pooled:
            self.held.add(variable)

    def release(self, arrays: Iterable[Atom]) -> None:
        """Give back the blocks of those arrays that we hold."""
        for array in arrays:
            if array in self.held:
                self.held.remove(array)
                give_back(self.workspace, self.view(array).pointer)

    def hand_over(self, array: Atom) -> View:
        """Return an array's memory, and pass on the duty to give its block back."""
        self.held.discard(array)
        return self.view(array)

    def own(self, statement: Statement, array: Atom, successor: Var) -> View:
        """Return memory with the array's contents that the statement may overwrite.

        It is the array's own if the statement takes that over, and else a copy for `successor`.
        """
        if self.storage.takes(statement, array):
            return self.hand_over(array)
        source = self.view(array)
        target = self.destinations.pop(successor, None) or self.fresh(source.shape, source.element)
        return self.copy(target, source)

    def as_block(self, array: Atom, owned: bool) -> View:
        """Return a block with the array's contents, which the caller must give back."""
        source = self.view(array)
        if owned and array in self.held:
            return self.hand_over(array)
        return self.copy(self.fresh(source.shape, source.element, pooled=True), source)

    def put(self, target: View, atom: Atom) -> None:
        """Store a scalar or an array in `target`."""
        if atom.shape:
            self.copy(target, self.view(atom))
        else:
            target.store(self.scalar(atom), self.mask)

    def copy(self, target: View, source: View) -> View:
        if target.pointer is source.pointer and _is_same(target.offset, source.offset):
            return target
        count = target.count
        if self.lanes == 1 or (target.is_private and source.is_private):
            self.code.copy(target.start, source.start, count * (self.lanes * BYTES[target.element]))
        else:
            with self.code.count(count, unroll=count.known is not None) as at:
                target.flat(at).store(source.flat(at).load(self.mask), self.mask)
        self.spend(count >> 3)
        return target

    def fill(self, target: View, value: Value) -> None:
        code, count = self.code, target.count
        if self.lanes == 1 or target.is_private:
            if value.known == 0 and math.copysign(1, value.known) > 0:
                size, zero = count * (self.lanes * BYTES[target.element]), code.number(0, I8)
                code.call(
                    "llvm.memset.p0.i64", "void", target.start, zero, size, code.number(0, I1)
                )
                self.spend(count >> 3)
                return
        width = self.kernel.module.host.lanes(target.element) if self.lanes == 1 else 1
        done = code.number(0)
        if width > 1 and (count.known is None or count.known > _SMALL_ELEMENTS):
            done = count & -width
            with code.count(done, step=width) as at:
                target.flat(Ramp(at, code.number(1), width)).store(value)
        with code.count(count, done, unroll=count.known is not None) as at:
            target.flat(at).store(value, self.mask)
        self.spend(count >> 2)


def _is_same(a: Value, b: Value) -> bool:
    return a is b or (a.known is not None and a.known == b.known)
