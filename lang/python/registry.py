"""The tables of what can be called. The manual's list is printed from them."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from chad.lang.python.objects import Builtin, Object
from chad.lang.python.run import Run

Implementation = Callable[..., Object]
_Implementation = TypeVar("_Implementation", bound=Implementation)

# By dotted name. A plain function is read as a user's would be.
FUNCTIONS: dict[str, Object] = {}
METHODS: dict[tuple[type, str], Object] = {}
PROPERTIES: dict[str, Callable[[Run, Object], Object]] = {}


def checked(name: str, implementation: Implementation) -> Builtin:
    """Its signature, after the `Run`, is all that a call may give."""
    signature = inspect.signature(implementation)

    def call(run: Run, /, *arguments: Object, **keywords: Object) -> Object:
        try:
            signature.bind(run, *arguments, **keywords)
        except TypeError as fault:
            run.fail(f"this call of `{name}` is not supported: {fault}")
        return implementation(run, *arguments, **keywords)

    return Builtin(name, call)


def _enter(name: str, function: Object) -> None:
    if ":" in name:
        kind, _, method = name.partition(":")
        METHODS[{"list": list, "dict": dict, "array": np.ndarray}[kind], method] = function
    else:
        FUNCTIONS[name] = function


def define(names: str, implementation: Implementation) -> None:
    """Each name is like `numpy.sum`, or `array:sum` for a method."""
    for name in names.split():
        _enter(name, checked(name.rpartition(":")[2], implementation))


def builtin(names: str) -> Callable[[_Implementation], _Implementation]:
    def register(implementation: _Implementation) -> _Implementation:
        define(names, implementation)
        return implementation

    return register


def written(names: str) -> Callable[[_Implementation], _Implementation]:
    """For a function that is written in the subset itself."""

    def register(function: _Implementation) -> _Implementation:
        for name in names.split():
            _enter(name, function)
        return function

    return register
