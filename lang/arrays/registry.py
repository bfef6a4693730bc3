"""The table of built-in functions, and how a Python function gets into it."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from chad.lang.arrays.values import Context, Function, Value

BUILTINS: dict[str, Value] = {}
HELPERS: dict[str, Value] = {}  # which only the prelude sees


def define(
    name: str, implementation: Callable[..., Value], table: dict[str, Value] = BUILTINS
) -> None:
    """The Python signature, after the context, is the signature in the language."""

    def call(context: Context, arguments: list[Value], keywords: dict[str, Value]) -> Value:
        try:
            inspect.signature(implementation).bind(context, *arguments, **keywords)
        except TypeError as fault:
            context.fail(f"wrong arguments for `{name}`: {fault}")
        return implementation(context, *arguments, **keywords)

    table[name] = Function(name, call)


def builtin(implementation: Callable[..., Value]) -> Any:
    define(implementation.__name__.strip("_"), implementation)
    return implementation
