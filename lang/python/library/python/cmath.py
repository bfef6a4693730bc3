"""Models of `complex` and of the module `cmath`, which compute as NumPy does."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from chad.lang.python.library.stand_ins.complex import as_pythons, complex_of, is_complex, parts
from chad.lang.python.values.objects import Object
from chad.lang.python.values.registry import define, for_any, written
from chad.lang.python.values.state import ReaderState

_NOT_FINITE = "this result of `cmath` is not finite; use NumPy's function, which does not raise"


@written("builtins.complex")
def _complex(real: Any = 0.0, imag: Any = None) -> Any:
    if isinstance(real, str) or np.ndim(real):
        raise NotImplementedError("`complex` takes numbers here")
    a, b = [float(each) for each in parts(real)]
    if imag is None:
        return complex_of(a, b)
    c, d = [float(each) for each in parts(imag)]
    return complex_of(a - d if is_complex(imag) else a, c + b if is_complex(real) else c)


@for_any("numpy.complex128")
def _complex128(value: Any, /) -> Any:
    return np.asarray(value, np.complex128)


@for_any("numpy.complex64")
def _complex64(value: Any, /) -> Any:
    return np.asarray(value, np.complex64)


def _by_numpy(function: Any, z: Any) -> Any:
    return as_pythons(function(complex(z)), _NOT_FINITE)


def _call(function: Object, state: ReaderState, z: Object, /) -> Object:
    return state.call(_by_numpy, function, z)


for _name in [
    "exp",
    "log10",
    "sqrt",
    "sin",
    "cos",
    "tan",
    "sinh",
    "cosh",
    "tanh",
    "asin",
    "acos",
    "atan",
    "asinh",
    "acosh",
    "atanh",
]:
    define(f"cmath.{_name}", partial(_call, getattr(np, _name)))


@written("cmath.log")
def _log(z: Any, base: Any = None, /) -> Any:
    found = _by_numpy(np.log, z)
    return found if base is None else found / _by_numpy(np.log, base)


@written("cmath.phase")
def _phase(z: Any, /) -> Any:
    return math.atan2(complex(z).imag, complex(z).real)


@written("cmath.polar")
def _polar(z: Any, /) -> Any:
    return abs(complex(z)), _phase(z)


@written("cmath.rect")
def _rect(r: Any, phi: Any, /) -> Any:
    return as_pythons(complex(r * math.cos(phi), r * math.sin(phi)), _NOT_FINITE)
