"""What a function reads from outside: its globals, its closure, and all that they lead to.

Only immutable values are computed with while reading. Whatever else is read has a guard on the very
thing that was read, such as the truth of a set, or the method that an instance might shadow.

An array becomes one more input, so changes to it are seen. Anything else is a constant, with a
guard that each call checks. A number that has been seen to change becomes an input too.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from types import BuiltinMethodType, MethodType, MethodWrapperType

import numpy as np

from chad.lang import nested
from chad.lang.errors import NOWHERE, Error, Location
from chad.lang.python.capture import argument_types
from chad.lang.python.values import classes, libraries, lookups
from chad.lang.python.values.lookups import Lookup
from chad.lang.python.values.objects import Array, Box, Lookalike, Object, Rows
from chad.lang.python.values.state import DTYPES, ReaderState

GONE = (LookupError, AttributeError, ValueError, TypeError)  # what a look-up raises after a `del`
_LOCKED = "this belongs to the program outside, and cannot be changed here; take a `.copy()`"


@dataclass(frozen=True)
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
        if now is self.value or type(now) is not type(self.value):
            return now is self.value
        if isinstance(now, MethodType | BuiltinMethodType | MethodWrapperType):
            return bool(now == self.value)  # each look-up makes a new one
        if not (classes.is_immutable(now) and repr(now) == repr(self.value)):
            return False
        return bool(now == self.value) or isinstance(now, float)  # which is NaN


@dataclass(frozen=True)
class Input:
    """A global or a closure's array, which the program takes as one more parameter."""

    name: str
    get: Lookup
    form: argument_types.ArgumentType

    def leaves(self) -> list[Object]:
        """Return its arrays as they are now, or an empty list if its type has changed."""
        found: list[Object] = []
        try:
            return (
                found
                if argument_types.of(self.get(), self.name, NOWHERE, found) == self.form
                else []
            )
        except (*GONE, Error):
            return []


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

    def read(self, name: str, get: Lookup) -> Object:
        """Return the reader's value for what `get` gives. `name` is for printing."""
        if get not in self._values:
            self._values[get] = self._imported(name, get)
        return self._values[get]

    def guarded(self, name: str, get: Lookup, is_fixed: bool = False) -> Object:
        """Return a live object as it is, and have each later call check that it is still there."""
        if get not in self._values:
            value = self._values[get] = get()
            self.reads.append(Guard(name, self.state.builder.location, get, value, False, is_fixed))
        return self._values[get]

    def fixed(self, name: str, function: Callable[..., Object], *operands: Object) -> Object:
        """Return an answer that cannot change in this process, but may differ in the next one."""
        if all(map(_is_the_same_everywhere, operands)):
            return function(*operands)
        return self.guarded(name, Lookup(function, *operands), is_fixed=True)

    def computed(self, function: Callable[..., Object], *operands: Object) -> Object:
        """Apply an operator to live objects. If one can change, each call applies it again."""
        if classes.is_immutable(operands):
            return self.fixed("value", function, *operands)
        return self.read("value", Lookup(function, *operands))

    def _imported(self, name: str, get: Lookup) -> Object:
        state, value, location = self.state, get(), self.state.builder.location
        if is_input(get, value, self.changing):
            self.reads.append(found := Input(name, get, argument_types.of(value, name, location)))
            return self.declare(found)
        if (parts := nested.parts_of(value)) is None or nested.is_dataclass(value):
            self.reads.append(Guard(name, location, get, value))
            return value
        self.reads.append(Guard(name, location, get, outline(value), is_outline=True))
        items = {
            label: self.read(f"{name}_{label}", Lookup(lookups.item, get, label)) for label in parts
        }
        if isinstance(value, tuple):
            return nested.tuple_like(type(value), list(items.values()))
        box = state.new_box(
            *((list, tuple(items.values())) if isinstance(value, list) else (dict, items))
        )
        lock(box)
        return replace(box, subclass=type(value))


def _is_the_same_everywhere(value: Object) -> bool:
    """Tell whether a value is plain, or belongs to chad, whose version is part of every key."""
    if type(value) is tuple:
        return all(map(_is_the_same_everywhere, value))
    is_plain = lookups.is_plain(value) or isinstance(value, np.generic) or value is classes.MISSING
    return is_plain or libraries.is_ours(value)


def lock(value: Object) -> None:
    """Forbid changes to a value and its parts, which were there before any loop or branch."""
    if isinstance(value, Array | Box):
        value.cell.locked, value.cell.serial = _LOCKED, -1
        lock(value.cell.content)
    elif isinstance(value, Lookalike | Rows):
        lock(value.array)
    elif isinstance(value, tuple) or type(value) is dict:
        for each in value.values() if isinstance(value, dict) else value:
            lock(each)


def outline(value: Object) -> tuple[type, tuple[Object, ...], bool]:
    return type(value), tuple(nested.parts_of(value) or ()), argument_types.is_data(value)
