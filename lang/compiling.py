"""The settings that Python has while any thread is compiling, which are put back afterwards.

The passes recurse on the nesting of the source, so the recursion limit is raised. They also make
many objects that live long, which the garbage collector would scan again and again, for a third of
the compiler's time. So it runs more seldom, also while the compiler's own modules are imported.
"""

from __future__ import annotations

import gc
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from chad.lang import limits
from chad.lang.errors import Location

FRAMES = 20 * limits.NESTING
OBJECTS_PER_COLLECTION = 500_000


@contextmanager
def compiling(location: Location) -> Iterator[None]:
    """Run a pass with the settings above.

    If even that recursion limit is reached, report that the source at `location` is nested too
    deeply.
    """
    try:
        with RECURSION_LIMIT, COLLECTION_THRESHOLD:
            yield
    except RecursionError:
        raise limits.too_deep(location) from None


class _Raised:
    """A context manager that raises one of Python's settings to at least `wanted`.

    The setting belongs to the whole process, so only the last thread to leave lowers it again.
    """

    def __init__(self, get: Callable[[], int], put: Callable[[int], None], wanted: int) -> None:
        self._get, self._put, self._wanted = get, put, wanted
        self._lock = threading.RLock()
        self._users: list[int] = []  # a thread's identity, once for each time that it has entered
        self._usual = 0
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._after_fork)

    def __enter__(self) -> None:
        with self._lock:
            if 0 < (present := self._get()) < self._wanted:  # 0 turns the collector off
                self._usual = present
                self._put(self._wanted)
            self._users.append(threading.get_ident())

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users.remove(threading.get_ident())
            self._lower_if_unused()

    def _lower_if_unused(self) -> None:
        if self._usual and not self._users:
            if self._get() == self._wanted:  # else the program has since chosen its own
                self._put(self._usual)
            self._usual = 0

    def _after_fork(self) -> None:
        """Forget the other threads, which the child of a `fork` does not have."""
        self._lock = threading.RLock()
        self._users = [each for each in self._users if each == threading.get_ident()]
        self._lower_if_unused()


RECURSION_LIMIT = _Raised(sys.getrecursionlimit, sys.setrecursionlimit, FRAMES)
COLLECTION_THRESHOLD = _Raised(
    lambda: gc.get_threshold()[0], gc.set_threshold, OBJECTS_PER_COLLECTION
)
