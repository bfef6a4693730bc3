"""Find a function's parameters by name or by position.

Options such as `wrt`, `over` and `shard` choose parameters in either way, and a call gives its
arguments in either way. Both front ends, the API and the command line resolve them here.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, TypeVar

from chad.lang.errors import CompileError, Error, InputError, Location, counted, suggestion

Wrt = str | int | Sequence[str | int]  # one parameter, or a tuple or a list of them

_Argument = TypeVar("_Argument")


def is_several(choice: object) -> bool:
    """Tell whether a choice is a tuple or a list. Its derivative is then a tuple, even of one."""
    return isinstance(choice, tuple | list)


def listed(choice: Any) -> tuple[str | int, ...]:
    """Return a choice of one or several parameters as a tuple."""
    return tuple(choice) if is_several(choice) else (choice,)


def positions(choice: Wrt, names: Sequence[str], function: str, at: Location) -> list[int]:
    """Return the positions in `names` of the chosen parameters. -1 chooses the last one."""

    def position(each: object) -> int:
        if isinstance(each, str):
            if each not in names:
                raise CompileError(_unknown(each, names, function), at)
            return names.index(each)
        if not (isinstance(each, Integral) and -len(names) <= int(each) < len(names)):
            raise CompileError(f"`{function}` has no parameter at position {each!r}", at)
        return int(each) % len(names)

    return [*map(position, listed(choice))]


def chosen(choice: Wrt, names: Sequence[str], function: str, at: Location) -> tuple[str, ...]:
    """Return the names of the chosen parameters."""
    return tuple(names[each] for each in positions(choice, names, function, at))


def differentiated(wrt: Wrt, names: Sequence[str], function: str, at: Location) -> list[int]:
    """Return the positions that `wrt` chooses. It must choose some, and none of them twice."""
    found = positions(wrt, names, function, at)
    if not found:
        problem = f"`wrt` chooses no parameter of `{function}`"
        raise CompileError(f"{problem}; it needs one that holds a float to differentiate", at)
    for each in found:
        if found.count(each) > 1:
            raise CompileError(f"`{names[each]}` is named twice in `wrt`", at)
    return found


def names_in_call(declared: Sequence[str], count: int, keywords: Iterable[str]) -> list[str]:
    """Return a name for each of the `count` positional arguments of a Python call, then the rest.

    `declared` spells the parameters as a `def` does. For `a, *xs, k` and three arguments this gives
    `a, xs, xs2, k`. Any `keywords` that no parameter is named after come last.
    """
    star = next((at for at, each in enumerate(declared) if each.startswith("*")), len(declared))
    variadic = declared[star][1:] if star < len(declared) else ""
    stem = variadic if variadic.isidentifier() else "argument"
    extra = [stem if at == star else f"{stem}{at}" for at in range(star, count)]
    rest = [each for each in declared[star:] if not each.startswith("*")]
    names = [*declared[:star], *extra, *rest]
    return names + [each for each in keywords if each not in names]


def check_keywords(
    keywords: Iterable[str],
    names: Sequence[str],
    function: str,
    at: Location,
    error: type[Error] = InputError,
) -> None:
    """Raise an error for the first keyword that is not the name of a parameter."""
    for each in keywords:
        if each not in names:
            raise error(_unknown(each, names, function), at)


def in_order(
    arguments: Sequence[_Argument],
    keywords: Mapping[str, _Argument],
    names: Sequence[str],
    function: str,
    at: Location,
    error: type[Error] = InputError,
    declared_at: Mapping[str, Location] | None = None,
) -> tuple[_Argument, ...]:
    """Return one argument for each parameter of a function that has no defaults.

    A missing argument is reported where its parameter is declared, if `declared_at` says where.
    """
    rest = names[len(arguments) :]
    if len(keywords) == len(names) - len(arguments) and all(map(keywords.__contains__, rest)):
        return (*arguments, *map(keywords.__getitem__, rest))
    takes = f"`{function}` takes {counted(len(names), 'argument')}"
    if len(arguments) > len(names):
        raise error(f"{takes}, not {len(arguments) + len(keywords)}", at)
    check_keywords(keywords, names, function, at, error)
    for each in keywords:
        if each not in rest:
            raise error(f"`{each}` is given twice, both by position and by name", at)
    missing = next(each for each in rest if each not in keywords)
    place = (declared_at or {}).get(missing, at)
    raise error(f"{takes}, but no value is given for `{missing}`", place)


def _unknown(name: str, names: Sequence[str], function: str) -> str:
    return f"`{function}` has no parameter `{name}`{suggestion(name, names)}"
