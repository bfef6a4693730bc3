"""Find the texts that were typed at a prompt or given to `python -c`, wherever Python keeps them.

These are only candidates. `source.py` accepts one if it compiles to the function's own bytecode.
"""

from __future__ import annotations

import inspect
import itertools
import linecache
import re
import sys
import textwrap
from collections.abc import Iterator
from types import CodeType

_PROMPT = re.compile(r"<(stdin|console|python-input)[-\d]*>[-\d]*")
_LINES_OF_HISTORY = 5000


def texts_of(code: CodeType) -> Iterator[str]:
    """Yield the texts that may have defined this code, the most likely first."""
    filename = code.co_filename
    # Since 3.13, Python keeps what it reads from its prompts, under keys that have changed twice.
    for key, entry in [*getattr(linecache, "_interactive_cache", {}).items()][::-1]:
        if key[0] == filename:
            yield "".join(entry[2])
    for name, entry in [*linecache.cache.items()][::-1]:
        if name.startswith(f"{filename}-") and len(entry) > 1:
            yield "".join(entry[2])
    if filename == "<string>" and sys.argv[:1] == ["-c"]:
        for word in sys.orig_argv[1:]:  # the text may be joined to its option, as in `-Ic...`
            text = re.sub(r"^-\w*?c", "", word)
            yield from (text, textwrap.dedent(text))
    if _PROMPT.fullmatch(filename):
        yield from _being_run()
        yield from _in_history(code)


def _being_run() -> Iterator[str]:
    """Yield the statement that a `code.InteractiveConsole` is running, which it then forgets."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_code.co_qualname == "InteractiveInterpreter.runsource":
            yield str(frame.f_locals.get("source", ""))


def _in_history(code: CodeType) -> Iterator[str]:
    """Yield the statements in a terminal's history that define a function of this name."""
    if not hasattr(readline := sys.modules.get("readline"), "get_history_item"):
        return
    assert readline
    last = readline.get_current_history_length()
    places = range(max(last - _LINES_OF_HISTORY, 0), last + 1)
    lines = [f"{line}\n" for at in places if (line := readline.get_history_item(at))]
    word = "lambda" if code.co_name == "<lambda>" else f"def {code.co_name}"
    for at in reversed(range(len(lines))):
        if word not in lines[at]:
            continue
        # The code's first line is that of its first decorator, and is counted from the statement's.
        first = at
        while word != "lambda" and first and lines[first - 1].lstrip().startswith("@"):
            first -= 1
        rest = itertools.takewhile(_continues, lines[at + 1 :])
        yield "".join([*lines[max(first + 1 - code.co_firstlineno, 0) : at + 1], *rest])


def _continues(line: str) -> bool:
    return line[0] in " \t)]}#"


def why_none(code: CodeType, name: str) -> str:
    """Return the message that refuses a function for which no text was found."""
    advice = "define it in a file or a notebook"
    if not _PROMPT.fullmatch(code.co_filename):
        return f"Python has kept no source for `{name}`; {advice}"
    if code.co_filename == "<console>":
        place = "in this console"
    elif not (hasattr(sys, "ps1") or sys.flags.interactive):
        place = "from its standard input"
    else:
        place = "at this prompt"
    advice += ", or use IPython"
    if sys.version_info < (3, 13) or place != "at this prompt":
        advice += " or the prompt of Python 3.13 or later"
    return f"Python has kept no source for `{name}`, which it read {place}; {advice}"
