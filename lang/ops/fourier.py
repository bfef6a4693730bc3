"""The records of the discrete Fourier transforms. None of them divides by the length.

A complex array is a real one with a last axis of 2, so SciPy can view it as complex with no copy.
A transform works along the axis `n`. The axes `before` and `after` stand for any others, so that
one call serves a whole array. Each transform is linear, and its transpose is its inverse's record.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from chad.lang.ops.formulas import Term, call, results_of, where
from chad.lang.ops.records import ArrayOperation, Rules
from chad.lang.ops.spellings import NumpyFourier, WithJax

_ALIASED = 64
_UNSCALED = {"norm": "forward"}  # for an inverse, this leaves the division out


def _as_complex(x: Any) -> Any:
    x = np.ascontiguousarray(x)
    return x.view(np.result_type(x, np.complex64)).reshape(x.shape[:-1])


def _as_pairs(z: Any) -> Any:
    return z[..., None].view(z.real.dtype)


def _transformed(name: str, x: Any, **options: Any) -> Any:
    import scipy.fft  # slow to import, and most programs never need it

    return getattr(scipy.fft, name)(x, **options)


def _on_pairs(name: str, options: dict[str, Any], x: Any) -> Any:
    z = _as_complex(x)
    if (
        z.shape[-1] % _ALIASED == 0
    ):  # the elements of a column would compete for one set of the cache
        padded = np.empty((*z.shape[:-1], z.shape[-1] + 4), z.dtype)[..., :-4]
        padded[...] = z
        return _as_pairs(_transformed(name, padded, overwrite_x=True, **options))
    return _as_pairs(_transformed(name, z, **options))


def _in_jax(name: str, options: dict[str, Any], jax: Any, x: Any) -> Any:
    given = x if name == "rfft" else jax.lax.complex(x[..., 0], x[..., 1])
    found = getattr(jax.numpy.fft, name)(given, **options)
    return found if name == "irfft" else jax.numpy.stack([found.real, found.imag], -1)


def _work(**sizes: int) -> int:
    count = math.prod(sizes.values())
    return count * max(count.bit_length(), 1)


def _complex(name: str, transpose: str, function: str, axes: str, **options: Any) -> ArrayOperation:
    return ArrayOperation(
        name,
        f"x: real[{axes}, 2] -> transform: real[{axes}, 2]",
        partial(_on_pairs, function, options),
        (Rules(lambda d, y, x: results_of(transpose, d), lambda d, y, x: results_of(name, d)[0]),),
        work=_work,
        borrows=True,
        jax=WithJax(partial(_in_jax, function, options)),
        native=NumpyFourier(function.removesuffix("2"), 1 + function.endswith("2")),
    )


def _weighted(half: Term, length: Term, factor: float) -> Term:
    """Scale the frequencies that also stand for their negatives, which 0 and n / 2 do not."""

    def element(i: Term, k: Term, *rest: Term) -> Term:
        is_paired = call("logical_and", k > 0, 2 * k < length)
        return where(is_paired, factor * half[i, k, *rest], half[i, k, *rest])

    return half.shaped(element)


def _second_size(x: Term) -> Term:
    return Term(x.builder, x.builder.length(x.atom.shape[1]))


def _real_pullback(d: Term, y: Term, x: Term) -> list[Term]:
    like = Term(x.builder, x.builder.zeros(x.atom.shape[1:2], x.atom.dtype))
    return results_of("inverse_real_dft", _weighted(d, _second_size(x), 0.5), like)


def _inverse_real_pullback(d: Term, y: Term, x: Term, like: Term) -> tuple[Term, None]:
    whole = _weighted(results_of("real_dft", d)[0], like.length, 2.0)

    def element(i: Term, k: Term, j: Term, part: Term) -> Term:
        last = call("min", k, _second_size(whole) - 1)
        return where(k < _second_size(whole), whole[i, last, j, part], 0)

    return x.shaped(element), None


def _inverse_real_pushforward(d: Term | None, _: object, y: Term, x: Term, like: Term) -> Term:
    if d is None:
        return Term(y.builder, y.builder.zeros(y.atom.shape, y.atom.dtype))
    return results_of("inverse_real_dft", d, like)[0]


def _inverse_real(transform: Callable[..., Any], x: Any, like: Any) -> Any:
    return transform({"n": like.shape[-1], "axis": -2, **_UNSCALED}, x)


_ONE_AXIS, _TWO_AXES = "before, n, after", "before, m, n"

TABLE = [
    _complex("dft", "inverse_dft", "fft", _ONE_AXIS, axis=-2),
    _complex("inverse_dft", "dft", "ifft", _ONE_AXIS, axis=-2, **_UNSCALED),
    _complex("dft2", "inverse_dft2", "fft2", _TWO_AXES),
    _complex("inverse_dft2", "dft2", "ifft2", _TWO_AXES, **_UNSCALED),
    ArrayOperation(
        "real_dft",
        f"x: real[{_ONE_AXIS}] -> transform: real[before, half, after, 2]",
        lambda x: _as_pairs(_transformed("rfft", x, axis=-2)),
        (Rules(_real_pullback, lambda d, y, x: results_of("real_dft", d)[0]),),
        work=_work,
        sizes={
            "half": lambda x: call("floor_divide", _second_size(x), 2) + 1,
        },
        borrows=True,
        jax=WithJax(partial(_in_jax, "rfft", {"axis": -2})),
        native=NumpyFourier("rfft"),
    ),
    ArrayOperation(
        "inverse_real_dft",  # only the length of `like` matters
        f"x: real[before, half, after, 2], like: real[n] -> signal: real[{_ONE_AXIS}]",
        partial(_inverse_real, lambda options, x: _transformed("irfft", _as_complex(x), **options)),
        (Rules(_inverse_real_pullback, _inverse_real_pushforward),),
        work=lambda n, **sizes: _work(**sizes),
        borrows=True,
        native=NumpyFourier("irfft"),
        jax=WithJax(
            lambda jax, *given: _inverse_real(
                lambda options, x: _in_jax("irfft", options, jax, x), *given
            )
        ),
    ),
]
