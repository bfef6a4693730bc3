"""Call SciPy's BLAS and LAPACK from generated code."""

from __future__ import annotations

from chad.interp.native.assembly import DOUBLE, I8, I32, I64, Routine, Value
from chad.interp.native.runtime.calls import capsule_address
from chad.lang.errors import CompileError

LARGEST_SIZE = 2**31 - 1
_ROUTINES = {"cython_blas": ("gemm", "trsm"), "cython_lapack": ("potrf", "getrf", "syevd")}


def require_usable() -> None:
    """Raise a `CompileError` if SciPy's BLAS has another calling convention than we use."""
    import scipy

    if scipy.show_config("dicts")["Build Dependencies"]["blas"].get("cython blas ilp64"):
        raise CompileError(
            "native code needs a SciPy whose BLAS takes 32-bit integers, and this one is built"
            " for ILP64; install SciPy's wheel, or use the numpy back end"
        )


def symbols() -> dict[str, int]:
    """Return the address of each routine that we use, by its name in generated code."""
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
    """Return a pointer to a routine, such as "gemm", for this type of float."""
    return code.external(f"chad.{'d' if element == DOUBLE else 's'}{name}")


def call(routine: Value, *arguments: Value | str) -> None:
    """Emit a call of a Fortran routine, which takes every argument by reference."""
    code, given = routine.code, []
    for each in arguments:
        value = code.number(ord(each), I8) if isinstance(each, str) else each
        if value.element != "ptr":
            value, stored = code.reserve(I64), value
            value.store(stored.cast("trunc", I32) if stored.element == I64 else stored)
        given.append(value)
    code.call(routine, "void", *given)
