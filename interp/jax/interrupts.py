"""Let Ctrl-C stop a long computation of XLA's, which offers no way to cancel one.

The call runs on a thread of its own, so Python's main thread can take the signal. That then sets a
flag in memory, which on a CPU the computation shares and tests at each step. On another device
the caller gets its `KeyboardInterrupt`, and the device finishes its work.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any

import numpy as np
from jax import lax

from chad.interp.vector.graph import Node

_LONG = 1 << 31  # elements computed; seconds of work, beside which a thread costs nothing
_STEP_COST = 16
_ALIGNMENT = 64  # JAX uses a NumPy array in place if it starts at a multiple of this
_PATIENCE = 2.0  # seconds


def is_long(loop: Node) -> bool:
    """Whether a `repeat` may take seconds. One whose count is not known may."""
    return _work(loop) >= _LONG


def _work(node: Node) -> int:
    if node.op != "repeat":
        return _STEP_COST + node.size * (node.op in ("map", "contract"))
    (conditional, body), count = node.attributes, node.arguments[0]
    if conditional or count.op != "constant":
        return _LONG
    return int(count.value) * sum(map(_work, body.steps))


def is_set(flag: Any, counter: Any) -> Any:
    """Reading at a place that changes keeps the compiler from reading only once."""
    return lax.dynamic_index_in_dim(flag, counter & 1, keepdims=False) != 0


def interruptibly(call: Callable[[Any], Any]) -> Any:
    """`call` takes the flag, and must wait for its results."""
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
