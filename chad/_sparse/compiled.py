"""Run the loops that find and colour a pattern: in CPython if they are short, and else compiled."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from functools import cache
from typing import Any

from chad._calling.compiling import as_function
from chad.interp.native import availability

_MOST_INTERPRETED = 100_000  # steps, which take CPython about as long as compiling does
_spent = defaultdict[Callable[..., Any], float](float)  # for a pattern may change at each call


def run(loops: Callable[..., Any], steps: float, *arguments: Any) -> Any:
    """Call a function of NumPy arrays that should take about so many steps."""
    _spent[loops] += steps
    is_worth = steps > _MOST_INTERPRETED / 50 and _spent[loops] > _MOST_INTERPRETED
    return (_compiled(loops) if is_worth and availability.can_run(False) else loops)(*arguments)


@cache
def _compiled(loops: Callable[..., Any]) -> Callable[..., Any]:
    return as_function(loops, {"backend": "native", "threads": 1})
