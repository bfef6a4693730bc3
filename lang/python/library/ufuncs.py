"""What the models of all elementwise functions share: the result's dtype, and their keywords.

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
from typing import Any, Literal, TypeVar

import numpy as np

from chad.lang import ir
from chad.lang.errors import counted
from chad.lang.ir import BOOL, F64, Atom, DType
from chad.lang.ops.records import Primitive
from chad.lang.python.library import layouts
from chad.lang.python.library.arrays import copied, dtype_from, is_array, target_of
from chad.lang.python.values import containers, lists, numbers
from chad.lang.python.values.objects import Builtin, Number, Object
from chad.lang.python.values.registry import define
from chad.lang.python.values.result_types import origins
from chad.lang.python.values.state import DTYPES, ReaderState

Casting = Literal["no", "equiv", "safe", "same_kind", "unsafe"]
_Written = TypeVar("_Written", bound=Callable[..., Any])
_real_function = functools.cache(pkgutil.resolve_name)


def primitive(name: str) -> Any:
    """Return the IR primitive of this name as a function that written models can call."""

    def apply(state: ReaderState, /, *operands: Object) -> Object:
        return state.value_of(
            numbers.computed(state, name, [state.numeric(each) for each in operands])
        )

    return Builtin(name, apply)


def of_primitives(name: str, *results: Primitive) -> Callable[..., Object]:
    """Return the model of the ufunc `name`, given the primitive for each of its results."""
    parts = [primitive(each.name) for each in results]

    def apply(state: ReaderState, /, *operands: Object) -> Object:
        return tuple(state.call(each, *operands) for each in parts)

    return partial(_call, name, Builtin(name, apply) if parts[1:] else parts[0], results[0].arity)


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
    where: Object = True,
    dtype: Object = None,
    casting: Casting = "same_kind",
    order: Object = None,
    subok: Object = True,
) -> Object:
    """Apply `function` as the model of the ufunc `name`, which has `arity` operands."""
    real = _real_function(name)
    if not arity <= len(given) <= arity + real.nout * (out is None):
        state.dead_end(f"`{name}` takes {counted(arity, 'operand')}, and then `out`", TypeError)
    targets = _targets(state, real.nout, given[arity:], out)
    layouts.checked(state, order)
    if not isinstance(subok, bool):
        state.wrong("`subok` must be True or False", subok)
    operands = [state.numeric(each, f"`{name}`") for each in given[:arity]]
    if dtype is not None:
        operands = _in_dtype(state, name, operands, dtype_from(state, dtype, F64), casting)
    kind = _result_type(state, name, operands, casting)
    # Leave the conversion to a primitive where possible. A cast would lose facts (Note [Doubts]).
    promotes = isinstance(function, Builtin) and numbers.promoted(operands)[0] is kind
    if kind.is_float and not promotes:
        operands = [Number(state.builder.cast(each.atom, kind)) for each in operands]
    if where is not True:
        operands = [_harmless(state, mask_from(state, where), each) for each in operands]
    values = (state.value_of(each) if each.atom.shape else each for each in operands)
    found = state.call(function, *values)
    results = [
        deliver(state, state.value_of(replace(state.numeric(each), weak=False)), to, where, casting)
        for each, to in zip(found if isinstance(found, tuple) else (found,), targets, strict=True)
    ]
    return tuple(results) if len(results) > 1 else results[0]


def _targets(
    state: ReaderState, count: int, by_position: tuple[Object, ...], out: Object
) -> tuple[Object, ...]:
    """Return the array that each of the results goes into, or None for a new one."""
    if isinstance(out, tuple) and len(out) != count:
        state.dead_end(f"`out` must be a tuple of {counted(count, 'array')}", ValueError)
    given = out if isinstance(out, tuple) else by_position or (out,)
    targets = (*given, *[None] * (count - len(given)))
    if len({getattr(each, "shape", each is None) for each in targets}) > 1:
        state.fail("give `out` as a tuple, with an array of the same shape for each result")
    return targets


def _samples(operands: list[Number]) -> list[Any]:
    ones = [each.atom.dtype.numpy.type(1) for each in operands]
    return [one.item() if each.weak else one for one, each in zip(ones, operands, strict=True)]


def _result_type(
    state: ReaderState, name: str, operands: list[Number], casting: str, **options: Object
) -> DType:
    """Return the dtype that the real function gives for these operands, or reject them."""
    if casting in ("no", "equiv") and any(each.weak for each in operands):
        state.fail(f"`casting={casting!r}` is not supported for Python's numbers; leave it out")
    try:
        with np.errstate(all="ignore"):
            found = _real_function(name)(*_samples(operands), casting=casting, **options)
    except TypeError as error:
        state.dead_end(str(error), TypeError)
    return _supported(state, name, np.asarray(found[0] if type(found) is tuple else found).dtype)


def _supported(state: ReaderState, name: str, dtype: np.dtype[Any]) -> DType:
    if dtype not in DTYPES:
        state.fail(
            f"`{name}` gives {dtype} for bools, which is not supported;"
            " convert them with `.astype(float)`"
        )
    return DTYPES[dtype]


def _in_dtype(
    state: ReaderState, name: str, operands: list[Number], dtype: DType, casting: str
) -> list[Number]:
    """Convert the operands as the real function does when it is asked for a result of `dtype`."""
    _result_type(state, name, operands, casting, dtype=dtype.numpy)
    real = _real_function(name)
    given = [
        it if (it := type(each)) in (int, float) else np.dtype(it) for each in _samples(operands)
    ]
    loop = real.resolve_dtypes(
        (*given, *[None] * real.nout),
        signature=(*[None] * real.nin, *[dtype.numpy] * real.nout),
        casting=casting,
    )
    converted = [
        state.numeric(copied(state, state.value_of(each), _supported(state, name, kind).numpy))
        for each, kind in zip(operands, loop, strict=False)
    ]
    if _result_type(state, name, converted, casting) is not dtype:
        state.fail(f"this `dtype` of `{name}` is not supported; use `.astype`")
    return converted


def mask_from(state: ReaderState, where: Object) -> Atom:
    """Return a `where` argument as bools. NumPy converts lists and numbers, but not arrays."""
    if is_array(where) and state.dtype(where) is not BOOL:
        state.dead_end("`where` must hold bools", TypeError)
    found = state.numeric(where, "`where`")
    if origins(where) and found.atom.dtype is not BOOL:
        state.fail("`where` must hold bools")
    return state.as_bool(found.atom)


def _harmless(state: ReaderState, mask: Atom, operand: Number) -> Number:
    """Put ones where the mask is false, so that no check fails and no slope is NaN there."""
    if operand.weak and operand.atom.dtype.is_float:
        return operand
    one = ir.constant(1, operand.atom.dtype)
    if operand.weak:  # it must stay a number, to adapt to the other operand
        is_used = lists.builtin(state, "any", mask)
        return replace(operand, atom=state.builder.apply("where", is_used, operand.atom, one))
    return Number(numbers.applied(state, "where", mask, operand.atom, one))


def deliver(
    state: ReaderState,
    result: Object,
    out: Object,
    where: Object = True,
    casting: Any = "same_kind",
) -> Object:
    """Write the result into `out` and return `out`. If `out` is None, return the result.

    Elements that `where` leaves out keep their values. In a new array they are 0, as in `np.empty`.
    """
    out = out[0] if isinstance(out, tuple) and len(out) == 1 else out
    if out is None and where is True:
        return result
    found = state.numeric(result).atom
    if out is None:
        blank = ir.constant(0, found.dtype)
        return state.wrap(numbers.applied(state, "where", mask_from(state, where), found, blank))
    out = target_of(state, out, "`out`")
    if not np.can_cast(found.dtype.numpy, held := state.dtype(out).numpy, casting):
        state.dead_end(f"`out` holds {held}, so it cannot take {found.dtype.numpy}", TypeError)
    if casting == "unsafe" or where is not True:
        result = copied(state, state.wrap(found), held)
    if where is not True:
        new, old = state.numeric(result), state.numeric(out)
        result = state.wrap(numbers.selected(state, mask_from(state, where), new, old))
    if len(state.numeric(result).atom.shape) > len(out.shape):
        state.dead_end("`out` has fewer axes than the result", ValueError)
    containers.put(state, out, Ellipsis, result)
    return out


delivered: Any = Builtin("delivered", deliver)
masked_by: Any = Builtin("masked_by", lambda state, where: state.wrap(mask_from(state, where)))
