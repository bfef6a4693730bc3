"""The top level of an exported module: its imports, its definitions, and their names."""

from __future__ import annotations

import builtins
import sys
import sysconfig
from collections.abc import Collection, Iterator
from types import ModuleType

from chad._export.code import is_plain_name
from chad._export.names import spellings
from chad.lang.python.values.libraries import LIBRARIES

_ALIASES = {"numpy": "np", "pandas": "pd"}
_LIBRARY_FOLDERS = ("site-packages", "dist-packages")


def is_installed(module: str) -> bool:
    """Tell whether exported code may import a module. The user's own, and chad, are copied."""
    package = module.partition(".")[0]
    if package in ("chad", "__main__") or not all(map(is_plain_name, module.split("."))):
        return False
    file = str(getattr(sys.modules.get(package), "__file__", None) or "")
    if package in LIBRARIES or any(each in file for each in _LIBRARY_FOLDERS):
        return True
    return package in sys.stdlib_module_names and (
        not file or file.startswith(sysconfig.get_path("stdlib")) or "lib-dynload" in file
    )


def _homes(module: object) -> Iterator[str]:
    """Yield a module's packages and then itself, since a shorter path is more likely public."""
    parts = module.split(".") if isinstance(module, str) else []
    yield from (".".join(parts[:count]) for count in range(1, len(parts) + 1))


def public_path(value: object) -> tuple[str, list[str]] | None:
    """Return an installed module and the attributes that lead from it to this very object."""
    qualified = getattr(value, "__qualname__", None) or getattr(value, "__name__", None)
    paths = [qualified.split("."), qualified.split(".")[-1:]] if isinstance(qualified, str) else []
    owner = getattr(value, "__objclass__", None) or type(getattr(value, "__self__", value))
    modules = [getattr(value, "__module__", None), owner.__module__, "scipy.special", "sys"]
    modules[:1] = [str(modules[0]).removeprefix("_"), modules[0]]  # as `operator` is to `_operator`
    for home in dict.fromkeys(each for module in modules for each in _homes(module)):
        if not (is_installed(home) and (space := sys.modules.get(home))):
            continue
        for path in paths or [[k] for k, v in vars(space).items() if v is value][:1]:
            found: object = vars(space).get(path[0])
            for name in path[1:]:
                found = getattr(found, name, None)
            if found is value and all(map(is_plain_name, path)):
                return home, path
    return None


class Namespace:
    """`reserved` has the names of the function and of its variables, which nothing may hide."""

    def __init__(self, reserved: Collection[str]) -> None:
        self._reserved, self._taken = set(reserved), {*reserved, *vars(builtins)}
        self._imported: dict[str, str] = {}
        self._imports: set[tuple[bool, bool, str]] = set()

    def fresh(self, wish: str) -> str:
        name = next(each for each in spellings(wish) if each not in self._taken)
        self._taken.add(name)
        return name

    def _note(self, module: str, statement: str) -> None:
        is_standard = module.partition(".")[0] in sys.stdlib_module_names
        self._imports.add((not is_standard, statement.startswith("from"), statement))

    def builtin(self, name: str) -> str:
        return self._from("builtins", name) if name in self._reserved else name

    def _from(self, module: str, name: str) -> str:
        if (key := f"{module}.{name}") not in self._imported:
            own = self._imported[key] = self.fresh(name)
            self._note(module, f"from {module} import {name}" + f" as {own}" * (own != name))
        return self._imported[key]

    def module(self, name: str) -> str:
        """Import a module, and return its name here."""
        package, _, last = name.rpartition(".")
        if package and getattr(sys.modules.get(package), last, None) is sys.modules.get(name):
            return self._from(package, last)
        if name not in self._imported:
            own = self._imported[name] = self.fresh(_ALIASES.get(name, last))
            self._note(name, f"import {name}" + f" as {own}" * (own != name))
        return self._imported[name]

    def load(self, submodule: ModuleType) -> bool:
        """Make `package.submodule` work, if the package has its own name here. Tell if it does."""
        package = submodule.__name__.partition(".")[0]
        if package == "numpy":  # which loads them by itself
            return True
        if self.module(package) == package:
            self._note(package, f"import {submodule.__name__}")
        return self.module(package) == package

    def import_lines(self) -> list[str]:
        dotted = {
            text.partition(".")[0]
            for *_, text in self._imports
            if "." in text and " as " not in text
        }
        kept = sorted(each for each in self._imports if each[2] not in dotted)
        groups = ["\n".join(text for own, _, text in kept if own == it) for it in (False, True)]
        return "\n\n".join(filter(None, groups)).split("\n")
