"""Turn the reader's values into expressions that give the real objects, for a step to take."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import CellType, CodeType, FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np

from chad.lang import ir, nested
from chad.lang.ir import Atom
from chad.lang.python.capture.source import FunctionNode
from chad.lang.python.host.steps import Applied, Expression, Role, applied, evaluated
from chad.lang.python.values import (
    complexes,
    doubts,
    instance_attributes,
    lists,
    lookalikes,
    lookups,
    result_types,
)
from chad.lang.python.values.classes import MISSING, wrapped_base
from chad.lang.python.values.objects import (
    UNBOUND,
    WRAPPED,
    Array,
    Box,
    Builtin,
    Cell,
    Conditional,
    Deferred,
    DictBox,
    DictViewBox,
    Instance,
    ListBox,
    Number,
    Object,
    Poison,
    Rows,
    Symbolic,
    whole_axes,
)
from chad.lang.python.values.scopes import Closure
from chad.lang.python.values.store import Redirected, Summing

if TYPE_CHECKING:
    from chad.lang.python.host.host import Host


class UnavailableError(Exception):
    """CPython cannot be given this value."""


class Export:
    """Makes the expressions for the operands of one step, once their stage has been added.

    If the step may change its operands, they `escape`: from then on an array is kept in step with
    the real one, and a container is replaced by the real one.
    """

    def __init__(self, host: Host, escapes: bool = False) -> None:
        self.host, self.state, self.store, self.escapes = (
            host,
            host.state,
            host.state.store,
            escapes,
        )
        self.objects: list[Any] = []  # the live objects among the operands
        self.lent: list[tuple[Array, Expression]] = []  # the arrays, unless they have escaped
        self.without_axes: list[Number] = []  # see Note [Arrays with no axes]
        self._open: set[object] = set()

    def of_atom(self, atom: Atom) -> Expression:
        return self.host.stages.expression(atom)

    def of_live(self, value: Any) -> Expression:
        self.objects.append(value)
        source = self.host.imports.source_of(value)
        return value if source is None else source

    def call(
        self, function: Object, arguments: Sequence[Object], keywords: Mapping[str, Object]
    ) -> Applied:
        first, *operands = map(self.expression, (function, *arguments))
        named = tuple((name, self.expression(each)) for name, each in keywords.items())
        return Applied(first, tuple(operands), named)

    def expression(self, value: Object) -> Expression:
        value = self.host.writes.resolved(value)
        if isinstance(value, Symbolic):
            return self._symbolic(value)
        if isinstance(value, tuple) and self.host.imports.source_of(value) is None:
            items = [*map(self.expression, value)]
            if all(a is b for a, b in zip(items, value, strict=True)):
                return value
            return applied(tuple_of, type(value), *items)
        if isinstance(value, slice):
            return applied(slice, *map(self.expression, (value.start, value.stop, value.step)))
        return self.of_live(value)

    def _symbolic(self, value: Symbolic) -> Expression:
        match value:
            case Number():
                return self._number(value)
            case Array() if not value.lists:
                return self._array(value)
            case Array() if not self.escapes:
                return self._rows(value)
            case Deferred():
                return self.call(value.function, value.operands, dict(value.keywords))
            case Builtin(stands_for=Deferred() as real):
                return self._symbolic(real)
            case Rows(array=None):
                return applied(_range, self.of_atom(self.state.numeric(value).atom))
            case Conditional():
                sides = (self.expression(value.value), MISSING if value.unbound else None)
                return applied(_chosen, self.of_atom(value.present), *sides)
            case DictViewBox():
                items = self.store.lazy_items(value).items()
                assert isinstance(items, tuple)
                return applied(list_of, *map(self.expression, items))
            case Instance() if complexes.is_pair(value):
                return self._complex(*complexes.parts(self.state, value))
            case Instance() if lookalikes.is_stand_in(value):
                if hasattr(value.kind, "_real"):
                    return self.expression(lookalikes.call_method(self.state, value, "_real"))
            case ListBox() | DictBox() | Instance() | Closure() if value not in self._open:
                self._open.add(value)
                made = self._closure(value) if isinstance(value, Closure) else self._box(value)
                self._open.remove(value)
                return self.kept(value, made)
        raise UnavailableError

    def kept(self, value: Box | Closure, made: Applied) -> Expression:
        """Return the expression for a container or a function, which the step may keep."""
        if not self.escapes:
            return made
        return self.of_live(self.host.writes.escape(value, made))

    def _complex(self, real: Object, imag: Object) -> Expression:
        """Join the parts in new memory, which a step may therefore not change."""
        if not isinstance(real, Array) or not isinstance(imag, Array):
            return applied(nested.complex_of, self.expression(real), self.expression(imag))
        for each in (real, imag):
            self._content(each.cell)
        parts = (self.of_atom(self.state.elements(each)) for each in (real, imag))
        return self.lend([real, imag], applied(nested.complex_of, *parts))

    def lend(self, arrays: Sequence[Array], made: Applied) -> Expression:
        """Make an array in a step of its own, so that a change to it or a view of it will show."""
        slot = self.host.take(made, Role.COPY if self.escapes else Role.PURE, "a complex array")[1]
        self.lent += [(each, slot) for each in arrays]
        return slot

    def _number(self, value: Number) -> Expression:
        self.settle_type(value)
        numpy_type = value.atom.dtype.numpy.type
        kind = type(numpy_type(0).item()) if value.weak else numpy_type
        found = applied(kind, self.of_atom(value.atom))
        self.without_axes += [value] * bool(value.origins)
        return applied(np.array, found) if value.origins else found

    def settle_type(self, value: Object) -> None:
        if self.escapes:
            result_types.need_array(self.state, value)
        doubts.rule_out(self.state, doubts.of(value))

    def _content(self, cell: Cell) -> Object:
        content = self.store.peek(cell)
        if isinstance(content, Summing | Redirected) or any(
            cell in each.appending for each in self.store.loops
        ):
            raise UnavailableError
        if isinstance(content, Poison) and not content.decision:
            raise UnavailableError
        return self.store.read(cell)

    def _array(self, array: Array) -> Expression:
        content, writes = self._content(array.cell), self.host.writes
        assert isinstance(content, ir.Var | ir.Const)
        self.settle_type(array)
        if not (self.escapes or writes.is_in_step(array.cell)):
            found = applied(np.asarray, self.of_atom(self.state.elements(array)))
            self.lent.append((array, found))
            return found
        whole = self.whole_array(array.cell, content)
        if array.axes == whole_axes(len(content.shape)) and array.shape == content.shape:
            return whole
        ends = [self.of_atom(atom) for each in array.axes for atom in (each.start, each.step)]
        owners = tuple(each.own for each in array.axes)
        return applied(_view, whole, owners, *ends, *map(self.of_atom, array.shape))

    def whole_array(self, cell: Cell, content: Atom) -> Expression:
        backing = self.host.writes.backed(cell, content)
        self.objects.append(backing.sample)
        return backing.real

    def _rows(self, array: Array) -> Expression:
        self._content(array.cell)
        return applied(
            nested.as_lists, self.of_atom(self.state.elements(array)), array.lists, array.weak
        )

    def _box(self, box: Box) -> Applied:
        content = self._content(box.cell)
        if self.escapes and box.cell.locked:
            raise UnavailableError
        if isinstance(content, dict):
            keys = self.expression(tuple(content))
            values = map(self.expression, content.values())
            return applied(container_of, box.subclass or box.kind, keys, *values)
        assert isinstance(box, ListBox)
        if isinstance(items := lists.items(self.state, box), tuple):
            return applied(list_of, *map(self.expression, items))
        if items.array is None:
            raise UnavailableError
        found: Applied = self._rows(items.array)
        return found

    def _closure(self, closure: Closure) -> Applied:
        """Make a real function, which closes over the present values of the variables it uses."""
        node, frame, home = closure.node, closure.parent, closure.home
        if frame is None or frame.is_model or _assigns_outside(node):
            raise UnavailableError
        code, cells = closure.code(), []
        for name in code.co_freevars:
            if (cell := frame.find(name)) is None:
                cells.append(applied(lookups.cell_of, self.of_live(home), name))
            else:
                cells.append(self.variable(cell, closure))
        defaults = tuple((name, self.expression(each)) for name, each in closure.defaults.items())
        self.objects.append(_without_variables(code, home))
        made = Applied(function_of, (_without_variables(code, home), *cells), defaults)
        assigned = instance_attributes.of_function(self.state, closure).items()
        named = tuple((name, self.expression(each)) for name, each in assigned)
        return Applied(_with_attributes, (made,), named) if named else made

    def variable(self, cell: Cell, reader: Closure) -> Expression:
        """Return the expression for a cell of a real closure."""
        content = self._content(cell)
        if content is reader:
            return None
        return applied(CellType, *([] if content is UNBOUND else [self.expression(content)]))


@dataclass
class Contents:
    """What some values are made of: the atoms that a stage must give, and the live objects."""

    atoms: list[Atom] = field(default_factory=list)
    objects: list[Any] = field(default_factory=list)
    has_code: bool = False  # there is a function or an instance that the reader has made
    _sample: Callable[[Object], Any] = lambda value: value

    @staticmethod
    def of(
        host: Host, values: Sequence[Object], whole: bool = False, is_lenient: bool = False
    ) -> Contents:
        """`whole` counts all of an array that a view is of. `is_lenient` skips what it must."""
        survey = _Survey(host, whole, is_lenient)
        for each in values:
            survey.expression(each)
        return Contents(survey.atoms, survey.objects, survey.has_code, survey.sample)

    def sample_of(self, function: Object) -> Any:
        """Return a live function that has the same effects as this one."""
        return self._sample(function)


class _Survey(Export):
    """An export that only lists what it would need."""

    def __init__(self, host: Host, whole: bool, is_lenient: bool) -> None:
        super().__init__(host, escapes=whole)
        self.atoms: list[Atom] = []
        self.has_code, self._is_lenient = False, is_lenient

    def of_atom(self, atom: Atom) -> Expression:
        self.atoms.append(atom)
        return atom

    def _symbolic(self, value: Symbolic) -> Expression:
        try:
            return super()._symbolic(value)
        except UnavailableError:
            if not self._is_lenient:
                raise
            if isinstance(value, Instance) and lookalikes.is_stand_in(value):
                self._box(value)  # which lists its parts
            return None

    def kept(self, value: Box | Closure, made: Applied) -> Expression:
        self.has_code |= isinstance(value, Closure | Instance)
        return made

    def lend(self, arrays: Sequence[Array], made: Applied) -> Expression:
        return made

    def settle_type(self, value: Object) -> None:
        pass

    def whole_array(self, cell: Cell, content: Atom) -> Expression:
        if backing := self.host.writes.backings.get(cell):
            self.objects.append(backing.sample)
        return self.of_atom(content)

    def sample(self, function: Object) -> Any:
        real = function.stands_for if isinstance(function, Builtin) else None
        if isinstance(real, Deferred) and real.function is getattr:
            owner, name = real.operands
            is_live = not isinstance(owner, Symbolic)
            return getattr(owner if is_live else self.state.type_of(owner), str(name), None)
        return function


def sample_of(host: Host, expression: Expression) -> Any:
    """Return what an expression with no effects gives in this call."""
    return evaluated(expression, host.run.value_of)


# What the expressions call


def tuple_of(kind: type, *items: Any) -> Any:
    return items if kind is tuple else nested.tuple_like(kind, items)


def list_of(*items: Any) -> list[Any]:
    return list(items)


def container_of(kind: type, keys: Sequence[Any], *items: Any) -> Any:
    base: Any = wrapped_base(kind)
    if not (base and WRAPPED in keys):
        return nested.container(kind, keys, items)
    fields = dict(zip(keys, items, strict=True))
    made = base.__new__(kind, inner := fields.pop(WRAPPED))
    if base is not float:
        base.__init__(made, inner)
    for name, item in fields.items():
        object.__setattr__(made, name, item)
    return made


def _range(items: Any) -> range:
    step = int(items[1] - items[0]) if len(items) > 1 else 1
    return range(int(items[0]), int(items[-1]) + step, step) if len(items) else range(0)


def _chosen(present: Any, value: Any, absent: Any) -> Any:
    return value if present else absent


def _view(whole: Any, owners: Sequence[int | None], *numbers: Any) -> Any:
    """Return a view. `numbers` has a start and a step for each axis of `whole`, then the shape."""
    count = 2 * len(owners)
    starts, steps, shape = numbers[:count:2], numbers[1:count:2], np.maximum(numbers[count:], 0)
    strides = [0] * len(shape)
    for own, step, stride in zip(owners, steps, whole.strides, strict=True):
        if own is not None:
            strides[own] += step * stride
    corner = whole[tuple(slice(each, None) for each in starts)] if shape.all() else whole
    return np.lib.stride_tricks.as_strided(corner, tuple(shape), strides)


def _assigns_outside(node: FunctionNode) -> bool:
    return any(isinstance(each, ast.Nonlocal) for each in ast.walk(node))


@functools.lru_cache(256)
def _without_variables(code: CodeType, home: FunctionType) -> FunctionType:
    """Return a function that shows which globals a nested function can reach."""
    return FunctionType(code, home.__globals__, closure=tuple(CellType() for _ in code.co_freevars))


def _with_attributes(function: FunctionType, /, **assigned: Any) -> FunctionType:
    vars(function).update(assigned)
    return function


def function_of(model: FunctionType, /, *cells: CellType | None, **defaults: Any) -> FunctionType:
    """Make a function. A cell of None is the one through which it calls itself."""
    code, space = model.__code__, model.__globals__
    own, positional = CellType(), code.co_varnames[: code.co_argcount]
    closure = tuple(own if each is None else each for each in cells)
    given = tuple(defaults.pop(each) for each in positional if each in defaults)
    made = own.cell_contents = FunctionType(code, space, None, given, closure)
    made.__kwdefaults__ = defaults
    return made
