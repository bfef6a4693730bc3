"""Keep a simplified program in the cache, so that a new process need not differentiate it again."""

from __future__ import annotations

import contextlib
import marshal
from typing import NamedTuple

from chad._calling import freezing
from chad._calling.pipeline import Recipe
from chad.interp import cache
from chad.lang import ir
from chad.lang.arrays.types import Program
from chad.lang.errors import Raises
from chad.lang.ir.fingerprint import fingerprint


class _Identity(NamedTuple):
    """What a recipe starts from. A new process may have other files and classes for these."""

    description: object
    files: list[str]
    raises: list[Raises]


def program(recipe: Recipe, real: ir.DType, keep_rules: bool = False) -> Program:
    """Return `recipe.program(...)`, from the cache if it is there."""
    start = _identity(recipe) if recipe.options.backend != "reference" else None
    if start is None:
        return recipe.program(real, keep_rules=keep_rules)
    options = (recipe.name, recipe.derivations, recipe.options.simplify, recipe.inner, recipe.rung)
    key = cache.key_of(start.description, options, real, keep_rules)
    if contents := cache.read(key):
        files, frozen = marshal.loads(contents)
        renamed = dict(zip(files, start.files, strict=True))
        found: Program = freezing.thawed(frozen, start.raises, renamed)
        return found
    found = recipe.program(real, keep_rules=keep_rules)
    with contextlib.suppress(*freezing.FAULTS):
        shared = {id(each): at for at, each in enumerate(start.raises)}
        cache.write(
            key, marshal.dumps((start.files, freezing.frozen(found, shared, found.function)))
        )
    return found


def _identity(recipe: Recipe) -> _Identity | None:
    """Identify the start by its text, or else by its IR. Return None if it has a custom rule."""
    if not isinstance(start := recipe.module, Program):
        return _Identity(start.texts(), [], [])
    code = fingerprint(start.function)
    try:
        rules = freezing.frozen(code.rules, {})
    except freezing.FAULTS:
        return None
    locations = [start.location, *code.locations]
    files = list(dict.fromkeys(each.source.name for each in locations))
    texts = list(dict.fromkeys(each.source.text for each in locations))
    places = [(files.index(it.source.name), it.line, it.column) for it in locations]
    parameters = [f"{each.name}: {each.type}" for each in start.parameters]
    declared = parameters, str(start.result), start.has_tapes
    return _Identity((code.text, rules, texts, places, declared), files, code.raises)
