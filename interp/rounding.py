"""Find the products that must be rounded before they are added, as they are in NumPy.

LLVM and XLA fuse a product with its add, which is faster and skips one rounding. That is harmless
unless something magnifies the difference. So these products are kept from fusing:

    floor(a * b + c), a * b < c + d    whatever leads to a jump, such as a comparison or `floor`
    a * b - c * d                      equal products must cancel, as in `cross(v, v)`
    sqrt(c - a * b)                    an exact zero must not leave the function's domain

The terms of a reduction may be reordered anyway, so they always fuse.
"""

from __future__ import annotations

from collections import defaultdict

from chad.lang import ir
from chad.lang.ir import Atom, Block, Statement, Var
from chad.lang.ir.variation import dependences, reachable
from chad.lang.ops.primitives import PRIMITIVES

_PRODUCTS = ("multiply", "product", "power")
_JUMPS = ("floor_divide", "remainder", "copysign")
_EDGES = ("sqrt", "log", "log2", "log10", "asin", "acos", "power", "divide")


def rounded_products(body: Block) -> set[Atom]:
    """Return the results of the products that must not be fused with their adds."""
    statements = list(body.walk())
    applied = {each.results[0]: each.op for each in statements if isinstance(each.op, ir.Apply)}

    def product_in(term: Atom) -> list[Atom]:
        op = applied.get(term) if isinstance(term, Var) else None
        if op and op.primitive == "negative":
            return product_in(op.arguments[0])
        return [term] if op and op.primitive in _PRODUCTS else []

    fusing = {
        result: products
        for result, op in applied.items()
        if op.primitive in ("add", "subtract") and result.dtype.is_float
        if (products := [each for term in op.arguments for each in product_in(term)])
    }
    if not fusing:
        return set()
    delicate = deciding_values(body)
    delicate.update(
        op.arguments[op.primitive == "divide"] for op in applied.values() if _has_edge(op)
    )
    return {
        product
        for result, products in fusing.items()
        if result in delicate or (len(products) == 2 and applied[result].primitive == "subtract")
        for product in products
    }


def deciding_values(body: Block) -> set[Atom]:
    """Return the values that lead to a jump, such as a comparison or `floor`."""
    statements, sources = list(body.walk()), defaultdict[Atom, list[Atom]](list)
    for statement in statements:
        for source, target in dependences(statement):
            sources[target].append(source)
    needed = reachable(body.results, sources)  # a test that only an assert reads changes no result
    jumps = [each for each in statements if _jumps(each) and each.results[0] in needed]
    return reachable((each.results[0] for each in jumps), sources)


def _jumps(statement: Statement) -> bool:
    """Tell whether the least change in a float operand can change the result by a whole step."""
    op = statement.op
    if not (isinstance(op, ir.Apply | ir.Sweep) and ir.floats(ir.operands(op))):
        return False
    if isinstance(op, ir.Sweep):
        return not statement.results[0].dtype.is_float
    is_step = not any(PRIMITIVES[op.primitive].slopes)
    return op.primitive in _JUMPS or (is_step and op.primitive not in ("stop_gradient", "isnan"))


def _has_edge(op: ir.Apply) -> bool:
    """Tell whether rounding could push an operand over the edge of the primitive's domain."""
    last = op.arguments[-1]
    is_whole_power = op.primitive == "power" and isinstance(last, ir.Const) and last.value % 1 == 0
    return op.primitive in _EDGES and not is_whole_power
