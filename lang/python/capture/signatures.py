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


def ingredients(function: Any) -> Iterator[Any]:
    """Yield the objects that `binding` depends on, any of which a program can replace."""
    if type(function) is FunctionType:
        yield from (function.__code__, function.__defaults__)
        yield from (function.__kwdefaults__ or {}).values()
    elif type(function) is partial:
        yield from (*function.keywords, *function.keywords.values())
        yield from ingredients(function.func)
    elif method := _method(function):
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
