"""Describe live objects in plain data, so that another process can tell whether it has the like.

Note [Stored readings]
A reading depends on the outside only through its look-ups, each of which has a guard. Within a
process a guard compares objects by identity. Another process has other objects, so it repeats the
look-ups in order, and compares descriptions. If all agree, it would read the function alike.

So a description must hold all that the reader can learn about an object without a further look-up,
such as the bases of a class or the fields of a named tuple. It also says which objects are the
same. Saying too much only costs a reading.
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
import marshal
import sys
from collections.abc import Hashable
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from chad.lang import nested
from chad.lang.compiled import Compiled
from chad.lang.python import library
from chad.lang.python.capture.argument_types import Identity
from chad.lang.python.values import classes, libraries, lookups
from chad.lang.python.values.objects import BOXES

# The attributes of these that the reader takes without a look-up.
_PARTS: dict[type, tuple[str, ...]] = {
    MethodType: ("__func__", "__self__"),
    BuiltinMethodType: ("__name__", "__self__"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget", "fset"),
    functools.cached_property: ("func",),
    functools.partial: ("func",),
    dataclasses.Field: ("name", "init", "default", "default_factory", "_field_type"),
    Identity: ("value",),
}
_DATA_OF_CLASSES = ("_fields", "__abstractmethods__", "__dataclass_params__")
_BASES = (int, float, complex, str, bytes)


class Describer:
    """Describes objects one after another, and numbers each that it has not met before."""

    def __init__(self) -> None:
        # The reader can come by these without a look-up, and `pickle` has no name for them.
        self.objects: list[object] = [classes.MISSING, FunctionType, *BOXES]
        self.numbers = {id(each): at for at, each in enumerate(self.objects)}
        self.files: list[str] = []  # of the code so far; a notebook renames its own at each start

    def __call__(self, value: Any) -> Hashable:
        if lookups.is_plain(value):
            return repr(value)
        if type(value) is tuple:
            return tuple(map(self, value))
        if isinstance(value, np.generic):
            return self(type(value)), value.dtype.str, value.tobytes()
        if isinstance(value, nested.Structure):
            return "structure", self((value.kind, value.labels, value.items))
        if type(value) is Identity:
            return "constant", self(value.value)
        if (number := self._number(value)) is not None:
            return number
        if isinstance(value, type):
            return "class", *self._class(value)
        return self(type(value)), *self._instance(value)

    def _number(self, value: object) -> int | None:
        """Return the number of an object that has been met, or else give it one."""
        if (number := self.numbers.get(id(value))) is None:
            self.numbers[id(value)] = len(self.objects)
            self.objects.append(value)
        return number

    def _class(self, kind: type) -> tuple[Hashable, ...]:
        names = kind.__module__, kind.__qualname__, kind.__name__
        is_named = getattr(sys.modules.get(kind.__module__), kind.__name__, None) is kind
        if not libraries.is_users(kind) and (is_named or kind.__flags__ & classes.IMMUTABLE_CLASS):
            return names
        members = tuple([(name, self._member(name, each)) for name, each in vars(kind).items()])
        return *names, self((type(kind), kind.__mro__[1:])), members

    def _member(self, name: str, member: Any) -> Hashable:
        """Describe a member of a class. Data is looked up when read, so its type will do."""
        if name == "__dataclass_fields__":
            return self(tuple(member.values()))
        if name in _DATA_OF_CLASSES:
            return repr(sorted(member) if isinstance(member, frozenset) else member)
        is_code = isinstance(member, (FunctionType, Compiled, *_PARTS))
        return self(member if is_code else type(member))

    def _instance(self, value: Any) -> tuple[Hashable, ...]:
        if isinstance(value, CodeType):
            self.files.append(value.co_filename)
            return (_compiled(value),)
        if isinstance(value, ModuleType):
            return (value.__name__,)
        if isinstance(value, Compiled):
            return (self(value._ingredients()),)
        if isinstance(value, frozenset):
            return tuple(sorted(map(repr, value)))
        facts: list[Hashable] = [base.__repr__(value) for base in _BASES if isinstance(value, base)]
        for kind, names in _PARTS.items():
            if isinstance(value, kind):
                facts += [self(getattr(value, each)) for each in names]
        if isinstance(value, tuple):
            facts += map(self, tuple.__iter__(value))
        if callable(value):
            facts += [library.name_of(value), libraries.package_of(value)]
            facts.append(self(getattr(value, "__dict__", {}).get("__wrapped__")))
        if isinstance(value, FunctionType):
            facts += self._function(value)
        elif _is_hashed_by_contents(type(value)) and not isinstance(value, tuple(_PARTS)):
            facts.append(self._as_key(value))
        return tuple(facts)

    def _function(self, function: FunctionType) -> list[Hashable]:
        cells = function.__closure__ or ()
        return [
            *(function.__module__, function.__name__, str(function.__globals__.get("__name__"))),
            *(len(function.__defaults__ or ()), *(function.__kwdefaults__ or ())),
            *(classes.is_generated(function), self(function.__code__)),
            tuple(map(self._number, (function.__globals__, *cells))),
        ]

    def _as_key(self, value: object) -> Hashable:
        """Describe an object that is hashed by its contents, since a dict would look at those."""
        if not libraries.is_users(type(value)):
            return repr(value)
        members = (each for base in type(value).__mro__ for each in vars(base).values())
        slots = [each.__get__(value) for each in members if inspect.ismemberdescriptor(each)]
        return self((*getattr(value, "__dict__", {}).items(), *slots))


def _is_hashed_by_contents(kind: type) -> bool:
    return classes.member(kind, "__hash__") not in (None, object.__hash__)


def _compiled(value: object) -> Hashable:
    """Describe a code object or one of its constants, but not the file that it came from."""
    if not isinstance(value, CodeType):
        return tuple(sorted(map(repr, value))) if isinstance(value, frozenset) else repr(value)
    # Later formats depend on counts of references. This one lacks the slices that 3.14 compiles.
    bare = marshal.dumps(value.replace(co_filename="", co_consts=()), 2)
    return bare, *map(_compiled, value.co_consts)
