"""Execute the whole-array IR as one `jit` function, on JAX's default device.

Compiled code cannot raise, so checks come back as a status beside the results. The quick graph
only says that something failed; the careful one then finds which check, and on what values.
A capacity that is too small is no fault, so both say which it is.
JAX's global settings are left alone: 64-bit types are switched on around each call.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from chad.interp.graph import Node, NotANumber, Region, walk
from chad.interp.jax_barriers import (
    KEEP_BARRIERS,
    after,
    compared_for_ties,
    pinned,
    read_before_writes,
    writes_read_back,
    written_once,
)
from chad.interp.jax_interrupts import interruptibly, is_long, is_set
from chad.interp.jax_kernels import compute
from chad.interp.plans import Executable, StoppedError, Target
from chad.interp.vectorise import Overflow

_Carry = tuple[Any, list[Any], Any]  # the count of steps, the states, and the status

_FLAG = "interrupted"  # stands beside the nodes, for the flag of `jax_interrupts`
_MOST_DETAILS = 3
_LARGEST_PACKED = 1 << 14  # elements; fetching a result costs microseconds whatever its size


def prepare(region: Region, careful: bool) -> Executable:
    program = _Program(region, careful)
    if program.long:
        return lambda arguments: interruptibly(partial(program.run, arguments))
    return program.run


def target() -> Target:
    # Fused loops on a CPU do best when a chunk stays in cache. A GPU needs far more to stay busy.
    budget = 1 << 19 if jax.default_backend() == "cpu" else 1 << 27
    return Target(prepare, columns_first=False, budget=budget)


def traced(region: Region, arguments: Sequence[Any]) -> tuple[Any, list[Any]]:
    """Inside a trace of the caller's: whether a check failed, if there is any, and the results."""
    program = _Program(region, careful=False)
    values: dict[Any, Any] = {node: arguments[node.attributes[0]] for node in program._inputs}
    values[_FLAG] = None
    status = program._steps(region, values, program._no_failure())
    checks = any(node.op == "check" for node in walk(region))
    return status.any() if checks else None, [values[each] for each in region.results]


def _write(node: Node, operands: Sequence[Any], array: Any) -> Any:
    return compute(node, array, *operands)


class _Program:
    def __init__(self, region: Region, careful: bool) -> None:
        self._region = region
        self._careful = careful
        self.long = any(is_long(node) for node in region.steps if node.op == "repeat")
        checks = (node for node in walk(region) if node.op == "check")
        self._detailed = careful or any(isinstance(node.attributes[0], Overflow) for node in checks)
        self._inputs = [node for node in region.steps if node.op == "input"]
        self._positions = [node.attributes[0] for node in self._inputs]
        self._reports: list[object] = []
        compared = compared_for_ties(region)
        self._read_back = writes_read_back(region)
        self._read_first = read_before_writes(region)
        self._pinned = compared.union(*self._read_first.values())
        # Small results of the commonest type travel as one array, with the quick status first.
        self._packed_type = (
            np.float32
            if any(each.dtype.numpy == np.float32 for each in region.results)
            else np.float64
        )
        self._places: list[tuple[slice | None, tuple[int, ...]]] = []
        end = 1
        for node in region.results:
            packed = node.dtype.numpy == self._packed_type and node.size <= _LARGEST_PACKED
            self._places.append((slice(end, end + node.size) if packed else None, node.shape))
            end += node.size * packed
        self._packed_size = end
        self._separate = [k for k, (place, _) in enumerate(self._places) if not place]
        options = KEEP_BARRIERS if compared and jax.default_backend() == "cpu" else None
        self._compiled = jax.jit(self._trace, compiler_options=options)

    def run(self, arguments: Sequence[Any], *flag: Any) -> list[Any]:
        inputs = [*[arguments[position] for position in self._positions], *flag]
        if jax.enable_x64.value:
            packed, *others = self._compiled(*inputs)
        else:
            with jax.enable_x64(True):
                packed, *others = self._compiled(*inputs)
        # JAX runs on another thread, so whatever is done before the first fetch is free.
        fetched = np.empty(self._packed_size, self._packed_type)
        results = [place and fetched[place].reshape(shape) for place, shape in self._places]
        fetched[...] = np.asarray(packed)
        if fetched[0]:
            if not self._detailed:
                raise StoppedError(NotANumber(), ())
            number, *details = np.asarray(others[-1])
            raise StoppedError(self._reports[number - 1], details)
        for position, array in zip(self._separate, others, strict=False):
            results[position] = np.asarray(array).copy()  # `np.array` is ten times slower
        return results

    def _trace(self, *inputs: Any) -> list[Any]:
        values: dict[Any, Any] = dict(zip([*self._inputs, _FLAG], inputs, strict=False))
        status = self._steps(self._region, values, self._no_failure())
        small, large = [jnp.reshape(status.any(), 1).astype(self._packed_type)], []
        for node, (place, _) in zip(self._region.results, self._places, strict=True):
            if place:
                small.append(jnp.ravel(values[node]))
            else:
                large.append(values[node])
        return [jnp.concatenate(small), *large, *[status] * self._detailed]

    def _no_failure(self) -> Any:
        return jnp.zeros(1 + _MOST_DETAILS, np.int64) if self._detailed else jnp.array(False)

    def _steps(self, region: Region, values: dict[Node, Any], status: Any) -> Any:
        counter = values[region.parameters[0]] if region.parameters else None
        for node in region.steps:
            operands = [values[each] for each in node.arguments]
            if earlier := self._read_first.get(node):
                if any(each.op == "check" for each in earlier):
                    status = pinned(status, counter)
                # A `repeat` waits through its count, and a write through what it writes.
                position, read = int(node.op != "repeat"), [values.get(e, status) for e in earlier]
                operands[position] = after(operands[position], read, counter)
            if node.op == "check":
                status = self._check(node, operands, status)
            elif node.op == "repeat":
                values[node], status = self._repeat(node, operands, values, status)
            elif node.op == "result":
                values[node] = operands[0][node.attributes[0]]
            elif node.op == "constant":
                values[node] = node.value
            elif node in self._read_back:
                write = partial(_write, node, operands[1:])
                values[node] = written_once(write, operands[0], counter)
            elif node.op not in ("input", "parameter"):
                values[node] = compute(node, *operands)
                if node in self._pinned:
                    values[node] = pinned(values[node], counter)
        return status

    def _repeat(self, node: Node, operands: list[Any], values: dict[Any, Any], status: Any) -> Any:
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

        # This is 0, and depends on whatever the count was made to wait for.
        zero = jnp.minimum(jnp.abs(operands[0]), 0)
        first = (zero, typed(operands[1:]), status)
        if is_long(node):
            return lax.while_loop(goes_on, step, first)[1:]
        return lax.scan(lambda carry, _: (step(carry), None), first, length=int(count.value))[0][1:]

    def _check(self, node: Node, operands: list[Any], status: Any) -> Any:
        (report,) = node.attributes
        if not (self._careful or isinstance(report, Overflow)):
            failed = jnp.isnan(operands[0]) if isinstance(report, NotANumber) else operands[0]
            report, operands = NotANumber(), [jnp.any(failed)]
        if not self._detailed:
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
