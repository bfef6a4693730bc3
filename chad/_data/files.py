"""Read arguments from JSON, NumPy files and tables."""

from __future__ import annotations

import functools
import itertools
import json
import os
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from chad._data.numpy_files import Archive, open_archive, read_array
from chad._data.tables.reading import Wanted, read_table
from chad.lang import limits
from chad.lang.ad import syntax
from chad.lang.arrays import types
from chad.lang.decoding import text_of
from chad.lang.errors import InputError, Location, Source
from chad.lang.ir import BOOL

FIT_KEYS = ("value", "params", "steps", "gradient_norm", "converged")
_MOST_GAPS = 1 << 16  # items without a key in one list, so that a huge number costs nothing
_MOST_DIGITS = 20  # of a position in a list
_NESTS = frozenset({list, dict})
_TABLES = (".csv", ".tsv", ".txt", ".dat", ".tab", ".prn")


def parse_json(source: Source) -> Any:
    def distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found = dict(pairs)
        if len(found) < len(pairs):
            repeated = Counter(name for name, _ in pairs).most_common(1)[0][0]
            raise InputError(f"the key `{repeated}` is given twice", Location(source))
        return found

    try:
        value = json.loads(source.text, object_pairs_hook=distinct)
    except json.JSONDecodeError as fault:
        raise InputError(
            f"this is not JSON: {fault.msg.lower()}", Location(source, fault.lineno, fault.colno)
        ) from None
    except ValueError:
        raise InputError("this JSON has too long a number", Location(source)) from None
    except RecursionError:
        raise _too_deep(source) from None
    level = [value]
    for _ in range(limits.DATA_NESTING + 1):
        level = [
            each.values() if type(each) is dict else each for each in level if type(each) in _NESTS
        ]
        if not level:
            return value
        level = [item for each in level if not _NESTS.isdisjoint(map(type, each)) for item in each]
    raise _too_deep(source)


def _too_deep(source: Source) -> InputError:
    message = f"this is nested too deeply; the limit for data is {limits.DATA_NESTING} levels"
    return InputError(message, Location(source))


def _text(path: Path) -> Source:
    """Read a table or a JSON file as text."""
    whole = Location(Source(str(path)))
    try:
        data = limits.read_up_to(path, limits.TEXT_BYTES)
    except (OSError, ValueError) as fault:
        reason = getattr(fault, "strerror", None) or fault
        raise InputError(f"cannot read {path}: {reason}", whole) from None
    if data is None:
        most = limits.in_units(limits.TEXT_BYTES)
        raise InputError(f"this is over the limit of {most} of text; save it as .npy", whole)
    text = text_of(data)
    if "\0" in text:
        problem = "this is not text, or it is damaged; from a spreadsheet, save it as CSV"
        raise InputError(problem, whole)
    return Source(str(path), text.removesuffix("\x1a"))  # DOS ends with Ctrl-Z


def read_named(
    path: Path, wanted: Mapping[str, types.Type | None], adam: dict[str, Any] | None = None
) -> dict[str, Any]:
    """Read the values for these names from a JSON object or an .npz file, and ignore others.

    Of a saved fit only the parameters are read, so that its `steps` is never taken for one. If it
    has the state of Adam, that is put into `adam`.
    """
    if path.suffix.lower() == ".npz":
        with open_archive(path) as archive:
            if any(key.count(".") >= limits.DATA_NESTING for key in archive.members):
                raise _too_deep(Source(str(path)))
            paths = _tree_of(list(archive.members))
            if _is_fit(paths):
                if adam is not None and isinstance(state := paths.get("adam"), dict):
                    adam |= {key: _nested(archive, each, None) for key, each in state.items()}
                paths = paths["params"]
            return {
                name: _nested(archive, paths[name], wanted[name])
                for name in wanted
                if name in paths
            }
    source = _text(path)
    values = parse_json(source)
    if not isinstance(values, dict):
        raise InputError("expected a JSON object with a key for each parameter", Location(source))
    if _is_fit(values):
        if adam is not None and isinstance(values.get("adam"), dict):
            adam |= values["adam"]
        values = values["params"]
    return {name: values[name] for name in wanted if name in values}


def _is_fit(values: dict[str, Any]) -> bool:
    return values.keys() >= set(FIT_KEYS) and isinstance(values["params"], dict)


def _tree_of(keys: list[str]) -> dict[str, Any]:
    """Turn keys such as `layers.0.w`, which `to_arrays` writes, into nested dicts."""
    tree: dict[str, Any] = {}
    for key in sorted(keys, reverse=True):  # so that `a` wins over `a.b`
        *outer, last = key.split(".")
        functools.reduce(lambda part, label: part.setdefault(label, {}), outer, tree)[last] = key
    return tree


def _nested(archive: Archive, paths: Any, type_: types.Type | None) -> Any:
    """Read a nested value from an archive. A part with no array has no key, but has a type."""
    if isinstance(paths, str):
        return archive[paths]
    is_list = all(label.isdecimal() and len(label) < _MOST_DIGITS for label in paths)
    length = min(1 + max(map(int, paths), default=-1), len(paths) + _MOST_GAPS) if is_list else 0
    items: dict[str, types.Type | None] = dict.fromkeys(
        map(str, range(length)) if is_list else paths
    )
    if isinstance(type_, types.Array):
        items = dict.fromkeys(items, types.array_of(type_.element, type_.sizes[1:]))
    elif isinstance(type_, types.Struct) and not types.is_tagged(type_.kind):
        is_list = type_.kind == "tuple"
        items |= zip(type_.labels or map(str, itertools.count()), type_.items, strict=False)
    elif not paths:
        return None
    parts = {label: _nested(archive, paths.get(label, {}), each) for label, each in items.items()}
    return list(parts.values()) if is_list else parts


def read_value(name: str, wanted: types.Type | None, notes: list[str]) -> Any:
    """Read one argument from a file, and add what was skipped to `notes`.

    `wanted` is the parameter's type, or None for a Python function.
    """
    path, picked = _path_and_columns(name)
    suffix = path.suffix.lower()
    if suffix in _TABLES:
        return read_table(_text(path), picked, _wanted_table(wanted), notes)
    if picked is not None:
        message = f"cannot pick `{picked}` from {path}; only a table has columns with names"
        raise InputError(message, Location(Source(str(path))))
    if suffix == ".json":
        return parse_json(_text(path))
    if suffix != ".npy":
        message = f"cannot tell what {path} is; expected .json, .npy, {', '.join(_TABLES)}"
        raise InputError(message, Location(Source(str(path))))
    return read_array(path)


def _path_and_columns(name: str) -> tuple[Path, str | None]:
    """Split `data.csv:height,weight`. The file's name and a column's may both have colons."""
    known = "|".join(map(re.escape, (*_TABLES, ".json", ".npy")))
    ends = [match.end() for match in re.finditer(f"(?:{known})(?=:)", name, re.IGNORECASE)]
    if not ends or os.path.exists(name):
        return Path(name), None
    end = next((each for each in ends if os.path.isfile(name[:each])), ends[0])
    return Path(name[:end]), name[end + 1 :]


def _wanted_table(wanted: types.Type | None) -> Wanted:
    if wanted is None:
        return Wanted()
    leaves = types.leaves(wanted)
    if not isinstance(wanted, types.Scalar | types.Array) or leaves[0].among_structs:
        # Each row is a tuple, whose items may differ in type.
        return Wanted(2 if isinstance(wanted, types.Array) else None, "O")
    dtype, sizes = leaves[0].dtype, leaves[0].sizes
    kind = "i" if dtype.is_integer else "b" if dtype is BOOL else "f"
    columns = sizes[1] if len(sizes) == 2 else None
    return Wanted(
        len(sizes), kind, int(columns.value) if isinstance(columns, syntax.Number) else None
    )
