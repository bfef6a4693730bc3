"""Read `np.errstate` and `warnings.catch_warnings`, which only say how to report trouble.

Compiled code gives no warnings, so they may be anywhere in it. They are entered around each step
that is taken inside them. If they ask for exceptions, the call fails where there might be one.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from chad.lang import ir
from chad.lang.arrays.notation import stretched
from chad.lang.arrays.values import Shape
from chad.lang.frozen import frozen
from chad.lang.ir import Atom
from chad.lang.ops.formulas import Term, call
from chad.lang.python.host.steps import Applied
from chad.lang.python.values import operators
from chad.lang.python.values.objects import Object, Symbolic

if TYPE_CHECKING:
    from chad.lang.python.host.host import Host

MANAGERS = (np.errstate, warnings.catch_warnings)
_UNDERFLOWING = ("multiply", "product", "divide", "power", "exp", "exp2")
FILTERS = (warnings.simplefilter, warnings.filterwarnings)


@frozen
class Setting(Symbolic):
    """A call of one of the `MANAGERS` or the `FILTERS`, with constant arguments."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    keywords: tuple[tuple[str, Any], ...]

    @property
    def is_strict(self) -> bool:
        """Whether it makes an exception of what NumPy would only warn about, such as `1 / 0`."""
        values = (*self.arguments, *(value for _, value in self.keywords))
        categories = [each for each in values if isinstance(each, type)] or [Warning]
        raises = any(
            isinstance(each, str) and each in ("raise", "error", "call") for each in values
        )
        return raises and issubclass(RuntimeWarning, tuple(categories))


class Contexts:
    def __init__(self, host: Host) -> None:
        self._host, self._settings = host, list[Setting]()

    def setting(
        self, function: Any, arguments: Sequence[Object], keywords: Mapping[str, Object]
    ) -> Setting | None:
        """Return the setting that a call makes, or None if it must really be made."""
        values = (*arguments, *keywords.values())
        is_caught = any(each.function is warnings.catch_warnings for each in self._settings)
        if not operators.is_known(values) or self._host.holds(values) or keywords.get("record"):
            return None
        found = Setting(function, tuple(arguments), tuple(keywords.items()))
        if function in MANAGERS:
            return found
        self._settings += [found] * is_caught
        return found if is_caught else None

    def check(self, name: str, operands: Sequence[Atom], result: Atom) -> None:
        """Fail where NumPy might raise for an elementwise operation, because of these settings."""
        if not (result.dtype.is_float and any(each.is_strict for each in self._settings)):
            return
        builder, limits = self._host.builder, np.finfo(result.dtype.numpy)

        def is_doubtful(at: Shape) -> Atom:
            size = call("abs", Term(builder, builder.index(result, at)))
            found = call("logical_not", size < math.inf)
            if name in _UNDERFLOWING:
                first = Term(builder, builder.index(operands[0], stretched(operands[0].shape, at)))
                last = Term(builder, builder.index(operands[-1], stretched(operands[-1].shape, at)))
                both = call("logical_and", call("not_equal", first, 0), call("not_equal", last, 0))
                found = call(
                    "logical_or", found, call("logical_and", both, size < float(limits.tiny))
                )
            return builder.cast(found.atom, ir.I64)

        builder.require(
            builder.apply("equal", builder.total(result.shape, is_doubtful), ir.ZERO),
            "NumPy has been told to raise for an infinity, a NaN or an underflow here, and compiled"
            " code cannot do as it does; test the result with `np.isfinite`",
        )

    @contextmanager
    def entered(self, setting: Setting) -> Iterator[None]:
        count = len(self._settings)
        self._settings.append(setting)
        try:
            yield
        finally:
            del self._settings[count:]

    def around(self, made: Applied) -> Applied:
        """Return a call that is made with the present settings."""
        if not self._settings:
            return made
        # Tuples, unlike instances, give the step the same name in every reading.
        settings = tuple((it.function, it.arguments, it.keywords) for it in self._settings)
        return Applied(within, (settings, made.function, *made.operands), made.keywords)


def within(settings: Sequence[Any], function: Any, /, *arguments: Any, **named: Any) -> Any:
    with ExitStack() as stack:
        for setter, given, keywords in settings:
            made = setter(*given, **dict(keywords))
            if setter in MANAGERS:
                stack.enter_context(made)
        return function(*arguments, **named)
