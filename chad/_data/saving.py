"""Write a file so that the old one stays whole until the new one is."""

from __future__ import annotations

import io
import os
import stat
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from chad.lang.errors import Error, Location, Source


def npz_bytes(arrays: dict[str, Any]) -> bytes:
    # `np.savez` takes names as keywords, and so cannot have one called `file`.
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
    return buffer.getvalue()


def check_writable(path: Path) -> None:
    folder = Path(os.path.realpath(path)).parent
    if path.is_dir() or not (
        folder.is_dir() and (path.is_char_device() or os.access(folder, os.W_OK))
    ):
        problem = "it is a folder" if path.is_dir() else "its folder is missing or read-only"
        raise Error(f"cannot write {path}: {problem}", Location(Source(str(path))))


def save(path: Path, data: bytes) -> None:
    try:
        if path.exists() and not path.is_file():  # a pipe or a device cannot be replaced
            path.write_bytes(data)
            return
        target = Path(os.path.realpath(path))
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".chad-") as folder:
            draft = Path(folder, "draft")
            with draft.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())  # else a crash could keep the new name without its data
            if target.exists():
                draft.chmod(stat.S_IMODE(target.stat().st_mode))
            os.replace(draft, target)
    except BrokenPipeError:
        raise  # the reader has had enough, which is no fault
    except OSError as fault:
        raise Error(f"cannot write {path}: {fault.strerror}", Location(Source(str(path)))) from None
