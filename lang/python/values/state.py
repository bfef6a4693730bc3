"""What every step of reading one function shares, and the ways between its values and the IR's."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from types import FunctionType, GeneratorType, MethodDescriptorType, WrapperDescriptorType
from typing import TYPE_CHECKING, NoReturn

import numpy as np

from chad.lang import ir, limits
from chad.lang.arrays import coercion, notation
from chad.lang.arrays.values import Context, Shape, Tensor
from chad.lang.errors import CompileError, Raises
from chad.lang.ir import BOOL, F64, I64, Atom, DType
from chad.lang.python.values import classes, doubts, libraries
from chad.lang.python.values.objects import (
    Array,
    Box,
    Builtin,
    Cell,
    DeadEndError,
    DictView,
    Iterator,
    Lookalike,
    Number,
    Object,
    Partial,
    Poison,
    Rows,
    is_optional,
    number,
    whole_axes,
)
from chad.lang.python.values.store import Store

if TYPE_CHECKING:
    from chad.lang.python.capture.captures import Captures

DTYPES = {each.numpy: each for each in DType if each is not ir.REAL}


def spelled(name: str) -> str:
    """A Python name as one that .ad allows."""
    plain = re.sub(r"\W", "_", name.encode("ascii", "replace").decode()).strip("_") or "value"
    return f"_{plain}" if plain[0].isdigit() else plain


class ReaderState:
    """`choices` say where the function has to be read in a slower or a less general way."""

    outside: Captures

    def __init__(self, context: Context, choices: set[Hashable]) -> None:
        self.context, self.builder, self.choices = context, context.builder, choices
        self.store = Store(self.builder, choices)
        self.long_axes: set[Atom] = set()  # sizes of the inputs, which are at least 2
        self.freezable: dict[Atom, Hashable] = {}  # input integers and sizes, and their choices
        self.inputs: set[Atom] = set()  # the integer arguments and the sizes
        self.counters: set[Atom] = set()  # the indices of the loops that could be written out
        self.written_out = 0  # the steps of loops that could not stay loops
        self.growth = limits.Growth()
        self.calls = 0  # stands for the chain of calls that led here
        self.viewed: list[tuple[Hashable, Cell]] = []  # see Note [Arrays with no axes]
        self.floats_raise = True  # as Python's do. Inside NumPy's functions they do not.
        self.tensor_class: type | None = None  # of an input whose methods are not NumPy's

    def call(self, function: Object, /, *arguments: Object, **keywords: Object) -> Object:
        raise NotImplementedError

    def fail(self, message: str, raises: Raises = None) -> NoReturn:
        """Refuse the function at the present line."""
        raise CompileError(message, self.builder.location, raises)

    def dead_end(self, message: str, raises: Raises = None) -> NoReturn:
        """Report that Python raises here. Inside a branch, that becomes a check at run time."""
        raise DeadEndError(message, self.builder.location, raises)

    def wrong(self, wanted: str, value: Object) -> NoReturn:
        message = f"{wanted}, not {self.describe(value)}"
        if isinstance(value, Lookalike):
            self.refuse_lookalike(value)
        (self.dead_end if value is None else self.fail)(message, TypeError)

    def refuse_lookalike(self, value: Lookalike) -> NoReturn:
        self.fail(
            f"a {value.kind.__name__} has operations of its own, which differ from an array's;"
            " convert it with `np.asarray`, here or before the call"
        )

    def member(self, kind: type, name: str) -> Object:
        """Return what a class holds under a name. A user's class is checked again at each call."""
        if not libraries.is_users(kind):
            return classes.member(kind, name)
        return self.outside.guarded((kind, "member", name), partial(classes.member, kind, name))

    def special_method(self, value: Object, name: str) -> Object:
        """Return a method such as `__add__` if the user's class has one, and else None."""
        kind = value.kind if isinstance(value, Box) else type(value)
        if kind in (int, float, Number, Array, tuple, list) or not libraries.is_users(kind):
            return None
        found = self.member(kind, name)
        if isinstance(found, FunctionType):
            return found if libraries.is_users(found) and not classes.is_generated(found) else None
        if hasattr(type(found), "_when_read"):  # it has been decorated with `chad.function`
            return found
        is_slot = isinstance(found, WrapperDescriptorType | MethodDescriptorType)
        if not (found is classes.MISSING or (is_slot and found.__name__ == name)):
            self.fail(f"`{name}` of `{kind.__name__}` is no plain method; write it with `def`")
        return None

    def describe(self, value: Object) -> str:
        if isinstance(value, Number):
            return {"f": "a float", "i": "an integer", "b": "a bool"}[value.atom.dtype.numpy.kind]
        if isinstance(value, Array):
            return "a list" if value.lists else f"a {len(value.shape)}-d array"
        if isinstance(value, Box | Lookalike):
            return f"a {value.kind.__name__}"
        if isinstance(value, Builtin) or callable(value):
            return "a function"
        if isinstance(value, Rows):
            return "an iterator"
        return "None" if value is None else f"a {type(value).__name__}"

    def type_of(self, value: Object) -> type:
        """The class that it would have in Python."""
        if isinstance(value, Number):
            sample = value.atom.dtype.numpy.type(0)
            return type(sample.item() if value.weak else sample)
        if isinstance(value, Array):
            return list if value.lists else np.ndarray
        if isinstance(value, Box | Lookalike):
            return GeneratorType if value.kind is Iterator else value.kind
        if isinstance(value, Builtin):
            return FunctionType
        return range if isinstance(value, Rows) else type(value)

    def same_size(self, a: Atom, b: Atom, problem: str) -> None:
        coercion.require_same_size(self.context, a, b, problem)

    def start_of(self, start: Atom, length: Atom) -> Atom:
        """Of a slice to write to. An empty one may begin anywhere, which the IR does not allow."""
        return self.builder.apply(
            "where", self.builder.apply("greater", length, ir.ZERO), start, ir.ZERO
        )

    # From the IR

    def new_array(self, atom: Atom, lists: int = 0, weak: bool = False) -> Array:
        cell = Cell(atom, self.builder.location, widens=0 < lists == len(atom.shape))
        return Array(cell, atom.shape, whole_axes(len(atom.shape)), lists, weak)

    def wrap(self, atom: Atom, weak: bool = False) -> Object:
        return self.new_array(atom) if atom.shape else number(atom, weak)

    def value_of(self, found: Number) -> Object:
        """Return the number, or the new array, that `numeric` would turn into this."""
        return doubts.given(self, self.wrap(found.atom, found.weak), found.doubts)

    def new_box(self, kind: type, content: Object) -> Box:
        cell = Cell(content, self.builder.location)
        if kind is list:
            known = isinstance(content, tuple) and content and not isinstance(content[-1], Partial)
            cell.last = Cell(content[-1] if known else Poison(), (cell.key, "last"))
        return Box(kind, cell)

    def name(self, value: Object, text: Hashable) -> None:
        """For the printed program."""
        held = value.cell.content if isinstance(value, Array) else getattr(value, "atom", None)
        if (
            isinstance(text, str)
            and text.isidentifier()
            and text != "_"
            and isinstance(held, ir.Var)
        ):
            ir.adopt_name(held, ir.Name(spelled(text), written=True))

    def rows_of(self, array: Array) -> Rows:
        return Rows(array.shape[0], lambda index: self.row(array, index), array)

    def row(self, array: Array, index: Atom) -> Object:
        from chad.lang.python.values import indexing  # which is written with this class

        item = indexing.picked(self, array, [index])
        return doubts.given(self, item, doubts.for_item(array, item))

    # To the IR

    def dtype(self, array: Array) -> DType:
        return self.store.held(array.cell).dtype

    def elements(self, array: Array) -> Atom:
        builder, axes, sizes = self.builder, list(array.axes), self.store.held(array.cell).shape
        shape = list(array.shape)
        # Whole axes at the end are a row, which needs no loop.
        while (
            axes
            and shape
            and axes[-1] == whole_axes(len(shape))[-1]
            and shape[-1] is sizes[len(axes) - 1]
        ):
            del axes[-1], shape[-1]
        head = Array(array.cell, tuple(shape), tuple(axes))
        return builder.array(
            shape, lambda at: self.store.part(array.cell, head.locate(builder, at))
        )

    def numeric(self, value: Object, what: str = "this") -> Number:
        """A scalar, or with a shape the contents of an array or of nested lists."""
        if isinstance(value, Number):
            return value
        if isinstance(value, Array):
            return Number(self.elements(value), doubts=value.cell.doubts)
        if isinstance(value, np.generic) and value.dtype in DTYPES:
            return Number(ir.constant(value, DTYPES[value.dtype]))
        if isinstance(value, int | float):
            fits = isinstance(value, int) and -(1 << 63) <= value < 1 << 63
            if isinstance(value, int) and abs(value) >= 1 << 1023:
                self.fail("this integer is too large even for a float")
            dtype = BOOL if isinstance(value, bool) else I64 if fits else F64
            atom = ir.constant(value, dtype)
            return Number(
                atom, True, doubts.about(atom, None if isinstance(value, int) else doubts.NEVER)
            )
        if isinstance(value, Box) and value.kind is list:
            value = self.store.read(value.cell)
        if isinstance(value, Rows):
            if value.array:
                return Number(self.elements(value.array))
            return Number(
                self.build([value.length], lambda at: self.numeric(value.item(*at), what).atom)
            )
        if isinstance(value, tuple | range):
            return Number(self.stack([self.numeric(each, what).atom for each in value]))
        self.wrong(f"{what} needs numbers", value)

    def build(self, shape: Sequence[Atom], element: Callable[[Shape], Atom]) -> Atom:
        built = notation.build(self.context, shape, lambda at: Tensor(element(at)))
        assert isinstance(built, Tensor)
        return built.atom

    def stack(self, items: Sequence[Atom]) -> Atom:
        if not items:
            return self.builder.zeros([ir.ZERO], F64)
        dtype = DTYPES[np.result_type(*{each.dtype.numpy for each in items})]
        stacked = notation.stack(
            self.context, [Tensor(self.builder.cast(each, dtype)) for each in items]
        )
        assert isinstance(stacked, Tensor)
        return stacked.atom

    def scalar(self, value: Object, what: str) -> Number:
        found = self.numeric(value, what)
        if found.atom.shape:
            self.wrong(f"{what} needs one number", value)
        return found

    def integer(self, value: Object, what: str) -> Atom:
        found = self.scalar(value, what)
        if found.atom.dtype.is_float or (found.atom.dtype is BOOL and not found.weak):
            self.fail(
                f"{what} must be an integer, not {self.describe(found)}; use `int(x)` or `//`",
                TypeError,
            )
        return self.builder.cast(found.atom, I64)

    def known(self, value: Object, what: str) -> int:
        """An input integer or size that it depends on becomes a constant, for each value."""
        atom = self.integer(value, what)
        if isinstance(atom, ir.Const):
            return int(atom.value)
        self.freeze_sources(atom)
        self.fail(f"{what} must be known while compiling; write it as a constant")

    def sources(self, atom: Atom) -> list[Atom]:
        """The variables that its arithmetic starts from."""
        pending, seen, found = [atom], set[Atom](), list[Atom]()
        while pending:
            if isinstance(op := self.builder.operation(atom := pending.pop()), ir.Apply):
                pending += [each for each in dict.fromkeys(op.arguments) if each not in seen]
                seen.update(op.arguments)
            elif isinstance(atom, ir.Var):
                found.append(atom)
        return found

    def follows_an_index(self, length: Atom) -> bool:
        """Such a length, as that of a triangle's row, is often 0 at first."""
        operation = self.builder.operation
        return not all(each in self.inputs or operation(each) for each in self.sources(length))

    def is_positive(self, length: Atom) -> bool:
        """Tell whether a length is sure to be at least 1, as that of an input's long axis is."""
        terms = self.builder.ranges.polynomial(self.builder.as_bound(length)).terms
        rises = all(
            not it or (by > 0 and self.long_axes.issuperset(it)) for it, by in terms.items()
        )
        return rises and sum(factor << len(sizes) for sizes, factor in terms.items()) > 0

    def could_be_known(self, atom: Atom) -> bool:
        return all(each in self.inputs or each in self.counters for each in self.sources(atom))

    def freeze_sources(self, atom: Atom) -> None:
        for each in self.sources(atom):
            if each in self.freezable:
                self.store.choose(self.freezable[each])

    def truth(self, value: Object) -> Atom:
        if method := self.special_method(value, "__bool__") or self.special_method(
            value, "__len__"
        ):
            return self.truth(self.call(method, value))
        if isinstance(value, Box) and value.kind is DictView:
            value = self.store.read(value.cell).items()
        if isinstance(value, Box) and value.kind in (list, dict):
            value = self.store.read(value.cell)
            if isinstance(value, tuple) and any(isinstance(each, Partial) for each in value):
                flags = (each.present if is_optional(each) else ir.TRUE for each in value)
                return self.builder.fold("logical_or", flags)
        if isinstance(value, Rows) or (isinstance(value, Array) and value.lists):
            length = value.length if isinstance(value, Rows) else value.shape[0]
            return self.builder.apply("greater", length, ir.ZERO)
        if isinstance(value, Array):
            if any(size is not ir.ONE for size in value.shape):
                self.fail(
                    "an array is neither true nor false; use `np.where`, `.any()` or `.all()`"
                )
            value = Number(self.builder.index(self.elements(value), [ir.ZERO] * len(value.shape)))
        if isinstance(value, Number):
            return self.builder.decide(self.as_bool(value.atom))
        if isinstance(value, Lookalike):
            self.refuse_lookalike(value)
        return ir.constant(self.outside.computed(bool, value), BOOL)

    def as_bool(self, atom: Atom) -> Atom:
        if atom.dtype is BOOL:
            return atom
        return self.builder.map("not_equal", atom, self.builder.zeros(atom.shape, atom.dtype))
