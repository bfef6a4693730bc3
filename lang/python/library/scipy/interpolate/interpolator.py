"""What the stand-ins for SciPy's interpolators share."""

from __future__ import annotations

import math
from typing import Any, ClassVar, cast

import numpy as np
from scipy import interpolate, linalg

from chad.lang.python.library import intrinsics
from chad.lang.python.values.lookalikes import StandIn


class Interpolator(StandIn):
    """A subclass has the name of the real class. Its `_take(live)` copies a live one's fields."""

    is_array = False
    _real_class: ClassVar[Any] = None  # this base class stands for nothing
    _own_class: ClassVar[Any]  # `type` gives the real one
    _take: Any

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.makers = {f"scipy.interpolate.{cls.__name__}": cls, **vars(cls).get("makers", {})}
        cls._real_class, cls._own_class = getattr(interpolate, cls.__name__), cls

    @classmethod
    def real_class(cls) -> type:
        return cast(type, cls._real_class)

    @classmethod
    def stands_for(cls, kind: type) -> bool:
        return kind is cls.real_class()

    @classmethod
    def _of(cls, live: Any) -> Any:
        found = object.__new__(cls)
        found._take(live)
        return found

    def __getattr__(self, name: str) -> Any:
        if hasattr(self._real_class, name):
            raise NotImplementedError("chad has no derivative of this part of an interpolator")
        raise AttributeError("this interpolator has no such attribute")


def reals(given: Any) -> Any:
    """Return an array of float64, which is `given` itself if it is one."""
    if np.iscomplexobj(given):
        raise NotImplementedError("interpolate the real and the imaginary part separately")
    return np.asarray(given, float)


def require_finite(*arrays: Any) -> None:
    for each in arrays:
        if intrinsics.holds_anywhere(~np.isfinite(each)):
            raise ValueError("the data of this interpolator must not contain infinities or NaN")


def interval_of(x: Any, knots: Any, first: Any, last: Any) -> Any:
    """Return the index of the last knot that is not above `x`, but from `first` to `last`."""
    return np.maximum(np.minimum(np.searchsorted(knots, x, "right") - 1, last), first)


def clamped(x: Any, low: Any, high: Any) -> Any:
    """Clip `x`. Unlike with `np.clip`, it keeps all of its slope at the bounds themselves."""
    return np.where(x < low, low, np.where(x > high, high, x))


def wrapped(x: Any, start: Any, end: Any) -> Any:
    return start + (x - start) % (end - start)


def placed(values: Any, rank: int, axis: Any) -> Any:
    """Move the first `rank` axes, which are those of the points, to where the data's axis was."""
    own = intrinsics.counted(rank)
    return np.asarray(np.moveaxis(values, own, [axis + k for k in own]) if own else values)


def periodic_integral(within: Any, a: Any, b: Any, start: Any, end: Any) -> Any:
    """Integrate a periodic function, given its integral `within` one period."""
    turns = (b - start) // (end - start) - (a - start) // (end - start)
    return turns * within(start, end) + within(wrapped(a, start, end), wrapped(b, start, end))


def solved_bands(reach: int, bands: Any, sides: Any) -> Any:
    """Solve a system with `reach` bands on each side, for right sides with any number of axes."""
    columns = sides.reshape(len(sides), math.prod(sides.shape[1:])) if sides.ndim > 2 else sides
    found = linalg.solve_banded((reach, reach), bands, columns, check_finite=False)
    return found.reshape(sides.shape) if sides.ndim > 2 else found
