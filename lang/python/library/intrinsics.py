"""Helpers that written models call for what plain NumPy code cannot say.

For example, `intrinsics.axis(axis, a.ndim)` checks an axis while compiling, and
`intrinsics.solve(a, b)` emits the IR's own operation. See Note [Written functions].
"""

from __future__ import annotations

import math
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
from chad.lang.python.values import lists, loading, numbers, views
from chad.lang.python.values.objects import Array, Builtin, Number, Object, number
from chad.lang.python.values.registry import MODELS
from chad.lang.python.values.scopes import Closure
from chad.lang.python.values.state import ReaderState


def floats(x: Any) -> Any:
    """Return `x` as an array of floats. float32 stays float32, and integers become float64."""
    return np.asarray(x) / 1


def listless(x: Any) -> Any:
    """Return a list or a tuple as an array, and any other value as it is.

    Unlike `np.asarray`, this leaves a Python number alone, so it still adapts to NumPy's dtypes.
    """
    return np.array(x) if isinstance(x, (list, tuple)) else x


def holds_anywhere(test: Any) -> Any:
    """Tell whether any element is true. This is a sum, so the array of bools is never stored."""
    return np.sum(test) > 0


def _on_floats(name: str, state: ReaderState, /, *operands: Object) -> Object:
    """Apply a function of the .ad library, after converting the operands to one float type."""
    given = [Number(arrays.atom_of(state, each)) for each in operands]
    dtype = numbers.promoted(given)[0]
    atoms = (state.builder.cast(each.atom, dtype if dtype.is_float else F64) for each in given)
    return state.wrap(lists.builtin(state, name, *atoms))


def _of_the_language(name: str) -> Any:
    """Return the .ad function of this name as a function that written models can call."""
    return Builtin(name, partial(_on_floats, name))


cholesky, logdet, solve = map(_of_the_language, ("cholesky", "logdet", "solve"))
det_sign = _of_the_language("det_sign")
solve_lower, solve_upper = map(_of_the_language, ("solve_lower", "solve_upper"))
stop_gradient = _of_the_language("stop_gradient")
linked: Any = Builtin("linked", arrays.linked)
target: Any = Builtin("target", arrays.target_of)
# `counted(n)` is `tuple(range(n))`. A loop over it is unrolled, so `n` must be a constant.
counted: Any = Builtin(
    "counted", lambda state, count: tuple(range(state.known(count, "this count")))
)


def _intrinsic(implementation: Callable[..., Object]) -> Any:
    """Let written models call a function that takes the `ReaderState` first."""
    return Builtin(implementation.__name__, implementation)


# Each takes an `axis` argument and a rank, checks it as NumPy does, and returns positions from 0.
axis, axes, axes_to_reduce = map(_intrinsic, (one_axis, chosen_axes, reduced_axes))


@_intrinsic
def integer(state: ReaderState, value: Object, what: str) -> Object:
    """Return the value as a Python integer, or reject it. `what` names it in the message."""
    return number(state.integer(value, what))


@_intrinsic
def size(state: ReaderState, value: Object, what: str) -> Object:
    """Return the value as a Python integer that is not negative, or reject it."""
    return number(size_of(state, value, what))


@_intrinsic
def constant_if_possible(state: ReaderState, value: Object) -> Object:
    """Return an integer, as a constant if it depends only on integer arguments and sizes.

    The user's function is then compiled again for each value of those.
    """
    atom = state.integer(value, "this count")
    if all(each in state.inputs for each in state.sources(atom)):
        state.fix_sources(atom)
    return number(atom)


@_intrinsic
def has_one_row(state: ReaderState, a: Object) -> Object:
    """Tell, while compiling, whether the first axis of an array has length 1."""
    return is_one(state, arrays.view_of(state, a).shape[0], "give the array a fixed shape")


@_intrinsic
def is_known_empty(state: ReaderState, a: Object) -> Object:
    """Tell whether an array is known to be empty while compiling, where that decides a type."""
    return ZERO in arrays.view_of(state, a).shape


@_intrinsic
def read_only(state: ReaderState, a: Array) -> Object:
    """Return a view of an array that cannot be written to."""
    return replace(a, read_only=True)


@_intrinsic
def real_dtype(state: ReaderState, name: str, *values: Object, **options: Object) -> Object:
    """Return the dtype of the result of the real function, by calling it on arrays of ones.

    Use this where the dtype differs between the versions of NumPy or SciPy.
    """

    def sample(value: Object) -> Object:
        found = state.numeric(value, "NumPy")
        ones = np.ones((2,) * len(found.atom.shape), found.atom.dtype.numpy)[()]
        return ones.item() if found.weak else ones

    samples = [None if each is None else sample(each) for each in values]
    try:
        loading.load_for(name)
        return np.asarray(MODELS[name].real_function(*samples, **options)).dtype
    except (IndexError, TypeError, ValueError) as error:
        state.dead_end(f"`{name}` does not take these arguments: {error}", type(error))


@_intrinsic
def dtype_of_method(
    state: ReaderState, ufunc: Object, method: str, a: Object, **options: Object
) -> Object:
    """Return the dtype that a ufunc's `reduce` or the like gives for `a`, or raise as it does."""
    view = arrays.view_of(state, a)
    if options.get("dtype") is not None:
        options["dtype"] = arrays.dtype_from(state, options["dtype"], F64).numpy
    sample = np.ones((1,) * len(view.shape), state.dtype(view).numpy)
    try:
        found = np.asarray(getattr(ufunc, method)(sample, **options)).dtype
    except (RuntimeError, TypeError, ValueError) as error:
        state.dead_end(str(error), TypeError if isinstance(error, TypeError) else type(error))
    return arrays.dtype_from(state, found, F64).numpy


def gathered(a: Any, chosen: Any) -> Any:
    """Return an array in which the chosen axes have become one, which is the first."""
    front = np.moveaxis(a, chosen, counted(len(chosen)))
    if len(chosen) == 1:
        return front
    return front.reshape(math.prod(front.shape[: len(chosen)]), *front.shape[len(chosen) :])


def cast_by_rule(a: Any, dtype: Any, casting: Any) -> Any:
    """Return `a` as an array of this dtype, if NumPy's rule `casting` allows that."""
    a = np.asarray(a)
    if not np.can_cast(a.dtype, dtype, casting):
        raise TypeError("the rule `casting` does not allow a conversion to this dtype")
    return np.asarray(a, dtype)


@_intrinsic
def is_function(state: ReaderState, value: Object) -> Object:
    """Tell whether a value can be called."""
    is_plain = isinstance(value, Builtin | Closure) or callable(value)
    return is_plain or bool(state.special_method(value, "__call__"))


@_intrinsic
def is_pythons(state: ReaderState, value: Object) -> Object:
    """Tell whether a value is one of Python's own numbers, a list or a tuple."""
    return state.type_of(value) in (bool, int, float, list, tuple)


@_intrinsic
def is_masked(state: ReaderState, where: Object) -> Object:
    """Tell whether a `where` argument is anything but its default, which is True."""
    return where is not True


@_intrinsic
def known(state: ReaderState, value: Object, what: str) -> Object:
    """Return an integer or a bool that must be known while compiling."""
    return state.known(value, what)


@_intrinsic
def common_dtype(state: ReaderState, *values: Object) -> Object:
    """Return the dtype that NumPy promotes the values to. Python's numbers adapt to NumPy's."""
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
    """Return `np.asarray(given)`, except that an empty list gives integers and not floats."""
    view = arrays.view_of(state, given)
    if ZERO in view.shape and not arrays.is_array(given):
        return arrays.copied(state, view, int)
    return views.value_of(state, view)


def integers(given: Any) -> Any:
    """Return indices or counts as integers. Bools count as 0 and 1, and floats are rejected."""
    found = indices(given)
    if found.dtype.kind == "f":
        raise TypeError("indices and counts must be integers, not floats; use `.astype(int)`")
    return np.asarray(found, int)
