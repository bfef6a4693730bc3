"""The ways in which a record tells a back end how to compute its operation.

A spelling is plain data, so that a record can name JAX or native code without importing it.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

from chad.lang.frozen import frozen


@frozen
class Own:
    """A routine that the back end itself has under this name.

    For JAX, those of primitives are in `interp/jax/maths.py`, and the others in `matrices.py`.
    """

    name: str


@frozen
class Formula:
    """A formula in simpler primitives, which is put in after differentiating.

    The function is `(call, *operands)`, where `call(name, *operands)` applies a primitive. Only the
    formula's value matters, and it must be as exact as the library's function.
    """

    function: Callable[..., Any]


# For the jax back end


@frozen
class Jax:
    """A function of JAX, by its path inside `jax`, such as "scipy.special.erf"."""

    path: str
    in_f64: bool = False  # compute in f64 and round the result, since f32 would lose digits


@frozen
class WithJax:
    """A Python function that takes the module `jax` and then the operands."""

    function: Callable[..., Any]
    in_f64: bool = False


@frozen
class OnHost:
    """A callback to the record's `evaluate`, for a function that JAX lacks or has less exactly."""

    # It takes `jax` and the operands in f64, and returns a result and where that is exact. If that
    # is everywhere, the callback is skipped.
    unless: Callable[..., tuple[Any, Any]] | None = None


# For the native back end


@frozen
class Vector:
    """A vector routine of our own, by its name in `interp/native/codegen/maths.py`."""

    name: str


@frozen
class CLibrary:
    """A function of the C library. Native code calls it on one lane at a time."""

    name: str
    keeps: float | None = None  # an operand that is its own result in SciPy, but not in C


@frozen
class CythonSpecial:
    """A function of doubles in `scipy.special.cython_special`, called on one lane at a time."""

    name: str


@frozen
class UfuncLoop:
    """The inner loop of a ufunc of `scipy.special`, called on one lane at a time.

    `types` chooses the loop, as in "ld->d". A float is truncated for an "l", and a complex "D" is
    two floats. `result` says which of the floats that the loop gives is wanted.
    """

    name: str
    types: str
    result: int = 0

    @property
    def ufunc(self) -> Any:
        return scipy_function(self.name)


def scipy_function(name: str) -> Any:
    """Return a function of `scipy.special`, which is slow to import and seldom needed."""
    home = "scipy.special._ufuncs" if name.startswith("_") else "scipy.special"
    return getattr(importlib.import_module(home), name)


@frozen
class NumpyFourier:
    """One of NumPy's transforms, by its name in `numpy.fft`, along one axis or two."""

    name: str
    axes: int = 1


@frozen
class Written:
    """A function in `interp/native/passes/routines/`, which is inlined where it is used."""

    file: str
    name: str
