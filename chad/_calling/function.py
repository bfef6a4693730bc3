"""`chad.Function`, the class of everything that the Python API compiles."""

from __future__ import annotations

import copy
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from chad._autodiff.cotangents import Setting
from chad._autodiff.derivations import Derivation
from chad._calling.options import Running
from chad.lang.compiled import Compiled
from chad.lang.errors import Location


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

    @abstractmethod
    def __call__(self, /, *arguments: Any, **named: Any) -> Any: ...

    def __copy__(self) -> Function:
        """Return a function that shares the compiled code, and remembers its own calls."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _shortcuts=copy.copy(vars(self)["_shortcuts"]))
        return twin

    @property
    @abstractmethod
    def source(self) -> str:
        """This function as one self-contained .ad `def`."""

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

    def _require_one_program(self) -> None:
        """Raise an error if a call is more than one program, as that of a sparse Jacobian is."""

    def _seeds(self) -> list[str]:
        """Return the usual names of the tangents and cotangents that follow the parameters."""
        return [each.seed for each in self._derivations if each.seed]
