"""Determinants. See Note [Written functions]."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.registry import written


class SlogdetResult(NamedTuple):
    sign: Any
    logabsdet: Any


@written("numpy.linalg.slogdet")
def _slogdet(a: Any, /) -> Any:
    """The sign takes an elimination of its own, which is dropped unless it is used."""
    if np.ndim(a) > 2:
        signs = np.array([_slogdet(each).sign for each in a])
        return SlogdetResult(signs, np.array([_slogdet(each).logabsdet for each in a]))
    rest = intrinsics.stop_gradient(a)
    rows, sign = np.arange(len(rest)), np.ones((), rest.dtype)
    for k in range(len(rest)):
        best = np.argmax(np.where(rows >= k, np.abs(rest[:, k]), -1))
        top = rest[best]
        sign = sign * np.sign(top[k]) * (1 if best == k else -1)
        rest = np.where((rows == best)[:, None], rest[k], rest)
        rest = rest - np.outer(rest[:, k] / np.where(top[k] == 0, 1, top[k]), top)
    return SlogdetResult(sign, intrinsics.logdet(a))


@written("numpy.linalg.det scipy.linalg.det")
def _det(a: Any, /) -> Any:
    sign, logarithm = np.linalg.slogdet(a)
    assert np.all(sign != 0), "`det` of a singular matrix is not supported; expand it by cofactors"
    return sign * np.exp(logarithm)
