"""Find the comments and blank lines of a source, which the parser skips, for the formatter."""

from __future__ import annotations

import re
from collections import deque

from chad.lang.text.layout import Remark

_STRING_OR_COMMENT = re.compile(r'"[^"\n]*"|#[^\n]*')
_BLANK_LINE = Remark()


def find(text: str) -> list[tuple[int, str]]:
    """Return the position and the text of each comment, in a source that is known to parse."""
    found = _STRING_OR_COMMENT.finditer(text)
    return [(each.start(), each[0].rstrip()) for each in found if each[0].startswith("#")]


class Comments:
    """Hands out the comments of a source in order, each one once.

    The formatter asks only at places where a line may start. A comment from anywhere else moves to
    the next such place.
    """

    def __init__(self, text: str) -> None:
        self._text = text
        self._waiting = deque(find(text))

    def breaks_before(self, position: int) -> int:
        """Count the line ends in the white space before a position. The file's start is one."""
        start = position
        while start and self._text[start - 1].isspace():
            start -= 1
        return self._text.count("\n", start, position) + (start == 0)

    def before(self, position: int) -> list[Remark]:
        """Take the comments before a position, without any blank lines."""
        return [each for each in self._take(position) if each.text]

    def before_line(self, position: int, first: bool, closing: bool = False) -> list[Remark]:
        """Take the comments and the blank lines before a position where a line starts.

        Several blank lines become one. Those at the start (`first`) or the end (`closing`) of a
        block or the file are dropped.
        """
        remarks = self._take(position)
        if not closing and self.breaks_before(position) > 1:
            remarks.append(_BLANK_LINE)
        start = int(bool(remarks) and remarks[0].trailing)
        if first and remarks[start : start + 1] == [_BLANK_LINE]:
            del remarks[start]
        return remarks

    def _take(self, position: int) -> list[Remark]:
        remarks: list[Remark] = []
        while self._waiting and self._waiting[0][0] < position:
            start, comment = self._waiting.popleft()
            breaks = self.breaks_before(start)
            if breaks > 1:
                remarks.append(_BLANK_LINE)
            remarks.append(Remark(comment, trailing=not (breaks or remarks)))
        return remarks
