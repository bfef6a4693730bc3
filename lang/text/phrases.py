"""Pieces of .ad text that know how tightly they bind, and so where brackets are needed."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from chad.lang.errors import printable
from chad.lang.text import style
from chad.lang.text.layout import Document, text, width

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
    clauses: tuple[Document, ...] = ()  # if it is an `if`, so that an `else` can lead into it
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
    tail = style.operation(symbol, right.at(UNARY if level == POWER else level + 1))
    return Phrase(text(first, tail), level, left.mentions | right.mentions)


def _documents(phrases: Iterable[Phrase]) -> list[Document]:
    return [each.document for each in phrases]


def listing(opening: str, items: Sequence[Phrase], closing: str) -> Phrase:
    return Phrase(style.listing(opening, _documents(items), closing), ATOM, _mentions(items))


def call(function: str, *arguments: Phrase) -> Phrase:
    return listing(f"{function}(", arguments, ")")


def tuple_of(items: Sequence[Phrase]) -> Phrase:
    return listing("(", [sentence(items[0], ",")] if len(items) == 1 else items, ")")


def packed(items: Sequence[Phrase]) -> Phrase:
    """Values as one: the value itself, or a tuple of several."""
    return tuple_of(items) if len(items) > 1 else items[0]


def record_of(labels: Sequence[str], items: Sequence[Phrase]) -> Phrase:
    entries = [text(f"{label}: ", item.document) for label, item in zip(labels, items, strict=True)]
    return Phrase(style.bracketed("{", entries, "}"), ATOM, _mentions(items))


def subscript(array: Phrase, indices: Sequence[Phrase]) -> Phrase:
    if not indices:
        return array
    inside = style.subscript(_documents(indices))
    return Phrase(text(array.at(ATOM), inside), ATOM, _mentions([array, *indices]))


def _body(lines: Sequence[Phrase], value: Phrase | None) -> list[Document]:
    return [*(text(line.document, ";") for line in lines), *([value.document] if value else [])]


def block(head: Phrase, lines: Sequence[Phrase], value: Phrase | None) -> Phrase:
    document = style.block(head.document, style.braces(_body(lines, value)))
    return Phrase(document, BRACED, _mentions([head, *lines, value]))


def branch(
    test: Phrase,
    then: tuple[Sequence[Phrase], Phrase | None],
    otherwise: tuple[Sequence[Phrase], Phrase | None],
) -> Phrase:
    clauses: list[Document] = [style.condition(test.at(OR), style.braces(_body(*then)))]
    lines, value = otherwise
    rest = [*lines, *([value] if value else [])]
    if len(rest) == 1 and rest[0].clauses:
        clauses += rest[0].clauses
    elif rest:
        clauses.append(style.braces(_body(*otherwise)))
    mentions = _mentions([test, *then[0], then[1], *rest])
    return Phrase(style.branches(clauses), BRACED, mentions, clauses=tuple(clauses))


def match(subject: Phrase, arms: Sequence[Phrase]) -> Phrase:
    document = style.block(text("match ", subject.document), style.arms(_documents(arms)))
    return Phrase(document, BRACED, _mentions([subject, *arms]))


def accum(starts: Sequence[Phrase], lines: Sequence[Phrase], value: Phrase | None) -> Phrase:
    head = Phrase(style.accumulators(_documents(starts)), mentions=_mentions(starts))
    return block(head, lines, value)


def assertion(test: Phrase, message: str) -> Phrase:
    """A string has no escapes, so it must hold nothing that would end it or drive a terminal."""
    spelled = printable(message).replace('"', "'")
    return sentence("assert ", test, style.reason(f'"{spelled}"'))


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
    head = Phrase(style.ranges(_documents(own.ranges)), mentions=_mentions(own.ranges))
    built = block(head, own.lines, own.value)
    if summed_by:
        return Phrase(call(summed_by, built).document, ATOM, built.mentions - {index}, own)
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
    head = style.fold(keyword, pattern.document, start.at(OR), over.document)
    return block(Phrase(head, mentions=_mentions([start, over])), lines, value)


def update(array: Phrase, places: Sequence[Phrase], value: Phrase) -> Phrase:
    change = style.change(style.subscript(_documents(places)), value.at(OR))
    return Phrase(style.updated(array.at(OR), [change]), BRACED, _mentions([array, *places, value]))


def definition(
    name: str, parameters: Sequence[Phrase], lines: Sequence[Phrase], value: Phrase
) -> Document:
    head = style.bracketed(f"def {name}(", _documents(parameters), ")")
    return style.file([style.block(head, style.braces(_body(lines, value), spread=True))])
