"""Models of `numpy.fft`, and of the functions that `scipy.fft` has in common with it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.library.fourier import (
    along_one,
    along_several,
    from_real,
    to_real,
    transformed,
)
from chad.lang.python.values.registry import for_any, written

_Model = TypeVar("_Model", bound=Callable[..., Any])


def _in_both(name: str) -> Callable[[_Model], _Model]:
    return for_any(f"numpy.fft.{name} scipy.fft.{name}")


@_in_both("fft")
def _fft(x: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Any:
    return transformed(*along_one(x, n, axis), norm, False)


@_in_both("fft2")
def _fft2(x: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Any:
    return _fftn(x, s, axes, norm)


@_in_both("fftn")
def _fftn(x: Any, s: Any = None, axes: Any = None, norm: Any = None) -> Any:
    return transformed(*along_several(x, s, axes), norm, False)


@_in_both("ifft")
def _ifft(x: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Any:
    return transformed(*along_one(x, n, axis), norm, True)


@_in_both("ifft2")
def _ifft2(x: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Any:
    return _ifftn(x, s, axes, norm)


@_in_both("ifftn")
def _ifftn(x: Any, s: Any = None, axes: Any = None, norm: Any = None) -> Any:
    return transformed(*along_several(x, s, axes), norm, True)


@_in_both("rfft")
def _rfft(x: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Any:
    return from_real(*along_one(x, n, axis), norm)


@_in_both("rfft2")
def _rfft2(x: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Any:
    return _rfftn(x, s, axes, norm)


@_in_both("rfftn")
def _rfftn(x: Any, s: Any = None, axes: Any = None, norm: Any = None) -> Any:
    return from_real(*along_several(x, s, axes), norm)


@_in_both("irfft")
def _irfft(x: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Any:
    return to_real(*along_one(x, n, axis), norm)


@_in_both("irfft2")
def _irfft2(x: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Any:
    return _irfftn(x, s, axes, norm)


@_in_both("irfftn")
def _irfftn(x: Any, s: Any = None, axes: Any = None, norm: Any = None) -> Any:
    return to_real(*along_several(x, s, axes), norm)


@_in_both("hfft")
def _hfft(x: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Any:
    return to_real(*along_one(np.conj(x), n, axis), norm, False)


@_in_both("ihfft")
def _ihfft(x: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Any:
    return np.conj(from_real(*along_one(x, n, axis), norm, True))


def _shifted(x: Any, axes: Any, sign: int) -> Any:
    x = np.asarray(x)
    axes = intrinsics.counted(x.ndim) if axes is None else axes if np.ndim(axes) else (axes,)
    axes = tuple([intrinsics.axis(each, x.ndim) for each in axes])
    return np.roll(x, tuple([sign * (x.shape[each] // 2) for each in axes]), axes)


@_in_both("fftshift")
def _fftshift(x: Any, axes: Any = None) -> Any:
    return _shifted(x, axes, 1)


@_in_both("ifftshift")
def _ifftshift(x: Any, axes: Any = None) -> Any:
    return _shifted(x, axes, -1)


@written("numpy.fft.fftfreq scipy.fft.fftfreq")
def _fftfreq(n: Any, d: Any = 1.0) -> Any:
    at = np.arange(intrinsics.size(n, "`n`"))
    return np.where(at < (n + 1) // 2, at, at - n) * _spacing(n, d)


@written("numpy.fft.rfftfreq scipy.fft.rfftfreq")
def _rfftfreq(n: Any, d: Any = 1.0) -> Any:
    return np.arange(intrinsics.size(n, "`n`") // 2 + 1) * _spacing(n, d)


def _spacing(n: Any, d: Any) -> Any:
    if type(n * d) in (int, float) and n * d == 0:
        raise ZeroDivisionError("the frequencies need a length and a spacing that are not 0")
    return 1.0 / (n * d)
