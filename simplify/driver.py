"""The driver of the simplifier, which runs the rewrites until none changes the function.

A rewrite takes a block and returns a draft (Note [Drafts] in `lang.ir.rebuild`), or the very same
block if it found nothing to do. The driver makes valid IR of each draft. Each rewrite takes time
that is nearly linear in the size of the program.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

from chad.lang.ir import Block, Derivative, Function, blocks
from chad.lang.ir.rebuild import rebuild
from chad.simplify.accumulators import dissolve_accumulators, sum_fixed_adds
from chad.simplify.dead_code import remove_dead_code
from chad.simplify.fusion import fuse_loops
from chad.simplify.histories import put_steps_first, read_past_updates
from chad.simplify.hoisting import hoist_invariants
from chad.simplify.independence import free_independent_steps
from chad.simplify.inlining import inline_elements
from chad.simplify.selections import sum_under_masks
from chad.simplify.states import drop_fixed_states
from chad.simplify.triangles import complete_triangles

Rewrite = Callable[[Block], Block]
Trace = Callable[[str, Function], None]

REWRITES: tuple[Rewrite, ...] = (
    sum_under_masks,
    drop_fixed_states,
    free_independent_steps,
    put_steps_first,
    read_past_updates,
    inline_elements,
    dissolve_accumulators,
    complete_triangles,
    hoist_invariants,
    sum_fixed_adds,
    fuse_loops,
)

_MOST_ROUNDS = 200


def simplify(
    function: Function, rewrites: Sequence[Rewrite] = REWRITES, trace: Trace | None = None
) -> Function:
    """Return an equivalent function to which none of the rewrites applies, and that cannot fold.

    `trace` is called after each rewrite that applies, with its name and the function that it left.
    """
    function = remove_dead_code(function)
    for _ in range(_MOST_ROUNDS):
        start = rewritten(function, rewrites, trace)
        if any(isinstance(each.op, Derivative) for each in start.body.walk()):
            return start  # expanding the derivative will build it all again
        # Dropping dead code can give the builder more to fold.
        function = fold(start)
        if _weight(function.body) >= _weight(start.body):
            return start
        if trace:
            trace("fold", function)
    raise AssertionError("folding did not reach a fixpoint")


def rewritten(
    function: Function, rewrites: Sequence[Rewrite], trace: Trace | None = None
) -> Function:
    """Apply the rewrites in turn, until each has found nothing to do since the last change."""
    idle = 0
    for rewrite in itertools.islice(itertools.cycle(rewrites), _MOST_ROUNDS * len(rewrites)):
        if (draft := rewrite(function.body)) is not function.body:
            function, idle = fold(Function(function.parameters, draft)), 0
            if trace:
                trace(rewrite.__name__, function)
        elif (idle := idle + 1) == len(rewrites):
            break
    assert idle == len(rewrites), "the rewrites did not reach a fixpoint"
    return function


def fold(draft: Function) -> Function:
    """Make valid IR of a draft, and drop its dead code.

    On the way the builder folds constants, removes copies, merges common subexpressions, resolves
    known branches and proves indices in bounds.
    """
    return remove_dead_code(rebuild(draft))


def _weight(block: Block, depth: int = 1) -> int:
    """Measure a block for the fixpoint test. Each statement counts as its depth of nesting."""
    inner = (
        _weight(each, depth + 1) for statement in block.statements for each in blocks(statement.op)
    )
    return depth * len(block.statements) + sum(inner)
