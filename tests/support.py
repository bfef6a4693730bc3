"""What the tests share: comparing nested values, finite differences, and calling the command."""

import subprocess
import sys
import textwrap
from dataclasses import replace
from pathlib import Path

import numpy as np
from click.testing import CliRunner

import chad
from chad._calling.arguments import flatten, real_type
from chad._calling.pipeline import runner
from chad._calling.results import assembler
from chad._cli import _chad

ROOT = Path(__file__).parent.parent
CASES = ROOT / "tests" / "cases"
BACKENDS = ("reference", "numpy", "jax", "native")
SETTINGS = ("all", "let", "case", "none")


def define(text):
    """Parse .ad text, and return its last `def`."""
    return list(vars(chad.parse(text)).values())[-1]


def command(*arguments):
    return CliRunner().invoke(_chad, list(map(str, arguments)), catch_exceptions=False)


def assert_close(found, wanted, tolerance=1e-9):
    """Check that numbers agree relative to the largest of their array, and all else exactly."""
    if isinstance(wanted, dict):
        assert found.keys() == wanted.keys()
        for key in wanted:
            assert_close(found[key], wanted[key], tolerance)
    elif isinstance(wanted, chad.Some | chad.Left | chad.Right):
        assert type(found) is type(wanted)
        assert_close(found.value, wanted.value, tolerance)
    elif wanted is None:
        assert found is None
    elif isinstance(wanted, tuple) or (isinstance(wanted, list) and not _is_numeric(wanted)):
        for pair in zip(found, wanted, strict=True):
            assert_close(*pair, tolerance)
    else:
        wanted = np.asarray(wanted, complex if np.iscomplexobj(wanted) else float)
        assert np.shape(found) == wanted.shape
        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
        np.testing.assert_allclose(found, wanted, rtol=tolerance, atol=tolerance * scale)


def _is_numeric(items):
    try:
        return np.asarray(items).dtype.kind in "biuf"
    except ValueError:
        return False


def float_positions(arguments):
    return tuple(k for k, each in enumerate(arguments) if np.asarray(each).dtype.kind == "f")


def directions_for(arguments, seed=0):
    random = np.random.default_rng(seed)
    return {k: random.normal(size=np.shape(arguments[k])) for k in float_positions(arguments)}


def central_difference(f, arguments, directions, step=1e-6):
    def moved(by):
        return f(
            *(
                each + by * directions[k] if k in directions else each
                for k, each in enumerate(arguments)
            )
        )

    return (moved(step) - moved(-step)) / (2 * step)


def inner_product(gradients, directions):
    return sum(
        np.sum(each * along) for each, along in zip(gradients, directions.values(), strict=True)
    )


def check_gradient(f, *arguments, backends=BACKENDS, tolerance=1e-9):
    """Check both modes against finite differences, and each back end against the reference."""
    wrt, directions = float_positions(arguments), directions_for(arguments)
    plain = chad.compile(f, backend="reference")
    wanted = chad.value_and_grad(plain, wrt)(*arguments)
    assert_close(wanted[0], plain(*arguments))
    assert_close(
        inner_product(wanted[1], directions), central_difference(plain, arguments, directions), 1e-5
    )
    pushed = chad.jvp(plain, wrt)(*arguments, tuple(directions.values()))[1]
    assert_close(pushed, inner_product(wanted[1], directions), 1e-8)
    for backend in backends[1:]:
        assert_close(chad.value_and_grad(f, wrt, backend=backend)(*arguments), wanted, tolerance)
    return wanted


def check_printed(f, *arguments):
    """Check that the printed gradient gives what the compiled one does."""
    step = chad.value_and_grad(f, float_positions(arguments))
    printed = define(step.source)(*arguments)
    assert_close((printed["value"], tuple(printed["grad"].values())), step(*arguments))


def normal(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape)


def lowered(f, backend, *arguments, **target):
    """The runner of a `chad.Function`, its leaves for these arguments, and its assembler."""
    program = f._recipe.program(
        real_type(f._definition.parameters, arguments[: len(f._definition.parameters)])
    )
    run = runner(program.function, backend)
    if target:
        run.target = replace(run.target, **target)
    return run, flatten(program.parameters, arguments), assembler(program.result)


def operations(f, *arguments):
    run, leaves, _ = lowered(f, "reference", *arguments)
    return run.counted(leaves)[1]


def graph_of(f, *arguments, backend="numpy"):
    run, leaves, _ = lowered(f, backend, *arguments)
    return run.plan(leaves).graph()


def script(folder, text):
    """Run a script in a new process, from a file so that its functions have source."""
    (folder / "script.py").write_text("import chad, numpy as np\n" + textwrap.dedent(text))
    done = subprocess.run([sys.executable, folder / "script.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
