"""Models of the elementwise functions of `scipy.special` that are more than one primitive."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np
import scipy.special

from chad.lang.ops.primitives import PRIMITIVES, special_rows
from chad.lang.ops.special import polynomials
from chad.lang.python.library import intrinsics
from chad.lang.python.library.ufuncs import define_primitives, of_primitives, primitive, ufunc
from chad.lang.python.values.objects import Builtin, Object
from chad.lang.python.values.registry import define, written
from chad.lang.python.values.state import ReaderState

define_primitives(special_rows().values())
for _name in ("cbrt", "exp2", "expm1", "log1p"):
    define(f"scipy.special.{_name}", of_primitives(f"scipy.special.{_name}", PRIMITIVES[_name]))


def _polynomial(short: str, state: ReaderState, /, *given: Object, **keywords: Object) -> Object:
    """Choose the record by the type of the degree, as SciPy chooses its algorithm."""
    is_whole = not (given and state.numeric(given[0], "a degree").atom.dtype.is_float)
    whole = PRIMITIVES[polynomials.name_of(short, True)]
    record = special_rows().get(polynomials.name_of(short, is_whole), whole)
    return of_primitives(f"scipy.special.eval_{short}", record)(state, *given, **keywords)


for _name in polynomials.SHORT_NAMES:
    define(f"scipy.special.eval_{_name}", partial(_polynomial, _name))


def _private(name: str, record: str) -> Any:
    """Return the model of a ufunc that SciPy has only behind a Python function."""
    return Builtin(name, of_primitives(f"scipy.special._ufuncs.{name}", PRIMITIVES[record]))


_hurwitz, _riemann = _private("_zeta", "hurwitz_zeta"), _private("_riemann_zeta", "riemann_zeta")
_higher_psi = primitive("polygamma")
_SPHERICAL = {
    kind: tuple(_private(f"_spherical_{kind}{end}", f"spherical_{kind}{end}") for end in ("", "_d"))
    for kind in ("jn", "yn", "in", "kn")
}
_JN, _YN, _IN, _KN = _SPHERICAL.values()


@ufunc("scipy.special.round")
def _round(x: Any) -> Any:
    return np.where((x != 0) & (np.rint(x) == 0), 0, np.rint(x))[()]  # only -0.0 gives -0.0


@ufunc("scipy.special.radian")
def _radian(d: Any, m: Any, s: Any) -> Any:
    return ((d * 60 + m) * 60 + s) * (math.pi / 648_000)


@written("scipy.special.zeta")
def _zeta(x: Any, q: Any = None, out: Any = None) -> Any:
    return _riemann(x, out=out) if q is None else _hurwitz(x, q, out=out)


@written("scipy.special.polygamma")
def _polygamma(n: Any, x: Any) -> Any:
    n, x = np.asarray(n), np.asarray(x)
    if n.dtype.kind == "i" and x.dtype == np.float64:  # this is quicker, and needs no callback
        return np.where(n >= 0, _higher_psi(np.maximum(n, 0), x), math.nan)
    found = (-1.0) ** (n + 1) * scipy.special.gamma(n + 1.0) * _hurwitz(n + 1, x)
    return np.where(n == 0, scipy.special.psi(x), found)


@written("scipy.special.factorial")
def _factorial(n: Any, exact: Any = False) -> Any:
    if exact:
        raise NotImplementedError("`exact=True` of `factorial` is not supported")
    if np.asarray(n).dtype.kind == "b":
        raise ValueError("`factorial` takes integers or floats")
    n = intrinsics.floats(n)
    return np.where(n < 0, 0, scipy.special.gamma(n + 1).astype(float))[()]


def _spherical(functions: Any, parity: int, n: Any, z: Any, derivative: Any) -> Any:
    """Reflect a negative z. `parity` is 1 if the function of order 0 is odd."""
    order, z = np.asarray(n).astype(int), np.asarray(z)
    size = np.where(z >= 0, z, -z)
    found = functions[1](order, size) if derivative else functions[0](order, size)
    is_odd = ((np.asarray(n) % 2 != 0) + parity + (1 if derivative else 0)) % 2 == 1
    return np.where((z < 0) & is_odd, -found, found)[()]


@written("scipy.special.spherical_jn")
def _spherical_jn(n: Any, z: Any, derivative: Any = False) -> Any:
    return _spherical(_JN, 0, n, z, derivative)


@written("scipy.special.spherical_yn")
def _spherical_yn(n: Any, z: Any, derivative: Any = False) -> Any:
    return _spherical(_YN, 1, n, z, derivative)


@written("scipy.special.spherical_in")
def _spherical_in(n: Any, z: Any, derivative: Any = False) -> Any:
    return _spherical(_IN, 0, n, z, derivative)


@written("scipy.special.spherical_kn")
def _spherical_kn(n: Any, z: Any, derivative: Any = False) -> Any:
    # This one has no parity. Its reflection also has a multiple of `spherical_in`.
    n, z = np.asarray(n).astype(int), np.asarray(z)
    found = _spherical(_KN, 1, n, z, derivative)
    if intrinsics.holds_anywhere(z < 0):
        found = np.where(
            z < 0, found - (-1) ** n * math.pi * _spherical(_IN, 0, n, z, derivative), found
        )[()]
    return found
