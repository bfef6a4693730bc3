"""The keywords that many of NumPy's functions share, such as `out`. See Note [Signatures]."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from chad.lang.python.library import layouts
from chad.lang.python.library.arrays import target_of
from chad.lang.python.values.objects import LayoutError, Object
from chad.lang.python.values.registry import option
from chad.lang.python.values.state import ReaderState

_Compute = Callable[[], Object]


def _functions(names: str) -> str:
    return "".join(f" numpy.{each}" for each in names.split())


def _with_methods(names: str) -> str:
    return "".join(f" numpy.{each} array:{each}" for each in names.split())


@option(
    "out",
    _with_methods("sum prod mean max min argmax argmin any all cumsum cumprod var std trace")
    + _functions("amax amin matmul vecdot matvec vecmat outer einsum ufunc.reduce")
    + _functions("ufunc.accumulate nansum nanprod nancumsum nancumprod"),
)
def _out(state: ReaderState, out: Object, compute: _Compute) -> Object:
    if out is None:
        return compute()
    return state.call(_stored, compute(), target_of(state, out, "`out`"))


def _stored(result: Any, out: Any) -> Any:
    """NumPy has no one rule for any other `out`: it may raise, broadcast, or compute otherwise."""
    if out.ndim == 0:  # some functions then return a number, and others `out`
        raise NotImplementedError("`out` must have at least one axis; use `out[...] = result`")
    if out.dtype != np.asarray(result).dtype or out.shape != np.shape(result):
        raise NotImplementedError(
            "`out` must have the dtype and the shape of the result; use `out[...] = result`"
        )
    out[...] = result
    return out


@option(
    "out",
    _with_methods("take compress")
    + _functions("choose ptp median quantile percentile nanmax nanmin nanargmax")
    + _functions("nanargmin nanmean nanvar nanstd nanmedian nanquantile nanpercentile")
    + _functions("cumulative_sum cumulative_prod ufunc.reduceat isposinf isneginf"),
)
def separate_out(state: ReaderState, out: Object, compute: _Compute) -> Object:
    """Handle `out` for a function that may write to it before it has read all its operands."""
    if out is None:
        return compute()
    target = target_of(state, out, "`out`")
    with state.store.watching() as read:
        result = compute()
    if {target.cell, *target.cell.links} & {it for each in read for it in (each, *each.links)}:
        state.fail("`out` may share memory with an operand; use `out[...] = result`")
    return state.call(_stored, result, target)


@option("out", _with_methods("dot") + _functions("linalg.multi_dot"))
def _contiguous_out(state: ReaderState, out: Object, compute: _Compute) -> Object:
    if out is not None and "C" not in layouts.orders_of(state, target_of(state, out, "`out`")):
        raise LayoutError(
            "this `out` must be contiguous, and its layout is not known;"
            " make it with `np.empty`, or use `np.matmul`",
            state.builder.location,
        )
    return _out(state, out, compute)


_MAKERS = "asarray asanyarray full zeros ones empty eye arange"
_LIKES = "full_like zeros_like ones_like empty_like"


@option(
    "like",
    _functions(f"{_MAKERS} array ascontiguousarray asfortranarray require fromiter identity tri"),
)
def _like(state: ReaderState, like: Object, compute: _Compute) -> Object:
    if like is not None and state.type_of(like) is not np.ndarray:
        state.fail("`like` must be None or one of NumPy's arrays")
    return compute()


@option("device", _functions(f"{_MAKERS} {_LIKES} linspace astype"))
def _device(state: ReaderState, device: Object, compute: _Compute) -> Object:
    if device not in (None, "cpu"):
        state.dead_end("`device` must be None or 'cpu'", ValueError)
    return compute()


@option(
    "subok",
    _functions(f"{_LIKES} array copy broadcast_to broadcast_arrays")
    + _functions("lib.stride_tricks.sliding_window_view")
    + " array:astype",
)
def _subok(state: ReaderState, subok: Object, compute: _Compute) -> Object:
    """The models take only plain arrays, so there is no subclass to keep or to drop."""
    state.truth(subok)
    return compute()


@option("order", _functions("matmul vecdot matvec vecmat einsum clip") + " array:clip")
def _order_of_result(state: ReaderState, order: Object, compute: _Compute) -> Object:
    layouts.checked(state, order)
    return compute()
