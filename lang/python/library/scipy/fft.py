"""Models of SciPy's cosine and sine transforms. Those of its FFTs are with NumPy's."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.library.fourier import along_one, along_several, resized
from chad.lang.python.library.stand_ins.complex import complex_of, is_complex
from chad.lang.python.values import loading
from chad.lang.python.values.objects import Object
from chad.lang.python.values.registry import MODELS, for_any, option
from chad.lang.python.values.state import ReaderState

loading.load_for("numpy.fft")

# Term j of result k is a cosine or a sine of pi (k + a / 2) (j + b / 2) / (n + c), by its type.
_COSINES = ((0, 0, -1), (0, 1, 0), (1, 0, 0), (1, 1, 0))
_SINES = ((2, 2, 1), (2, 1, 0), (1, 2, 0), (1, 1, 0))


def _is_edge(at: Any, shift: int, period: Any) -> Any:
    """Tell which points are their own mirror images, and so count once and not twice."""
    return (2 * at + shift) % (2 * period) == 0


def _along_last(x: Any, is_sine: bool, kind: int, is_orthogonal: Any) -> Any:
    """Return an unscaled transform, as a part of an FFT of twice the length, and that length."""
    a, b, c = (_SINES if is_sine else _COSINES)[kind - 1]
    at, period = np.arange(x.shape[-1]), x.shape[-1] + c
    if period < 1:
        raise ValueError("a cosine transform of type 1 needs at least two points")
    weights = np.where(_is_edge(at, b, period), math.sqrt(2) if is_orthogonal else 1.0, 2.0)
    step, terms = -math.pi / (2 * period), x * weights
    turned = terms * np.exp(complex_of(0.0, step * a * at)) if a else terms
    found: Any = np.fft.fft(turned, 2 * period)[..., : x.shape[-1]]
    found = found * np.exp(complex_of(0.0, step * b * (at + a / 2))) if b else found
    found = -found.imag if is_sine else found.real
    if is_orthogonal:
        found = np.where(_is_edge(at, a, period), found / math.sqrt(2), found)
    return found.astype(x.dtype), 2 * period


def _transformed(
    is_sine: bool, is_inverse: bool, given: Any, kind: Any, norm: Any, orthogonalize: Any
) -> Any:
    x, sizes, axes = given
    if is_complex(x):
        options = (kind, norm, orthogonalize)
        real = _transformed(is_sine, is_inverse, (x.real, sizes, axes), *options)
        return complex_of(real, _transformed(is_sine, is_inverse, (x.imag, sizes, axes), *options))
    kind = intrinsics.known(kind, "`type`")
    if kind not in (1, 2, 3, 4) or norm not in (None, "backward", "ortho", "forward"):
        raise ValueError("`type` must be from 1 to 4, and `norm` one of SciPy's")
    kind = (1, 3, 2, 4)[kind - 1] if is_inverse else kind
    is_orthogonal = norm == "ortho" if orthogonalize is None else orthogonalize
    for k in intrinsics.counted(len(axes)):
        rows = np.moveaxis(resized(x, sizes[k], axes[k]), axes[k], -1)
        rows, count = _along_last(rows, is_sine, kind, is_orthogonal)
        if norm == "ortho" or (norm == "forward") != is_inverse:
            rows = rows / (math.sqrt(count) if norm == "ortho" else count)
        x = np.moveaxis(rows, -1, axes[k])
    return x


@for_any("scipy.fft.dct")
def _dct(
    x: Any,
    type: Any = 2,
    n: Any = None,
    axis: Any = -1,
    norm: Any = None,
    *,
    orthogonalize: Any = None,
) -> Any:
    return _transformed(False, False, along_one(x, n, axis), type, norm, orthogonalize)


@for_any("scipy.fft.dctn")
def _dctn(
    x: Any,
    type: Any = 2,
    s: Any = None,
    axes: Any = None,
    norm: Any = None,
    *,
    orthogonalize: Any = None,
) -> Any:
    return _transformed(False, False, along_several(x, s, axes), type, norm, orthogonalize)


@for_any("scipy.fft.idct")
def _idct(
    x: Any,
    type: Any = 2,
    n: Any = None,
    axis: Any = -1,
    norm: Any = None,
    *,
    orthogonalize: Any = None,
) -> Any:
    return _transformed(False, True, along_one(x, n, axis), type, norm, orthogonalize)


@for_any("scipy.fft.idctn")
def _idctn(
    x: Any,
    type: Any = 2,
    s: Any = None,
    axes: Any = None,
    norm: Any = None,
    *,
    orthogonalize: Any = None,
) -> Any:
    return _transformed(False, True, along_several(x, s, axes), type, norm, orthogonalize)


@for_any("scipy.fft.dst")
def _dst(
    x: Any,
    type: Any = 2,
    n: Any = None,
    axis: Any = -1,
    norm: Any = None,
    *,
    orthogonalize: Any = None,
) -> Any:
    return _transformed(True, False, along_one(x, n, axis), type, norm, orthogonalize)


@for_any("scipy.fft.dstn")
def _dstn(
    x: Any,
    type: Any = 2,
    s: Any = None,
    axes: Any = None,
    norm: Any = None,
    *,
    orthogonalize: Any = None,
) -> Any:
    return _transformed(True, False, along_several(x, s, axes), type, norm, orthogonalize)


@for_any("scipy.fft.idst")
def _idst(
    x: Any,
    type: Any = 2,
    n: Any = None,
    axis: Any = -1,
    norm: Any = None,
    *,
    orthogonalize: Any = None,
) -> Any:
    return _transformed(True, True, along_one(x, n, axis), type, norm, orthogonalize)


@for_any("scipy.fft.idstn")
def _idstn(
    x: Any,
    type: Any = 2,
    s: Any = None,
    axes: Any = None,
    norm: Any = None,
    *,
    orthogonalize: Any = None,
) -> Any:
    return _transformed(True, True, along_several(x, s, axes), type, norm, orthogonalize)


_TRANSFORMS = " ".join(name for name in MODELS if name.startswith("scipy.fft."))


@option("workers", _TRANSFORMS)
@option("overwrite_x", _TRANSFORMS)
def _only_a_hint(state: ReaderState, value: Object, compute: Callable[[], Object]) -> Object:
    return compute()
