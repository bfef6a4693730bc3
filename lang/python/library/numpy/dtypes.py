"""Models of `.astype`, `np.finfo` and the scalar types, such as `np.float32(x)`."""

from __future__ import annotations

from functools import partial

import numpy as np

from chad.lang.python.library.arrays import copied
from chad.lang.python.library.numpy.creation import asarray
from chad.lang.python.values.objects import Object
from chad.lang.python.values.registry import builtin, define
from chad.lang.python.values.state import ReaderState


@builtin("array:astype")
def _astype(state: ReaderState, a: Object, /, dtype: Object, *, copy: Object = True) -> Object:
    convert = copied if copy is not None and state.known(copy, "`copy`") else asarray
    return convert(state, a, float if dtype is None else dtype)


def _as_scalar_type(dtype: str, state: ReaderState, value: Object, /) -> Object:
    return asarray(state, value, dtype)


@builtin("numpy.finfo")
def _finfo(state: ReaderState, dtype: Object, /) -> Object:
    if dtype not in (float, np.float64, np.float32):
        state.fail("`finfo` takes float64 or float32")
    return state.outside.fixed("finfo", np.finfo, dtype)


for _name in ("float64", "float32", "int64", "int32"):
    define(f"numpy.{_name}", partial(_as_scalar_type, _name))
