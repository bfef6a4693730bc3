"""Models of `dataclasses`."""

from __future__ import annotations

import dataclasses

from chad.lang.python.values.objects import Instance, Object
from chad.lang.python.values.registry import builtin
from chad.lang.python.values.state import ReaderState


@builtin("dataclasses.replace")
def _replace(state: ReaderState, value: Object, /, **changes: Object) -> Object:
    if not (isinstance(value, Instance) and dataclasses.is_dataclass(value.kind)):
        state.wrong("`replace` needs a dataclass that is an argument, or is made here", value)
    held = state.store.entries(value)
    kept = {each.name: held[each.name] for each in dataclasses.fields(value.kind) if each.init}
    return state.call(value.kind, **{**kept, **changes})
