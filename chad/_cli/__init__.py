"""The `chad` command. A fault in a program or its input exits 1, and a wrong call exits 2."""

from __future__ import annotations

import io
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

import chad
from chad._calling.explain import explanation, vectorised
from chad._cli import common, fitting_commands
from chad._cli.common import INTERRUPTED, PATH
from chad._cli.entries import path_and_name
from chad._cli.fmt_command import fmt
from chad._data import saving
from chad.interp.failures import OUT_OF_MEMORY
from chad.lang.ad import frontend
from chad.lang.arrays.types import needs_cotangent
from chad.lang.errors import Error, printable

_LIBRARIES = ("numpy", "scipy", "jax", "llvmlite", "lark")


@contextmanager
def _printable_usage() -> Iterator[None]:
    """Escape control characters in click's errors, which repeat an argument as it was given."""
    try:
        yield
    except click.UsageError as error:
        if (message := error.format_message()).isprintable():
            raise
        raise click.UsageError(printable(message), error.ctx) from None


@contextmanager
def _as_errors() -> Iterator[None]:
    """Turn what the system may refuse at any point, such as memory or a write, into an `Error`."""
    try:
        yield
    except MemoryError:
        raise Error(OUT_OF_MEMORY) from None
    except BrokenPipeError:
        raise  # click ends quietly
    except OSError as fault:
        subject = f"{fault.filename}: " if fault.filename else ""
        raise Error(f"{subject}{fault.strerror or fault}") from None


class _Commands(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not args:  # the usage error is then the help, with its line ends
            return super().parse_args(ctx, args)
        with _printable_usage():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with _printable_usage(), _as_errors():
                return super().invoke(ctx)
        except Error as error:
            click.echo(str(error), err=True)
            ctx.exit(1)
        except KeyboardInterrupt:
            click.echo("interrupted", err=True)
            if "jax" in sys.modules:  # which may be compiling, and would be waited for at exit
                os._exit(INTERRUPTED)
            ctx.exit(INTERRUPTED)


def _show_versions(context: click.Context, option: click.Parameter, wanted: bool) -> None:
    """Print the versions that a report of a fault needs, and exit."""
    if wanted:
        import platform
        from importlib.metadata import version

        libraries = (f"{name} {version(name)}" for name in _LIBRARIES)
        click.echo(f"chad {version('chad-lang')}")
        click.echo(f"Python {platform.python_version()} on {sys.platform} {platform.machine()}")
        click.echo(", ".join(libraries))
        context.exit()


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "--version",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_show_versions,
    help="Show the versions of chad and its libraries.",
)
def _chad() -> None:
    """Check, run and differentiate .ad programs and Python functions.

    \b
    Example:
      chad run model.ad --grad 'w=[0.5, 1.0]' x=@data.csv
    """


_chad.add_command(fmt)


_chad.add_command(fitting_commands.fit)
_chad.add_command(fitting_commands.gradcheck)


def _show_warning(
    message: Warning | str, category: type[Warning], filename: str, lineno: int, *_: Any, **__: Any
) -> None:
    """Print a warning with control characters escaped, which Python's own report does not do."""
    common.say([f"{filename}:{lineno}: warning: {message}"])


def main() -> None:
    warnings.showwarning = _show_warning
    if isinstance(sys.stdout, io.TextIOWrapper):  # whose encoding may lack a name's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    _chad(prog_name="chad")


@_chad.command()
@click.argument("file", type=PATH)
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
@common.program
@click.option(
    "--emit",
    type=click.Choice(["ad", "numpy"]),
    default="ad",
    show_default=True,
    help="The language to write: .ad, or Python that needs only NumPy and SciPy.",
)
@click.option(
    "-o", "--output", type=PATH, metavar="OUT", help="Save the program instead of printing it."
)
def grad(wrt: str | None, explain: bool, emit: str, output: Path | None, **options: Any) -> None:
    """Print the gradient of FILE as a self-contained program.

    A Python function takes its types from the arguments. A .ad file needs none.

    \b
    Examples:
      chad grad model.ad --wrt w,b -o model_grad.ad
      chad grad model.py:loss 'w=[0.5, 1.0]' x=@data.csv --wrt w
      chad grad model.ad --emit numpy -o model_grad.py
    """
    file, _ = path_and_name(options["file"])
    if output and output.exists() and file.exists() and output.samefile(file):
        raise click.UsageError("the gradient would overwrite the program; give -o another file")
    entry = common.entry_of(**options)
    names = entry.wrt(wrt)
    text = (
        entry.exported_gradient(names) if emit == "numpy" else entry.printed_gradient(names).text()
    )
    if explain:
        function = entry.printed_gradient(names).any_program().function
        common.say(explanation(function, vectorised(function, {})))
    if output:
        saving.save(output, text.encode())
    else:
        # Source is UTF-8 in every locale. A stream that Python code put there may take only text.
        click.echo(text.encode() if hasattr(sys.stdout, "buffer") else text, nl=False)


@_chad.command(short_help="Run a function, and print its result as JSON.")
@common.program
@click.option(
    "--grad", "differentiate", is_flag=True, help="Give the gradient as well as the value."
)
@common.cotangent
@common.running
@common.output
def run(
    wrt: str | None,
    explain: bool,
    differentiate: bool,
    trap_nan: bool,
    cotangent: str | None,
    output: Path | None,
    **options: Any,
) -> None:
    """Run FILE, which is FILE.ad or FILE.py:FUNCTION, and print its result as JSON.

    NAME=@FILE reads .json, .npy or a table, and NAME=@FILE:A,B picks its columns. An argument
    that is given here overrides --input.

    \b
    Example:
      chad run model.ad --grad --input start.json x=@data.csv rate=0.1
    """
    if not differentiate and (wrt is not None or cotangent is not None):
        raise click.UsageError("--wrt and --cotangent go with --grad")
    entry = common.entry_of(**options)
    function, seeds, names = entry.function, [], tuple[str, ...]()
    if differentiate:
        names = entry.wrt(wrt)
        function = entry.gradient(
            names, cotangent is not None or needs_cotangent(entry.result_type())
        )
        if cotangent is None:
            entry.require_float("it needs --cotangent")
        else:
            seeds.append(entry.cotangent(cotangent))
    arguments, named = entry.call()
    if explain:
        common.say(function._explanation((*arguments, *seeds), named))
    result = (chad.trap_nan(function) if trap_nan else function)(*arguments, *seeds, **named)
    if differentiate:
        result = {"value": result[0], "grad": dict(zip(names, result[1], strict=True))}
    common.write_result(result, output)


@_chad.command()
@common.backend
def gradbench(backend: str, threads: int | None) -> None:
    """Speak the GradBench protocol on standard input and output.

    \b
    Example:
      echo '{"id": 0, "kind": "evaluate", "module": "hello", "function": "double", "input": 3}' |
        chad gradbench
    """
    from chad._gradbench.protocol import Tool

    lines = getattr(sys.stdin, "buffer", None) or map(str.encode, sys.stdin or ())
    for answer in Tool(backend, threads).serve(lines):
        click.echo(answer)
