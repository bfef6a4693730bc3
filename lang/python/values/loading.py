"""Import the files of `library/`, which adds their models to the tables in `registry.py`.

Most programs need none of SciPy's models, and importing them all would slow every first call. So
`library/scipy/stats` is imported only when the reader meets something from `scipy.stats`, and so
on. Such a part may be one file or a folder. `library/complex_numbers` waits for a complex operand.
"""

from __future__ import annotations

import functools
import importlib
import importlib.util
import pkgutil
import re
from typing import Any

_LIBRARY = "chad.lang.python.library"
_DEFERRED = re.compile(r"scipy\.\w+|numpy\.(fft|linalg)\b|complex_numbers")

# The source of each file, which is kept at once since an upgrade could replace it before its use.
TEXTS: dict[str, str] = {}


def _load(name: str, with_deferred: bool) -> None:
    module: Any = importlib.import_module(name)
    TEXTS[name] = module.__loader__.get_source(name)
    for each in pkgutil.iter_modules(getattr(module, "__path__", ()), f"{name}."):
        if with_deferred or not _DEFERRED.fullmatch(each.name.removeprefix(f"{_LIBRARY}.")):
            _load(each.name, with_deferred)


def load_common() -> None:
    _load(_LIBRARY, with_deferred=False)


@functools.cache
def load_all() -> None:
    _load(_LIBRARY, with_deferred=True)


@functools.cache
def load_for(module: str) -> None:
    """Add the models for a real module, such as `scipy.stats._continuous_distns`."""
    if (part := _DEFERRED.match(module)) and importlib.util.find_spec(f"{_LIBRARY}.{part[0]}"):
        _load(f"{_LIBRARY}.{part[0]}", with_deferred=True)


def text_of(module: str) -> str | None:
    """Return the source of a file of `library/`, even if only another such file imported it."""
    if module not in TEXTS and module.startswith(f"{_LIBRARY}."):
        _load(module, with_deferred=False)
    return TEXTS.get(module)
