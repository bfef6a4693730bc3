"""The standard layout of each form of the language, which the printer and the formatter share.

Where a function takes `last`, that is the comments before the closing bracket.
"""

from __future__ import annotations

from collections.abc import Sequence

from chad.lang.text.layout import (
    NEW_LINE,
    NOTHING,
    SPACE,
    WIDTH,
    Document,
    Parts,
    group,
    indent,
    join,
    text,
    width,
)

_WIDEST_UNBROKEN = 19  # a lone item up to this width gains nothing from a line of its own
_WIDEST_LEAD = 40  # the widest arguments that may share a line with a last argument's `fn(...) {`

_GAP = group(SPACE)  # a space that becomes a new line only if the next item does not fit whole


class _Block(Parts):
    """A head with its braces. It has line breaks of its own, so brackets around it need none."""


class _BlockInBrackets(Parts):
    """A block in brackets, such as `sum(for i < n { ... })`. Outer brackets stay beside it."""


def _filled(items: Sequence[Document]) -> Parts:
    """Join items with commas, as many to a line as fit, or one to a line if any is too wide."""
    tall = any(width(each) > WIDTH for each in items)
    return join(text(",", SPACE if tall else _GAP), items)


def rows(lines: Sequence[tuple[Sequence[Document], Sequence[Document]]]) -> Parts:
    """Join items with commas, with a new line for each row. A row is its comments and its items."""
    return join(text(",", NEW_LINE), [text(*above, _filled(items)) for above, items in lines])


def bracketed(
    opening: str, items: Sequence[Document], closing: Document, last: Sequence[Document] = ()
) -> Parts:
    """Lay out items in brackets. If they do not fit on one line, they go on indented lines."""
    if not (items or last):
        return text(opening, closing)
    return group(opening, indent(NOTHING, _filled(items), *last), NOTHING, closing)


def listing(
    opening: str, items: Sequence[Document], closing: Document, last: Sequence[Document] = ()
) -> Parts:
    """Lay out items as `bracketed` does, but keep a lone block or short item by its brackets."""
    if len(items) == 1 and not last:
        whole = text(opening, items[0], closing)
        if isinstance(items[0], _Block):
            return _BlockInBrackets(whole.parts, whole.width)
        if isinstance(items[0], _BlockInBrackets) or width(items[0]) <= _WIDEST_UNBROKEN:
            return whole
    return bracketed(opening, items, closing, last)


def ending_in_function(opening: str, items: Sequence[Document], closing: str) -> Parts:
    """Lay out arguments that end in a `fn`, whose head stays on the line of the call."""
    if len(items) == 1 or sum(width(each) + 2 for each in items[:-1]) > _WIDEST_LEAD:
        return listing(opening, items, closing)
    return text(opening, join(", ", items), closing)


def subscript(indices: Sequence[Document]) -> Parts:
    return text("[", indent(group(_filled(indices))), "]")


def operation(symbol: Document, right: Document) -> Parts:
    """Lay out an operator and its right operand. A long line breaks before the operator."""
    return indent(_GAP, text(symbol, " ", right))


def reason(message: Document) -> Parts:
    """Lay out the message that follows the condition of an `assert`."""
    return text(",", indent(_GAP, message))


def change(place: Document, value: Document) -> Parts:
    """Lay out one update: `with place = value`."""
    return text("with ", place, " = ", value)


def updated(array: Document, changes: Sequence[Document]) -> Parts:
    """Lay out an array and its updates. Several that do not fit on one line get a line each."""
    if len(changes) == 1:
        return text(array, " ", changes[0])
    return text(array, group(indent(SPACE, join(SPACE, changes))))


def braces(items: Sequence[Document], last: Sequence[Document] = (), spread: bool = False) -> Parts:
    """Lay out statements in braces.

    They break with the group that they are put in, and always if `spread` or if there are several.
    """
    if not (items or last):
        return text("{}")
    gap = NEW_LINE if spread or len(items) > 1 else SPACE
    return text("{", indent(gap, join(NEW_LINE, items), *last), gap, "}")


def arms(items: Sequence[Document], last: Sequence[Document] = ()) -> Parts:
    return braces([join(text(",", SPACE), items)], last)


def block(head: Document, body: Document) -> Parts:
    """Lay out a head, such as `for i < n`, and its braces, as one group."""
    whole = text(head, " ", body)
    return _Block(whole.parts, whole.width, grouped=True)


def condition(test: Document, body: Document) -> Parts:
    return text("if ", indent(test), " ", body)


def branches(clauses: Sequence[Document], before_else: Sequence[Sequence[Document]] = ()) -> Parts:
    """Lay out an `if` and its `else`s, whose braces all break together."""
    parts = [clauses[0]]
    for position, clause in enumerate(clauses[1:]):
        parts += [" ", *(before_else[position] if before_else else ()), "else ", clause]
    return group(*parts)


def ranges(items: Sequence[Document]) -> Parts:
    return text("for ", indent(group(_filled(items))))


def accumulators(starts: Sequence[Document]) -> Parts:
    return text("accum ", indent(indent(group(_filled(starts)))))


def fold(keyword: str, pattern: Document, start: Document, over: Document) -> Parts:
    """Lay out the head of a `loop` or a `scan`."""
    return text(f"{keyword} ", indent(indent(pattern, " =", _GAP, start, _GAP, over)))


def file(items: Sequence[Document], last: Sequence[Document] = ()) -> Parts:
    return text(join(NEW_LINE, items), *last, NEW_LINE)
