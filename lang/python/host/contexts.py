"""Read `np.errstate` and `warnings.catch_warnings`, which only say how to report trouble.

Compiled code gives no warnings, so they change nothing in it, and may be anywhere. They are entered
around each step that is taken inside them.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from chad.lang.python.host.steps import Applied
from chad.lang.python.values import operators
from chad.lang.python.values.objects import Object, Symbolic

if TYPE_CHECKING:
    from chad.lang.python.host.host import Host

MANAGERS = (np.errstate, warnings.catch_warnings)
FILTERS = (warnings.simplefilter, warnings.filterwarnings)


@dataclass(frozen=True)
class Setting(Symbolic):
    """A call of one of the `MANAGERS` or the `FILTERS`, with constant arguments."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    keywords: tuple[tuple[str, Any], ...]


class Contexts:
    def __init__(self, host: Host) -> None:
        self._host, self._settings = host, list[Setting]()

    def setting(
        self, function: Any, arguments: Sequence[Object], keywords: Mapping[str, Object]
    ) -> Setting | None:
        """Return the setting that a call makes, or None if it must really be made."""
        values = (*arguments, *keywords.values())
        if any(isinstance(each, str) and each in ("raise", "error", "call") for each in values):
            self._host.state.fail(
                "compiled code gives no warnings, so they cannot be turned into errors; test the"
                " result with `np.isfinite`"
            )
        is_caught = any(each.function is warnings.catch_warnings for each in self._settings)
        if not operators.is_known(values) or self._host.holds(values) or keywords.get("record"):
            return None
        found = Setting(function, tuple(arguments), tuple(keywords.items()))
        if function in MANAGERS:
            return found
        self._settings += [found] * is_caught
        return found if is_caught else None

    @contextmanager
    def entered(self, setting: Setting) -> Iterator[None]:
        count = len(self._settings)
        self._settings.append(setting)
        try:
            yield
        finally:
            del self._settings[count:]

    def around(self, call: Applied) -> Applied:
        """Return a call that is made with the present settings."""
        if not self._settings:
            return call
        return Applied(
            _within, (tuple(self._settings), call.function, *call.operands), call.keywords
        )


def _within(settings: Sequence[Setting], function: Any, /, *arguments: Any, **named: Any) -> Any:
    with ExitStack() as stack:
        for each in settings:
            made = each.function(*each.arguments, **dict(each.keywords))
            if each.function in MANAGERS:
                stack.enter_context(made)
        return function(*arguments, **named)
