"""Each problem's functions, and how its JSON is laid out as their arguments and results."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from chad import _api
from chad._calling.program_function import ProgramFunction
from chad.lang.errors import InputError

_SHOWN = 30  # of each list of a sparse matrix, before its last item
_HAND = (
    "parents",
    "base_relatives",
    "inverse_base_absolutes",
    "base_positions",
    "weights",
    "triangles",
    "is_mirrored",
)


@dataclass(frozen=True)
class Problem:
    """One GradBench problem. `arguments` turns its input into values for the parameters' names."""

    functions: tuple[str, ...]
    arguments: Callable[[Any], Mapping[str, Any]] = lambda given: given
    outputs: Mapping[str, Callable[[Any], Any]] = field(default_factory=dict)


def _mixture(given: Any) -> Mapping[str, Any]:
    return {**given, "mixture": {name: given[name] for name in ("alpha", "mu", "q", "l")}}


def _bundle(given: Any) -> Mapping[str, Any]:
    def repeated(name: str, count: str) -> Any:
        if type(given[count]) is not int or given[count] < 1:
            raise InputError(f"`{count}` must be a whole number above 0")
        return np.repeat([given[name]], given[count], axis=0)

    cameras, points = repeated("cam", "n"), repeated("x", "m")
    return {
        "cameras": cameras,
        "points": points,
        "w": repeated("w", "p"),
        "features": repeated("feat", "p"),
    }


def _first_errors(result: Any) -> Any:
    errors, weights = result
    return {
        "reproj_error": {"elements": errors[0], "repeated": len(errors)},
        "w_err": {"element": weights[0], "repeated": len(weights)},
    }


def _shortened(matrix: Any) -> Any:
    return {name: np.append(each[:_SHOWN], each[-1]) for name, each in matrix.items()}


def _hand(given: Any) -> Mapping[str, Any]:
    return {
        **given,
        **given["data"],
        "hand": {name: given["data"]["model"][name] for name in _HAND},
    }


_GRADIENT, _JACOBIAN, _MODES = (
    ("primal", "gradient"),
    ("objective", "jacobian"),
    ("ff", "fr", "rf", "rr"),
)
PROBLEMS = {
    "hello": Problem(("square", "double"), lambda x: {"x": x}),
    "gmm": Problem(_JACOBIAN, _mixture),
    "lse": Problem(_GRADIENT),
    "llsq": Problem(_GRADIENT),
    "ode": Problem(_GRADIENT),
    "kmeans": Problem(("cost", "dir")),
    "lstm": Problem(_JACOBIAN),
    "ba": Problem(_JACOBIAN, _bundle, {"objective": _first_errors, "jacobian": _shortened}),
    "ht": Problem(_JACOBIAN, _hand),
    "det": Problem(_GRADIENT),
    "particle": Problem(_MODES),
    "saddle": Problem(_MODES),
}


def functions_of(name: str, backend: str, threads: int | None) -> dict[str, ProgramFunction]:
    module = _api.load(Path(__file__).with_name(f"{name}.ad"))
    return {
        each: getattr(module, each)._with_options({"backend": backend, "threads": threads})
        for each in PROBLEMS[name].functions
    }
