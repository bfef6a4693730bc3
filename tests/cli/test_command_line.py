"""The `chad` command, and the files that it reads and writes."""

import json

import numpy as np
import pytest
from support import ROOT, assert_close, command


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.ad").write_text(
        "def main(x: f64[n, 2], s: f64) -> f64 { s * sum(x * x) }\ndef last(v: f64[n]) { v }"
    )
    return tmp_path


def test_check_prints_signatures():
    assert command("check", "m.ad").stdout.splitlines() == [
        "def main(x: f64[n, 2], s: f64) -> f64",
        "def last(v: f64[n]) -> f64[n]",
    ]


def test_later_inputs_and_then_arguments_win(folder):
    np.savez("a.npz", x=[[1.0, 2.0]], s=5.0, other=[1])
    (folder / "b.json").write_text('{"s": 2}')
    assert command("run", "m.ad", "--input", "a.npz", "--input", "b.json").stdout == "10.0\n"
    assert command("run", "m.ad", "s=3", "--input", "a.npz").stdout == "15.0\n"


@pytest.mark.parametrize(
    ("name", "data", "report"),
    [
        ("x.json", b"[[1, 2],\n [3 4]]", "x.json:2:5: error: this is not JSON"),
        ("x.npy", b"\x93NUMPY", "x.npy:1:1: error: cannot read"),
        ("x.xlsx", b"", "cannot tell what"),
    ],
)
def test_bad_file(name, data, report, folder):
    (folder / name).write_bytes(data)
    result = command("run", "m.ad", "s=1", f"x=@{name}")
    assert (result.exit_code, result.stdout) == (1, "")
    assert report in result.stderr


def test_numpy_files_are_never_unpickled():
    np.save("x.npy", np.array([[1.0, None]]), allow_pickle=True)
    assert "not an array of numbers" in command("run", "m.ad", "s=1", "x=@x.npy").stderr


def test_saved_results_and_gradients(folder):
    arguments = ["x=[[1, 2]]", "s=2"]
    wanted = {"value": 10.0, "grad": {"x": [[4.0, 8.0]], "s": 5.0}}
    for output in ("out.json", "out.npz"):
        assert command("run", "m.ad", "--grad", *arguments, "-o", output).stdout == ""
    assert json.loads((folder / "out.json").read_text()) == wanted
    assert_close(dict(np.load("out.npz")), {"value": 10.0, "grad.x": [[4.0, 8.0]], "grad.s": 5.0})
    command("grad", "m.ad", "-o", "g.ad")
    assert json.loads(command("run", "g.ad", *arguments).stdout) == wanted


def test_a_failed_run_leaves_the_old_output(folder):
    (folder / "out.json").write_text("old")
    assert command("run", "m.ad", "x=[1]", "s=1", "-o", "out.json").exit_code == 1
    assert (folder / "out.json").read_text() == "old"


def test_error_shows_the_line_and_a_caret(folder):
    (folder / "bad.ad").write_text("def f(x: f64) {\n  x + lgo(x) # \x1b[2J\n}")
    assert command("check", "bad.ad").stderr.splitlines() == [
        "bad.ad:2:7: error: unknown name `lgo`; did you mean `log`?",
        "    x + lgo(x) # \\x1b[2J",
        "        ^",
    ]


@pytest.mark.parametrize(
    "arguments",
    [
        ["run", "m.ad", "x"],
        ["run", "m.ad", "--wrt", "x"],
        ["run", "m.ad", "--backend", "gpu"],
        ["grad", "m.ad", "-o", "m.ad"],
    ],
)
def test_wrong_call_exits_2(arguments):
    assert command(*arguments).exit_code == 2


def test_demo_value_is_the_mixture_likelihood():
    from scipy.special import logsumexp
    from scipy.stats import norm

    examples = ROOT / "examples"
    start, iris = examples / "mixture_start.json", examples / "iris.csv"
    result = command("run", examples / "mixture.ad", "--grad", "--input", start, f"x=@{iris}")
    x, means = np.loadtxt(iris, delimiter=",", skiprows=1), json.loads(start.read_text())["means"]
    wanted = -logsumexp(norm.logpdf(x[:, None], means).sum(-1) - np.log(3), axis=1).sum()
    assert_close(json.loads(result.stdout)["value"], wanted)
    assert "skipped a header" in result.stderr
