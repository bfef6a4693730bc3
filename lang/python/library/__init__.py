"""The models of the library functions that a Python function may call, and how one is found.

A model is chad's own version of a function such as `np.sum`. The folders `python/`, `numpy/` and
`scipy/` hold the models, in files named after the modules that they model. The files beside those
folders hold what the models share. A call is matched with its model by the identity of the real
function, so any import name works.

Note [Written functions]
There are two ways to write a model:

- A `@written` model is ordinary NumPy code, in the subset of Python that chad compiles. The reader
  compiles it from its source, as it does a user's function, and CPython never runs it.
- A `@builtin` model runs while the user's function is read. It gets the `ReaderState` and the
  symbolic arguments, and emits IR.

Prefer `@written`: it needs no knowledge of the compiler, and its derivative follows from its code.
In a written model, raise the exception that the real function raises for bad input, and raise
`NotImplementedError` to refuse a call that the real function accepts.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import sys
from collections.abc import Mapping, Sequence
from types import BuiltinFunctionType, FunctionType
from typing import Any, cast

import numpy as np

from chad.lang.compiled import Compiled
from chad.lang.python.library import custom_rules
from chad.lang.python.library.python.functools import dispatched
from chad.lang.python.library.python.objects import OF_OBJECT
from chad.lang.python.library.python.operator import remade
from chad.lang.python.values import classes, instance_attributes, libraries, lists, loading
from chad.lang.python.values.objects import Builtin, Object
from chad.lang.python.values.registry import FUNCTIONS, METHODS, PROPERTIES, REPLACEMENTS
from chad.lang.python.values.state import ReaderState

loading.load_common()


@functools.lru_cache(1)
def _homes(count: int) -> frozenset[str]:
    """Return the modules of the real functions. `count` is only the key of the cache."""
    return frozenset(name.rpartition(".")[0] for name in FUNCTIONS)


@functools.lru_cache(1)
def _names(count: int, absent: frozenset[str]) -> dict[int, tuple[str, Object]]:
    """Map the id of each real function to its name in the table, and to the function itself.

    Holding the function keeps its id from being reused. The arguments are only the key of the
    cache: the map is built again when there are more models, or the user imports another module.
    """
    found = {}
    for name in FUNCTIONS:
        home, _, own = name.rpartition(".")
        if function := getattr(sys.modules.get(home), own, None):
            found[id(function)] = (name, function)
    return found


def name_of(function: Object) -> str:
    """Return the name of a real function in the table, such as `numpy.sum`, or else ""."""
    owner = function.__self__ if isinstance(function, BuiltinFunctionType) else None
    if isinstance(owner, np.ufunc):
        return f"numpy.ufunc.{getattr(function, '__name__', '')}" if name_of(owner) else ""
    if owner is itertools.chain:  # each look-up of its method makes a new one
        return f"itertools.chain.{getattr(function, '__name__', '')}"
    if isinstance(function, np.ufunc):  # which may not say where it is from
        loading.load_for("numpy" if hasattr(np, function.__name__) else "scipy.special")
    else:
        loading.load_for(str(getattr(function, "__module__", "")))
    absent = frozenset(each for each in _homes(len(FUNCTIONS)) if each not in sys.modules)
    return _names(len(FUNCTIONS), absent).get(id(function), ("",))[0]


def numpy_name(state: ReaderState, function: Object) -> str:
    """Return the name of a function or a method that follows NumPy's rules for types, else ""."""
    if isinstance(function, Builtin):
        is_numpy = lists.is_number(function.owner) or state.type_of(function.owner) is np.ndarray
        return function.name if is_numpy else ""
    name = name_of(function)
    return name if name.startswith("numpy.") or name == "builtins.abs" else ""


def follows_python(function: FunctionType) -> bool:
    """Tell whether floats follow Python's rules inside a function, so that `1 / 0.0` raises.

    That holds in the user's functions and in the models of Python's own, but not in those of NumPy.
    """
    is_pythons_own = str(function.__module__).startswith(f"{__name__}.python.")
    return is_pythons_own or not libraries.is_written_model(function)


def is_sum(function: Object) -> bool:
    """Tell whether a function is `np.sum` or `np.mean`, which may add their terms in any order."""
    return name_of(function) in ("numpy.sum", "numpy.mean")


def find(
    state: ReaderState,
    function: Object,
    arguments: Sequence[Object],
    keywords: Mapping[str, Object],
) -> Object:
    """Return what the reader should call in place of `function`: its model, or else itself.

    A call such as `math.sqrt(2)`, whose arguments are all constants, is made here in CPython.
    """
    if isinstance(function, Compiled):
        return find(state, function._when_read(), arguments, keywords)
    if ruled := custom_rules.model_of(function):
        return ruled
    if inner := remade(state, function) or dispatched(state, function, arguments):
        return find(state, inner, arguments, keywords)
    name = name_of(function)
    constants = all(
        type(each) in (int, float, bool, str) for each in (*arguments, *keywords.values())
    )
    if constants and libraries.library_of(name or libraries.package_of(function)).folds_constants:
        if callable(function) and (name or function.__module__ == "math"):
            with contextlib.suppress(ArithmeticError, TypeError, ValueError):
                if type(value := function(*arguments, **keywords)) in (int, float, bool):
                    return Builtin(name, lambda *_, **__: value)
    if name.startswith("numpy.ufunc.") and name in FUNCTIONS:
        return instance_attributes.bound(name, FUNCTIONS[name], cast(Any, function).__self__)
    if model := FUNCTIONS.get(name) or REPLACEMENTS.get(id(function)):
        return model
    if model := REPLACEMENTS.get(id(classes.member(type(function), "__call__"))):
        return instance_attributes.bound("__call__", model, function)
    return OF_OBJECT.get(id(function), function)


def manual() -> str:
    """Return the rows of the table of supported names in docs/python-subset.md."""
    loading.load_all()
    rows: dict[str, set[str]] = {}
    for name in FUNCTIONS:
        home, _, own = name.rpartition(".")
        rows.setdefault(f"`{home}`", set()).add(own)
    for kind, name in (*METHODS, *((np.ndarray, each) for each in PROPERTIES)):
        rows.setdefault(f"Of `{kind.__name__}`", set()).add(f".{name}")
    return "".join(
        f"| {home} | `{' '.join(sorted(own))}` |\n"
        for home, own in sorted(rows.items(), reverse=True)
    )
