"""The atoms that statements work on, which are typed variables and constants."""

from __future__ import annotations

import enum
import itertools
import threading
import weakref
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeVar

import numpy as np

from chad.lang.frozen import frozen


class DType(enum.Enum):
    F64 = "f64"
    F32 = "f32"
    # Stands for either float in a program that is checked or printed. It computes as f64.
    REAL = "real"
    I64 = "i64"
    I32 = "i32"
    BOOL = "bool"

    def __init__(self, text: str) -> None:
        self.is_float = text in ("f64", "f32", "real")
        self.is_integer = text in ("i64", "i32")
        spelled = {"f32": "float32", "i64": "int64", "i32": "int32", "bool": "bool"}
        self.numpy: np.dtype[Any] = np.dtype(spelled.get(text, "float64"))

    __hash__ = object.__hash__  # an enum's own is written in Python

    def __str__(self) -> str:
        return self.value


F64, F32, REAL, I64, I32, BOOL = DType


@dataclass(frozen=True, eq=False, slots=True)
class Name:
    """What the printer calls a variable. Copies of a variable share one `Name`."""

    text: str
    written: bool = False  # by the user, rather than made up
    cotangent_of: Name | None = None
    inherited: bool = False  # from a value that the user named, as by one of its elements
    subject: str = ""  # if the text only describes a computation, what that starts from

    @property
    def is_users(self) -> bool:
        """Whether it is one of the user's names, or that of the cotangent of one."""
        return self.cotangent_of.is_users if self.cotangent_of else self.written or self.inherited

    @property
    def rank(self) -> int:
        """How much it tells a reader. A variable keeps the first name of the highest rank."""
        return 3 if self.written else 2 if self.is_users else 0 if self.subject else 1

    def passed_on(self) -> Name:
        """Return the name for an element or a later version of the value that has this one."""
        return Name(self.text, False, self.cotangent_of, self.is_users, self.subject)


@dataclass(eq=False, slots=True)
class Var:
    dtype: DType
    shape: tuple[Atom, ...] = ()
    name: Name | None = None
    serial: int = field(default_factory=itertools.count().__next__)

    def __repr__(self) -> str:
        return f"{self.name.text if self.name else 'v'}%{self.serial}"


@frozen(eq=False)
class Const:
    """A constant.

    Make it with `constant`, so that equal ones are one object and `is` compares them.
    """

    value: Any
    dtype: DType
    shape: ClassVar[tuple[Atom, ...]] = ()

    def __repr__(self) -> str:
        return repr(self.value)


Atom = Var | Const
_AnyAtom = TypeVar("_AnyAtom", bound=Atom)

_constants: weakref.WeakValueDictionary[tuple[str, str], Const] = weakref.WeakValueDictionary()
_MAKING = threading.RLock()  # constants are compared by identity, so two threads must get one


def constant(value: Any, dtype: DType = I64) -> Const:
    if dtype.is_integer:
        half = 1 << (63 if dtype is I64 else 31)
        value = (int(value) + half) % (2 * half) - half
    elif dtype is F32:
        with np.errstate(over="ignore"):
            value = float(np.float32(value))
    else:
        value = float(value) if dtype.is_float else bool(value)
    key = (repr(value), dtype.value)
    if (found := _constants.get(key)) is None:
        with _MAKING:
            found = _constants.setdefault(key, Const(value, dtype))
    return found


ZERO, ONE, TRUE, FALSE = constant(0), constant(1), constant(True, BOOL), constant(False, BOOL)


def equals(atom: Atom, value: float) -> bool:
    return isinstance(atom, Const) and bool(atom.value == value)


def adopt_name(atom: Atom, name: Name | None) -> None:
    """Name a variable, unless it already has as good a name."""
    if name and isinstance(atom, Var) and (not atom.name or name.rank > atom.name.rank):
        atom.name = name


def floats(atoms: Iterable[_AnyAtom]) -> list[_AnyAtom]:
    return [atom for atom in atoms if atom.dtype.is_float]


def variables(atoms: Iterable[Atom]) -> set[Var]:
    return {atom for atom in atoms if isinstance(atom, Var)}


def in_order(found: Iterable[Var]) -> list[Var]:
    """Sort variables by age. A set iterates by address, on which the output must not depend."""
    return sorted(found, key=lambda variable: variable.serial)
