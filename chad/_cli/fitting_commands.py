"""The commands `chad fit` and `chad gradcheck`."""

from __future__ import annotations

import importlib.util
import io
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import numpy as np

from chad._cli import common
from chad._data import files, saving
from chad._fitting import OPTIMIZERS
from chad.lang import nested
from chad.lang.arrays.types import needs_cotangent
from chad.lang.errors import Error

if TYPE_CHECKING:
    from chad._fitting.result import Fit

_PICTURES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
_MOST_MARKS = 10_000  # that a vector picture draws one by one
_SEED = click.option(
    "--seed",
    type=click.IntRange(min=0),
    default=0,
    show_default=True,
    help="For all that is random.",
)


def _picture(context: click.Context, option: click.Parameter, path: Path | None) -> Path | None:
    if path and path.suffix.lower() not in _PICTURES:
        raise click.UsageError(f"--plot takes a file that ends in one of {', '.join(_PICTURES)}")
    if path and not importlib.util.find_spec("matplotlib"):
        raise Error("--plot needs matplotlib; install it with `pip install matplotlib`")
    return path


@click.command(short_help="Minimise a function, and print its best parameters.")
@common.program
@click.option(
    "--bounds",
    metavar="JSON|@FILE",
    help='[LOWER, UPPER], each a number or an object by parameter, as in [0, {"w": [1, 5]}].',
)
@click.option(
    "--likelihood", is_flag=True, help="The loss is a negative log-likelihood, so give errors."
)
@click.option(
    "--optimizer",
    type=click.Choice(OPTIMIZERS),
    default="auto",
    show_default=True,
    help="What takes the steps. With --lr or --batch, auto is Adam.",
)
@click.option(
    "--steps", type=click.IntRange(min=0), default=1000, show_default=True, help="The most steps."
)
@click.option("--lr", type=float, help="Adam's learning rate.  [default: 0.01]")
@click.option(
    "--tolerance", type=float, help="Stop at this gradient norm.  [default: at a minimum]"
)
@click.option(
    "--batch", type=click.IntRange(min=1), metavar="N", help="The rows in each step of Adam."
)
@click.option(
    "--over",
    metavar="X,Y",
    callback=common.split_names,
    help="The parameters whose rows are batched.",
)
@_SEED
@click.option(
    "--plot",
    type=common.PATH,
    metavar="OUT.png",
    callback=_picture,
    help="Draw the loss and any residuals.",
)
@common.running
@common.output
def fit(
    wrt: str | None,
    over: tuple[str, ...],
    bounds: str | None,
    explain: bool,
    plot: Path | None,
    output: Path | None,
    **options: Any,
) -> None:
    """Minimise FILE over the parameters in --wrt, and print the best ones as JSON.

    FILE gives a loss, or an array of residuals for least squares. A report goes to standard error.
    --input reads the result back. Ctrl-C or a NaN stops the run, and still gives the best so far.

    \b
    Example:
      chad fit model.ad --wrt w,b --input start.json x=@x.csv y=@y.csv -o fit.json
    """
    from chad._fitting.fit import Settings, run, why_stopped

    chosen = {
        each.name: options.pop(each.name) for each in fields(Settings) if each.name in options
    }
    try:
        settings = Settings(over=over, **chosen)
    except Error as error:
        raise click.UsageError(error.message) from None
    for path in filter(None, (output, plot)):
        saving.check_writable(path)  # before the run, whose result would be lost
    entry = common.entry_of(**options)
    names = tuple(name for name in entry.wrt(wrt) if wrt or name not in over)
    if wrt is None and len(names) > 1:
        common.say([f"note: fitting {', '.join(names)}; --wrt chooses"])
    arguments, named = entry.call()
    limits = None if bounds is None else _bounds(entry.value_of("--bounds", bounds, None), names)
    if explain:
        is_loss = not needs_cotangent(entry.result_type())
        explained = entry.gradient(names, False) if is_loss else entry.function
        common.say(explained._explanation(arguments, named))
    result = run(entry.function, arguments, named, names, settings, {}, limits, entry.adam)
    common.write_result(_saved(result, names), output)
    click.echo(result, err=True)
    if plot:
        saving.save(plot, _drawn(result, plot.suffix[1:].lower()))
    if result.stopped:
        click.echo(why_stopped(result), err=True)
        raise click.exceptions.Exit(1 if isinstance(result.stopped, Error) else common.INTERRUPTED)


def _bounds(pair: Any, names: tuple[str, ...]) -> Any:
    """Let the bounds of a single parameter be shaped like it, with no object around them."""
    if len(names) > 1 or not isinstance(pair, list | np.ndarray):
        return pair
    is_named = (isinstance(side, dict) and side.keys() == {*names} for side in pair)
    return [side if next(is_named) else {names[0]: side} for side in pair]


def _saved(result: Fit, names: tuple[str, ...]) -> dict[str, Any]:
    saved = {name: getattr(result, name) for name in files.FIT_KEYS}
    saved["params"] = dict(zip(names, result.params, strict=True))
    if result._details.shows_errors:
        saved["stderr"] = dict(zip(names, result.stderr, strict=True))
        saved["covariance"] = result.covariance
        saved["names"] = np.array(result.names)
        saved["undetermined"] = np.array(result.undetermined, str)
    return saved | ({"adam": result.adam} if result.adam else {})


def _drawn(result: Fit, form: str) -> bytes:
    from matplotlib.figure import Figure

    panels, buffer = 1 + (result.residuals is not None), io.BytesIO()
    figure = Figure(figsize=(6 * panels, 4), layout="constrained")
    steps, losses = result.curve.T
    axes = figure.add_subplot(1, panels, 1, xlabel="step", ylabel="loss")
    axes.plot(steps, losses)
    if len(losses) and losses.max() > 20 * losses.min() > 0:
        axes.set_yscale("log")
    if panels > 1:
        axes = figure.add_subplot(1, 2, 2, xlabel="position", ylabel="residual")
        axes.axhline(0, color="grey", linewidth=0.8)
        axes.plot(result.residuals, ".", rasterized=len(result.residuals) > _MOST_MARKS)
    figure.savefig(buffer, format=form, dpi=150)
    return buffer.getvalue()


@click.command()
@common.program
@common.cotangent
@click.option(
    "--tolerance",
    type=click.FloatRange(min=0, min_open=True),
    help="Relative.  [default: 1e-6, or 1e-3 with f32]",
)
@_SEED
@common.running
def gradcheck(
    wrt: str | None,
    cotangent: str | None,
    tolerance: float | None,
    seed: int,
    explain: bool,
    trap_nan: bool,
    **options: Any,
) -> None:
    """Compare the gradient of FILE with central differences. A fault exits 1, and a kink does not.

    A result that is not one float gets a random cotangent, unless one is given.

    \b
    Example:
      chad gradcheck model.ad --input start.json x=@data.csv --wrt w,b
    """
    from chad._calling import bound, trap
    from chad._fitting.gradcheck import check

    entry = common.entry_of(**options)
    names, (arguments, named) = entry.wrt(wrt), entry.call()
    given = None if cotangent is None else entry.cotangent(cotangent)
    if explain:
        common.say(entry.function._explanation(arguments, named))
    if trap_nan:
        value = trap.trap_nan(entry.function)(*arguments, **named)
        ones = nested.map_leaves(_ones_like, value)
        trap.trap_nan(entry.gradient(names, True))(
            *arguments, ones if given is None else given, **named
        )
    report = check(
        bound.bind(entry.function, arguments, named, names), names, given, tolerance, seed
    )
    click.echo(report)
    if not report:
        raise click.exceptions.Exit(1)


def _ones_like(value: Any) -> Any:
    return np.ones_like(value) if np.asarray(value).dtype.kind == "f" else None
