"""Each example runs, and gives what it promises."""

import re
import runpy
import sys

import pytest
from support import ROOT

import chad

EXAMPLES = ROOT / "examples"


@pytest.fixture
def run(monkeypatch):
    def example(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        return runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")

    return example


def test_the_index_lists_every_example():
    listed = re.findall(r"\]\((\w+\.py)\)", (EXAMPLES / "README.md").read_text())
    assert sorted(listed) == sorted(each.name for each in EXAMPLES.glob("*.py"))


def test_mixture(run, tmp_path):
    names = run("mixture", tmp_path / "out.png")
    assert names["found"].converged
    assert names["found"].value == pytest.approx(307.18, abs=0.01)
    assert (names["scores"].argmax(1) == 0).tolist() == [True] * 50 + [False] * 100  # setosa
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")


def test_phase_retrieval(run, tmp_path):
    assert run("phase_retrieval", tmp_path / "out.png")["error"] < 0.05
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")


def test_digits(run):
    assert run("digits")["accuracy"] >= 0.95


def test_low_rank(run, capsys):
    names = run("low_rank")
    by_adam = re.findall(r"to (\d+),", capsys.readouterr().out)
    for (m, n, rank), adam in zip(names["SMALL"], by_adam, strict=True):
        a, b, c = names["problem"](m, n, rank)
        lbfgs = chad.fit(names["loss"], a, b, c, wrt=(0, 1), optimizer="lbfgs").value
        assert [int(adam), lbfgs] == pytest.approx([names["optimum"](c, rank)] * 2, rel=0.01)


@pytest.mark.parametrize("name", ["attention", "recurrent"])
def test_gradient_checks(name, run):
    reports = run(name)["reports"]
    assert {each.verdict for each in reports} == {"agrees"}
    assert max(each.error for each in reports) < 1e-7


def test_feed_forward(run):
    assert max(run("feed_forward")["gaps"]) < 1e-12


def test_projectile(run, capsys):
    run("projectile")
    assert capsys.readouterr().out == "speed 30.00 m/s, drag 0.0200 per metre\n"


def test_soap_film(run, tmp_path):
    names = run("soap_film", tmp_path / "out.png", 40)
    assert names["step"] < 10 and names["error"] < 1e-3
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")


def test_topology(run, tmp_path):
    names = run("topology", tmp_path / "out.png", 8)
    assert names["history"][-1] < names["history"][0] / 2
    assert (names["FILTER"] @ names["design"]).mean() == pytest.approx(0.4, abs=1e-3)
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")
