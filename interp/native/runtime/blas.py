"""SciPy's BLAS and LAPACK: their addresses, their calling convention, and their threads."""

from __future__ import annotations

import functools
import os
import threading
from typing import Any

from chad.interp.native.assembly import DOUBLE, I8, I32, I64, Routine, Value
from chad.interp.native.runtime.calls import capsule_address
from chad.lang.errors import CompileError

LARGEST_SIZE = 2**31 - 1
_ROUTINES = {"cython_blas": ("gemm", "trsm"), "cython_lapack": ("potrf", "getrf")}


def require_usable() -> None:
    """Raise a `CompileError` if SciPy's BLAS has another calling convention than we use."""
    import scipy

    if scipy.show_config("dicts")["Build Dependencies"]["blas"].get("cython blas ilp64"):
        raise CompileError(
            "native code needs a SciPy whose BLAS takes 32-bit integers, and this one is built"
            " for ILP64; install SciPy's wheel, or use the numpy back end"
        )


def symbols() -> dict[str, int]:
    import scipy.linalg  # slow to import, and most programs never need it

    require_usable()
    return {
        f"chad.{prefix}{name}": capsule_address(
            getattr(scipy.linalg, home).__pyx_capi__[prefix + name]
        )
        for home, names in _ROUTINES.items()
        for name in names
        for prefix in "sd"
    }


def address(code: Routine, name: str, element: str) -> Value:
    return code.external(f"chad.{'d' if element == DOUBLE else 's'}{name}")


def call(routine: Value, *arguments: Value | str) -> None:
    """Fortran takes everything by reference."""
    code, given = routine.code, []
    for each in arguments:
        value = code.number(ord(each), I8) if isinstance(each, str) else each
        if value.element != "ptr":
            value, stored = code.reserve(I64), value
            value.store(stored.cast("trunc", I32) if stored.element == I64 else stored)
        given.append(value)
    code.call(routine, "void", *given)


@functools.cache
def _libraries() -> list[Any]:
    import threadpoolctl

    return list(threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers)


class _OneThread:
    """BLAS keeps to one thread while any call of ours is running, since ours divide the work."""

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
        """The calls of other threads are gone."""
        self._lock = threading.RLock()
        if self._calls:
            self._calls = 0
            self._set(self._saved)


ONE_THREAD = _OneThread()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=ONE_THREAD.after_fork)
