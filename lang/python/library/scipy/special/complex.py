"""Models of the functions of `scipy.special` that take or give complex numbers."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import scipy.special

from chad.lang.python.library.stand_ins.complex import complex_of, is_complex, parts
from chad.lang.python.library.ufuncs import primitive
from chad.lang.python.values.objects import Builtin, Object
from chad.lang.python.values.registry import COMPLEX_MODELS, define, for_complex, written
from chad.lang.python.values.state import ReaderState


def _pair(name: str) -> Any:
    return primitive(f"{name}_real"), primitive(f"{name}_imag")


def _applied(pair: Any, dtype: Any, *operands: Any) -> Any:
    """Compute in f64, as SciPy does, and give the parts this dtype."""
    wide = [np.asarray(each, float) for each in operands]
    return complex_of(dtype.type(pair[0](*wide)), dtype.type(pair[1](*wide)))


def _of_one(name: str, pair: Any, z: Any) -> Any:
    x, y = parts(z)
    return _applied(pair, _part_dtype(name, z), x, y)


def _of_two(name: str, pair: Any, v: Any, z: Any) -> Any:
    if is_complex(v):
        raise TypeError("the order must be real")
    x, y = parts(z)
    return _applied(pair, _part_dtype(name, v, z), v, x, y)


def _dtype_of_parts(state: ReaderState, name: str, *values: Object) -> Object:
    """Return the float type of the real function's result, by calling it on ones."""

    def sample(value: Object) -> Any:
        real = state.numeric(state.call(np.real, value) if state.call(is_complex, value) else value)
        one = real.atom.dtype.numpy.type(1)
        return (one.item() if real.weak else one) * (1j if state.call(is_complex, value) else 1)

    return np.real(getattr(scipy.special, name)(*map(sample, values))).dtype


_part_dtype: Any = Builtin("part_dtype", _dtype_of_parts)


def _model(
    name: str, general: Any, state: ReaderState, /, *operands: Object, **options: Object
) -> Object:
    if options or len(operands) != getattr(scipy.special, name).nin:
        state.fail(f"for complex numbers, `scipy.special.{name}` supports only its operands")
    return state.call(general, name, _pair(name), *operands)


for _general, _names in (
    (_of_one, "wofz erf erfc erfcx erfi exp1 expi gamma loggamma"),
    (_of_two, "jv yv iv kv hankel1 hankel2"),
):
    for _name in _names.split():
        _full, _apply = f"scipy.special.{_name}", partial(_model, _name, _general)
        COMPLEX_MODELS[_full] = Builtin(_full, _apply)
        if _name.startswith(("wofz", "hankel")):  # these give complex numbers for real ones too
            define(_full, _apply)

_LAMBERT, _JN, _YN = map(_pair, ("lambertw", "spherical_jn", "spherical_yn"))


@for_complex("scipy.special.lambertw")
@written("scipy.special.lambertw")
def _lambertw(z: Any, k: Any = 0, tol: Any = 1e-8) -> Any:
    x, y = parts(z)
    return _applied(_LAMBERT, _part_dtype("lambertw", z, k, tol), x, y, k, tol)


def _spherical(name: str, pair: Any, n: Any, z: Any, derivative: Any) -> Any:
    n, z = np.asarray(n).astype(int), np.asarray(z)
    if not derivative:
        return _of_two(name, pair, n, z)
    below, above = _of_two(name, pair, np.where(n == 0, 0, n - 1), z), _of_two(name, pair, n + 1, z)
    return ((n * below - (n + 1) * above) / (2 * n + 1)).astype(above.dtype)


@for_complex("scipy.special.spherical_jn")
def _spherical_jn(n: Any, z: Any, derivative: Any = False) -> Any:
    return _spherical("spherical_jn", _JN, n, z, derivative)


@for_complex("scipy.special.spherical_yn")
def _spherical_yn(n: Any, z: Any, derivative: Any = False) -> Any:
    return _spherical("spherical_yn", _YN, n, z, derivative)
