"""What a prologue must put right when a call ends, however it ends.

Note [Withheld values]
After `model.w = w`, code in CPython must not go on with the old `model.w`, or with the plain value
of `w`: either would give a slope of zero. So the attribute really holds a `Withheld` while the
prologue runs. That can be passed around, and the reader knows the value that it stands for, but any
use of it stops the call. At the end it is replaced by the plain value, or else by the old one.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from operator import delitem, setitem
from typing import Any, NoReturn

from chad.lang.python.values.classes import MISSING


class WithheldError(BaseException):
    """Code in CPython has used a differentiated value. `except Exception` must not hide that."""


class Withheld:
    """Stands in for a value that code in CPython may hold, but not use."""

    __slots__ = ("ends",)

    def __init__(self, ends: LooseEnds) -> None:
        object.__setattr__(self, "ends", ends)


def _stop(withheld: Withheld, *_: object, **__: object) -> NoReturn:
    object.__getattribute__(withheld, "ends").was_used = True
    raise WithheldError


_OPERATORS = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift divmod"
_USES = (
    "getattribute setattr call bool len iter getitem setitem contains hash repr str format int"
    " float complex index round neg pos abs invert eq ne lt le gt ge array copy deepcopy"
)
for _name in (*_USES.split(), *(r + it for it in _OPERATORS.split() for r in ("", "r"))):
    setattr(Withheld, f"__{_name}__", _stop)


class LooseEnds:
    """The context managers that a call has entered, and the places where it withholds values."""

    def __init__(self) -> None:
        self.was_used = False  # a withheld value was, even if a bare `except` has hidden that
        self._managers: list[Any] = []
        # For each withheld value, by `id`: itself, and a function that replaces it in each home.
        self._homes: dict[int, tuple[Withheld, list[Callable[[Any], None]]]] = {}

    def enter(self, manager: Any) -> Any:
        found = type(manager).__enter__(manager)
        self._managers.append(manager)
        return found

    def leave(self, error: BaseException | None) -> bool:
        """Leave the latest context manager, and tell whether it has swallowed the error."""
        manager = self._managers.pop()
        kind, trace = (None, None) if error is None else (type(error), error.__traceback__)
        return bool(type(manager).__exit__(manager, kind, error, trace)) and error is not None

    def withhold(self) -> Withheld:
        made = Withheld(self)
        self._homes[id(made)] = (made, [])
        return made

    def assign(self, owner: Any, name: str, value: Any) -> None:
        """Set a plain attribute or an entry of a dict, and note where a withheld value now is."""
        if type(value) is Withheld:
            old = _fetch(owner, name)

            def replace(plain: Any) -> None:
                if _fetch(owner, name) is value:
                    self.assign(owner, name, old if plain is MISSING else plain)

            self._homes.get(id(value), (None, []))[1].append(replace)
        if value is not MISSING:
            (setitem if type(owner) is dict else object.__setattr__)(owner, name, value)
        elif _fetch(owner, name) is not MISSING:
            (delitem if type(owner) is dict else object.__delattr__)(owner, name)

    def note(self, container: Any, value: Withheld) -> None:
        """Note that a list or a dict has been given a withheld value."""

        def replace(plain: Any) -> None:
            is_sequence = isinstance(container, list | deque)
            for key in range(len(container) - 1, -1, -1) if is_sequence else list(container):
                if container[key] is value:
                    if plain is MISSING:
                        del container[key]
                    else:
                        container[key] = plain
                    return

        self._homes.get(id(value), (None, []))[1].append(replace)

    def settle(self, value: Withheld, plain: Any) -> None:
        """Put the plain value where a withheld one is. `MISSING` puts back what was there."""
        for replace in self._homes.pop(id(value))[1]:
            replace(plain)

    def tie_up(self, error: BaseException | None = None) -> None:
        while self._homes:
            self.settle(next(reversed(self._homes.values()))[0], MISSING)
        while self._managers:
            self.leave(error)


def _fetch(owner: Any, name: str) -> Any:
    """Return a dict's entry, or an attribute that is an instance's own."""
    if type(owner) is dict:
        return owner.get(name, MISSING)
    if hasattr(type(getattr(type(owner), name, None)), "__set__"):  # a slot
        return getattr(owner, name, MISSING)
    return object.__getattribute__(owner, "__dict__").get(name, MISSING)
