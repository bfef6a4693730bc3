"""Let Ctrl-C stop a long computation, although XLA offers no way to cancel one.

The call runs on a thread of its own, so that Python's main thread can take the signal. The main
thread then sets a flag in memory. On a CPU, the computation shares that memory and tests the flag
at each step. On another device the caller gets its `KeyboardInterrupt`, and the device finishes its
work.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any

import numpy as np
from jax import lax

from chad.interp.vector.graph import Node

_LONG = 1 << 31  # this many elements take seconds, beside which starting a thread costs nothing
_STEP_COST = 16
_ALIGNMENT = 64  # JAX uses a NumPy array in place if it starts at a multiple of this
_PATIENCE = 2.0  # the seconds to wait for an interrupted call to stop


def is_long(loop: Node) -> bool:
    """Tell whether a `repeat` may take seconds. Any with an unknown number of steps may."""
    return _work(loop) >= _LONG


def _work(node: Node) -> int:
    """Estimate the work of a node, in elements computed."""
    if node.op != "repeat":
        return _STEP_COST + node.size * (node.op in ("map", "contract"))
    (conditional, body), count = node.attributes, node.arguments[0]
    if conditional or count.op != "constant":
        return _LONG
    return int(count.value) * sum(map(_work, body.steps))


def is_set(flag: Any, counter: Any) -> Any:
    """Trace a test of the flag. Its index changes at each step, so XLA cannot hoist the read."""
    return lax.dynamic_index_in_dim(flag, counter & 1, keepdims=False) != 0


def interruptibly(call: Callable[[Any], Any]) -> Any:
    """Run `call(flag)` on another thread, and set the flag on Ctrl-C.

    `call` must wait for its results before it returns.
    """
    memory = np.zeros(2 * _ALIGNMENT, np.uint8)
    flag, future = memory[-memory.ctypes.data % _ALIGNMENT :][:_ALIGNMENT], Future[Any]()

    def work() -> None:
        try:
            future.set_result(call(flag))
        except BaseException as fault:
            future.set_exception(fault)

    threading.Thread(target=work, daemon=True).start()
    try:
        return future.result()
    except KeyboardInterrupt:
        flag[:] = 1
        wait([future], _PATIENCE)
        raise
