"""Models of `operator`."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from chad.lang.python.values import containers, operators
from chad.lang.python.values.lookups import Lookup
from chad.lang.python.values.objects import Builtin, Object, number
from chad.lang.python.values.registry import builtin, define, written
from chad.lang.python.values.state import ReaderState


def _binary(op: ast.AST, state: ReaderState, a: Object, b: Object, /) -> Object:
    return operators.binary(state, op, a, b)


def _comparison(op: ast.cmpop, state: ReaderState, a: Object, b: Object, /) -> Object:
    return operators.compare(state, op, a, b)


def _unary(op: ast.unaryop, state: ReaderState, a: Object, /) -> Object:
    return operators.unary(state, op, a)


_OPERATORS: dict[Callable[..., Object], dict[str, type[ast.AST]]] = {
    _binary: {
        "add": ast.Add,
        "sub": ast.Sub,
        "mul": ast.Mult,
        "truediv": ast.Div,
        "floordiv": ast.FloorDiv,
        "mod": ast.Mod,
        "pow": ast.Pow,
        "matmul": ast.MatMult,
        "and_": ast.BitAnd,
        "or_": ast.BitOr,
        "xor": ast.BitXor,
    },
    _comparison: {
        "lt": ast.Lt,
        "le": ast.LtE,
        "gt": ast.Gt,
        "ge": ast.GtE,
        "eq": ast.Eq,
        "ne": ast.NotEq,
        "is_": ast.Is,
        "is_not": ast.IsNot,
    },
    _unary: {"neg": ast.USub, "pos": ast.UAdd, "invert": ast.Invert},
}
for _model, _named in _OPERATORS.items():
    for _name, _op in _named.items():
        define(f"operator.{_name}", partial(_model, _op()))


@written("operator.abs")
def _abs(a: Any, /) -> Any:
    return abs(a)


@written("operator.truth")
def _truth(a: Any, /) -> Any:
    return bool(a)


@written("operator.not_")
def _not(a: Any, /) -> Any:
    return not a


@written("operator.contains")
def _contains(a: Any, b: Any, /) -> Any:
    return b in a


@written("operator.getitem")
def _getitem(a: Any, b: Any, /) -> Any:
    return a[b]


@written("operator.iadd")
def _iadd(a: Any, b: Any, /) -> Any:
    a += b
    return a


@written("operator.isub")
def _isub(a: Any, b: Any, /) -> Any:
    a -= b
    return a


@written("operator.imul")
def _imul(a: Any, b: Any, /) -> Any:
    a *= b
    return a


@written("operator.itruediv")
def _itruediv(a: Any, b: Any, /) -> Any:
    a /= b
    return a


@builtin("operator.index")
def _index(state: ReaderState, a: Object, /) -> Object:
    if method := state.special_method(a, "__index__"):
        return state.call(method, a)
    return number(state.integer(a, "the argument of `index`"))


# Getters


def _getter(
    name: str, get: Callable[[Object, Object], Object], keys: tuple[Object, ...]
) -> Builtin:
    def call(_: ReaderState, owner: Object, /) -> Object:
        found = tuple([get(owner, each) for each in keys])
        return found if len(found) > 1 else found[0]

    return Builtin(name, call)


@builtin("operator.itemgetter")
def _itemgetter(state: ReaderState, /, *items: Object) -> Object:
    if not items:
        state.dead_end("`itemgetter` needs at least one item", TypeError)
    return _getter("itemgetter", partial(state.call, _getitem), items)


@builtin("operator.attrgetter")
def _attrgetter(state: ReaderState, /, *paths: Object) -> Object:
    if not (paths and all(isinstance(each, str) for each in paths)):
        state.dead_end("`attrgetter` needs one or more strings", TypeError)

    def get(owner: Object, path: Object) -> Object:
        for name in str(path).split("."):
            owner = state.call(getattr, owner, name)
        return owner

    return _getter("attrgetter", get, paths)


@builtin("operator.methodcaller")
def _methodcaller(state: ReaderState, name: Object, /, *given: Object, **named: Object) -> Object:
    if not isinstance(name, str):
        state.dead_end("`methodcaller` needs the name of a method", TypeError)

    def call(owner: Object, _: Object) -> Object:
        return state.call(state.call(getattr, owner, name), *given, **named)

    return _getter("methodcaller", call, (name,))


def remade(state: ReaderState, function: Object) -> Object:
    """Return the model of a getter that was made outside the function, or None for other values."""
    if type(function) not in (operator.itemgetter, operator.attrgetter, operator.methodcaller):
        return None
    given, named = containers.unpacked(
        state, state.outside.read("getter", Lookup(_arguments_of, function)), 2, None
    )
    assert isinstance(given, tuple) and isinstance(named, tuple)
    return state.call(type(function), *given, **dict(named))


def _arguments_of(getter: Any) -> tuple[tuple[Any, ...], tuple[tuple[str, Any], ...]]:
    """Return what a getter was made from, which it shows only to `pickle`."""
    maker, given = getter.__reduce__()
    if isinstance(maker, partial):
        return (*maker.args, *given), tuple(maker.keywords.items())
    return given, ()
