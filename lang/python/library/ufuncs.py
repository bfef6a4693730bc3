"""What the models of all elementwise functions share: the result's dtype, and the `out` argument.

The real function is called on ones of the operands' types. That shows whether it accepts those
types, and which type it returns. So chad needs no table of NumPy's and SciPy's type rules.
"""

from __future__ import annotations

import functools
import inspect
import pkgutil
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from chad.lang.errors import counted
from chad.lang.ir import DType
from chad.lang.ops.records import Primitive
from chad.lang.python.values import containers, numbers
from chad.lang.python.values.objects import Array, Builtin, Number, Object
from chad.lang.python.values.registry import define
from chad.lang.python.values.state import DTYPES, ReaderState

_Written = TypeVar("_Written", bound=Callable[..., Any])
_real_function = functools.cache(pkgutil.resolve_name)


def primitive(name: str) -> Any:
    """Return the IR primitive of this name as a function that written models can call."""

    def apply(state: ReaderState, /, *operands: Object) -> Object:
        return state.value_of(
            numbers.computed(state, name, [state.numeric(each) for each in operands])
        )

    return Builtin(name, apply)


def define_primitive(record: Primitive) -> None:
    """Make a primitive the model of each NumPy or SciPy function that its record names."""
    for name in record.python.split():
        define(name, partial(_call, name, primitive(record.name), record.arity))


def ufunc(names: str) -> Callable[[_Written], _Written]:
    """Return a decorator that adds a written model of an elementwise function.

    If the real function returns floats, the model's operands are first converted to that type.
    """

    def register(function: _Written) -> _Written:
        for name in names.split():
            arity = len(inspect.signature(function).parameters)
            define(name, partial(_call, name, function, arity))
        return function

    return register


def _call(
    name: str,
    function: Object,
    arity: int,
    state: ReaderState,
    /,
    *given: Object,
    out: Object = None,
) -> Object:
    """Apply `function` as the model of the ufunc `name`, which has `arity` operands."""
    if not arity <= len(given) <= arity + (out is None):
        state.dead_end(f"`{name}` takes {counted(arity, 'operand')}, and then `out`", TypeError)
    operands = [state.numeric(each, f"`{name}`") for each in given[:arity]]
    dtype = _result_type(state, name, operands)
    # Leave the conversion to a primitive where possible. A cast would lose facts (Note [Doubts]).
    promotes = isinstance(function, Builtin) and numbers.promoted(operands)[0] is dtype
    if dtype.is_float and not promotes:
        operands = [Number(state.builder.cast(each.atom, dtype)) for each in operands]
    values = (state.value_of(each) if each.atom.shape else each for each in operands)
    result = replace(state.numeric(state.call(function, *values)), weak=False)
    return _delivered(state, state.value_of(result), (*given, out)[arity])


def _result_type(state: ReaderState, name: str, operands: list[Number]) -> DType:
    """Return the dtype that the real function gives for these operands, or reject them."""
    ones = [each.atom.dtype.numpy.type(1) for each in operands]
    samples = [one.item() if each.weak else one for one, each in zip(ones, operands, strict=True)]
    try:
        with np.errstate(all="ignore"):
            dtype = np.asarray(_real_function(name)(*samples)).dtype
    except TypeError as error:
        state.dead_end(str(error), TypeError)
    if dtype not in DTYPES:
        state.fail(
            f"`{name}` gives {dtype} for bools, which is not supported;"
            " convert them with `.astype(float)`"
        )
    return DTYPES[dtype]


def _delivered(state: ReaderState, result: Object, out: Object) -> Object:
    """Write the result into `out` and return `out`. If `out` is None, return the result."""
    out = out[0] if isinstance(out, tuple) and len(out) == 1 else out
    if out is None:
        return result
    if not isinstance(out, Array) or out.lists:
        state.wrong("`out` must be an array with at least one axis", out)
    found = state.numeric(result).atom
    if not np.can_cast(found.dtype.numpy, held := state.dtype(out).numpy, "same_kind"):
        state.dead_end(f"`out` holds {held}, so it cannot take {found.dtype.numpy}", TypeError)
    if len(found.shape) > len(out.shape):
        state.dead_end("`out` has fewer axes than the result", ValueError)
    containers.put(state, out, Ellipsis, result)
    return out


delivered: Any = Builtin("delivered", _delivered)
