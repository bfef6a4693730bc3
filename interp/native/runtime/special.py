"""The special functions that native code takes from SciPy: their addresses, and their calls."""

from __future__ import annotations

from chad.interp.native.assembly import DOUBLE, I32, Value
from chad.interp.native.runtime.calls import capsule_address

NAMES = ("betaln", "gamma", "logit", "ndtr")


def symbols() -> dict[str, int]:
    """Return the address of each function, by the name under which a kernel imports it."""
    import scipy.special.cython_special  # slow to import, and most programs never need it

    exported = scipy.special.cython_special.__pyx_capi__
    # A function for several types is exported once for each. The capsule's name is its signature.
    return {
        f"chad.special.{name}": capsule_address(capsule)
        for name in NAMES
        for key in (name, f"__pyx_fuse_0{name}", f"__pyx_fuse_1{name}")
        if '"double (double' in repr(capsule := exported.get(key))
    }


def call(name: str, *operands: Value) -> Value:
    """Call one on doubles. Cython adds a last parameter, which only methods use."""
    code = operands[0].code
    return code.call(f"chad.special.{name}", DOUBLE, *operands, code.number(0, I32))
