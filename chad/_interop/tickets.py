"""Keep the residuals of a forward half on the host, and give JAX only a ticket for them.

An array that passes through compiled JAX code is copied on each way, which costs more than most
functions do, and its shape must be known beforehand. A ticket only saves time: the backward half
runs the function again if its residuals are gone, or if it runs where there are none.
"""

from __future__ import annotations

import random
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from chad._calling.flat import Flat
from chad._interop.splits import Half, Split, linear_half, taking_more
from chad.lang import ir
from chad.lang.errors import RunError

Run = Callable[[Flat, Sequence[Any]], list[Any]]

_WORDS = 3  # of 31 bits; with so many, a ticket from another process finds nothing
_TICKET = ir.Var(ir.I32, (ir.constant(_WORDS),))
_KEPT_BYTES = 256 << 20  # beside the newest residuals, since some are never claimed
_MOST_KEPT = 1024

_kept: dict[bytes, tuple[int, list[Any]]] = {}  # with their bytes, the oldest first
_lock, _random = threading.Lock(), random.SystemRandom()


class Ticketed(Half):
    """A half whose only residual is a ticket. As a program, it gives a blank one or ignores it."""

    def __init__(self, plain: Flat, meaning: Flat, split: Split) -> None:
        super().__init__(plain, lambda: meaning, meaning.takes, meaning.gives)
        self._split = split

    def on_host(self, run: Run, leaves: Sequence[Any]) -> list[Any]:
        forward = self._split.forward
        if self.rest is None:
            with _lock:
                _, residuals = _kept.pop(leaves[-1].tobytes(), (0, None))
            if forward.rest and residuals is not None:
                return run(forward.rest, [*leaves[:-1], *residuals])
        elif self._split.fits(leaves, _integers(leaves), True):
            with suppress(RunError):  # if the fault is the function's own, it comes again
                results = run(forward, leaves)
                return [*results[: self.gives], _keep(results[self.gives :])]
        return run(self, leaves)


def ticketed(flat: Flat, split: Split) -> tuple[Half, Half]:
    """Return the forward half that gives a ticket, and the forward derivative that holds it."""
    if split.ticketed is None:
        active, pulled = split.forward.active, flat.pulled(split.forward.active)
        forward = Ticketed(flat.derived("ticketed", (), _with_blank_ticket), flat, split)
        rest = pulled.derived("ticketed", (), partial(taking_more, [_TICKET]))
        forward.active, forward.rest = active, Ticketed(rest, pulled, split)
        split.ticketed = forward, linear_half(flat, forward)
    return split.ticketed


def _with_blank_ticket(flat: Flat) -> ir.Function:
    context = flat.context(flat.function.parameters)
    results = flat.replayed(context, {})
    return context.builder.finish([*results, context.builder.zeros(_TICKET.shape, ir.I32)])


def _integers(leaves: Sequence[Any]) -> dict[int, int]:
    return {at: int(it) for at, it in enumerate(leaves) if not it.shape and it.dtype.kind != "f"}


def _keep(residuals: list[Any]) -> Any:
    ticket = np.array([_random.getrandbits(31) for _ in range(_WORDS)], np.int32)
    with _lock:
        held = sum(size for size, _ in _kept.values())
        while held > _KEPT_BYTES or len(_kept) >= _MOST_KEPT:
            held -= _kept.pop(next(iter(_kept)))[0]
        _kept[ticket.tobytes()] = sum(np.asarray(it).nbytes for it in residuals), residuals
    return ticket
