"""IR statements as .ad text that means the same.

Values that are used once are written where they are used, and so are reads and index arithmetic.
Nothing moves into a loop, so the text costs what the IR costs. `program_text` adds the signature.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

from chad.lang import ir
from chad.lang.ir import F64, I64, Atom, Block, Const, Statement, Var
from chad.lang.ir.ownership import Ownership
from chad.lang.ops.primitives import CASTS, PRIMITIVES, is_trivial
from chad.lang.text import phrases
from chad.lang.text.naming import Namer, default_name
from chad.lang.text.phrases import Phrase, sentence

_WIDEST_INLINED = 72  # for a value that has a name to go by instead
_WIDEST_UNNAMED = 160
_WIDEST_REPEATED = 28


@dataclass
class _Adding:
    """Lines that will be one `accum`, since they add to accumulators of their own block."""

    accumulators: dict[Var, None] = field(default_factory=dict)
    lines: list[Phrase] = field(default_factory=list)


class Printer:
    def __init__(self, body: Block, namer: Namer, inputs: Callable[[Var], Phrase]) -> None:
        self.namer = namer
        self._inputs = inputs
        self._phrases: dict[Atom, Phrase] = {}
        self._starts: dict[Var, Phrase] = {}  # what each accumulator holds before its next `accum`
        self._casts: dict[Atom, Atom] = {}
        self._negations: dict[Atom, Atom] = {}
        self._computes: set[Atom] = set()  # inlined, and costs something each time it is written
        self._starting: set[Atom] = set()
        self._uses: Counter[Atom] = Counter()
        self._in_loops: set[Atom] = set()  # used in a loop that they are not made in
        self._pinned: set[Atom] = set()  # to be written where they are made
        self._ownership = Ownership(body)
        self._overwritten = {array for _, array in self._ownership.taken}
        self._count_uses(body)

    def _count_uses(self, block: Block) -> None:
        self._uses.update(block.results)
        self._pin_reads(block)
        for statement in block.statements:
            op = statement.op
            self._uses.update([op.condition] if isinstance(op, ir.Assert) else ir.operands(op))
            for inner in ir.blocks(op):
                self._count_uses(inner)
            if isinstance(op, ir.For | ir.Loop):
                self._in_loops |= op.body.free
            elif isinstance(op, ir.Update):  # a slice spells its start and its value twice
                self._uses.update([*compress(op.indices, op.spans), *[op.value] * any(op.spans)])
            elif isinstance(op, ir.Fill):  # printed as a loop
                self._in_loops.update([op.value, *op.shape[1:]])
            elif isinstance(op, ir.Open):
                self._starting.add(op.start)

    def _pin_reads(self, block: Block) -> None:
        """A read that was written after its array is overwritten would make that a copy."""
        reads: set[Atom] = set()
        crossing: set[Atom] = set()
        for statement in block.statements:
            overwrites = not self._overwritten.isdisjoint(statement.wants)
            self._pinned |= crossing & statement.free
            if isinstance(statement.op, ir.Open):  # whose start is written with its first add
                self._pinned |= reads & statement.free
            if overwrites:
                for inner in ir.blocks(statement.op):
                    self._pinned |= reads & inner.free
                crossing |= reads
                reads = set()
            elif any(each in self._overwritten or each in reads for each in statement.free):
                reads.update(statement.results)
        self._pinned |= crossing.intersection(block.results)

    def keep_named(self, atoms: Iterable[Atom]) -> None:
        """These will be read under a loop that the IR does not show."""
        self._in_loops.update(atoms)

    # Atoms

    def phrase(self, atom: Atom) -> Phrase:
        if isinstance(atom, Const):
            number = self._number(atom)
            return (
                number
                if atom.dtype in (F64, I64, ir.BOOL)
                else self._call(atom.dtype.value, number)
            )
        return self._phrases.get(atom) or self._inputs(atom)

    def _each(self, atoms: Iterable[Atom]) -> list[Phrase]:
        return [self.phrase(atom) for atom in atoms]

    def _call(self, function: str, *arguments: Phrase) -> Phrase:
        return phrases.call(self.namer.library(function), *arguments)

    def _number(self, number: Const, short: bool = False) -> Phrase:
        value = number.value
        if number.dtype is ir.BOOL:
            return Phrase(self.namer.library("true" if value else "false"))
        if math.isnan(value):
            return Phrase(self.namer.library("nan"))
        spelled = (
            str(number.dtype.numpy.type(abs(value))) if number.dtype is ir.F32 else repr(abs(value))
        )
        spelled = self.namer.library("inf") if math.isinf(value) else spelled
        if math.copysign(1, value) < 0:
            return Phrase("-" + spelled.removesuffix(".0" * (short and value != 0)), phrases.UNARY)
        return Phrase(spelled.removesuffix(".0" * short))

    def _operands(self, atoms: Sequence[Atom]) -> list[Phrase]:
        """Beside a variable of their type, constants and integers need no cast."""
        if not any(isinstance(each, Var) and each not in self._casts for each in atoms):
            return self._each(atoms)
        return [
            self._number(each, short=True)
            if isinstance(each, Const)
            else self.phrase(self._casts.get(each, each))
            for each in atoms
        ]

    # Blocks

    def block(self, block: Block) -> list[Phrase]:
        lines: list[Phrase] = []
        adding = _Adding()
        for statement in block.statements:
            op, own = statement.op, ir.in_order(statement.writes & block.definitions.keys())
            lost = sentence(*self._each(statement.wants & self._overwritten)).mentions
            if not (own or lost.isdisjoint(sentence(*adding.lines).mentions if lost else ())):
                lines += self._accum(adding)
            if isinstance(op, ir.Open):
                self._starts[statement.results[0]] = self.phrase(op.start)
                self._phrases[statement.results[0]] = phrases.variable(
                    self._name(statement, statement.results[0])
                )
            elif isinstance(op, ir.Close):
                lines += self._accum(adding) if op.accumulator in adding.accumulators else []
                self._phrases[statement.results[0]] = self._starts.pop(op.accumulator)
                if (
                    self._phrases[statement.results[0]] != self._phrases[op.accumulator]
                ):  # never added to
                    lines.append(
                        _let([self._phrases[op.accumulator]], self._phrases[statement.results[0]])
                    )
                    self._phrases[statement.results[0]] = self._phrases[op.accumulator]
            elif own:
                adding.accumulators.update(dict.fromkeys(own))
                if statement.results:
                    value = self._expression(statement)
                    lines += self._accum(adding, value, statement)
                else:
                    adding.lines.append(self._expression(statement))
            else:
                lines += self._statement(statement)
        return lines

    def _statement(self, statement: Statement) -> list[Phrase]:
        value = self._expression(statement)
        if not statement.results:
            return [value]
        if self._inlines(statement, value):
            self._phrases[statement.results[0]] = value
            return []
        self._casts.pop(statement.results[0], None)
        names, after = self._bind(statement)
        return [_let(names, value), *after]

    def _inlines(self, statement: Statement, value: Phrase) -> bool:
        op, result = statement.op, statement.results[0]
        if len(statement.results) > 1 or not statement.pure or result in self._pinned:
            return False
        if isinstance(op, ir.Update | ir.Loop):
            return False
        written = bool(result.name and result.name.written)
        once = self._uses[result] == 1 and result not in self._in_loops
        if is_trivial(statement):
            repeatable = value.width <= _WIDEST_REPEATED and not self._computes.intersection(
                ir.operands(op)
            )
            if repeatable and (once or not written or isinstance(op, ir.Index)):
                return True
        if isinstance(op, ir.Fill) and isinstance(op.value, Const) and not written:
            if result not in self._in_loops or result in self._starting:
                return True
        if not once or (result.shape and (result.name or statement.loops)):
            return False
        inlined = value.width <= (_WIDEST_INLINED if result.name else _WIDEST_UNNAMED)
        self._computes.update([result] * inlined)
        return inlined

    def _name(self, statement: Statement, result: Var) -> str:
        return self._next_version(self._ownership.origin(result), default_name(statement, result))

    def _next_version(self, origin: Atom | None, name: ir.Name) -> str:
        """An array that is updated in place keeps its name, since the old one is not read again."""
        if isinstance(origin, Var) and origin.name and origin.name.text == name.text:
            if isinstance(spelled := self.phrase(origin).document, str):
                return spelled
        return self.namer.fresh(name)

    def _bind(self, statement: Statement) -> tuple[list[Phrase], list[Phrase]]:
        """Names for the results, and the lines that add up those that are sums."""
        names, after, op = [], [], statement.op
        for position, result in enumerate(statement.results):
            name = self._name(statement, result)
            self._phrases[result] = phrases.variable(name)
            names.append(self._phrases[result])
            if isinstance(op, ir.For) and op.summed[position] and len(op.summed) > 1:
                after.append(_let(names[-1:], self._call("sum", names[-1])))
        if isinstance(op, ir.Loop) and (outputs := names[len(op.states) :]):
            whole = outputs[0]
            if len(outputs) > 1:
                whole = phrases.variable(self.namer.fresh(ir.Name("steps")))
                after.append(_let(outputs, self._call("unzip", whole)))
            names = [phrases.packed(names[: len(op.states)]), whole]
        return names, after

    def _accum(
        self, adding: _Adding, value: Phrase | None = None, giving: Statement | None = None
    ) -> list[Phrase]:
        # An accumulator whose adds are spread out is closed, and then opened again at its value.
        names = self._each(adding.accumulators)
        starts = [
            sentence(name, " = ", self._starts[each])
            for name, each in zip(names, adding.accumulators, strict=True)
        ]
        self._starts.update(zip(adding.accumulators, names, strict=True))
        whole = phrases.accum(starts, adding.lines, value)
        adding.accumulators, adding.lines = {}, []
        results, after = self._bind(giving) if giving else ([], [])
        given = [phrases.packed(results)] if results else []
        return [_let([*names, *given], whole), *after]

    def _nested(self, block: Block) -> tuple[list[Phrase], Phrase | None]:
        with self.namer.scope():
            lines = self.block(block)
            results = self._each(block.results)
        value = phrases.packed(results) if results else None
        last = lines[-1].binds if lines else None
        if last and last[0] == value:  # let x = e; x
            return lines[:-1], last[1]
        return lines, value

    # Operations

    def _expression(self, statement: Statement) -> Phrase:
        op = statement.op
        match op:
            case ir.Apply():
                return self._apply(statement.results[0], op)
            case ir.Index():
                return phrases.subscript(self.phrase(op.array), self._each(op.indices))
            case ir.Fill():
                return self.filled(op.shape, op.value)
            case ir.Stack():
                return phrases.listing("[", self._each(op.elements), "]")
            case ir.Reshape():
                return self._call("reshape", self.phrase(op.array), *map(self._size, op.shape))
            case ir.Sweep():
                return self._call(op.kind, *self._each(op.vectors))
            case ir.Algebra():
                return self._call(op.kind, *self._each(op.arrays))
            case ir.Update():
                return self._update(op)
            case ir.Loop():
                return self._loop(statement, op)
            case ir.For():
                return self._for(op)
            case ir.If():
                return self._if(op)
            case ir.Add():
                return self._add(op)
        assert isinstance(op, ir.Assert)
        return phrases.assertion(self.phrase(op.condition), op.message)

    def _size(self, size: Atom) -> Phrase:
        return self.phrase(ir.ZERO if isinstance(size, Const) and size.value < 0 else size)

    def _apply(self, result: Var, op: ir.Apply) -> Phrase:
        name, arguments, symbol = op.primitive, op.arguments, PRIMITIVES[op.primitive].symbol
        if name in CASTS and result.dtype.is_float and arguments[0].dtype.is_integer:
            self._casts[result] = arguments[0]
        if name == "negative":
            self._negations[result] = arguments[0]
        if name == "where":
            return self._call(name, self.phrase(arguments[0]), *self._operands(arguments[1:]))
        operands = self._operands(arguments)
        if not symbol:
            return self._call(name, *operands)
        if len(operands) == 1:
            return phrases.prefix(symbol, operands[0])
        return phrases.infix(operands[0], symbol, operands[1])

    def filled(self, sizes: Sequence[Atom], value: Atom) -> Phrase:
        shape = self._each(sizes)
        if (
            shape
            and isinstance(value, Const)
            and value.dtype is not ir.BOOL
            and repr(value.value) in ("0", "1", "0.0", "1.0")
        ):
            array = self._call("ones" if value.value else "zeros", *shape)
            return array if value.dtype is F64 else self._call(value.dtype.value, array)
        return self.over(shape, lambda at: self.phrase(value))

    def over(self, shape: Sequence[Phrase], element: Callable[[list[Phrase]], Phrase]) -> Phrase:
        """`for i < shape[0], ... { element([i, ...]) }`"""
        with self.namer.scope():
            indices = [self.namer.index(None) for _ in shape]
            built = element([phrases.variable(each) for each in indices])
        for index, size in reversed(list(zip(indices, shape, strict=True))):
            built = phrases.loop(index, size, [], built)
        return built

    def _for(self, op: ir.For) -> Phrase:
        with self.namer.scope():
            index = self.namer.index(op.index.name)
            self._phrases[op.index] = phrases.variable(index)
            lines, value = self._nested(op.body)
        summed_by = self.namer.library("sum") if op.summed == (True,) else ""
        loop = phrases.loop(index, self.phrase(op.bound), lines, value, summed_by)
        return self._call("unzip", loop) if len(op.summed) > 1 else loop

    def _loop(self, statement: Statement, op: ir.Loop) -> Phrase:
        start, count = phrases.packed(self._each(op.starts)), len(op.states)
        with self.namer.scope():
            for state, result in zip(op.states, statement.results, strict=False):
                origin = self._ownership.origin(result)
                name = self._next_version(origin, state.name or ir.Name("state"))
                self._phrases[state] = phrases.variable(name)
            if op.bound:
                index = self._phrases[op.index] = phrases.variable(self.namer.index(op.index.name))
                bound = self.phrase(op.bound)
                over = sentence("for ", index, " < ", phrases.tight(bound, phrases.SUM))
            else:
                over = sentence("while ", self.phrase(op.states[0]))
            value: Phrase | None
            if len(op.body.results) == count:
                keyword, (lines, value) = "loop", self._nested(op.body)
            else:
                keyword, lines = "scan", self.block(op.body)
                results = self._each(op.body.results)
                value = phrases.tuple_of(
                    [phrases.packed(results[:count]), phrases.packed(results[count:])]
                )
        return phrases.fold(
            keyword, phrases.packed(self._each(op.states)), start, over, lines, value
        )

    def _update(self, op: ir.Update) -> Phrase:
        axes, places = iter(enumerate(op.value.shape)), []
        for index, span, size in zip(op.indices, op.spans, op.array.shape, strict=False):
            place = self.phrase(index)
            axis, length = next(axes) if span else (0, ir.ONE)
            if span and length is size and index is ir.ZERO:
                place = Phrase(":")
            elif span:
                extent = self._size(length)
                if isinstance(length, Var):
                    extent = self._call(
                        "size", self.phrase(op.value), *[Phrase(str(axis))] * bool(axis)
                    )
                place = sentence(place, ":", phrases.infix(place, "+", extent))
            places.append(place)
        return phrases.update(self.phrase(op.array), places, self.phrase(op.value))

    def _if(self, op: ir.If) -> Phrase:
        test, then, otherwise = (
            self.phrase(op.condition),
            self._nested(op.then),
            self._nested(op.otherwise),
        )
        if op.otherwise.results == (ir.FALSE,) and then[1] and not (then[0] or otherwise[0]):
            return phrases.infix(test, "and", then[1])
        if op.then.results == (ir.TRUE,) and otherwise[1] and not (then[0] or otherwise[0]):
            return phrases.infix(test, "or", otherwise[1])
        if not (then[0] or then[1]):
            return phrases.branch(phrases.prefix("not", test), otherwise, then)
        return phrases.branch(test, then, otherwise)

    def _add(self, op: ir.Add) -> Phrase:
        place = phrases.subscript(self.phrase(op.accumulator), self._each(op.indices))
        if op.value in self._negations and self.phrase(op.value).level == phrases.UNARY:
            return sentence(place, " -= ", self.phrase(self._negations[op.value]))
        return sentence(place, " += ", self.phrase(op.value))


def _let(names: Sequence[Phrase], value: Phrase) -> Phrase:
    pattern = phrases.packed(names)
    return replace(sentence("let ", pattern, " = ", value), binds=(pattern, value))
