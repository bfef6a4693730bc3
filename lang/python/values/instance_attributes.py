"""Read and assign the attributes of instances, by Python's rules for descriptors and `super`.

An instance is one that the reader has made, whose attributes are in a cell, or else a live one.
"""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Mapping
from functools import cached_property
from types import FunctionType, MethodType, ModuleType, SimpleNamespace

import numpy as np

from chad.lang.compiled import Compiled
from chad.lang.frozen import frozen
from chad.lang.python.values import classes, libraries, lookalikes, lookups, operators
from chad.lang.python.values.classes import MISSING
from chad.lang.python.values.lookups import Lookup
from chad.lang.python.values.objects import (
    Array,
    Box,
    Builtin,
    DeadEndError,
    Deferred,
    DictBox,
    Instance,
    Object,
    Symbolic,
)
from chad.lang.python.values.scopes import Closure
from chad.lang.python.values.state import ReaderState

_PLAIN_SETTERS = [each.__setattr__ for each in (object, SimpleNamespace, ModuleType, BaseException)]
UNKNOWN_FIELDS = "(unknown)"  # marks an exception whose `__init__` has not been read


def bound(name: str, function: Object, owner: Object) -> Builtin:
    def call(state: ReaderState, /, *rest: Object, **named: Object) -> Object:
        return state.call(function, state.host.writes.resolved(owner), *rest, **named)

    is_model = isinstance(function, Builtin)
    real = Deferred(getattr, (owner, name)) if is_model else Deferred(MethodType, (function, owner))
    return Builtin(name, call, method=function, owner=owner, stands_for=real)


@frozen
class Super(Symbolic):
    """What `super()` gives in a method of `after`. The owner is an instance or a class."""

    after: type
    owner: Object


def inherited(state: ReaderState, found: Super, name: str) -> Object:
    owner, kind = found.owner, state.type_of(found.owner)
    is_class = isinstance(owner, type) and issubclass(owner, found.after)
    kind = owner if isinstance(owner, type) and is_class else kind
    later = (
        kind.__mro__[kind.__mro__.index(found.after) + 1 :] if found.after in kind.__mro__ else ()
    )
    base = next((each for each in later if name in vars(each)), None)
    if base is None:
        state.dead_end(f"no base of `{found.after.__name__}` has `{name}`", AttributeError)
    if is_class and not isinstance(state.member(base, name), classmethod):
        return state.outside.read(name, Lookup(getattr, base, name))
    return _bound_member(state, base, name, None if is_class else owner, kind)


def _is_data_descriptor(member: Object) -> bool:
    """Tell whether a class's member takes over the reads and writes of an attribute."""
    takes_over = hasattr(type(member), "__set__") or hasattr(type(member), "__delete__")
    return takes_over and not inspect.ismemberdescriptor(member)


def _is_live(owner: Object) -> bool:
    """Tell whether an object is the program's own. A tuple of values is only the reader's copy."""
    if isinstance(owner, tuple):
        has_fields = bool(type(owner).__dictoffset__ and vars(owner))
        return has_fields and operators.is_known(owner)
    return not isinstance(owner, Box)


def get(state: ReaderState, owner: Object, name: str) -> Object:
    """Look an attribute up as Python does. Return `MISSING` if there is none."""
    kind, is_live = state.type_of(owner), _is_live(owner)
    if is_live and libraries.is_users(kind) and not state.host.holds(owner):
        state.outside.guarded("__class__", Lookup(type, owner))
    if is_live and name == "state" and kind.__module__.startswith("numpy.random"):
        return state.host.run_or_refuse(_state_of, (owner,), {})
    own_way = state.special_method(owner, "__getattribute__")
    if own_way and is_live and not state.host.writes.has_pending():
        return state.outside.read(name, Lookup(getattr, owner, name, MISSING))
    try:
        found = state.call(own_way, owner, name) if own_way else generic(state, owner, name)
    except DeadEndError as error:
        if not (isinstance(error, AttributeError) and state.special_method(owner, "__getattr__")):
            raise
        found = MISSING
    if found is not MISSING or not hasattr(kind, "__getattr__"):
        return found
    method = state.special_method(owner, "__getattr__")
    if method and (not is_live or state.host.writes.has_pending()):
        return state.call(method, owner, name)
    if is_live and libraries.package_of(kind) == "pandas":  # whose columns are new at each read
        return state.host.run_or_refuse(getattr, (owner, name), {})
    return state.outside.read(name, Lookup(getattr, owner, name, MISSING)) if is_live else MISSING


def _state_of(generator: np.random.BitGenerator) -> object:
    """Unlike a look-up, a call of this keeps its place among the draws."""
    return generator.state


def generic(state: ReaderState, owner: Object, name: str) -> Object:
    """Do what `object.__getattribute__` does: try a property, then the instance, then its class."""
    kind = state.type_of(owner)
    if name == "__class__" and not _is_live(owner):
        return state.call(type, owner)
    if name == "__dict__" and isinstance(owner, Instance):
        return DictBox(dict, owner.cell)
    member = state.member(kind, name)
    is_compiled = isinstance(owner, Instance) and inspect.isgetsetdescriptor(member)  # as `args` is
    if _is_data_descriptor(member) and not is_compiled:
        return _bound_member(state, kind, name, owner, kind)
    if isinstance(owner, Instance):
        if name in (fields := state.store.entries(owner)):
            return fields[name]
        if UNKNOWN_FIELDS in fields and member is MISSING:
            state.fail(f"`{name}` of an exception that compiled code raises is not known")
    elif _is_live(owner):
        space = vars(owner) if isinstance(owner, ModuleType) else owner
        if (assigned := state.host.writes.assigned(space, name)) is not MISSING:
            return assigned
        is_python = isinstance(member, FunctionType | Compiled) or _has_python_getter(state, member)
        if isinstance(owner, type | ModuleType) or not (is_python or hasattr(kind, "__getattr__")):
            return state.outside.read(name, Lookup(getattr, owner, name, MISSING))
        if kind.__dictoffset__:
            own = state.outside.read(name, Lookup(lookups.own_attribute, owner, name, MISSING))
            if own is not MISSING:
                return own
    is_slot = inspect.ismemberdescriptor(member) and not _is_live(owner)
    return (
        MISSING if member is MISSING or is_slot else _bound_member(state, kind, name, owner, kind)
    )


def _has_python_getter(state: ReaderState, member: Object) -> bool:
    """Tell whether a member is a descriptor whose code must be read, to see what was assigned."""
    is_written = isinstance(classes.member(type(member), "__get__"), FunctionType)
    return is_written and state.host.writes.has_pending()


def _bound_member(state: ReaderState, base: type, name: str, owner: Object, kind: type) -> Object:
    """Return the member of the class `base` as an instance of `kind` gives it."""
    member, is_live = state.member(base, name), _is_live(owner)
    if isinstance(member, FunctionType | Compiled):
        return bound(name, member, owner)
    if isinstance(member, staticmethod | classmethod):
        is_static = isinstance(member, staticmethod)
        return member.__func__ if is_static else bound(name, member.__func__, kind)
    is_property = isinstance(member, property) and type(member).__get__ is property.__get__
    if is_property and isinstance(member, property) and type(member.fget) is FunctionType:
        if not is_live or libraries.is_users(member.fget) or state.host.writes.hides_from([owner]):
            return state.call(member.fget, owner)
    elif isinstance(member, cached_property) and (not is_live or state.host.writes.has_pending()):
        put(state, owner, name, found := state.call(member.func, owner), directly=True)
        return found
    elif not is_live or _has_python_getter(state, member):
        if getter := state.special_method(member, "__get__"):
            return state.call(getter, member, owner, kind)
    if not hasattr(type(member), "__get__"):
        return state.outside.read(name, Lookup(getattr, base, name, MISSING))
    if inspect.ismethoddescriptor(member) and callable(member):  # such as `object.__init__`
        return bound(name, member, owner)
    if not is_live:
        state.fail(f"`{kind.__name__}` gets `{name}` by compiled code; use a field or a `property`")
    if libraries.package_of(kind) == "pandas":  # whose properties give a new object at each read
        return state.host.run_or_refuse(getattr, (owner, name), {})
    return state.outside.read(name, Lookup(_through, member, owner))


def _through(descriptor: object, owner: object) -> object:
    try:
        return descriptor.__get__(owner, type(owner))  # type: ignore[attr-defined]
    except AttributeError:
        return MISSING


def of_function(state: ReaderState, function: Closure) -> Mapping[str, Object]:
    """Return the attributes that have been assigned to a function that the reader made."""
    found = state.store.read(function.attributes)
    assert isinstance(found, dict)
    return found


def put(
    state: ReaderState, owner: Object, name: str, value: Object, directly: bool = False
) -> None:
    """Assign to an attribute. `directly` passes over the class's own `__setattr__`."""
    kind = state.type_of(owner)
    if isinstance(owner, Array) and not owner.lists and name == "shape":
        state.host.writes.supersede(owner, state.call(np.reshape, owner, value))
        return None
    if isinstance(owner, Symbolic | int | float) and not (
        kind.__dictoffset__ or hasattr(kind, name)
    ):
        state.dead_end(f"{state.describe(owner)} has no attribute `{name}`", AttributeError)
    if isinstance(owner, Closure) and not hasattr(kind, name):
        if (live := state.host.writes.resolved(owner)) is not owner:
            return put(state, live, name, value)
        return state.store.write(owner.attributes, {**of_function(state, owner), name: value})
    is_new_tuple = isinstance(owner, tuple) and not state.host.imports.is_constant(owner)
    if is_new_tuple or (isinstance(owner, Symbolic) and not isinstance(owner, Instance)):
        state.fail(f"`.{name}` of {state.describe(owner)} cannot be assigned to; make a new one")
    setter = object.__setattr__ if directly else state.member(kind, "__setattr__")
    if classes.is_generated(setter) and dataclasses.is_dataclass(kind):
        if name in kind.__dataclass_fields__ or "__setattr__" in vars(kind):
            problem = f"`{kind.__name__}` is frozen; use `dataclasses.replace`"
            state.dead_end(problem, dataclasses.FrozenInstanceError)
    elif not directly and (method := state.special_method(owner, "__setattr__")):
        state.call(method, owner, name, value)
        return None
    elif setter not in _PLAIN_SETTERS:
        state.host.run_or_refuse(setattr, (owner, name, value), {}, may_withhold=True)
        return None
    if _is_data_descriptor(member := state.member(kind, name)):
        _put_through(state, member, owner, name, value)
    elif not (kind.__dictoffset__ or inspect.ismemberdescriptor(member)):
        state.dead_end(f"`{kind.__name__}` has no slot for `{name}`", AttributeError)
    elif isinstance(owner, Instance):
        state.store.write(owner.cell, {**state.store.entries(owner), name: value})
    elif isinstance(owner, ModuleType):
        assign_global(state, vars(owner), name, value)
    else:
        look_up = Lookup(_own_or_slot, owner, name)
        state.host.writes.assign(owner, name, value, lambda: state.outside.read(name, look_up))


def _own_or_slot(owner: object, name: str) -> object:
    try:
        return object.__getattribute__(owner, name)
    except AttributeError:
        return MISSING


def _put_through(
    state: ReaderState, member: Object, owner: Object, name: str, value: Object
) -> None:
    if isinstance(member, property) and not state.special_method(member, "__set__"):
        if member.fset is None:
            state.dead_end(f"the property `{name}` has no setter", AttributeError)
        state.call(member.fset, owner, value)
    elif setter := state.special_method(member, "__set__"):
        state.call(setter, member, owner, value)
    else:
        state.host.run_or_refuse(object.__setattr__, (owner, name, value), {}, may_withhold=True)


def assign_global(state: ReaderState, space: dict[str, object], name: str, value: Object) -> None:
    look_up = Lookup(lookups.entry, space, name, MISSING)
    state.host.writes.assign(space, name, value, lambda: state.outside.read(name, look_up))


def delete(state: ReaderState, owner: Object, name: str) -> None:
    """Do `del owner.name`."""
    if method := state.special_method(owner, "__delattr__"):
        state.call(method, owner, name)
    elif isinstance(owner, Instance) and not lookalikes.is_stand_in(owner):
        fields = dict(state.store.entries(owner))
        if fields.pop(name, MISSING) is MISSING:
            state.dead_end(f"{state.describe(owner)} has no attribute `{name}`", AttributeError)
        state.store.write(owner.cell, fields)
    else:
        state.host.run_or_refuse(delattr, (owner, name), {}, may_withhold=True)
