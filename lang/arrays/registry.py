"""The table of the language's built-in functions, and the ways to add one to it."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from chad.lang.arrays.notation import computed
from chad.lang.arrays.values import Context, Function, Value

BUILTINS: dict[str, Value] = {}
HELPERS: dict[str, Value] = {}  # the functions that only the prelude may call


def define(
    name: str,
    implementation: Callable[..., Value],
    table: dict[str, Value] = BUILTINS,
    is_elementwise: bool = False,
) -> None:
    """Add a Python function to a table of built-in functions.

    Its first parameter is the context. The others are its parameters in the language. An
    elementwise one takes and gives `Pending` arrays.
    """

    signature = functools.cache(functools.partial(inspect.signature, implementation))

    def call(context: Context, arguments: list[Value], keywords: dict[str, Value]) -> Value:
        try:
            signature().bind(context, *arguments, **keywords)
        except TypeError as fault:
            context.fail(f"wrong arguments for `{name}`: {fault}")
        return implementation(context, *arguments, **keywords)

    def call_now(context: Context, arguments: list[Value], keywords: dict[str, Value]) -> Value:
        return computed(context, call(context, arguments, keywords))

    table[name] = Function(name, call_now, waiting=call) if is_elementwise else Function(name, call)


def builtin(implementation: Callable[..., Value]) -> Any:
    """Define a built-in function under the decorated function's name, without its underscore."""
    define(implementation.__name__.strip("_"), implementation)
    return implementation
