"""Find the integer arithmetic that a bounds proof took to be exact, but that could overflow.

For example, `zeros(n * m)[i * m + j]` is proved to be in bounds, which is false if `n * m` wraps
around. A kernel checks these few operations. A call in which one wraps goes to the reference back
end, which trusts no proof.
"""

from __future__ import annotations

from collections.abc import Mapping

from chad.interp.native.passes.sites import is_arithmetic
from chad.lang import ir
from chad.lang.ir import Atom, Block, Statement

_ALL_BITS = 64
_BOUNDED_BY_OPERANDS = ("max", "min", "where", "floor_divide", "remainder")


def risky_statements(body: Block, given: Mapping[Atom, int]) -> set[Statement]:
    """Return the statements to check. `given` bounds some parameters' magnitudes, in bits."""
    bits, trusted = dict(given), set[Atom]()

    def width(atom: Atom) -> int:
        if isinstance(atom, ir.Const):
            return int(atom.value).bit_length()
        return bits.get(atom, _ALL_BITS)

    statements = list(body.walk())
    # Values made only of sizes and indices, which proofs take to be small.
    counts: set[Atom] = set(given)
    for statement in statements:
        op = statement.op
        trusted.update(size for result in statement.results for size in result.shape)
        if isinstance(op, ir.For | ir.Loop) and op.bound:
            bits[op.index] = min(width(op.bound), _ALL_BITS - 1)
            trusted.add(op.bound)
            counts.add(op.index)
        elif isinstance(op, ir.Apply) and op.arguments[-1].dtype is ir.I64:
            operands, (result,) = op.arguments[-2:], statement.results
            widths, small = list(map(width, operands)), counts.issuperset(ir.variables(operands))
            if is_arithmetic(statement):
                multiplies = op.primitive in ("multiply", "product")
                bits[result] = min(sum(widths) if multiplies else max(widths) + 1, _ALL_BITS)
            elif op.primitive in _BOUNDED_BY_OPERANDS:
                bits[result] = max(widths)
            if small and (is_arithmetic(statement) or op.primitive in _BOUNDED_BY_OPERANDS):
                counts.add(result)
            if small and not is_arithmetic(statement) and not result.dtype.is_float:
                trusted.update(operands)  # a proof may have used a range or a fact about them
    risky = set()
    for statement in reversed(statements):
        if is_arithmetic(statement) and statement.results[0] in trusted:
            trusted.update(ir.operands(statement.op))
            if bits[statement.results[0]] == _ALL_BITS:
                risky.add(statement)
    return risky
