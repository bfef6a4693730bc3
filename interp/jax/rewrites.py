"""Keep XLA from rewriting float arithmetic in ways that change its result.

XLA treats floats as real numbers, so it rewrites log(exp(x)) and (x + 1) - 1 to x. Each such
rewrite looks at how an operand was made. A `where` that changes no value hides that, and costs
little, since XLA fuses it. `maths` does the same for division.
"""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp

from chad.interp.vector.graph import Node, Region, owner, walk
from chad.lang.ir import BOOL
from chad.lang.ops.primitives import COMPARISONS

_POWERS = ("exp", "power", "sqrt", "multiply", "divide")
# For each primitive, the primitives that XLA would merge with it if one of them made its operand.
_MERGED = {
    "log": ("exp", "power", "sqrt", "divide"),
    "sqrt": ("multiply", "power"),
    "power": _POWERS,
    "abs": ("multiply", "power"),
}
_SUMS = ("add", "subtract")


def hidden(value: Any) -> Any:
    """Return the same floats, in a form that neither XLA nor LLVM can see through."""
    return jnp.where(jnp.isnan(value), jnp.nan, value)


def to_hide(region: Region) -> set[Node]:
    """Find the nodes that XLA would merge with their users. See also `interp.rounding`."""
    found = set(region.rounded)
    for node in (each for each in walk(region) if each.op == "map"):
        operands = [owner(each) for each in node.arguments]
        found.update(
            operand
            for operand, other in zip(operands, operands[::-1], strict=True)
            if operand.op == "map" and operand.dtype.is_float and _merges(node, operand, other)
        )
    return found


def _merges(user: Node, operand: Node, other: Node) -> bool:
    """Tell whether XLA would merge a node with this operand. `other` is its other one, if any."""
    outer, inner = user.attributes[0], operand.attributes[0]
    both_have_constants = _is_constant(other) and any(map(_is_constant, operand.arguments))
    if outer in _SUMS:
        return inner in _SUMS and both_have_constants
    if outer in COMPARISONS:  # XLA assumes that these are never negative, and so forgets NaN
        return inner in ("abs", "multiply", "power") and _is_constant(other)
    if outer == "multiply":
        is_mask = len(operand.arguments) == 1 and operand.arguments[0].dtype is BOOL
        both_exponentials = inner == "exp" and other.attributes == operand.attributes
        return is_mask or both_exponentials or (inner == "multiply" and both_have_constants)
    return inner in _MERGED.get(outer, ())


def _is_constant(node: Node) -> bool:
    return owner(node).op == "constant"
