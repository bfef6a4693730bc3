"""What the written functions call where Python has no words for it."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from chad.lang.ir import F64
from chad.lang.python import lists, numbers
from chad.lang.python.library import ndarray
from chad.lang.python.objects import Builtin, Number, Object
from chad.lang.python.run import Run


def floats(x: Any) -> Any:
    return np.asarray(x) / 1


def listless(x: Any) -> Any:
    """A Python number stays one, so that it takes the type of what it meets."""
    return np.array(x) if isinstance(x, (list, tuple)) else x


def _on_floats(name: str, run: Run, /, *operands: Object) -> Object:
    given = [Number(ndarray.atom_of(run, each)) for each in operands]
    dtype = numbers.promoted(given)[0]
    atoms = (run.builder.cast(each.atom, dtype if dtype.is_float else F64) for each in given)
    return run.wrap(lists.builtin(run, name, *atoms))


def _of_the_language(name: str) -> Any:
    return Builtin(name, partial(_on_floats, name))


cholesky, logdet, solve = map(_of_the_language, ("cholesky", "logdet", "solve"))
det_sign = _of_the_language("det_sign")
solve_lower, solve_upper = map(_of_the_language, ("solve_lower", "solve_upper"))
erf, lgamma, stop_gradient = map(_of_the_language, ("erf", "lgamma", "stop_gradient"))
linked: Any = Builtin("linked", ndarray.linked)
# `range` as a tuple, for a loop that must be written out.
counted: Any = Builtin("counted", lambda run, count: tuple(range(run.known(count, "this count"))))
