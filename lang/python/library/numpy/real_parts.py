"""Models of NumPy's functions about complex numbers, for the real numbers that they also take."""

from __future__ import annotations

from typing import Any

import numpy as np

from chad.lang.python.library import arrays, intrinsics
from chad.lang.python.values import lists
from chad.lang.python.values.objects import Object
from chad.lang.python.values.registry import PROPERTIES, builtin, written
from chad.lang.python.values.state import ReaderState


@written("numpy.real array:conj array:conjugate")
def _real(x: Any, /) -> Any:
    return int(x) if isinstance(x, bool) else intrinsics.listless(x)


@builtin("numpy.imag")
def _imag(state: ReaderState, x: Object, /) -> Object:
    if lists.is_number(x) and (found := state.numeric(x)).weak:
        return 0.0 if found.atom.dtype.is_float else 0
    zeros = state.call(np.zeros_like, x)
    return state.call(intrinsics.read_only, zeros) if arrays.is_array(zeros) else zeros


PROPERTIES.update(real=lambda state, a: state.call(_real, a), imag=_imag)


@written("numpy.real_if_close")
def _real_if_close(a: Any, tol: Any = 100) -> Any:
    return np.asarray(a)


@written("numpy.isreal")
def _isreal(x: Any) -> Any:
    return np.imag(x) == 0


@written("numpy.iscomplex")
def _iscomplex(x: Any) -> Any:
    return np.zeros(np.shape(x), bool)


@written("numpy.iscomplexobj")
def _iscomplexobj(x: Any) -> Any:
    return np.asarray(x).dtype.kind == "c"


@written("numpy.isrealobj")
def _isrealobj(x: Any) -> Any:
    return not np.iscomplexobj(x)
