"""The `chad` command. A fault in a program or its input exits 1, and a wrong call exits 2."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import click

from chad import _files
from chad._cotangents import SETTINGS, Setting
from chad._derivations import Derivation
from chad._explain import explanation, vectorised
from chad._function import Function
from chad._gradient import check_wrt, needs_cotangent
from chad._pipeline import BACKENDS, Recipe, setting
from chad._results import to_arrays, to_json
from chad.lang import frontend, syntax, types
from chad.lang.errors import (
    CompileError,
    Error,
    InputError,
    Location,
    Source,
    printable,
    suggestion,
)

_Command = TypeVar("_Command", bound=Callable[..., Any])
_INTERRUPTED = 130
_PATH = click.Path(path_type=Path, readable=False)


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except Error as error:
            click.echo(str(error), err=True)
            ctx.exit(1)
        except KeyboardInterrupt:
            click.echo("interrupted", err=True)
            if "jax" in sys.modules:  # which may be compiling, and would be waited for at exit
                os._exit(_INTERRUPTED)
            ctx.exit(_INTERRUPTED)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="chad-lang", prog_name="chad")
def _chad() -> None:
    """Check, run and differentiate .ad programs.

    \b
    Example:
      chad run model.ad --grad 'w=[0.5, 1.0]' x=@data.csv
    """


def main() -> None:
    _chad(prog_name="chad")


def _program_options(command: _Command) -> _Command:
    for option in (
        click.option("--explain", is_flag=True, help="Say how each loop runs, and what is copied."),
        click.option("--checkpoint", is_flag=True, help="Use less memory for long loops."),
        click.option("--no-simplify", is_flag=True, help="Leave the simplifier out."),
        click.option(
            "--accum",
            type=click.Choice(list(SETTINGS)),
            default="all",
            show_default=True,
            help="Where the gradient uses accumulators.",
        ),
        click.option(
            "--wrt",
            metavar="A,B",
            help="Parameters to differentiate.  [default: all that hold floats]",
        ),
        click.option(
            "--entry", metavar="NAME", help="The def to use.  [default: main, else the last]"
        ),
        click.argument("file", type=_PATH),
    ):
        command = option(command)
    return command


@_chad.command()
@click.argument("file", type=_PATH)
def check(file: Path) -> None:
    """Type-check FILE and print each signature.

    \b
    Example:
      chad check model.ad
    """
    module = frontend.load(file)
    for name in module.definitions:
        click.echo(frontend.signature(module, name))


@_chad.command()
@_program_options
@click.option(
    "-o", "--output", type=_PATH, metavar="OUT.ad", help="Save the program instead of printing it."
)
def grad(
    file: Path,
    entry: str | None,
    wrt: str | None,
    accum: str,
    no_simplify: bool,
    checkpoint: bool,
    explain: bool,
    output: Path | None,
) -> None:
    """Print the gradient of FILE as a self-contained program.

    \b
    Example:
      chad grad model.ad --wrt w,b -o model_grad.ad
    """
    if output and output.exists() and file.exists() and output.samefile(file):
        raise click.UsageError("the gradient would overwrite the program; give -o another file")
    recipe = _entry(file, entry, no_simplify, setting(accum, checkpoint))
    recipe = _differentiated(recipe, wrt, seeded=False)
    text = recipe.text()
    if explain:
        function = recipe.any_program().function
        _say(explanation(function, vectorised(function, {})))
    if output:
        _files.save(output, text.encode())
    else:
        click.echo(text, nl=False, color=True)  # `color` keeps click from editing users' strings


@_chad.command()
@_program_options
@click.argument("arguments", nargs=-1, metavar="[NAME=JSON|NAME=@FILE]...")
@click.option(
    "--input",
    "inputs",
    type=_PATH,
    multiple=True,
    metavar="FILE",
    help="Arguments by name, in a .json or .npz file. Repeatable.",
)
@click.option(
    "--grad", "differentiate", is_flag=True, help="Give the gradient as well as the value."
)
@click.option(
    "--cotangent", metavar="JSON|@FILE", help="The cotangent of a result that is not one float."
)
@click.option(
    "--backend",
    type=click.Choice(BACKENDS),
    default="auto",
    show_default=True,
    help="What runs it.",
)
@click.option(
    "--threads",
    type=click.IntRange(min=1),
    metavar="N",
    help="For native code.  [default: CHAD_THREADS, else one for each CPU it may use]",
)
@click.option(
    "-o",
    "--output",
    type=_PATH,
    metavar="OUT",
    help="Save the result as .json or .npz instead of printing it.",
)
def run(
    file: Path,
    entry: str | None,
    wrt: str | None,
    accum: str,
    no_simplify: bool,
    checkpoint: bool,
    explain: bool,
    arguments: Sequence[str],
    inputs: Sequence[Path],
    differentiate: bool,
    cotangent: str | None,
    backend: str,
    threads: int | None,
    output: Path | None,
) -> None:
    """Run FILE and print its result as JSON.

    NAME=@FILE reads .json, .npy, .csv, .tsv or .txt. Both forms win over --input.

    \b
    Example:
      chad run model.ad --grad --input start.json x=@data.csv rate=0.1
    """
    if not differentiate and (wrt is not None or cotangent is not None):
        raise click.UsageError("--wrt and --cotangent go with --grad")
    if output and output.suffix.lower() not in (".json", ".npz"):
        raise click.UsageError("-o takes a file that ends in .json or .npz")
    given = dict(map(_split_argument, arguments))
    recipe = _entry(file, entry, no_simplify, setting(accum, checkpoint))
    definition = recipe.signature
    values = _read_arguments(definition, inputs, given)
    names = [each.name for each in definition.parameters]
    if differentiate:
        recipe = _differentiated(recipe, wrt, seeded=cotangent is not None)
        result_type = recipe.result_type()
        names += recipe.derivations[-1].added_names(definition.parameters)
        if cotangent is not None:
            values[names[-1]] = _read_argument("--cotangent", cotangent, result_type)
        elif needs_cotangent(result_type):
            message = f"`{recipe.name}` gives {result_type}, not a float, so it needs --cotangent"
            raise InputError(message, definition.location)
    function = Function(recipe, backend, names, threads)
    if explain:
        _say(function._explanation(values))
    _write_result(function(**values), output)


def _say(notes: Sequence[str]) -> None:
    for note in notes:
        click.echo(printable(note), err=True)


def _entry(file: Path, entry: str | None, no_simplify: bool, chosen: Setting) -> Recipe:
    module = frontend.load(file)
    homes = module.definition_homes
    name = entry or (
        "main" if "main" in module.definitions else next(reversed(module.definitions), "")
    )
    if name not in homes:
        problem = (
            f"there is no def named `{name}`{suggestion(name, homes)}"
            if name
            else "this file has no def"
        )
        raise CompileError(problem, Location(module.source))
    frontend.entry_parameters(homes[name].definitions[name])
    return Recipe(homes[name], name, simplify=not no_simplify, inner=chosen)


def _differentiated(recipe: Recipe, wrt: str | None, seeded: bool) -> Recipe:
    definition = recipe.signature
    if wrt is None:
        names = [each.name for each in definition.parameters if types.holds_float(each.type)]
    else:
        names = list(dict.fromkeys(name.strip() for name in wrt.split(",")))
    check_wrt(definition, names)
    seeded = seeded or needs_cotangent(recipe.result_type())
    return replace(recipe, derivations=(Derivation("record", tuple(names), recipe.inner, seeded),))


def _split_argument(argument: str) -> tuple[str, str]:
    name, equals, text = argument.partition("=")
    if not (name and equals):
        raise click.UsageError(f"expected NAME=JSON or NAME=@FILE, not {argument!r}")
    return name, text


def _read_arguments(
    definition: syntax.Definition | types.Program, inputs: Sequence[Path], given: dict[str, str]
) -> dict[str, Any]:
    declared = {each.name: each.type for each in definition.parameters}
    values: dict[str, Any] = {}
    for path in inputs:
        values |= _files.read_named(path, declared.keys() - given.keys())
    for name, text in given.items():
        values[name] = _read_argument(name, text, declared.get(name))
    return values


def _read_argument(name: str, text: str, type_: types.Type | None) -> Any:
    if not text.startswith("@"):
        return _files.parse_json(Source(f"<{name}>", text))
    plain = isinstance(type_, types.Array) and isinstance(type_.element, types.Scalar)
    rank = (
        len(type_.sizes)
        if isinstance(type_, types.Array) and plain
        else 0
        if isinstance(type_, types.Scalar)
        else None
    )
    notes: list[str] = []
    value = _files.read_value(Path(text[1:]), rank, notes)
    _say(notes)
    return value


def _write_result(result: Any, output: Path | None) -> None:
    if output is None:
        click.echo(json.dumps(to_json(result)))
    elif output.suffix.lower() == ".npz":
        _files.save(output, _files.npz_bytes(to_arrays(result)))
    else:
        _files.save(output, f"{json.dumps(to_json(result))}\n".encode())
