"""The optimisers, from Python and from the command line."""

import gc
import json
import math
import os
import pickle
import signal
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from support import BACKENDS, assert_close, command, define, normal

import chad
from chad._fitting.objective import Curve, Objective

LINE = """
def loss(p: {w: f64[d], b: f64, tag: i64}, x: f64[n, d], y: f64[n]) -> f64 {
  mean((x @ p.w + p.b - y) ** 2)
}"""
LOSS, X = define(LINE), normal(40, 2)
Y, START = X @ [2.0, -1.0] + 0.5, {"w": [0.0, 0.0], "b": 0.0, "tag": 7}
ANSWER = {"w": [2, -1], "b": 0.5, "tag": 7}


def in_python(p, x, y):
    return np.mean((x @ np.array(p["w"]) + p["b"] - y) ** 2)


def by_the_paper(x, gradient, steps, lr):
    m = v = 0
    for t in range(1, steps + 1):
        g = gradient(x)
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
        x = x - lr * m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)
    return x


@pytest.mark.parametrize("backend", BACKENDS)
def test_adam_takes_the_steps_of_the_paper(backend):
    found = chad.fit(lambda x: np.sum(x**4), X, steps=12, lr=0.003, backend=backend)
    assert_close(found.params, by_the_paper(X, lambda x: 4 * x**3, 12, 0.003))
    assert_close(
        (found.value, found.gradient_norm),
        (np.sum(found.params**4), np.linalg.norm(4 * found.params**3)),
    )
    assert (found.steps, found.converged, found.curve[:, 0].tolist()) == (12, False, [*range(13)])


def test_adam_step_by_step_keeps_structure_and_types():
    adam, params = chad.Adam(0.1), {"a": [X, 2.0], "b": (X.astype(np.float32), 3)}
    for _ in range(5):
        a, b = params.values()
        params = adam.step(params, {"a": [a[0] ** 3, a[1] ** 3], "b": (b[0] ** 3, None)})
    wanted = [by_the_paper(each, lambda x: x**3, 5, 0.1) for each in (X, 2.0)]
    assert_close(params, {"a": wanted, "b": (wanted[0], 3)}, 1e-5)
    assert (type(params["a"][1]), params["b"][0].dtype) == (float, np.float32)
    with pytest.raises(chad.InputError, match="structure"):
        adam.step(params, {"a": [X, X]})


@pytest.mark.parametrize("f", [LOSS, in_python], ids=["text", "python"])
@pytest.mark.parametrize(
    "options",
    [{"lr": 0.1}, {"optimizer": "lbfgs"}, {"lr": 0.05, "batch": 7, "over": ("x", "y")}],
    ids=["adam", "lbfgs", "batches"],
)
def test_a_line_is_found(f, options):
    found = chad.fit(f, START, X, Y, **options)
    assert_close(found.params, ANSWER, 1e-3)
    assert_close(found.value, in_python(found.params, X, Y))
    assert found.converged or "batch" in options


def test_batches_follow_the_seed_and_cover_the_rows():
    def fitted(seed):
        options = {"steps": 10, "batch": 4, "over": "y", "lr": 0.0, "seed": seed}
        return chad.fit(lambda w, y: w * np.sum(y), 1.0, 2.0 ** np.arange(20), **options).curve[
            :, 1
        ]

    assert fitted(1).tolist() == fitted(1).tolist() != fitted(2).tolist()
    assert fitted(1).reshape(2, 5).sum(1).tolist() == [2**20 - 1] * 2


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"batch": 5}, "go together"),
        ({"batch": 5, "over": "x"}, "one more parameter"),
        ({"batch": 5, "over": "p"}, "being fitted"),
        ({"batch": 5, "over": "xx"}, "did you mean `x`"),
        ({"optimizer": "lbfgs", "lr": 1}, "for Adam"),
        ({"lr": math.nan}, "`lr` must"),
        ({"steps": -1}, "`steps` must"),
        ({"backed": "jax"}, "did you mean `backend`"),
    ],
)
def test_wrong_options(options, words):
    with pytest.raises(chad.Error, match=words):
        chad.fit(LOSS, START, X, Y, **options)


@pytest.mark.parametrize(
    ("body", "words"), [("x + 0 * log(x)", "NaN"), ('assert x > 0, "low"; x', "low")]
)
def test_a_fault_keeps_the_best_so_far(body, words):
    with pytest.warns(UserWarning, match=words):
        found = chad.fit(define(f"def f(x: f64) {{ {body} }}"), 1.005, optimizer="adam")
    assert_close((found.params, found.value), (0.005, 0.005), 1e-5)
    assert isinstance(found.stopped, chad.RunError)


def test_lbfgs_backs_off_from_infinity():
    found = chad.fit(lambda x: (x - 0.2) ** 2 if x < 0.5 else math.inf, 0.0, optimizer="lbfgs")
    assert_close(found.params, 0.2, 1e-5)


def test_memory_is_flat(monkeypatch):
    held, record = {}, Objective.record

    def measured(self, losses):
        record(self, losses)
        gc.collect()
        held[self.steps] = tracemalloc.get_traced_memory()[0]

    def run(steps):
        chad.fit(LOSS, {**START, "w": np.zeros(2000)}, x, Y[:2], steps=steps, lr=1e-9)

    x = normal(2, 2000)
    run(2)
    monkeypatch.setattr(Objective, "record", measured)
    for steps in (100, 10_000):
        tracemalloc.start()
        run(steps)
        tracemalloc.stop()
    assert held[10_000] < 1.05 * held[100]


def test_the_curve_is_thinned_evenly():
    curve = Curve()
    for start in range(0, 10_000, 700):
        curve.extend(np.arange(start, start + 700.0))
    steps, losses = curve.points().T
    assert steps.tolist() == losses.tolist() == [*range(0, 10_500, 8)]


@pytest.fixture
def line(tmp_path):
    (tmp_path / "line.ad").write_text(LINE)
    np.savez(tmp_path / "data.npz", x=X, y=Y)
    (tmp_path / "start.json").write_text(json.dumps({"p": START}))
    inputs = [f"--input={tmp_path / each}" for each in ("data.npz", "start.json")]
    return [tmp_path / "line.ad", *inputs, "--wrt=p"]


@pytest.mark.parametrize("name", ["fit.json", "fit.npz"])
def test_the_command_resumes_from_its_result(name, line, tmp_path):
    first = json.loads(command("fit", *line, "--steps=20").stdout)
    assert list(first) == ["value", "params", "steps", "gradient_norm", "converged"]
    command("fit", *line, "--steps=20", "-o", tmp_path / name, "--plot", tmp_path / "loss.png")
    assert (tmp_path / "loss.png").read_bytes().startswith(b"\x89PNG")
    again = json.loads(command("fit", *line, "--input", tmp_path / name, "--steps=0").stdout)
    assert again == first | {"steps": 0}
    last = json.loads(command("fit", *line, "--input", tmp_path / name, "--optimizer=lbfgs").stdout)
    assert_close(last["params"], {"p": ANSWER}, 1e-5)


@pytest.mark.parametrize("name", ["fit.json", "fit.npz"])
@pytest.mark.parametrize("options", [[], ["--batch=7", "--over=x,y"]], ids=["all rows", "batches"])
def test_a_saved_run_of_adam_goes_on_where_it_stopped(name, options, line, tmp_path):
    def state(*more):
        return json.loads(command("fit", *given, *more).stdout)["adam"]

    given, saved = [*line, *options, "--backend=numpy"], tmp_path / name
    command("fit", *given, "--lr=0.3", "--steps=13", "-o", saved)
    resumed = state("--input", saved, "--optimizer=adam", "--steps=17")
    assert resumed == state("--lr=0.3", "--steps=30")
    assert state("--input", saved, "--lr=0.3", "--steps=2", f"p={json.dumps(START)}")["steps"] == 2


def test_adam_resumes_in_python():
    first = pickle.loads(pickle.dumps(chad.fit(LOSS, START, X, Y, lr=0.1, steps=5)))
    second = chad.fit(LOSS, first.params, X, Y, resume=first, steps=6)
    assert_close(second.params, chad.fit(LOSS, START, X, Y, lr=0.1, steps=11).params, 0)
    with pytest.raises(chad.InputError, match="other parameters"):
        chad.fit(lambda x: x * x, 1.0, resume=first)


@pytest.mark.parametrize("name", ["fit.json", "fit.npz"])
def test_a_fit_that_version_0_1_0_saved_still_opens(name):
    folder = Path(__file__).parent / "saved_by_0.1.0"
    given = ["fit", folder / "line.ad", "--input", folder / name, "--backend=numpy"]
    found, saved = (
        json.loads(command(*given, "--steps=0").stdout),
        (folder / "fit.json").read_text(),
    )
    assert_close(found, json.loads(saved) | {"steps": 0}, 1e-15)
    assert json.loads(command(*given, "--lr=0.01", "--steps=3").stdout)["value"] < found["value"]


def test_a_saved_fit_keeps_awkward_parameters(tmp_path):
    types = "steps: (f64, ()), value: {a: Maybe<f64>, b: Maybe<f64>, c: (f64, i64)[k]}"
    (file := tmp_path / "f.ad").write_text(f"def f({types}) {{ steps.0 ** 2 }}")
    params = {"steps": [1.5, None], "value": {"a": None, "b": {"Some": 2.0}, "c": [[1.0, 2]]}}
    for saved in (tmp_path / "fit.json", tmp_path / "fit.npz"):
        given = [f"{name}={json.dumps(each)}" for name, each in params.items()]
        command("fit", file, *given, "--steps=0", "--backend=numpy", "-o", saved)
        found = command("fit", file, "--input", saved, "--steps=0", "--backend=numpy")
        assert json.loads(found.stdout)["params"] == params


def test_the_command_says_which_line_made_a_nan(tmp_path):
    (file := tmp_path / "f.ad").write_text("def f(x: f64) {\n  sqrt(x)\n}")
    done = command("fit", file, "x=0.1", "--lr=0.01", "--trap-nan", "-o", tmp_path / "best.json")
    assert (done.exit_code, "f.ad:2:3: error: NaN: sqrt(-" in done.stderr) == (1, True), done.stderr
    assert 0 < json.loads((tmp_path / "best.json").read_text())["params"]["x"] < 0.02


def test_a_folder_that_is_missing_is_found_before_the_run(line, tmp_path):
    assert "cannot write" in command("fit", *line, "-o", tmp_path / "no" / "fit.json").stderr


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_ctrl_c_on_a_terminal_writes_the_best_so_far(line, tmp_path):
    reader, terminal = os.openpty()
    options = ["--steps=1000000000000", "--lr=1e-9", "-o", tmp_path / "fit.json"]
    with subprocess.Popen(
        [sys.executable, "-m", "chad", "fit", *line, *options], stderr=terminal
    ) as process:
        os.close(terminal)
        shown = b""
        while shown.count(b"loss ") < 3:
            shown += os.read(reader, 1000)
        process.send_signal(signal.SIGINT)
        while b"best parameters so far" not in shown:
            shown += os.read(reader, 1000)
    os.close(reader)
    saved = json.loads((tmp_path / "fit.json").read_text())
    assert (process.returncode, b"interrupted" in shown) == (130, True)
    assert saved["value"] < in_python(START, X, Y)
