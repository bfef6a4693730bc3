"""Make a `Function` of whatever users give to the API, with the options that they ask for."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from chad._calling.function import Function
from chad._calling.options import Options, Running, RunOptions, check_names, setting_of
from chad.lang.compiling import COLLECTION_THRESHOLD


def as_function(f: Callable[..., Any], options: Running | None = None) -> Function:
    """Return `f` as a `Function`. One that is compiled already keeps the options not given."""
    if isinstance(f, Function):
        return f if options is None else f._with_options(options)
    # A program that only uses .ad never needs the Python front end, which is slow to import.
    with COLLECTION_THRESHOLD:
        from chad._calling.python_function import PythonFunction

    return PythonFunction(f, (), RunOptions().changed(options or {}))


def configured(f: Callable[..., Any], options: Options) -> Function:
    """Return `f` as a `Function`, with the options of a derivative that is to be taken of it."""
    check_names(options, Options)
    running: Any = {name: each for name, each in options.items() if name in Running.__annotations__}
    function, setting = as_function(f, running or None), setting_of(options)
    return function._with_setting(setting) if options.keys() & {"accum", "checkpoint"} else function
