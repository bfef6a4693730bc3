"""The source is in layers: a module imports only from its own layer and from those before it."""

import ast
import graphlib
import tomllib
from functools import cache

import pytest
from support import ROOT

# A module is in the layer of the longest name here that it starts with. A name that ends with a
# dot covers a folder, and any other name is one module.
LAYERS = [
    "lang lang.",
    # The forms of the IR come before the operations, and the builder, which folds those, after.
    "lang.ir lang.ir.atoms lang.ir.caching lang.ir.regions",
    "lang.ops.",
    "lang.ir.",
    "lang.ad.syntax",  # a size in a type is an expression as it was written
    "lang.arrays.",
    "lang.ad.",
    "lang.text.",
    "lang.python.values.",
    "lang.python.capture.",
    "lang.python.host.",
    "lang.python.library.",
    "lang.python.reader.",
    "lang.python.",
    "simplify.",
    "interp.",
    "interp.numpy.kernels interp.numpy.long_sums",  # the vectoriser folds constants with these
    "interp.vector.",
    "interp.numpy. interp.jax.",
    "interp.native.assembly interp.native.host",
    "interp.native.runtime.",
    "interp.native.codegen.maths interp.native.codegen.scalars",  # the passes ask what has lanes
    "interp.native.passes.",
    "interp.native.codegen.",
    "interp.native.",
    "interp.automatic interp.blame",  # these choose among the back ends
    "_autodiff.",
    "_calling.",
    "_interop.",
    "_sparse.",
    "_export.",
    "_api",
    "_fitting.",
    "_data.",
    "_gradbench.",
    "_cli. __main__",
]
NAMES = {name: depth for depth, layer in enumerate(LAYERS) for name in layer.split()}


def module_name(file):
    parts = file.relative_to(ROOT).with_suffix("").parts
    return ".".join(each for each in parts if each not in ("chad", "__init__"))


FILES = {
    module_name(file): file
    for folder in ("lang", "simplify", "interp", "chad")
    for file in sorted((ROOT / folder).rglob("*.py"))
}
PACKAGES = [name for name, file in FILES.items() if file.name == "__init__.py"]


def layer_of(module):
    if module in NAMES:
        return NAMES[module]
    return NAMES[max((each for each in NAMES if f"{module}.".startswith(each)), key=len)]


def imports_in(node):
    """Yield every import that can run, also inside functions. Those for type hints cannot."""
    if isinstance(node, ast.Import):
        yield from (each.name for each in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield from (f"{node.module}.{each.name}" for each in node.names)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test).lstrip("_") == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imports_in(child)


@cache
def imported_by(module):
    names = imports_in(ast.parse(FILES[module].read_text("utf-8")))
    ours = [each.removeprefix("chad.") for each in names if each.startswith("chad.")]
    return {each if each in FILES else each.rpartition(".")[0] for each in ours} - {""}


def test_imports_only_go_down():
    upward = [
        f"{module} imports {other}"
        for module in FILES
        for other in imported_by(module)
        if layer_of(other) > layer_of(module)
    ]
    assert not upward


def test_imports_have_no_cycle():
    order = graphlib.TopologicalSorter({module: imported_by(module) for module in FILES})
    assert set(order.static_order()) == set(FILES)


@pytest.mark.parametrize("package", PACKAGES)
def test_each_folder_states_its_job(package):
    assert ast.get_docstring(ast.parse(FILES[package].read_text("utf-8")))


def test_each_folder_is_installed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert set(listed) == {f"chad.{each}".rstrip(".") for each in PACKAGES}
