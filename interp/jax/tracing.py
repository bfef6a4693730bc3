"""Trace the vectoriser's graph in JAX.

Compiled code cannot raise, so the outcome of the checks comes back as a status beside the results.
The quick graph's status only says that something failed. The careful graph then finds which check
it was, and on what values. A capacity that is too small is not a fault, so both graphs say which
one it is.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from chad.interp.jax import logarithms, maths
from chad.interp.jax.barriers import (
    compared_for_ties,
    compute_after,
    compute_once,
    overlapping_writes,
    read_before_writes,
    write_apart,
    write_once,
    writes_read_back,
)
from chad.interp.jax.convolutions import convolutions
from chad.interp.jax.fusion import to_store
from chad.interp.jax.interrupts import is_long, is_set
from chad.interp.jax.kernels import compute
from chad.interp.jax.rewrites import hidden, to_hide
from chad.interp.vector.graph import Node, NotANumber, Region, owner, walk
from chad.interp.vector.plans import StoppedError
from chad.interp.vector.vectorise import Overflow

_Carry = tuple[Any, list[Any], Any]  # the count of steps, the states, and the status

_FLAG = "interrupted"  # the key, among the nodes' values, of the flag from `interrupts`
_MOST_DETAILS = 3


def _write(node: Node, operands: Sequence[Any], array: Any) -> Any:
    return compute(node, array, *operands)


@dataclass(frozen=True)
class Setting:
    """How a traced graph will be compiled."""

    on_cpu: bool
    tuned: bool = False  # True if it gets the options of `tuning`, which keep barriers on a CPU
    tf32: bool = False
    split: bool = False  # True if any axis is split over devices


class Tracer:
    """A graph as a function that JAX can trace.

    If `detailed`, the status holds the number of the first check that failed, or 0, and then that
    check's details. Otherwise it is one boolean.
    """

    def __init__(self, region: Region, careful: bool, setting: Setting) -> None:
        floats = (each.dtype.numpy.type for each in region.results if each.dtype.is_float)
        self._counted_in = next(floats, None) if setting.split else None
        self.region, self._careful = region, careful
        self._precision = "tensorfloat32" if setting.tf32 else "highest"
        self.long = any(is_long(node) for node in region.steps if node.op == "repeat")
        self.checks = [node.attributes[0] for node in walk(region) if node.op == "check"]
        self.detailed = careful or any(isinstance(each, Overflow) for each in self.checks)
        self._reports: list[object] = []
        compared = compared_for_ties(region)
        self._read_back = writes_read_back(region)
        self._hidden = to_hide(region)
        self._overlapping = overlapping_writes(region)
        self._read_first = read_before_writes(region)
        self._pinned = compared.union(*self._read_first.values())
        self._convolutions = convolutions(region, setting.on_cpu)
        convolved = (k for each in self._convolutions.values() for k in (each.source, each.kernel))
        self.stored = (
            to_store(region, {*self._pinned, *map(owner, convolved)}) if setting.tuned else set()
        )
        self.has_ties = bool(compared)
        self._apply = logarithms.call if setting.on_cpu else maths.call

    def __call__(
        self, arguments: Sequence[Any], flag: Any = None, lent: dict[Node, Any] | None = None
    ) -> tuple[Any, list[Any]]:
        """Return the status and the results. An argument may have padding after its rows.

        `lent` has arrays for some of the blanks, and gets the values of all other nodes.
        """
        values: dict[Any, Any] = {} if lent is None else lent
        values[_FLAG] = flag
        for node in self.region.steps:
            if node.op == "input":
                given = arguments[node.attributes[0]]
                values[node] = given if given.shape == node.shape else given[: node.shape[0]]
        with jax.default_matmul_precision(self._precision):
            status = self._steps(self.region, values, self.no_failure())
        return status, [jnp.asarray(values[each], each.dtype.numpy) for each in self.region.results]

    def no_failure(self) -> Any:
        """Return the status that says that no check has failed."""
        return jnp.zeros(1 + _MOST_DETAILS, np.int64) if self.detailed else jnp.array(False)

    def stop(self, status: Any) -> StoppedError:
        """Return the exception that reports a failed status to the `Plan`."""
        if not self.detailed:
            return StoppedError(NotANumber(), ())
        number, *details = np.asarray(status)
        return StoppedError(self._reports[number - 1], details)

    def _steps(self, region: Region, values: dict[Node, Any], status: Any) -> Any:
        """Trace the steps of a region into `values`, and return the new status."""
        counter = values[region.parameters[0]] if region.parameters else None
        for node in region.steps:
            operands = [values[each] for each in node.arguments]
            if earlier := self._read_first.get(node):
                if any(each.op == "check" for each in earlier):
                    status = compute_once(status, counter)
                # To make a node wait, tie the reads to a `repeat`'s count, or to a write's next
                # operand.
                position, read = int(node.op != "repeat"), [values.get(e, status) for e in earlier]
                operands[position] = compute_after(operands[position], read, counter)
            if node.op == "check":
                status = self._check(node, operands, status)
            elif node.op == "repeat":
                values[node], status = self._repeat(node, operands, values, status)
            elif node.op == "result":
                values[node] = operands[0][node.attributes[0]]
            elif node.op == "constant":
                values[node] = node.value
            elif node in self._convolutions:
                values[node] = self._convolutions[node].of(values)
            elif node in self._read_back:
                write = partial(_write, node, operands[1:])
                values[node] = write_once(write, operands[0], counter)
            elif node in self._overlapping:
                write, value = (
                    partial(_write, node, operands[1:]),
                    operands[1 + (node.op == "scatter")],
                )
                values[node] = write_apart(write, operands[0], value)
            elif node not in values:
                if node.op == "map":
                    values[node] = self._apply(node.attributes[0], *operands)
                else:
                    values[node] = compute(node, *operands)
                if node in self._hidden:
                    values[node] = hidden(values[node])
                if node in self.stored:
                    values[node] = lax.optimization_barrier(values[node])
                elif node in self._pinned:
                    values[node] = compute_once(values[node], counter)
        return status

    def _repeat(self, node: Node, operands: list[Any], values: dict[Any, Any], status: Any) -> Any:
        """Trace a `repeat` as a `scan` or a `while_loop`. Return its last states and the status."""
        (conditional, body), count = node.attributes, node.arguments[0]

        def typed(states: Sequence[Any]) -> list[Any]:
            pairs = zip(states, body.parameters[1:], strict=True)
            return [jnp.asarray(state, each.dtype.numpy) for state, each in pairs]

        def step(carry: _Carry) -> _Carry:
            counter, states, status = carry
            inner = values | dict(zip(body.parameters, (counter, *states), strict=True))
            status = self._steps(body, inner, status)
            return counter + 1, typed([inner[each] for each in body.results]), status

        def goes_on(carry: _Carry) -> Any:
            # After a failed check the values mean nothing, and the loop might never end.
            counter, states, status = carry
            stopped = status.any()
            if values[_FLAG] is not None:
                stopped |= is_set(values[_FLAG], counter)
            return (states[0] if conditional else counter < operands[0]) & ~stopped

        # This is 0, but it depends on whatever the count was made to wait for.
        zero = jnp.minimum(jnp.abs(operands[0]), 0)
        first = (zero, typed(operands[1:]), status)
        if is_long(node):
            return lax.while_loop(goes_on, step, first)[1:]
        return lax.scan(lambda carry, _: (step(carry), None), first, length=int(count.value))[0][1:]

    def _check(self, node: Node, operands: list[Any], status: Any) -> Any:
        """Trace a check, and return the new status. An earlier failure is kept."""
        (report,) = node.attributes
        if not (self._careful or isinstance(report, Overflow)):
            failed = jnp.isnan(operands[0]) if isinstance(report, NotANumber) else operands[0]
            # Across devices, a sum of floats shares the all-reduce of the results.
            anywhere = (
                jnp.sum(failed, dtype=self._counted_in) > 0 if self._counted_in else jnp.any(failed)
            )
            report, operands = NotANumber(), [anywhere]
        if not self.detailed:
            return status | operands[0]
        self._reports.append(report)
        failed, *details = (each.ravel() for each in jnp.broadcast_arrays(*operands))
        first = jnp.argmax(failed)
        found = [
            len(self._reports),
            *(each[first] for each in details),
            *[0] * (_MOST_DETAILS - len(details)),
        ]
        return jnp.where((status[0] == 0) & failed[first], jnp.array(found, np.int64), status)
