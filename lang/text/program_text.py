"""Print a whole `Program` as one self-contained `def`.

The IR has only the leaves of the parameters and the result (Note [Leaves]). This module prints the
code that takes the parameters apart, and that puts the result together in its declared structure.
`printer` prints the statements in between.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from chad.lang import ir
from chad.lang.ad import syntax
from chad.lang.ad.frontend import library_names
from chad.lang.ad.syntax import KEYWORDS
from chad.lang.arrays import types
from chad.lang.arrays.types import Program, Type
from chad.lang.errors import CompileError
from chad.lang.ir import Atom, Var
from chad.lang.ops import callbacks
from chad.lang.text import phrases
from chad.lang.text.layout import render
from chad.lang.text.naming import Namer
from chad.lang.text.phrases import Phrase, sentence
from chad.lang.text.printer import Printer

# A path takes the text for a value, and returns the text that extracts one leaf from it.
_Path = Callable[[Phrase], Phrase]


def program_text(program: Program, has_long_axes: bool = False) -> str:
    """Return .ad source that computes the same as the program.

    If it `has_long_axes`, it is for axes of several elements, as one that is read from Python is.
    """
    for statement in program.function.body.walk():
        if isinstance(op := statement.op, ir.Call) and isinstance(op.name, callbacks.Name):
            problem = f"`{op.name.function}` runs in CPython, so this function has no source in .ad"
            raise CompileError(problem, statement.location)
    return _ProgramPrinter(program, has_long_axes).text()


class _ProgramPrinter:
    """Prints the signature of one program, and the code between its leaves and its structures."""

    def __init__(self, program: Program, has_long_axes: bool) -> None:
        self.program = program
        parameters, body = program.parameters, program.function.body
        fixed = {name for each in parameters for name in (each.name, *types.size_names(each.type))}
        self.namer = Namer({*library_names(), *KEYWORDS, "std", "_"}, fixed)
        self.inputs: dict[Atom, Phrase] = {}
        long_axes = program.function.sizes * has_long_axes
        self.printer = Printer(
            body, self.namer, self.inputs.__getitem__, program.location, long_axes
        )
        self.lines: list[Phrase] = []
        self.needed: set[Atom] = {*body.free}
        self.needed.update(size for leaf in body.results for size in leaf.shape)
        kinds = zip(types.leaves(program.result), body.results, strict=True)
        for kind, leaf in kinds:
            read = [*leaf.shape, *[leaf] * (kind.role != "unit")]
            self.printer.keep_named(read if kind.among_structs else [])

    def text(self) -> str:
        program, declared = self.program, []
        leaves = program.parameter_leaves()
        for parameter in program.parameters:
            type_ = self._with_sizes_named(
                parameter, parameter.type, deque(leaves[parameter.name]), 0
            )
            declared.append((parameter.name, type_))
        for name, type_ in declared:
            self._unpack(phrases.variable(name), type_, iter(leaves[name]))
        for atom, phrase in self.inputs.items():
            self.printer.lifetimes.note(atom, phrase.mentions)
        lines = self.printer.block(program.function.body)
        value = self._pack(program.result, deque(program.function.body.results), [])
        head = [sentence(f"{name}: ", _type_phrase(type_)) for name, type_ in declared]
        return render(phrases.definition(program.name, head, self.lines + lines, value))

    # Parameters

    def _with_sizes_named(
        self, parameter: syntax.Parameter, type_: Type, leaves: deque[Var], outer: int
    ) -> Type:
        """Return the type with a fresh name for each size `_`, so that the body can refer to it."""
        if isinstance(type_, types.Array):
            pairs = zip(type_.sizes, leaves[0].shape[outer:], strict=False)
            sizes = tuple(self._size(parameter, *pair) for pair in pairs)
            return types.Array(
                self._with_sizes_named(parameter, type_.element, leaves, outer + len(sizes)), sizes
            )
        if not isinstance(type_, types.Struct) or types.is_tagged(type_.kind):
            leaves.popleft()
        if isinstance(type_, types.Struct):
            items = tuple(
                self._with_sizes_named(parameter, item, leaves, outer) for item in type_.items
            )
            return replace(type_, items=items)
        return type_

    def _size(self, parameter: syntax.Parameter, size: types.Size, atom: Atom) -> types.Size:
        if size is None:
            size = syntax.Identifier(
                parameter.location, self.namer.fresh(ir.Name(f"{parameter.name}_size"))
            )
        if isinstance(size, syntax.Identifier):
            self.inputs[atom] = phrases.variable(size.name)
        elif isinstance(atom, Var):
            self.inputs[atom] = phrases.call(
                self.namer.library("max"), _size_phrase(size), Phrase("0")
            )
        return size

    def _unpack(self, value: Phrase, type_: Type, leaves: Iterator[Var]) -> None:
        """Record the text for each leaf of a parameter, with a `let` for those that need one."""
        if isinstance(type_, types.Struct) and type_.kind in ("tuple", "record"):
            for position, item in enumerate(type_.items):
                label = type_.labels[position] if type_.labels else position
                self._unpack(sentence(value, f".{label}", level=phrases.ATOM), item, leaves)
            return
        plain = isinstance(type_.element if isinstance(type_, types.Array) else type_, types.Scalar)
        for leaf, reach in self._paths(type_, deque(next(leaves) for _ in types.leaves(type_)), 0):
            is_parameter = isinstance(value.document, str)
            if plain and (is_parameter or not (leaf.name and leaf.name.written)):
                self.inputs[leaf] = value
                self._sizes_from(leaf, type_, value)
            elif leaf in self.needed:
                found = reach(value)
                self.inputs[leaf] = phrases.variable(self.namer.fresh(leaf.name or ir.Name("part")))
                self.lines.append(sentence("let ", self.inputs[leaf], " = ", found))

    def _sizes_from(self, leaf: Var, type_: Type, array: Phrase) -> None:
        """Spell each size of an array that has no name or number as `size(array, axis)`."""
        for axis, size in enumerate(type_.sizes if isinstance(type_, types.Array) else ()):
            if not isinstance(size, syntax.Identifier | syntax.Number):
                self.inputs[leaf.shape[axis]] = phrases.call(
                    self.namer.library("size"), array, Phrase(str(axis))
                )

    def _paths(self, type_: Type, leaves: deque[Var], outer: int) -> list[tuple[Var, _Path]]:
        """Return each leaf of a type, with the path that extracts it from a value of that type."""
        if isinstance(type_, types.Array) and isinstance(type_.element, types.Struct):
            shape = leaves[0].shape[outer : outer + len(type_.sizes)]
            inner = self._paths(type_.element, leaves, outer + len(shape))
            return [(leaf, partial(self._through_array, shape, path)) for leaf, path in inner]
        if not isinstance(type_, types.Struct):
            return [(leaves.popleft(), lambda value: value)]
        found: list[tuple[Var, _Path]] = []
        if type_.kind == "unit":
            found.append((leaves.popleft(), lambda value: self.printer.phrase(ir.FALSE)))
        elif types.is_tagged(type_.kind):
            yes = partial(self._through_payload, type_, 0, None, self.printer.phrase(ir.FALSE))
            found.append((leaves.popleft(), yes))
        for position, item in enumerate(type_.items):
            for leaf, path in self._paths(item, leaves, outer):
                if types.is_tagged(type_.kind):
                    zeros = self.printer.filled(leaf.shape[outer:], ir.constant(0, leaf.dtype))
                    found.append(
                        (leaf, partial(self._through_payload, type_, position, path, zeros))
                    )
                else:
                    found.append(
                        (
                            leaf,
                            partial(
                                _through_field,
                                type_.labels[position] if type_.labels else position,
                                path,
                            ),
                        )
                    )
        return found

    def _through_array(self, shape: Sequence[Atom], path: _Path, value: Phrase) -> Phrase:
        return self.printer.over(
            [self.printer.phrase(size) for size in shape],
            lambda at: path(phrases.subscript(value, at)),
        )

    def _through_payload(
        self, type_: types.Struct, position: int, path: _Path | None, absent: Phrase, value: Phrase
    ) -> Phrase:
        """Return a `match` that follows `path` into one payload, and else gives `absent`.

        Without a path, the `match` gives `true` for that payload, and so extracts the tag.
        """
        with self.namer.scope():
            name = self.namer.fresh(ir.Name("payload")) if path else "_"
            present = path(phrases.variable(name)) if path else self.printer.phrase(ir.TRUE)
        arm = sentence(f"{types.CONSTRUCTORS[type_.kind][position]}({name}) => ", present)
        return phrases.match(value, [arm, sentence("_ => ", absent)])

    # The result

    def _pack(self, type_: Type, leaves: deque[Atom], at: list[Phrase]) -> Phrase:
        """Return the text that builds a value of this type from the leaves, indexed by `at`."""
        printer = self.printer
        if isinstance(type_, types.Array) and isinstance(type_.element, types.Struct):
            shape = [
                printer.phrase(size) for size in leaves[0].shape[len(at) :][: len(type_.sizes)]
            ]
            return printer.over(shape, lambda inner: self._pack(type_.element, leaves, at + inner))
        if isinstance(type_, types.Struct) and type_.kind == "unit":
            leaves.popleft()
            return Phrase("()")
        if not isinstance(type_, types.Struct):
            return phrases.subscript(printer.phrase(leaves.popleft()), at)
        tag = (
            [phrases.subscript(printer.phrase(leaves.popleft()), at)]
            if types.is_tagged(type_.kind)
            else []
        )
        items = [self._pack(item, leaves, at) for item in type_.items]
        if not tag:
            return (
                phrases.record_of(type_.labels, items) if type_.labels else phrases.tuple_of(items)
            )
        first, second = map(self.namer.library, types.CONSTRUCTORS[type_.kind])
        other = phrases.call(second, items[1]) if items[1:] else Phrase(second)
        return phrases.branch(tag[0], ([], phrases.call(first, items[0])), ([], other))


def _type_phrase(type_: Type) -> Phrase:
    if isinstance(type_, types.Array):
        sizes = [_size_phrase(size) for size in type_.sizes]
        return phrases.subscript(_type_phrase(type_.element), sizes)
    if not isinstance(type_, types.Struct):
        return Phrase(str(type_))
    items = [_type_phrase(item) for item in type_.items]
    if type_.kind in types.CONSTRUCTORS:
        return phrases.listing(f"{type_.kind}<", items, ">")
    return phrases.record_of(type_.labels, items) if type_.labels else phrases.tuple_of(items)


def _size_phrase(size: types.Size) -> Phrase:
    match size:
        case syntax.Unary():
            return phrases.prefix(size.operator, _size_phrase(size.operand))
        case syntax.Binary():
            return phrases.infix(_size_phrase(size.left), size.operator, _size_phrase(size.right))
        case syntax.Call():
            arguments = [_size_phrase(each) for each in size.arguments]
            return phrases.call(types.show_size(size.function), *arguments)
    spelled = types.show_size(size)
    return phrases.variable(spelled) if isinstance(size, syntax.Identifier) else Phrase(spelled)


def _through_field(label: object, path: _Path, value: Phrase) -> Phrase:
    return path(sentence(value, f".{label}", level=phrases.ATOM))
