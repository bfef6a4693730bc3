"""`chad.Function`, the class of everything that the Python API compiles, and its fast path."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

from chad._autodiff.cotangents import Setting
from chad._autodiff.derivations import Derivation
from chad._calling import shortcuts
from chad._calling.options import Running
from chad._calling.shortcuts import Shortcut
from chad.interp.failures import OUT_OF_MEMORY
from chad.lang.compiled import Compiled
from chad.lang.errors import Location, RunError

_SHORTCUTS_KEPT = 16


class Function(Compiled):
    """A compiled function. Call it with NumPy values, by position or by name.

    Get one from `chad.load`, `chad.parse`, `chad.compile` or a derivative such as `chad.grad`.
    """

    # Users see none of the members below, so they start with an underscore, though the rest of the
    # package uses them. The subclasses are `ProgramFunction` and `PythonFunction`.

    def __init__(self, name: str, location: Location, derivations: Sequence[Derivation]) -> None:
        for derivation in derivations:
            name = derivation.name(name)
        self.__name__, self._location, self._derivations = name, location, tuple(derivations)
        self._shortcuts: dict[Hashable, Shortcut] = {}  # by the outline of a call's arguments
        self._latest_shortcut: Shortcut | None = None  # that of the latest call, if it has one

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        # This is the only fast path. Note [Shortcuts] explains it.
        if (shortcut := self._latest_shortcut) and (entry := shortcut.entry) and not named:
            if not shortcut.guards or shortcut.holds():
                if (results := entry(*arguments)) is not None:
                    return shortcut.assemble(results)
        leaves: list[Any] = []
        outline = None if named else shortcuts.outline(arguments, leaves)
        try:
            if (shortcut := self._shortcuts.get(outline)) and shortcut.holds():
                self._latest_shortcut = shortcut
                return shortcut.assemble(shortcut.run(leaves))
            self._latest_shortcut = None
            result, shortcut = self._checked_call(arguments, named, leaves if outline else None)
        except MemoryError:
            raise RunError(OUT_OF_MEMORY, self._location) from None
        if shortcut:
            if len(self._shortcuts) >= _SHORTCUTS_KEPT:
                self._shortcuts.clear()
            if not shortcuts.are_same(leaves, arguments):  # an entry cannot take a tuple apart
                shortcut = replace(shortcut, entry=None)
            self._shortcuts[outline] = self._latest_shortcut = shortcut
        return result

    def __copy__(self) -> Function:
        """Return a function that shares the compiled code, and remembers its own calls."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _shortcuts={})
        return twin

    @property
    @abstractmethod
    def source(self) -> str:
        """This function as one self-contained .ad `def`."""

    @abstractmethod
    def _checked_call(
        self, arguments: Sequence[Any], named: dict[str, Any], given: list[Any] | None
    ) -> tuple[Any, Shortcut | None]:
        """Check the arguments, compile if need be, and run. Return the result and any shortcut.

        `given` holds the leaves of the arguments, or is None if the call can have no shortcut.
        """

    @abstractmethod
    def _derived(self, derivation: Derivation) -> Function:
        """Return a derivative of this function."""

    @abstractmethod
    def _undifferentiated(self) -> Function:
        """Return the function that this is a derivative of, or itself if it is none."""

    @abstractmethod
    def _with_options(self, options: Running) -> Function:
        """Return this function with the given options changed."""

    @abstractmethod
    def _with_setting(self, setting: Setting) -> Function:
        """Return this function with other options for the derivatives that its body takes."""

    @abstractmethod
    def _explanation(self, arguments: Sequence[Any], named: dict[str, Any]) -> list[str]:
        """Return the notes that `--explain` prints for a call with these arguments."""

    def _seeds(self) -> list[str]:
        """Return the usual names of the tangents and cotangents that follow the parameters."""
        return [each.seed for each in self._derivations if each.seed]
