"""Tell what a call in CPython may change. A function that is not known here may change anything."""

from __future__ import annotations

import enum
import inspect
import itertools
import re
import sys
import warnings
from collections.abc import Mapping, Sequence
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from chad.lang.python.host.steps import Role
from chad.lang.python.values import classes, libraries

_PURE_MODULES = re.compile(
    r"(numpy|scipy|pandas|builtins|math|cmath|_?operator|_?statistics|fractions|_?decimal"
    r"|datetime|re|copy|inspect|string|_?collections|itertools|_?bisect|numbers|_?typing)\b"
)
_RANDOM_MODULES = re.compile(r"(numpy\.random|_?random|time|scipy\.stats\._qmc)\b")
_RANDOM_NAMES = re.compile(r"rvs|sample|resample|rand(om)?(_array)?|now|today|utcnow")
# The parts of those packages, and the names in them, that read or change something else.
_IMPURE_MODULES = re.compile(r".*(\.io|npyio|\.testing|ctypeslib|_config|\.plotting|_ode|_ivp)\b")
_IMPURE_NAMES = re.compile(
    r"(__i(add|sub|mul|truediv|floordiv|mod|pow|matmul|and|or|xor|lshift|rshift|concat)__)"
    r"|i(add|sub|mul|truediv|floordiv|mod|pow|matmul|and|or|xor|lshift|rshift|concat)"
    r"|(__)?(set|del)(attr|item)(__)?|(__)?next(__)?|send|throw|close|open|input|exec|eval"
    r"|append(left)?|extend(left)?|insert|remove|pop.*|clear|update|.*_update|discard|add|rotate"
    r"|reverse|sort|sort_indices|shuffle|fill|fill_diagonal|resize|partition|byteswap|move_to_end"
    r"|put.*|place|copyto|at|set.+|insort.*|subtract|eliminate_zeros|sum_duplicates|prune|step"
    r"|add_.+|(harden|soften|shrink|unshare)_mask|save.*|load.*|(from|to)file|dump|memmap|call"
    r"|to_(csv|json|excel|pickle|parquet|sql|hdf|feather)|plot|hist|info|breakpoint|help"
)
# Called as functions, and not as methods, these make a new object.
_PURE_AS_FUNCTIONS = {"append", "insert", "sort", "resize", "partition", "add", "subtract"}
_LOGGING = {"debug", "info", "warning", "error", "exception", "critical", "log"}
_IN_PLACE_OPTIONS = re.compile(r"out|output|inplace|overwrite.*|random_state|rng|seed")


def owner_of(function: Any) -> Any:
    """Return the object that a method is bound to, or None for a plain function."""
    owner = function.__self__ if isinstance(function, MethodType | BuiltinFunctionType) else None
    return None if isinstance(owner, ModuleType) else owner


def home_of(function: Any) -> str:
    """Return the module that a function, a method's class or a callable object comes from."""
    owner = getattr(function, "__objclass__", None) or owner_of(function)
    if isinstance(function, np.ufunc) or isinstance(owner, np.ufunc):
        return "numpy"
    if isinstance(function, BuiltinFunctionType) and function.__module__:  # as pybind11 makes them
        return function.__module__
    if owner is not None:
        return str((owner if isinstance(owner, type) else type(owner)).__module__)
    return str(getattr(function, "__module__", None) or type(function).__module__)


def is_generator_of_numbers(value: Any) -> bool:
    """Tell whether a value is a random generator of NumPy's or Python's, which can be copied."""
    return type(value).__name__ in ("Generator", "RandomState", "Random") and bool(
        _RANDOM_MODULES.match(type(value).__module__)
    )


def only_shows(function: Any) -> bool:
    """Tell whether a function prints, logs or warns, so that no number can come of its operands."""
    is_function = type(function) is FunctionType
    logs = is_function and function.__module__ == "logging" and function.__name__ in _LOGGING
    return function is print or function is warnings.warn or logs


def role_of(function: Any, operands: Sequence[Any], keywords: Mapping[str, Any]) -> Role:
    """Return the role of a call. The operands are the reader's values, or samples of them."""
    home, name = home_of(function), str(getattr(function, "__name__", ""))
    is_method = owner_of(function) is not None or "." in getattr(function, "__qualname__", "")
    options = [key for key, value in keywords.items() if value is not None and value is not False]
    if isinstance(function, enum.EnumType):
        return Role.PURE
    if "out" in options or (isinstance(function, np.ufunc) and len(operands) > function.nin):
        return Role.EFFECT
    if any(map(_IN_PLACE_OPTIONS.fullmatch, options)) and not _RANDOM_NAMES.fullmatch(name):
        return Role.EFFECT
    if _RANDOM_MODULES.match(home) or (_PURE_MODULES.match(home) and _RANDOM_NAMES.fullmatch(name)):
        return Role.EFFECT if name == "shuffle" else Role.DRAW
    if not _PURE_MODULES.match(home) or _IMPURE_MODULES.match(home):
        return Role.EFFECT
    if not _is_public(function, home, name, is_method):  # which may write its result to an operand
        return Role.EFFECT
    makes_new = name in _PURE_AS_FUNCTIONS and (not is_method or home.startswith("pandas"))
    if _IMPURE_NAMES.fullmatch(name) and (not makes_new or (name == "insert" and is_method)):
        is_text = isinstance(owner_of(function), str | bytes)
        is_pure = is_text or name in ("set_index", "set_axis") or name.endswith("1d")
        return Role.PURE if is_pure else Role.EFFECT
    return Role.EFFECT if _is_given_an_output(function, len(operands)) else Role.PURE


def _is_public(function: Any, home: str, name: str, is_method: bool) -> bool:
    if is_method or isinstance(function, np.ufunc | type):
        return name.startswith("__") or not name.startswith("_")
    if isinstance(classes.member(type(function), "__call__"), FunctionType):
        return True  # an object such as a spline
    packages = itertools.accumulate(home.lstrip("_").split("."), "{}.{}".format)
    public = (sys.modules.get(each) for each in packages if "._" not in each)
    return any(vars(each).get(name) is function for each in public if each) and name[:1] != "_"


def _is_given_an_output(function: Any, count: int) -> bool:
    """Tell whether one of the first `count` parameters is one that the function writes to."""
    try:
        names = list(inspect.signature(function).parameters)[:count] if count > 1 else []
    except (TypeError, ValueError):
        return False
    return any(map(_IN_PLACE_OPTIONS.fullmatch, names))


def can_act(value: Any) -> bool:
    """Tell whether a pure function could have an effect through this operand, as by calling it."""
    if isinstance(value, type):
        return False
    if any(hasattr(type(value), name) for name in ("__next__", "read", "__missing__")):
        return True
    if callable(value):
        return role_of(value, (), {}) is not Role.PURE
    # The methods of a user's class can do anything, but those of its own kind of array do not.
    return libraries.is_users(type(value)) and not hasattr(type(value), "__array__")
