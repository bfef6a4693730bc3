"""Compute each element of an array at once, in place of writing parts of it. See Note [Stencils].

Note [Stencils]
A step of a simulation is written as updates of slices, and its gradient as adds at shifted places.
Each is a pass over memory, and shifted adds also wait for each other and keep threads apart. So:

    u with [1:] = v
        =>
    for i < n { if i > 0 { v[i - 1] } else { u[i] } }

    for i < n { h[i] += f(i);  h[i + 1] += f(i); }
        =>
    let t = for i < n { f(i) };
    for i < n + 1 { h[i] += (if i < n { t[i] } else { 0 }) + (if i > 0 { t[i - 1] } else { 0 }); }

`recomputing.py` then computes `v` and `t` where they are read, if that is cheaper than to store
them, and `interiors.py` takes the conditions out of the loops' long middles.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from chad.interp.sizes import Estimates
from chad.lang import ir
from chad.lang.frozen import frozen
from chad.lang.ir import TRUE, ZERO, Atom, Block, Const, Statement, Var, constant
from chad.lang.ir.builder import Builder
from chad.lang.ir.integers import Integers
from chad.simplify.drafting import drafted, loop_like, read, stacked

_FEWEST_ELEMENTS = 32
_LEAST_COVER = 0.5  # of an array, so that a pass over all of it adds no order of work
_LONGEST_UNROLLED = 4


@frozen
class _Shift:
    """How a loop's index `i` reaches one axis: at `i + offset`, or at that modulo the length."""

    loop: int  # its depth in the nest
    offset: int
    wraps: bool = False


@frozen
class _Scatter:
    """An add that reaches each element at most once. A fixed index is an atom in `axes`."""

    add: Statement
    axes: tuple[_Shift | Atom, ...]
    bounds: tuple[Atom, ...]


@frozen
class _Term:
    """The values of a scatter, which are `factor` times those in a table."""

    scatter: _Scatter
    table: Var
    factor: Atom


def as_gathers(body: Block, sizes: Estimates) -> Block:
    """Return a draft in which wide updates and shifted adds have become plain loops."""
    return _Gatherer(body, sizes).block(body)


class _Gatherer:
    def __init__(self, body: Block, sizes: Estimates) -> None:
        self.sizes, self.integers = sizes, Integers(body)
        self.makers: dict[Atom, ir.Operation] = {
            result: each.op for each in body.walk() for result in each.results
        }

    def block(self, block: Block) -> Block:
        whole = self._whole_accumulators(block)
        terms: dict[Var, list[_Term]] = {each: [] for each in whole}
        statements: list[Statement] = []
        for statement in block.statements:
            op, after = statement.op, list[Statement]()
            for accumulator in ir.in_order(statement.writes):
                scatters = self._scatters(statement, accumulator)
                if scatters and (accumulator in whole or self._is_stencil(scatters, accumulator)):
                    statement, found = self._tabled(statement, scatters)
                    if accumulator in whole:
                        terms[accumulator] += found
                    else:
                        after += drafted(statement, partial(_add_gathered, accumulator, found))[0]
            if isinstance(op, ir.Update) and self._is_wide(op):
                statements += _as_loop(statement, partial(_updated, op))
            elif isinstance(op, ir.Close) and op.accumulator in whole:
                start = ir.operands(self.makers[op.accumulator])[0]
                statements += _as_loop(statement, partial(_total, start, terms[op.accumulator]))
            elif not (isinstance(op, ir.Open) and statement.results[0] in whole):
                statements += [statement.map_blocks(self.block), *after]
        return block.with_statements(statements)

    def _covers(self, count: float, shape: Sequence[Atom]) -> bool:
        size = self.sizes.count(shape)
        return size >= _FEWEST_ELEMENTS and count >= _LEAST_COVER * size

    def _is_wide(self, op: ir.Update) -> bool:
        axes = zip(op.indices, op.value.shape, op.array.shape, strict=False)
        return (
            all(op.spans)
            and all(_fits(*axis) for axis in axes)
            and self._covers(self.sizes.count(op.value.shape), op.array.shape)
        )

    def _whole_accumulators(self, block: Block) -> set[Var]:
        """Return the block's accumulators that scatters alone add to, and that they cover."""
        counts = {
            each.results[0]: 0.0
            for each in block.statements
            if isinstance(each.op, ir.Open) and each.op.start.dtype.is_float
        }
        for statement in block.statements:
            for accumulator in statement.writes.intersection(counts):
                scatters = self._scatters(statement, accumulator)
                if scatters and all(_is_spread(each, accumulator.shape) for each in scatters):
                    counts[accumulator] += sum(self.sizes.count(each.bounds) for each in scatters)
                else:
                    del counts[accumulator]
        return {each for each, count in counts.items() if self._covers(count, each.shape)}

    def _is_stencil(self, scatters: list[_Scatter], accumulator: Var) -> bool:
        """Tell whether the scatters add to one wide part of an array, at several shifts."""
        parts = {tuple(isinstance(it, _Shift) or it for it in each.axes) for each in scatters}
        shape = _moving_shape(scatters[0], accumulator)
        count = max(self.sizes.count(each.bounds) for each in scatters)
        is_shifted = len({each.axes for each in scatters}) > 1
        return is_shifted and len(parts) == 1 and self._covers(count, shape)

    def _scatters(self, statement: Statement, accumulator: Var) -> list[_Scatter]:
        """Return all of a nest's adds to an accumulator as scatters, or nothing if one is none."""
        found = []
        for add, loops in _adds(statement, accumulator, ()):
            if not isinstance(op := add.op, ir.Add) or op.checked or op.value.shape or not loops:
                return []
            bounds = tuple(each.bound for each in loops)
            pairs = zip(op.indices, accumulator.shape, strict=True)
            axes = tuple(self._shift(index, size, loops) or index for index, size in pairs)
            fixed = [each for each in axes if not isinstance(each, _Shift)]
            used = sorted(each.loop for each in axes if isinstance(each, _Shift))
            is_outside = ir.variables([*fixed, *bounds]) <= statement.free
            if not (is_outside and used == [*range(len(loops))] and op.value.dtype.is_float):
                return []
            found.append(_Scatter(add, axes, bounds))
        return found

    def _shift(self, index: Atom, size: Atom, loops: Sequence[ir.For]) -> _Shift | None:
        plain = self.integers.before_wrapping(index, size)
        for depth, loop in enumerate(loops):
            if (offset := self.integers.gap(plain, loop.index)) is None:
                continue
            if isinstance(size, Const) and isinstance(loop.bound, Const):
                if plain is index or loop.bound.value <= size.value:
                    return _Shift(depth, offset, plain is not index)
            elif index is loop.index and size is loop.bound:
                return _Shift(depth, 0)
        return None

    def _tabled(self, nest: Statement, scatters: list[_Scatter]) -> tuple[Statement, list[_Term]]:
        """Have a nest give tables of what the scatters add, and no longer add it."""
        terms = []
        for scatter in scatters:
            assert isinstance(scatter.add.op, ir.Add)
            value, factor = self._factored(scatter.add.op.value)
            nest, table = _giving(nest, scatter.add, value)
            terms.append(_Term(scatter, table, factor))
        return nest, terms

    def _factored(self, value: Atom) -> tuple[Atom, Atom]:
        """Split a constant factor from a value, so that `v` and `-4 * v` can share a table."""
        sign = 1
        if isinstance(op := self.makers.get(value), ir.Apply) and op.primitive == "negative":
            sign, value = -1, op.arguments[0]
        match self.makers.get(value):
            case ir.Apply("product", (Const() as factor, other)):
                return other, constant(sign * factor.value, value.dtype)
        return value, constant(sign, value.dtype)


def _fits(start: Atom, length: Atom, size: Atom) -> bool:
    if isinstance(start, Const) and isinstance(length, Const) and isinstance(size, Const):
        return bool(0 <= start.value <= size.value - length.value)
    return start is ZERO and length is size


def _is_short(size: Atom) -> bool:
    return isinstance(size, Const) and 0 < size.value <= _LONGEST_UNROLLED


def _is_spread(scatter: _Scatter, shape: Sequence[Atom]) -> bool:
    """Tell whether every axis moves, but for a short last one, which is unrolled."""
    *leading, last = scatter.axes
    is_picked = isinstance(last, Const) and _is_short(shape[-1])
    return all(isinstance(each, _Shift) for each in (leading if is_picked else scatter.axes))


def _moving_shape(scatter: _Scatter, accumulator: Var) -> list[Atom]:
    pairs = zip(scatter.axes, accumulator.shape, strict=True)
    return [size for axis, size in pairs if isinstance(axis, _Shift)]


def _adds(
    statement: Statement, accumulator: Var, loops: tuple[ir.For, ...]
) -> Iterator[tuple[Statement, tuple[ir.For, ...]]]:
    """Yield each `Add`, `Loop` or outer `If` that adds to it, with the `for`s around that."""
    op = statement.op
    if not (isinstance(op, ir.For) or (isinstance(op, ir.If) and loops)):  # it may be rarely taken
        yield statement, loops
        return
    for each in statement.children():
        if accumulator in each.writes:
            yield from _adds(each, accumulator, (*loops, op) if isinstance(op, ir.For) else loops)


def _giving(statement: Statement, add: Statement, value: Atom) -> tuple[Statement, Var]:
    """Remove an add from a loop or a branch, which gives `value` as one more result instead."""

    def side(block: Block) -> Block | None:
        for at, each in enumerate(block.statements):
            before, after = block.statements[:at], block.statements[at + 1 :]
            if each is add:
                return Block((*before, *after), (*block.results, value))
            if add.writes <= each.writes and add in Block((each,)).walk():
                inner, table = _giving(each, add, value)
                return Block((*before, inner, *after), (*block.results, table))
        return None

    op, sides = statement.op, list(map(side, ir.blocks(statement.op)))
    given = next(filter(None, sides))
    if isinstance(op, ir.For):
        table = stacked(op, given.results[-1])
        return loop_like(statement, given, (*statement.results, table), (*op.summed, False)), table
    assert isinstance(op, ir.If)
    table, blank = (Var(value.dtype, given.results[-1].shape) for _ in range(2))
    fill = Statement((blank,), ir.Fill(blank.shape, constant(-0.0, value.dtype)), add.location)
    blocks = [
        new or Block((*old.statements, fill), (*old.results, blank))
        for old, new in zip(ir.blocks(op), sides, strict=True)
    ]
    branch = ir.If(op.condition, *blocks)
    return replace(statement, results=(*statement.results, table), op=branch), table


def _as_loop(
    statement: Statement, element: Callable[[Builder, Sequence[Atom]], Atom]
) -> list[Statement]:
    (result,) = statement.results
    *leading, last = result.shape

    def emit(builder: Builder) -> Atom:
        def row(at: Sequence[Atom]) -> Atom:
            if isinstance(last, Const) and _is_short(last):
                return builder.stack(
                    [element(builder, [*at, constant(k)]) for k in range(last.value)]
                )
            return builder.array([last], lambda own: element(builder, [*at, *own]))

        return builder.array(leading, row)

    steps, array = drafted(statement, emit)
    return [*steps, read(result, array, (), statement)]


def _source(
    builder: Builder, position: Atom, offset: int, count: Atom, size: Atom
) -> tuple[Atom, Atom]:
    """Return `position - offset`, and whether that is one of `count` places."""
    apply = builder.apply
    source = apply("subtract", position, constant(offset))
    if count is size and not offset:
        return source, TRUE
    return source, builder.is_within(source, count)


def _updated(op: ir.Update, builder: Builder, at: Sequence[Atom]) -> Atom:
    sources = list(at)
    inside: Atom = TRUE
    for axis, start in enumerate(op.indices):
        assert isinstance(start, Const)
        lengths = op.value.shape[axis], op.array.shape[axis]
        sources[axis], fits = _source(builder, at[axis], start.value, *lengths)
        inside = builder.apply("logical_and", inside, fits)
    return builder.choose(
        inside, partial(builder.index, op.value, sources), partial(builder.index, op.array, at)
    )


def _gathered(builder: Builder, term: _Term, at: Sequence[Atom]) -> Atom:
    """Emit what a scatter adds to one element."""
    scatter, apply = term.scatter, builder.apply
    sources = list(scatter.bounds)
    inside: Atom = TRUE
    (accumulator,) = scatter.add.writes
    for axis, position, size in zip(scatter.axes, at, accumulator.shape, strict=True):
        if not isinstance(axis, _Shift):
            fits = apply("equal", position, axis)
        else:
            offset = 0 if axis.wraps else axis.offset
            if axis.wraps:
                position = apply(
                    "remainder", apply("subtract", position, constant(axis.offset)), size
                )
            sources[axis.loop], fits = _source(
                builder, position, offset, scatter.bounds[axis.loop], size
            )
        inside = apply("logical_and", inside, fits)
    return builder.choose(
        inside,
        lambda: apply("product", term.factor, builder.index(term.table, sources)),
        lambda: constant(-0.0, term.table.dtype),
    )


def _total(start: Atom, terms: list[_Term], builder: Builder, at: Sequence[Atom]) -> Atom:
    gathered = [_gathered(builder, each, at) for each in terms]
    return builder.fold("add_terms", [builder.index(start, at), *gathered])


def _add_gathered(accumulator: Var, terms: list[_Term], builder: Builder) -> None:
    def add(own: Sequence[Atom]) -> Atom:
        moving = iter(own)
        at = [next(moving) if isinstance(it, _Shift) else it for it in terms[0].scatter.axes]
        gathered = [_gathered(builder, each, at) for each in terms]
        builder.add(accumulator, at, builder.fold("add_terms", gathered))
        return ZERO

    builder.total(_moving_shape(terms[0].scatter, accumulator), add)
