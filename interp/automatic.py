"""What `auto` means: the back end that should give the answer soonest.

The choice rests on the arguments and on the calls so far, never on a clock or the cache, so a
script gives the same bits each time it runs.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

from chad.interp.native.size_classes import SizeClass
from chad.interp.plans import static_parameters
from chad.interp.sizes import Estimates, given_sizes
from chad.lang import ir

# Roughly, in seconds.
_COMPILING = 0.4
_NUMPY_CALL = 1.5e-6
_NUMPY_ELEMENT = 1e-9


def is_jax_array(value: object) -> bool:
    return hasattr(value, "aval")


class Automatic:
    def __init__(self, function: ir.Function) -> None:
        self._function = function
        self._static = static_parameters(function)
        self._seen: set[Hashable] = set()

    def choose(self, arguments: Sequence[Any], given: Sequence[Any], counts: bool = True) -> str:
        """`given` are the values before any conversion. `counts` is whether the call is made."""
        if any(map(is_jax_array, (*given, *arguments))):
            return "jax"
        sizes = given_sizes(self._function, self._static, arguments)
        key = tuple(map(SizeClass.of, sizes.values()))
        if key in self._seen:
            return "native"
        if counts:
            self._seen.add(key)
        body = self._function.body
        return "native" if _seconds(body, Estimates(body, sizes), 1) > _COMPILING else "numpy"


def _seconds(block: ir.Block, sizes: Estimates, elements: float) -> float:
    """On the numpy back end, under `for`s with that many iterations in all."""
    total = 0.0
    for statement in block.statements:
        op = statement.op
        if isinstance(op, ir.Loop):
            if op.bound is None or not sizes.knows(op.bound):
                return float("inf")
            total += max(sizes(op.bound), 1) * _seconds(op.body, sizes, elements)
        elif isinstance(op, ir.For):
            total += _seconds(op.body, sizes, elements * sizes(op.bound))
        else:
            total += _NUMPY_CALL + _NUMPY_ELEMENT * elements
            total += sum(_seconds(each, sizes, elements) for each in ir.blocks(op))
    return total
