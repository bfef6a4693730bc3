"""Apply costly functions to flat arrays on a CPU, if their innermost axis is short.

XLA writes a short inner loop out, and then computes each `exp` in it without vector instructions.
To store the operand and the result costs far less.
"""

from __future__ import annotations

from chad.interp.jax.passes.building import Builder
from chad.interp.jax.passes.rebuilding import redirect
from chad.interp.vector.graph import Region, walk
from chad.interp.vector.lanes import SHORT

_COSTLY = ("exp", "expm1", "log", "log1p", "tanh", "expit", "sech2")
_FEWEST = 1 << 10


def flatten_functions(top: Region) -> bool:
    builder, changed = Builder(), False
    for node in walk(top):
        if node.op != "map" or node.attributes[0] not in _COSTLY:
            continue
        if node.size >= _FEWEST and 1 < node.shape[-1] <= SHORT:
            flat = builder.stored(builder.reshaped(node.arguments[0], [node.size]))
            found = builder.stored(builder.apply(node.attributes[0], flat))
            redirect(node, builder.reshaped(found, node.shape))
            changed = True
    return changed
