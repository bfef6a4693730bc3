"""Adam (Kingma and Ba, 2015). The update is IR, so that it runs as one pass on any back end."""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from chad._calling.flat import program_of, tensors
from chad._calling.function import Function
from chad._calling.options import RunOptions
from chad._calling.pipeline import Recipe
from chad._calling.program_function import flat_function
from chad.interp.automatic import for_repeated_calls, is_jax_array
from chad.lang import ir
from chad.lang.arrays import notation
from chad.lang.arrays.values import Context, Tensor, Value, atoms
from chad.lang.errors import NOWHERE, Error, InputError
from chad.lang.foreign import as_array, has_array
from chad.lang.ir import Atom, Var
from chad.lang.ir.builder import Builder
from chad.lang.nested import map_leaves
from chad.lang.ops.formulas import Term, call, where

_Moments = tuple[Function | None, Any, Any]  # the compiled update, once there is one, and both


def moved(
    context: Context,
    leaves: Sequence[Atom],
    step: Atom,
    settings: Sequence[Atom],
    goes: Atom = ir.TRUE,
    bounds: Sequence[Atom] = (),
) -> list[Atom]:
    """Emit one step of Adam, from a parameter, its two moments and its gradient.

    Return the next parameter and moments. `step` counts from 1, and `settings` are
    `Adam._settings`. If `goes` is false, nothing changes. `bounds` are the lower and the upper.
    """
    builder, dtype = context.builder, leaves[0].dtype
    count, lr, beta1, beta2, epsilon = (Term(builder, each) for each in (step, *settings))
    going = Term(builder, goes)
    wide = (
        lr / (1 - beta1**count),
        1 / call("sqrt", 1 - beta2**count),
        where(going, 1 - beta1, 0),
        where(going, 1 - beta2, 0),
        epsilon,
    )
    rate, unbias, first, second, epsilon = (call(dtype.value, each) for each in wide)
    tiny = float(np.finfo(dtype.numpy).tiny)

    def towards(old: Term, new: Term, share: Term) -> Term:
        mean = old + share * (new - old)
        return where(call("abs", mean) < tiny, 0, mean)  # subnormal numbers are slow

    def element(at: tuple[Atom, ...]) -> Value:
        x, mean, square, slope = (Term(builder, builder.index(each, at)) for each in leaves)
        mean, square = towards(mean, slope, first), towards(square, slope * slope, second)
        following = x - rate * mean / (call("sqrt", square) * unbias + epsilon)
        for limit, bound in zip(("max", "min"), bounds, strict=False):
            following = call(limit, following, Term(builder, builder.index(bound, at)))
        return tensors([where(going, following, x).atom, mean.atom, square.atom])

    return atoms(notation.build(context, leaves[0].shape, element))


@functools.cache
def _update(dtype: ir.DType, backend: str) -> Function:
    size = Var(ir.I64)
    vectors, numbers = [Var(dtype, (size,)) for _ in range(4)], [Var(ir.F64) for _ in range(5)]
    builder = Builder([*vectors, *numbers])
    context = Context(builder, {}, Tensor(ir.constant(0, ir.F64)))
    function = builder.finish(moved(context, vectors, numbers[0], numbers[1:]))
    program = program_of("adam", NOWHERE, function)
    return flat_function(Recipe(program, "adam", options=RunOptions(backend)), list)


def _array(value: Any) -> Any:
    if type(value) is np.ndarray:
        return value
    return as_array(value) if has_array(value) else np.asarray(value)


def _first_moments(x: Any) -> _Moments:
    if x.dtype.kind != "f":
        raise ValueError
    dtype = ir.F32 if x.itemsize <= 4 else ir.F64
    zeros = np.zeros(x.size, dtype.numpy)
    return None, zeros, zeros


def _update_for(x: Any, mean: Any) -> Function:
    dtype = ir.F32 if mean.dtype == np.float32 else ir.F64
    # A function is quickest for the sizes of its latest call, so each array gets a copy of its own.
    return copy.copy(_update(dtype, "jax" if is_jax_array(x) else for_repeated_calls()))


def check_number(name: str, value: object, low: float, high: float = math.inf) -> None:
    if not (isinstance(value, Real) and low <= float(value) < high):
        limit = f" and below {high}" if high < math.inf else ""
        raise Error(f"`{name}` must be a number of at least {low}{limit}, not {value!r}")


class Adam:
    """One step at a time, on any nested parameters. `lr` may be changed between steps.

    adam = chad.Adam(lr=0.01)
    for _ in range(1000):
        params = adam.step(params, gradient(params))
    """

    def __init__(
        self, lr: float = 0.01, betas: tuple[float, float] = (0.9, 0.999), epsilon: float = 1e-8
    ) -> None:
        check_number("lr", lr, 0)
        check_number("epsilon", epsilon, 0)
        for each in betas:
            check_number("betas", each, 0, 1)
        self.lr, self.betas, self.epsilon = lr, betas, epsilon
        self._steps = 0
        self._moments: list[_Moments] = []

    def __getstate__(self) -> dict[str, Any]:
        """Give what a pickle or a copy keeps: the settings and the moments, but no machine code."""
        moments = [(None, np.asarray(a), np.asarray(b)) for _, a, b in self._moments]
        return vars(self) | {"_moments": moments}

    @property
    def _settings(self) -> list[float]:
        return [float(each) for each in (self.lr, *self.betas, self.epsilon)]

    def step(self, params: Any, gradient: Any) -> Any:
        """Return the new parameters, nested as the old. A part with a gradient of None is kept."""
        numbers, moments = [float(self._steps + 1), *self._settings], list[_Moments]()
        earlier = iter(self._moments)

        def leaf(value: Any, slope: Any) -> Any:
            if slope is None:
                return value
            x, slope = _array(value), _array(slope)
            update, mean, square = next(earlier) if self._steps else _first_moments(x)
            if x.shape != slope.shape or x.size != mean.size:
                raise ValueError
            update = update or _update_for(x, mean)
            new, mean, square = update(x.ravel(), mean, square, slope.ravel(), *numbers)
            moments.append((update, mean, square))
            if x.shape:
                return new.reshape(x.shape)
            return new.item() if type(value) is float else new[0]

        try:
            result = map_leaves(leaf, params, gradient)
        except (LookupError, StopIteration, TypeError, ValueError):
            problem = "the gradient must have the structure and the sizes of the parameters"
            raise InputError(
                f"{problem}, which must be floats and the same at every step"
            ) from None
        self._steps, self._moments = self._steps + 1, moments
        return result
