"""Models of the built-in functions that ask about an object, or get and set its attributes."""

from __future__ import annotations

from typing import Any

from chad.lang.python.library.python import subclasses
from chad.lang.python.values import attributes, classes, instance_attributes, operators
from chad.lang.python.values.classes import MISSING
from chad.lang.python.values.instance_attributes import Super
from chad.lang.python.values.objects import (
    UNBOUND,
    Builtin,
    DeadEndError,
    Instance,
    Object,
    Symbolic,
)
from chad.lang.python.values.registry import Implementation, builtin
from chad.lang.python.values.scopes import Closure
from chad.lang.python.values.state import ReaderState


def _name(state: ReaderState, name: Object) -> str:
    if not isinstance(name := state.host.forced(name), str):
        state.wrong("the name of an attribute must be a string", name)
    return name


@builtin("builtins.getattr")
def _getattr(
    state: ReaderState, owner: Object, name: Object, default: Object = UNBOUND, /
) -> Object:
    name, is_built_in = (
        _name(state, name),
        not (isinstance(owner, Instance) or operators.is_live(owner)),
    )
    if default is not UNBOUND and is_built_in and not attributes.has(state, owner, name):
        return default
    try:
        return attributes.get(state, owner, name)
    except DeadEndError as error:
        if default is UNBOUND or not isinstance(error, AttributeError):
            raise
        return default


@builtin("builtins.hasattr")
def _hasattr(state: ReaderState, owner: Object, name: Object, /) -> Object:
    return attributes.has(state, owner, _name(state, name))


@builtin("builtins.setattr")
def _setattr(state: ReaderState, owner: Object, name: Object, value: Object, /) -> None:
    instance_attributes.put(state, owner, _name(state, name), value)


@builtin("builtins.delattr")
def _delattr(state: ReaderState, owner: Object, name: Object, /) -> None:
    instance_attributes.delete(state, owner, _name(state, name))


@builtin("builtins.vars")
def _vars(state: ReaderState, owner: Object, /) -> Object:
    return attributes.get(state, owner, "__dict__")


@builtin("builtins.callable")
def _callable(state: ReaderState, value: Object, /) -> Object:
    if isinstance(value, Instance):
        return state.member(value.kind, "__call__") is not MISSING
    return isinstance(value, Builtin | Closure) if isinstance(value, Symbolic) else callable(value)


@builtin("builtins.super")
def _super(state: ReaderState, after: Any, owner: Object, /) -> Object:
    return Super(after, owner)


# The methods of `object`, as a class's own methods call them


def _get_directly(state: ReaderState, owner: Object, name: Object, /) -> Object:
    if (found := instance_attributes.generic(state, owner, _name(state, name))) is MISSING:
        state.dead_end(f"{state.describe(owner)} has no attribute `{name}`", AttributeError)
    return found


def _set_directly(state: ReaderState, owner: Object, name: Object, value: Object, /) -> None:
    instance_attributes.put(state, owner, _name(state, name), value, directly=True)


def _new(state: ReaderState, kind: Object, /, *_: Object, **__: Object) -> Object:
    if not (isinstance(kind, type) and classes.is_plain(kind)):
        state.fail(f"an instance of `{getattr(kind, '__name__', '')}` cannot be made here")
    return state.new_box(kind, {})


def _set_arguments(state: ReaderState, error: Object, /, *arguments: Object) -> None:
    """Model the `__init__` of the built-in exceptions."""
    assert isinstance(error, Instance)
    state.store.write(error.cell, {**state.store.entries(error), "args": arguments})


_EXCEPTIONS = (Exception, ArithmeticError, LookupError, RuntimeError, TypeError, ValueError)

_MODELS: dict[Any, Implementation] = {
    object.__getattribute__: _get_directly,
    object.__setattr__: _set_directly,
    object.__new__: _new,
    **subclasses.MODELS,
    object.__init__: lambda state, /, *_, **__: None,
    **{each.__init__: _set_arguments for each in _EXCEPTIONS},
}
OF_OBJECT = {id(real): Builtin(real.__name__, model) for real, model in _MODELS.items()}
