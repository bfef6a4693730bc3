"""Keep the reading of a Python function in the cache, so that a new process need not read it.

Note [Stored readings] explains when one may be used. It serves only a call with the same sizes, for
which the function would be read in just the same way. So the cache never changes a result.
"""

from __future__ import annotations

import contextlib
import marshal
import sys
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from chad._calling import freezing
from chad.interp import cache
from chad.lang.errors import Location, Source
from chad.lang.python.capture import argument_types, captures
from chad.lang.python.capture.captures import Guard, Input
from chad.lang.python.descriptions import Describer
from chad.lang.python.entry import Call, Reading, Role
from chad.lang.python.values.lookups import Lookup

_READINGS_KEPT = 8  # for one call, each with other globals


class _Step(NamedTuple):
    """One look-up of a stored reading, and a description of what it gave."""

    name: str
    place: tuple[str, int, int]
    get: bytes
    role: str  # "input", "outline", "fixed" or "guard"
    description: Hashable


class Shelf:
    """The stored readings for one call of one function.

    Describing an object may run the user's code, so any exception only means that none is stored.
    """

    def __init__(self, function: object, call: Call, changing: set[Lookup]) -> None:
        self._start, self._changing = (function, tuple(call.forms)), changing
        self.changed: Guard | None = None  # what has kept the latest stored reading from serving
        self._key = ""
        with contextlib.suppress(Exception):
            named = call.name, call.names, call.keywords, sorted(call.defaulted), _sorted(call.role)
            setting = sys.flags.optimize, getattr(sys.modules.get("scipy"), "__version__", "")
            self._key = cache.key_of(Describer()(self._start), named, _sizes(call.leaves), setting)

    def _entries(self) -> list[Any]:
        contents = cache.read(self._key) if self._key else None
        return marshal.loads(contents) if contents else []

    def _describer(self) -> Describer:
        (describe := Describer())(self._start)
        return describe

    def load(self) -> Reading | None:
        for steps, files, inputs, frozen in self._entries():
            with contextlib.suppress(Exception):
                describe = self._describer()
                if (reads := self._repeated([_Step(*each) for each in steps], describe)) is None:
                    continue
                renamed = dict(zip(files, describe.files, strict=True))
                reading: Reading = freezing.thawed(frozen, describe.objects, renamed)
                return replace(reading, reads=reads, inputs=[reads[at] for at in inputs])
        return None

    def _repeated(self, steps: Sequence[_Step], describe: Describer) -> list[Any] | None:
        """Repeat the look-ups. Return their guards and inputs, or None if one has changed."""
        reads: list[Guard | Input] = []
        for step in steps:
            get = freezing.thawed(step.get, describe.objects, {})
            value, at = get(), Location(Source(step.place[0]), *step.place[1:])
            if step.role == "input":
                reads.append(Input(step.name, get, argument_types.of(value)))
            else:
                kept = captures.outline(value) if step.role == "outline" else value
                roles = step.role == "outline", step.role == "fixed"
                reads.append(Guard(step.name, at, get, kept, *roles))
            if self._description(reads[-1], describe) != step.description:
                self.changed = self.changed or Guard(step.name, at, get, value)
                return None
        return reads

    def _description(self, read: Guard | Input, describe: Describer) -> Hashable:
        if isinstance(read, Guard):
            return describe(read.value), read.get in self._changing
        is_input = captures.is_input(read.get, read.get(), self._changing)
        return describe(read.form), _sizes(read.leaves()), is_input

    def save(self, reading: Reading) -> None:
        if reading.prologue:  # which has live objects, and must run as the function is read
            return
        with contextlib.suppress(Exception):
            describe, steps = self._describer(), []
            # An earlier attempt to read it may have found an input that the last did not reach.
            found = {each.get: each for each in (*reading.reads, *reading.inputs)}
            for read in found.values():
                at = read.location if isinstance(read, Guard) else reading.program.location
                get = freezing.frozen(read.get, describe.numbers)
                place, description = (
                    (at.source.name, at.line, at.column),
                    self._description(read, describe),
                )
                steps.append((read.name, place, get, _role(read), description))
            positions = {get: at for at, get in enumerate(found)}
            inputs = [positions[each.get] for each in reading.inputs]
            bare = replace(reading, reads=(), inputs=())
            frozen = freezing.frozen(bare, describe.numbers, reading.program.function)
            entries = [(steps, describe.files, inputs, frozen), *self._entries()]
            if self._key:
                cache.write(self._key, marshal.dumps(entries[:_READINGS_KEPT]))


def _sorted(role: Role) -> object:
    return [None if each is None else sorted(each) for each in role]


def _role(read: Guard | Input) -> str:
    if isinstance(read, Input):
        return "input"
    return "outline" if read.is_outline else "fixed" if read.is_fixed else "guard"


def _sizes(leaves: Sequence[Any]) -> tuple[Hashable, ...]:
    """Return the shape of each array, and the value of each integer."""

    def size(leaf: Any) -> Hashable:
        shape = tuple(np.shape(leaf))
        return int(leaf) if not shape and np.result_type(leaf).kind in "iuO" else shape

    return tuple(map(size, leaves))
