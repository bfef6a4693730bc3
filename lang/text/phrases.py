"""Build pieces of .ad text for the printer.

Each piece, a `Phrase`, knows the precedence of its outermost operator. So brackets are added only
where they are needed.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from chad.lang.errors import printable
from chad.lang.frozen import frozen
from chad.lang.text import style
from chad.lang.text.layout import Document, text, width
from chad.lang.text.remarks import Origin

BRACED, OR, AND, NOT, COMPARISON, SUM, PRODUCT, UNARY, POWER, ATOM = range(10)

_LEVELS = {
    "or": OR,
    "and": AND,
    **dict.fromkeys(["<", "<=", ">", ">=", "==", "!="], COMPARISON),
    **dict.fromkeys(["+", "-"], SUM),
    **dict.fromkeys(["*", "/", "//", "%"], PRODUCT),
    "**": POWER,
}


@frozen
class Loop:
    """The parts of a printed `for`, which are kept so that nested loops can merge their heads."""

    ranges: tuple[Phrase, ...]
    lines: tuple[Phrase, ...]
    value: Phrase | None
    summed: bool


@frozen
class Phrase:
    """A piece of .ad text. `level` is the precedence of its outermost operator."""

    document: Document
    level: int = ATOM
    mentions: frozenset[str] = frozenset()  # the names of the variables in it
    loop: Loop | None = None  # set for a `for`, so that an outer loop can share its head
    clauses: tuple[Document, ...] = ()  # set for an `if`, so that it can continue an `else if`
    binds: tuple[Phrase, Phrase] | None = None  # set for a `let`: its pattern and its value
    origin: Origin | None = None  # set for a whole line

    @property
    def width(self) -> int:
        return width(self.document)

    def at(self, level: int) -> Document:
        """Return the document, in brackets if it binds less tightly than `level`."""
        return self.document if self.level >= level else text("(", self.document, ")")


def _mentions(phrases: Iterable[Phrase | None]) -> frozenset[str]:
    return frozenset().union(*(each.mentions for each in phrases if each))


def variable(name: str) -> Phrase:
    return Phrase(name, mentions=frozenset([name]))


def sentence(*parts: Phrase | Document, level: int = BRACED) -> Phrase:
    """Concatenate phrases and plain text into one phrase."""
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
    """Return several values as a tuple, or a single value as itself."""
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
    """Return `head { lines; value }`."""
    document = style.block(head.document, style.braces(_body(lines, value)))
    return Phrase(document, BRACED, _mentions([head, *lines, value]))


def branch(
    test: Phrase,
    then: tuple[Sequence[Phrase], Phrase | None],
    otherwise: tuple[Sequence[Phrase], Phrase | None],
) -> Phrase:
    """Return an `if`. Each side is its lines and its value. A nested `if` becomes `else if`."""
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
    """Return an `assert` statement.

    Strings in .ad have no escapes, so double quotes and control characters are replaced.
    """
    spelled = printable(message).replace('"', "'")
    return sentence("assert ", test, style.reason(f'"{spelled}"'))


def loop(
    index: str, bound: Phrase, lines: Sequence[Phrase], value: Phrase | None, summed_by: str = ""
) -> Phrase:
    """Return a `for` loop. Directly nested loops merge into `for i < n, j < m` where they can.

    If the loop is a sum, `summed_by` is the spelling of `sum`, which may be `std.sum`.
    """
    own = Loop(
        (sentence(f"{index} < ", bracket_below(bound, SUM)),),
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


def bracket_below(phrase: Phrase, level: int) -> Phrase:
    """Return the phrase, in brackets if it binds less tightly than `level`."""
    return Phrase(phrase.at(level), ATOM, phrase.mentions)


def fold(
    keyword: str,
    pattern: Phrase,
    start: Phrase,
    over: Phrase,
    lines: Sequence[Phrase],
    value: Phrase | None,
) -> Phrase:
    """Return a `loop` or a `scan`, as `keyword` says."""
    head = style.fold(keyword, pattern.document, start.at(OR), over.document)
    return block(Phrase(head, mentions=_mentions([start, over])), lines, value)


def update(array: Phrase, places: Sequence[Phrase], value: Phrase) -> Phrase:
    """Return `array with [places] = value`."""
    change = style.change(style.subscript(_documents(places)), value.at(OR))
    return Phrase(style.updated(array.at(OR), [change]), BRACED, _mentions([array, *places, value]))


def definition(
    name: str, parameters: Sequence[Phrase], lines: Sequence[Phrase], value: Phrase
) -> Document:
    """Return the document of a file that holds one `def`."""
    head = style.bracketed(f"def {name}(", _documents(parameters), ")")
    return style.file([style.block(head, style.braces(_body(lines, value), spread=True))])
