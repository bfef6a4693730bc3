"""Compiled things on disk. Whatever goes wrong here costs a compilation and nothing else.

An entry is the SHA-256 of its key and its contents, and then the contents.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib
import os
import sys
import tempfile
from pathlib import Path

_PACKAGES = ("chad", "chad.lang", "chad.simplify", "chad.interp")
_SUFFIX = ".chad-code"
_MOST_BYTES = 256 << 20
_DIGEST_BYTES = 32


def folder() -> Path:
    if chosen := os.environ.get("CHAD_CACHE_DIR"):
        return Path(chosen)
    import platformdirs

    return Path(platformdirs.user_cache_dir("chad", appauthor=False))


@functools.cache
def _compiler_version() -> str:
    """Of the source itself, since a checkout changes without its version number."""
    homes = [Path(home) for name in _PACKAGES for home in importlib.import_module(name).__path__]
    digest = hashlib.sha256(sys.version.encode())
    for file in sorted({each for home in homes for each in home.rglob("*.*")}):
        if file.suffix in (".py", ".ad", ".lark"):
            digest.update(file.read_bytes())
    return digest.hexdigest()


def key_of(*description: object) -> str:
    return hashlib.sha256(ascii((_compiler_version(), description)).encode()).hexdigest()


def read(key: str) -> bytes | None:
    with contextlib.suppress(OSError):
        path = folder() / f"{key}{_SUFFIX}"
        stored = path.read_bytes()
        if stored[:_DIGEST_BYTES] == _digest(key, contents := stored[_DIGEST_BYTES:]):
            with contextlib.suppress(OSError):
                os.utime(path)  # the least recently used go first
            return contents
    return None


def write(key: str, contents: bytes) -> None:
    with contextlib.suppress(OSError):
        _write(folder() / f"{key}{_SUFFIX}", _digest(key, contents) + contents)
        if key.startswith("0"):  # one write in sixteen, since it reads the whole folder
            _prune(folder())


def _digest(key: str, contents: bytes) -> bytes:
    return hashlib.sha256(key.encode() + contents).digest()


def _write(path: Path, contents: bytes) -> None:
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    handle, partial = tempfile.mkstemp(_SUFFIX, dir=path.parent)
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(contents)
        os.replace(partial, path)
    finally:
        Path(partial).unlink(missing_ok=True)


def _prune(home: Path) -> None:
    entries = [
        (each.stat(), each) for each in (*home.glob(f"*{_SUFFIX}"), *home.glob("jax/*-cache"))
    ]
    kept = 0
    for status, entry in sorted(entries, key=lambda pair: -pair[0].st_mtime):
        kept += status.st_size
        if kept > _MOST_BYTES:
            entry.unlink()
