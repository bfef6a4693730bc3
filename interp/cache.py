"""The cache on disk, of readings, programs and machine code.

A fault here only costs a compilation, and never raises. Each entry is a file that holds the SHA-256
of its key and contents, and then the contents.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

_PACKAGES = ("chad", "chad.lang", "chad.simplify", "chad.interp")
_SUFFIX = ".chad-code"
_MOST_BYTES = 256 << 20
_LEAST_BYTES = 64 << 10  # what a small entry counts as, so that listing the folder stays quick
_DIGEST_BYTES = 32


def folder() -> Path:
    """Return the cache's folder: `CHAD_CACHE_DIR`, or else the platform's user cache."""
    if chosen := os.environ.get("CHAD_CACHE_DIR"):
        return Path(chosen)
    import platformdirs

    return Path(platformdirs.user_cache_dir("chad", appauthor=False))


@functools.cache
def _compiler_version() -> str:
    """Identify chad's source, since a checkout can change without a new version number.

    As for Python's own bytecode, a file counts as changed if its size or its time has.
    """
    homes = [home for name in _PACKAGES for home in importlib.import_module(name).__path__]
    files = sorted({each for home in homes for each in _sources_in(home)})
    return hashlib.sha256(ascii((sys.version, np.__version__, files)).encode()).hexdigest()


def _sources_in(folder: str) -> Iterator[tuple[str, int, int]]:
    for entry in os.scandir(folder):  # `pathlib` would take longer than all the rest
        if entry.name.endswith((".py", ".ad", ".lark")):
            yield entry.path, entry.stat().st_size, entry.stat().st_mtime_ns
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _sources_in(entry.path)


def key_of(*description: object) -> str:
    """Return the key for an entry: a hash of its description and of the compiler's version."""
    return hashlib.sha256(ascii((_compiler_version(), description)).encode()).hexdigest()


def read(key: str) -> bytes | None:
    """Return the contents of an entry, or None if it is missing or corrupt."""
    with contextlib.suppress(OSError):
        path = folder() / f"{key}{_SUFFIX}"
        stored = path.read_bytes()
        if stored[:_DIGEST_BYTES] == _digest(key, contents := stored[_DIGEST_BYTES:]):
            with contextlib.suppress(OSError):
                os.utime(path)  # mark it as used, since pruning removes the oldest first
            return contents
    return None


def write(key: str, contents: bytes) -> None:
    """Store an entry if the folder allows it. Now and then, prune the cache."""
    with contextlib.suppress(OSError):
        _write(folder() / f"{key}{_SUFFIX}", _digest(key, contents) + contents)
        if key.startswith("0"):  # one write in sixteen, since pruning lists the whole folder
            _prune(folder())


def _digest(key: str, contents: bytes) -> bytes:
    return hashlib.sha256(key.encode() + contents).digest()


def _write(path: Path, contents: bytes) -> None:
    """Write a file atomically, so that another process never reads half of it."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    handle, partial = tempfile.mkstemp(_SUFFIX, dir=path.parent)
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(contents)
        os.replace(partial, path)
    finally:
        Path(partial).unlink(missing_ok=True)


def _prune(home: Path) -> None:
    """Delete the least recently used entries, ours and JAX's, to stay within the limit."""
    entries = [
        (each.stat(), each) for each in (*home.glob(f"*{_SUFFIX}"), *home.glob("jax/*-cache"))
    ]
    kept = 0
    for status, entry in sorted(entries, key=lambda pair: -pair[0].st_mtime):
        kept += max(status.st_size, _LEAST_BYTES)
        if kept > _MOST_BYTES:
            entry.unlink()
