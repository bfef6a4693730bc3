"""Find what stands for a library's function, by identity, so that any import name will do.

Note [Written functions]
A `@builtin` is called while a program is read, and emits IR. A `@written` function is in the subset
itself: it is read as a user's would be, and never called. Prefer that, since it needs no knowledge
of the compiler, and its derivative follows from its code.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import pkgutil
import re
import sys
from collections.abc import Mapping, Sequence

import numpy as np

from chad.lang.python.values import libraries, lists
from chad.lang.python.values.objects import Builtin, Object
from chad.lang.python.values.registry import FUNCTIONS, METHODS, PROPERTIES
from chad.lang.python.values.state import ReaderState

# Importing a module of this folder adds its models to the tables.
for _module in pkgutil.walk_packages(__path__, f"{__name__}."):
    importlib.import_module(_module.name)

# The user may import these later, as most do `scipy.special`. chad does not import them itself.
_NOT_YET_IMPORTED = {name.rpartition(".")[0] for name in FUNCTIONS} - sys.modules.keys()


@functools.cache
def _names(imported: frozenset[str]) -> dict[int, tuple[str, Object]]:
    """With each function, so that its id stays its own."""
    found = {}
    for name in FUNCTIONS:
        home, _, own = name.rpartition(".")
        if function := getattr(sys.modules.get(home), own, None):
            found[id(function)] = (name, function)
    return found


def name_of(function: Object) -> str:
    if isinstance(owner := getattr(function, "__self__", None), np.ufunc):
        return f"numpy.{owner.__name__}.{function.__name__}"
    imported = frozenset(sys.modules.keys() & _NOT_YET_IMPORTED)
    return _names(imported).get(id(function), ("",))[0]


def numpy_name(state: ReaderState, function: Object) -> str:
    """Return the name of a function or a method that follows NumPy's rules for types, else ""."""
    if isinstance(function, Builtin):
        is_numpy = lists.is_number(function.owner) or state.type_of(function.owner) is np.ndarray
        return function.name if is_numpy else ""
    name = name_of(function)
    return name if name.startswith("numpy.") or name == "builtins.abs" else ""


def follows_python(function: Object) -> bool:
    """Tell whether a function is the user's, or stands for one of Python's own."""
    is_pythons_own = str(function.__module__).startswith(f"{__name__}.python.")
    return is_pythons_own or not libraries.is_written_model(function)


def converts(function: Object) -> bool:
    """Tell whether a function takes any object for the array that it can give."""
    return name_of(function) in ("numpy.array", "numpy.asarray", "numpy.ascontiguousarray")


def is_sum(function: Object) -> bool:
    return name_of(function) in ("numpy.sum", "numpy.mean")


def find(
    state: ReaderState,
    function: Object,
    arguments: Sequence[Object],
    keywords: Mapping[str, Object],
) -> Object:
    if hasattr(type(function), "_when_read"):  # one of our own compiled functions
        return find(state, function._when_read(), arguments, keywords)
    name = name_of(function)
    constants = all(
        type(each) in (int, float, bool, str) for each in (*arguments, *keywords.values())
    )
    if constants and libraries.library_of(name or libraries.package_of(function)).folds_constants:
        if name or function.__module__ == "math":
            with contextlib.suppress(ArithmeticError, TypeError, ValueError):
                if type(value := function(*arguments, **keywords)) in (int, float, bool):
                    return Builtin(name, lambda *_, **__: value)
    return FUNCTIONS.get(name, function)


def refusal(function: Object) -> str:
    name = str(getattr(function, "__name__", type(function).__name__))
    owner = getattr(function, "__self__", None)
    home = str(getattr(function, "__module__", None) or type(owner or function).__module__)
    advice = "return what you want to see" if name == "print" else libraries.advice_for(home)
    if advice:
        return f"`{name}` is not supported; {advice}"
    return f"`{name}` is not supported; write it with loops, or with the functions in the manual"


def manual() -> str:
    """The list in docs/python-subset.md."""
    rows: dict[str, set[str]] = {}
    for name in FUNCTIONS:
        home, _, own = re.sub(r"(?<!numpy)\.(at|outer)$", r" \1", name).rpartition(".")
        rows.setdefault(f"`{home}`", set()).add(own.replace(" ", "."))
    for kind, name in (*METHODS, *((np.ndarray, each) for each in PROPERTIES)):
        rows.setdefault(f"Of `{kind.__name__}`", set()).add(f".{name}")
    return "".join(
        f"| {home} | `{' '.join(sorted(own))}` |\n"
        for home, own in sorted(rows.items(), reverse=True)
    )
