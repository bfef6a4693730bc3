"""Estimate the sizes and the other integers in a function, for the back ends' cost models."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from math import prod
from typing import Any

from chad.lang import ir

_UNKNOWN = 32.0
_RULES: dict[str, Callable[..., float]] = {
    "add": operator.add,
    "add_terms": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "product": operator.mul,
    "negative": operator.neg,
    "floor_divide": operator.floordiv,
    "remainder": lambda a, b: b / 2,
    "max": max,
    "min": min,
    "where": lambda condition, a, b: max(a, b),
    "i64": lambda a: a,
}


def given_sizes(
    function: ir.Function, static: Iterable[int], arguments: Sequence[Any]
) -> dict[ir.Atom, int]:
    """Return the lengths of a call's axes, and its scalars at the `static` positions, by atom."""
    sizes: dict[ir.Atom, int] = {}
    for parameter, argument in zip(function.parameters, arguments, strict=True):
        sizes.update(zip(parameter.shape, getattr(argument, "shape", ()), strict=True))
    return sizes | {function.parameters[each]: int(arguments[each]) for each in static}


class Estimates:
    """Estimates of a function's integers, computed from the `given` ones.

    A loop's index counts as half its bound. An integer that depends on data gets a fixed guess.
    """

    def __init__(self, body: ir.Block, given: Mapping[ir.Atom, float]) -> None:
        self._values = dict(given)
        self._block(body)

    def __call__(self, size: ir.Atom) -> float:
        """Estimate a length or a loop's bound, which is never negative."""
        return max(self._value(size), 0)

    def count(self, shape: Iterable[ir.Atom]) -> float:
        """Estimate the number of elements in an array of this shape."""
        return prod(map(self, shape))

    def knows(self, atom: ir.Atom) -> bool:
        """Tell whether the estimate is more than a guess."""
        return isinstance(atom, ir.Const) or atom in self._values

    def _value(self, atom: ir.Atom) -> float:
        return float(atom.value) if isinstance(atom, ir.Const) else self._values.get(atom, _UNKNOWN)

    def _block(self, block: ir.Block) -> None:
        for statement in block.statements:
            op = statement.op
            if isinstance(op, ir.For | ir.Loop) and op.bound:
                self._values[op.index] = self(op.bound) / 2
            for inner in ir.blocks(op):
                self._block(inner)
            if isinstance(op, ir.If):
                sides = zip(op.then.results, op.otherwise.results, strict=True)
                for result, pair in zip(statement.results, sides, strict=True):
                    if result.dtype.is_integer and all(map(self.knows, pair)):
                        self._values[result] = max(map(self._value, pair))
            elif isinstance(op, ir.Apply) and statement.results[0].dtype.is_integer:
                if op.primitive in _RULES and all(map(self.knows, op.arguments[-2:])):
                    with contextlib.suppress(ZeroDivisionError):
                        value = _RULES[op.primitive](*map(self._value, op.arguments))
                        self._values[statement.results[0]] = min(max(value, -1e18), 1e18)
