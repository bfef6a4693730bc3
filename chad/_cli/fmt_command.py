"""`chad fmt`: rewrite .ad files in the standard layout."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from pathlib import Path

import click

from chad._cli.common import PATH
from chad._data import saving
from chad.lang.ad.modules import read_source
from chad.lang.errors import Error, Location, Source, printable
from chad.lang.text.formatter import format_source


@click.command()
@click.argument("files", nargs=-1, required=True, type=PATH, metavar="FILE...")
@click.option("--check", is_flag=True, help="Only report, and exit 1 if any file would change.")
def fmt(files: tuple[Path, ...], check: bool) -> None:
    """Rewrite each FILE in the standard layout, keeping its comments.

    A folder is searched for *.ad, apart from what is hidden in it.

    \b
    Examples:
      chad fmt model.ad
      chad fmt --check models/
    """
    faults: list[Error] = []

    def report(fault: Error) -> None:
        faults.append(fault)
        click.echo(str(fault), err=True)

    changed = False
    for path in dict.fromkeys(each for given in files for each in _search(given, report)):
        try:
            changed |= _format(path, check)
        except Error as fault:  # one bad file does not hold up the others
            report(fault)
    if faults or (check and changed):
        click.get_current_context().exit(1)


def _search(path: Path, report: Callable[[Error], None]) -> Iterator[Path]:
    if not os.path.isdir(path):
        yield path
        return
    walk = os.walk(path, onerror=lambda fault: report(_unreadable(fault.filename, fault.strerror)))
    for folder, folders, names in walk:
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            if name.endswith(".ad") and not name.startswith("."):
                yield Path(folder, name)


def _unreadable(path: Path | str, reason: str | None) -> Error:
    return Error(f"cannot read {path}: {reason}", Location(Source(str(path))))


def _format(path: Path, check: bool) -> bool:
    """Rewrite a file unless `check` is set. Tell whether it was not in the standard layout."""
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe cannot be read, then rewritten
        raise _unreadable(path, "it is not a regular file")
    data = format_source(read_source(path)).encode()
    try:
        if data == path.read_bytes():
            return False
    except OSError as fault:
        raise _unreadable(path, fault.strerror) from None
    if not check:
        saving.save(path, data)
    click.echo(printable(f"{'would reformat' if check else 'reformatted'} {path}"), err=True)
    return True
