"""Let a call that is like an earlier one skip the checks of its arguments."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from chad._calling import arguments
from chad._calling.pipeline import Runner
from chad.lang.arrays import types


def with_array_scalars(run: Runner, given: list[Any]) -> Runner:
    scalars = [k for k, leaf in enumerate(given) if not arguments.is_array(leaf)]

    def converting(leaves: Any) -> list[Any]:
        for position in scalars:
            leaves[position] = np.asarray(leaves[position])
        return run(leaves)

    return converting if scalars else run


def entered(entry: Callable[..., Any], otherwise: Runner, leaves: Sequence[Any]) -> list[Any]:
    results = entry(*leaves)
    return otherwise(leaves) if results is None else results


def outline(values: Any, leaves: list[Any]) -> Hashable:
    """All that checking a call looks at, or None if that takes too long to list.

    Calls with one outline pass the same checks and share a plan, so only the first is checked.
    """
    key: list[Any] = []
    for value in values:
        kind = type(value)
        if kind is tuple or kind is dict:
            inner = outline(value.values() if kind is dict else value, leaves)
            if inner is None:
                return None
            key.append((inner, *value) if kind is dict else (inner,))
            continue
        if kind is float or kind is int or kind is bool:
            key.append(kind if kind is float else (kind, value))
        elif kind is not np.ndarray and (form := getattr(value, "aval", None)) and form.shape:
            key.append((form, value.sharding))  # a JAX array's own `shape` and `dtype` are slow
        elif isinstance(value, np.ndarray | np.generic) or hasattr(value, "aval"):
            shape, dtype = value.shape, value.dtype
            key.append(
                (shape, dtype)
                if shape or getattr(dtype, "kind", "f") not in "iub"
                else (dtype, int(value))
            )
        else:
            return None
        leaves.append(value)
    return tuple(key)


def pass_unchanged(given: list[Any], leaves: list[Any], program: types.Program) -> bool:
    """Whether the caller's own values, in their own order, are the leaves."""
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
