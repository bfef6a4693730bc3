"""Loops, branches and updates on `Term`s, in which the routines are written."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from chad.lang import ir
from chad.lang.ir.regions import Steps
from chad.lang.ops.formulas import Term

Terms = Sequence[Term]


def number(like: Term, value: float, dtype: ir.DType = ir.I64) -> Term:
    return Term(like.builder, ir.constant(value, dtype))


def array(length: Term, element: Callable[[Term], Term]) -> Term:
    """Emit `for i < length { element(i) }`."""
    builder = length.builder
    return Term(builder, builder.array([length.atom], lambda at: element(Term(builder, *at)).atom))


def total(length: Term, element: Callable[[Term], Term]) -> Term:
    """Emit `sum(for i < length { element(i) })`."""
    builder = length.builder
    return Term(builder, builder.total([length.atom], lambda at: element(Term(builder, *at)).atom))


def replaced(whole: Term, at: Terms, value: Term) -> Term:
    """Emit `whole with [at] = value`."""
    indices = [each.atom for each in at]
    return Term(
        whole.builder, whole.builder.update(whole.atom, indices, [False] * len(at), value.atom)
    )


def loop(count: Term | None, starts: Terms, step: Callable[..., Terms]) -> list[Term]:
    """Emit a loop. `step(index, *states)` gives the next states, and then any values to stack.

    Without a `count`, it runs for as long as its first state holds.
    """
    builder = starts[0].builder
    steps = Steps(builder, count.atom if count else None)
    given = [steps.index, *(steps.carry(each.atom) for each in starts)]
    with builder.inside(steps.scope):
        found = [each.atom for each in step(*(Term(builder, each) for each in given))]
    results = steps.finish(found[: len(starts)], found[len(starts) :])
    return [Term(builder, each) for each in results]


def branch(test: Term, then: Callable[[], Terms], otherwise: Callable[[], Terms]) -> list[Term]:
    """Emit `if test { then() } else { otherwise() }`."""
    found = test.builder.branch(
        test.atom, lambda holds: [each.atom for each in (then() if holds else otherwise())]
    )
    return [Term(test.builder, each) for each in found]
