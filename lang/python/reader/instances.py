"""Make instances of users' classes while a function is read."""

from __future__ import annotations

import dataclasses
import inspect
from abc import ABCMeta
from types import SimpleNamespace
from typing import Any

from chad.lang import nested
from chad.lang.python.capture import signatures
from chad.lang.python.values import attributes, classes
from chad.lang.python.values.lookups import Lookup
from chad.lang.python.values.objects import Box, Object
from chad.lang.python.values.state import ReaderState

Arguments = tuple[Object, ...]
Keywords = dict[str, Object]


def can_make(kind: type) -> bool:
    is_record = hasattr(kind, "_fields") or dataclasses.is_dataclass(kind)
    return is_record or kind is SimpleNamespace or classes.is_plain(kind)


def made(state: ReaderState, kind: type, arguments: Arguments, keywords: Keywords) -> Object:
    """Return what `kind(*arguments, **keywords)` gives."""
    if inspect.isabstract(kind):
        state.dead_end(f"`{kind.__name__}` is abstract, so it has no instances", TypeError)
    if type(kind) is not type and classes.member(type(kind), "__call__") is not ABCMeta.__call__:
        _refuse(state, kind, "a metaclass")
    if issubclass(kind, tuple):
        return _named_tuple(state, kind, arguments, keywords)
    for name in ("__new__", "__getattribute__"):
        if state.member(kind, name) is not classes.member(object, name):
            if kind is not SimpleNamespace:
                _refuse(state, kind, f"a `{name}`")
    if classes.is_generated(state.member(kind, "__init__")) and dataclasses.is_dataclass(kind):
        return _dataclass(state, kind, arguments, keywords)
    box = state.new_box(kind, keywords if kind is SimpleNamespace else {})
    if method := state.special_method(box, "__init__"):
        state.call(method, box, *arguments, **keywords)
    elif kind is not SimpleNamespace and classes.member(kind, "__init__") is not object.__init__:
        _refuse(state, kind, "a generated `__init__`")
    elif arguments or (keywords and kind is not SimpleNamespace):
        state.dead_end(f"`{kind.__name__}` takes no arguments", TypeError)
    return box


def _refuse(state: ReaderState, kind: type, part: str) -> None:
    state.fail(f"`{kind.__name__}` has {part} of its own; make the instance outside the function")


def _bound(
    state: ReaderState, kind: type, method: str, arguments: Arguments, keywords: Keywords
) -> Keywords:
    """Return the arguments that a call gives to a generated method, by name."""
    try:
        bound = signatures.binding(getattr(kind, method)).bind(None, *arguments, **keywords)
    except TypeError as error:
        state.dead_end(f"wrong arguments for `{kind.__name__}`: {error}", TypeError)
    return dict(list(bound.arguments.items())[1:])


def _named_tuple(state: ReaderState, kind: Any, arguments: Arguments, keywords: Keywords) -> Object:
    maker = next(each for each in kind.__mro__ if "__new__" in vars(each))
    if "_fields" not in vars(maker) or not classes.is_generated(kind.__new__):
        _refuse(state, kind, "a `__new__`")
    if state.member(kind, "__init__") is not object.__init__:
        _refuse(state, kind, "an `__init__`")
    given = _bound(state, kind, "__new__", arguments, keywords)
    if len(given) < len(kind._fields):
        defaults = attributes.get(state, kind.__new__, "__defaults__")
        assert isinstance(defaults, tuple)
        given = dict(zip(kind._fields[::-1], defaults[::-1], strict=False)) | given
    return nested.tuple_like(kind, [given[each] for each in kind._fields])


def _dataclass(state: ReaderState, kind: Any, arguments: Arguments, keywords: Keywords) -> Box:
    """Do what the generated `__init__` does."""
    given = _bound(state, kind, "__init__", arguments, keywords)
    owner = next(each for each in kind.__mro__ if "__init__" in vars(each))
    stored, box, passed_on = dataclasses.fields(owner), state.new_box(kind, {}), []
    parameters = signatures.binding(kind.__init__).parameters
    for name, field in owner.__dataclass_fields__.items():
        if field not in stored and name not in parameters:  # a class variable
            continue
        if name in given:
            value = given[name]
        elif field.default_factory is not dataclasses.MISSING:
            value = state.call(field.default_factory)
        elif field.default is not dataclasses.MISSING:
            value = state.outside.read(name, Lookup(getattr, field, "default"))
        else:
            continue
        if field in stored:
            attributes.put(state, box, name, value, directly=owner.__dataclass_params__.frozen)
        else:  # an `InitVar`
            passed_on.append(value)
    if "__post_init__" in kind.__init__.__code__.co_names:
        state.call(attributes.get(state, box, "__post_init__"), *passed_on)
    return box
