"""Turn the user's `bounds`, which are nested like the parameters, into two vectors."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chad._fitting.objective import Objective
from chad._fitting.programs import joined
from chad.lang import nested
from chad.lang.errors import InputError, suggestion


def set_bounds(objective: Objective, bounds: Any, is_several: bool) -> None:
    """`is_several` says that the parameters are a tuple, with an item for each name."""
    location = objective.whole.location
    if hasattr(bounds, "lb"):  # SciPy's own class, which makes a vector of a number
        bounds = [each[0] if each.shape == (1,) else each for each in (bounds.lb, bounds.ub)]
    if not (isinstance(bounds, tuple | list | np.ndarray) and len(bounds) == 2):
        raise InputError("`bounds` must be a pair of the lower and the upper bounds", location)
    places = objective.nested(np.arange(objective.size, dtype=float), float)
    for side, given, way in zip(("lower", "upper"), bounds, (1, -1), strict=True):
        vector = np.full(objective.size, -way * math.inf)
        by_name = dict(zip(objective.names, places, strict=True))
        try:
            tree = by_name if isinstance(given, dict) else places
            _assign(vector, tree if is_several else places[0], given)
        except (OverflowError, TypeError, ValueError) as fault:
            problem = f"the {side} bound must be a number, or be shaped like the parameters"
            raise InputError(f"{problem}: {fault}", location) from None
        # Each bound is rounded to its parameter's type, so that a parameter can lie on it.
        setattr(objective, side, joined(objective.point(vector)))
    lower, start, upper = objective.lower, joined(objective.start), objective.upper
    for wrong, problem in (
        (~(lower <= upper), "has a lower bound that is NaN or above its upper bound"),
        ((start < lower) | (start > upper), "starts outside its bounds"),
    ):
        if wrong.any():
            at = int(wrong.argmax())
            numbers = f"it is {start[at]:g}, and they are {lower[at]:g} and {upper[at]:g}"
            raise InputError(f"`{objective.entry_name(at)}` {problem}: {numbers}", location)
    objective.is_bounded = bool(np.isfinite([lower, upper]).any())


def _assign(vector: Any, places: Any, given: Any) -> None:
    """Write bounds at the places of a part of the parameters. A number stands for all of it."""
    if given is None:
        return
    if (parts := nested.parts_of(places)) is None:
        if np.asarray(places).dtype.kind == "f":
            if isinstance(given, list | tuple) and np.shape(places)[:1] == (len(given),):
                for pair in zip(places, given, strict=True):  # some of them may be None
                    _assign(vector, *pair)
            elif np.shape(given) in ((), np.shape(places)) or np.ndim(given) < np.ndim(places):
                vector[np.asarray(places, int)] = given
            else:
                raise ValueError(f"its shape is {np.shape(given)}, not {np.shape(places)}")
        return
    if (items := nested.parts_of(given)) is None:
        items = dict(enumerate(given)) if np.ndim(given) else dict.fromkeys(parts, given)
    if not isinstance(given, dict) and len(items) != len(parts):
        raise ValueError(f"its length is {len(items)}, not {len(parts)}")
    if hasattr(places, "_fields") and isinstance(given, dict):
        parts = places._asdict()
    for key, item in items.items():
        if key not in parts:
            raise ValueError(f"they have no `{key}`{suggestion(str(key), map(str, parts))}")
        _assign(vector, parts[key], item)
