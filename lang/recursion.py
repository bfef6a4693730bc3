"""Raise Python's recursion limit while any thread is compiling, and put it back afterwards."""

from __future__ import annotations

import os
import sys
import threading

from chad.lang import limits

FRAMES = 20 * limits.NESTING


class _RaisedLimit:
    """A context manager that raises the recursion limit.

    The limit belongs to the whole process, so only the last thread to leave lowers it again.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._users: list[int] = []  # a thread's identity, once for each time that it has entered
        self._usual = 0

    def __enter__(self) -> None:
        with self._lock:
            if (limit := sys.getrecursionlimit()) < FRAMES:
                self._usual = limit
                sys.setrecursionlimit(FRAMES)
            self._users.append(threading.get_ident())

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users.remove(threading.get_ident())
            self._lower_if_unused()

    def _lower_if_unused(self) -> None:
        if self._usual and not self._users:
            if sys.getrecursionlimit() == FRAMES:  # else the program has since chosen its own
                sys.setrecursionlimit(self._usual)
            self._usual = 0

    def after_fork(self) -> None:
        """Forget the other threads, which the child of a `fork` does not have."""
        self._lock = threading.RLock()
        self._users = [each for each in self._users if each == threading.get_ident()]
        self._lower_if_unused()


RAISED_LIMIT = _RaisedLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=RAISED_LIMIT.after_fork)
