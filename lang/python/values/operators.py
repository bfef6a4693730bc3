"""Python's operators on every kind of value."""

from __future__ import annotations

import ast
import contextlib
import operator
from collections.abc import Callable

import numpy as np

from chad.lang import ir, limits
from chad.lang.arrays import notation
from chad.lang.arrays.values import Tensor, atoms
from chad.lang.ir import BOOL
from chad.lang.python.values import classes, containers, doubts, lists, numbers, python_numbers
from chad.lang.python.values.objects import (
    Array,
    Box,
    Cell,
    DictBox,
    LazyItems,
    Lookalike,
    Number,
    Object,
    Rows,
    number,
)
from chad.lang.python.values.state import ReaderState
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
    return not isinstance(value, Number | Array | Box | Rows | Lookalike)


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
    compares, reflected = isinstance(op, ast.cmpop), method_name(op, "r")
    if left is right:
        return turns if compares else turns[:1]
    overrides = issubclass(right, left) and (
        compares or classes.member(right, reflected) is not classes.member(left, reflected)
    )
    return turns[::-1] if overrides else turns


def binary(state: ReaderState, op: ast.AST, a: Object, b: Object, summed: bool = False) -> Object:
    """Return `a op b`. `summed` says that the result is a term of a sum."""
    function, name = _BINARY[type(op)]
    for own, other, prefix in _in_turn(state, op, a, b):
        if method := state.special_method(own, method_name(op, prefix)):
            if prefix and _is_numpy(other):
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
    if isinstance(a, str) and name == "remainder":
        with contextlib.suppress(TypeError, ValueError):
            return a % containers.text_part(state, b)
    sequences = [each for each in (a, b) if _is_sequence(each)]
    if sequences and not (_is_numpy(a) or _is_numpy(b)):
        return _on_sequences(state, name, a, b)
    if (
        is_known(a)
        and is_known(b)
        and not (name == "power" and isinstance(b, int) and b > _LARGEST_POWER)
    ):
        with contextlib.suppress(ArithmeticError, TypeError, ValueError), np.errstate(all="ignore"):
            if not isinstance(found := state.outside.computed(function, a, b), complex):
                return found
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
    elif name in ("equal", "not_equal") and isinstance(a, tuple) and isinstance(b, tuple):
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
    if isinstance(op, ast.USub):
        found = numbers.computed(state, "negative", [found], python=True)
    return state.value_of(found)


def _equals_constant(state: ReaderState, a: Object, b: Object) -> bool:
    """Compare two values, of which one is None or a string."""
    return is_known(a) and is_known(b) and bool(state.outside.computed(operator.eq, a, b))


def matches(state: ReaderState, item: Object, wanted: Object) -> ir.Atom:
    """Emit the test by which `in` and `list.index` find an item."""
    if lists.is_number(item) and lists.is_number(wanted):
        _refuse_two_nans(state, state.numeric(item), state.numeric(wanted))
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
        is_sentinel = any(it is None or it is ... or type(it) is object for it in (a, b))
        if not (is_sentinel or (is_known(a) and is_known(b))):
            state.fail("`is` can only compare with None; use `==`")
        return (a is b) == isinstance(op, ast.Is)
    if isinstance(op, ast.In | ast.NotIn):
        if isinstance(a, str) and isinstance(b, str):
            return (a in b) == isinstance(op, ast.In)
        if method := state.special_method(b, "__contains__"):
            found = state.truth(state.call(method, b, a))
            return number(
                found if isinstance(op, ast.In) else state.builder.apply("logical_not", found)
            )
        if isinstance(b, set | frozenset) or containers.is_opaque(b):
            holds = state.outside.computed(operator.contains, b, containers.key_of(state, a))
            return holds == isinstance(op, ast.In)
        content, _ = containers.looked_ahead(
            state, LazyItems(containers.source(state, b).items), "", True
        )
        if isinstance(content, tuple):
            tests = [matches(state, a, each) for each in content]
            found = state.builder.fold("logical_or", [ir.FALSE, *tests])
        else:
            wanted, items = state.scalar(a, "`in`"), state.numeric(content)
            if not _is_numpy(b):
                _refuse_two_nans(state, items, wanted)
            same = numbers.computed(state, "equal", [wanted, items])
            found = lists.builtin(state, "any", same.atom)
        return number(
            found if isinstance(op, ast.In) else state.builder.apply("logical_not", found)
        )
    if isinstance(op, ast.Eq | ast.NotEq) and any(
        each is None or isinstance(each, str) for each in (a, b)
    ):
        asks = any(state.special_method(it, name) for it in (a, b) for name in ("__eq__", "__ne__"))
        if not (asks or any(_is_numpy(it) or isinstance(it, Lookalike) for it in (a, b))):
            return _equals_constant(state, a, b) == isinstance(op, ast.Eq)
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
        state.name(cell.content, cell.key)
        return
    accumulator = held.accumulator
    if numbers.promoted([Number(accumulator, held.weak), term]) != (accumulator.dtype, held.weak):
        raise WrongModeError(held.loop, cell)
    builder = state.builder
    if held.weak and accumulator.dtype is ir.I64 and not python_numbers.is_small_step(term.atom):
        if held.magnitude is None:
            raise WrongModeError(held.loop, cell)
        builder.add(held.magnitude, (), builder.apply("abs", builder.cast(term.atom, ir.F64)))
    if not doubts.may_be_integer(term) and state.store.surely_reached(held.loop):
        held.loop.given_floats.add(cell)
    builder.add(accumulator, (), numbers.converted(state, term, accumulator.dtype))
