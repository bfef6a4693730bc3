"""Tell who wrote a class, a function or a module: the user, a library, or chad itself.

`LIBRARIES` is the one list of the packages that the reader treats specially. A package that is
neither in that list nor in Python's standard library counts as the user's own code.
"""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from types import FunctionType, ModuleType

import numpy as np

from chad.lang.compiled import Compiled
from chad.lang.frozen import frozen


@frozen
class Library:
    """How the reader treats one top-level package."""

    # A function of the package that has no model can be read from its source.
    is_readable: bool = False
    # Nobody assigns to the attributes of its modules, so `np.pi` needs no guard.
    has_fixed_attributes: bool = False
    # A call whose arguments are all constants, such as `math.sqrt(2)`, is made while reading.
    folds_constants: bool = False
    # It is read only if it gets a differentiated value. Otherwise CPython runs it.
    is_run_first: bool = False
    # What to tell a user whose call of one of its functions is refused.
    advice: str = ""


LIBRARIES = {
    "builtins": Library(folds_constants=True),
    "math": Library(has_fixed_attributes=True, folds_constants=True),
    "functools": Library(is_readable=True, has_fixed_attributes=True),
    "operator": Library(is_readable=True, has_fixed_attributes=True),
    "random": Library(advice="draw standard numbers, and then shift and scale those"),
    "time": Library(),
    "numpy": Library(is_readable=True, has_fixed_attributes=True, is_run_first=True),
    "scipy": Library(is_readable=True, has_fixed_attributes=True, is_run_first=True),
    "pandas": Library(),
    "jax": Library(advice="use NumPy here, and `chad.to_jax` outside"),
    "torch": Library(advice="use NumPy here, and `chad.to_torch` outside"),
    "chad": Library(is_readable=True, has_fixed_attributes=True),
}
_UNLISTED = Library(is_readable=True)


def library_of(dotted_name: str) -> Library:
    """Return how the reader treats the package that a name such as `numpy.linalg` starts with."""
    return LIBRARIES.get(dotted_name.partition(".")[0], _UNLISTED)


def package_of(thing: object) -> str:
    """Return the top-level package of a class or a function."""
    return str(getattr(thing, "__module__", None) or "").partition(".")[0]


def is_users(thing: object) -> bool:
    """Tell whether a class or a function comes from neither Python, a listed library nor chad."""
    return is_users_package(package_of(thing))


def is_users_package(dotted_name: str) -> bool:
    package = dotted_name.partition(".")[0]
    return package not in LIBRARIES and package not in sys.stdlib_module_names


def has_readable_methods(kind: type) -> bool:
    """Tell whether the reader follows a class's methods, as it does for `np.poly1d`."""
    if is_users(kind):
        return True
    if (package := package_of(kind)) not in LIBRARIES:  # such as `collections.UserDict`
        return issubclass(kind, Mapping | Sequence) and not issubclass(
            kind, dict | list | tuple | str
        )
    is_array = issubclass(kind, np.ndarray | np.generic | np.dtype)
    return LIBRARIES[package].is_run_first and not is_array


def is_ours(value: object) -> bool:
    """Tell whether a value is a part of chad. A function that chad has compiled is not."""
    if isinstance(value, ModuleType):
        return value.__name__.partition(".")[0] == "chad"
    owner = value if isinstance(value, type | FunctionType) else type(value)
    return package_of(owner) == "chad" and not isinstance(value, Compiled)


def is_written_model(function: FunctionType) -> bool:
    """Tell whether a function is part of chad's model of a library.

    See Note [Written functions].
    """
    return str(function.__module__).startswith("chad.lang.")


def can_read(function: FunctionType) -> bool:
    """Tell whether the reader may compile a function from its source."""
    # `functools.wraps` can give a function another one's `__module__`, but not its globals.
    return library_of(str(function.__globals__.get("__name__"))).is_readable


def has_fixed_attributes(module: ModuleType) -> bool:
    """Tell whether the attributes of a module can be read without a guard."""
    return library_of(module.__name__).has_fixed_attributes


def advice_for(module_name: str) -> str:
    """Return what to do in place of calling a function of this module, or "" if there is no advice.

    Every part of the name counts, so `numpy.random` gets the advice for `random`.
    """
    parts = module_name.split(".")
    advice = (each.advice for name, each in LIBRARIES.items() if name in parts)
    return next(filter(None, advice), "")
