"""Attributes and methods."""

from __future__ import annotations

import inspect
import math
import sys
from dataclasses import dataclass
from functools import cached_property, partial
from types import FunctionType, ModuleType

import numpy as np

from chad.lang.errors import suggestion
from chad.lang.python import containers, lists
from chad.lang.python.objects import Box, Builtin, Number, Object, Rows
from chad.lang.python.outside import MISSING, Outside
from chad.lang.python.registry import FUNCTIONS, METHODS, PROPERTIES
from chad.lang.python.run import Run, special_method

_FIXED = (math.__name__, np.__name__, "scipy", "chad", "functools", "operator")


def bound(name: str, function: Object, owner: Object) -> Builtin:
    return Builtin(name, lambda run, /, *rest, **named: run.call(function, owner, *rest, **named))


@dataclass(frozen=True)
class Super:
    """What `super()` gives in a method of `after`."""

    after: type
    owner: Object


def _inherited(run: Run, found: Super, name: str) -> Object:
    owner = found.owner
    classes = (owner.kind if isinstance(owner, Box) else type(owner)).__mro__
    later = classes[classes.index(found.after) + 1 :] if found.after in classes else ()
    member = next((vars(each)[name] for each in later if name in vars(each)), None)
    if member is object.__init__:
        return Builtin(name, lambda run: None)
    if not isinstance(member, FunctionType):
        run.fail("`super()` can only call a plain method; name the class instead")
    return bound(name, member, owner)


def get(run: Run, outside: Outside, owner: Object, name: str) -> Object:
    if type(owner).__module__.startswith("scipy.stats.") and (law := _distribution(owner, name)):
        return law
    if isinstance(owner, Super):
        return _inherited(run, owner, name)
    if isinstance(owner, str) and hasattr(owner, name):
        return Builtin(name, partial(_of_string, getattr(owner, name)))
    if (
        isinstance(owner, tuple)
        and name in ("index", "count")
        and name not in getattr(owner, "_fields", ())
    ):
        return bound(name, METHODS[list, name], owner)
    kind = run.type_of(owner)
    if issubclass(kind, np.number) or isinstance(owner, Number | int | float):
        kind = np.ndarray  # whose methods a scalar has too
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
    if hasattr(kind, "_fields") and name == "_asdict":
        fields = dict(zip(owner._fields, owner, strict=True))
        return Builtin(name, lambda run: run.new_box(dict, fields))
    if isinstance(owner, ModuleType) and owner.__name__.partition(".")[0] in _FIXED:
        value = getattr(owner, name, MISSING)
    else:
        value = _of_object(run, outside, owner, kind, name)
    if value is MISSING:
        run.dead_end(
            f"{run.describe(owner)} has no attribute `{name}`{suggestion(name, dir(owner))}"
        )
    return value


def _distribution(owner: Object, name: str) -> Object:
    law = type(owner).__name__.removesuffix("_gen")
    is_scipys = getattr(sys.modules.get("scipy.stats"), law, None) is owner
    return FUNCTIONS.get(f"scipy.stats.{law}.{name}") if is_scipys else None


def _of_string(method: Object, run: Run, /, *arguments: Object) -> Object:
    given = (
        containers.unrolled(run, lists.items(run, each), "the length of this list")
        if lists.is_list(each)
        else each
        for each in arguments
    )
    try:
        found = method(*(containers.key_of(run, each) for each in given))
    except (LookupError, TypeError, ValueError) as error:
        run.dead_end(str(error))
    return run.new_box(list, tuple(found)) if isinstance(found, list) else found


def _of_object(run: Run, outside: Outside, owner: Object, kind: type, name: str) -> Object:
    member = inspect.getattr_static(kind, name, MISSING)
    if isinstance(member, property) and isinstance(member.fget, FunctionType):
        return run.call(member.fget, owner)
    if isinstance(member, cached_property) and isinstance(owner, Box):
        put(run, owner, name, found := run.call(member.func, owner))
        return found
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
    member = inspect.getattr_static(owner.kind, name, None)
    if isinstance(member, property) and member.fset:
        run.call(member.fset, owner, value)
        return
    if special_method(owner, "__setattr__") or (
        hasattr(member, "__set__") and not inspect.ismemberdescriptor(member)
    ):
        run.fail(f"`{owner.kind.__name__}` has its own way to set `{name}`; use a plain field")
    run.store.write(owner.cell, {**run.store.read(owner.cell), name: value})
