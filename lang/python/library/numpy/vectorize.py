"""The model of `np.vectorize`, whether its object is made inside the function or outside."""

from __future__ import annotations

import ast
from functools import partial
from typing import Any

import numpy as np

from chad.lang.ir import F64, TRUE
from chad.lang.python.library import arrays, intrinsics
from chad.lang.python.values import attributes, complexes, containers, doubts, lists, operators
from chad.lang.python.values.objects import Builtin, Number, Object
from chad.lang.python.values.registry import builtin, special
from chad.lang.python.values.state import ReaderState

# The call that finds the result's dtype gets NumPy's numbers, except in a few versions.
_TRIES_NUMPYS_NUMBERS = np.vectorize(lambda x: x)(np.ones(1, np.float32)).dtype == np.float32


@builtin("numpy.vectorize")
def _vectorize(
    state: ReaderState,
    pyfunc: Object = ...,
    otypes: Object = None,
    doc: Object = None,
    excluded: Object = None,
    cache: Object = False,
    signature: Object = None,
) -> Object:
    if pyfunc is ...:  # it is a decorator with options
        options = (otypes, doc, excluded, cache, signature)
        return Builtin("vectorize", partial(_decorate, options))
    if not state.call(intrinsics.is_function, pyfunc):
        state.wrong("`vectorize` needs a function", pyfunc)
    if lists.is_list(excluded):
        excluded = _all_of(state, excluded)
    fields = {
        "pyfunc": pyfunc,
        "otypes": None if otypes is None else _dtypes(state, otypes),
        "excluded": () if excluded is None else excluded,
        "cache": cache,
        "signature": signature,
    }
    return state.new_box(np.vectorize, fields)


def _decorate(
    options: tuple[Object, ...], state: ReaderState, /, *given: Object, **named: Object
) -> Object:
    if named or len(given) != 1:
        state.fail("`np.vectorize` without a function is a decorator, which takes one", TypeError)
    return _vectorize(state, *given, *options)


def _all_of(state: ReaderState, items: Object) -> tuple[Object, ...]:
    return containers.unrolled(state, containers.iterated(state, items), "the length of this list")


def _dtypes(state: ReaderState, otypes: Object) -> tuple[Object, ...]:
    return tuple(
        np.dtype(complex) if each in (complex, "D") else arrays.dtype_from(state, each, F64).numpy
        for each in _all_of(state, otypes)
    )


@special("__call__", np.vectorize)
def _call(state: ReaderState, owner: Object, /, *given: Object, **named: Object) -> Object:
    function, otypes, excluded, cache, signature = (
        attributes.get(state, owner, each)
        for each in ("pyfunc", "otypes", "excluded", "cache", "signature")
    )
    if signature is not None:
        state.fail("`signature` of `vectorize` is not supported; use a comprehension")
    if otypes is None and state.known(cache, "`cache`"):
        state.fail("`cache` of `vectorize` is not supported; give `otypes` instead")
    every: dict[int | str, Object] = dict(enumerate(given)) | named
    mapped = [
        key
        for key in every
        if state.truth(operators.compare(state, ast.In(), key, excluded)) is not TRUE
    ]
    if not mapped:
        if every or state.truth(excluded) is TRUE:
            state.fail("this call of a `vectorize`d function has no argument to run over")
        return state.call(function)

    def on_elements(state: ReaderState, /, *elements: Object) -> Object:
        values = every | dict(zip(mapped, elements, strict=True))
        found = state.call(
            function, *(values[k] for k in range(len(given))), **{k: values[k] for k in named}
        )
        results = found if isinstance(found, tuple) else (found,)
        real = [complexes.parts(state, it)[0] if complexes.is_complex(it) else it for it in results]
        if not all(map(lists.is_number, real)) or (isinstance(found, tuple) and len(found) < 2):
            state.fail("a `vectorize`d function must return a number, or a tuple of several")
        return results

    operands = tuple(every[key] for key in mapped)
    kinds = None if otypes is None else _dtypes(state, otypes)
    return state.call(_mapped, Builtin("pyfunc", on_elements), operands, kinds)


def _certain_dtype(state: ReaderState, value: Object) -> Object:
    """Return the dtype of the first result, which NumPy gives to all the others."""
    if complexes.is_complex(value):
        return state.call(getattr, state.call(np.asarray, value), "dtype")
    found = state.numeric(value)
    doubts.rule_out(state, found.doubts)
    if isinstance(value, Number) and value.is_bool_on_some_paths:
        state.fail("the type of this function's result depends on its argument; give `otypes`")
    return found.atom.dtype.numpy


_CERTAIN_DTYPE: Any = Builtin("certain_dtype", _certain_dtype)


def _mapped(function: Any, operands: Any, kinds: Any) -> Any:
    shape = np.broadcast_shapes(*[np.shape(each) for each in operands])
    columns = [np.broadcast_to(each, shape).flatten() for each in operands]
    if kinds is None:
        if len(columns[0]) == 0:
            raise ValueError("`vectorize` needs `otypes` for empty arrays")
        firsts = [each[0] if _TRIES_NUMPYS_NUMBERS else each[0].item() for each in columns]
        kinds = [_CERTAIN_DTYPE(each) for each in function(*firsts)]
    outputs = [np.zeros(len(columns[0]), each) for each in kinds]
    for k in range(len(columns[0])):
        results = function(*[each[k].item() for each in columns])
        if len(results) != len(outputs):
            raise NotImplementedError("`otypes` must have a dtype for each result")
        for output, result in zip(outputs, results, strict=True):
            output[k] = result
    shaped = [each.reshape(shape).copy() for each in outputs]
    return shaped[0] if len(shaped) == 1 else tuple(shaped)
