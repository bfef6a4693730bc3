"""Compile a module in pieces, on several threads at once."""

from __future__ import annotations

import contextlib
import threading
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from chad.interp.native.assembly import Module, Routine
from chad.interp.native.host import Effort, object_code

_SHORTEST_PIECE = 250  # in instructions, since LLVM takes as long to start as to compile 50


def object_codes(
    module: Module, effort: Effort, threads: int, beside: Sequence[Callable[[], object]] = ()
) -> list[bytes]:
    """Return the object code of each piece of a module. The threads also make the calls `beside`.

    No piece is optimised with another in view, so the number of threads does not change the code.
    """
    apart = [each for each in module.routines.values() if not each.inlined]
    jobs = []
    for packs in (True, False):
        own = Effort.PACKING if packs and effort is Effort.USUAL else effort
        alike = [each for each in apart if each.packs == packs]
        # The usual passes of LLVM inline one routine into another, so they get each one alone.
        groups = [[each] for each in alike] if packs else _balanced(alike, threads)
        jobs += [partial(object_code, module.text(each), module.host, own) for each in groups]
    return _in_parallel([*beside, *jobs], threads)[len(beside) :]


def _balanced(routines: Sequence[Routine], threads: int) -> list[list[Routine]]:
    """Deal the routines into groups of about one length, with the longest group first."""
    count = min(2 * threads - 1, sum(each.length for each in routines) // _SHORTEST_PIECE)
    groups: list[list[Routine]] = [[] for _ in range(max(count, 1))]
    lengths = [0] * len(groups)
    for routine in sorted(routines, key=lambda each: -each.length):
        at = lengths.index(min(lengths))
        groups[at].append(routine)
        lengths[at] += routine.length
    return [each for each in groups if each]


def _in_parallel(jobs: Sequence[Callable[[], Any]], threads: int) -> list[Any]:
    """Return the result of each job. This thread works too, and does all if no other can start."""
    pending, results, faults = deque(enumerate(jobs)), list[Any]([None] * len(jobs)), []

    def work() -> None:
        while True:
            try:
                position, job = pending.popleft()
            except IndexError:
                return
            try:
                results[position] = job()
            except BaseException as fault:  # Ctrl-C too
                pending.clear()
                faults.append(fault)

    helpers = []
    with contextlib.suppress(RuntimeError):
        for _ in range(min(threads, len(jobs)) - 1):
            (helper := threading.Thread(target=work, name="chad compiler")).start()
            helpers.append(helper)
    work()
    for helper in helpers:
        helper.join()
    if faults:
        raise faults[0]
    return results
