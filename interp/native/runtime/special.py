"""The special functions that native code takes from SciPy: their addresses, and their calls."""

from __future__ import annotations

import ctypes
import math

import numpy as np

from chad.interp.native.assembly import DOUBLE, I32, I64, Value
from chad.interp.native.runtime.calls import capsule_address
from chad.lang.ops.spellings import CythonSpecial, UfuncLoop, scipy_function

PREFIX = "special."  # of the library, and of the symbol, that stands for one function
_FUNCTIONS = object.__basicsize__ + 16  # in a PyUFuncObject, the loops come after four ints


def library_of(spelling: CythonSpecial | UfuncLoop) -> str:
    types = spelling.types.split("->") if isinstance(spelling, UfuncLoop) else []
    return PREFIX + ".".join([spelling.name, *types])


def symbols(library: str) -> dict[str, int]:
    """Return the address of one function, by the name under which a kernel imports it."""
    name, *types = library.removeprefix(PREFIX).split(".")
    if types:
        loop, data = inner_loop(scipy_function(name), "".join(types))
        return {f"chad.{library}": loop, f"chad.{library}.data": data}
    import scipy.special.cython_special  # slow to import, and most programs never need it

    # A function for several types is exported once for each. The capsule's name is its signature.
    signature = f'"double ({"double, " * scipy_function(name).nin}int '
    return {
        f"chad.{library}": capsule_address(capsule)
        for key, capsule in scipy.special.cython_special.__pyx_capi__.items()
        if key.removeprefix("__pyx_fuse_").lstrip("0123456789_") == name
        and signature in repr(capsule)
    }


def inner_loop(ufunc: np.ufunc, types: str) -> tuple[int, int]:
    """Return the address of the ufunc's loop for these types, and of the data that it takes."""
    wanted = [np.dtype(np.int64 if each == "l" else each) for each in types]
    offered = [[np.dtype(each) for each in loop.replace("->", "")] for loop in ufunc.types]
    tables = (ctypes.POINTER(ctypes.c_int64) * 2).from_address(id(ufunc) + _FUNCTIONS)
    at = offered.index(wanted)
    return tables[0][at], tables[1][at] if tables[1] else 0


def call(spelling: CythonSpecial | UfuncLoop, *operands: Value) -> Value:
    """Call a function on doubles."""
    code, symbol = operands[0].code, f"chad.{library_of(spelling)}"
    if isinstance(spelling, CythonSpecial):  # Cython adds a last parameter, which only methods use
        return code.call(symbol, DOUBLE, *operands, code.number(0, I32))
    types = spelling.types.replace("->", "")
    words = types.replace("D", "dd")
    values, places, steps = (code.reserve(I64, len(words)) for _ in range(3))
    for at, (kind, operand) in enumerate(zip(words, operands, strict=False)):
        is_whole = kind == "l"
        values.at(at).store(
            code.call("llvm.fptosi.sat.i64.f64", I64, operand) if is_whole else operand
        )
    for at in range(len(types)):
        places.at(at).store(values.at(at + types[:at].count("D")))
        steps.at(at).store(1)  # one element takes no step, so these also serve as its count
    code.call(symbol, "void", places, steps, steps, code.external(f"{symbol}.data"))
    found = values.at(len(operands) + spelling.result).load(DOUBLE)
    for kind, operand in zip(words, operands, strict=False):
        found = operand.differs(operand).pick(math.nan, found) if kind == "l" else found
    return found
