"""Read .npy and .npz files, trusting neither their headers nor what they say they unpack to."""

from __future__ import annotations

import math
import os
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from chad.lang import limits
from chad.lang.errors import InputError, Location, Source

_ZIP = b"PK"


def _refusal(path: Path, reason: object) -> InputError:
    return InputError(f"cannot read {path}: {reason}", Location(Source(str(path))))


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    """Report any exception as a fault in the file. NumPy and `zipfile` raise a dozen kinds."""
    try:
        with warnings.catch_warnings(action="ignore"):  # a header is evaluated as Python
            yield
    except MemoryError:
        raise _refusal(path, "it is over the limit of the memory that is left") from None
    except Exception as fault:
        reason = getattr(fault, "strerror", None) or str(fault) or "it is damaged"
        raise _refusal(path, reason) from None


def _require_room(size: int) -> None:
    if size > (most := limits.memory_bytes()):
        raise ValueError(
            f"it unpacks to {limits.in_units(size)},"
            f" which is over the limit of {limits.in_units(most)} of memory"
        )


def _array(file: IO[bytes], length: int) -> Any:
    """Read one array. Its size is checked first, since NumPy allocates whatever the header asks."""
    npy: Any = np.lib.format
    if file.read(len(npy.MAGIC_PREFIX)) != npy.MAGIC_PREFIX:
        raise ValueError("it is not an array of numbers")
    file.seek(0)
    is_first = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0)(file)
    if dtype.hasobject or not dtype.itemsize:
        raise ValueError("it is not an array of numbers")
    if limits.has_too_many_elements(shape):
        raise ValueError(f"its shape is over the limit of {limits.ELEMENTS:,} elements")
    _require_room(size := math.prod(shape) * dtype.itemsize)
    if size > length - file.tell() or min(shape, default=0) < 0:
        raise ValueError(f"it is cut short or damaged, and holds no array of shape {shape}")
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def read_array(path: Path) -> Any:
    with _blaming(path), path.open("rb") as file:
        if file.read(len(_ZIP)) == _ZIP:
            raise ValueError("it holds several arrays; give it with --input")
        file.seek(0)
        return _array(file, os.fstat(file.fileno()).st_size)


class Archive:
    """An open .npz file. Arrays are unpacked on demand, and together they must fit in memory."""

    def __init__(self, path: Path, file: zipfile.ZipFile) -> None:
        self._path, self._file = path, file
        self.members = {each.filename.removesuffix(".npy"): each for each in file.infolist()}
        self._unpacked = 0

    def __getitem__(self, key: str) -> Any:
        member = self.members[key]
        self._unpacked += member.file_size
        with _blaming(self._path):
            _require_room(self._unpacked)
            # `zipfile` puts no bound on what the other methods unpack at once.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError("it is not compressed as NumPy does it")
            with self._file.open(member) as file:
                return _array(file, member.file_size)


@contextmanager
def open_archive(path: Path) -> Iterator[Archive]:
    with _blaming(path):
        with path.open("rb") as start:
            if start.read(len(np.lib.format.MAGIC_PREFIX)) == np.lib.format.MAGIC_PREFIX:
                raise ValueError("it holds one array without a name")
        file = zipfile.ZipFile(path)
    with file:
        yield Archive(path, file)
