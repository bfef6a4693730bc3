"""The parameters of a live function, as Python binds them.

`inspect.signature` follows `functools.wraps` to the inner function, but Python calls the wrapper,
whose parameters and defaults may differ. Only a wrapper that takes `*args` has no names of its own,
so users may name its arguments as the inner function does.
"""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Iterator
from functools import partial
from types import FunctionType, MethodType
from typing import Any

from chad.lang.compiled import Compiled
from chad.lang.python.values import lookups
from chad.lang.python.values.classes import MISSING, member
from chad.lang.python.values.lookups import Lookup

_ANY_ARGUMENTS = inspect.signature(lambda *x, **named: None)


def binding(function: Any) -> inspect.Signature:
    """Return the signature that a call is bound to."""
    return _signature(_stripped(function, borrows=False))


def naming(function: Any) -> inspect.Signature:
    """Return the signature by which users name the arguments, as in `wrt="x"`."""
    return _signature(_stripped(function, borrows=True))


def spelled(signature: inspect.Signature) -> list[str]:
    """Return the parameters as a `def` spells them, with a `*` after the positional ones."""
    own = signature.parameters.values()
    positional = [each.name for each in own if each.kind < each.VAR_POSITIONAL]
    variadic = "".join(each.name for each in own if each.kind is each.VAR_POSITIONAL)
    named = [each.name for each in own if each.kind is each.KEYWORD_ONLY]
    return [*positional, f"*{variadic}", *named]


def accepts(signature: inspect.Signature, count: int, keywords: Iterable[str]) -> bool:
    """Tell whether a call fits. If not, a wrapper adds or drops arguments, and names mislead."""
    try:
        signature.bind(*range(count), **dict.fromkeys(keywords))
    except TypeError:
        return False
    return True


def ingredients(function: Any) -> Iterator[Lookup]:
    """Yield look-ups of the objects that `binding` depends on, which a program can replace."""

    def entries(named: dict[str, Any]) -> Iterator[Lookup]:
        yield Lookup(len, named)
        yield from (Lookup(lookups.entry, named, name, MISSING) for name in named)

    if type(function) is FunctionType:
        for name in ("__code__", "__defaults__", "__kwdefaults__"):
            yield Lookup(getattr, function, name, MISSING)
        yield from entries(function.__kwdefaults__) if function.__kwdefaults__ else ()
    elif type(function) is partial:
        yield from entries(function.keywords)
        yield from ingredients(function.func)
    elif method := _method(function):
        if method is not function:
            yield Lookup(member, type(function), "__call__")
        yield from ingredients(method.__func__)


def _method(function: Any) -> MethodType | None:
    """Return a bound method as it is, and for a user's callable object its `__call__`."""
    if isinstance(function, MethodType):
        return function
    call = type(function).__call__
    is_ours = isinstance(function, Compiled)
    return MethodType(call, function) if type(call) is FunctionType and not is_ours else None


def _stripped(function: Any, borrows: bool) -> Any:
    """Return a stand-in without the attributes that would make `inspect` look elsewhere."""
    if type(function) is partial:
        return partial(_stripped(function.func, borrows), *function.args, **function.keywords)
    if type(function) is FunctionType:
        code, inner = function.__code__, getattr(function, "__wrapped__", None)
        if borrows and inner and code.co_flags & inspect.CO_VARARGS:
            return _stripped(inner, borrows)
        twin = FunctionType(code, {}, None, function.__defaults__, function.__closure__)
        twin.__kwdefaults__ = function.__kwdefaults__
        return twin
    if not (method := _method(function)):
        return function
    if borrows and method is not function and hasattr(function, "__wrapped__"):
        if method.__code__.co_flags & inspect.CO_VARARGS:  # a class that is used as a decorator
            return _stripped(function.__wrapped__, borrows)
    return MethodType(_stripped(method.__func__, borrows), method.__self__)


def _signature(function: Any) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):
        return _ANY_ARGUMENTS
