"""Keep what each step of one call has given, so that reading again repeats no effect.

A step with an effect is known by its place in the order of effects. A pure step is known by its
operands, and by its *epoch*: the number of steps before it that may have changed them.
"""

from __future__ import annotations

import functools
import hashlib
import itertools
import math
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

from chad.lang import ir
from chad.lang.errors import CompileError
from chad.lang.frozen import frozen
from chad.lang.python.host.loose_ends import LooseEnds, WithheldError
from chad.lang.python.host.reaching import Reach
from chad.lang.python.host.steps import (
    Applied,
    Given,
    Leaf,
    Raised,
    Role,
    Slot,
    Step,
    evaluated,
    parts_of,
    snapshot,
)
from chad.lang.python.values import classes, lookups
from chad.lang.python.values.decisions import Decision

Stage = Callable[..., Sequence[Any]]  # takes the leaves of a program, and gives its results
_UNTAKEN = object()
_SERIALS = itertools.count()


@frozen
class Entry:
    value: Any
    serial: int
    title: str
    is_late: bool  # it was first taken after later effects, which may have changed the answer

    @property
    def is_doubtful(self) -> bool:
        return self.is_late and not classes.is_code(self.value)


class Journal:
    """The record of one call. `compiled` makes a stage of a part of the program."""

    def __init__(self, objects: Sequence[Any], compiled: Callable[[ir.Function], Stage]) -> None:
        self.objects, self.compiled = objects, compiled
        self.loose_ends = LooseEnds()
        self.entries: dict[Hashable, Entry] = {}
        self.changes: list[tuple[float, Callable[[], Reach]]] = []  # each effect, and its reach
        self.snapshots: dict[int, list[tuple[int, Any, Any]]] = {}  # see `Run.snapshot_of`
        self.reaches: dict[Hashable, Reach] = {}
        self.whole_calls: set[Decision] = set()  # of the reading whose prologue has filled it
        self.earlier: dict[Hashable, list[Any]] = {}  # the constants of other readings, by site
        self.made: dict[Hashable, Any] = {}  # functions of steps, which each reading must share
        self.epoch = 0  # of the world as it is now

    def __enter__(self) -> Journal:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self.loose_ends.tie_up(error)


class Run:
    """One pass through the steps of a call, which may have been taken before."""

    def __init__(self, journal: Journal, leaves: list[Any]) -> None:
        self.journal, self.leaves = journal, leaves
        self.slots: list[Any] = []
        self.effects = self.epoch = 0
        self._seen: Counter[Hashable] = Counter()

    def value_of(self, part: Slot | Leaf | Given) -> Any:
        if isinstance(part, Given):
            return getattr(self.journal, part.value)
        return self.slots[part.number] if isinstance(part, Slot) else self.leaves[part.position]

    def take(self, step: Step, known: Any = _UNTAKEN) -> Entry:
        """Take a step, unless the journal has it or its result is `known`."""
        journal, role, value = self.journal, step.role, known
        if role is Role.STAGE and value is _UNTAKEN:
            value = self._computed(step)
        if step.expression.function is snapshot:
            return self._take_snapshot(step, value)
        key = self._key(step, value)
        if (entry := journal.entries.get(key)) is None:
            value = self._computed(step) if value is _UNTAKEN else value
            is_late = (
                role is Role.PURE and self.epoch < journal.epoch and self._may_have_changed(step)
            )
            if role is Role.EFFECT:  # a withheld value is replaced at the end, so that is its epoch
                epoch = (
                    math.inf
                    if any(it is Given.LOOSE_ENDS for it in step.expression.operands)
                    else self.epoch
                )
                journal.changes.append(
                    (epoch, functools.cache(partial(Reach, self._objects_of(step))))
                )
            entry = journal.entries[key] = Entry(value, next(_SERIALS), step.title, is_late)
        if role in (Role.DRAW, Role.EFFECT):
            if entry.title != step.title:
                raise CompileError(out_of_order(step.title), step.location)
            self.effects += 1
            self.epoch += role is Role.EFFECT
            journal.epoch = max(journal.epoch, self.epoch)
        self.slots.append(entry.value)
        return entry

    def snapshot_of(self, array: Any) -> Any:
        """Return what an array held at this point, if a later effect may have changed it."""
        kept = self.journal.snapshots.get(id(array), ())
        return next((copy for effects, _, copy in kept if effects >= self.effects), None)

    def _take_snapshot(self, step: Step, known: Any) -> Entry:
        array = evaluated(step.expression.operands[0], self.value_of)
        if (copy := self.snapshot_of(array)) is None:
            copy = snapshot(array) if known is _UNTAKEN else known
            self.journal.snapshots.setdefault(id(array), []).append((self.effects, array, copy))
        self.slots.append(copy)
        return Entry(copy, next(_SERIALS), step.title, is_late=False)

    @property
    def is_repeating(self) -> bool:
        """Whether an earlier run of this call has already gone on to a later effect."""
        return self.effects in self.journal.entries

    def reach(self, objects: Sequence[Any]) -> Reach:
        """Return what can be reached from some objects, as an earlier run found it here."""
        reaches, key = self.journal.reaches, (self.epoch, *map(id, objects))
        if key not in reaches:
            reaches[key] = Reach(objects)
        return reaches[key]

    def _computed(self, step: Step) -> Any:
        try:
            value = evaluated(step.expression, self.value_of)
        except (Exception, WithheldError) as error:
            value = Raised(error)
        return Raised(WithheldError()) if self.journal.loose_ends.was_used else value

    def _key(self, step: Step, value: Any) -> Hashable:
        if step.role in (Role.DRAW, Role.EFFECT):
            return self.effects
        if step.role is Role.COPY:
            name: Hashable = (self.effects, step.title)
        else:
            is_stage = step.role is Role.STAGE
            name = (self.epoch, _digest(value) if is_stage else self.name_of(step.expression))
        self._seen[name] += 1
        return name, self._seen[name]

    def name_of(self, part: Any) -> Hashable:
        """Return a name for an expression that is the same in every run of this call."""
        if type(part) is Applied:
            named = [(name, self.name_of(each)) for name, each in part.keywords]
            return self.name_of(part.function), *map(self.name_of, part.operands), *named
        if type(part) is Leaf:
            return "leaf", part.key
        return lookups.key_of(self.slots[part.number] if type(part) is Slot else part)

    def _objects_of(self, step: Step) -> list[Any]:
        parts = (
            self.slots[it.number] if type(it) is Slot else it for it in parts_of(step.expression)
        )
        return [
            each for each in parts if type(each) not in (Leaf, Given) and not lookups.is_plain(each)
        ]

    def _may_have_changed(self, step: Step) -> bool:
        """Tell whether an effect that was taken too early could reach a pure step's operands."""
        objects = [each for each in self._objects_of(step) if not classes.is_immutable(each)]
        name = next((each for each in step.expression.operands if type(each) is str), "")
        later = (reach() for epoch, reach in self.journal.changes if epoch >= self.epoch)
        return any(reach.has(each, name) for reach in later for each in objects)


def out_of_order(title: str) -> str:
    return (
        f"`{title}` cannot keep its place among the effects of this function;"
        " compute it before the call, and pass its result in"
    )


def _digest(value: Any) -> Hashable:
    """Name the results of a stage by their contents, since its code differs between readings."""
    if type(value) is Raised:
        return str(value.error)
    arrays = [np.asarray(each) for each in value]
    return tuple((it.dtype.str, it.shape, hashlib.sha1(it.tobytes()).digest()) for it in arrays)
