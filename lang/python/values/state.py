"""The state that all of the reader shares, and the conversions between its values and the IR's."""

from __future__ import annotations

import enum
import re
import unicodedata
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import FunctionType, GeneratorType, MethodDescriptorType, WrapperDescriptorType
from typing import TYPE_CHECKING, Any, NoReturn, Protocol

import numpy as np

from chad.lang import ir, nested
from chad.lang.arrays import coercion, notation
from chad.lang.arrays.values import Context, Shape, Tensor
from chad.lang.compiled import Compiled
from chad.lang.errors import CompileError, Error, Location, Raises
from chad.lang.foreign import is_lookalike
from chad.lang.ir import BOOL, F64, I64, Atom, DType
from chad.lang.python.values import classes, doubts, libraries
from chad.lang.python.values.decisions import Decision, Decisions, Follow, OverBudgetError
from chad.lang.python.values.lookups import Lookup
from chad.lang.python.values.objects import (
    BOXES,
    UNBOUND,
    WRAPPED,
    Array,
    Box,
    Builtin,
    Cell,
    ComplexOperandError,
    Conditional,
    DeadEndError,
    Deferred,
    DictBox,
    DictViewBox,
    Instance,
    IteratorBox,
    LazyItems,
    ListBox,
    NoneGivenError,
    Number,
    Object,
    Poison,
    Rows,
    Symbolic,
    UnsupportedError,
    is_conditional_item,
    number,
    whole_axes,
)
from chad.lang.python.values.registry import SPECIAL_METHODS
from chad.lang.python.values.scopes import Closure
from chad.lang.python.values.store import Store
from chad.lang.subclasses import behaves_as

if TYPE_CHECKING:
    from chad.lang.python.capture.captures import Captures
    from chad.lang.python.host.host import Host

DTYPES = {each.numpy: each for each in DType if each is not ir.REAL}


def spelled(name: str) -> str:
    """Convert a Python name to one that .ad allows."""
    if not name.isascii():  # a Greek letter is written out
        name = re.sub(
            "[\u03b1-\u03c9]", lambda it: unicodedata.name(it[0]).split()[-1].lower(), name
        )
    plain = re.sub(r"\W", "_", name.encode("ascii", "replace").decode()).strip("_") or "value"
    return f"_{plain}" if plain[0].isdigit() else plain


_UNNAMED = ir.Name("value", subject="value")
_SHORTEST_WORD = 6


def variable_name(text: str, is_users: bool) -> ir.Name:
    """Return the name for a variable's values. A library's `x` or `found` would mislead."""
    if text == "_" or not (is_users or len(text) >= _SHORTEST_WORD):
        return _UNNAMED
    return ir.Name(spelled(text), written=is_users)


class Caller(Protocol):
    """Reads a call of any callable value, and returns its result."""

    def __call__(self, function: Object, /, *arguments: Object, **keywords: Object) -> Object: ...


class ReaderState:
    """All that one attempt to read a function keeps, and the conversions to and from the IR.

    Operations on values and the models of libraries take this as their first argument. They reach
    the reader itself only through `call`.
    """

    outside: Captures  # reads globals and closures
    host: Host  # runs code in CPython
    value_now: Callable[[Atom], Any]  # in this call, or None unless the inputs' sizes decide it

    def __init__(self, context: Context, decisions: Decisions, call: Caller) -> None:
        self.context, self.builder = context, context.builder
        self.decisions, self.call = decisions, call
        self.store = Store(self.builder, decisions)
        self.long_axes: set[Atom] = set()  # the sizes of the inputs, which are at least 2
        # The input integers and sizes that could be constants, with the decision for each.
        self.fixable: dict[Atom, Decision] = {}
        self.inputs: set[Atom] = set()  # the integer arguments and the sizes
        self.counters: set[Atom] = set()  # the indices of the loops that could be unrolled
        self.call_chain = 0  # a hash of the calls that led here, which tells their sites apart
        self.calls: list[tuple[Location, str]] = []  # of the functions that are being read
        self.handled: list[type] = []  # the exceptions that the `try`s around here can catch
        self.looking_ahead: list[Decision] = []  # see `containers.looked_ahead`
        self.refused_in_branch: CompileError | None = None  # the latest refusal that has left one
        self.outside_cells: set[Cell] = set()  # those of the arguments and the inputs
        self.throws_in = False  # the next generator is a `with`'s, and sees its body's exceptions
        self.sizes_in_doubt = 0  # counts the states of loops whose sizes only a check keeps fixed
        self.expressions_read = 0
        self.budget: tuple[int, Follow] | None = None  # see `branches._budget`
        self.viewed: list[tuple[Hashable, Cell]] = []  # see Note [Arrays with no axes]
        # The pieces that each concatenation was made of, by its axis and its result.
        self.concatenations: dict[tuple[int, Atom], Sequence[Atom]] = {}
        self.floats_raise = True  # `1 / 0.0` raises, as it does outside NumPy's functions
        self.tensor_class: type | None = None  # the class of an input whose methods are not NumPy's

    def count_expression(self) -> None:
        self.expressions_read += 1
        if self.budget and self.expressions_read > self.budget[0]:
            raise OverBudgetError(self.budget[1])

    def fail(self, message: str, raises: Raises = None) -> NoReturn:
        """Refuse the function at the present line."""
        raise CompileError(message, self.builder.location, raises)

    def dead_end(self, message: str, raises: Raises = None) -> NoReturn:
        """Report that Python raises here. Inside a branch, that becomes a check at run time."""
        raise DeadEndError(message, self.builder.location, raises)

    def wrong(self, wanted: str, value: Object) -> NoReturn:
        """Reject a value of the wrong kind. `wanted` says what is needed."""
        message = f"{wanted}, not {self.describe(value)}"
        if is_lookalike(value):
            self.fail(
                f"{self.describe(value)} has operations of its own, which differ from an array's;"
                " convert it with `np.asarray`, here or before the call"
            )
        if nested.is_complex(value) or getattr(self.type_of(value), "is_complex", False) is True:
            self.needs_real(wanted.partition(" needs")[0].partition(" must")[0])
        raise (NoneGivenError if value is None else CompileError)(
            message, self.builder.location, TypeError
        )

    def needs_real(self, what: str) -> NoReturn:
        problem = f"{what} cannot take complex numbers here; use `.real`, `.imag` or `abs`"
        raise ComplexOperandError(problem, self.builder.location, TypeError)

    @contextmanager
    def unsure_of_none(self) -> Iterator[None]:
        """Read an operation of NumPy's that may accept None, so no handler may take that error."""
        try:
            yield
        except NoneGivenError as error:
            raise UnsupportedError(error.message, error.location, TypeError) from None

    def member(self, kind: type, name: str) -> Object:
        """Return what a class holds under a name. A user's class is checked again at each call."""
        if not libraries.is_users(kind):
            return classes.member(kind, name)
        find = classes.code_member if self.host.keeps_order else classes.member
        return self.outside.guarded(name, Lookup(find, kind, name))

    def special_method(self, value: Object, name: str) -> Object:
        """Return a method such as `__add__` if the user's class has one, and else None."""
        kind = value.kind if isinstance(value, Box) else type(value)
        if kind in (int, float, Number, Array, tuple, list):
            return None
        if model := SPECIAL_METHODS.get((kind, name)):
            return model
        if not (isinstance(value, Instance) or libraries.has_readable_methods(kind)):
            return None
        found = self.member(kind, name)
        if isinstance(found, FunctionType):
            is_inherited = isinstance(value, tuple | enum.Enum) and not libraries.is_users(found)
            is_read = libraries.can_read(found) and not (
                classes.is_generated(found) or is_inherited
            )
            return found if is_read else None
        if isinstance(found, Compiled):  # it has been decorated with `chad.function`
            return found
        slot = found if isinstance(found, WrapperDescriptorType | MethodDescriptorType) else None
        if slot and isinstance(value, Instance) and slot.__objclass__ in (list, dict):
            return (
                None if name == "__getattribute__" else slot
            )  # see `library/python/subclasses.py`
        if not (found in (classes.MISSING, None) or (slot and slot.__name__ == name)):
            if not libraries.is_users(kind):
                return None
            self.fail(f"`{name}` of `{kind.__name__}` is no plain method; write it with `def`")
        return None

    def describe(self, value: Object) -> str:
        """Return the words for a value in an error message, such as "a 2-d array"."""
        if isinstance(value, Number):
            return {"f": "a float", "i": "an integer", "b": "a bool"}[value.atom.dtype.numpy.kind]
        if isinstance(value, Array):
            return "a list" if value.lists else f"a {len(value.shape)}-d array"
        if isinstance(value, Box | Deferred):
            return f"a {self.type_of(value).__name__}"
        if isinstance(value, Builtin | Closure) or callable(value):
            return "a function"
        if isinstance(value, Rows):
            return "an iterator"
        return "None" if value is None else f"a {type(value).__name__}"

    def type_of(self, value: Object) -> type:
        """Return the class that a value would have in Python."""
        if isinstance(value, Number):
            sample = value.atom.dtype.numpy.type(0)
            return type(sample.item() if value.weak else sample)
        if isinstance(value, Array):
            return list if value.lists else np.ndarray
        if isinstance(value, Box | Deferred):
            return value.kind if isinstance(value, Box) else str
        if isinstance(value, Builtin | Closure):
            return FunctionType
        return range if isinstance(value, Rows) else type(value)

    def same_size(self, a: Atom, b: Atom, problem: str) -> None:
        coercion.require_same_size(self.context, a, b, problem)

    def start_of(self, start: Atom, length: Atom) -> Atom:
        """Return where to write a slice. Python lets an empty one start out of bounds."""
        return self.builder.apply(
            "where", self.builder.apply("greater", length, ir.ZERO), start, ir.ZERO
        )

    # From the IR

    def new_array(self, atom: Atom, lists: int = 0, weak: bool = False) -> Array:
        cell = Cell(atom, self.builder.location, widens=0 < lists == len(atom.shape))
        return Array(cell, atom.shape, whole_axes(len(atom.shape)), lists, weak)

    def wrap(self, atom: Atom, weak: bool = False) -> Object:
        """Return the number, or a new array, that holds an atom."""
        return self.new_array(atom) if atom.shape else number(atom, weak)

    def value_of(self, found: Number) -> Object:
        """Return the number, or the new array, that `numeric` would turn into this."""
        return doubts.given(self, self.wrap(found.atom, found.weak), found.doubts)

    def new_box(self, kind: type, content: Object) -> Box:
        """Make a container of any class. See the subclasses of `Box` for their contents."""
        if kind is list:
            return self.new_list(content)
        return BOXES.get(kind, Instance)(kind, Cell(content, self.builder.location))

    def new_list(self, items: Object) -> ListBox:
        cell, last = Cell(items, self.builder.location), Poison()
        if isinstance(items, tuple) and items and not isinstance(items[-1], Conditional):
            last = items[-1]
        cell.last = Cell(last, (cell.key, "last"))
        return ListBox(list, cell)

    def new_dict(self, entries: Mapping[Any, Object]) -> DictBox:
        return DictBox(dict, Cell(entries, self.builder.location))

    def new_iterator(self, items: LazyItems) -> IteratorBox:
        return IteratorBox(GeneratorType, Cell(items, self.builder.location))

    def name(self, value: Object, cell: Cell) -> None:
        """Give a value the name of its variable or its memory, for the printed program."""
        name = cell.title
        if name is None and isinstance(cell.key, str) and cell.key.isidentifier():
            name = variable_name(cell.key, is_users=True)  # a parameter
        if name is _UNNAMED or name is None:
            return
        if type(value) is tuple:  # as `cho_factor` gives
            arrays = [each for each in value if isinstance(each, Array)]
            value = arrays[0] if len(arrays) == 1 else None
        held = value.cell.content if isinstance(value, Array) else getattr(value, "atom", value)
        if not isinstance(held, ir.Var):
            return
        if isinstance(value, Array):
            if {*map(self.builder.as_bound, value.shape), ir.ONE} != {
                *held.shape,
                ir.ONE,
            }:  # the name is of a part
                return
            if not (value.cell.title and value.cell.title.written):
                value.cell.title = name
        ir.adopt_name(held, name)

    # To the IR

    def dtype(self, array: Array) -> DType:
        return self.store.held(array.cell).dtype

    def elements(self, array: Array) -> Atom:
        """Return an array of the IR with the elements that a view has now."""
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
        """Convert a number, an array or nested lists to an atom, which may have a shape.

        `what` names the operation in the error for any other value.
        """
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
        if isinstance(inner := self.unwrapped(value), ListBox) and inner is not value:
            inner = self.call(list, value)  # as NumPy does, through its own `__iter__`
        if inner is not value:
            return self.numeric(inner, what)
        if isinstance(value := self.host.writes.resolved(value), ListBox):
            value = self.store.read(value.cell)
        elif isinstance(value, list | tuple) and self.is_live_container(value):
            value = self.host.items_of(value)
        elif (array := self._through_array_method(value)) is not None:
            return self.numeric(array, what)
        if isinstance(value, Rows):
            if value.array:
                return Number(self.elements(value.array))
            return Number(
                self.build([value.length], lambda at: self.numeric(value.item(*at), what).atom)
            )
        if isinstance(value, tuple | range):
            return Number(self.stack([self.numeric(each, what).atom for each in value]))
        self.wrong(f"{what} needs numbers", value)

    def unwrapped(self, value: Object) -> Object:
        """Return the plain float, list or dict inside an instance of a subclass, or the value."""
        if isinstance(value, Instance) and issubclass(value.kind, float | list | dict):
            found = self.host.writes.resolved(value)
            return self.store.entries(value)[WRAPPED] if found is value else found
        return value

    def is_live_container(self, value: Object) -> bool:
        """Tell whether a value is a real container, whose items the reader must look up."""
        if isinstance(value, tuple):
            return nested.parts_of(value) is None
        return not isinstance(value, Symbolic | str | range) and hasattr(type(value), "__iter__")

    def _through_array_method(self, value: Object) -> Object:
        """Return the array that an object's `__array__` gives, if it has no other meaning."""
        kind = self.type_of(value)
        if kind is np.ndarray or not hasattr(kind, "__array__") or not behaves_as(kind, np.ndarray):
            return None
        method = self.special_method(value, "__array__")
        return self.call(method, value) if method else None

    def build(self, shape: Sequence[Atom], element: Callable[[Shape], Atom]) -> Atom:
        """Emit an array of this shape, whose element at each position is `element(position)`."""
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
        if isinstance(value, np.integer):
            value = int(self.host.pinned(value))  # type: ignore[call-overload]
        elif method := self.special_method(value, "__index__"):
            value = self.call(method, value)
        found = self.scalar(value, what)
        if found.atom.dtype.is_float or (found.atom.dtype is BOOL and not found.weak):
            self.fail(
                f"{what} must be an integer, not {self.describe(found)}; use `int(x)` or `//`",
                TypeError,
            )
        return self.builder.cast(found.atom, I64)

    def known(self, value: Object, what: str) -> int:
        """Return an integer that must be known while compiling.

        If it depends on an integer argument or a size, the function is read again with that fixed.
        """
        atom = self.integer(value, what)
        if isinstance(atom, ir.Const):
            return int(atom.value)
        self.fix_sources(atom)
        if (found := self.host.decided(atom)) is not None:
            return int(found)
        self.fail(f"{what} must be known while compiling; write it as a constant")

    def sources(self, atom: Atom) -> list[Atom]:
        """Return the variables from which scalar arithmetic computes this atom."""
        pending, seen, found = [atom], set[Atom](), list[Atom]()
        while pending:
            if isinstance(op := self.builder.operation(atom := pending.pop()), ir.Apply):
                pending += [each for each in dict.fromkeys(op.arguments) if each not in seen]
                seen.update(op.arguments)
            elif isinstance(atom, ir.Var):
                found.append(atom)
        return found

    def holds_for_sizes(self, check: ir.Assert) -> bool:
        """Tell whether a check compares only sizes, and holds now. Others get a new reading."""
        is_of_sizes = self.long_axes.issuperset(self.sources(check.condition))
        return is_of_sizes and bool(self.value_now(check.condition))

    def follows_an_index(self, length: Atom) -> bool:
        """Tell whether a length depends on a loop's index. If so, it is often 0 at first."""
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
        """Tell whether fixing the inputs and unrolling the loops would make an atom constant."""
        return all(each in self.inputs or each in self.counters for each in self.sources(atom))

    def fix_sources(self, atom: Atom) -> None:
        """Start again with an input fixed, if this atom depends on one that can be."""
        for each in self.sources(atom):
            if each in self.fixable:
                self.decisions.take(self.fixable[each])

    def truth(self, value: Object) -> Atom:
        """Return `bool(value)` as an atom."""
        if method := self.special_method(value, "__bool__") or self.special_method(
            value, "__len__"
        ):
            return self.truth(self.call(method, value))
        if isinstance(value := self.unwrapped(value), DictViewBox):
            value = self.store.lazy_items(value).items()
        if isinstance(value, DictBox):
            return ir.constant(bool(self.store.entries(value)), BOOL)
        if isinstance(value, ListBox):
            value = self.store.read(value.cell)
            if isinstance(value, tuple) and any(isinstance(each, Conditional) for each in value):
                flags = (
                    each.present if is_conditional_item(each) else ir.TRUE
                    for each in value
                    if each is not UNBOUND
                )
                return self.builder.fold("logical_or", flags)
        if isinstance(value, Rows) or (isinstance(value, Array) and value.lists):
            length = value.length if isinstance(value, Rows) else value.shape[0]
            return self.builder.apply("greater", length, ir.ZERO)
        if isinstance(value, Array):
            if any(size is not ir.ONE for size in value.shape):
                problem = "an array is neither true nor false; use `np.where`, `.any()` or `.all()`"
                if not self.long_axes.isdisjoint(value.shape):
                    self.dead_end(problem, ValueError)
                count = self.builder.count(value.shape)
                is_one = self.builder.apply("equal", count, ir.ONE)
                self.builder.require(is_one, problem, raises=ValueError)
            value = Number(self.builder.index(self.elements(value), [ir.ZERO] * len(value.shape)))
        if isinstance(value, Number):
            return self.builder.decide(self.as_bool(value.atom))
        if type(value) is tuple:
            return ir.constant(bool(value), BOOL)
        if isinstance(value, Deferred):
            value = self.host.forced(value)
        try:
            found = self.outside.computed(bool, value)
        except (TypeError, ValueError) as error:
            if isinstance(error, Error):
                raise
            self.dead_end(str(error), type(error))
        # An answer that has been seen to change is an input.
        return self.truth(found) if isinstance(found, Number) else ir.constant(found, BOOL)

    def is_true(self, value: Object) -> bool:
        """Return `bool(value)`, which must be known while compiling."""
        return bool(self.known(Number(self.truth(value), True), "this condition"))

    def as_bool(self, atom: Atom) -> Atom:
        if atom.dtype is BOOL:
            return atom
        return self.builder.map("not_equal", atom, self.builder.zeros(atom.shape, atom.dtype))
