"""What an optimiser minimises, and the record of its run."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np

from chad._calling.bound import Bound, bind
from chad._calling.flat import Flat
from chad._calling.function import Function
from chad._calling.pipeline import placed
from chad._fitting.programs import joined, residuals_of, sum_of_squares
from chad.lang import nested
from chad.lang.errors import InputError
from chad.lang.foreign import has_array
from chad.lang.parameters import Wrt
from chad.lang.python.capture import argument_types
from chad.lang.python.capture.argument_types import Numeric
from chad.lang.python.host.steps import Role, Step

_POINTS_KEPT = 2048


class NotFiniteError(Exception):
    """The loss or its gradient was NaN or infinite, in the call with these leaves."""

    def __init__(self, leaves: list[Any], is_too_high: bool = False) -> None:
        self.leaves = leaves
        self.is_too_high = is_too_high  # a loss of infinity says only that a step went too far


class Curve:
    """The loss at evenly spaced steps. They are thinned when its room is full."""

    def __init__(self) -> None:
        self._losses, self._stride, self._seen = np.zeros(_POINTS_KEPT), 1, 0

    def extend(self, losses: Any) -> None:
        end = self._seen + len(losses)
        while end > self._stride * _POINTS_KEPT:
            self._losses[: _POINTS_KEPT // 2] = self._losses[::2]
            self._stride *= 2
        first = -(-self._seen // self._stride)
        kept = losses[first * self._stride - self._seen :: self._stride]
        self._losses[first : first + len(kept)] = kept
        self._seen = end

    def points(self) -> Any:
        steps = np.arange(0, self._seen, self._stride)
        return np.column_stack([steps, self._losses[: len(steps)]])


def _norm(array: Any) -> float:
    """Give the Euclidean norm, also where the squares would overflow or vanish."""
    with np.errstate(all="ignore"):
        norm = float(np.sqrt(np.sum(np.square(array, dtype=float))))
        return (
            norm if 1e-150 < norm < 1e150 else float(np.hypot.reduce(array, None, float, initial=0))
        )


def _is_data(value: object) -> bool:
    return has_array(value) or isinstance(argument_types.of(value), Numeric)


def _rows_of(rows: Any, data: Any) -> Any:
    if type(data) is list:
        return [data[each] for each in rows]
    return getattr(data, "iloc", data)[rows] if hasattr(data, "shape") else data


class Objective:
    """A point is a list with an array for each of the `active` leaves. A vector joins those."""

    def __init__(
        self,
        f: Function,
        whole: Bound,
        names: Sequence[str],
        has_aux: bool,
        tolerance: float | None,
        watch: Callable[[int, float], object],
    ) -> None:
        self._function, self.whole, self.names, self._watch = f, whole, names, watch
        self.active = whole.differentiated(names)
        self.backend = whole.flat.backend_for(whole.leaves)
        self.start = [np.array(whole.leaves[at]) for at in self.active]
        self._starts = [0, *itertools.accumulate(each.size for each in self.start)]
        self.size = self._starts[-1]
        self.lower, self.upper = (np.broadcast_to(a, self.size) for a in (-math.inf, math.inf))
        self.is_bounded = False
        self.residuals = residuals_of(whole, has_aux)
        results = whole.flat.function.body.results[: len(self.residuals) or 1]
        self.loss_rounding = max(float(np.finfo(each.dtype.numpy).eps) for each in results)
        of_leaves = (float(np.finfo(each.dtype).eps) for each in self.start)
        self.hessian_accuracy = self.rounding = max(self.loss_rounding, *of_leaves)
        self.data = whole.leaves  # where the back end runs
        if self.backend == "jax":
            self.data = placed(whole.leaves, whole.split, whole.flat.recipe.options)
        self._batched: Sequence[str] = ()
        # Whether the function must be called anew at each point, since part of it runs in CPython.
        self.is_rebound = any(each.role is not Role.PURE for each in self._prologue)
        self.sample, self.over, self.rows, self.batch = whole, tuple[int, ...](), 0, 0
        self.best, self.value, self.norm, self.steps = self.start, math.nan, math.nan, 0
        self.curve = Curve()
        self.tolerance = tolerance  # of the gradient's norm, if the user has given one

    @property
    def _prologue(self) -> Sequence[Step]:
        return self.whole.reading.prologue if self.whole.reading else ()

    def bound_at(self, point: Sequence[Any], rows: Any = None) -> Bound:
        """Bind a call at a point, with these rows of the batched parameters if any are given."""
        arguments, named = self.whole.call(self.leaves_at(point))
        values = dict(zip(self.whole.parameters, [*arguments, *named.values()], strict=True))
        for name in () if rows is None else self._batched:
            values[name] = nested.map_leaves(
                partial(_rows_of, rows), values[name], is_leaf=_is_data
            )
        given = list(values.values())[: len(arguments)]
        return bind(
            self._function, given, {name: values[name] for name in named}, tuple(self.names)
        )

    def spread(self, bound: Bound) -> list[Any]:
        """Return the leaves of a new call, divided over the devices if `shard` asks for that."""
        options = bound.flat.recipe.options
        return placed(bound.leaves, bound.split, options) if bound.split else bound.leaves

    def loss_of(self, bound: Bound) -> Flat:
        """Return a program whose first result is the loss."""
        return sum_of_squares(bound.flat, self.residuals) if self.residuals else bound.flat

    def point(self, vector: Any, dtype: Any = None) -> list[Any]:
        parts = zip(itertools.pairwise(self._starts), self.start, strict=True)
        with np.errstate(over="ignore"):
            return [
                vector[a:b].reshape(like.shape).astype(dtype or like.dtype)
                for (a, b), like in parts
            ]

    def nested(self, vector: Any, dtype: Any = None) -> tuple[Any, ...]:
        """Return the arguments that are being fitted, with these numbers in them."""
        leaves = self.leaves_at(self.point(vector, dtype))
        return tuple(self.whole.value(name, leaves) for name in self.names)

    def entry_name(self, index: int) -> str:
        leaf = bisect.bisect(self._starts, index) - 1
        return self.whole.entry_name(self.active[leaf], index - self._starts[leaf])

    def free_norm(self, vector: Any, gradient: Any) -> float:
        """Give the norm of a gradient, apart from the parts that point through a bound."""
        if self.is_bounded:
            gradient = np.where(
                vector == np.where(gradient > 0, self.lower, self.upper), 0, gradient
            )
        return _norm(gradient)

    def is_within_tolerance(self) -> bool:
        """Tell whether the gradient is small enough at the best point."""
        return self.tolerance is not None and self.norm <= self.tolerance

    def in_batches(self, batch: int, over: Wrt) -> None:
        whole, lengths = self.whole, dict[int, str]()
        for name in whole.names(over):
            shapes = [np.shape(whole.leaves[at]) for at in whole.parameters[name].places]
            shapes += [getattr(each, "shape", ()) for each in whole.parameters[name].objects]
            if name in self.names or not (shapes and all(shapes) and min(shapes)[0]):
                reason = "it is being fitted" if name in self.names else "it has no rows"
                raise InputError(f"`{name}` cannot be batched: {reason}", whole.location)
            lengths.update({shape[0]: name for shape in shapes})
            self.over += tuple(whole.parameters[name].places)
        if len(lengths) > 1:
            listed = " and ".join(f"`{name}` has {length}" for length, name in lengths.items())
            raise InputError(f"batches need the same number of rows, but {listed}", whole.location)
        if batch >= min(lengths):
            self.over = ()
            return
        self.rows, self.batch, self._batched = min(lengths), batch, whole.names(over)
        if self._prologue:
            self.over, self.is_rebound = (), True
            return
        try:
            arguments, named = whole.call(self.leaves_at(self.start, np.arange(batch)))
            self.sample = bind(self._function, arguments, named, tuple(self.names))
        except InputError as error:
            advice = "in a batch, so perhaps one more parameter is to be batched"
            raise InputError(f"{error.message} {advice}", error.location) from None

    def leaves_at(self, point: Sequence[Any], rows: Any = None) -> list[Any]:
        leaves = list(self.whole.leaves)
        for at, each in zip(self.active, point, strict=True):
            leaves[at] = each
        for at in () if rows is None else self.over:
            leaves[at] = leaves[at][rows]
        return leaves

    def call_at(self, point: Sequence[Any]) -> tuple[Bound, list[Any]]:
        """Return the call at a point on all rows, and its leaves where the back end runs."""
        bound = self.bound_at(point) if self.is_rebound else self.whole
        leaves = list(self.spread(bound) if self.is_rebound else self.data)
        for at, each in zip(self.active, point, strict=True):
            leaves[at] = each
        return bound, leaves

    def evaluate(self, point: Sequence[Any]) -> tuple[float, Any]:
        """Return the loss on all rows, and its gradient as a vector."""
        bound, leaves = self.call_at(point)
        run = self.loss_of(bound).with_gradient(self.active).compiled(self.backend)
        value, *slopes = map(np.asarray, run(*leaves))
        return float(value), joined(slopes)

    def keep(self, point: Sequence[Any], value: float, norm: float) -> None:
        self.best, self.value, self.norm = [*map(np.asarray, point)], value, norm

    def record(self, losses: Any) -> None:
        self.curve.extend(losses)
        self._watch(self.steps, float(losses[-1]))

    def not_finite(self, point: Sequence[Any], rows: Any = None) -> NoReturn:
        raise NotFiniteError(self.leaves_at(point, rows))
