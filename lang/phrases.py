"""Pieces of .ad text that know how tightly they bind, and so where brackets are needed."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from chad.lang.layout import (
    NEW_LINE,
    NOTHING,
    SPACE,
    Document,
    Parts,
    bracketed,
    filled,
    group,
    indent,
    join,
    text,
    width,
)

BRACED, OR, AND, NOT, COMPARISON, SUM, PRODUCT, UNARY, POWER, ATOM = range(10)

_LEVELS = {
    "or": OR,
    "and": AND,
    **dict.fromkeys(["<", "<=", ">", ">=", "==", "!="], COMPARISON),
    **dict.fromkeys(["+", "-"], SUM),
    **dict.fromkeys(["*", "/", "//", "%"], PRODUCT),
    "**": POWER,
}


@dataclass(frozen=True)
class Loop:
    ranges: tuple[Phrase, ...]
    lines: tuple[Phrase, ...]
    value: Phrase | None
    summed: bool


@dataclass(frozen=True)
class Phrase:
    document: Document
    level: int = ATOM
    mentions: frozenset[str] = frozenset()  # the variables in it
    loop: Loop | None = None  # if it is one, so that an outer loop can share its head
    is_branch: bool = False
    binds: tuple[Phrase, Phrase] | None = None  # the pattern and the value, if it is a `let`

    @property
    def width(self) -> int:
        return width(self.document)

    def at(self, level: int) -> Document:
        return self.document if self.level >= level else text("(", self.document, ")")


def _mentions(phrases: Iterable[Phrase | None]) -> frozenset[str]:
    return frozenset().union(*(each.mentions for each in phrases if each))


def variable(name: str) -> Phrase:
    return Phrase(name, mentions=frozenset([name]))


def sentence(*parts: Phrase | Document, level: int = BRACED) -> Phrase:
    documents = (each.document if isinstance(each, Phrase) else each for each in parts)
    return Phrase(
        text(*documents), level, _mentions(each for each in parts if isinstance(each, Phrase))
    )


def prefix(symbol: str, operand: Phrase) -> Phrase:
    if symbol == "not":
        return Phrase(text("not ", operand.at(SUM)), NOT, operand.mentions)
    return Phrase(text(symbol, operand.at(POWER + 1)), UNARY, operand.mentions)


def infix(left: Phrase, symbol: str, right: Phrase) -> Phrase:
    level = _LEVELS[symbol]
    first = left.at(level + (level in (COMPARISON, POWER)))
    tail = indent(
        group(SPACE), text(f"{symbol} ", right.at(UNARY if level == POWER else level + 1))
    )
    return Phrase(text(first, tail), level, left.mentions | right.mentions)


def listing(opening: str, items: Sequence[Phrase], closing: str) -> Phrase:
    if len(items) == 1 and (items[0].loop or items[0].width < 20):  # sum(for i < n {
        document = text(opening, items[0].document, closing)
    else:
        document = bracketed(opening, (each.document for each in items), closing)
    return Phrase(document, ATOM, _mentions(items))


def call(function: str, *arguments: Phrase) -> Phrase:
    return listing(f"{function}(", arguments, ")")


def tuple_of(items: Sequence[Phrase]) -> Phrase:
    return listing("(", items, ",)" if len(items) == 1 else ")")


def packed(items: Sequence[Phrase]) -> Phrase:
    """Values as one: the value itself, or a tuple of several."""
    return tuple_of(items) if len(items) > 1 else items[0]


def record_of(labels: Sequence[str], items: Sequence[Phrase]) -> Phrase:
    entries = [text(f"{label}: ", item.document) for label, item in zip(labels, items, strict=True)]
    return Phrase(bracketed("{", entries, "}"), ATOM, _mentions(items))


def subscript(array: Phrase, indices: Sequence[Phrase]) -> Phrase:
    if not indices:
        return array
    inside = filled(each.document for each in indices)
    return Phrase(
        text(array.at(ATOM), "[", indent(inside), "]"), ATOM, _mentions([array, *indices])
    )


def _braces(lines: Sequence[Phrase], value: Phrase | None) -> Parts:
    items: list[Document] = [text(line.document, ";") for line in lines]
    items += [value.document] if value else []
    if not items:
        return text("{}")
    gap = NEW_LINE if len(items) > 1 else SPACE
    return text("{", indent(gap, join(NEW_LINE, items)), gap, "}")


def block(head: Phrase, lines: Sequence[Phrase], value: Phrase | None) -> Phrase:
    return Phrase(
        group(head.document, " ", _braces(lines, value)), BRACED, _mentions([head, *lines, value])
    )


def branch(
    test: Phrase,
    then: tuple[Sequence[Phrase], Phrase | None],
    otherwise: tuple[Sequence[Phrase], Phrase | None],
) -> Phrase:
    parts: list[Document] = ["if ", indent(test.at(OR)), " ", _braces(*then)]
    lines, value = otherwise
    rest = [*lines, *([value] if value else [])]
    if len(rest) == 1 and rest[0].is_branch and isinstance(rest[0].document, Parts):
        parts += [" else ", *rest[0].document.parts]
    elif rest:
        parts += [" else ", _braces(*otherwise)]
    return Phrase(
        group(*parts), BRACED, _mentions([test, *then[0], then[1], *rest]), is_branch=True
    )


def loop(
    index: str, bound: Phrase, lines: Sequence[Phrase], value: Phrase | None, summed_by: str = ""
) -> Phrase:
    """`summed_by` is how `sum` is spelled here, if the loop is a sum."""
    own = Loop(
        (sentence(f"{index} < ", tight(bound, SUM)),),
        tuple(lines),
        value,
        bool(summed_by),
    )
    rest = [*lines, *([value] if value else [])]
    inner = rest[0].loop if len(rest) == 1 else None
    if (
        inner
        and inner.summed == own.summed
        and bool(value) == bool(inner.value)
        and index not in _mentions(inner.ranges)
    ):
        own = Loop(own.ranges + inner.ranges, inner.lines, inner.value, own.summed)
    head = Phrase(
        text("for ", indent(filled(each.document for each in own.ranges))),
        mentions=_mentions(own.ranges),
    )
    built = block(head, own.lines, own.value)
    if summed_by:
        return Phrase(
            text(f"{summed_by}(", built.document, ")"), ATOM, built.mentions - {index}, own
        )
    return Phrase(built.document, BRACED, built.mentions - {index}, own)


def tight(phrase: Phrase, level: int) -> Phrase:
    """In brackets, unless it binds at least as tightly as `level`."""
    return Phrase(phrase.at(level), ATOM, phrase.mentions)


def fold(
    keyword: str,
    pattern: Phrase,
    start: Phrase,
    over: Phrase,
    lines: Sequence[Phrase],
    value: Phrase | None,
) -> Phrase:
    """`loop` or `scan`"""
    gap = group(SPACE)
    head = text(
        f"{keyword} ", indent(indent(pattern.document, " =", gap, start.at(OR), gap, over.document))
    )
    return block(Phrase(head, mentions=_mentions([start, over])), lines, value)


def update(array: Phrase, places: Sequence[Phrase], value: Phrase) -> Phrase:
    target = subscript(sentence(tight(array, OR), " with ", level=ATOM), places)
    return sentence(target, " = ", tight(value, OR))


def definition(
    name: str, parameters: Sequence[str], lines: Sequence[Phrase], value: Phrase
) -> Document:
    head = group(f"def {name}(", indent(NOTHING, filled(parameters)), NOTHING, ") {")
    items = [*(text(line.document, ";") for line in lines), value.document]
    return text(head, indent(NEW_LINE, join(NEW_LINE, items)), NEW_LINE, "}\n")
