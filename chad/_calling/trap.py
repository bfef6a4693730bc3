"""Functions that stop at the line that made a NaN in their result."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from chad._calling.bound import bind
from chad._calling.compiling import as_function
from chad._calling.function import Function
from chad.interp.blame import Origin, first_nan
from chad.lang import nested
from chad.lang.errors import RunError


def trap_nan(f: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `f` so that a NaN in its result raises `RunError`, with the line that made it.

    A NaN that reaches no result, as on the unchosen side of `where`, is no error.
    """
    function = as_function(f)

    def call(*arguments: Any, **named: Any) -> Any:
        result = function(*arguments, **named)
        parts = (np.asarray(each) for each in nested.flatten(result))
        if any(each.dtype.kind == "f" and np.isnan(each).any() for each in parts):
            raise _blamed(function, arguments, named)
        return result

    return call


def _blamed(f: Function, arguments: Sequence[Any], named: dict[str, Any]) -> RunError:
    whole, plain = bind(f, arguments, named), f._undifferentiated()
    given, by_name = whole.call(whole.leaves)
    tries = [(whole, "")]
    if plain is not f:
        count = len(given) - len(f._seeds())
        tries = [(bind(plain, given[:count], by_name), ""), (whole, " in the derivative")]
    for bound, place in tries:
        origin: Origin | None = first_nan(bound.flat.recipe.program().function, bound.leaves)
        if (
            origin
            and origin.argument
            and origin.argument[0] < sum(len(e.places) for e in bound.parameters.values())
        ):
            return RunError(
                f"the argument `{bound.entry_name(*origin.argument)}` is NaN", bound.location
            )
        if origin:
            return RunError(f"NaN{place}: {origin.description}", origin.location or bound.location)
    return RunError(
        "the result has a NaN that goes away with another order of rounding", whole.location
    )
