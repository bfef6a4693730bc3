"""The libraries that compiled kernels call: threads, memory, matrix products and so on.

They are written in LLVM's assembly too, so no C compiler is needed.

Each library is compiled on first use, cached like a program, and never unloaded.
"""

from __future__ import annotations

import ctypes
import functools
import importlib
import os
import threading
from collections.abc import Callable

from chad.interp.native.assembly import DOUBLE, FLOAT, Module
from chad.interp.native.host import Compiled, Effort, Host, Loaded, cached, object_code, this_host
from chad.interp.native.runtime import (
    blas,
    callbacks,
    calls,
    fourier,
    special,
    workers,
    workspace,
)


def _write_on_demand(file: str, element: str, module: Module) -> None:
    importlib.import_module(f"{__name__}.{file}").write(module, element)


LIBRARIES: dict[str, list[Callable[[Module], None]]] = {
    "core": [workspace.write, workers.write, calls.write, callbacks.write],
    "fourier": [fourier.write],
    **{
        f"{name}.{element}": [functools.partial(_write_on_demand, name, element)]
        for name in ("products", "factors")
        for element in (DOUBLE, FLOAT)
    },
}


SYMBOLS: dict[str, int] = {}
COMPILING = threading.RLock()  # held to compile or to load, so that no `fork` happens meanwhile
_LOADED: dict[str, Loaded | None] = {}


def compiled(name: str, host: Host) -> Compiled:
    """Compile a library, and return the names that it defines and its object code."""
    module = Module(host)
    for write in LIBRARIES[name]:
        write(module)
    names = [each.name for each in module.routines.values() if not each.private]
    return names, [object_code(module.text(), host, Effort.REGISTERS)]


@functools.cache
def prepared(name: str) -> Compiled:
    """Return one of the `LIBRARIES` for this machine, from the cache if it is there."""
    return cached(name, this_host(), lambda: compiled(name, this_host()))


def load(name: str) -> None:
    """Load a library, and add its names to `SYMBOLS`. The caller holds `COMPILING`."""
    if name in _LOADED:
        return
    if name not in LIBRARIES:  # it only names what NumPy, SciPy or Python has
        homes = (each for each in (special, callbacks, fourier) if name.startswith(each.PREFIX))
        SYMBOLS.update(blas.symbols() if name == "blas" else next(homes).symbols(name))
        _LOADED[name] = None
        return
    if name == "core":
        SYMBOLS.update(calls.symbols())
        workspace.keep_freed_results()
    names, code = prepared(name)
    _LOADED[name] = loaded = Loaded(code, SYMBOLS, names)
    SYMBOLS.update(loaded.addresses)


def _after_fork() -> None:
    """Reset the pool of threads in the child of a `fork`, which has no workers."""
    COMPILING.release()
    if "core" in _LOADED:
        ctypes.PYFUNCTYPE(None)(SYMBOLS["chad.after_fork"])()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=COMPILING.acquire, after_in_parent=COMPILING.release, after_in_child=_after_fork
    )
