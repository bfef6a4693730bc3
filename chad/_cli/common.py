"""The options that commands share, and what is done with them."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

from chad._autodiff.cotangents import SETTINGS
from chad._calling.options import BACKENDS, DEVICES
from chad._calling.results import to_arrays, to_json
from chad._cli import entries
from chad._data import saving
from chad.interp import cache
from chad.lang.errors import printable

_Command = TypeVar("_Command", bound=Callable[..., Any])
INTERRUPTED = 130
PATH = click.Path(path_type=Path, readable=False)


def _all_of(*options: Callable[[Any], Any]) -> Callable[[_Command], _Command]:
    def decorate(command: _Command) -> _Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def split_names(
    context: click.Context, option: click.Parameter, text: str | None
) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(",")) if text else ()


program = _all_of(
    click.argument("file", type=PATH),
    click.argument("arguments", nargs=-1, metavar="[NAME=JSON|NAME=@FILE]..."),
    click.option("--entry", metavar="NAME", help="The def to use.  [default: main, else the last]"),
    click.option(
        "--input",
        "inputs",
        type=PATH,
        multiple=True,
        metavar="FILE",
        help="Arguments by name, in a .json or .npz file. Repeatable.",
    ),
    click.option(
        "--wrt", metavar="A,B", help="Parameters to differentiate.  [default: all that hold floats]"
    ),
    click.option(
        "--accum",
        type=click.Choice(list(SETTINGS)),
        default="all",
        show_default=True,
        help="Where the gradient uses accumulators.",
    ),
    click.option("--no-simplify", is_flag=True, help="Leave the simplifier out."),
    click.option(
        "--checkpoint/--no-checkpoint",
        default=None,
        help="Always, or never, use less memory for long loops. By default their size decides.",
    ),
    click.option("--explain", is_flag=True, help="Say how each loop runs, and what is copied."),
)
backend: Callable[[Any], Any] = _all_of(
    click.option(
        "--backend",
        type=click.Choice(BACKENDS),
        default="auto",
        show_default=True,
        help="What runs it.",
    ),
    click.option(
        "--threads",
        type=click.IntRange(min=1),
        metavar="N",
        help="For native code.  [default: CHAD_THREADS, else one for each CPU it may use]",
    ),
)
running: Callable[[Any], Any] = _all_of(
    backend,
    click.option(
        "--device", type=click.Choice(DEVICES), help="Where it runs. A GPU needs the jax back end."
    ),
    click.option(
        "--shard",
        metavar="X,Y",
        callback=split_names,
        help="Split these parameters' first axis over all devices.",
    ),
    click.option(
        "--tf32", is_flag=True, help="Let a GPU multiply f32 matrices with less precision."
    ),
    click.option("--trap-nan", is_flag=True, help="Stop at the line that makes a NaN."),
)
cotangent = click.option(
    "--cotangent", metavar="JSON|@FILE", help="The cotangent of a result that is not one float."
)


def _json_or_npz(context: click.Context, option: click.Parameter, path: Path | None) -> Path | None:
    if path and path.suffix.lower() not in (".json", ".npz"):
        raise click.UsageError("-o takes a file that ends in .json or .npz")
    return path


output = click.option(
    "-o",
    "--output",
    type=PATH,
    metavar="OUT",
    callback=_json_or_npz,
    help="Save the result as .json or .npz instead of printing it.",
)


def entry_of(
    file: Path,
    entry: str | None,
    arguments: Sequence[str],
    inputs: Sequence[Path],
    no_simplify: bool,
    **choices: Any,
) -> entries.Entry:
    """Load the function and the arguments that a command's shared options describe."""
    given = dict(map(_split_argument, arguments))
    _keep_jax_code()
    found = entries.load(file, entry, entries.Choices(simplify=not no_simplify, **choices), say)
    found.read(inputs, given)
    return found


def _keep_jax_code() -> None:
    """Turn on JAX's cache of compiled code, unless it is set up. A library may not do this."""
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache.folder() / "jax"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.2")


def _split_argument(argument: str) -> tuple[str, str]:
    name, equals, text = argument.partition("=")
    if not (name and equals):
        raise click.UsageError(f"expected NAME=JSON or NAME=@FILE, not {argument!r}")
    return name, text


def say(notes: Sequence[str]) -> None:
    for note in notes:
        click.echo(printable(note), err=True)


def write_result(result: Any, path: Path | None) -> None:
    if path is None:
        click.echo(json.dumps(to_json(result)))
    elif path.suffix.lower() == ".npz":
        saving.save(path, saving.npz_bytes(to_arrays(result)))
    else:
        saving.save(path, f"{json.dumps(to_json(result))}\n".encode())
