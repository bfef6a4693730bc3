"""What the written functions call where Python has no words for it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from chad.lang.arrays import notation
from chad.lang.arrays.values import Shape
from chad.lang.ir import F64, ZERO, Atom
from chad.lang.python.library import arrays
from chad.lang.python.library.axes import chosen_axes, is_one, one_axis, reduced_axes, size_of
from chad.lang.python.values import indexing, lists, numbers
from chad.lang.python.values.objects import Builtin, Number, Object, number
from chad.lang.python.values.registry import MODELS
from chad.lang.python.values.state import ReaderState


def floats(x: Any) -> Any:
    return np.asarray(x) / 1


def listless(x: Any) -> Any:
    """A Python number stays one, so that it takes the type of what it meets."""
    return np.array(x) if isinstance(x, (list, tuple)) else x


def holds_anywhere(test: Any) -> Any:
    """Do what `np.any` does, as a sum, so that the array of bools is never stored."""
    return np.sum(test) > 0


def _on_floats(name: str, state: ReaderState, /, *operands: Object) -> Object:
    given = [Number(arrays.atom_of(state, each)) for each in operands]
    dtype = numbers.promoted(given)[0]
    atoms = (state.builder.cast(each.atom, dtype if dtype.is_float else F64) for each in given)
    return state.wrap(lists.builtin(state, name, *atoms))


def _of_the_language(name: str) -> Any:
    return Builtin(name, partial(_on_floats, name))


cholesky, logdet, solve = map(_of_the_language, ("cholesky", "logdet", "solve"))
det_sign = _of_the_language("det_sign")
solve_lower, solve_upper = map(_of_the_language, ("solve_lower", "solve_upper"))
stop_gradient = _of_the_language("stop_gradient")
linked: Any = Builtin("linked", arrays.linked)
# `range` as a tuple, for a loop that must be written out.
counted: Any = Builtin(
    "counted", lambda state, count: tuple(range(state.known(count, "this count")))
)


def _intrinsic(implementation: Callable[..., Object]) -> Any:
    return Builtin(implementation.__name__, implementation)


# These check an argument as NumPy does, and return it in its plainest form.
axis, axes, axes_to_reduce = map(_intrinsic, (one_axis, chosen_axes, reduced_axes))


@_intrinsic
def integer(state: ReaderState, value: Object, what: str) -> Object:
    return number(state.integer(value, what))


@_intrinsic
def size(state: ReaderState, value: Object, what: str) -> Object:
    return number(size_of(state, value, what))


@_intrinsic
def constant_if_possible(state: ReaderState, value: Object) -> Object:
    """Return an integer, as a constant if it follows from the function's arguments alone."""
    atom = state.integer(value, "this count")
    if all(each in state.inputs for each in state.sources(atom)):
        state.freeze_sources(atom)
    return number(atom)


@_intrinsic
def has_one_row(state: ReaderState, a: Object) -> Object:
    return is_one(state, arrays.view_of(state, a).shape[0], "give the array a fixed shape")


@_intrinsic
def is_known_empty(state: ReaderState, a: Object) -> Object:
    """Tell whether an array is empty in every call, for a type that must not vary as it runs."""
    return ZERO in arrays.view_of(state, a).shape


@_intrinsic
def read_only(state: ReaderState, a: Object) -> Object:
    return replace(a, read_only=True)


@_intrinsic
def real_dtype(state: ReaderState, name: str, *values: Object) -> Object:
    """Return the dtype that the real function gives for such values, where its versions differ."""

    def sample(value: Object) -> Object:
        found = state.numeric(value, "NumPy")
        ones = np.ones((2,) * len(found.atom.shape), found.atom.dtype.numpy)[()]
        return ones.item() if found.weak else ones

    samples = [None if each is None else sample(each) for each in values]
    try:
        return np.asarray(MODELS[name].real_function(*samples)).dtype
    except (IndexError, TypeError, ValueError) as error:
        state.dead_end(f"`{name}` does not take these arguments: {error}", type(error))


@_intrinsic
def common_dtype(state: ReaderState, *values: Object) -> Object:
    """Return the dtype in which the values meet. Python's numbers give way to NumPy's."""
    return numbers.promoted([state.numeric(each, "NumPy") for each in values])[0].numpy


@_intrinsic
def each_matrix(state: ReaderState, function: Object, *stacks: Object) -> Object:
    """Apply a function of matrices to stacks of them. The leading axes broadcast."""
    builder, atoms = state.builder, [arrays.atom_of(state, each) for each in stacks]

    def element(at: Shape) -> Atom:
        matrices = (builder.index(each, notation.stretched(each.shape[:-2], at)) for each in atoms)
        return arrays.atom_of(state, state.call(function, *map(state.wrap, matrices)))

    batch = notation.broadcast(state.context, [each.shape[:-2] for each in atoms])
    return state.wrap(state.build(batch, element))


@_intrinsic
def indices(state: ReaderState, given: Object) -> Object:
    """Do what `np.asarray` does, but take an empty list for one of integers."""
    view = arrays.view_of(state, given)
    if ZERO in view.shape and not arrays.is_array(given):
        return arrays.copied(state, view, int)
    return indexing.value_of(state, view)


def integers(given: Any) -> Any:
    """Return indices or counts as integers. Bools count as 0 and 1, and floats are rejected."""
    found = indices(given)
    if found.dtype.kind == "f":
        raise TypeError("this needs integers, not floats; use `.astype(int)`")
    return np.asarray(found, int)
