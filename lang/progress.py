"""Show what is being compiled during a long wait, on a terminal or in a notebook.

The line goes to standard error, and is erased when the wait is over. Elsewhere nothing is printed.
"""

from __future__ import annotations

import contextlib
import sys
import threading
import time
from collections.abc import Iterator
from contextvars import ContextVar
from typing import TextIO

from chad.lang.errors import printable

QUIET_SECONDS = 2.0
_TICK_SECONDS = 0.5
_PAUSE_SECONDS = 0.25  # stages with less time between them are one wait
_LONGEST_NAME = 32  # since a line that wraps cannot be erased

_subject: ContextVar[str] = ContextVar("subject", default="a function")
_wait = threading.local()  # when this thread's wait has `begun`, and when its latest stage `ended`


@contextlib.contextmanager
def about(name: str) -> Iterator[None]:
    """Name the function that the stages inside the `with` work on."""
    token = _subject.set(f"`{printable(name)[:_LONGEST_NAME]}`")
    try:
        yield
    finally:
        _subject.reset(token)


@contextlib.contextmanager
def stage(doing: str) -> Iterator[None]:
    """Show a stage such as "reading" while the `with` lasts, if the whole wait has been long."""
    stream, now = sys.stderr, time.monotonic()
    if not _is_watched(stream) or (ended := getattr(_wait, "ended", -_PAUSE_SECONDS)) is None:
        yield  # None means that another stage is around this one
        return
    if now - ended >= _PAUSE_SECONDS:
        _wait.begun = now
    done, text = threading.Event(), f"chad: {doing} {_subject.get()}"
    ticker = threading.Thread(target=_tick, args=(stream, text, _wait.begun, done), daemon=True)
    with contextlib.suppress(RuntimeError):  # no thread can start
        ticker.start()
    try:
        _wait.ended = None
        yield
    finally:
        _wait.ended = time.monotonic()
        done.set()
        if ticker.is_alive():
            ticker.join()


def _is_watched(stream: TextIO | None) -> bool:
    is_notebook = any(each.__module__.startswith("ipykernel.") for each in type(stream).__mro__)
    try:
        return is_notebook or (stream is not None and stream.isatty())
    except (AttributeError, ValueError):  # it is no real file, or is closed
        return False


def _tick(stream: TextIO, text: str, begun: float, done: threading.Event) -> None:
    shown, pause = "", begun + QUIET_SECONDS - time.monotonic()
    with contextlib.suppress(OSError, ValueError):
        while not done.wait(pause):
            shown, pause = f"{text}, {time.monotonic() - begun:.0f} s so far", _TICK_SECONDS
            print(f"\r{shown}", end="", file=stream, flush=True)
        if shown:
            print(f"\r{' ' * len(shown)}\r", end="", file=stream, flush=True)
