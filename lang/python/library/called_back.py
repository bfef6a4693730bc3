"""Emit a call, in CPython, of a function with a rule or of the rule, if chad cannot read it.

See Note [Callbacks] for how the back ends run it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from chad.lang import ir
from chad.lang.frozen import frozen
from chad.lang.ir import Atom, rules
from chad.lang.ir.builder import Builder
from chad.lang.ir.regions import ruled
from chad.lang.ops import callbacks
from chad.lang.python.library import changes, live_values
from chad.lang.python.values.trees import Tree

Shapes = callbacks.Shapes
_Linear = Callable[[Sequence[Any]], list[Any]]
_TOLERANCE = 1e-4  # of the test of linearity; a rule may compute in f32


def emit(
    builder: Builder,
    title: str,
    evaluate: callbacks.Evaluate,
    operands: Sequence[Atom],
    like: Sequence[Atom],
    no_slope: str,
) -> list[Atom]:
    """Emit a callback with results `like` these atoms. `no_slope` refuses its derivative."""
    wide = [builder.cast(each, ir.F64 if each.dtype.is_float else ir.I64) for each in operands]
    name = callbacks.declare(title, evaluate, operands, like)
    sizes = [size for each in like for size in each.shape]
    ticket, *found = builder.call(name, ir.constant(1, ir.F64), *wide, *sizes)
    succeeded, message = builder.apply("equal", ticket, ir.ZERO), f"`{title}` failed in CPython"
    builder.require(succeeded, message, details=[ticket], raises=callbacks.CallbackError)
    # A `Call` without rules has a slope of zero, which would be wrong without a word.
    refusal = rules.refused(no_slope, builder.location)
    rule, outputs = ir.Rule(title, refusal, refusal), ir.floats(found)
    marked = iter(ruled(builder, outputs, ir.floats(wide), [], rule) if outputs else ())
    return [
        builder.map("not_equal", own, builder.zeros(own.shape, ir.I64))
        if wanted.dtype is ir.BOOL
        else builder.cast(next(marked) if own.dtype.is_float else own, wanted.dtype)
        for own, wanted in zip(found, like, strict=True)
    ]


def split(arguments: Sequence[Any], fixed: Sequence[int]) -> tuple[tuple[Any, ...], ...]:
    """Return the arguments at the positions `fixed`, and then the others."""
    others = tuple(each for at, each in enumerate(arguments) if at not in fixed)
    return tuple(arguments[at] for at in fixed), others


@frozen
class Live:
    """One call of a function with a rule. Its methods run while the program does."""

    function: Tree  # of the body, or of the `CustomFunction` if this is for its rule
    arguments: Tree
    fixed: Sequence[int]  # the positions of the arguments that have no derivative
    result: Tree
    reason: str  # why the code cannot be read

    def body(self, operands: Sequence[Any], shapes: Shapes) -> list[Any]:
        """Call the function. The operands are the leaves of its arguments, and then its own."""
        made: list[Any] = []
        arguments, function = self._values(operands, made)
        before = [*map(live_values.contents, made)]
        found = function(*arguments)
        if before != [*map(live_values.contents, made)]:
            raise ValueError("it has changed an argument; give it a `.copy()` to work on")
        try:
            return live_values.arrays_of(self.result, found, iter(shapes), "its result", False)
        except (TypeError, ValueError) as fault:
            advice = f"declare it with `result_like`, since chad cannot read it ({self.reason})"
            raise type(fault)(f"{fault}; {advice}") from None

    def rule(
        self, forward: bool, transposes: bool, operands: Sequence[Any], shapes: Shapes
    ) -> list[Any]:
        """Apply the rule, or its transpose.

        The operands are as for `body`, then the leaves of the result, and then the seeds.
        """
        count = len(changes.atoms(self.arguments)) + len(changes.atoms(self.function))
        known = len(changes.atoms(self.result))
        leaves, seeds = operands[:count], operands[count + known :]
        own = iter(leaves)
        sizes = [[np.shape(next(own)) for _ in changes.atoms(it)] for it in self.arguments.items]
        primals = Tree("tuple", split(self.arguments.items, self.fixed)[1])
        sides = [
            (primals, [shape for each in split(sizes, self.fixed)[1] for shape in each]),
            (self.result, [np.shape(each) for each in operands[count : count + known]]),
        ]
        (source, source_shapes), (target, _) = sides if forward else sides[::-1]
        what = "the tangent that it gives" if forward else "a cotangent that it gives"

        def apply(wanted: Shapes, given: Sequence[Any]) -> list[Any]:
            arguments, function = self._values(leaves, [])
            seed = live_values.change(source, iter(given), iter(source_shapes))
            _, found = function._applied(arguments, *split(arguments, self.fixed), seed)
            return live_values.arrays_of(target, found, iter(wanted), what, True)

        if not transposes:
            return apply(shapes, seeds)
        return transposed(partial(apply, [np.shape(each) for each in seeds]), seeds, shapes)

    def _values(self, operands: Sequence[Any], made: list[Any]) -> Any:
        """Return the arguments and the function."""
        both = Tree("tuple", (self.arguments, self.function))
        return live_values.value(both, iter(operands), made)


def transposed(linear: _Linear, seeds: Sequence[Any], shapes: Shapes) -> list[Any]:
    """Apply the transpose of a map whose inputs have these shapes, with a call for each element.

    One more call, on a sum of all those unit vectors, checks that the map is linear.
    """
    weights, seed = 1000 * np.cos(2.0 + np.arange(_count(shapes))), _joined(seeds)
    found, expected, size = np.zeros(len(weights)), np.zeros(len(seed)), np.zeros(len(seed))
    for at, weight in enumerate(weights):
        unit = np.zeros(len(weights))
        unit[at] = 1
        column = _joined(linear(list(_cut(unit, shapes))))
        found[at] = np.sum(seed * column, where=(seed != 0) & (column != 0))
        expected += weight * column
        size += np.abs(weight * column)
    error = np.abs(_joined(linear(list(_cut(weights, shapes)))) - expected)
    if np.any(error > _TOLERANCE * np.max(size, initial=0, where=np.isfinite(size))):
        raise ValueError("it is not linear, so it serves only the mode that it is written for")
    return list(_cut(found, shapes))


def _count(shapes: Shapes) -> int:
    return sum(int(np.prod(each)) for each in shapes)


def _joined(arrays: Sequence[Any]) -> Any:
    return np.concatenate([np.ravel(each) for each in arrays])


def _cut(vector: Any, shapes: Shapes) -> Iterator[Any]:
    for shape in shapes:
        part, vector = np.split(vector, [_count([shape])])
        yield part.reshape(shape)
