"""Make instances of users' classes while a function is read."""

from __future__ import annotations

import dataclasses
import inspect
from collections import defaultdict
from types import SimpleNamespace
from typing import Any

from chad.lang import nested
from chad.lang.python.capture import signatures
from chad.lang.python.values import attributes, classes, containers, instance_attributes, libraries
from chad.lang.python.values.lookups import Lookup
from chad.lang.python.values.objects import Object
from chad.lang.python.values.state import ReaderState
from chad.lang.subclasses import behaves_as

Arguments = tuple[Object, ...]
Keywords = dict[str, Object]


def is_record(kind: type) -> bool:
    return hasattr(kind, "_fields") or dataclasses.is_dataclass(kind) or kind is SimpleNamespace


def can_make(kind: type) -> bool:
    if classes.member(type(kind), "__call__") is not type.__call__:
        return False
    is_wrapper = bool(classes.wrapped_base(kind) or issubclass(kind, tuple)) and libraries.is_users(
        kind
    )
    return is_record(kind) or classes.is_plain(kind) or _is_a_dict(kind) or is_wrapper


def _is_a_dict(kind: type) -> bool:
    """Tell whether a class is a dict that has no operations or attributes of its own."""
    own = {name for each in kind.__mro__ if libraries.is_users(each) for name in vars(each)}
    is_bare = not any(callable(getattr(kind, name, None)) for name in own)
    return issubclass(kind, dict) and behaves_as(kind, dict) and is_bare and kind is not defaultdict


def made(state: ReaderState, kind: type, arguments: Arguments, keywords: Keywords) -> Object:
    """Return what `type.__call__(kind, *arguments, **keywords)` gives."""
    if inspect.isabstract(kind):
        state.dead_end(f"`{kind.__name__}` is abstract, so it has no instances", TypeError)
    if issubclass(kind, tuple):
        return _named_tuple(state, kind, arguments, keywords)
    if _is_a_dict(kind):
        return dataclasses.replace(state.call(dict, *arguments, **keywords), subclass=kind)  # type: ignore[type-var]
    if kind is SimpleNamespace:
        return state.new_box(
            kind, dict(containers.entries_of(state, state.call(dict, *arguments, **keywords)))
        )
    new = state.member(kind, "__new__")
    has_own_new = new is not object.__new__
    box = state.call(
        new.__func__ if isinstance(new, staticmethod) else new, kind, *arguments, **keywords
    )
    box = state.host.writes.resolved(box)
    if not issubclass(actual := state.type_of(box), kind):
        return box
    if classes.is_generated(state.member(actual, "__init__")) and dataclasses.is_dataclass(actual):
        _initialise_dataclass(state, box, arguments, keywords)
    elif method := state.special_method(box, "__init__"):
        state.call(method, box, *arguments, **keywords)
    elif classes.member(actual, "__init__") is not object.__init__:
        _refuse(state, actual, "a generated `__init__`")
    elif (arguments or keywords) and not has_own_new:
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
    if state.member(kind, "__init__") is not object.__init__:
        _refuse(state, kind, "an `__init__`")
    if "_fields" not in vars(maker) or not classes.is_generated(kind.__new__):
        new = state.member(kind, "__new__")
        return state.call(getattr(new, "__func__", new), kind, *arguments, **keywords)
    given = _bound(state, kind, "__new__", arguments, keywords)
    if len(given) < len(kind._fields):
        defaults = attributes.get(state, kind.__new__, "__defaults__")
        assert isinstance(defaults, tuple)
        given = dict(zip(kind._fields[::-1], defaults[::-1], strict=False)) | given
    return nested.tuple_like(kind, [given[each] for each in kind._fields])


def _initialise_dataclass(
    state: ReaderState, box: Object, arguments: Arguments, keywords: Keywords
) -> None:
    """Do what the generated `__init__` does."""
    kind: Any = state.type_of(box)
    given = _bound(state, kind, "__init__", arguments, keywords)
    owner = next(each for each in kind.__mro__ if "__init__" in vars(each))
    stored, passed_on = dataclasses.fields(owner), []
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
            instance_attributes.put(
                state, box, name, value, directly=owner.__dataclass_params__.frozen
            )
        else:  # an `InitVar`
            passed_on.append(value)
    if "__post_init__" in kind.__init__.__code__.co_names:
        state.call(attributes.get(state, box, "__post_init__"), *passed_on)
