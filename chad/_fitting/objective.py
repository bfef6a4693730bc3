"""What an optimiser minimises, and the record of its run."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np

from chad._calling.bound import Bound, bind
from chad._calling.function import Function
from chad._calling.pipeline import placed
from chad.lang import nested
from chad.lang.arrays.types import differentiated_part, needs_cotangent
from chad.lang.errors import InputError
from chad.lang.foreign import has_array
from chad.lang.parameters import Wrt
from chad.lang.python.capture import argument_types
from chad.lang.python.capture.argument_types import Numeric
from chad.lang.python.host.steps import Role, Step

_POINTS_KEPT = 2048
_TOLERANCE = 1e-6
_TINY_LOSS = 1e-3  # below this scale, the default tolerance is relative


class NotFiniteError(Exception):
    """The loss or its gradient was NaN or infinite. `args` has the leaves of that call."""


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
    """A point is a list with an array for each of the `active` leaves."""

    def __init__(
        self,
        f: Function,
        whole: Bound,
        names: Sequence[str],
        tolerance: float | None,
        watch: Callable[[int, float], object],
    ) -> None:
        self._function, self.whole, self.names, self._watch = f, whole, names, watch
        self.active = whole.differentiated(names)
        self.backend = whole.flat.backend_for(whole.leaves)
        self.start = [np.array(whole.leaves[at]) for at in self.active]
        self.data = whole.leaves  # where the back end runs
        if self.backend == "jax":
            self.data = placed(whole.leaves, whole.split, whole.flat.recipe.options)
        self._batched: Sequence[str] = ()
        # Whether the function must be called anew at each point, since part of it runs in CPython.
        self.is_rebound = any(each.role is not Role.PURE for each in self._prologue)
        self.sample, self.over, self.rows, self.batch = whole, tuple[int, ...](), 0, 0
        self.best, self.value, self.norm, self.steps = self.start, math.nan, math.nan, 0
        self.candidates: list[Sequence[Any]] = []  # points whose loss is still to be found
        self.curve = Curve()
        self.tolerance = tolerance  # by default, the first loss and gradient settle it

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

    def settle_tolerance(self, value: float, norm: float) -> float:
        """Give the tolerance. The default is absolute, unless the whole loss is on a tiny scale.

        The loss and its gradient are also tiny near a perfect fit, but `norm**2 / value`, which
        measures the curvature there, is not.
        """
        if self.tolerance is None:
            is_tiny = value and max(abs(value), norm * (norm / abs(value))) < _TINY_LOSS
            self.tolerance = _TOLERANCE * (max(abs(value), norm) if is_tiny else 1)
        return self.tolerance

    def is_within_tolerance(self) -> bool:
        """Tell whether the gradient is small enough at the best point."""
        return self.tolerance is not None and self.norm <= self.tolerance

    def require_float(self, has_aux: bool) -> None:
        if needs_cotangent(result := differentiated_part(self.whole.flat.program.result, has_aux)):
            problem = f"`{self.whole.flat}` gives {result}, and only a float can be minimised"
            raise InputError(problem, self.whole.location)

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

    def evaluate(self, point: Sequence[Any]) -> tuple[float, float, list[Any]]:
        """Return the loss on all rows, the norm of its gradient, and that gradient."""
        bound = self.bound_at(point) if self.is_rebound else self.whole
        run = bound.flat.with_gradient(self.active).compiled(self.backend)
        given = dict(zip(self.active, point, strict=True))
        data = bound.leaves if self.is_rebound else self.data
        results = run(*(given.get(at, each) for at, each in enumerate(data)))
        value, *slopes = map(np.asarray, results)
        norm = math.hypot(*map(_norm, slopes))
        if math.isfinite(float(value) + norm):
            self.offer(point, float(value), norm)
        return float(value), norm, slopes

    def offer(self, point: Sequence[Any], value: float, norm: float) -> None:
        self.settle_tolerance(value, norm)
        if not value > self.value:
            self.best, self.value, self.norm = list(point), value, norm

    def record(self, losses: Any) -> None:
        self.curve.extend(losses)
        self._watch(self.steps, float(losses[-1]))

    def not_finite(self, point: Sequence[Any], rows: Any = None) -> NoReturn:
        raise NotFiniteError(self.leaves_at(point, rows))
