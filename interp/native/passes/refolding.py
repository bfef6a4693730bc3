"""Rebuild a draft for native code, which may trust a branch's condition in a proof of bounds.

The vectoriser runs both sides of a branch, so the IR elsewhere checks a read that only the
condition keeps in bounds. Native code runs a side only for the lanes that take it.
"""

from __future__ import annotations

from collections.abc import Sequence

from chad.lang import ir
from chad.lang.ir import Atom
from chad.lang.ir.builder import Builder, Shape
from chad.lang.ir.ranges import Polynomial
from chad.lang.ir.replay import Replay
from chad.simplify.dead_code import remove_dead_code


class TrustingBuilder(Builder):
    def within(self, indices: Sequence[Atom], shape: Shape, here: bool = False) -> bool:
        return super().within(indices, shape) or super().within(indices, shape, here=True)

    def _consequences(self, comparison: ir.Apply, holds: bool) -> list[Polynomial]:
        # An unchecked read may leave a loop, and would then run before the loop's asserts.
        is_in_loop = self.scope.depth > self.scope.floor
        return [] if is_in_loop else super()._consequences(comparison, holds)


def refold(draft: ir.Function, kind: type[Replay] = Replay) -> ir.Function:
    """Make valid IR of a draft, as `simplify.driver.fold` does, through a `Replay` of this kind."""
    builder = TrustingBuilder(draft.parameters)
    return remove_dead_code(builder.finish(kind(builder).block(draft.body)))
