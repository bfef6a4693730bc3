"""The functions that treat the real and the imaginary parts alike, and those that ask for types."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from inspect import Parameter
from typing import Any

import numpy as np

from chad.lang.python.library.stand_ins.complex import complex_of, is_complex, viewing
from chad.lang.python.values import complexes, containers, lists, loading
from chad.lang.python.values.objects import Array, Builtin, ListBox, Number, Object, Rows
from chad.lang.python.values.registry import COMPLEX_MODELS, MODELS
from chad.lang.python.values.state import ReaderState

# The functions, by the positions of their operands that hold values, and not axes or indices.
_BY_PARTS = {
    (0,): "array asarray asanyarray ascontiguousarray asfortranarray asarray_chkfinite copy astype"
    " reshape ravel transpose matrix_transpose swapaxes moveaxis rollaxis squeeze expand_dims flip"
    " fliplr flipud roll rot90 tile repeat take take_along_axis delete diag diagonal diagflat tril"
    " triu trace broadcast_to resize pad split array_split hsplit vsplit dsplit unstack sum nansum"
    " cumsum cumulative_sum mean diff ediff1d gradient trapezoid round around nan_to_num"
    " concatenate stack hstack vstack dstack column_stack block atleast_1d atleast_2d"
    " atleast_3d lib.stride_tricks.sliding_window_view scipy.linalg.block_diag"
    " scipy.linalg.circulant scipy.integrate.trapezoid scipy.integrate.cumulative_trapezoid",
    (0, 1): "append linspace full_like copyto fill_diagonal",
    (1,): "full compress extract choose",
    (2,): "interp",
    (0, 2): "insert put",
    (1, 2): "where select",
}
# These make an array whose imaginary part is 0.
_MAKERS = "zeros ones empty eye identity arange tri ndarray zeros_like ones_like empty_like"
_VALUES = [
    "initial",
    "constant_values",
    "end_values",
    "prepend",
    "append",
    "left",
    "right",
    "to_end",
    "to_begin",
]
# The result of these is complex if any operand is. That of the others follows their first.
_PROMOTING = ("append", "linspace", "where", "select", ".diff", "block_diag")
_NOT_LINEAR = ("maximum", "minimum", "median")  # among the modes of `pad`


def _part(state: ReaderState, value: Object, which: int) -> Object:
    """Return the real or the imaginary part of a value, or of each item in it."""
    if complexes.is_complex(value):
        return complexes.parts(state, value)[which]
    if isinstance(value, tuple):
        return tuple(_part(state, each, which) for each in value)
    if isinstance(value, ListBox):
        rows = state.store.items(value)
        if not isinstance(rows, Rows):
            return state.new_list(_part(state, rows, which))
        mapped = Rows(rows.length, lambda at: _part(state, rows.item(at), which))
        return containers.as_list(state, mapped)
    if not which or not (isinstance(value, Array | Rows | range) or lists.is_number(value)):
        return value
    is_weak = lists.is_number(value) and state.numeric(value).weak
    return state.type_of(value)(0) if is_weak else state.call(np.zeros_like, value)


def _joined(state: ReaderState, real: Object, imag: Object, is_new: bool) -> Object:
    """Join results, which may be lists of arrays. Those that `is_new` may not share memory."""
    if isinstance(real, tuple) or lists.is_list(real):
        sides = (containers.iterated(state, each) for each in (real, imag))
        pairs = zip(*(containers.unrolled(state, it, "a count") for it in sides), strict=True)
        items = tuple(_joined(state, a, b, is_new) for a, b in pairs)
        return items if isinstance(real, tuple) else state.new_list(items)
    if real is None:
        return None
    types = {state.dtype(it) if isinstance(it, Array) else None for it in (real, imag)}
    if is_new or len(types) > 1 or not all(each and each.is_float for each in types):
        return state.call(complex_of, real, imag)
    assert isinstance(real, Array) and isinstance(imag, Array)
    if real.shape != imag.shape:  # the two calls have each computed a size
        imag = state.call(np.reshape, imag, state.call(np.shape, real))
    return complexes.new(state, real, imag)


def _is_complex_type(dtype: Any) -> bool:
    return isinstance(dtype, type | str | np.dtype) and np.dtype(dtype).kind == "c"


def _real_dtype(state: ReaderState, dtype: Any) -> Object:
    if dtype is not None and not _is_complex_type(dtype):
        state.needs_real("an array of real numbers")
    return None if dtype is None else np.finfo(dtype).dtype


def _by_parts(
    values: tuple[int, ...], name: str, state: ReaderState, /, *given: Object, **named: Object
) -> Object:
    """Call a function on the real parts, and then on the imaginary ones."""
    loading.load_for(name)
    parameters = [*MODELS[name].signature.parameters.values()]
    is_spread = parameters[0].kind is Parameter.VAR_POSITIONAL
    names = [each.name for each in parameters if each.kind is not Parameter.KEYWORD_ONLY]
    places = [*range(len(given)), *named]
    titles = [*(names[min(k, len(names) - 1)] for k in range(len(given))), *named]
    holding = {
        *(names[min(k, len(names) - 1)] for k in values),
        *_VALUES,
        *names[:1] * name.endswith("_like"),
    }
    operands, are_complex = dict(zip(places, (*given, *named.values()), strict=True)), False
    for place, title in zip(places, titles, strict=True):
        value = operands[place]
        if title == "dtype" and not values and value is not None and not _is_complex_type(value):
            return _of_real_part(MODELS[name].real_function, state, *given, **named)
        if title == "dtype":
            operands[place] = _real_dtype(state, value)
        elif title in holding:
            are_complex |= complexes.are_among([value])
        elif complexes.are_among([value]) or (title == "out" and value is not None):
            state.needs_real(f"`{title}` of `{name}`")
        elif title == "mode" and value in _NOT_LINEAR:
            state.needs_real(f"this mode of `{name}`")

    def call(which: int) -> Object:
        own = [
            _part(state, operands[place], which) if title in holding else operands[place]
            for place, title in zip(places, titles, strict=True)
        ]
        keywords = dict(zip(named, own[len(given) :], strict=True))
        return state.call(MODELS[name].real_function, *own[: len(given)], **keywords)

    if values and not name.endswith(_PROMOTING):
        by_title = dict(zip(titles, (*given, *named.values()), strict=True))
        first, dtype = by_title.get(names[min(values[0], len(names) - 1)]), by_title.get("dtype")
        if dtype is None and (
            name.endswith("astype") or (are_complex and not complexes.are_among([first]))
        ):
            state.needs_real(f"`{name}` of a real array")
    is_mixed = is_spread and not all(complexes.are_among([each]) for each in given)
    if is_mixed and "atleast" in name:
        state.needs_real(f"`{name}` of several arrays")
    return _joined(state, call(0), call(1) if values else 0.0, not (values and are_complex))


def _with_first(
    state: ReaderState,
    function: Object,
    change: Callable[[Object], Object],
    given: Sequence[Object],
    named: Mapping[str, Object],
) -> Object:
    if not given or complexes.are_among([*given[1:], *named.values()]):
        state.needs_real("this argument")
    return state.call(function, change(given[0]), *given[1:], **named)


def _of_real_part(
    function: Callable[..., Any], state: ReaderState, /, *given: Object, **named: Object
) -> Object:
    return _with_first(state, function, partial(_part, state, which=0), given, named)


def _of_truth(
    function: Callable[..., Any], state: ReaderState, /, *given: Object, **named: Object
) -> Object:
    return _with_first(state, function, partial(state.call, np.not_equal, 0), given, named)


def _of_types(
    function: Callable[..., Any], state: ReaderState, /, *given: Object, **named: Object
) -> Object:
    """Ask NumPy a question about types, with a live sample of each complex value."""

    def sample(value: Object) -> Object:
        if not complexes.is_complex(value) and not isinstance(value, Array | Number):
            return value
        if (kind := state.call(type, value)) in (complex, float, int, bool):
            return kind(0) if isinstance(kind, type) else None
        return state.call(getattr, value, "dtype")

    return state.outside.fixed(
        "a dtype", partial(function, **named) if named else function, *map(sample, given)
    )


def _each_apart(function: Any, *given: Any, **named: Any) -> Any:
    """Call a function that gives an array for each operand, with that operand's own type."""
    real, imag = [function(*[part(each) for each in given], **named) for part in (np.real, np.imag)]
    arrays = [np.asarray(each) for each in given]
    return tuple(
        [
            viewing(a, b) if is_complex(it) else a
            for a, b, it in zip(real, imag, arrays, strict=True)
        ]
    )


def _define(names: str, model: Callable[..., Object], is_named: bool = False) -> None:
    for each in names.split():
        name = each if each.startswith("scipy.") else f"numpy.{each}"
        first = name if is_named else pkgutil.resolve_name(name)
        COMPLEX_MODELS[name] = Builtin(name, partial(model, first))


for _values, _names in (*_BY_PARTS.items(), ((), _MAKERS)):
    _define(
        _names,
        partial(_by_parts, _values),
        is_named=True,
    )
_define("shape ndim size", _of_real_part)
_define("any all nonzero count_nonzero flatnonzero argwhere", _of_truth)
_define(
    "meshgrid broadcast_arrays",
    lambda function, state, *given, **named: state.call(_each_apart, function, *given, **named),
)
_define("result_type can_cast", _of_types)
