"""What a function reads from outside: its globals, its closure, and all that they lead to.

Only immutable values are computed with while reading. Whatever else is read has a guard on the very
thing that was read, such as the truth of a set, or the method that an instance might shadow.

An array becomes one more input, so changes to it are seen. Anything else is a constant, with a
guard that each call checks. A float that has been seen to change becomes an input too.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import partial
from types import MethodType
from typing import Any

from chad.lang import nested
from chad.lang.errors import NOWHERE, Error
from chad.lang.python.capture import argument_types
from chad.lang.python.values import classes
from chad.lang.python.values.objects import Array, Box, Lookalike, Object, Rows
from chad.lang.python.values.state import ReaderState

Getter = Callable[[], Object]
_LOCKED = "this belongs to the program outside, and cannot be changed here; take a `.copy()`"


@dataclass(frozen=True)
class Guard:
    """A check that something that was read from outside has not changed since.

    It holds if `get` gives the same object, or else one with the same `summary`.
    """

    key: Hashable
    get: Getter
    value: Object
    summary: Callable[[Object], object] | None = None

    def holds(self) -> bool:
        try:
            now = self.get()
        except (LookupError, AttributeError, ValueError, TypeError):
            return False
        if self.summary:
            return bool(self.summary(now) == self.value)
        if now is self.value or type(now) is not type(self.value):
            return now is self.value
        if isinstance(now, MethodType):  # each look-up makes a new one
            return bool(now == self.value)
        return classes.is_immutable(now) and now == self.value and repr(now) == repr(self.value)

    def as_identity(self) -> tuple[Getter, Object]:
        """Return a getter, and the very object that it must give for this guard to hold still."""
        if not self.summary and self.get() is self.value:
            return self.get, self.value  # which saves a call, on the fast path
        return self.holds, True


@dataclass(frozen=True)
class Input:
    """A global or a closure's array, which the program takes as one more parameter."""

    name: str
    get: Getter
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
        except (LookupError, AttributeError, TypeError, Error):
            return []


@dataclass
class Captures:
    """Reads values from outside the function, and records a guard or an input for each.

    `declare` makes an input a parameter of the program, and returns its value.
    """

    state: ReaderState
    declare: Callable[[Hashable, Input], Object]
    changing: set[Hashable]
    values: dict[Hashable, Object] = field(default_factory=dict)
    guards: list[Guard] = field(default_factory=list)

    def read(self, key: Hashable, name: str, get: Getter) -> Object:
        """Return the reader's value for what `get` gives.

        `key` identifies it, and `name` is for printing.
        """
        if key not in self.values:
            self.values[key] = self._imported(key, name, get)
        return self.values[key]

    def guarded(self, key: Hashable, get: Getter) -> Object:
        """Return a live object as it is, and have each later call check that it is still there."""
        if key not in self.values:
            self.values[key] = get()
            self.guards.append(Guard(key, get, self.values[key]))
        return self.values[key]

    def computed(self, function: Callable[..., Object], *operands: Object) -> Object:
        """Apply an operator to live objects. If one can change, each call applies it again."""
        if classes.is_immutable(operands):
            return function(*operands)
        key = (function, *map(argument_types.Identity, operands))
        return self.read(key, "value", partial(function, *operands))

    def _imported(self, key: Hashable, name: str, get: Getter) -> Object:
        state, value = self.state, get()
        if argument_types.is_data(value) or (key in self.changing and isinstance(value, float)):
            form = argument_types.of(value, name, state.builder.location)
            return self.declare(key, Input(name, get, form))
        if (parts := nested.parts_of(value)) is None or nested.is_dataclass(value):
            self.guards.append(Guard(key, get, value))
            return value
        self.guards.append(Guard(key, get, _outline(value), _outline))
        items = {
            label: self.read((key, label), f"{name}_{label}", partial(_item, get, label))
            for label in parts
        }
        if isinstance(value, tuple):
            return nested.tuple_like(type(value), list(items.values()))
        box = state.new_box(
            *((list, tuple(items.values())) if isinstance(value, list) else (dict, items))
        )
        lock(box)
        return replace(box, subclass=type(value))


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


def _item(get: Getter, label: Hashable) -> Object:
    container: Any = get()
    return container[label]


def _outline(value: Object) -> object:
    return type(value), tuple(nested.parts_of(value) or ()), argument_types.is_data(value)
