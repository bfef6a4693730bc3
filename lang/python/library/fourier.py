"""What the models of `numpy.fft` and `scipy.fft` share: transforms of any axes and lengths."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.library.stand_ins.complex import complex_of, is_complex
from chad.lang.python.values import complexes, lists
from chad.lang.python.values.objects import Builtin, Object
from chad.lang.python.values.state import ReaderState


def _operation(state: ReaderState, name: Any, /, *operands: Object) -> Object:
    return state.wrap(lists.builtin(state, name, *(state.numeric(it).atom for it in operands)))


def _interleaved(state: ReaderState, z: Object) -> Object:
    """Return a real array whose last axis has the two parts."""
    builder, parts = state.builder, [state.numeric(it).atom for it in complexes.parts(state, z)]
    pairs = state.build(
        parts[0].shape, lambda at: builder.stack([builder.index(it, at) for it in parts])
    )
    return state.wrap(pairs)


_apply: Any = Builtin("transform", _operation)
_pairs: Any = Builtin("pairs", _interleaved)


def _joined(pairs: Any) -> Any:
    return complex_of(pairs[..., 0], pairs[..., 1])


def as_input(x: Any) -> Any:
    x = np.asarray(x)
    return x if is_complex(x) else x / 1


def resized(x: Any, length: Any, axis: int) -> Any:
    """Cut an axis short, or pad it with zeros. A length of None keeps it."""
    if (x.shape[axis] if length is None else intrinsics.integer(length, "a length")) < 1:
        raise ValueError("a transform needs at least one point")
    if length is None:
        return x
    at = np.arange(length)
    is_inside = (at < x.shape[axis]).reshape((length,) + (1,) * (x.ndim - 1 - axis))
    return np.where(is_inside, np.take(x, np.minimum(at, x.shape[axis] - 1), axis), 0)


def _around(shape: Any, axis: int) -> Any:
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


def _scale(norm: Any, count: Any, is_inverse: bool) -> Any:
    if norm not in (None, "backward", "ortho", "forward"):
        raise ValueError("`norm` must be None, 'backward', 'ortho' or 'forward'")
    if norm == "ortho":
        return 1 / math.sqrt(count)
    return 1 / count if (norm == "forward") != is_inverse else 1


def chosen(x: Any, sizes: Any, axes: Any) -> tuple[Any, Any]:
    """Return the lengths and the axes that `s` and `axes` stand for. None keeps a length."""
    sizes = sizes if sizes is None or np.ndim(sizes) else (sizes,)
    if axes is None:
        count = x.ndim if sizes is None else len(sizes)
        if count > x.ndim:
            raise ValueError("`s` has more lengths than the array has axes")
        axes = intrinsics.counted(x.ndim)[x.ndim - count :]
    axes = tuple([intrinsics.axis(each, x.ndim) for each in (axes if np.ndim(axes) else (axes,))])
    if any(axes.count(each) > 1 for each in axes) or not axes:
        raise NotImplementedError("give each axis of a transform once, and at least one")
    if sizes is None:
        return (None,) * len(axes), axes
    if len(sizes) != len(axes):
        raise ValueError("`s` and `axes` must be equally long")
    return tuple([_length(sizes[k], x.shape[axes[k]]) for k in intrinsics.counted(len(axes))]), axes


def _length(size: Any, own: Any) -> Any:
    return own if size == -1 else size


def transformed(x: Any, sizes: Any, axes: Any, norm: Any, is_inverse: bool) -> Any:
    for k in intrinsics.counted(len(axes)):
        x = resized(x, sizes[k], axes[k])
    shape, prefix = x.shape, "inverse_" if is_inverse else ""
    pairs = _pairs(x if is_complex(x) else complex_of(x, 0.0))
    is_plane = x.ndim - 1 in axes and x.ndim - 2 in axes
    if is_plane:
        pairs = _apply(prefix + "dft2", pairs.reshape(math.prod(shape[:-2]), *shape[-2:], 2))
    for k in intrinsics.counted(len(axes)):
        if not is_plane or axes[k] < x.ndim - 2:
            pairs = _apply(prefix + "dft", pairs.reshape(*_around(shape, axes[k]), 2))
    count = math.prod([shape[axes[k]] for k in intrinsics.counted(len(axes))])
    return _joined(pairs.reshape(*shape, 2) * _scale(norm, count, is_inverse))


def from_real(x: Any, sizes: Any, axes: Any, norm: Any, is_inverse: bool = False) -> Any:
    """Do what `rfftn` does. With `is_inverse` it is `ihfftn`, but for the conjugate."""
    if is_complex(x):
        raise TypeError("this transform takes real numbers; use `.real`")
    x, axis = resized(x, sizes[-1], axes[-1]), axes[-1]
    pairs = _apply("real_dft", x.reshape(_around(x.shape, axis)))
    pairs = pairs.reshape(*x.shape[:axis], pairs.shape[1], *x.shape[axis + 1 :], 2)
    found = _joined(pairs * _scale(norm, x.shape[axis], is_inverse))
    return transformed(found, sizes[:-1], axes[:-1], norm, False) if len(axes) > 1 else found


def to_real(x: Any, sizes: Any, axes: Any, norm: Any, is_inverse: bool = True) -> Any:
    """Do what `irfftn` does. Without `is_inverse` it is `hfft` of the conjugate."""
    x, axis = x if is_complex(x) else complex_of(x, 0.0), axes[-1]
    if len(axes) > 1:
        x = transformed(x, sizes[:-1], axes[:-1], norm, True)
    length = 2 * (x.shape[axis] - 1) if sizes[-1] is None else sizes[-1]
    if sizes[-1] is None and length < 1:  # which NumPy rejects, and SciPy only sometimes
        raise NotImplementedError("give the length of the result, since the input has one point")
    if intrinsics.integer(length, "a length") < 1:
        raise ValueError("a transform needs at least one point")
    pairs = _pairs(x).reshape(*_around(x.shape, axis), 2)
    found = _apply("inverse_real_dft", pairs, np.zeros(length, pairs.dtype))
    found = found.reshape(*x.shape[:axis], length, *x.shape[axis + 1 :])
    return found * _scale(norm, length, is_inverse)


def along_one(x: Any, n: Any, axis: Any) -> tuple[Any, Any, Any]:
    """Return the input with the lengths and the axes, for a transform along one axis."""
    x = as_input(x)
    return x, (n,), (intrinsics.axis(axis, x.ndim),)


def along_several(x: Any, s: Any, axes: Any) -> tuple[Any, Any, Any]:
    x = as_input(x)
    return (x, *chosen(x, s, axes))
