"""Models of `functools`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from functools import partial, singledispatch
from types import FunctionType
from typing import Any

from chad.lang.python.library.python.builtins import ABSENT
from chad.lang.python.values.lookups import Lookup
from chad.lang.python.values.objects import Builtin, Deferred, Object
from chad.lang.python.values.registry import builtin
from chad.lang.python.values.scopes import Closure
from chad.lang.python.values.state import ReaderState


@builtin("functools.reduce")
def _call_reduce(
    state: ReaderState, function: Object, items: Object, /, *initial: Object, **named: Object
) -> Object:
    if named and sys.version_info < (3, 14):
        state.dead_end("`reduce` takes no arguments by name before Python 3.14", TypeError)
    return state.call(_reduce, function, items, *initial, **named)


def _reduce(function: Any, items: Any, /, initial: Any = ABSENT) -> Any:
    if initial is ABSENT:
        if not (items := list(items)):
            raise TypeError("`reduce` of nothing; give it an initial value")
        initial, items = items[0], items[1:]
    total = initial
    for item in items:
        total = function(total, item)
    return total


@builtin("functools.partial")
def _partial(state: ReaderState, function: Object, /, *first: Object, **named: Object) -> Object:
    return Builtin(
        "partial",
        lambda state, /, *rest, **more: state.call(function, *first, *rest, **{**named, **more}),
        stands_for=Deferred(partial, (function, *first), tuple(named.items())),
    )


@builtin("functools.update_wrapper")
def _update_wrapper(state: ReaderState, wrapper: Object, wrapped: Object) -> Object:
    """Return the wrapper as it is. Compiled code cannot read the names that this would copy."""
    if not isinstance(wrapper, Closure | Builtin):
        state.fail("only a function that is defined here can be made a wrapper; do that outside")
    return wrapper


@builtin("functools.wraps")
def _wraps(state: ReaderState, wrapped: Object) -> Object:
    return Builtin("wraps", partial(_update_wrapper, wrapped=wrapped))


def dispatched(state: ReaderState, function: Object, arguments: Sequence[Object]) -> Object:
    """Return the version of a `singledispatch` function for a call, or None for other values."""
    code = function.__code__ if isinstance(function, FunctionType) else None
    if not (code and code.co_name == "wrapper" and code in singledispatch.__code__.co_consts):
        return None
    if not arguments:
        state.dead_end("a `singledispatch` function needs an argument by position", TypeError)
    kind = state.call(type, arguments[0])
    return state.outside.guarded("dispatch", Lookup(_version_for, function, kind))


def _version_for(function: Any, kind: type) -> Any:
    return function.dispatch(kind)
