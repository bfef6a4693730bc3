"""Run the loops that find and colour a pattern: in CPython if they are short, and else compiled."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

from chad._calling.compiling import as_function
from chad.interp.native import availability

_MOST_INTERPRETED = 100_000  # steps, which take CPython about as long as compiling does


def run(loops: Callable[..., Any], steps: float, *arguments: Any) -> Any:
    """Call a function of NumPy arrays that should take about so many steps."""
    is_long = steps > _MOST_INTERPRETED and availability.can_run(uses_blas=False)
    return (_compiled(loops) if is_long else loops)(*arguments)


@cache
def _compiled(loops: Callable[..., Any]) -> Callable[..., Any]:
    return as_function(loops, {"backend": "native", "threads": 1})
