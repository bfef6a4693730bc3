"""Print IR statements as .ad text with the same meaning.

A value that is used once is written where it is used, and so are array reads and index arithmetic.
Other values get a `let`. No work moves into a loop, so the text costs what the IR costs.
`program_text` adds the signature.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

from chad.lang import ir
from chad.lang.errors import Location
from chad.lang.ir import F64, I64, Atom, Block, Const, Statement, Var
from chad.lang.ir.ownership import Ownership
from chad.lang.ops.primitives import CASTS, PRIMITIVES, is_trivial
from chad.lang.text import phrases
from chad.lang.text.descriptions import default_name, describe
from chad.lang.text.layout import Remark, text
from chad.lang.text.naming import Lifetimes, Namer, other_choices
from chad.lang.text.phrases import Phrase, sentence
from chad.lang.text.remarks import Origin, Remarks, origins

_WIDEST_INLINED = 72  # a wider value gets a `let`, if it has a name
_WIDEST_UNNAMED = 120
_WIDEST_REPEATED = 28
_WIDEST_REMARK = 94


@dataclass
class _PendingAdds:
    """Lines that add to accumulators of their own block, collected to be printed as one `accum`."""

    accumulators: dict[Var, None] = field(default_factory=dict)
    lines: list[Phrase] = field(default_factory=list)


class Printer:
    """Prints the statements of one function. `inputs` gives the text for a parameter or a size."""

    def __init__(
        self,
        body: Block,
        namer: Namer,
        inputs: Callable[[Var], Phrase],
        home: Location,
        long_axes: Collection[Atom] = (),
    ) -> None:
        describe(body)
        self._home, self._long_axes, self._around = home, long_axes, Origin(home, False)
        self._origins, self.lifetimes = origins(body), Lifetimes(body)
        self._makers = {result: each.op for each in body.walk() for result in each.results}
        loops = (each.op for each in body.walk() if isinstance(each.op, ir.Loop))
        self._following = {it for each in loops for it in each.body.results[: len(each.states)]}
        self._pending: list[_PendingAdds] = []  # those of each block that is being printed
        self.namer = namer
        self._inputs = inputs
        self._phrases: dict[Atom, Phrase] = {}
        self._starts: dict[Var, Phrase] = {}  # what each accumulator holds before its next `accum`
        self._casts: dict[Atom, Atom] = {}
        self._negations: dict[Atom, Atom] = {}
        # Inlined values that would cost work each time they are written.
        self._computes: set[Atom] = set()

        self._uses: Counter[Atom] = Counter()
        self._in_loops: set[Atom] = set()  # values that are used in a loop, but made outside it
        self._pinned: set[Atom] = set()  # values that must be written where they are made
        self._ownership = Ownership(body)
        self._overwritten = {array for _, array in self._ownership.taken}
        self._count_uses(body)
        self._pin_chosen_sizes(body)

    def _count_uses(self, block: Block) -> None:
        self._uses.update(block.results)
        self._pin_reads(block)
        for statement in block.statements:
            op = statement.op
            used = [op.condition] if isinstance(op, ir.Assert) else list(ir.operands(op))
            starts = (
                op.starts
                if isinstance(op, ir.Loop)
                else used[:1] * isinstance(op, ir.Open | ir.Update)
            )
            for each in starts:  # `_start` prints these anew
                if fill := self._is_constant(each):
                    used.remove(each)
                    self._uses.update(fill.shape * 2)
            self._uses.update(used)
            for inner in ir.blocks(op):
                self._count_uses(inner)
            if isinstance(op, ir.For | ir.Loop):
                self._in_loops |= op.body.free
            elif isinstance(op, ir.Update):  # a slice spells its start and its value twice
                self._uses.update([*compress(op.indices, op.spans), *[op.value] * any(op.spans)])
            elif isinstance(op, ir.Fill):  # printed as a loop
                self._in_loops.update([op.value, *op.shape[1:]])

    def _pin_chosen_sizes(self, body: Block) -> None:
        """Pin each `where` that sizes a branch's result. Its sides would fold it to two numbers."""
        branches = (each for each in body.walk() if isinstance(each.op, ir.If))
        sizes = {size for each in branches for result in each.results for size in result.shape}
        for each in body.walk() if sizes else ():
            if isinstance(each.op, ir.Apply) and each.op.primitive == "where":
                self._pinned |= sizes.intersection(each.results)

    def _pin_reads(self, block: Block) -> None:
        """Pin the reads that must not be inlined past a write to their array.

        If such a read were printed after the write, the write would have to copy the array.
        """
        reads: set[Atom] = set()
        crossing: set[Atom] = set()
        for statement in block.statements:
            overwrites = not self._overwritten.isdisjoint(statement.wants)
            self._pinned |= crossing & statement.free
            if isinstance(statement.op, ir.Open):  # its start is printed later, with its first add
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
        """Keep these values out of a loop that the caller will print around their uses."""
        self._in_loops.update(atoms)

    # Atoms

    def phrase(self, atom: Atom) -> Phrase:
        """Return the text for a constant, or for a variable whose statement has been printed."""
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
        """Return the text for a constant, without a cast. With `short`, `2.0` is written `2`."""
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
        """Return the text for the operands of a primitive, without needless casts.

        Beside a variable of the right type, constants and integers convert by themselves.
        """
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
        """Return the lines for a block's statements. The caller prints the block's results."""
        lines: list[Phrase] = []
        self._pending.append(adding := _PendingAdds())
        around = self._around
        for statement in block.statements:
            op, own = statement.op, ir.in_order(statement.writes & block.definitions.keys())
            self._around = self._origins[statement]
            lost = sentence(*self._each(statement.wants & self._overwritten)).mentions
            if not (own or lost.isdisjoint(sentence(*adding.lines).mentions if lost else ())):
                lines += self._accum(adding)
            if isinstance(op, ir.Open):
                self._starts[statement.results[0]] = self._start(op.start)
                self._phrases[statement.results[0]] = phrases.variable(
                    self._name(statement, statement.results[0])
                )
            elif isinstance(op, ir.Close):
                lines += self._accum(adding) if op.accumulator in adding.accumulators else []
                self._phrases[statement.results[0]] = self._starts.pop(op.accumulator)
                # If nothing was added, no `accum` has bound the name, so a `let` must.
                if self._phrases[statement.results[0]] != self._phrases[op.accumulator]:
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
                    adding.lines.append(self._at(statement, self._expression(statement)))
            else:
                lines += [self._at(statement, each) for each in self._statement(statement)]
            for result in statement.results:
                self.lifetimes.note(result, self._phrases[result].mentions)
        self._pending.pop()
        self._around = around
        return self._remarked(lines, around, is_top=not self._pending)

    def _at(self, statement: Statement, line: Phrase) -> Phrase:
        return replace(line, origin=self._origins[statement])

    def _remarked(
        self, lines: Sequence[Phrase], around: Origin, is_top: bool = False
    ) -> list[Phrase]:
        """Put a comment before each line that comes from another line of source than the last."""
        if len(lines) < 2 and not is_top:
            return list(lines)
        remarks, room = Remarks(self._home), _WIDEST_REMARK - 2 * len(self._pending)
        remarks.before(*around, room)
        found, seen, tag = [], set[tuple[object, ...]](), list[Remark]()
        for position, line in enumerate(lines):
            above, tag = tag, []
            if line.origin and (is_top or line.origin.location.line != around.location.line):
                key = (line.origin.location.source, line.origin.location.line, line.origin[1])
                # A line of source that has been quoted before is only referred to, if that fits.
                short = remarks.reference(*line.origin) if is_top and key in seen else ""
                if short and line.width + len(short) < room and lines[position + 1 :]:
                    tag = [Remark(short, trailing=True)]
                elif remark := remarks.before(*line.origin, room):
                    above.append(Remark(remark))
                seen.add(key)
            found.append(replace(line, document=text(*above, line.document)) if above else line)
        return found

    def _is_constant(self, array: Atom) -> ir.Fill | None:
        op = self._makers.get(array) if isinstance(array, Var) else None
        return op if isinstance(op, ir.Fill) and isinstance(op.value, Const) else None

    def _start(self, array: Atom) -> Phrase:
        """Return the text for an array that will be changed. Shared zeros would only puzzle."""
        fill = self._is_constant(array)
        return self.filled(fill.shape, fill.value) if fill else self.phrase(array)

    def _statement(self, statement: Statement) -> list[Phrase]:
        value = self._expression(statement)
        if not statement.results:
            return [value]
        if self._decide_inlining(statement, value):
            self._phrases[statement.results[0]] = value
            return []
        self._casts.pop(statement.results[0], None)
        names, after = self._bind(statement)
        return [_let(names, value), *after]

    def _decide_inlining(self, statement: Statement, value: Phrase) -> bool:
        """Decide whether a result is written where it is used, and so gets no `let`."""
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
            repeatable &= once or not (isinstance(op, ir.Apply) and op.primitive == "where")
            if repeatable and (once or not written or isinstance(op, ir.Index)):
                return True
        if isinstance(op, ir.Fill) and isinstance(op.value, Const):
            if not self._uses[result] or not (written or result in self._in_loops):
                return True
        is_named = bool(result.name and result.name.rank)
        if not once or (result.shape and (is_named or statement.loops)):
            return False
        inlined = value.width <= (_WIDEST_INLINED if is_named else _WIDEST_UNNAMED)
        self._computes.update([result] * inlined)
        return inlined

    def _name(self, statement: Statement, result: Var) -> str:
        origin, name = self._ownership.origin(result), default_name(statement, result)
        return self._next_version(origin, name, result, self.lifetimes.end(statement))

    def _next_version(self, origin: Atom | None, name: ir.Name, variable: Var, time: int) -> str:
        """Choose the name of a result that may be the array `origin`, updated in place.

        Such an array keeps its name, since its old version is not read again. Any other
        variable may take the name of one that is not read after this `time`.
        """
        is_version = isinstance(origin, Var) and origin.name and origin.name.text == name.text
        if not (origin and is_version and isinstance(chosen := self.phrase(origin).document, str)):
            waiting = [*self._starts.values(), *(it for each in self._pending for it in each.lines)]
            chosen = self.namer.fresh(
                name,
                other_choices(name, variable in self._following),
                lambda it: (
                    self.lifetimes.is_over(it, time)
                    and not any(it in each.mentions for each in waiting)
                ),
            )
        self.lifetimes.claim(chosen, variable, time)
        return chosen

    def _bind(self, statement: Statement) -> tuple[list[Phrase], list[Phrase]]:
        """Name a statement's results. Return those names, and the lines to follow their `let`.

        Those lines add up the results that are sums, and unzip the outputs of a `scan`.
        """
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
        self, adding: _PendingAdds, value: Phrase | None = None, giving: Statement | None = None
    ) -> list[Phrase]:
        """Print the collected adds as one `accum`, and empty `adding`.

        If the last statement that adds also has results, it is `giving`, and `value` is its text.
        """
        # An accumulator whose adds are spread out is closed, and then opened again at its value.
        names = self._each(adding.accumulators)
        starts = [
            sentence(name, " = ", self._starts[each])
            for name, each in zip(names, adding.accumulators, strict=True)
        ]
        self._starts.update(zip(adding.accumulators, names, strict=True))
        origin = adding.lines[0].origin if adding.lines else self._around
        whole = phrases.accum(starts, self._remarked(adding.lines, origin or self._around), value)
        adding.accumulators, adding.lines = {}, []
        results, after = self._bind(giving) if giving else ([], [])
        given = [phrases.packed(results)] if results else []
        return [replace(_let([*names, *given], whole), origin=origin), *after]

    def _nested(self, block: Block) -> tuple[list[Phrase], Phrase | None]:
        """Return the lines and the value of an inner block, whose names have their own scope."""
        with self.namer.scope():
            lines = self.block(block)
            results = self._each(block.results)
        value = phrases.packed(results) if results else None
        last = lines[-1].binds if lines else None
        if last and last[0] == value:  # print `let x = e; x` as `e`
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
            case ir.Call():
                return self._call(op.name, *self._each(op.operands))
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
        """Return the text for an array of one repeated value: `zeros`, `ones` or a `for`."""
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
        """Return `for i < shape[0], ... { element([i, ...]) }`."""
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
        start, count = phrases.packed([*map(self._start, op.starts)]), len(op.states)
        with self.namer.scope():
            for state, result in zip(op.states, statement.results, strict=False):
                origin = self._ownership.origin(result)
                name = self._next_version(
                    origin, state.name or ir.Name("state"), state, self.lifetimes.start(statement)
                )
                self._phrases[state] = phrases.variable(name)
            if op.bound:
                index = self._phrases[op.index] = phrases.variable(self.namer.index(op.index.name))
                bound = self.phrase(op.bound)
                over = sentence("for ", index, " < ", phrases.bracket_below(bound, phrases.SUM))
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
                place = sentence(place, ":", self._end_of_slice(index, op.value, axis, size))
            places.append(place)
        return phrases.update(self._start(op.array), places, self.phrase(op.value))

    def _end_of_slice(self, start: Atom, value: Atom, axis: int, size: Atom) -> Phrase:
        length = value.shape[axis]
        if isinstance(start, Const) and isinstance(length, Const):
            return Phrase(str(start.value + max(length.value, 0)))
        op = self._makers.get(length) if isinstance(length, Var) else None
        if isinstance(op, ir.Apply) and op.primitive == "subtract" and isinstance(start, Const):
            whole, cut = op.arguments  # as in `a[1:n - 1]`
            if whole is size and size in self._long_axes and isinstance(cut, Const):
                if (rest := cut.value - start.value) >= 0 and cut.value <= 2:
                    return (
                        phrases.infix(self.phrase(size), "-", Phrase(str(rest)))
                        if rest
                        else Phrase("")
                    )
        extent = self._size(length)
        if isinstance(length, Var):
            extent = self._call("size", self.phrase(value), *[Phrase(str(axis))] * bool(axis))
        return extent if start is ir.ZERO else phrases.infix(self.phrase(start), "+", extent)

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
