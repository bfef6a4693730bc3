"""Name a live function in a message, as its users would write it."""

from __future__ import annotations

import itertools
import sys
from typing import Any

import numpy as np

from chad.lang.python.host import effects


def title_of(function: Any) -> str:
    """Return the full name of a function, such as `numpy.linalg.eigh`."""
    name = getattr(function, "__qualname__", None) or getattr(function, "__name__", None)
    if "pybind11" in str(name):  # its functions are all methods of one hidden class
        name = function.__name__
    if not isinstance(name, str):
        name, function = type(function).__qualname__, type(function)
    home = effects.home_of(function)
    if (
        isinstance(function, np.ufunc)
        and getattr(sys.modules.get("scipy.special"), name, None) is function
    ):
        home = "numpy" if hasattr(np, name) else "scipy.special"
    return name if home in ("builtins", "__main__") else f"{public_name(home)}.{name}"


def public_name(module: str) -> str:
    """Return a module's name without its private parts, as `scipy.optimize._optimize` has."""
    first, *rest = module.split(".")
    parts = [first if first == "__main__" else first.lstrip("_")]
    return ".".join([*parts, *itertools.takewhile(lambda each: not each.startswith("_"), rest)])
