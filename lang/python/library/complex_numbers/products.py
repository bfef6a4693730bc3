"""Products and statistics of complex arrays, from those of their real and imaginary parts."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.library.stand_ins.complex import complex_of, is_complex, parts
from chad.lang.python.values.objects import Builtin, Object
from chad.lang.python.values.registry import COMPLEX_MODELS, for_complex
from chad.lang.python.values.state import ReaderState

# The functions that are linear in each of two operands, and the operand that each conjugates.
_PRODUCTS = {
    None: "matmul dot inner outer kron tensordot convolve cross matvec",
    0: "vdot vecdot vecmat",
    1: "correlate",
}


def expanded(function: Any, done: Any, pending: Any) -> Any:
    """Apply a function that is linear in each operand, by multiplying out their parts."""
    if not pending:
        return function(*done)
    first, rest = pending[0], pending[1:]
    if not is_complex(first):
        return expanded(function, (*done, first), rest)
    real, imag = [expanded(function, (*done, each), rest) for each in (first.real, first.imag)]
    if is_complex(real):
        return complex_of(real.real - imag.imag, real.imag + imag.real)
    return complex_of(real, imag)


def _stored(result: Any, out: Any) -> Any:
    if out is None:
        return result
    if out.shape != result.shape or out.dtype != result.dtype:
        raise NotImplementedError("`out` must have the dtype and the shape of the result")
    out[...] = result
    return out


def _product(
    function: Any, conjugated: Any, a: Any, b: Any, /, *rest: Any, out: Any = None, **named: Any
) -> Any:
    if "dtype" in named or (rest and function in (np.matmul, np.dot, np.outer)):
        raise NotImplementedError("give `out` by name, and no `dtype`, for complex operands")
    given = [np.asarray(a), np.asarray(b)]
    if conjugated is not None:
        given[conjugated] = np.conj(given[conjugated])
    return _stored(expanded(lambda x, y: function(x, y, *rest, **named), (), tuple(given)), out)


def _apply(name: str, conjugated: Object, state: ReaderState, /, *given: Any, **named: Any) -> Any:
    return state.call(_product, getattr(np, name), conjugated, *given, **named)


for _conjugated, _names in _PRODUCTS.items():
    for _name in _names.split():
        COMPLEX_MODELS[f"numpy.{_name}"] = Builtin(_name, partial(_apply, _name, _conjugated))


def _einsum(subscripts: Any, *given: Any, out: Any = None, optimize: Any = False) -> Any:
    if not isinstance(subscripts, str):
        raise NotImplementedError("give the subscripts of `einsum` as a string")
    arrays = tuple([np.asarray(each) for each in given])
    found = expanded(lambda *real: np.einsum(subscripts, *real, optimize=optimize), (), arrays)
    if len(arrays) == 1:  # which NumPy may give as a view
        intrinsics.linked(found.real, arrays[0].real)
        intrinsics.linked(found.imag, arrays[0].imag)
    return _stored(found, out)


COMPLEX_MODELS["numpy.einsum"] = Builtin(
    "einsum", lambda state, *given, **named: state.call(_einsum, *given, **named)
)


@for_complex("numpy.cumprod")
def _cumprod(a: Any, axis: Any = None) -> Any:
    a = np.atleast_1d(a)
    found = np.array(np.ravel(a) if axis is None else a)
    rows = np.moveaxis(found, 0 if axis is None else axis, 0)
    for k in range(1, len(rows)):
        rows[k] = rows[k - 1] * rows[k]
    return found


@for_complex("numpy.prod")
def _prod(a: Any, axis: Any = None, keepdims: Any = False) -> Any:
    a = np.asarray(a)
    chosen = intrinsics.axes_to_reduce(axis, a.ndim)
    rows = intrinsics.gathered(a, chosen) if a.ndim else np.ravel(a)
    found = np.ones(rows.shape[1:], a.dtype)
    for row in rows:
        found = found * row
    return np.expand_dims(found, chosen) if keepdims else found


@for_complex("numpy.var")
def _var(a: Any, axis: Any = None, ddof: Any = 0, keepdims: Any = False) -> Any:
    real, imag = [np.var(each, axis, ddof=ddof, keepdims=keepdims) for each in parts(a)]
    return real + imag


@for_complex("numpy.std")
def _std(a: Any, axis: Any = None, ddof: Any = 0, keepdims: Any = False) -> Any:
    return np.sqrt(np.var(a, axis, ddof=ddof, keepdims=keepdims))


@for_complex("numpy.polyval")
def _polyval(p: Any, x: Any) -> Any:
    p, x = np.asarray(p), np.asarray(x)
    total = np.zeros(x.shape, np.result_type(p, x))
    for coefficient in p:
        total = total * x + coefficient
    return total


@for_complex("numpy.vander")
def _vander(x: Any, N: Any = None, increasing: Any = False) -> Any:
    x = np.asarray(x)
    if x.ndim != 1:
        raise ValueError("`vander` takes a vector")
    factors = np.where(np.arange(len(x) if N is None else N) == 0, 1, x[:, None])
    return np.cumprod(factors, 1)[:, :: 1 if increasing else -1]


@for_complex("scipy.linalg.toeplitz")
def _toeplitz(c: Any, r: Any = None) -> Any:
    c, r = np.asarray(c), np.conj(c) if r is None else np.asarray(r)
    if c.ndim != 1 or r.ndim != 1:
        raise NotImplementedError("`toeplitz` takes complex vectors, and no batches")
    diagonals = np.concatenate((c[::-1], r[1:]))
    return diagonals[len(c) - 1 - np.arange(len(c))[:, None] + np.arange(len(r))]


def _at(ufunc: Any, a: Any, indices: Any, b: Any) -> None:
    if (ufunc is not np.add and ufunc is not np.subtract) or not is_complex(a):
        raise NotImplementedError("only `add.at` and `subtract.at` take complex arrays")
    real, imag = parts(b)
    ufunc.at(a.real, indices, real)
    ufunc.at(a.imag, indices, imag)


def _outer(ufunc: Any, a: Any, b: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    return ufunc(np.reshape(a, a.shape + (1,) * b.ndim), b)


def _folded(of_add: Any, of_multiply: Any, ufunc: Any, array: Any, axis: Any = 0) -> Any:
    if ufunc is not np.add and ufunc is not np.multiply:
        raise NotImplementedError("only `add` and `multiply` can reduce complex arrays")
    return (of_add if ufunc is np.add else of_multiply)(array, axis)


for _name, _method in {
    "at": (_at,),
    "outer": (_outer,),
    "reduce": (_folded, np.sum, np.prod),
    "accumulate": (_folded, np.cumsum, np.cumprod),
}.items():
    COMPLEX_MODELS[f"numpy.ufunc.{_name}"] = Builtin(
        _name,
        partial(lambda first, state, *given, **named: state.call(*first, *given, **named), _method),
    )
