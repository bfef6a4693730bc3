"""Rough counts of cycles, by which the passes choose between two ways to compute one thing."""

from __future__ import annotations

from chad.interp.native.assembly import BYTES
from chad.interp.native.codegen import scalars
from chad.interp.sizes import Estimates
from chad.lang import ir
from chad.lang.ir import Atom, Block, Const
from chad.lang.ops.primitives import PRIMITIVES
from chad.lang.ops.spellings import CLibrary, CythonSpecial, UfuncLoop, Vector

# The cycles of a primitive, on one register of lanes or on one scalar. Others cost `PLAIN`.
_CYCLES = {
    **{name: 14.0 for name, each in PRIMITIVES.items() if isinstance(each.native, Vector)},
    "divide": 4.5,
    "sqrt": 8.0,
    "scale": 1.5,
    "max": 1.0,
    "min": 1.0,
    "negative": 0.0,
    "stop_gradient": 0.0,
    "product": 0.1,  # it fuses with an add
}
PLAIN = 0.4
CALL = 40.0
STORE = 1.0
_DIVISIONS = ("floor_divide", "remainder")
_WHILE_STEPS = 32
_TYPICAL_LANES = 4
# The cycles to fetch a register of an array of up to so many bytes, by the cache that it fits in.
_TRAFFIC = ((16 << 10, 0.2), (512 << 10, 1.2), (4 << 20, 2.5), (float("inf"), 5.0))


def steps(op: ir.Operation, sizes: Estimates) -> float:
    """Estimate how many times the blocks of an operation run."""
    if isinstance(op, ir.For | ir.Loop):
        return sizes(op.bound) if op.bound else _WHILE_STEPS
    return 1


def traffic(array: Atom, sizes: Estimates) -> float:
    """Estimate the cycles that a pass over an array waits for each register of it."""
    size = sizes.count(array.shape) * BYTES[scalars.ELEMENTS[array.dtype]]
    return next(cycles for most, cycles in _TRAFFIC if size <= most)


def work(block: Block) -> float:
    """Estimate the cycles of a block without loops, for one register of lanes."""
    total = 0.0
    for statement in block.statements:
        op = statement.op
        if isinstance(op, ir.If):
            total += max(map(work, ir.blocks(op)))
        elif isinstance(op, ir.Index):
            total += PLAIN
        elif isinstance(op, ir.Apply) and ir.floats((*op.arguments, *statement.results)):
            total += primitive_cycles(op, _TYPICAL_LANES, 1)
    return total


def primitive_cycles(op: ir.Apply, width: int, registers: int) -> float:
    last, name = op.arguments[-1], op.primitive
    known = last.value if isinstance(last, Const) else None
    if name == "power" and known is not None and scalars.is_product_power(known - known % 1):
        if known % 0.5 == 0:
            slow = _CYCLES["sqrt"] * (known % 1 > 0) + _CYCLES["divide"] * (known < 0)
            return registers * float(slow + PLAIN * min(abs(known) - 1, 3) * (abs(known) > 1))
    is_called = isinstance(PRIMITIVES[name].native, CLibrary | CythonSpecial | UfuncLoop)
    if is_called or name == "power" or (name in _DIVISIONS and last.dtype.is_float):
        return CALL * width
    if last.dtype is ir.I64 and name in ("multiply", "f64", "f32", *_DIVISIONS):
        return 0.7 * width  # few processors do these on vectors of i64
    return registers * _CYCLES.get(name, PLAIN)
