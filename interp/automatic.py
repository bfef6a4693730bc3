"""Choose the back end for `backend="auto"`: the one that should give the answer soonest.

The choice rests on the arguments and on the calls so far, never on a clock or the cache, so a
script gives the same bits each time it runs.
"""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

from chad.interp.native import availability
from chad.interp.native.passes.size_classes import SizeClass
from chad.interp.sizes import Estimates, given_sizes
from chad.interp.vector.plans import static_parameters
from chad.lang import ir
from chad.lang.errors import InputError, Location
from chad.lang.ir.caching import cached
from chad.lang.ops.operations import OPERATIONS

# Rough times in seconds: of compiling native code, of one NumPy call, and of one element in it.
_COMPILING = 0.4
_NUMPY_CALL = 1.5e-6
_NUMPY_ELEMENT = 1e-9


def is_jax_array(value: object) -> bool:
    return hasattr(value, "aval")


def refuse_tracer(value: object, location: Location | None = None) -> None:
    """Raise an `InputError` with advice if JAX is tracing this value, as under `jit`."""
    if is_jax_array(value) and isinstance(value, sys.modules["jax"].core.Tracer):
        problem = "JAX is tracing an argument, as it does under `jit`, `grad` and `vmap`"
        raise InputError(f"{problem}; call `chad.to_jax(f)` there in place of `f`", location)


def for_repeated_calls(function: ir.Function | None = None) -> str:
    """Name the back end for repeated work: native, unless that cannot load or would be slower."""
    if function is not None and _is_batched_algebra(function.body):
        return "numpy"
    uses_blas = function is not None and _may_use_blas(function.body)
    return "native" if availability.can_run(uses_blas) else "numpy"


def _is_batched_algebra(block: ir.Block) -> bool:
    """Tell whether native code would call Python for each matrix, where NumPy takes them at once.

    A sequential loop may cost NumPy more than that saves.
    """
    statements = list(block.walk())
    if any(isinstance(each.op, ir.Loop) and each.op.bound for each in statements):
        return False
    loops = (each.op.body for each in block.statements if isinstance(each.op, ir.For))
    calls = (each.op for body in loops for each in body.walk() if isinstance(each.op, ir.Call))
    return any((it := OPERATIONS[each.name]).likes_batches and not it.native for each in calls)


def _may_use_blas(block: ir.Block, depth: int = 0) -> bool:
    """Tell whether a block has linear algebra, or a matrix product's three nested loops."""
    for statement in block.statements:
        inside = depth + isinstance(op := statement.op, ir.For)
        if isinstance(op, ir.Call) or inside == 3:
            return True
        if any(_may_use_blas(each, inside) for each in ir.blocks(op)):
            return True
    return False


class Automatic:
    """Chooses a back end for each call of one function, and remembers the sizes it has seen."""

    def __init__(self, function: ir.Function, patience: int = 1) -> None:
        """`patience` is how many quick calls run on NumPy before native code is compiled."""
        self._function, self._patience = function, patience
        self._static = static_parameters(function)
        self._seen: Counter[Hashable] = Counter()

    def choose(self, arguments: Sequence[Any], given: Sequence[Any], counts: bool = True) -> str:
        """Name the back end for a call. A repeated call with similar sizes goes to native code.

        `given` holds the arguments as they were before any conversion. Pass `counts=False` to ask
        without recording a call.
        """
        if any(map(is_jax_array, (*given, *arguments))):
            return "jax"
        sizes = given_sizes(self._function, self._static, arguments)
        key = tuple(map(SizeClass.of, sizes.values()))
        if self._seen[key] >= self._patience:
            return self._fastest
        self._seen[key] += counts
        body = self._function.body
        return self._fastest if _seconds(body, Estimates(body, sizes), 1) > _COMPILING else "numpy"

    @cached
    def _fastest(self) -> str:
        return for_repeated_calls(self._function)


def _seconds(block: ir.Block, sizes: Estimates, elements: float) -> float:
    """Estimate a block's time on the numpy back end, inside `for`s of `elements` iterations."""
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
