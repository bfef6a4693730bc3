"""Object code on disk. Whatever goes wrong here costs a compilation and nothing else.

An entry is the SHA-256 of its key and its contents, then one line of JSON, then the code.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import json
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import platformdirs

import chad.interp
import chad.lang
import chad.simplify
from chad.interp.native.host import Host

Entry = tuple[Any, bytes]  # what JSON can hold, and object code

_SUFFIX = ".chad-code"
_MOST_BYTES = 256 << 20
_DIGEST_BYTES = 32


def folder() -> Path:
    return Path(os.environ.get("CHAD_CACHE_DIR") or platformdirs.user_cache_dir("chad", False))


@functools.cache
def _compiler_version() -> str:
    """Of the source itself, since a checkout changes without its version number."""
    digest = hashlib.sha256(llvmlite.__version__.encode())
    for home in (*chad.interp.__path__, *chad.lang.__path__, *chad.simplify.__path__):
        for file in sorted([*Path(home).rglob("*.py"), *Path(home).rglob("*.ad")]):
            digest.update(file.read_bytes())
    return digest.hexdigest()


def cached(description: str, host: Host, make: Callable[[], Entry]) -> Entry:
    key = hashlib.sha256(ascii((_compiler_version(), host, description)).encode()).hexdigest()
    path = folder() / f"{key}{_SUFFIX}"
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if stored[:_DIGEST_BYTES] == _digest(key, stored[_DIGEST_BYTES:]):
            with contextlib.suppress(OSError):
                path.touch()  # the least recently used go first
            facts, _, code = stored[_DIGEST_BYTES:].partition(b"\n")
            return json.loads(facts), code
    facts, code = make()
    contents = json.dumps(facts).encode() + b"\n" + code
    with contextlib.suppress(OSError):
        _write(path, _digest(key, contents) + contents)
        if key.startswith("0"):  # one write in sixteen, since it reads the whole folder
            _prune(path.parent)
    return facts, code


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
    entries = [(each.stat(), each) for each in home.glob(f"*{_SUFFIX}")]
    kept = 0
    for status, entry in sorted(entries, key=lambda pair: -pair[0].st_mtime):
        kept += status.st_size
        if kept > _MOST_BYTES:
            entry.unlink()
