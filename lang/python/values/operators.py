"""Python's operators on every kind of value."""

from __future__ import annotations

import ast
import contextlib
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from chad.lang import ir, limits
from chad.lang.arrays import notation
from chad.lang.arrays.values import Tensor, atoms
from chad.lang.ir import BOOL
from chad.lang.python.values import (
    classes,
    complexes,
    containers,
    doubts,
    lists,
    lookalikes,
    numbers,
    python_numbers,
)
from chad.lang.python.values.lookups import Lookup
from chad.lang.python.values.objects import (
    Array,
    Box,
    Cell,
    Deferred,
    DictBox,
    Instance,
    LazyItems,
    ListBox,
    Number,
    Object,
    Rows,
    Symbolic,
    number,
)
from chad.lang.python.values.state import DTYPES, ReaderState
from chad.lang.python.values.store import Summing, WrongModeError

_BINARY: dict[type, tuple[Callable[..., Object], str]] = {
    ast.Add: (operator.add, "add"),
    ast.Sub: (operator.sub, "subtract"),
    ast.Mult: (operator.mul, "multiply"),
    ast.Div: (operator.truediv, "divide"),
    ast.FloorDiv: (operator.floordiv, "floor_divide"),
    ast.Mod: (operator.mod, "remainder"),
    ast.Pow: (operator.pow, "power"),
    ast.MatMult: (operator.matmul, "@"),
    ast.BitAnd: (operator.and_, "logical_and"),
    ast.BitOr: (operator.or_, "logical_or"),
    ast.BitXor: (operator.xor, "not_equal"),
    ast.LShift: (operator.lshift, "<<"),
    ast.RShift: (operator.rshift, ">>"),
    ast.Lt: (operator.lt, "less"),
    ast.LtE: (operator.le, "less_equal"),
    ast.Gt: (operator.gt, "greater"),
    ast.GtE: (operator.ge, "greater_equal"),
    ast.Eq: (operator.eq, "equal"),
    ast.NotEq: (operator.ne, "not_equal"),
}
_BITWISE = (ast.BitAnd, ast.BitOr, ast.BitXor, ast.LShift, ast.RShift)
_MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}
_UNARY = {ast.USub: "__neg__", ast.UAdd: "__pos__", ast.Invert: "__invert__"}
_LARGEST_POWER = 1 << 12


def is_known(value: Object) -> bool:
    """Tell whether a value is known while compiling, so that CPython can compute with it."""
    if isinstance(value, tuple):
        return all(map(is_known, value))
    return not isinstance(value, Number | Array | Box | Rows | Deferred)


def _is_sequence(value: Object) -> bool:
    return isinstance(value, tuple) or lists.is_list(value)


def _is_numpy(value: Object) -> bool:
    return isinstance(value, Array) and not value.lists


def method_name(op: ast.AST, prefix: str = "") -> str:
    """Return the name of an operator's method, such as `__add__`.

    The prefix is "i" for the version in place, and "r" for swapped operands.
    """
    word = _BINARY[type(op)][0].__name__.strip("_")
    return f"__{_MIRRORED[word]}__" if prefix and word in _MIRRORED else f"__{prefix}{word}__"


def _in_turn(
    state: ReaderState, op: ast.AST, a: Object, b: Object
) -> list[tuple[Object, Object, str]]:
    """List the operands in the order in which Python asks them: a subclass comes first."""
    turns, (left, right) = [(a, b, ""), (b, a, "r")], map(state.type_of, (a, b))
    if lookalikes.is_stand_in(a) and lookalikes.is_stand_in(b):
        return turns[::-1] if right.priority > left.priority else turns  # type: ignore[attr-defined]
    compares, reflected = isinstance(op, ast.cmpop), method_name(op, "r")
    if left is right:
        return turns if compares else turns[:1]
    overrides = issubclass(right, left) and (
        compares or classes.member(right, reflected) is not classes.member(left, reflected)
    )
    return turns[::-1] if overrides else turns


def binary(state: ReaderState, op: ast.AST, a: Object, b: Object, summed: bool = False) -> Object:
    """Return `a op b`. `summed` says that the result is a term of a sum."""
    return state.host.or_else(lambda: _binary(state, op, a, b, summed), _BINARY[type(op)][0], a, b)


def is_live(value: Object) -> bool:
    """Tell whether a value is a real object with which only CPython can compute."""
    if isinstance(value, Symbolic | tuple | str | int | float | None):
        return False
    return not (isinstance(value, np.generic) and value.dtype in DTYPES)


def _defers(kind: type) -> bool:
    """Tell whether an array on the left of an operator lets an object of this class apply it."""
    if issubclass(kind, lookalikes.StandIn) or hasattr(kind, "__array_ufunc__"):
        return True
    return hasattr(kind, "__array_priority__")


def _on_text(state: ReaderState, function: Object, a: Object, b: Object) -> Object:
    """Apply `+` or `%` to text. That is put off, unless all of it is known while compiling."""
    if classes.is_constant((a, b)) and not state.host.holds((a, b)):
        try:
            return state.outside.computed(function, a, b)  # type: ignore[arg-type]
        except (TypeError, ValueError) as error:
            state.dead_end(str(error), type(error))
    return deferred(state, function, (a, b))


def deferred(state: ReaderState, function: Object, operands: Sequence[Object]) -> Deferred:
    """Return a text that will be made of the operands as they are now."""
    return Deferred(function, tuple(_as_it_is_now(state, each, {}) for each in operands))


def _as_it_is_now(state: ReaderState, value: Object, copies: dict[Cell, Box]) -> Object:
    """Return a copy that later writes do not change. Its containers count as not read yet."""
    if type(value) is tuple:
        return tuple(_as_it_is_now(state, each, copies) for each in value)
    if isinstance(value, Array) and not value.lists:
        return state.wrap(state.elements(value))
    if not isinstance(value := state.host.writes.resolved(value), ListBox | DictBox | Instance):
        return value
    cell, content = value.cell, value.cell.content
    if state.store.loops or not isinstance(content, tuple | dict):  # a loop holds it in its own way
        return value
    if cell not in copies:
        copy = (copies.setdefault(cell, replace(value, cell=Cell(None, cell.key)))).cell
        if isinstance(content, dict):
            copy.content = {key: _as_it_is_now(state, it, copies) for key, it in content.items()}
        else:
            copy.content = _as_it_is_now(state, content, copies)
    return copies[cell]


def _with_live(state: ReaderState, op: ast.AST, a: Object, b: Object, summed: bool) -> Object:
    function = _BINARY[type(op)][0]
    if classes.is_constant((a, b)) and not state.host.holds((a, b)):
        with contextlib.suppress(ArithmeticError, TypeError, ValueError), np.errstate(all="ignore"):
            return state.outside.computed(function, a, b)
    if list in (type(a), type(b)) and not is_known((a, b)):
        a, b = (
            state.new_list(containers.iterated(state, it)) if type(it) is list else it
            for it in (a, b)
        )
        return binary(state, op, a, b, summed)
    return lookalikes.applied(state, function, (a, b), lambda x, y: binary(state, op, x, y, summed))


def _binary(state: ReaderState, op: ast.AST, a: Object, b: Object, summed: bool) -> Object:
    function, name = _BINARY[type(op)]
    if state.type_of(a) is str and (
        name == "remainder" or (name, state.type_of(b)) == ("add", str)
    ):
        return _on_text(state, function, a, b)
    a, b = state.host.forced(a), state.host.forced(b)
    if complexes.is_complex(a) or complexes.is_complex(b):
        if isinstance(a, Symbolic) or isinstance(b, Symbolic):
            a, b = complexes.converted(state, a), complexes.converted(state, b)
    if lookalikes.is_stand_in(a) or lookalikes.is_stand_in(b):
        a, b = lookalikes.converted(state, a), lookalikes.converted(state, b)
    for own, other, prefix in _in_turn(state, op, a, b):
        if method := state.special_method(own, method_name(op, prefix)):
            if prefix and lookalikes.is_live_array(other):  # whose own method comes first
                break
            if prefix and _is_numpy(other) and not _defers(state.type_of(own)):
                state.fail("NumPy would make an array of objects here; swap the operands")
            if (found := state.call(method, own, other)) is not NotImplemented:
                return found
    if isinstance(op, ast.Eq) and any(each is None or isinstance(each, str) for each in (a, b)):
        if isinstance(a, Box) or isinstance(b, Box):  # whose `__eq__` has declined
            return False
    if isinstance(op, ast.NotEq) and any(state.special_method(each, "__eq__") for each in (a, b)):
        return number(
            state.builder.apply("logical_not", state.truth(binary(state, ast.Eq(), a, b)))
        )
    if isinstance(op, ast.BitOr) and isinstance(a, DictBox) and isinstance(b, DictBox):
        return state.new_dict({**state.store.entries(a), **state.store.entries(b)})
    if is_live(a) or is_live(b):
        return _with_live(state, op, a, b, summed)
    if isinstance(op, ast.Eq | ast.NotEq) and (isinstance(a, Instance) or isinstance(b, Instance)):
        if all(
            state.member(state.type_of(it), "__eq__") is object.__eq__
            for it in (a, b)
            if isinstance(it, Instance)
        ):
            if not (_is_numpy(a) or _is_numpy(b)):
                return _is_same_object(state, a, b) == isinstance(op, ast.Eq)
    sequences = [each for each in (a, b) if _is_sequence(each)]
    if sequences and not (_is_numpy(a) or _is_numpy(b)):
        return _on_sequences(state, name, a, b)
    if (
        is_known(a)
        and is_known(b)
        and not (name == "power" and isinstance(b, int) and b > _LARGEST_POWER)
    ):
        with contextlib.suppress(ArithmeticError, TypeError, ValueError), np.errstate(all="ignore"):
            return state.outside.computed(function, a, b)
    operands = [state.numeric(each, "this operator") for each in (a, b)]
    if name == "@":
        return matmul(state, *operands)
    if isinstance(op, _BITWISE) and (found := _by_arithmetic(state, op, a, b)) is not None:
        return found
    if isinstance(op, _BITWISE) and (
        name in ("<<", ">>") or any(each.atom.dtype is not BOOL for each in operands)
    ):
        state.fail("operators on the bits of integers are not supported; use `*`, `//` and `%`")
    name = (
        "product"
        if summed and name == "multiply" and any(each.atom.dtype.is_float for each in operands)
        else name
    )
    return state.value_of(numbers.computed(state, name, operands, python=True))


def _by_arithmetic(state: ReaderState, op: ast.AST, a: Object, b: Object) -> Object:
    """Compute a shift or a mask of the low bits. Return None for other operations on bits."""
    left, right = state.numeric(a), state.numeric(b)
    if not (left.atom.dtype.is_integer and right.atom.dtype.is_integer):
        return None
    if isinstance(op, ast.LShift | ast.RShift) and right.weak:
        counts = state.builder.apply("less_equal", ir.ZERO, right.atom)
        state.builder.require(counts, "the count of a shift is negative", raises=ValueError)
        by = ast.Mult() if isinstance(op, ast.LShift) else ast.FloorDiv()
        return binary(state, by, a, binary(state, ast.Pow(), 2, b))
    if isinstance(op, ast.BitAnd) and type(b) is int and b >= 0 and not b & (b + 1):
        return binary(state, ast.Mod(), a, b + 1)
    return None


def matmul(state: ReaderState, a: Number, b: Number) -> Object:
    dtype, _ = numbers.promoted([a, b])
    pair = (Tensor(state.builder.cast(each.atom, dtype)) for each in (a, b))
    found = atoms(notation.matmul(state.context, *pair))[0]
    return state.value_of(Number(found, doubts=doubts.inherited([a, b])))


def _on_sequences(state: ReaderState, name: str, a: Object, b: Object) -> Object:
    both = _is_sequence(a) and _is_sequence(b) and isinstance(a, tuple) == isinstance(b, tuple)
    if name == "add" and both:
        content = lists.joined(state, *(containers.iterated(state, each) for each in (a, b)))
    elif name == "multiply" and not (_is_sequence(a) and _is_sequence(b)):
        a, b = (a, b) if _is_sequence(a) else (b, a)
        if isinstance(a, tuple):
            times = state.known(b, "the number of times to repeat a tuple")
            limits.check_parts(len(a) * times, 1, state.builder.location)
            return a * times
        if state.scalar(b, "`*`").atom.dtype.is_float:
            state.fail("a list cannot be multiplied by a float; make it an `np.array` first")
        content = lists.repeated(state, containers.iterated(state, a), state.integer(b, "a count"))
    elif (
        name in ("equal", "not_equal") and not both and not lists.is_number(a) + lists.is_number(b)
    ) or (
        name in ("equal", "not_equal")
        and all(type(it) in (int, float) or _is_sequence(it) for it in (a, b))
        and not both
    ):
        return name == "not_equal"
    elif name in ("equal", "not_equal") and both:
        a, b = (
            containers.unrolled(state, containers.iterated(state, it), "a length") for it in (a, b)
        )
        pairs = zip(a, b, strict=False) if len(a) == len(b) else [(0, 1)]
        tests = [matches(state, *pair) for pair in pairs]
        same = state.builder.fold("logical_and", [ir.TRUE, *tests])
        return number(same if name == "equal" else state.builder.apply("logical_not", same))
    else:
        state.fail("lists and tuples have no arithmetic; make them arrays with `np.array`")
    if isinstance(content, tuple):
        limits.check_parts(len(content), 1, state.builder.location)
    return content if isinstance(a, tuple) else state.new_list(content)


def unary(state: ReaderState, op: ast.unaryop, value: Object) -> Object:
    function = getattr(operator, _UNARY[type(op)])
    return state.host.or_else(lambda: _unary(state, op, value), function, value)


def _unary(state: ReaderState, op: ast.unaryop, value: Object) -> Object:
    if method := state.special_method(value, _UNARY[type(op)]):
        return state.call(method, value)
    if isinstance(value, int | float):
        if isinstance(op, ast.Invert):
            return ~state.known(value, "`~`")
        return -value if isinstance(op, ast.USub) else +value
    if _is_sequence(value):
        state.fail("lists and tuples have no arithmetic; make them arrays with `np.array`")
    found = state.numeric(value, "this operator")
    if isinstance(op, ast.Invert):
        if found.atom.dtype is not BOOL or found.weak:
            state.fail("`~` is supported on NumPy's bools only; use `not`")
        return state.wrap(state.builder.map("logical_not", found.atom))
    if isinstance(op, ast.UAdd) and found.atom.dtype is BOOL:
        if not found.weak:
            state.dead_end("NumPy has no `+` for a bool; convert it with `.astype(int)`", TypeError)
        found = Number(state.builder.cast(found.atom, ir.I64), True)
    if isinstance(op, ast.USub):
        found = numbers.computed(state, "negative", [found], python=True)
    return state.value_of(found)


def _equals_constant(state: ReaderState, a: Object, b: Object) -> bool:
    """Compare two values, of which one is None or a string."""
    a, b = state.host.forced(a), state.host.forced(b)
    return is_known(a) and is_known(b) and state.is_true(state.outside.computed(operator.eq, a, b))


def _is_same_object(state: ReaderState, a: Object, b: Object) -> Object:
    """Return `a is b`."""
    if a is b and not state.host.holds(a):
        return True
    if any(it is None or it is ... or type(it) is object for it in (a, b)):
        return a is b
    if is_known(a) and is_known(b):
        return (
            state.outside.read("is", Lookup(operator.is_, a, b))
            if state.host.holds((a, b))
            else a is b
        )
    if isinstance(a, Number) and isinstance(b, bool) and a.weak and a.atom.dtype is BOOL:
        return binary(state, ast.Eq(), a, b)
    if state.type_of(a) is not state.type_of(b) or is_live(a) or is_live(b):
        return False
    if isinstance(a, Array | Box) and isinstance(b, Array | Box):
        are_apart = not ({a.cell, *a.cell.links} & {b.cell, *b.cell.links})
        if are_apart and not {a.cell, b.cell} <= state.outside_cells:
            return False
        if isinstance(a, Box) and a.cell is b.cell:
            return True
        if are_apart and isinstance(a, Array) and state.host.can_run([a, b]):
            return state.host.call(operator.is_, (a, b), {})
    state.fail("whether these are one object is not known while compiling; use `==`")


def matches(state: ReaderState, item: Object, wanted: Object) -> ir.Atom:
    """Emit the test by which `in` and `list.index` find an item."""
    if lists.is_number(item) and lists.is_number(wanted):
        _refuse_two_nans(state, state.numeric(item), state.numeric(wanted))
    if item is wanted and not lists.is_number(item):
        return ir.TRUE
    return state.truth(compare(state, ast.Eq(), item, wanted))


def _refuse_two_nans(state: ReaderState, items: Number, wanted: Number) -> None:
    """Python finds a NaN in a list only if it is the very same object, which we cannot tell."""
    if items.atom.dtype.is_float and wanted.atom.dtype.is_float:
        builder = state.builder
        among = builder.map("isnan", items.atom)
        among = lists.builtin(state, "any", among) if among.shape else among
        both = builder.apply("logical_and", among, builder.apply("isnan", wanted.atom))
        problem = "whether Python finds a NaN in a list depends on its identity; use `math.isnan`"
        builder.require(builder.apply("logical_not", both), problem)


def compare(state: ReaderState, op: ast.cmpop, a: Object, b: Object) -> Object:
    """Return `a op b` for a comparison, `is` or `in`."""
    if isinstance(op, ast.Is | ast.IsNot):
        same = state.truth(_is_same_object(state, a, b))
        return number(same if isinstance(op, ast.Is) else state.builder.apply("logical_not", same))
    if isinstance(op, ast.In | ast.NotIn):
        a, b = state.host.forced(a), state.host.forced(b)
        if isinstance(a, str) and isinstance(b, str):
            return (a in b) == isinstance(op, ast.In)
        if isinstance(b, str):
            state.dead_end(f"a string cannot contain {state.describe(a)}", TypeError)
        if method := state.special_method(b, "__contains__"):
            found = state.truth(state.call(method, b, a))
            return number(
                found if isinstance(op, ast.In) else state.builder.apply("logical_not", found)
            )
        if is_live(b) and not isinstance(b, range):
            if isinstance(a, Symbolic) and state.host.can_run([b, a]):
                holds = state.host.call(operator.contains, (b, a), {})
            elif isinstance(a, Symbolic) and isinstance(b, list | set | frozenset | dict):
                holds = compare(state, ast.In(), a, containers.iterated(state, b))
            else:
                state.host.writes.flush_if_seen(b)
                holds = state.outside.computed(operator.contains, b, containers.key_of(state, a))
            found = state.truth(holds)
            return number(
                found if isinstance(op, ast.In) else state.builder.apply("logical_not", found)
            )
        content, _ = containers.looked_ahead(
            state, LazyItems(containers.source(state, b).items), "", True
        )
        if isinstance(content, tuple):
            tests = [matches(state, a, each) for each in content]
            found = state.builder.fold("logical_or", [ir.FALSE, *tests])
        else:
            wanted, items = state.scalar(a, "`in`"), state.numeric(content)
            if len(items.atom.shape) > 1 and not _is_numpy(b):
                state.fail(
                    "the items of this list are not numbers, so `in` cannot compare them here"
                )
            if not _is_numpy(b):
                _refuse_two_nans(state, items, wanted)
            found = lists.builtin(
                state, "any", numbers.computed(state, "equal", [wanted, items]).atom
            )
        return number(
            found if isinstance(op, ast.In) else state.builder.apply("logical_not", found)
        )
    if isinstance(op, ast.Eq | ast.NotEq) and any(
        each is None or isinstance(each, str) for each in (a, b)
    ):
        asks = any(state.special_method(it, name) for it in (a, b) for name in ("__eq__", "__ne__"))
        if not (asks or any(_is_numpy(it) or lookalikes.is_special(it) for it in (a, b))):
            return _equals_constant(state, a, b) == isinstance(op, ast.Eq)
        with state.unsure_of_none():
            return binary(state, op, a, b)
    return binary(state, op, a, b)


def is_total(held: Object) -> bool:
    """Tell whether a variable holds a number that a loop can add to without reading it."""
    return (
        isinstance(held, Summing)
        or type(held) in (int, float)
        or (isinstance(held, Number) and held.atom.dtype is not BOOL)
        or isinstance(held, np.floating)
    )


def accumulate(state: ReaderState, cell: Cell, term: Number) -> None:
    """Add a term to the variable in a cell, and record that for the loop around it."""
    held = state.store.peek(cell)
    state.store.use(cell).added.append(term)
    if not isinstance(held, Summing):
        total = numbers.computed(state, "add", [state.numeric(held), term], python=True)
        state.store.put(cell, state.value_of(total))
        state.name(cell.content, cell)
        return
    accumulator = held.accumulator
    if numbers.promoted([Number(accumulator, held.weak), term]) != (accumulator.dtype, held.weak):
        raise WrongModeError(held.loop, cell)
    builder = state.builder
    state.store.log.append((cell, len(builder.checks), len(state.store.loops)))
    if held.weak and accumulator.dtype is ir.I64 and not python_numbers.is_small_step(term.atom):
        if held.magnitude is None:
            raise WrongModeError(held.loop, cell)
        builder.add(held.magnitude, (), builder.apply("abs", builder.cast(term.atom, ir.F64)))
    if not doubts.may_be_integer(term) and state.store.surely_reached(held.loop):
        held.loop.given_floats.add(cell)
    builder.add(accumulator, (), numbers.converted(state, term, accumulator.dtype))
