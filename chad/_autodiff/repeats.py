"""Prepare the decompositions in a function, such as `eigh`, before it is differentiated.

Note [Repeated values]
The slope of an eigenvector divides by the gaps between the values, so it has none where a value is
repeated. Yet `V @ diag(f(w)) @ V.T` is smooth there. Its slope has terms such as
`(f(w[i]) - f(w[j])) / (w[i] - w[j])`, which tend to `f'(w[i])`. No rule for `eigh` alone can find
that limit, since `f` is in the code that follows. To drop the term would give a wrong number.

So the rules drop those terms, and this file puts them back. It finds the *slice* of code that
depends on the vectors, and marks each value that leaves the slice with a rule of its own, which
`repeat_rules.py` writes. The rule does nothing unless the decomposition had a choice of vectors.
Then it checks that the value is the same for another choice, and fails if not. And it takes the
limit by l'Hôpital's rule: it differentiates the slice once more, by a change that splits the
repeated values.

A slice ends with its block, and at what would be costly or wrong to run again, such as another
decomposition. If vectors themselves leave it, the check fails wherever there is a choice.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from chad._autodiff.activity import activity
from chad._autodiff.repeat_rules import Slice, Source
from chad.lang import ir
from chad.lang.ir import Atom, Block, Statement, Var, rules
from chad.lang.ops.operations import OPERATIONS
from chad.simplify.drafting import drafted, each_statement, stacked

# The name of the rules that this file adds. They serve one derivative, and are then removed.
MARK = "repeated values"


def prepared(body: Block, inputs: Sequence[Var]) -> Block:
    """Return the block to differentiate in place of `body`, which is often that very block."""
    called = (OPERATIONS[each.op.name] for each in body.walk() if isinstance(each.op, ir.Call))
    if not any(each.freedom or each.fuller for each in called):
        return body
    active = activity(body, inputs)
    return _Marker(active).block(each_statement(body, partial(_in_full, active)), set(), False)[0]


def _in_full(active: set[Atom], statement: Statement) -> list[Statement]:
    """Compute the vectors with the values if a slope will need them, so as to decompose once."""
    op = statement.op
    if not (isinstance(op, ir.Call) and OPERATIONS[op.name].fuller):
        return [statement]
    if active.isdisjoint(statement.results):
        return [statement]
    own, (values,) = OPERATIONS[op.name], statement.results
    sizes = own.named_sizes([each.shape for each in op.operands])
    sizes |= zip(own.gives[0].sizes, values.shape, strict=True)
    results = tuple(
        values
        if each.name == own.gives[0].name
        else Var(values.dtype, tuple(sizes[name] for name in each.sizes))
        for each in OPERATIONS[own.fuller].gives
    )
    return [Statement(results, ir.Call(own.fuller, op.operands), statement.location)]


def _is_repeatable(statement: Statement) -> bool:
    """Tell whether a statement may run again on other values, and be differentiated twice."""
    op = statement.op
    if isinstance(op, ir.Call):
        return any(each.has_columns for each in OPERATIONS[op.name].takes)
    if isinstance(op, ir.Ruled):
        return op.rule.name == "slopes" and op.values == op.arguments
    if isinstance(op, ir.Loop) and op.bound is None:
        return False
    return all(map(_is_repeatable, statement.children()))


class _Marker:
    def __init__(self, active: set[Atom]) -> None:
        self.active = active

    def block(self, block: Block, states: set[Var], stacks: bool) -> tuple[Block, list[Source]]:
        """Mark a block, in which `states` are the arrays that the loops around it update in place.

        If it `stacks` its results, also return the sources whose vectors are among those.
        """
        statements, sources, states = [], [], set(states)
        for old in block.statements:
            if not states.isdisjoint(old.wants):
                states.update(old.results)
            new, found = self._statement(old, states | old.wants if old.wants & states else states)
            statements.append(new)
            sources += found
        whole = block.with_statements(statements)
        leaving = [each for each in sources if stacks and set(each.vectors) & set(block.results)]
        marks: dict[Statement, list[Slice]] = {}
        for source in sources:
            results = [each for each in block.results if not (stacks and each in source.results)]
            for statement, piece in self._slices(whole, source, results, states):
                marks.setdefault(statement, []).append(piece)
        marked = [new for old in statements for new in _marked(old, marks.get(old, []))]
        return whole.with_statements(marked), leaving

    def _statement(self, statement: Statement, states: set[Var]) -> tuple[Statement, list[Source]]:
        """Mark a statement's blocks, and return the decompositions that are among its results."""
        op = statement.op
        if isinstance(op, ir.Call) and OPERATIONS[op.name].freedom:
            count = sum(each.dtype.is_float for each in op.operands)
            source = Source(op.name, op.operands[:count], statement.results, 0, statement.location)
            return statement, [source] * (not self.active.isdisjoint(source.vectors))
        if not isinstance(op, ir.For):
            inner = states.union(op.states) if isinstance(op, ir.Loop) else states
            return statement.map_blocks(lambda each: self.block(each, inner, False)[0]), []
        body, sources = self.block(op.body, states, True)
        if not sources:
            return statement.map_blocks(lambda _: body), []
        # A stack of decompositions counts as one, so the loop must give all that belongs to them.
        outside = dict(zip(body.results, statement.results, strict=True))
        wanted = (each for source in sources for each in (*source.operands, *source.results))
        added = {each: stacked(op, each) for each in wanted if each not in outside}
        outside |= added
        loop = replace(
            op,
            body=Block(body.statements, (*body.results, *added)),
            summed=(*op.summed, *[False] * len(added)),
        )
        return Statement((*statement.results, *added.values()), loop, statement.location), [
            each._replace(
                operands=tuple(outside[operand] for operand in each.operands),
                results=tuple(outside[result] for result in each.results),
                depth=each.depth + 1,
            )
            for each in sources
        ]

    def _slices(
        self, block: Block, source: Source, results: Iterable[Atom], states: set[Var]
    ) -> Iterable[tuple[Statement, Slice]]:
        """Yield each statement whose results leave the slice of a source, with what they need."""
        stopped = self._stopped(block, states)
        leaving = set(results).union(*(each.free for each in stopped))
        by_vectors = self.active.intersection(source.vectors)
        reached = self.active.intersection(source.results)
        inside: list[Statement] = []
        for statement in block.statements:
            made = self.active.intersection((*statement.results, *statement.writes))
            if statement not in stopped and made:
                if not by_vectors.isdisjoint(statement.free):
                    by_vectors |= made
                if not reached.isdisjoint(statement.free):
                    reached |= made
                # All the adds to an accumulator must run again, if any does.
                if made & reached or statement.writes or isinstance(statement.op, ir.Open):
                    inside.append(statement)
            if outputs := [each for each in statement.results if each in by_vectors & leaving]:
                steps = Block(tuple(Block(tuple(inside)).needed_for(outputs)), tuple(outputs))
                yield statement, Slice(source, steps, frozenset(self.active & steps.free))
                # Their slopes are now complete, so later slices take them as given.
                by_vectors.difference_update(outputs)
                reached.difference_update(outputs)
                inside = [_without(each, outputs) for each in inside]

    def _stopped(self, block: Block, states: set[Var]) -> set[Statement]:
        """Return the statements that pass a slope on, but cannot be part of a slice."""
        moving = [
            each
            for each in block.statements
            if not self.active.isdisjoint((*each.results, *each.writes))
        ]
        stopped = {
            each
            for each in moving
            if not (_is_repeatable(each) and states.isdisjoint(each.wants))
            or not block.writes.isdisjoint(each.writes)
            or any(size in each.results for result in each.results for size in result.shape)
        }
        while True:
            shared = set[Var]().union(*(each.writes for each in stopped))
            found = {each for each in moving if not shared.isdisjoint((*each.free, *each.results))}
            if found <= stopped:
                return stopped
            stopped |= found


def _without(statement: Statement, outputs: Sequence[Var]) -> Statement:
    """Return the statement with new variables in place of those results."""
    if set(outputs).isdisjoint(statement.results):
        return statement
    results = (rules.like([each])[0] if each in outputs else each for each in statement.results)
    return Statement(tuple(results), statement.op, statement.location)


def _marked(statement: Statement, slices: Sequence[Slice]) -> list[Statement]:
    """Return a statement, followed by the marks of its results. They take over its variables."""
    if not slices:
        return [statement]
    outputs = [each for piece in slices for each in ir.in_order(ir.variables(piece.steps.results))]
    found = [_without(statement, outputs)]
    latest: dict[Atom, Atom] = dict(zip(statement.results, found[0].results, strict=True))
    for k, piece in enumerate(slices):
        captured = [latest.get(each, each) for each in piece.captured]
        seals, sealed = drafted(statement, partial(rules.sealed, values=ir.floats(captured)))
        floats = iter(sealed)
        captured = [next(floats) if each.dtype.is_float else each for each in captured]
        own = ir.variables(piece.steps.results)
        later = {each for other in slices[k + 1 :] for each in other.steps.results}
        order = [each for each in statement.results if each in own]
        results = [rules.like([each])[0] if each in later else each for each in order]
        values = tuple(latest[each] for each in order)
        rule = ir.Rule(MARK, partial(piece.rule, False), partial(piece.rule, True))
        arguments = (*values, *piece.source.operands)
        op = ir.Ruled(values, arguments, tuple(captured), rule)
        found += [*seals, Statement(tuple(results), op, statement.location)]
        latest.update(zip(order, results, strict=True))
    return found
