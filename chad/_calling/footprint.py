"""Find how much memory the large arrays of a gradient program take, before they are made.

Most sizes follow from those of the arguments, and are computed here. The others, such as the steps
of a `while`, are known only to the running program, which gets a check ahead of each such array.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from chad._autodiff.weighing import Scales, is_arithmetic
from chad.interp.sizes import given_sizes
from chad.interp.vector.plans import static_parameters
from chad.lang import ir
from chad.lang.ir import F64, Atom, Block, Statement, Var
from chad.lang.ir.builder import Builder
from chad.lang.ops.primitives import PRIMITIVES
from chad.simplify.drafting import drafted

_SMALL_ROW = 64  # elements


class OverBudgetError(Exception):
    """The running program was about to make tapes that are over its budget."""


class Bytes(NamedTuple):
    """An amount of memory, of which each part includes those before it."""

    quick: float  # the tapes of cheap loops that only do arithmetic
    cheap: float  # the tapes of loops that do little work for each element that they save
    all: float

    def is_within(self, budget: Bytes) -> bool:
        return all(own <= most for own, most in zip(self, budget, strict=True))


class Footprint:
    """The arrays of one function that can grow with the product of its sizes."""

    def __init__(self, function: ir.Function) -> None:
        self._function, self.static = function, static_parameters(function)
        self._scales = Scales(function.body, Builder(), {})
        self._known = {*function.sizes, *(function.parameters[at] for at in self.static)}
        self._steps: list[Statement] = []  # these compute the known scalars
        self._arrays = Counter[tuple[tuple[Atom, ...], int]]()  # bytes, by shape and part
        self._unknown: dict[Statement, list[Var]] = {}  # the tapes whose sizes depend on data
        self._visit(function.body, False)
        wanted = {size for shape, _ in self._arrays for size in shape}
        steps, self._steps = self._steps, []
        for statement in reversed(steps):
            if not wanted.isdisjoint(_scalars_of(statement)):
                wanted.update(_sources_of(statement))
                self._steps.append(statement)
        self._steps.reverse()

    @property
    def is_known(self) -> bool:
        """Whether the arguments' sizes tell all of it."""
        return not self._unknown

    def _is_known(self, atoms: Sequence[Atom]) -> bool:
        return ir.variables(atoms) <= self._known

    def _visit(self, block: Block, is_repeated: bool) -> None:
        starts = {v for it in block.statements if isinstance(it.op, ir.Loop) for v in it.op.starts}
        for statement in block.statements:
            op = statement.op
            is_loop = isinstance(op, ir.For | ir.Loop)
            if is_loop or isinstance(op, ir.Apply):
                self._learn(statement)
            for inner in ir.blocks(op):
                self._visit(inner, is_repeated or is_loop)
            for array, is_tape in _large_results(statement, starts):
                if self._is_known(array.shape):
                    key = (array.shape, self._part(array, statement))
                    self._arrays[key] += array.dtype.numpy.itemsize
                elif is_tape and not (is_repeated and _has_small_rows(array)):
                    self._unknown.setdefault(statement, []).append(array)

    def _part(self, array: Var, statement: Statement) -> int:
        """Return the first position in `Bytes` that counts this result."""
        is_tape = isinstance(statement.op, ir.Loop) and not _has_small_rows(array)
        if is_tape and self._scales.matches(array, statement):
            return 0 if is_arithmetic(statement) else 1
        return 2

    def _learn(self, statement: Statement) -> None:
        sources = _sources_of(statement)
        if sources and self._is_known(sources):
            self._known.update(_scalars_of(statement))
            self._steps.append(statement)

    def sizes(self, leaves: Sequence[Any]) -> tuple[int, ...]:
        return tuple(given_sizes(self._function, self.static, leaves).values())

    def of(self, leaves: Sequence[Any]) -> Bytes:
        """Add up the arrays whose sizes follow from these arguments."""
        if not self._arrays:
            return Bytes(0, 0, 0)
        given = given_sizes(self._function, self.static, leaves)
        values = {size: size.dtype.numpy.type(number) for size, number in given.items()}

        def value(atom: Atom) -> Any:
            return atom.dtype.numpy.type(atom.value) if isinstance(atom, ir.Const) else values[atom]

        with np.errstate(all="ignore"):
            for statement in self._steps:
                op, operands = statement.op, map(value, _sources_of(statement))
                (result,) = _scalars_of(statement)
                if isinstance(op, ir.Apply):
                    values[result] = PRIMITIVES[op.primitive].evaluate(*operands)
                else:  # a size that varies is mostly greatest at the first step, or at the last
                    values[result] = np.array([0, max(np.max(next(operands)) - 1, 0)])
        found = [0.0, 0.0, 0.0]
        for (shape, part), width in self._arrays.items():
            lengths = (float(it.max() if it.shape else it) for it in map(value, shape))
            found[part] += width * math.prod(max(each, 0) for each in lengths)
        return Bytes(*accumulate(found))

    def checked(self, budget: Bytes) -> ir.Function:
        """Return the function, made to raise `OverBudgetError` before a tape that is too large."""

        def checks(maker: Statement, arrays: list[Var], steps: Atom | None) -> list[Statement]:
            most = budget[min(self._part(each, maker) for each in self._unknown[maker])]
            return drafted(maker, partial(_check, arrays, steps, most))[0]

        def checking(block: Block) -> Block:
            statements: list[Statement] = []
            for statement in block.statements:
                if arrays := self._unknown.get(statement):
                    statements += checks(statement, arrays, None)
                new = statement.map_blocks(checking)
                # A `while` that counts the steps of a tape need not go on once they are too many.
                for maker, arrays, steps in self._counted_by(statement):
                    (body,) = ir.blocks(new.op)
                    body = body.with_statements([*checks(maker, arrays, steps), *body.statements])
                    new = new.map_blocks(lambda _, body=body: body)  # type: ignore[misc]
                statements.append(new)
            return block.with_statements(statements)

        function = self._function
        return ir.Function(function.parameters, checking(function.body))

    def _counted_by(self, counter: Statement) -> Iterator[tuple[Statement, list[Var], Var]]:
        """Yield the tapes with a large row for each step of a `while`, and its count so far."""
        if not (isinstance(op := counter.op, ir.Loop) and op.bound is None):
            return
        for count, state, start in zip(counter.results, op.states, op.starts, strict=True):
            for maker, arrays in self._unknown.items() if start is ir.ZERO else ():
                tapes = [
                    each
                    for each in arrays
                    if each.shape[0] is count and not _has_small_rows(each)
                    if ir.variables(each.shape[1:]) <= counter.free
                ]
                if tapes:
                    yield maker, tapes, state


def _scalars_of(statement: Statement) -> tuple[Var, ...]:
    op = statement.op
    return (op.index,) if isinstance(op, ir.For | ir.Loop) else statement.results


def _sources_of(statement: Statement) -> tuple[Atom, ...]:
    op = statement.op
    if isinstance(op, ir.For | ir.Loop):
        return (op.bound,) if op.bound else ()
    return ir.operands(op)


def _large_results(statement: Statement, starts: set[Atom]) -> Iterator[tuple[Var, bool]]:
    """Yield the results that may be large, each with whether it may be a sequential loop's tape."""
    op, results = statement.op, statement.results
    if isinstance(op, ir.Loop):
        yield from ((each, True) for each in results[len(op.states) :])
    elif isinstance(op, ir.Fill) and results[0] in starts:  # as a ragged tape is
        yield results[0], True
    elif isinstance(op, ir.For) and (matrices := [each for each in results if len(each.shape) > 1]):
        is_sequential = any(isinstance(each.op, ir.Loop) for each in op.body.walk())
        yield from ((each, is_sequential) for each in matrices)


def _has_small_rows(array: Var) -> bool:
    sizes = [size.value for size in array.shape[1:] if isinstance(size, ir.Const)]
    return len(sizes) == len(array.shape) - 1 and math.prod(sizes) <= _SMALL_ROW


def _check(arrays: Sequence[Var], rows: Atom | None, budget: float, builder: Builder) -> None:
    """Emit the check of these arrays, or of so many rows of them."""
    widths = Counter[tuple[Atom, ...]]()
    for array in arrays:
        widths[rows or array.shape[0], *array.shape[1:]] += array.dtype.numpy.itemsize
    terms = (  # in floats, which cannot wrap
        [ir.constant(width, F64), *(builder.cast(builder.length(size), F64) for size in shape)]
        for shape, width in widths.items()
    )
    total = builder.fold("add", [builder.fold("multiply", each) for each in terms])
    fits = builder.apply("less_equal", total, ir.constant(budget, F64))
    builder.require(fits, "the saved values of this loop are over budget", raises=OverBudgetError)
