"""Let a call that is like an earlier one skip the checks of its arguments.

Note [Shortcuts]
Checking a call takes tens of microseconds, and a small gradient takes one. So a checked call leaves
a `Shortcut` behind if the caller's own values needed no conversion. It is stored under the call's
*outline*: the nesting, classes, dtypes and shapes of the arguments, and the values of the integers.
A later call with that outline would pass the same checks, so it runs the shortcut at once.

Even an outline takes a microsecond to make. A native entry checks its own arguments (see Note
[Guards]), so the latest call's entry, if it has one, is tried first.

A Python function first finds its program and that program's leaves, in `python_shortcuts.py`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from chad._calling import arguments
from chad._calling.footprint import OverBudgetError
from chad._calling.pipeline import Runner
from chad._calling.results import Assembler
from chad.lang import nested
from chad.lang.arrays import types

KEPT = 16  # shortcuts, for each function


@dataclass(frozen=True, slots=True)
class Shortcut:
    """A way to run calls that have one outline, with no checks."""

    run: Runner  # takes the leaves of the arguments
    assemble: Assembler  # makes the result from what `run` or `entry` gives
    entry: Callable[..., Any] | None = None  # native code; it gives None for unsuitable arguments


def of_plan(plan: Runner, assemble: Assembler, given: list[Any]) -> Shortcut:
    """Return a shortcut to a plan of the vectoriser, which needs its scalars as arrays."""
    scalars = [at for at, leaf in enumerate(given) if not arguments.is_array(leaf)]

    def converting(leaves: Any) -> list[Any]:
        for position in scalars:
            leaves[position] = np.asarray(leaves[position])
        return plan(leaves)

    return Shortcut(converting if scalars else plan, assemble)


def of_native(native: Runner, assemble: Assembler, entry: Callable[..., Any] | None) -> Shortcut:
    """Return a shortcut to native code. `native` copies the arrays that `entry` does not take."""
    if entry is None:
        return Shortcut(native, assemble)

    def run(leaves: Sequence[Any]) -> list[Any]:
        results = entry(*leaves)
        return native(leaves) if results is None else results

    return Shortcut(run, assemble, entry)


def stopping(shortcut: Shortcut, stop: Callable[[], None]) -> Shortcut:
    """Return a shortcut that calls `stop` if its program goes over budget. See Note [Budgets]."""
    entry: Any = shortcut.entry

    def run(leaves: Sequence[Any]) -> list[Any]:
        try:
            return shortcut.run(leaves)
        except OverBudgetError:
            stop()
            raise

    def enter(*leaves: Any) -> Any:
        try:
            return entry(*leaves)
        except OverBudgetError:
            return stop()

    return Shortcut(run, shortcut.assemble, entry and enter)


def outline(values: Sequence[Any], leaves: list[Any]) -> Hashable:
    """Return the outline of a call's arguments, or None if it has none. Append the leaves."""
    try:
        found: Hashable = nested.outline(values, _described, leaves)
    except (AttributeError, TypeError, RecursionError):  # a list, a tracer of JAX, or a cycle
        return None
    return found


def _described(value: Any) -> Hashable:
    kind: Any = type(value)
    if kind is float:
        return float
    if kind is int or kind is bool:
        return kind, value
    if kind is not np.ndarray and not isinstance(value, np.generic):
        if (form := value.aval).shape:  # a JAX array's own `shape` and `dtype` are slow
            return form, value.sharding
    shape, dtype = value.shape, value.dtype
    return (kind, dtype, shape if shape or dtype.kind not in "iub" else int(value))


def are_same(first: Sequence[Any], second: Sequence[Any]) -> bool:
    """Tell whether two sequences hold the very same objects."""
    return len(first) == len(second) and all(map(operator.is_, first, second))


def pass_unchanged(given: list[Any], leaves: list[Any], program: types.Program) -> bool:
    """Tell whether the caller's own values, in their own order, are the program's leaves."""
    plain = all(
        kind.role == "data" and not kind.among_structs
        for each in program.parameters
        for kind in types.leaves(each.type)
    )
    return (
        plain
        and len(given) == len(leaves)
        and all(
            mine is theirs
            or (not arguments.is_array(mine) and np.asarray(mine).dtype == theirs.dtype)
            for mine, theirs in zip(given, leaves, strict=True)
        )
    )
