"""The layout of the source, and the package as it is installed."""

import ast
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile

import pytest
from support import ROOT

LAYERS = ["lang", "simplify", "interp", "chad"]


def python(*arguments, **options):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_only_go_down(layer):
    used = set()
    for file in (ROOT / layer).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [getattr(node, "module", None) or each.name for each in node.names]
                used.update(f"{name}.".split(".")[1] for name in names if name.startswith("chad"))
    layers = {each if each in LAYERS else "chad" for each in used}
    assert layers <= set(LAYERS[: LAYERS.index(layer) + 1])


def test_import_loads_no_slow_library():
    assert (
        python("-c", "import sys, chad; print({'jax', 'scipy', 'llvmlite'} & set(sys.modules))")
        == "set()\n"
    )


def test_wheel_runs_elsewhere(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for layer in LAYERS:
        shutil.copytree(ROOT / layer, source / layer)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    python("-c", "import setuptools.build_meta as build; build.build_wheel('dist')", cwd=source)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        wheel.extractall(site)
    assert [each.name for each in site.iterdir() if each.suffix != ".dist-info"] == ["chad"]
    assert (site / "chad/py.typed").exists()
    (tmp_path / "f.ad").write_text("def f(x: f64) { sigmoid(x) + 0 * sort([x, 1])[0] }")
    # Without `site`, the editable install of the checkout is out of reach.
    paths = os.pathsep.join([str(site), sysconfig.get_path("purelib")])
    found = python(
        "-S",
        "-m",
        "chad",
        "run",
        "f.ad",
        "--grad",
        "x=0",
        "--backend=native",
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": paths},
    )
    assert found == '{"value": 0.5, "grad": {"x": 0.25}}\n'


PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page", [each for each in PAGES if "```python" in each.read_text()], ids=lambda page: page.name
)
def test_python_in_the_docs_runs(page, tmp_path):
    snippets = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    (script := tmp_path / "snippets.py").write_text("\n".join(snippets))
    python(script, cwd=ROOT)
