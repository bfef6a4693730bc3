"""The readings of one Python function: which one serves a call, and why another was needed."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from chad._calling.program_function import ProgramFunction
from chad._calling.prologue import Prologue, replayed
from chad._calling.stored_readings import Shelf
from chad.lang.compiling import compiling
from chad.lang.errors import Location
from chad.lang.frozen import frozen
from chad.lang.python import entry
from chad.lang.python.capture import argument_types, captures
from chad.lang.python.capture.sizes import FIXED, size_at
from chad.lang.python.entry import Call, Reading
from chad.lang.python.host.journal import Journal
from chad.lang.python.host.steps import Same
from chad.lang.python.values.lookups import Lookup
from chad.simplify.dead_code import remove_dead_code

_VARIANTS_KEPT = 16  # for each combination of the arguments' types
_TYPES_KEPT = 64
_CAUSES_KEPT = 8


@frozen
class Variant:
    """One reading of the function, and its compiled program, which takes leaves."""

    reading: Reading
    function: ProgramFunction
    prologue: Prologue

    def obstacle(self, leaves: list[Any]) -> tuple[Location, str] | None:
        """Return what keeps this from serving a call, as far as can be told before its prologue.

        If nothing does, add the inputs' leaves.
        """
        reading, at = self.reading, self.reading.program.location
        for guard in reading.guards:
            if not guard.holds():
                return guard.location, f"`{guard.name}` has changed"
        for each in reading.inputs:
            if not (found := each.leaves()):
                return at, f"`{each.name}` has another type"
            leaves += found
        if any(size_at(leaves, a) != size_at(leaves, b) for a, b in reading.equal):
            return at, "a size that was a constant, or equal to another, has changed"
        if any(leaves[position] != value for position, value in reading.frozen.items()):
            return at, "an integer that must be a constant has changed"
        return None


class Readings:
    def __init__(self) -> None:
        self._variants: dict[Hashable, list[Variant]] = {}  # by the types of the arguments
        self.changing: set[Lookup] = set()  # the global numbers that are to be inputs
        self._integers: set[Lookup] | None = set()  # those among them, unless none may be
        self._causes: deque[tuple[Location, str]] = deque(maxlen=_CAUSES_KEPT)

    def _of_types(self, call: Call) -> list[Variant]:
        return self._variants.setdefault((*call.forms, *call.names, call.defaulted, call.role), [])

    def find(self, call: Call, journal: Journal) -> tuple[Variant, list[Any]] | None:
        """Return the variant that serves a call, with its leaves. This runs its prologue."""
        has_any, obstacles = bool(self._variants), []
        for variant in tuple(self._of_types(call)):  # another thread may add one
            if journal.epoch and not variant.reading.keeps_order:  # its guards would come too late
                continue
            obstacle = variant.obstacle(leaves := list(call.leaves))
            if (obstacle := obstacle or self._prologue(variant, journal, leaves)) is None:
                return variant, leaves
            obstacles.append(obstacle)
        if has_any:
            self._causes.append((*obstacles, (call.location, "the arguments have other types"))[0])
        return None

    def _prologue(
        self, variant: Variant, journal: Journal, leaves: list[Any]
    ) -> tuple[Location, str] | None:
        """Run a prologue, and say where it stops. A number that differs there becomes an input."""
        if (stop := replayed(variant.reading.prologue, journal, leaves)) is None:
            return None
        step, value = stop
        if journal.epoch:  # a new reading must take the same steps up to here
            journal.whole_calls.update(variant.reading.whole_calls)
        if isinstance(step.expected, Same) and type(value) is type(step.expected.value):
            self.changing.add(step.site)
        return step.location, f"`{step.title}` has given another kind of result"

    def read(self, call: Call, ingredients: object, journal: Journal) -> tuple[Reading, list[Any]]:
        """Read the function, and return the reading with its leaves for this call.

        With the `ingredients` of the function, the cache is asked first.
        """
        self._note_changes(call)
        for variant in self._of_types(call)[:1]:
            for step in variant.reading.prologue:
                if isinstance(step.expected, Same):
                    journal.earlier.setdefault(step.site, []).append(step.expected.value)
        changing = set(self.changing)
        shelf = Shelf(ingredients, call, changing) if ingredients and not call.objects else None
        if shelf and not journal.entries and (reading := shelf.load()):
            return reading, [*call.leaves, *(it for each in reading.inputs for it in each.leaves())]
        if shelf and shelf.changed and not any(self._variants.values()):
            cause = f"`{shelf.changed.name}` differs from the run that is in the cache"
            self._causes.append((shelf.changed.location, cause))
        try:
            reading, leaves = entry.read(call, changing, journal)
        finally:
            self.changing |= changing  # it adds the places that keep differentiated values
        with compiling(call.location):  # the reader leaves abandoned tries behind
            function = remove_dead_code(reading.program.function)
        reading = replace(reading, program=replace(reading.program, function=function))
        if shelf:
            shelf.save(reading)
        return reading, leaves

    def _note_changes(self, call: Call) -> None:
        """Make an input of each float that has changed, and each integer that keeps changing.

        An integer gets one more chance, since more can be done with a constant.
        """
        earlier = defaultdict[Lookup, set[Any]](set)
        for variant in tuple(self._of_types(call)):
            for guard in variant.reading.guards:
                if captures.can_vary(guard.value) and not guard.holds():
                    earlier[guard.get].add(guard.value)
        for get, values in earlier.items():
            if not any(isinstance(each, int | np.integer) for each in values):
                self.changing.add(get)
            elif len(values) > 1 and self._integers is not None:
                self.changing.add(get)
                self._integers.add(get)

    def keep_integers_constant(self) -> bool:
        """After an error, go back to reading global integers as constants. Tell if any was not."""
        if not (integers := self._integers):
            return False
        self.changing, self._integers, self._variants = self.changing - integers, None, {}
        return True

    def keep(self, call: Call, variant: Variant) -> None:
        variants = self._of_types(call)
        variants[:] = [variant, *variants[: _VARIANTS_KEPT - 1]]
        for oldest in list(self._variants)[:-_TYPES_KEPT]:
            self._variants.pop(oldest, None)

    def notes(self, reading: Reading, call: Call) -> list[str]:
        """Say why the function has been read again, and what would make it so, for `--explain`."""
        found = [(at, f"the function was read again, since {why}") for at, why in self._causes]
        found += [
            (
                guard.location,
                f"the function is read at each call, since `{guard.name}` is new each time",
            )
            for guard in reading.guards
            if not guard.holds()
        ]
        found += [
            (step.location, f"`{step.title}` runs in CPython at each call")
            for step in reading.prologue
            if step.is_shown
        ]
        named = [
            *zip(call.names, call.forms, strict=True),
            *((it.name, it.form) for it in reading.inputs),
        ]
        owners = [name for name, form in named for _ in argument_types.numerics(form)]
        constant = [("value", at) for at in reading.frozen]
        constant += [("size", place[0]) for place, other in reading.equal if other[0] == FIXED]
        found += [
            (call.location, f"the function is read again for each {what} of `{owners[at]}`")
            for what, at in constant
        ]
        return [f"{at}: note: {text}" for at, text in dict.fromkeys(found)]
