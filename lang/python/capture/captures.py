"""What a function reads from outside: its globals, its closure, and all that they lead to.

Only immutable values are computed with while reading. Whatever else is read has a guard on the very
thing that was read, such as the truth of a set, or the method that an instance might shadow.

An array becomes one more input, so changes to it are seen. Anything else is a constant, with a
guard that each call checks. A number that has been seen to change becomes an input too.

Guards are checked before the call. Where that will not do, the look-up is a step of the prologue
(Note [Host values]).
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from types import BuiltinMethodType, MethodType, MethodWrapperType

import numpy as np

from chad.lang import nested
from chad.lang.errors import Location
from chad.lang.foreign import has_array
from chad.lang.frozen import frozen
from chad.lang.python.capture import argument_types
from chad.lang.python.values import classes, complexes, libraries, lookups
from chad.lang.python.values.lookups import Lookup
from chad.lang.python.values.objects import Array, Box, Object, Rows
from chad.lang.python.values.state import DTYPES, ReaderState

GONE = (LookupError, AttributeError, ValueError, TypeError)  # what a look-up raises after a `del`
_LOCKED = "a change to a default value would last until the next call; take a `.copy()`"


@frozen
class Guard:
    """A check that something that was read from outside has not changed since.

    It holds if `get` gives the same object or an equal constant. Of a container it checks only the
    `outline`, since each item has a guard of its own.
    """

    name: str
    location: Location  # of the first read
    get: Lookup
    value: Object
    is_outline: bool = False
    is_fixed: bool = False  # it cannot change in this process, so only another process checks it

    def holds(self) -> bool:
        try:
            now = self.get()
        except GONE:
            return False
        if self.is_outline:
            return outline(now) == self.value
        return is_same(now, self.value)


def is_same(now: Object, before: Object) -> bool:
    """Tell whether a value is the same object as before, or an equal constant."""
    if now is before or type(now) is not type(before):
        return now is before
    if isinstance(now, MethodType | BuiltinMethodType | MethodWrapperType):
        return bool(now == before)  # each look-up makes a new one
    if not (classes.is_immutable(now) and repr(now) == repr(before)):
        return False
    return bool(now == before) or isinstance(now, float | complex)  # which is NaN


@frozen
class Input:
    """A global or a closure's array, which the program takes as one more parameter."""

    name: str
    get: Lookup
    form: argument_types.ArgumentType

    def leaves(self) -> list[Object]:
        """Return its arrays as they are now, or an empty list if its type has changed."""
        found: list[Object] = []
        try:
            return found if argument_types.of(self.get(), found) == self.form else []
        except GONE:
            return []


@frozen
class Supplied(Input):
    """A number or an array that a step of the prologue gives. `get` only names it."""

    sample: Object = None  # what stands in its place until then

    def leaves(self) -> list[Object]:
        return [self.sample]


def can_vary(value: Object) -> bool:
    """Tell whether a value is a number that could be an input, and not a constant."""
    if isinstance(value, np.number):
        return value.dtype in DTYPES
    return isinstance(value, float) or (type(value) is int and abs(value) < 1 << 63)


def is_input(get: Lookup, value: Object, changing: set[Lookup]) -> bool:
    return argument_types.is_data(value) or (get in changing and can_vary(value))


@dataclass
class Captures:
    """Reads values from outside the function, and records a guard or an input for each.

    `declare` makes an input a parameter of the program, unless it is one, and returns its value.
    """

    state: ReaderState
    declare: Callable[[Input], Object]
    changing: set[Lookup]
    reads: list[Guard | Input] = field(default_factory=list)  # in order
    _values: dict[Lookup, Object] = field(default_factory=dict)
    is_sealed: bool = False

    @contextmanager
    def sealed(self, is_wanted: bool = True) -> Iterator[None]:
        """Read code of a library that nobody changes, and of which CPython must run no part.

        What it looks up keeps no guard, since the library's version is in the key of the cache.
        """
        if self.is_sealed or not is_wanted:
            yield
            return
        self.is_sealed, count = True, len(self.reads)
        try:
            yield
        finally:
            self.is_sealed, added = False, self.reads[count:]
            self.reads[count:] = [each for each in added if isinstance(each, Input)]
            for each in added:
                if isinstance(each, Guard):
                    self._values.pop(each.get, None)

    def read(self, name: str, get: Lookup) -> Object:
        """Return the reader's value for what `get` gives. `name` is for printing."""
        if self._is_a_step(get):
            return self.state.host.look_up(name, get)
        if get not in self._values:
            self._values[get] = self._imported(name, get)
        return self._values[get]

    def _is_a_step(self, get: Lookup) -> bool:
        host = self.state.host
        return (host.keeps_order and not self.is_sealed) or host.holds(get.operands)

    def guarded(self, name: str, get: Lookup, is_fixed: bool = False) -> Object:
        """Return a live object as it is, and have each later call check that it is still there."""
        if self.state.host.holds(get.operands) or (self.state.host.keeps_order and not is_fixed):
            return self.state.host.look_up(name, get, as_it_is=True)
        if get not in self._values:
            value = self._values[get] = get()
            self.state.host.imports.note_constant(value)
            self.reads.append(Guard(name, self.state.builder.location, get, value, False, is_fixed))
        return self._values[get]

    def fixed(self, name: str, function: Callable[..., Object], *operands: Object) -> Object:
        """Return an answer that cannot change in this process, but may differ in the next one."""
        if all(map(_is_the_same_everywhere, operands)) and not self.state.host.holds(operands):
            return function(*operands)
        return self.guarded(name, Lookup(function, *operands), is_fixed=True)

    def computed(self, function: Callable[..., Object], *operands: Object) -> Object:
        """Apply an operator to live objects. If one can change, each call applies it again."""
        if classes.is_immutable(operands) and not self.state.host.holds(operands):
            return self.fixed("value", function, *operands)
        return self.read("value", Lookup(function, *operands))

    def _imported(self, name: str, get: Lookup) -> Object:
        state, value, location = self.state, get(), self.state.builder.location
        if is_input(get, value, self.changing):
            self.reads.append(found := Input(name, get, argument_types.of(value)))
            return self.declare(found)
        if (parts := nested.parts_of(value)) is None or nested.is_dataclass(value):
            is_known = state.host.imports.is_constant(value)
            if not is_known and (_is_a_table(value) or not is_same(get(), value)):
                return state.host.look_up(name, get)
            state.host.imports.note_constant(value)
            self.reads.append(Guard(name, location, get, value))
            return value
        self.reads.append(Guard(name, location, get, outline(value), is_outline=True))
        take = lookups.part if nested.is_complex(value) else lookups.item
        items = {label: self.read(f"{name}_{label}", Lookup(take, get, label)) for label in parts}
        if take is lookups.part:
            return complexes.new(state, *items.values())
        if isinstance(value, tuple):
            return nested.tuple_like(type(value), list(items.values()))
        box = state.new_box(
            *((list, tuple(items.values())) if isinstance(value, list) else (dict, items))
        )
        lock(box, is_default=False)
        return replace(box, subclass=type(value))


def _is_the_same_everywhere(value: Object) -> bool:
    """Tell whether a value is plain, or belongs to chad, whose version is part of every key."""
    if type(value) is tuple:
        return all(map(_is_the_same_everywhere, value))
    is_plain = lookups.is_plain(value) or isinstance(value, np.generic) or value is classes.MISSING
    return is_plain or libraries.is_ours(value)


def _is_a_table(value: Object) -> bool:
    """Tell whether a value is foreign data, which users replace more often than other objects."""
    return has_array(value) and not isinstance(value, np.generic)


def lock(value: Object, is_default: bool) -> None:
    """Mark a value and its parts as from outside. Those of a default value cannot be changed."""
    if isinstance(value, Array | Box):
        value.cell.locked, value.cell.needs_order, value.cell.serial = (
            _LOCKED * is_default,
            True,
            -1,
        )
        lock(value.cell.content, is_default)
    elif isinstance(value, Rows):
        lock(value.array, is_default)
    elif isinstance(value, tuple) or type(value) is dict:
        for each in value.values() if isinstance(value, dict) else value:
            lock(each, is_default)


def outline(value: Object) -> tuple[type, tuple[Object, ...], bool]:
    return type(value), tuple(nested.parts_of(value) or ()), argument_types.is_data(value)
