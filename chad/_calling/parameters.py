"""Options such as `wrt`, `over` and `shard` choose parameters by name or by position."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral

from chad.lang.errors import CompileError, Location, suggestion

Wrt = str | int | Sequence[str | int]


def listed(choice: Wrt) -> tuple[str | int, ...]:
    return tuple(choice) if isinstance(choice, tuple | list) else (choice,)  # type: ignore[return-value]


def chosen(choice: Wrt, names: Sequence[str], function: str, at: Location) -> tuple[str, ...]:
    """The names that it picks among those of the function's parameters."""

    def one(each: object) -> str:
        if isinstance(each, Integral) and -len(names) <= int(each) < len(names):
            return names[int(each)]
        if not isinstance(each, str):
            raise CompileError(f"`{function}` has no parameter at position {each!r}", at)
        if each not in names:
            problem = f"`{function}` has no parameter `{each}`{suggestion(each, names)}"
            raise CompileError(problem, at)
        return each

    return tuple(map(one, listed(choice)))
