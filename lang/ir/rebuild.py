"""Turn the draft that a pass returns into valid IR.

Note [Drafts]
A pass need not keep the IR's invariants while it edits. It returns a draft, in which `Copy` may
appear, a statement may stand in several blocks, and shapes and `checked` flags may be stale.
`rebuild` gives every variable a fresh identity, infers the rest again, and folds what it can.
"""

from __future__ import annotations

from chad.lang import ir
from chad.lang.ir.builder import Builder
from chad.lang.ir.replay import Replay


def rebuild(function: ir.Function) -> ir.Function:
    """Return a valid function with the meaning of this draft. See Note [Drafts]."""
    builder = Builder(function.parameters)
    return builder.finish(Replay(builder).block(function.body))
