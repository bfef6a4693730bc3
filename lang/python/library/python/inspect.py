"""A model of `inspect.getattr_static`, by which packages find out what kind of data they have."""

from __future__ import annotations

import inspect
from functools import partial
from typing import Any

import numpy as np

from chad.lang.python.values.objects import Array, Deferred, Instance, Number, Object
from chad.lang.python.values.registry import define
from chad.lang.python.values.state import ReaderState


def _of_its_class(
    function: Any, state: ReaderState, obj: Object, /, *rest: Object, **named: Object
) -> Object:
    if isinstance(obj, Number | Array):
        kind = state.type_of(obj)
        obj = Deferred(np.zeros, (0,)) if kind is np.ndarray else Deferred(kind, ())
    elif isinstance(obj, Instance):
        return state.host.refuse("inspect.getattr_static", [obj])
    return state.host.run_or_refuse(function, (obj, *rest), named, may_withhold=True)


define("inspect.getattr_static", partial(_of_its_class, inspect.getattr_static))
