"""Attributes and methods."""

from __future__ import annotations

import dataclasses
import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from chad.lang import nested
from chad.lang.compiled import Compiled
from chad.lang.errors import suggestion
from chad.lang.python.values import classes, containers, libraries, lists, lookups, result_types
from chad.lang.python.values.classes import MISSING
from chad.lang.python.values.lookups import Lookup
from chad.lang.python.values.objects import Box, Builtin, Instance, Lookalike, Number, Object, Rows
from chad.lang.python.values.registry import FUNCTIONS, METHODS, PROPERTIES
from chad.lang.python.values.state import ReaderState

# Other frameworks give these methods another meaning, such as an unbiased `std`.
_NUMPYS_OWN = ("std", "var", "sort", "repeat", "take", "nonzero", "transpose")


def bound(name: str, function: Object, owner: Object) -> Builtin:
    def call(state: ReaderState, /, *rest: Object, **named: Object) -> Object:
        return state.call(function, owner, *rest, **named)

    return Builtin(name, call, method=function, owner=owner)


@dataclass(frozen=True)
class Super:
    """What `super()` gives in a method of `after`."""

    after: type
    owner: Object


def _inherited(state: ReaderState, found: Super, name: str) -> Object:
    owner = found.owner
    bases = (owner.kind if isinstance(owner, Box) else type(owner)).__mro__
    later = bases[bases.index(found.after) + 1 :] if found.after in bases else ()
    member = next((state.member(each, name) for each in later if name in vars(each)), None)
    if member is object.__init__:
        return Builtin(name, lambda state: None)
    if isinstance(member, property) and isinstance(member.fget, FunctionType):
        return state.call(member.fget, owner)
    if not isinstance(member, FunctionType):
        state.fail("`super()` can only call a plain method; name the class instead")
    return bound(name, member, owner)


def require_on_number(state: ReaderState, owner: Object, name: str) -> None:
    """Raise as Python does for what a number lacks. Our own code may use any method of an array."""
    if not hasattr(state.type_of(owner), name) and hasattr(np.ndarray, name):
        result_types.need_array(state, owner)
        state.dead_end(f"{state.describe(owner)} has no attribute `{name}`", AttributeError)


def beside_tensors(state: ReaderState, array: Object, name: str) -> Object:
    """Return an array's attribute, in a function that is given another framework's tensors."""

    def call(state: ReaderState, /, *arguments: Object, **keywords: Object) -> Object:
        if name in _NUMPYS_OWN or arguments or keywords:
            kind = getattr(state.tensor_class, "__name__", "")
            state.fail(
                f"`.{name}` of a {kind} is not NumPy's; call `np.{name}`, or pass NumPy arrays"
            )
        return state.call(get(state, array, name))

    return Builtin(name, call) if name in (*_NUMPYS_OWN, "max", "min") else get(state, array, name)


def _of_lookalike(state: ReaderState, owner: Lookalike, name: str) -> Object:
    """Allow only the attributes that lead to its array."""
    if libraries.package_of(owner.kind) == "pandas" and name in ("values", "to_numpy"):
        return owner.array if name == "values" else bound(name, np.asarray, owner.array)
    if name not in ("shape", "ndim") or libraries.is_users(owner.kind):
        state.refuse_lookalike(owner)
    return get(state, owner.array, name)


def get(state: ReaderState, owner: Object, name: str) -> Object:
    if isinstance(owner, Lookalike):
        return _of_lookalike(state, owner, name)
    if isinstance(owner, str | int | float | tuple) and libraries.is_users(type(owner)):
        member = state.member(type(owner), name)
        if isinstance(member, property) or (
            type(member) is FunctionType and libraries.is_users(member)
        ):
            return _of_object(state, owner, type(owner), name)
    if model := FUNCTIONS.get(f"{distribution_of(owner)}.{name}"):
        return model
    if isinstance(owner, Super):
        return _inherited(state, owner, name)
    if isinstance(owner, str) and hasattr(owner, name):
        return Builtin(name, partial(_of_string, getattr(owner, name)))
    if (
        isinstance(owner, tuple)
        and name in ("index", "count")
        and name not in getattr(owner, "_fields", ())
    ):
        return bound(name, METHODS[list, name], owner)
    kind = state.type_of(owner)
    is_scalar = isinstance(owner, Number | np.number) or type(owner) in (int, float, bool)
    if is_scalar:
        kind = np.ndarray  # whose methods a scalar has too
    if name == "fill":
        result_types.need_array(state, owner)
    if kind is np.ndarray and name in PROPERTIES:
        return PROPERTIES[name](state, owner)
    if kind in (list, dict, np.ndarray) or isinstance(owner, Rows):
        if (kind, name) not in METHODS:
            known = [each for own, each in METHODS if own is kind]
            state.fail(
                f"`.{name}` of {state.describe(owner)} is not supported"
                + (suggestion(name, known) or "; the manual lists what is")
            )
        return bound(name, METHODS[kind, name], owner)
    if isinstance(owner, Instance):
        if name in (fields := state.store.entries(owner)) and not _is_own_descriptor(
            state.member(kind, name)
        ):
            if state.special_method(owner, "__getattribute__"):
                state.fail(f"`{kind.__name__}` has its own `__getattribute__`; use plain fields")
            return fields[name]
    if isinstance(owner, tuple) and name in getattr(owner, "_fields", ()):
        return getattr(owner, name)
    if hasattr(kind, "_fields") and name == "_replace":
        return Builtin(name, partial(_replaced, owner))
    if hasattr(kind, "_fields") and name == "_asdict":
        return Builtin(name, lambda state: state.new_dict(_fields_of(owner)))
    if isinstance(owner, ModuleType) and libraries.has_fixed_attributes(owner):
        value = state.outside.fixed(name, getattr, owner, name, MISSING)
    else:
        value = _of_object(state, owner, kind, name)
    if value is MISSING:
        state.dead_end(
            f"{state.describe(owner)} has no attribute `{name}`{suggestion(name, dir(owner))}",
            AttributeError,
        )
    return value


def _fields_of(named_tuple: Any) -> dict[str, Object]:
    return dict(zip(named_tuple._fields, named_tuple, strict=True))


def _replaced(owner: Object, state: ReaderState, /, **named: Object) -> Object:
    """Model the `_replace` of a named tuple."""
    fields = _fields_of(owner)
    for name in named.keys() - fields.keys():
        state.dead_end(f"`{type(owner).__name__}` has no field `{name}`", ValueError)
    return nested.tuple_like(type(owner), list((fields | named).values()))


def distribution_of(value: Object) -> str:
    """Return the name of one of SciPy's own distributions, such as `scipy.stats.norm`, or ""."""
    if not type(value).__module__.startswith("scipy.stats."):
        return ""
    law = type(value).__name__.removesuffix("_gen")
    return f"scipy.stats.{law}" * (getattr(sys.modules.get("scipy.stats"), law, None) is value)


def _of_string(
    method: Callable[..., Object], state: ReaderState, /, *arguments: Object, **keywords: Object
) -> Object:
    def constant(value: Object) -> Object:
        if lists.is_list(value):
            value = containers.unrolled(state, lists.items(state, value), "the length of this list")
        return containers.text_part(state, value)

    given, named = [*map(constant, arguments)], {k: constant(v) for k, v in keywords.items()}
    try:
        found = method(*given, **named)
    except (LookupError, TypeError, ValueError) as error:
        state.dead_end(str(error), type(error))
    return state.new_list(tuple(found)) if isinstance(found, list) else found


def _is_own_descriptor(member: Object) -> bool:
    """Tell whether a class's member takes over the reads and writes of an attribute."""
    return hasattr(type(member), "__set__") and not inspect.ismemberdescriptor(member)


def _of_object(state: ReaderState, owner: Object, kind: type, name: str) -> Object:
    """Look an attribute up as Python does: a property, then the instance, then its class."""
    outside, member = state.outside, state.member(kind, name)
    is_copy = isinstance(owner, tuple) and not getattr(owner, "__dict__", None)
    is_live = not (is_copy or isinstance(owner, Box))  # the program's own object, and not ours
    if is_live and libraries.is_users(kind):
        outside.guarded("__class__", Lookup(type, owner))
    if not state.special_method(owner, "__getattribute__"):
        if type(member) is property and type(member.fget) is FunctionType:
            if not is_live or libraries.is_users(member.fget):
                return state.call(member.fget, owner)
        if isinstance(member, cached_property) and isinstance(owner, Box):
            put(state, owner, name, found := state.call(member.func, owner), directly=True)
            return found
        if isinstance(member, FunctionType | Compiled):
            shadow = Lookup(lookups.own_attribute, owner, name, MISSING)
            can_shadow = is_live and hasattr(owner, "__dict__")
            if not can_shadow or outside.guarded(name, shadow) is MISSING:
                return bound(name, member, owner)
    if is_live:
        return outside.read(name, Lookup(getattr, owner, name, MISSING))
    if member is MISSING and (method := state.special_method(owner, "__getattr__")):
        return state.call(method, owner, name)
    if name == "__class__" or member is MISSING or inspect.ismemberdescriptor(member):
        return kind if name == "__class__" else MISSING
    if hasattr(type(member), "__get__") and not isinstance(member, staticmethod | classmethod):
        state.fail(
            f"`{kind.__name__}` has its own way to get `{name}`; use a field or a `property`"
        )
    return outside.read(name, Lookup(getattr, kind, name, MISSING))


def put(
    state: ReaderState, owner: Object, name: str, value: Object, directly: bool = False
) -> None:
    """Assign to an attribute. `directly` passes over `__setattr__`, as a frozen dataclass does."""
    if not isinstance(owner, Instance):
        state.fail("only a field of a dataclass can be assigned to; return the new value instead")
    member, title = state.member(owner.kind, name), owner.kind.__name__
    if not directly and classes.is_generated(state.member(owner.kind, "__setattr__")):
        if name in owner.kind.__dataclass_fields__ or "__setattr__" in vars(owner.kind):  # type: ignore[attr-defined]
            problem = f"`{title}` is frozen; use `dataclasses.replace`"
            state.dead_end(problem, dataclasses.FrozenInstanceError)
    has_own_way = not directly and state.special_method(owner, "__setattr__")
    if type(member) is property and member.fset and not has_own_way:
        state.call(member.fset, owner, value)
    elif has_own_way or _is_own_descriptor(member):
        state.fail(f"`{title}` has its own way to set `{name}`; use a plain field")
    elif not (owner.kind.__dictoffset__ or inspect.ismemberdescriptor(member)):
        state.dead_end(f"`{title}` has no slot for `{name}`", AttributeError)
    else:
        state.store.write(owner.cell, {**state.store.entries(owner), name: value})
