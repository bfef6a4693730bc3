"""Keep the process's BLAS libraries to one thread while our own threads divide the work.

The limit belongs to the whole process, so it is lifted only when the last of our calls finishes.
"""

from __future__ import annotations

import functools
import os
import threading
from typing import Any


@functools.cache
def _libraries() -> list[Any]:
    import threadpoolctl

    return list(threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers)


class _OneThread:
    """A context manager that limits BLAS to one thread. Several threads may enter it at once."""

    def __init__(self) -> None:
        self._saved: list[int] = []
        self._calls = 0
        self._lock = threading.RLock()

    def __enter__(self) -> None:
        with self._lock:
            if not self._calls:
                self._saved = [each.get_num_threads() for each in _libraries()]
                self._set([1] * len(self._saved))
            self._calls += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._calls -= 1
            if not self._calls:
                self._set(self._saved)

    def _set(self, counts: list[int]) -> None:
        for library, count in zip(_libraries(), counts, strict=True):
            library.set_num_threads(count)
            # Newer threadpoolctl ignores all other threads until the one that set a limit lets go.
            if hasattr(library, "clear_controlling_thread"):
                library.clear_controlling_thread()

    def after_fork(self) -> None:
        """Lift the limit in the child of a `fork`, where the other threads' calls are gone."""
        self._lock = threading.RLock()
        if self._calls:
            self._calls = 0
            self._set(self._saved)


ONE_THREAD = _OneThread()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=ONE_THREAD.after_fork)
