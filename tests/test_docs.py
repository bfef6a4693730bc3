"""The code in the manual runs, and its links lead somewhere."""

import os
import re
import subprocess
import sys
import sysconfig

import pytest
from support import ROOT

import chad

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def code_in(language, pages=PAGES):
    found = {
        page.name: re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)
        for page in pages
    }
    return pytest.mark.parametrize(
        "code", [pytest.param("\n".join(each), id=name) for name, each in found.items() if each]
    )


def run(folder, *command):
    (folder / "examples").symlink_to(ROOT / "examples")
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    done = subprocess.run(
        command, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


@code_in("python")
def test_python(code, tmp_path):
    (tmp_path / "page.py").write_text(code)
    run(tmp_path, sys.executable, "page.py")


@code_in("sh", PAGES[1:])  # the README's would run these very tests
def test_commands(code, tmp_path):
    run(tmp_path, "sh", "-ec", code)


@code_in("ad")
def test_programs(code):
    assert any(isinstance(each, chad.Function) for each in vars(chad.parse(code)).values())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for file, part in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`]*`", "", page.read_text())
    ):
        target = page.parent / file if file else page
        assert target.exists()
        if part:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert part in [each.lower().replace("`", "").replace(" ", "-") for each in titles]
