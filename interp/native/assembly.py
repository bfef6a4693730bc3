"""Write LLVM's assembly language by doing Python arithmetic on scalar and vector values.

For example, `a + b` on two `Value`s appends an add instruction to their `Routine`, and returns the
`Value` of its result. A scalar that meets a vector is broadcast.

llvmlite's own builder is not used. It takes several times as long as LLVM needs to parse the text,
and it does not mix scalars with vectors, which is most of what this back end does.
"""

from __future__ import annotations

import operator
import re
import struct
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from chad.lang.frozen import frozen

DOUBLE, FLOAT, I64, I32, I8, I1, POINTER = "double", "float", "i64", "i32", "i8", "i1", "ptr"
BYTES = {DOUBLE: 8, FLOAT: 4, I64: 8, I32: 4, I8: 1, I1: 1, POINTER: 8}

_FOLDS = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}
_FLOAT_TESTS = {"lt": "olt", "le": "ole", "gt": "ogt", "ge": "oge", "eq": "oeq", "ne": "une"}
_RARELY = '!prof !{!"branch_weights", i32 1, i32 10000}'


@frozen
class Host:
    """The processor that code is made for."""

    triple: str
    processor: str
    features: str
    vector_bytes: int
    vector_registers: int

    def lanes(self, element: str) -> int:
        """Return how many elements of this type fit in one vector register."""
        return self.vector_bytes // BYTES[element]


def type_of(element: str, lanes: int = 1) -> str:
    """Return LLVM's name for a scalar type, or for a vector of that many lanes."""
    return element if lanes == 1 else f"<{lanes} x {element}>"


def _arithmetic(name: str, reflected: bool = False) -> Callable[[Value, Operand], Value]:
    if reflected:
        return lambda self, other: self.like(other).combine(name, self)
    return lambda self, other: self.combine(name, self.like(other))


def _comparison(test: str) -> Callable[[Value, Operand], Value]:
    return lambda self, other: self.compare(test, other)


class Value:
    """A scalar or a vector in generated code. Its operators and methods emit instructions.

    `element` is LLVM's name for the type of one lane. A Python number as an operand takes this
    type. On integers, `//`, `%`, `>>` and `below` are unsigned, and `<` and its kin are signed.
    """

    __slots__ = ("_text", "code", "element", "known", "lanes")

    def __init__(
        self, code: Routine, element: str, lanes: int, text: str, known: float | None = None
    ) -> None:
        self.code, self.element, self.lanes, self._text = code, element, lanes, text
        self.known = known  # the number, if it is a constant

    def __str__(self) -> str:
        return self._text

    @property
    def type(self) -> str:
        return type_of(self.element, self.lanes)

    @property
    def typed(self) -> str:
        """The value after its type, as the operands of most instructions are written."""
        return f"{self.type} {self}"

    @property
    def is_float(self) -> bool:
        return self.element in (DOUBLE, FLOAT)

    @property
    def suffix(self) -> str:
        """The type as the name of an intrinsic spells it, such as `v4f64`."""
        name = {DOUBLE: "f64", FLOAT: "f32"}.get(self.element, self.element)
        return name if self.lanes == 1 else f"v{self.lanes}{name}"

    def like(self, other: Operand) -> Value:
        """Return a Python number as a constant of this element type, and a `Value` as it is."""
        return other if isinstance(other, Value) else self.code.number(other, self.element)

    def made(self, text: str, element: str = "", lanes: int = 0) -> Value:
        """Emit a pure instruction, and return its result. That has this value's type by default."""
        return self.code.pure(element or self.element, lanes or self.lanes, text)

    def spread(self, lanes: int) -> Value:
        """Broadcast a scalar to a vector of that many lanes."""
        if self.lanes == lanes:
            return self
        assert self.lanes == 1
        if self.known is not None:
            return Value(self.code, self.element, lanes, f"splat ({self.typed})", self.known)
        vector = type_of(self.element, lanes)
        first = self.made(f"insertelement {vector} poison, {self.typed}, i32 0", lanes=lanes)
        return first.shuffled([0] * lanes)

    def shuffled(self, order: Sequence[int], other: Value | None = None) -> Value:
        """Pick lanes by their numbers. Those of `other` come after this vector's own."""
        picks = f"<{len(order)} x i32> <{', '.join(f'i32 {each}' for each in order)}>"
        text = f"shufflevector {self.typed}, {self.type} {other or 'poison'}, {picks}"
        return self.made(text, lanes=len(order))

    def lane(self, position: int | Value) -> Value:
        """Return the scalar in one lane."""
        if self.lanes == 1:
            return self
        return self.made(f"extractelement {self.typed}, i64 {position}", lanes=1)

    def combine(self, name: str, other: Value) -> Value:
        """Emit the binary instruction `name`, or fold it if the operands allow."""
        if name == "urem" and self.known is not None and other.known:
            return self.like(self.known % other.known)
        if self.element == I64 and name in _FOLDS and (folded := _folded(name, self, other)):
            return folded
        a, b = matched(self, other)
        if self.is_float:
            name = f"f{name} contract" if self.code.fuses else f"f{name}"
        return a.made(f"{name} {a.typed}, {b}")

    def compare(self, test: str, other: Operand) -> Value:
        a, b = matched(self, self.like(other))
        if test in _FLOAT_TESTS and (self.is_float or test not in ("eq", "ne")):
            test = _FLOAT_TESTS[test] if self.is_float else f"s{test}"
        return a.made(f"{'fcmp' if self.is_float else 'icmp'} {test} {a.typed}, {b}", I1)

    __add__, __radd__ = _arithmetic("add"), _arithmetic("add", True)
    __sub__, __rsub__ = _arithmetic("sub"), _arithmetic("sub", True)
    __mul__, __rmul__ = _arithmetic("mul"), _arithmetic("mul", True)
    __truediv__, __rtruediv__ = _arithmetic("div"), _arithmetic("div", True)
    __floordiv__, __mod__ = _arithmetic("udiv"), _arithmetic("urem")
    __and__, __or__, __xor__ = _arithmetic("and"), _arithmetic("or"), _arithmetic("xor")
    __lshift__, __rshift__ = _arithmetic("shl"), _arithmetic("lshr")
    __lt__, __le__ = _comparison("lt"), _comparison("le")
    __gt__, __ge__ = _comparison("gt"), _comparison("ge")
    equals, differs, below = _comparison("eq"), _comparison("ne"), _comparison("ult")

    def __neg__(self) -> Value:
        return self.made(f"fneg {self.typed}") if self.is_float else 0 - self

    def __invert__(self) -> Value:
        return self ^ -1

    def __abs__(self) -> Value:
        return self.intrinsic("fabs") if self.is_float else (self < 0).pick(-self, self)

    def pick(self, yes: Operand, no: Operand) -> Value:
        """Return `yes` in the lanes where this boolean is true, and `no` in the others."""
        model = next((each for each in (yes, no) if isinstance(each, Value)), self.code.number(0))
        _, a, b = matched(self, model.like(yes), model.like(no))
        return a.made(f"select {self.typed}, {a.typed}, {b.typed}")

    def scale(self, other: Value) -> Value:
        """Multiply, but give 0 if either factor is 0, even if the other is NaN or infinite."""
        return (self.equals(0) | other.equals(0)).pick(0, self * other)

    def at_most(self, limit: Operand) -> Value:
        """Return the lesser of the value and the limit. A NaN value stays NaN."""
        return (self > limit).pick(limit, self)

    def at_least(self, limit: Operand) -> Value:
        """Return the greater of the value and the limit. A NaN value stays NaN."""
        limit = self.like(limit)
        if self.known is not None and limit.known is not None:
            return self if self.known >= limit.known else limit
        return (self < limit).pick(limit, self)

    def cast(self, instruction: str, element: str) -> Value:
        return self.made(f"{instruction} {self.typed} to {type_of(element, self.lanes)}", element)

    def intrinsic(self, name: str, *others: Operand) -> Value:
        operands = matched(self, *map(self.like, others))
        return self.code.call(f"llvm.{name}.{operands[0].suffix}", operands[0], *operands)

    def reduced(self, name: str) -> Value:
        """Combine all the lanes with an operation such as "add", in some fixed order."""
        if self.lanes == 1:
            return self
        start = [self.like(-0.0)] if self.is_float else []
        name = f"llvm.vector.reduce.{'f' * self.is_float}{name}.{self.suffix}"
        flags = "reassoc contract" * self.is_float
        return self.code.call(name, self.element, *start, self, flags=flags)

    # Pointers

    def at(self, offset: Operand, element: str = I64) -> Value:
        """Return this pointer, advanced by `offset` elements."""
        offset = offset if isinstance(offset, Value) else self.code.number(offset)
        if offset.known == 0:
            return self
        stored = I8 if element == I1 else element
        return self.made(f"getelementptr {stored}, ptr {self}, {offset.typed}")

    def load(self, element: str = I64, lanes: int = 1, fixed: bool = False) -> Value:
        """Load from this pointer. `fixed` promises that nothing writes there."""
        if element == I1:
            return self.load(I8, lanes).differs(0)
        text = f"load {type_of(element, lanes)}, ptr {self}, align {BYTES[element]}"
        if fixed:
            return self.made(f"{text}, !invariant.load !{{}}", element, lanes)
        return self.code.value(element, lanes, text)

    def store(self, value: Operand) -> None:
        value = value if isinstance(value, Value) else self.code.number(value)
        value = value.cast("zext", I8) if value.element == I1 else value
        self.code.emit(f"store {value.typed}, ptr {self}, align {BYTES[value.element]}")

    def load_atomic(self) -> Value:
        return self.code.value(I64, 1, f"load atomic i64, ptr {self} seq_cst, align 8")

    def atomic(self, operation: str, operand: Operand) -> Value:
        """Apply an atomic operation to the word at this pointer, and return its old value."""
        return self.code.value(I64, 1, f"atomicrmw {operation} ptr {self}, i64 {operand} seq_cst")


Operand = Value | float


class Ramp(Value):
    """A vector of integers that rise by `step` from lane to lane, starting at `base`.

    Arithmetic keeps it as those two scalars for as long as it can, so a load at such offsets can
    see that they are contiguous.
    """

    __slots__ = ("base", "step")

    def __init__(self, base: Value, step: Value, lanes: int) -> None:
        super().__init__(base.code, I64, lanes, "")
        self.base, self.step = base, step

    def __str__(self) -> str:
        counting = f"<{', '.join(f'i64 {each}' for each in range(self.lanes))}>"
        return str(Value(self.code, I64, self.lanes, counting) * self.step + self.base)

    def lane(self, position: int | Value) -> Value:
        return self.base + self.step * position


def _folded(name: str, a: Value, b: Value) -> Value | None:
    """Simplify arithmetic on i64 constants and ramps, or return None."""
    if a.known is not None and b.known is not None and a.lanes == b.lanes == 1:
        return a.like((_FOLDS[name](a.known, b.known) + 2**63) % 2**64 - 2**63)
    if name != "sub" and (a.known is not None or isinstance(b, Ramp)):
        a, b = b, a
    if b.lanes == 1 and b.known == (name == "mul"):
        return a
    if name == "mul" and b.known == 0:
        return b
    lanes = max(a.lanes, b.lanes)
    if lanes == 1 or not all(isinstance(each, Ramp) or each.lanes == 1 for each in (a, b)):
        return None
    if name == "mul":
        return Ramp(a.base * b, a.step * b, lanes) if isinstance(a, Ramp) and b.lanes == 1 else None
    first, second = (each.step if isinstance(each, Ramp) else a.like(0) for each in (a, b))
    return Ramp(a.lane(0).combine(name, b.lane(0)), first.combine(name, second), lanes)


def matched(*values: Value) -> list[Value]:
    """Broadcast the values to one number of lanes."""
    lanes = max(each.lanes for each in values)
    return [each.spread(lanes) for each in values]


def gathered(lanes: Sequence[Value]) -> Value:
    """Build a vector from one scalar for each lane."""
    if len(lanes) == 1:
        return lanes[0]
    vector = Value(lanes[0].code, lanes[0].element, len(lanes), "poison")
    for position, each in enumerate(lanes):
        vector = vector.made(f"insertelement {vector.typed}, {each.typed}, i32 {position}")
    return vector


class Cell:
    """A mutable variable in generated code. LLVM keeps it in registers."""

    def __init__(self, code: Routine, element: str, lanes: int = 1) -> None:
        self.element, self.lanes = element, lanes
        self._place = code.reserve(type_of(element, lanes))

    @property
    def value(self) -> Value:
        text = f"load {type_of(self.element, self.lanes)}, ptr {self._place}"
        return self._place.code.value(self.element, self.lanes, text)

    def set(self, value: Operand) -> None:
        code = self._place.code
        value = value if isinstance(value, Value) else code.number(value, self.element)
        code.emit(f"store {value.spread(self.lanes).typed}, ptr {self._place}")


@dataclass
class Module:
    """An LLVM module under construction: its functions, and the declarations that they need."""

    host: Host
    routines: dict[str, Routine] = field(default_factory=dict)
    declarations: dict[str, str] = field(default_factory=dict)

    def text(self, piece: Collection[Routine] | None = None) -> str:
        """Return the whole module, or a piece of it that is linked with the others later.

        A piece has its own copy of each routine that it inlines.
        """
        lines = [text for name, text in self.declarations.items() if name not in self.routines]
        defined = [each.text(piece is None) for each in piece or self.routines.values()]
        missing = {name: it for name, it in self.routines.items() if piece and it not in piece}
        for text in defined:  # which grows
            for name in re.findall(r"@([\w.]+)", text):
                if routine := missing.pop(name, None):
                    defined.append(routine.text(True) if routine.inlined else routine.declaration)
        return "\n".join([*lines, *defined])


class Routine:
    """An LLVM function under construction.

    The type of a parameter or of the result is given as an element type, or as a value of that
    type.
    """

    def __init__(
        self,
        module: Module,
        name: str,
        result: str | Value,
        parameters: Sequence[str | Value],
        private: bool = False,
    ) -> None:
        module.routines[name] = self
        self.module, self.name, self.private = module, name, private
        self.result = result if isinstance(result, str) else result.type
        self.parameters = [
            Value(self, *_form(each), f"%p{position}") for position, each in enumerate(parameters)
        ]
        self.attributes = "nounwind"
        self.fuses = False  # whether a multiply and an add may fuse
        self.packs = False  # whether it has unrolled scalar code that is worth packing into vectors
        self.length = 0  # in instructions, with those of the routines that it inlines
        self._entry: list[str] = []
        self._lines: list[str] = []
        self._count = 0
        # The results of the pure instructions that are sure to have run, by their text.
        self._computed: dict[str, Value] = {}

    @property
    def inlined(self) -> bool:
        return "alwaysinline" in self.attributes

    @property
    def body(self) -> str:
        return "\n".join([*self._entry, *self._lines])

    @property
    def declaration(self) -> str:
        # With `hidden`, LLVM would assume that the pieces are loaded within 2 GB of each other.
        return f"declare {self._head}"

    @property
    def _head(self) -> str:
        parameters = ", ".join(each.typed for each in self.parameters)
        return f"{self.result} @{self.name}({parameters}) {self.attributes}"

    def text(self, alone: bool) -> str:
        """Return its definition. `alone` says that no other piece of the module calls it."""
        linkage = ("internal " if alone else "hidden ") * self.private
        return f"define {linkage}{self._head} {{\n{self.body}\n}}"

    def emit(self, line: str) -> None:
        self._lines.append(line)

    def _fresh(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def value(self, element: str, lanes: int, text: str) -> Value:
        """Emit an instruction, and return its result as a value of the given type."""
        name = f"%{self._fresh()}"
        self._lines.append(f"{name} = {text}")
        self.length += 1
        return Value(self, element, lanes, name)

    def pure(self, element: str, lanes: int, text: str) -> Value:
        """Emit an instruction that depends only on its operands, unless the same one has run."""
        if (found := self._computed.get(text)) is None:
            found = self._computed[text] = self.value(element, lanes, text)
        return found

    def number(self, number: float, element: str = I64) -> Value:
        if element in (DOUBLE, FLOAT):
            number = struct.unpack("f", struct.pack("f", number))[0] if element == FLOAT else number
            text = f"0x{struct.pack('>d', number).hex()}"
        else:
            number = int(number) & 1 if element == I1 else int(number)
            text = "null" if element == POINTER else str(number)
        return Value(self, element, 1, text, number)

    def symbol(self, name: str) -> Value:
        return Value(self, POINTER, 1, f"@{name}")

    def external(self, name: str) -> Value:
        """Declare a symbol that is defined outside the module, and return its address."""
        self.module.declarations[name] = f"@{name} = external global i8"
        return self.symbol(name)

    def variable(self, name: str, words: int) -> Value:
        """Return the address of a global array of that many words, which start as zeros."""
        declaration = f"@{name} = internal global [{words} x i64] zeroinitializer, align 64"
        self.module.declarations[name] = declaration
        return self.symbol(name)

    def reserve(self, element: str, count: Operand = 1, align: int = 0) -> Value:
        """Reserve room on the stack for as long as the routine runs, and return its address."""
        name, aligned = f"%{self._fresh()}", f", align {align}" if align else ""
        self._entry.append(f"{name} = alloca {element}, i64 {count}{aligned}")
        return Value(self, POINTER, 1, name)

    def cell(self, start: Operand) -> Cell:
        start = start if isinstance(start, Value) else self.number(start)
        cell = Cell(self, start.element, start.lanes)
        cell.set(start)
        return cell

    def call(
        self,
        callee: str | Value,
        result: str | Value,
        *arguments: Operand,
        flags: str = "",
        attributes: str = "nounwind",
        fresh: bool = False,
    ) -> Value:
        """Emit a call of a function by its name or its address, and return the result.

        A Python number is passed as an i64. `fresh` promises that nothing else points at the
        result.
        """
        given = [each if isinstance(each, Value) else self.number(each) for each in arguments]
        element, lanes = _form(result)
        gives = type_of(element, lanes)
        if isinstance(callee, str):
            takes = ", ".join(each.type for each in given)
            declaration = f"declare {'noalias ' * fresh}{gives} @{callee}({takes}) {attributes}"
            self.module.declarations.setdefault(callee, declaration)
            if (own := self.module.routines.get(callee)) and own.inlined:
                self.length += own.length
            callee = self.symbol(callee)
        text = f"call {flags} {gives} {callee}({', '.join(each.typed for each in given)})"
        if gives == "void":
            self.emit(text)
            return callee
        return self.value(element, lanes, text)

    def copy(self, target: Value, source: Value, size: Value) -> None:
        """Emit a copy of `size` bytes. The source and the target may overlap."""
        self.call("llvm.memmove.p0.p0.i64", "void", target, source, size, self.number(0, I1))

    # Control

    def _begin(self, label: str) -> None:
        self.emit(f"{label}:")

    @contextmanager
    def _conditional(self, label: str) -> Iterator[None]:
        """Begin code that may not run, so that no code after the `with` reuses its values."""
        self._begin(label)
        before = len(self._computed)
        yield
        while len(self._computed) > before:
            self._computed.popitem()

    def give(self, result: Operand | None = None) -> None:
        """Emit a return. More code may follow, as after a return inside `when`."""
        if result is not None and not isinstance(result, Value):
            result = self.number(result, self.result)
        self.emit("ret void" if result is None else f"ret {result.typed}")
        self._begin(self._fresh())

    def finish(self, result: Operand | None = None) -> None:
        """Emit the last return, which ends the routine."""
        self.give(result)
        self.emit("unreachable")

    def branch(
        self, condition: Value, then: Callable[[], object], otherwise: Callable[[], object]
    ) -> None:
        labels, after = (self._fresh(), self._fresh()), self._fresh()
        self.emit(f"br {condition.typed}, label %{labels[0]}, label %{labels[1]}")
        for label, side in zip(labels, (then, otherwise), strict=True):
            with self._conditional(label):
                side()
            self.emit(f"br label %{after}")
        self._begin(after)

    @contextmanager
    def when(self, condition: Value, rarely: bool = False) -> Iterator[None]:
        """Make the code inside the `with` run only if the condition holds."""
        inside, after = self._fresh(), self._fresh()
        self.emit(f"br {condition.typed}, label %{inside}, label %{after}{f', {_RARELY}' * rarely}")
        with self._conditional(inside):
            yield
        self.emit(f"br label %{after}")
        self._begin(after)

    @contextmanager
    def repeat(self, unroll: bool = False) -> Iterator[Callable[[Value], None]]:
        """Make the code inside the `with` a loop.

        It yields a function, `go_on_if(condition)`, which leaves the loop if the condition is
        false.
        """
        top, after = self._fresh(), self._fresh()

        def go_on_if(condition: Value) -> None:
            following = self._fresh()
            self.emit(f"br {condition.typed}, label %{following}, label %{after}")
            self._begin(following)

        self.emit(f"br label %{top}")
        with self._conditional(top):
            yield go_on_if
        self.module.declarations["!0"] = '!0 = distinct !{!0, !{!"llvm.loop.unroll.disable"}}'
        self.emit(f"br label %{top}{'' if unroll else ', !llvm.loop !0'}")
        self._begin(after)

    @contextmanager
    def count(
        self, stop: Operand, start: Operand = 0, step: Operand = 1, unroll: bool = False
    ) -> Iterator[Value]:
        """Make the code inside the `with` a loop over a range, and yield its index."""
        counter = self.cell(start)
        with self.repeat(unroll) as go_on_if:
            index = counter.value
            go_on_if(index < stop)
            yield index
            counter.set(index.made(f"add nsw {index.typed}, {step}"))


def _form(model: str | Value) -> tuple[str, int]:
    return (model, 1) if isinstance(model, str) else (model.element, model.lanes)
