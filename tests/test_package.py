"""The package as it is installed."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tomllib
import zipfile

import click
import numpy
import pytest
from click.testing import CliRunner
from support import ROOT

import chad
from chad._cli import _chad
from chad.interp.native.runtime import blas

LAYERS = ["lang", "simplify", "interp", "chad"]


def python(*arguments, **options):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def loaded_by(code):
    """The large libraries that are imported once it has run."""
    modules = python("-c", f"{code}; import sys; print(*sys.modules)").split()
    return {"jax", "lark", "llvmlite", "numpy", "scipy", "torch"} & set(modules)


def test_libraries_are_imported_when_needed():
    assert loaded_by("import chad") == set()
    assert loaded_by("from chad import grad") <= {"lark", "numpy"}


def test_public_names_exist():
    assert [getattr(chad, name).__name__ for name in chad.__all__] == dir(chad)
    assert not hasattr(chad, "gradient")


@pytest.mark.parametrize("command", ["", *_chad.list_commands(click.Context(_chad))])
def test_help_has_an_example(command):
    done = CliRunner().invoke(_chad, [*command.split(), "--help"])
    assert done.exit_code == 0
    found = re.search(r"Examples?:\n(.*?)\n\n", done.output, re.DOTALL)
    assert found and f"chad {command}" in found[1]
    for line in re.findall(r"chad (.*)", found[1]):
        name, *words = shlex.split(line)
        meant = _chad.get_command(context := click.Context(_chad), name)
        meant.make_parser(context).parse_args(words)  # fails for an option that has gone


def test_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    shown = CliRunner().invoke(_chad, ["--version"]).output
    assert shown.startswith(f"chad {version}\n")
    assert f"numpy {numpy.__version__}," in shown


def test_a_blas_with_wide_integers_is_refused(monkeypatch):
    assert "chad.dgemm" in blas.symbols()
    built = {"Build Dependencies": {"blas": {"cython blas ilp64": True}}}
    monkeypatch.setattr("scipy.show_config", lambda mode: built)
    with pytest.raises(chad.CompileError, match="32-bit integers"):
        blas.symbols()


def build(kind, source):
    python("-c", f"import setuptools.build_meta as build; build.build_{kind}('dist')", cwd=source)
    (made,) = (source / "dist").iterdir()
    return made


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The unpacked wheel. It is built from the source archive, as an installer would build it."""
    home = tmp_path_factory.mktemp("package")
    source, junk = home / "source", shutil.ignore_patterns("__pycache__")
    for layer in LAYERS:
        shutil.copytree(ROOT / layer, source / layer, ignore=junk)
    for name in ("pyproject.toml", "README.md", "MANIFEST.in"):
        shutil.copy(ROOT / name, source)
    with tarfile.open(build("sdist", source)) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # new in 3.11.4
        archive.extractall(home / "archive")
    (unpacked,) = (home / "archive").iterdir()
    with zipfile.ZipFile(build("wheel", unpacked)) as wheel:
        wheel.extractall(home / "site")
    return home / "site"


def files_in(folder):
    found = (each for each in folder.rglob("*") if "__pycache__" not in each.parts)
    return {each.relative_to(folder) for each in found if each.is_file()}


def test_wheel_holds_the_source_and_no_more(site):
    assert [each.name for each in site.iterdir() if each.suffix != ".dist-info"] == ["chad"]
    below = {layer / each for layer in LAYERS[:-1] for each in files_in(ROOT / layer)}
    assert files_in(site / "chad") == files_in(ROOT / "chad") | below
    (scripts,) = site.glob("*.dist-info/entry_points.txt")
    assert "chad = chad._cli:main" in scripts.read_text()


def installed(site, *arguments, **options):
    # Without Python's `site` module, the editable install of the checkout is out of reach.
    paths = os.pathsep.join([str(site), sysconfig.get_path("purelib")])
    environment = {**os.environ, "PYTHONPATH": paths}
    return python("-S", *arguments, cwd=site.parent, env=environment, **options)


# `sigmoid` is in the prelude, and native code sorts with a routine that is imported by name.
EVERY_BACK_END = """
import chad
print(chad.__file__)
f = chad.parse("def f(x: f64) { sigmoid(x) + sort([1, x])[0] }").f
for backend in ("reference", "numpy", "jax", "native"):
    print(*chad.value_and_grad(f, backend=backend)(0.0))
"""


def test_wheel_runs_on_every_back_end(site):
    found = installed(site, "-c", EVERY_BACK_END).splitlines()
    assert found == [str(site / "chad/__init__.py"), *["0.5 1.25"] * 4]


def test_wheel_answers_gradbench(site):
    message = {"id": 0, "kind": "evaluate", "module": "hello", "function": "double", "input": 3}
    answer = installed(site, "-m", "chad", "gradbench", input=f"{json.dumps(message)}\n")
    assert json.loads(answer)["output"] == 6
