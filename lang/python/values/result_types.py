"""Two things about the result of a library call that its IR does not say.

One is whether it may be an integer in Python (Note [Doubts]). The other is this:

Note [Arrays with no axes]
`np.array(1.0)` and `x[..., 0]` can be changed through an alias, but they are nearly always used as
numbers, which loops and branches handle best. So such a value is read as a `Number` that lists its
`origins`, the places that made it. If it is then written to, or the array that it views is, the
function is read again, and those places give a real `Array`.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from chad.lang import ir
from chad.lang.errors import CompileError
from chad.lang.ir import I64
from chad.lang.python.values import doubts, lists, views
from chad.lang.python.values.decisions import MakeArray
from chad.lang.python.values.objects import (
    Array,
    Builtin,
    Doubts,
    ListBox,
    Number,
    Object,
    Rows,
)
from chad.lang.python.values.state import ReaderState
from chad.lang.python.values.store import Region

# These give an array even for numbers, where other functions give a number.
_MAKERS = {
    f"numpy.{each}"
    for each in [
        "array",
        "asarray",
        "asanyarray",
        "broadcast_to",
        "copy",
        "empty",
        "empty_like",
        "full",
        "full_like",
        "ones",
        "ones_like",
        "select",
        "tensordot",
        "where",
        "zeros",
        "zeros_like",
    ]
}
# These give an array if they are given one.
_COPIERS = {"astype", "copy"}
_VIEWERS = {"reshape", "squeeze", "transpose", "broadcast_to"}


def after_call(
    state: ReaderState,
    site: Hashable,
    name: str,
    function: Object,
    arguments: Sequence[Object],
    keywords: dict[str, Object],
    result: Object,
) -> Object:
    """Return the result of a user's call of NumPy, with what we know about its type in Python."""
    owner = function.owner if isinstance(function, Builtin) else None
    first = next(iter(arguments), None) if owner is None else owner
    found = doubts.NONE.union(
        *map(doubts.of, _parts(state, (owner, *arguments, *keywords.values())))
    )
    if found and any(_is_float(state, each) for each in _parts(state, result)):
        result = _with_doubts(state, function, arguments, keywords, result, found)
    word, is_array = name.rpartition(".")[2], isinstance(first, Array) or origins(first)
    if name in _MAKERS or (is_array and word in _COPIERS | _VIEWERS):
        shares = word in (*_VIEWERS, "asarray", "asanyarray")
        return without_axes(state, site, result, first if shares else None)
    return result


# Arrays with no axes


def origins(value: Object) -> frozenset[Hashable]:
    return value.origins if isinstance(value, Number) else frozenset()


def without_axes(
    state: ReaderState, site: Hashable, result: Object, viewed: Object = None
) -> Object:
    """Note that a number is an array in NumPy, and perhaps a view of another."""
    if not isinstance(result, Number):
        return result
    viewed_cell = viewed.cell if isinstance(viewed, Array) and not viewed.lists else None
    if is_real(state, site):
        array = state.new_array(result.atom)
        if viewed_cell:
            array.cell.links.update((it, it.content) for it in (viewed_cell, *viewed_cell.links))
        return doubts.given(state, array, result.doubts)
    if viewed_cell:
        state.viewed.append((site, viewed_cell))
    return replace(result, origins=origins(viewed) | {site})


def is_real(state: ReaderState, site: Hashable) -> bool:
    return MakeArray(site) in state.decisions


def need_array(state: ReaderState, value: Object) -> None:
    """Read the function again if this number is an array in NumPy, and must act as one."""
    _make_real(state, origins(value))


def check_views(state: ReaderState) -> None:
    """Read the function again if it has written to an array of which such a number is a view."""
    _make_real(state, frozenset(site for site, cell in state.viewed if cell in state.store.touched))


def _make_real(state: ReaderState, sites: frozenset[Hashable]) -> None:
    if new := [MakeArray(each) for each in sites if not is_real(state, each)]:
        state.decisions.take_all(new)


# Doubts


def _parts(state: ReaderState, value: Object) -> Iterator[Object]:
    """Yield the numbers and the arrays in nested tuples and lists."""
    if isinstance(value, ListBox):
        value = state.store.peek(value.cell)
    if isinstance(value, tuple):
        for each in value:
            yield from _parts(state, each)
    else:
        yield value.array if isinstance(value, Rows) else value


def _is_float(state: ReaderState, value: Object) -> bool:
    if isinstance(value, Array):
        return state.dtype(value).is_float
    return lists.is_number(value) and state.numeric(value).atom.dtype.is_float


def _as_integers(state: ReaderState, value: Object) -> Object:
    """Return a copy of a value in which all that is in doubt is an integer."""
    if isinstance(value, ListBox):
        content = _as_integers(state, state.store.peek(value.cell))
        return state.new_list(content)
    if type(value) is tuple:
        return tuple(_as_integers(state, each) for each in value)
    if isinstance(value, Rows) and value.array:
        array = _as_integers(state, value.array)
        assert isinstance(array, Array)
        return views.rows_of(state, array)
    if not (isinstance(value, Array | Number) and doubts.of(value)):
        return value
    atom = state.builder.cast(state.numeric(value).atom, I64)
    if isinstance(value, Array):
        return state.new_array(atom, value.lists, value.weak)
    return Number(atom, value.weak)


def _with_doubts(
    state: ReaderState,
    function: Object,
    arguments: Sequence[Object],
    keywords: dict[str, Object],
    result: Object,
    found: Doubts,
) -> Object:
    """Try the call on integers, in a branch that is thrown away, to see the types it would give."""
    builder, location = state.builder, state.builder.location
    with builder.inside(builder.begin_branch(ir.Var(ir.BOOL), True)), state.store.trying(Region()):
        if isinstance(function, Builtin) and function.owner is not None:
            arguments, function = (function.owner, *arguments), function.method
        given = tuple([_as_integers(state, each) for each in arguments])
        named = {name: _as_integers(state, each) for name, each in keywords.items()}
        try:
            tried = state.call(function, *given, **named)
            are_floats = all(_is_float(state, each) for each in _parts(state, tried))
            mixes = any(_is_float(state, it) for it in _parts(state, (given, *named.values())))
        except CompileError:
            are_floats, mixes = False, True
    builder.location = location
    if are_floats:
        return result
    if mixes:  # floats went in and integers came out, as with `np.full_like(a, 0.5)`
        doubts.rule_out(state, found)
        return result
    if type(result) is tuple:
        return tuple(doubts.given(state, each, found) for each in result)
    return doubts.given(state, result, found)
