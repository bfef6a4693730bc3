"""Compute with live objects that resemble arrays, such as a pandas Series or a masked array.

Note [Stand-ins]
CPython computes with such an object for as long as nothing differentiated is involved. Where that
ends, the object is replaced by a *stand-in*: an instance of a written class (Note [Written
functions]) that keeps the numbers in a plain array, and has the real class's operations.
"""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable, Mapping, Sequence
from types import MethodType
from typing import Any, ClassVar

import numpy as np

from chad.lang import nested
from chad.lang.foreign import has_array, is_lookalike, is_sparse
from chad.lang.python.values import classes, loading
from chad.lang.python.values.objects import Builtin, Instance, ListBox, Object, Symbolic
from chad.lang.python.values.state import DTYPES, ReaderState


class StandIn:
    """The base of the written classes. CPython calls only their class methods.

    A subclass also has these methods, which the reader compiles:

    `_of(live)`      a static method that makes the stand-in for a live object
    `_plain()`       the array that `np.asarray` gives, or the nearest that a program can hold
    `_real()`        a `deferred` call that gives the real object, if CPython can have one
    `_numpy(function, name, arguments, keywords)`   the result of a library function
    """

    # The written functions that stand for those which make real objects, by their full names.
    makers: ClassVar[Mapping[str, Callable[..., Any]]] = {}
    makes_always: ClassVar[bool] = False  # its `makers` are better than CPython for constants too
    kinds: ClassVar[list[type[StandIn]]] = []
    is_complex: ClassVar[bool] = False  # see Note [Complex numbers]
    priority: ClassVar[int] = 0  # of two operands, the one with the higher priority decides
    # If not, as for a spline, it is an ordinary operand, and needs no `_plain` and no `_numpy`.
    is_array: ClassVar[bool] = True

    def __init_subclass__(cls) -> None:
        StandIn.kinds.append(cls)

    @classmethod
    def stands_for(cls, kind: type) -> bool:
        """Tell whether this class can stand in for live objects of another."""
        return False

    @classmethod
    def is_changed_by(cls, method: str) -> bool:
        """Tell whether a method changes the object, so that a live one must be replaced first."""
        return False

    @classmethod
    def real_class(cls) -> type:
        raise NotImplementedError


def is_stand_in(value: Object) -> bool:
    return isinstance(value, Instance) and issubclass(value.kind, StandIn)


def is_live_array(value: Object) -> bool:
    """Tell whether a value is a live object that can give an array, and is not a constant."""
    if isinstance(value, np.generic):
        return value.dtype not in DTYPES and not isinstance(value, str)
    return not isinstance(value, Symbolic | type) and (has_array(value) or is_sparse(value))


def is_special(value: Object) -> bool:
    """Tell whether a library function must do more with this operand than take its numbers."""
    if isinstance(value, Instance):
        if issubclass(value.kind, StandIn):
            return value.kind.is_array
        return bool(getattr(value.kind, "__array_ufunc__", None))
    return is_live_array(value)


def call_method(state: ReaderState, value: Object, name: str, *arguments: Object) -> Object:
    return state.call(classes.member(state.type_of(value), name), value, *arguments)


def _load_for(value: Object) -> None:
    if is_sparse(value):
        loading.load_for("scipy.sparse")


def converted(state: ReaderState, value: Object) -> Object:
    """Return the stand-in for a live object if it has one, and else the value itself."""
    _load_for(value)
    if is_live_array(value) or type(value) is complex:
        for kind in StandIn.kinds:
            if kind.is_complex == nested.is_complex(value) and kind.stands_for(type(value)):
                return state.call(kind._of, value)  # type: ignore[attr-defined]
    return value


def for_method(state: ReaderState, live: Object, name: str) -> Object:
    """Return the stand-in on which to call a method of a live object, or else the object."""
    _load_for(live)
    changes = any(it.stands_for(type(live)) and it.is_changed_by(name) for it in StandIn.kinds)
    return stand_in_for(state, live) if changes else converted(state, live)


def maker_for(function: Object, for_constants: bool = False) -> Object:
    """Return the written function that makes the stand-in for a call's result, if there is one."""
    for kind in StandIn.kinds:
        for name, maker in kind.makers.items() if kind.makes_always or not for_constants else ():
            home, _, own = name.rpartition(".")
            if getattr(sys.modules.get(home), own, None) is function:
                return maker
    return None


def stand_in_for(state: ReaderState, live: Object) -> Object:
    """Replace a live object by its stand-in under all its names, since it is about to change."""
    _load_for(live)
    if not any(kind.stands_for(type(live)) for kind in StandIn.kinds):
        return live
    found = converted(state, state.host.call(copy.copy, (live,), {}))
    state.host.writes.supersede(live, found)
    return found


def method_for(state: ReaderState, live: Object, function: Object) -> Object:
    """Return a stand-in's method for one of a live object that is not an array, or else None."""
    name = str(getattr(function, "__name__", ""))
    if not isinstance(live, Symbolic) and classes.member(type(live), name) is function:
        for kind in StandIn.kinds:
            method = classes.member(kind, name)
            if not kind.is_array and callable(method) and kind.stands_for(type(live)):
                return MethodType(method, state.call(kind._of, live))  # type: ignore[attr-defined]
    return None


def plain(state: ReaderState, value: Object) -> Object:
    """Return the array that NumPy makes of a lookalike, as for an index. Leave other values be."""
    if not is_special(value):
        return value
    if not is_stand_in(found := converted(state, value)):
        if method := state.special_method(value, "__array__"):
            found = state.call(method, value)
        else:
            found = state.host.run_or_refuse(np.asarray, (value,), {})
        found = converted(state, found)
    return call_method(state, found, "_plain") if is_stand_in(found) else found


def all_plain(state: ReaderState, value: Object) -> Object:
    """Apply `plain` to a value, or to the items of a list or a tuple."""
    items = state.store.peek(value.cell) if isinstance(value, ListBox) else value
    if type(items) is tuple and any(map(is_special, items)):
        return tuple(plain(state, each) for each in items)
    return plain(state, value)


def applied(
    state: ReaderState, function: Object, operands: Sequence[Object], read: Callable[..., Object]
) -> Object:
    """Apply an operator of which an operand is a live object. `read` does so with stand-ins."""
    if not state.host.can_run([function, *operands]):
        found = [converted(state, each) for each in operands]
        if any(new is not old for new, old in zip(found, operands, strict=True)):
            return read(*found)
        for each in operands:
            if is_lookalike(each):
                state.wrong("this operator needs numbers", each)
    return state.host.run_or_refuse(function, operands, {})


def has_special(state: ReaderState, operands: Sequence[Object]) -> bool:
    """Tell whether any operand is special, or is a list or a tuple with a special item."""
    for each in operands:
        items = each.cell.content if isinstance(each, ListBox) else each
        if any(map(is_special, items)) if type(items) is tuple else is_special(each):
            return True
    return False


def library_call(
    state: ReaderState,
    function: Any,
    name: str,
    arguments: Sequence[Object],
    keywords: Mapping[str, Object],
) -> Object:
    """Call a function of NumPy or SciPy for whose operands `has_special` holds."""
    operands = [*arguments, *keywords.values()]
    if not any(map(is_stand_in, operands)) and state.host.can_run([function, *operands]):
        return state.host.call(function, arguments, keywords)
    given = tuple(converted(state, each) for each in arguments)
    named = {key: converted(state, each) for key, each in keywords.items()}
    if stand_ins := [state.type_of(it) for it in (*given, *named.values()) if is_stand_in(it)]:
        first = max(stand_ins, key=lambda kind: kind.priority)  # type: ignore[attr-defined]
        owner = next(it for it in (*given, *named.values()) if state.type_of(it) is first)
        return call_method(state, owner, "_numpy", function, name, given, state.new_dict(named))
    is_ufunc = isinstance(function, np.ufunc)
    for each in operands:
        hook = "__array_ufunc__" if is_ufunc else "__array_function__"
        if is_special(each) and name not in CONVERSIONS:
            if is_ufunc and (method := state.special_method(each, hook)):
                return state.call(method, each, function, "__call__", *arguments, **keywords)
            if is_lookalike(each) or state.special_method(each, hook):
                state.wrong(f"`{name}` needs arrays", each)
    return with_plain_operands(state, function, given, named)


def method_call(
    state: ReaderState,
    method: Builtin,
    arguments: Sequence[Object],
    keywords: Mapping[str, Object],
) -> Object:
    """Call a method of a plain array for whose operands `has_special` holds."""
    name, operands = method.name.rpartition(":")[2], [*arguments, *keywords.values()]
    if name in _PROMOTING:
        return state.call(getattr(np, name), method.owner, *arguments, **keywords)
    if is_special(keywords.get("out")):  # whose plain array would be a copy
        if any(map(is_stand_in, operands)) or not state.host.can_run([method, *operands]):
            state.fail(f"`out` of `{name}` must be a plain array here; assign the result instead")
        return state.host.call(method, arguments, keywords)
    return with_plain_operands(state, method, arguments, keywords)


def with_plain_operands(
    state: ReaderState,
    function: Object,
    arguments: Sequence[Object],
    keywords: Mapping[str, Object],
) -> Object:
    given = [all_plain(state, each) for each in arguments]
    named = {key: all_plain(state, each) for key, each in keywords.items()}
    if has_special(state, [*given, *named.values()]):
        state.fail("this array holds neither real numbers nor bools; convert it with `.astype`")
    return state.call(function, *given, **named)


# These turn any object that has an array into a plain one.
CONVERSIONS = {"numpy.array", "numpy.asarray", "numpy.ascontiguousarray"}
# The result of these methods takes its dtype from their operands too.
_PROMOTING = ("clip", "dot")
