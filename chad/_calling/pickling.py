"""What a compiled Python function must take along to be read in another process."""

from __future__ import annotations

import contextlib
import gc
import operator
import os
import sys
from types import FrameType, FunctionType, ModuleType
from typing import Any

from chad.lang.compiled import Compiled
from chad.lang.errors import CompileError
from chad.lang.python.capture import source


def texts_of(function: Any) -> list[tuple[str, str]]:
    """Return, with their names, the texts that the function needs and that are in no file.

    Those are notebook cells. Only the cells that define something it can reach are returned, since
    the others are the user's own business.
    """
    texts: set[tuple[str, str]] = set()
    seen, pending = dict[int, Any](), [function]
    while pending:
        if id(value := pending.pop()) in seen or isinstance(value, ModuleType | FrameType):
            continue
        seen[id(value)] = value
        if isinstance(value, FunctionType):
            pending += [value.__closure__, value.__defaults__, value.__kwdefaults__]
            if not os.path.isfile(value.__code__.co_filename):
                with contextlib.suppress(CompileError):  # which a call will report, if it matters
                    found = source.read(value, None)[1].source
                    texts.add((found.name, found.text))
            if value.__globals__.get("__name__") == "__main__":
                names = (name for code in source.codes_in(value.__code__) for name in code.co_names)
                pending += map(value.__globals__.get, names)
        elif isinstance(value, Compiled):  # its machine code is not sent, only its function
            pending.append(getattr(value, "_function", None))
        elif not isinstance(value, type) or value.__module__ == "__main__":
            pending += gc.get_referents(value)
    return sorted(texts)


def importable(function: Any) -> Any:
    """Return the function in a form that `pickle` can find by name.

    After `@chad.function`, the function's name belongs to the compiled one, which holds a twin.
    """
    if isinstance(function, FunctionType):
        with contextlib.suppress(KeyError, AttributeError):
            named = operator.attrgetter(function.__qualname__)(sys.modules[function.__module__])
            if named._function is function:
                return named._original
    return function


def renamed(function: FunctionType, qualified_name: str) -> FunctionType:
    """Return a function with the same code and variables, under another qualified name."""
    code, defaults = function.__code__, function.__defaults__
    twin = FunctionType(
        code, function.__globals__, function.__name__, defaults, function.__closure__
    )
    twin.__kwdefaults__, twin.__doc__ = function.__kwdefaults__, function.__doc__
    twin.__module__, twin.__qualname__ = function.__module__, qualified_name
    vars(twin).update(vars(function))
    return twin
