"""The special functions that native code takes from SciPy: their addresses, and their calls."""

from __future__ import annotations

from chad.interp.native.assembly import DOUBLE, I32, Value
from chad.interp.native.runtime.calls import capsule_address

PREFIX = "special."  # of the library, and of the symbol, that stands for one function


def symbols(library: str) -> dict[str, int]:
    """Return the address of one function, by the name under which a kernel imports it."""
    import scipy.special.cython_special  # slow to import, and most programs never need it

    name, exported = library.removeprefix(PREFIX), scipy.special.cython_special.__pyx_capi__
    # A function for several types is exported once for each. The capsule's name is its signature.
    return {
        f"chad.{library}": capsule_address(capsule)
        for key in (name, f"__pyx_fuse_0{name}", f"__pyx_fuse_1{name}")
        if '"double (double' in repr(capsule := exported.get(key))
    }


def call(name: str, *operands: Value) -> Value:
    """Call a function on doubles. Cython adds a last parameter, which only methods use."""
    code = operands[0].code
    return code.call(f"chad.{PREFIX}{name}", DOUBLE, *operands, code.number(0, I32))
