"""A text that only functions with the same code share, for the keys of the cache."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from chad.lang import ir
from chad.lang.errors import NOWHERE, Location, Raises


class Fingerprint(NamedTuple):
    """The text refers to locations and to classes of exceptions by their places in these lists."""

    text: str
    locations: list[Location]
    raises: list[Raises]
    rules: list[ir.Rule]  # whose code is not in the text


def fingerprint(function: ir.Function, known_raises: Sequence[Raises] = ()) -> Fingerprint:
    numbers: dict[ir.Var, str] = {}
    locations, words, rules = {NOWHERE: 0}, [], []
    raises = {each: at for at, each in enumerate(known_raises)}
    pending: list[Any] = [function.body, function.parameters]
    while pending:
        if (kind := type(item := pending.pop())) is ir.Var:
            if item not in numbers:
                numbers[item] = f"%{len(numbers)}"
                words.append(item.dtype.value)
                pending.append(item.shape)
            words.append(numbers[item])
        elif kind is tuple:
            words.append(f"({len(item)}")
            pending += item[::-1]
        elif kind is ir.Const:
            words.append(f"{item.value!r}:{item.dtype}")
        elif kind is Location:
            words.append(f"@{locations.setdefault(item, len(locations))}")
        elif isinstance(item, type):
            words.append(f"!{raises.setdefault(item, len(raises))}")
        elif kind is ir.Rule:
            rules.append(item)
        elif item is None or isinstance(item, str | int):
            words.append(ascii(item))
        else:
            words.append(kind.__name__)
            pending += [getattr(item, each) for each in kind.__match_args__][::-1]
    return Fingerprint(" ".join(words), list(locations), list(raises), rules)
