"""Find out whether native code can run in this process. Only asking imports LLVM."""

from __future__ import annotations

import functools

from chad.lang.errors import CompileError


@functools.cache
def _fault(loads: bool) -> str:
    """Return why LLVM cannot start, or the runtime cannot be loaded, or else an empty string."""
    try:
        from chad.interp.native import host, runtime

        with runtime.COMPILING:
            host.linker()
            if loads:
                runtime.load("core")
    except (ImportError, OSError, AttributeError, RuntimeError) as fault:
        # llvmlite is missing or broken, Python lacks a symbol, or the system forbids new code.
        if isinstance(fault, RecursionError):  # this says nothing about the machine
            raise
        return str(fault).strip() or type(fault).__name__
    return ""


def require_native(loads: bool = True) -> None:
    """Raise a `CompileError` that says why, if native code cannot run here.

    Without `loads`, only LLVM is tried. The runtime can then be compiled beside the first kernel.
    """
    if fault := _fault(loads):
        raise CompileError(f"native code cannot be loaded here: {fault}; use the numpy back end")


def can_run(uses_blas: bool) -> bool:
    """Tell whether native code can run here, with or without calls of SciPy's BLAS."""
    try:
        require_native()
        if uses_blas:
            from chad.interp.native.runtime import blas

            blas.require_usable()
    except CompileError:
        return False
    return True
