"""Attributes and methods."""

from __future__ import annotations

import inspect
import math
from functools import partial
from types import FunctionType, ModuleType

import numpy as np

from chad.lang.errors import suggestion
from chad.lang.python import lists
from chad.lang.python.objects import Array, Box, Builtin, Number, Object, Rows
from chad.lang.python.outside import MISSING, Outside
from chad.lang.python.registry import METHODS, PROPERTIES
from chad.lang.python.run import Run

_FIXED = (math.__name__, np.__name__, "scipy", "chad", "functools", "operator")


def bound(name: str, function: Object, owner: Object) -> Builtin:
    return Builtin(name, lambda run, /, *rest, **named: run.call(function, owner, *rest, **named))


def get(run: Run, outside: Outside, owner: Object, name: str) -> Object:
    is_numeric = isinstance(owner, Array | Number | np.number | int | float)
    kind = (
        list
        if lists.is_list(owner)
        else np.ndarray
        if is_numeric
        else owner.kind
        if isinstance(owner, Box)
        else type(owner)
    )
    if kind is np.ndarray and name in PROPERTIES:
        return PROPERTIES[name](run, owner)
    if kind in (list, dict, np.ndarray) or isinstance(owner, Rows):
        if (kind, name) not in METHODS:
            known = [each for own, each in METHODS if own is kind]
            run.fail(
                f"`.{name}` of {run.describe(owner)} is not supported"
                + (suggestion(name, known) or "; the manual lists what is")
            )
        return bound(name, METHODS[kind, name], owner)
    if isinstance(owner, Box) and name in (fields := run.store.read(owner.cell)):
        return fields[name]
    if isinstance(owner, tuple) and name in getattr(owner, "_fields", ()):
        return getattr(owner, name)
    if isinstance(owner, tuple) and name == "_replace":
        return Builtin(name, lambda run, /, **named: owner._replace(**named))  # type: ignore[attr-defined]
    if isinstance(owner, ModuleType) and owner.__name__.partition(".")[0] in _FIXED:
        value = getattr(owner, name, MISSING)
    else:
        value = _of_object(run, outside, owner, kind, name)
    if value is MISSING:
        run.dead_end(
            f"{run.describe(owner)} has no attribute `{name}`{suggestion(name, dir(owner))}"
        )
    return value


def _of_object(run: Run, outside: Outside, owner: Object, kind: type, name: str) -> Object:
    member = inspect.getattr_static(kind, name, MISSING)
    if isinstance(member, property) and isinstance(member.fget, FunctionType):
        return run.call(member.fget, owner)
    holder = kind if isinstance(owner, Box | tuple) else owner
    if (isinstance(member, FunctionType) and name not in getattr(holder, "__dict__", ())) or (
        holder is kind and isinstance(member, FunctionType)
    ):
        return bound(
            name, outside.read((id(kind), name), name, partial(getattr, kind, name, MISSING)), owner
        )
    return outside.read((id(holder), name), name, partial(getattr, holder, name, MISSING))


def put(run: Run, owner: Object, name: str, value: Object) -> None:
    if not (isinstance(owner, Box) and owner.kind not in (list, dict)):
        run.fail("only a field of a dataclass can be assigned to; return the new value instead")
    run.store.write(owner.cell, {**run.store.read(owner.cell), name: value})
