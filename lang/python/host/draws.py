"""Draw random numbers for a compiled loop, as in `x += noise * generator.normal(size=n)`.

If every step of a `for` makes the same draws, one step of the prologue makes them all, in CPython's
order. Each place that draws gets an array with a leading axis for each loop around it.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from operator import getitem
from typing import TYPE_CHECKING, Any

import numpy as np

from chad.lang.ir import Atom, Var
from chad.lang.python.capture.argument_types import Numeric
from chad.lang.python.capture.captures import Supplied
from chad.lang.python.host import effects
from chad.lang.python.host.exports import sample_of
from chad.lang.python.host.steps import Applied, Expression, Numbers, Role, applied, form_of, itself
from chad.lang.python.values.decisions import PeelForSize
from chad.lang.python.values.lookups import Lookup
from chad.lang.python.values.objects import Object

if TYPE_CHECKING:
    from chad.lang.python.host.host import Host


@dataclass
class _Draw:
    call: Applied
    blank: Any  # an array of the type and the shape that all its draws make together
    tape: Var
    position: int  # of the tape among the program's leaves


@dataclass
class _Loop:
    key: Hashable
    length: Atom
    index: Atom | None = None
    parts: list[_Draw | _Loop] = field(default_factory=list)  # what one step does, in order


class Draws:
    def __init__(self, host: Host) -> None:
        self._host, self._loops = host, list[_Loop]()

    @contextmanager
    def counted(self, key: Hashable, length: Atom) -> Iterator[Callable[[Atom], None]]:
        """Read a loop of this many steps. Call what this yields before each reading of a step."""
        loop = _Loop(key, length)

        def begin(index: Atom) -> None:
            loop.index, loop.parts = index, []

        self._loops.append(loop)
        try:
            yield begin
        finally:
            self._loops.pop()
        if loop.parts and self._loops:
            self._loops[-1].parts.append(loop)
        elif loop.parts:
            self._draw_all(loop)

    def can_hoist(self) -> bool:
        """Tell whether only loops are around here, and the prologue can count their steps."""
        lengths = [each.length for each in self._loops]
        is_inside = self._host.levels_below_top == (len(lengths), len(lengths))
        is_inside &= not any(
            PeelForSize(it.key) in self._host.state.decisions for it in self._loops
        )
        return bool(lengths) and is_inside and self._host.stages.can_give(lengths)

    def hoisted(self, call: Applied) -> Object:
        """Return this step's result of a draw, or None if it draws something other than numbers."""
        host, loops = self._host, self._loops
        if (form := form_of(sample := self._trial(call))) is None:
            return None
        host.supply([each.length for each in loops])
        counts = [max(int(sample_of(host, host.stages.expression(it.length))), 0) for it in loops]
        blank = np.zeros((*counts, *np.shape(sample)), form.dtype.numpy)
        place = tuple((hash(each.key), len(each.parts)) for each in loops)
        name = Lookup(itself, (host.run.effects, place, blank.shape))
        whole = Numeric("array", form.dtype, tuple(min(each, 2) for each in blank.shape))
        position = host.imports.declare(Supplied("draws", name, whole, blank))[1]
        tape = host.builder.parameters[position]
        loops[-1].parts.append(_Draw(call, blank, tape, position))
        found = host.builder.index(tape, [each.index for each in loops if each.index])
        return host.state.wrap(found, form.weak)

    def _trial(self, call: Applied) -> Any:
        """Make a draw from a copy of its generator, to see its type. Return None if it has none."""
        function, *operands = (sample_of(self._host, it) for it in (call.function, *call.operands))
        named = {name: sample_of(self._host, each) for name, each in call.keywords}
        owner = effects.owner_of(function)
        if owner is None and operands and "." in getattr(function, "__qualname__", ""):
            owner = operands.pop(0)
        if not effects.is_generator_of_numbers(owner):
            return None
        try:
            return getattr(copy.deepcopy(owner), function.__name__)(*operands, **named)
        except Exception:  # the real draw will raise it
            return None

    def _plan(self, part: _Draw | _Loop, draws: list[_Draw]) -> Expression:
        if isinstance(part, _Loop):
            inner = [self._plan(each, draws) for each in part.parts]
            return applied(_Repeating, self._host.stages.expression(part.length), *inner)
        draws.append(part)
        call = replace(
            part.call,
            function=functools.partial,
            operands=(part.call.function, *part.call.operands),
        )
        return applied(_Drawing, call, part.blank.dtype, part.blank.ndim)

    def _draw_all(self, loop: _Loop) -> None:
        host, draws = self._host, list[_Draw]()
        host.require_top("a draw")
        host.output.flush()
        step, slot, _ = host.take(
            applied(_tapes, self._plan(loop, draws)), Role.DRAW, "the draws of a loop"
        )
        step.is_shown = True
        for number, each in enumerate(draws):
            step, tape, entry = host.take(applied(getitem, slot, number), Role.PURE, "draws")
            if entry.value.shape != each.blank.shape:
                host.state.fail("the draws in this loop differ in size")
            form = form_of(entry.value)
            assert form
            step.expected, host.run.leaves[each.position] = (
                Numbers(form, each.position),
                entry.value,
            )
            host.stages.add_input(each.tape, tape)


# What the prologue runs


class _Drawing:
    """One place that draws, and what it has drawn."""

    def __init__(self, draw: Callable[[], Any], dtype: Any, rank: int) -> None:
        self.draw, self.dtype, self.rank, self.found = draw, dtype, rank, list[Any]()

    def __call__(self) -> None:
        self.found.append(self.draw())

    def tapes(self, counts: Sequence[int]) -> list[Any]:
        own = np.shape(self.found[0]) if self.found else (0,) * (self.rank - len(counts))
        return [np.array(self.found, self.dtype).reshape(*counts, *own)]


class _Repeating:
    """One loop that draws."""

    def __init__(self, count: Any, *parts: _Drawing | _Repeating) -> None:
        self.count, self.parts = max(int(count), 0), parts

    def __call__(self) -> None:
        for _ in range(self.count):
            for each in self.parts:
                each()

    def tapes(self, counts: Sequence[int]) -> list[Any]:
        return [tape for each in self.parts for tape in each.tapes([*counts, self.count])]


def _tapes(loop: _Repeating) -> list[Any]:
    loop()
    return loop.tapes([])
