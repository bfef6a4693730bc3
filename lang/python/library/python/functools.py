"""Models of `functools`."""

from __future__ import annotations

import functools
import sys
from typing import Any

from chad.lang.python.library.python.builtins import ABSENT
from chad.lang.python.values.objects import Builtin, Deferred, Object
from chad.lang.python.values.registry import builtin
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
        stands_for=Deferred(functools.partial, (function, *first), tuple(named.items())),
    )
