"""Find the objects that code in CPython could get at, starting from some that it is given."""

from __future__ import annotations

import gc
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from chad.lang.python.capture.source import codes_in
from chad.lang.python.host.loose_ends import Withheld
from chad.lang.python.values import classes, libraries, lookups

_MOST_OBJECTS = 200_000
_LONGEST_SEARCHED = 1000  # a longer container is taken to hold more of what it starts with


class Reach:
    """The objects that can be reached from some roots.

    A function leads only to the globals that it names. Libraries hold nothing of the user's, so
    their functions, classes and modules lead nowhere.
    """

    def __init__(self, roots: Iterable[Any]) -> None:
        self._found: dict[int, Any] = {}
        self._entries: set[tuple[int, str]] = set()  # the globals, by their dict and their name
        self._arrays: list[Any] = []
        self._roots = list(roots)  # which keeps their `id`s in use
        pending = list(self._roots)
        while pending and len(self._found) < _MOST_OBJECTS:
            if id(value := pending.pop()) not in self._found and not lookups.is_plain(value):
                self._found[id(value)] = value
                pending += self._held_by(value)
        self._is_complete = not pending

    def has(self, value: Any, name: str = "") -> bool:
        """Tell whether an object can be reached, or an array's memory, or a global by its name."""
        if type(value) is np.ndarray:
            found = any(np.may_share_memory(each, value) for each in self._arrays)
        else:
            found = id(value) in self._found or (id(value), name) in self._entries
        return found or not self._is_complete

    def _held_by(self, value: Any) -> Iterable[Any]:
        kind = type(value)
        if kind is FunctionType:
            return self._of_function(value)
        if kind in (Withheld, CodeType) or issubclass(kind, ModuleType):
            return ()
        if issubclass(kind, type):
            is_open = libraries.is_users(value) and not value.__flags__ & classes.IMMUTABLE_CLASS
            return [*vars(value).values(), *value.__bases__] if is_open else ()
        if issubclass(kind, np.ndarray):
            self._arrays.append(np.asarray(value))
            return value.ravel().tolist()[:_LONGEST_SEARCHED] if value.dtype == object else ()
        if kind in (list, tuple):
            return [*value[:_LONGEST_SEARCHED], *value[-1:]]
        return [*gc.get_referents(value), kind]

    def _of_function(self, function: FunctionType) -> Iterator[Any]:
        yield from (function.__closure__, function.__defaults__, function.__kwdefaults__)
        yield function.__dict__
        if not libraries.is_users_package(str(function.__globals__.get("__name__"))):
            return
        names = {name for each in codes_in(function.__code__) for name in each.co_names}
        spaces, seen = [function.__globals__], set[int]()
        for space in spaces:
            for name in names:
                self._entries.add((id(space), name))
                value = space.get(name)
                if type(value) is not ModuleType:
                    yield value
                elif libraries.is_users_package(value.__name__) and id(value) not in seen:
                    seen.add(id(value))
                    spaces.append(vars(value))
