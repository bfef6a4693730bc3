"""Carry arrays between compiled JAX code and our own back ends, without changing a number.

Note [Halves]
Unless 64-bit types are switched on, JAX cuts every array to 32 bits. It does so also in a callback
from code that was traced under `jax.enable_x64`, since that setting belongs to one thread and XLA
may call back on another. So a 64-bit array travels as its halves: an array of uint32 with one more
axis, of length 2. That extra axis is how it is recognised.
"""

from __future__ import annotations

import ctypes
import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np

_ENVIRONMENT_BYTES = 64  # C's `fenv_t` takes at most 32


def halves(array: Any) -> Any:
    """Split each element of a 64-bit NumPy array in two, with no copy. See Note [Halves]."""
    return np.ascontiguousarray(array).view(np.uint32).reshape(*array.shape, 2)


def joined(array: Any, dtype: Any) -> Any:
    """Make a NumPy array of this 64-bit type from its halves."""
    return np.ascontiguousarray(array).view(dtype)[..., 0]


def call_back(function: Callable[..., list[Any]], wanted: Sequence[Any], *leaves: Any) -> list[Any]:
    """Call a function of NumPy arrays from JAX code. `wanted` has the types of its results."""
    mode, may_be_cut = _float_mode(), not jax.enable_x64.get_global()

    def is_split(array: Any) -> bool:
        return bool(may_be_cut and array.dtype.itemsize == 8)

    split_types = [each.dtype if is_split(each) else None for each in leaves]

    def on_host(*given: Any) -> list[Any]:
        arrays = [
            np.asarray(each) if dtype is None else joined(each, dtype)
            for each, dtype in zip(given, split_types, strict=True)
        ]
        with _in_float_mode(mode):  # XLA's threads flush subnormal numbers to zero
            results = function(*arrays)
        return [halves(each) if is_split(each) else each for each in results]

    recast = jax.lax.bitcast_convert_type
    sent = [recast(each, np.uint32) if is_split(each) else each for each in leaves]
    types = [
        jax.ShapeDtypeStruct((*each.shape, 2), np.uint32) if is_split(each) else each
        for each in wanted
    ]
    found = jax.pure_callback(on_host, types, *sent)
    return [recast(a, b.dtype) if is_split(b) else a for a, b in zip(found, wanted, strict=True)]


@functools.cache
def _c_library() -> ctypes.CDLL:
    """Open the library that has `fegetenv`. Python itself is linked with it."""
    return ctypes.PyDLL("ucrtbase" if sys.platform == "win32" else None)


def _float_mode() -> Any:
    """Read how this thread rounds, and whether it flushes subnormal numbers to zero."""
    _c_library().fegetenv(mode := ctypes.create_string_buffer(_ENVIRONMENT_BYTES))
    return mode


@contextmanager
def _in_float_mode(mode: Any) -> Iterator[None]:
    own = _float_mode()
    _c_library().fesetenv(mode)
    try:
        yield
    finally:
        _c_library().fesetenv(own)
