"""Read an attribute or a method of any value."""

from __future__ import annotations

import dataclasses
import functools
from collections import deque
from collections.abc import Iterable
from functools import partial
from types import BuiltinMethodType, FunctionType, ModuleType
from typing import Any, NoReturn

import numpy as np

from chad.lang import nested
from chad.lang.errors import suggestion
from chad.lang.python.values import (
    classes,
    complexes,
    containers,
    instance_attributes,
    libraries,
    lists,
    lookalikes,
    operators,
    result_types,
)
from chad.lang.python.values.classes import MISSING
from chad.lang.python.values.instance_attributes import Super, bound
from chad.lang.python.values.lookups import Lookup
from chad.lang.python.values.objects import (
    Array,
    Box,
    Builtin,
    DeadEndError,
    Deferred,
    Instance,
    Object,
    Symbolic,
    whole_axes,
)
from chad.lang.python.values.registry import METHODS, PROPERTIES
from chad.lang.python.values.scopes import Closure
from chad.lang.python.values.state import ReaderState
from chad.lang.subclasses import behaves_as

# Other frameworks give these methods another meaning, such as an unbiased `std`.
_NUMPYS_OWN = ("std", "var", "sort", "repeat", "take", "nonzero", "transpose")
_STORING = ("append", "appendleft", "insert", "extend", "update", "setdefault")
# What the special methods of built-in values do, where code calls them by name.
_OPERATIONS: dict[str, Object] = {
    "__len__": len,
    "__iter__": iter,
    "__next__": next,
    "__float__": float,
    "__getitem__": Builtin("__getitem__", containers.get),
    "__setitem__": Builtin("__setitem__", containers.put),
}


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


def get(state: ReaderState, owner: Object, name: str) -> Object:
    if isinstance(owner, str | int | float | tuple) and libraries.is_users(type(owner)):
        member = state.member(type(owner), name)
        if isinstance(member, property) or (
            type(member) is FunctionType and libraries.is_users(member)
        ):
            return instance_attributes.get(state, owner, name)
    if isinstance(owner, Super):
        return instance_attributes.inherited(state, owner, name)
    if isinstance(owner, str | Deferred) and callable(getattr(str, name, None)):
        return Builtin(
            name, partial(_of_string, owner, name), stands_for=Deferred(getattr, (owner, name))
        )
    if (
        isinstance(owner, tuple)
        and name in ("index", "count")
        and name not in getattr(owner, "_fields", ())
    ):
        return bound(name, METHODS[list, name], owner)
    kind = state.type_of(owner)
    if isinstance(owner, Closure) and not hasattr(kind, name):
        if (live := state.host.writes.resolved(owner)) is not owner:
            return get(state, live, name)
        if name in (assigned := instance_attributes.of_function(state, owner)):
            return assigned[name]
    if isinstance(owner, Symbolic) and not isinstance(owner, Instance):
        return _of_built_in(state, owner, name)
    if type(owner) in (int, float, bool) or (
        lists.is_number(owner) and not operators.is_live(owner) and isinstance(owner, np.generic)
    ):
        return _of_built_in(state, owner, name)
    if isinstance(owner, tuple) and name in getattr(owner, "_fields", ()):
        return getattr(owner, name)
    if isinstance(owner, tuple) and hasattr(kind, "_fields") and name == "_replace":
        return Builtin(name, partial(_replaced, owner))
    if isinstance(owner, tuple) and hasattr(kind, "_fields") and name == "_asdict":
        return Builtin(name, lambda state: state.new_dict(_fields_of(owner)))
    if isinstance(owner, list | dict | deque) and name in _STORING and behaves_as_its_base(kind):
        return Builtin(
            name, partial(_stored, owner, name), stands_for=Deferred(getattr, (owner, name))
        )
    if isinstance(owner, ModuleType) and libraries.has_fixed_attributes(owner):
        value = state.outside.fixed(name, getattr, owner, name, MISSING)
    else:
        value = instance_attributes.get(state, owner, name)
    if value is MISSING:
        _lacks(state, owner, name, dir(kind) if isinstance(owner, Instance) else dir(owner))
    return value


def _lacks(state: ReaderState, owner: Object, name: str, known: Iterable[str]) -> NoReturn:
    problem = f"{state.describe(owner)} has no attribute `{name}`{suggestion(name, known)}"
    state.dead_end(problem, AttributeError)


def has(state: ReaderState, owner: Object, name: str) -> bool:
    """Tell whether a value has an attribute, as `hasattr` does."""
    if complexes.is_pair(owner):
        return _is_built_in_attribute(class_of(state, owner), name)
    is_method = isinstance(owner, Builtin) and isinstance(owner.method, FunctionType)
    is_open = isinstance(owner, Closure) and not hasattr(FunctionType, name)
    if isinstance(owner, Symbolic) and not (isinstance(owner, Instance) or is_method or is_open):
        found = _is_built_in_attribute(class_of(state, owner), name)
        if hasattr(np.ndarray, name) != found:
            result_types.need_array(state, owner)
        return found
    if type(owner) in (int, float, bool) or isinstance(owner, np.generic):
        return hasattr(owner, name)
    try:
        get(state, owner, name)
    except DeadEndError as error:
        if isinstance(error, AttributeError):
            return False
        raise
    return True


def _is_built_in_attribute(kind: type, name: str) -> bool:
    """Tell whether a class's instances have an attribute. `hasattr` sees the class's own too."""
    return classes.member(kind, name) is not MISSING


def class_of(state: ReaderState, value: Object) -> type:
    """Return the class that `type(value)` gives in CPython."""
    if complexes.is_pair(value):
        return complexes.class_of(state, value)
    if isinstance(value, Instance) and issubclass(value.kind, lookalikes.StandIn):
        return value.kind.real_class()
    if isinstance(value, Builtin) and value.stands_for:
        maker = value.stands_for.function
        return maker if isinstance(maker, type) else BuiltinMethodType
    return (isinstance(value, Box) and value.subclass) or state.type_of(value)


def _of_built_in(state: ReaderState, owner: Object, name: str) -> Object:
    """Return an attribute of a number, an array, a container or a function that the reader made."""
    real = class_of(state, owner)
    kind = np.ndarray if lists.is_number(owner) else state.type_of(owner)  # whose methods it has
    if name == "fill":
        result_types.need_array(state, owner)
    if kind is np.ndarray and name in PROPERTIES:
        return PROPERTIES[name](state, owner)
    if (kind, name) in METHODS:
        return bound(name, METHODS[kind, name], owner)
    if name == "flags" and kind is np.ndarray:  # code tests these to decide whether to copy
        is_fortran = isinstance(owner, Array) and owner.cell.order == "F"
        traits = (
            len(state.numeric(owner).atom.shape),
            is_fortran,
            getattr(owner, "read_only", False),
        )
        return state.outside.read(name, Lookup(_flags, *traits))
    if name == "base" and isinstance(owner, Array) and kind is np.ndarray:
        held = state.store.held(owner.cell)
        whole = Array(owner.cell, held.shape, whole_axes(len(held.shape)))
        return None if (owner.shape, owner.axes) == (whole.shape, whole.axes) else whole
    if name == "__class__":
        return state.call(type, owner)
    if isinstance(owner, Closure | Builtin) and name in ("__name__", "__qualname__", "__doc__"):
        return owner.name if isinstance(owner, Builtin) else getattr(owner.node, "name", "<lambda>")
    if isinstance(owner, Builtin) and owner.owner is not None and name in ("__self__", "__func__"):
        return owner.owner if name == "__self__" else owner.method
    if isinstance(owner, Builtin) and isinstance(owner.method, FunctionType):
        return get(state, owner.method, name)
    if not _is_built_in_attribute(real, name):
        _lacks(state, owner, name, dir(real))
    if (operation := _OPERATIONS.get(name)) is not None:
        return bound(name, operation, owner)
    title = f"{real.__module__}.{real.__name__}.{name}".removeprefix("builtins.")
    if not callable(getattr(real, name)):
        if not state.host.can_run([owner]):
            state.host.refuse(title, [owner])
        return state.host.call(getattr, (owner, name), {}, title)

    def refuse(state: ReaderState, /, *arguments: Object, **keywords: Object) -> Object:
        state.host.refuse(title, [owner, *arguments, *keywords.values()])

    return Builtin(name, refuse, stands_for=Deferred(getattr, (owner, name)))


@functools.cache
def _flags(rank: int, is_fortran: bool, is_read_only: bool) -> object:
    """Return the flags of a new array. Another's layout is not known, and changes no number."""
    blank = np.zeros((2,) * rank, order="F" if is_fortran else "C")
    blank.flags.writeable = not is_read_only
    return blank.flags


def behaves_as_its_base(kind: type) -> bool:
    return any(issubclass(kind, base) and behaves_as(kind, base) for base in (list, dict, deque))


def _stored(
    owner: Any, name: str, state: ReaderState, /, *given: Object, **named: Object
) -> Object:
    """Call a method of a live container that keeps its operands, which may be differentiated."""
    if name in ("append", "appendleft", "insert") and not named:
        if containers.can_go_as_it_is(state, given[-1]):
            return state.host.run_or_refuse(getattr(type(owner), name), (owner, *given), {}, True)
        return state.host.writes.store_in(owner, name, given)
    if name == "extend":
        for each in containers.unrolled(state, containers.iterated(state, *given), "a length"):
            _stored(owner, "append", state, each)
        return None
    return state.call(METHODS[dict, name], owner, *given, **named)


def _of_string(
    text: Object, name: str, state: ReaderState, /, *arguments: Object, **keywords: Object
) -> Object:
    if name == "join" and len(arguments) == 1:
        items = containers.iterated(state, arguments[0])
        arguments = (containers.unrolled(state, items, "the length of this list"),)
    operands = (text, *arguments, *keywords.values())
    if not classes.is_constant(operands) or state.host.holds(operands):
        later = operators.deferred(state, getattr(str, name), (text, *arguments))
        later = dataclasses.replace(later, keywords=tuple(keywords.items()))
        return later if name in ("format", "join") else state.host.forced(later)
    try:
        found = getattr(text, name)(*arguments, **keywords)
    except (LookupError, TypeError, ValueError) as error:
        state.dead_end(str(error), type(error))
    return state.new_list(tuple(found)) if isinstance(found, list) else found


def _fields_of(named_tuple: Any) -> dict[str, Object]:
    return dict(zip(named_tuple._fields, named_tuple, strict=True))


def _replaced(owner: Object, state: ReaderState, /, **named: Object) -> Object:
    """Model the `_replace` of a named tuple."""
    fields = _fields_of(owner)
    for name in named.keys() - fields.keys():
        state.dead_end(f"`{type(owner).__name__}` has no field `{name}`", ValueError)
    return nested.tuple_like(type(owner), list((fields | named).values()))
