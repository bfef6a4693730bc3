"""Turn a branch that may replace a loop's state into one that overwrites it.

    loop u = a for t < n { if rarely { f(u) } else { u } }
        =>
    loop u = a for t < n { if rarely { u with [0:] = f(u) } else { u } }

The state is then updated in place, so only the steps that change it save it. See Note [Undo] in
`tapes.py`. A loop whose every step does as much work as the state is large stays as it is.

An inner `while` that replaces the state goes under a branch, since native code would copy the
state on its way in and out, even if it took no step.
"""

from __future__ import annotations

from functools import partial

from chad._autodiff.counting import renamed
from chad._autodiff.weighing import Scales
from chad.lang import ir
from chad.lang.ir import Atom, Block, Statement, Var
from chad.lang.ir.builder import Builder
from chad.simplify.drafting import read

# For a side of a branch: the array that each result, by its position, is to be written over.
Targets = dict[Block, dict[int, Atom]]


def overwriting(body: Block) -> Block:
    """Return a draft in which such branches overwrite, or this very block if it has none."""
    body = _skipping(body, Scales(body, Builder(), {}), False)
    scales, targets = Scales(body, Builder(), {}), Targets()
    for statement in body.walk():
        if isinstance(op := statement.op, ir.Loop) and _chooses_arrays(op.body):
            lines = {k: _Line(op, state) for k, state in enumerate(op.states) if state.shape}
            for k, own in lines.items():
                # Where buffers change places at each step, it is another state that comes here.
                following = op.body.results[k]
                if found := [each for each in (own, *lines.values()) if following in each.earlier]:
                    found[0].mark(op.body, following, scales, targets)
    return _rewritten(body, targets) if targets else body


def _skipping(block: Block, scales: Scales, is_in_step: bool) -> Block:
    """Put each `while` under a test of its condition, if it remakes an array that is large."""

    def changed(old: Statement) -> Statement:
        op = old.op
        is_step = isinstance(op, ir.Loop) or (is_in_step and isinstance(op, ir.If))
        new = old.map_blocks(partial(_skipping, scales=scales, is_in_step=is_step))
        if not (is_in_step and isinstance(op, ir.Loop) and op.bound is None):
            return new
        makers = (op.body.definitions.get(each) for each in ir.variables(op.body.results))
        remade = (each.results[0] for each in makers if each and isinstance(each.op, ir.For))
        if not any(each.shape and scales.outweighs_step(each, old) for each in remade):
            return new
        inner = Statement(renamed(old.results), new.op, old.location)
        sides = Block((inner,), inner.results), Block((), op.starts)
        return Statement(old.results, ir.If(op.starts[0], *sides), old.location)

    return block.with_statements(map(changed, block.statements))


def _chooses_arrays(block: Block) -> bool:
    branches = (each for each in block.statements if isinstance(each.op, ir.If))
    return any(result.shape for each in branches for result in each.results)


class _Line:
    """The arrays that are one state under a later name, on at least one path through a step."""

    def __init__(self, loop: ir.Loop, state: Var) -> None:
        self.earlier: dict[Atom, Atom] = {state: state}
        self._loop = loop
        self._follow(loop.body)

    def _follow(self, block: Block) -> None:
        for statement in block.statements:
            op, sources = statement.op, list[tuple[Var, Atom]]()
            if isinstance(op, ir.Update | ir.Open | ir.Close):
                sources = [(statement.results[0], ir.operands(op)[0])]
            elif isinstance(op, ir.Loop):
                sources += zip(statement.results, op.starts, strict=False)
            elif isinstance(op, ir.If):
                for side in ir.blocks(op):
                    if _is_last_step(self._loop, op, side):  # so to keep the state saves nothing
                        continue
                    self._follow(side)
                    entries = (self._entry(side, each) for each in side.results)
                    sources += zip(statement.results, entries, strict=True)
            self.earlier.update(pair for pair in sources if pair[1] in self.earlier)

    def _entry(self, block: Block, array: Atom) -> Atom:
        while array in block.definitions and array in self.earlier:
            array = self.earlier[array]
        return array

    def mark(self, block: Block, array: Atom, scales: Scales, targets: Targets) -> None:
        """Find the sides that replace the state, on its way through a block to `array`."""
        while isinstance(array, Var) and (statement := block.definitions.get(array)):
            position, array = statement.results.index(array), self.earlier[array]
            if isinstance(statement.op, ir.If) and scales.outweighs_step(array, statement):
                for side in ir.blocks(statement.op):
                    if (value := side.results[position]) in self.earlier:
                        self.mark(side, value, scales, targets)
                    elif value.shape == array.shape:
                        targets.setdefault(side, {})[position] = array


def _is_last_step(loop: ir.Loop, branch: ir.If, side: Block) -> bool:
    """Tell whether a `while` is sure to end after this side of a branch, as after a `break`."""
    if loop.bound:
        return False
    known: dict[Atom, Atom] = {branch.condition: ir.constant(side is branch.then, ir.BOOL)}
    for statement in loop.body.statements:
        op, found = statement.op, list[Atom]()
        given = [known.get(each, each) for each in ir.operands(op)]
        if isinstance(op, ir.If) and isinstance(given[0], ir.Const):
            found += (op.then if given[0].value else op.otherwise).results
        elif isinstance(op, ir.Apply) and statement.results[0].dtype is ir.BOOL:
            found.append(Builder().apply(op.primitive, *given))
        for result, value in zip(statement.results, found, strict=False):
            if isinstance(value := known.get(value, value), ir.Const):
                known[result] = value
    return known.get(loop.body.results[0]) is ir.FALSE


def _rewritten(block: Block, targets: Targets, parent: Statement | None = None) -> Block:
    inside = block.with_statements(
        each.map_blocks(partial(_rewritten, targets=targets, parent=each))
        for each in block.statements
    )
    if parent is None or block not in targets:
        return inside
    # One new value may be the array that another overwrites, so all are read before any write.
    reads, writes, results = list[Statement](), list[Statement](), list(block.results)
    for position, array in targets[block].items():
        value, written = renamed([parent.results[position]] * 2)
        reads.append(read(value, results[position], (), parent))
        update = ir.Update(array, (ir.ZERO,), (True,), value)
        writes.append(Statement((written,), update, parent.location))
        results[position] = written
    return Block((*inside.statements, *reads, *writes), tuple(results))
