"""The GradBench problems against plain NumPy and finite differences, and the protocol."""

import itertools
import json
import math

import gradbench_inputs as inputs
import numpy as np
import pytest
import scipy.special
import scipy.stats
from click.testing import CliRunner
from scipy.spatial.transform import Rotation
from support import assert_close

from chad._calling.results import to_json
from chad._cli import _chad
from chad._gradbench.protocol import Tool

TOOLS = {backend: Tool(backend) for backend in ("auto", "numpy")}


def evaluate(module, function, given, backend="auto"):
    message = {"id": 1, "kind": "evaluate", "module": module, "function": function, "input": given}
    (answer,) = map(json.loads, TOOLS[backend].serve([json.dumps(to_json(message)).encode()]))
    assert answer["success"], answer["error"]
    return answer["output"]


def differences(f, given, key, step=1e-6):
    """Return central differences in one input, with that input's axis last."""
    x = np.array(given[key], float)
    moves = step * np.eye(x.size).reshape(-1, *x.shape)
    slopes = [np.subtract(*(f(**given | {key: x + s * each}) for s in (1, -1))) for each in moves]
    return np.transpose(slopes) / (2 * step)


def llsq(x, n):
    t = np.linspace(-1, 1, n)
    return np.sum((np.sign(t) - np.polyval(x[::-1], t)) ** 2) / 2


def ode(x, s):
    def rates(y):
        return x * np.append(1, y[:-1])

    y, h = np.zeros(len(x)), 2 / s
    for _ in range(s):
        c = rates(y + h / 2 * (b := rates(y + h / 2 * (a := rates(y)))))
        y = y + h / 6 * (a + 2 * b + 2 * c + rates(y + h * c))
    return y


SCALAR = {
    "lse": (lambda x: scipy.special.logsumexp(x), inputs.lse(21), "x"),
    "llsq": (llsq, inputs.llsq(33, 20), "x"),
    "det": (lambda A, ell: np.linalg.det(A.reshape(ell, ell)), inputs.det(5), "A"),
    "ode": (ode, inputs.ode(5, 7), "x"),
}


@pytest.mark.parametrize("backend", ["auto", "numpy"])
@pytest.mark.parametrize("name", SCALAR)
def test_primal_and_gradient(name, backend):
    f, given, key = SCALAR[name]
    assert_close(evaluate(name, "primal", given, backend), f(**given))
    wanted = np.atleast_2d(differences(f, given, key))[-1]
    assert_close(evaluate(name, "gradient", given, backend), wanted, 1e-7)


def test_kmeans():
    given = inputs.kmeans(20, 300, 3)
    points, centroids = given.values()
    squares = ((points[:, None] - centroids) ** 2).sum(2)
    means = [points[squares.argmin(1) == j].mean(0) for j in range(20)]
    assert_close(evaluate("kmeans", "cost", given), squares.min(1).sum())
    assert_close(evaluate("kmeans", "dir", given), centroids - means)


def gmm(d, k, n, m, gamma, x, alpha, mu, q, **lower):
    scores, prior = [], scipy.stats.wishart(d + m + 1, np.eye(d) / gamma**2)
    total = 0
    for c, weight in enumerate(scipy.special.log_softmax(alpha)):
        upper = np.diag(np.exp(q[c]))
        upper[np.triu_indices(d, 1)] = lower["l"][c]
        precision = upper @ upper.T
        scores.append(
            weight + scipy.stats.multivariate_normal(mu[c], np.linalg.inv(precision)).logpdf(x)
        )
        total += prior.logpdf(precision)
    return total + scipy.special.logsumexp(scores, 0).sum()


def test_gmm():
    given = inputs.gmm(3, 2, 30) | {"m": 2, "gamma": 0.7}
    assert_close(evaluate("gmm", "objective", given), gmm(**given))
    for key, found in evaluate("gmm", "jacobian", given).items():
        assert_close(np.ravel(found), differences(gmm, given, key), 1e-6)


def lstm(main_params, extra_params, state, sequence):
    state, total, gate = state.copy(), 0, scipy.special.expit
    for now, following in itertools.pairwise(sequence):
        v = now * extra_params[0]
        for j in range(0, len(state), 2):
            (w, b), (h, z) = main_params[j : j + 2].reshape(2, 4, -1), state[j : j + 2]
            state[j + 1] = z * gate(v * w[0] + b[0]) + gate(h * w[1] + b[1]) * np.tanh(
                h * w[3] + b[3]
            )
            v = state[j] = gate(v * w[2] + b[2]) * np.tanh(state[j + 1])
        y = v * extra_params[1] + extra_params[2]
        total -= following @ (y - np.log(2 + np.exp(y).sum()))
    return total / sequence[1:].size


def test_lstm():
    given = inputs.lstm(2, 6, 3)
    assert_close(evaluate("lstm", "objective", given), lstm(**given))
    wanted = np.concatenate([differences(lstm, given, key) for key in list(given)[:2]])
    assert_close(evaluate("lstm", "jacobian", given), wanted, 1e-7)


def ba(cam, x, w, feat, **sizes):
    y = Rotation.from_rotvec(cam[:3]).apply(np.subtract(x, cam[3:6]))
    rho = (u := y[:2] / y[2]) @ u
    return w * (cam[6] * (1 + cam[9] * rho + cam[10] * rho**2) * u + cam[7:9] - feat)


def test_ba():
    given = inputs.ba(5, 7, 3000)
    for rotation in (given["cam"][:3], [0, 0, 0]):
        given["cam"][:3] = rotation
        assert_close(evaluate("ba", "objective", given)["reproj_error"]["elements"], ba(**given))
        block = np.hstack([differences(ba, given, key) for key in ("cam", "x", "w")])
        assert_close(
            evaluate("ba", "jacobian", given),
            {
                "rows": [*range(0, 450, 15), 93_000],
                "cols": [*range(11), 55, 56, 57, 76] * 2 + [3075],
                "vals": [*block.ravel(), -2 * given["w"]],
            },
            1e-7,
        )


def ht(theta, us, data):
    model, angles, absolutes = data["model"], np.zeros((22, 2)), {-1: np.eye(4)}
    for b, t in zip(range(2, 22, 4), range(6, 26, 4), strict=True):
        angles[b], angles[b + 1, 0], angles[b + 2, 0] = theta[t : t + 2], theta[t + 2], theta[t + 3]
    for b, parent in enumerate(model["parents"]):
        joint = np.eye(4)
        joint[:3, :3] = Rotation.from_euler("xz", angles[b]).as_matrix()
        absolutes[b] = absolutes[parent] @ model["base_relatives"][b] @ joint
    transforms = np.array(list(absolutes.values())[1:]) @ model["inverse_base_absolutes"]
    vertices = np.einsum(
        "vb,brc,vc->vr", model["weights"], transforms[:, :3], model["base_positions"]
    )
    vertices[:, 0] *= -1 if model["is_mirrored"] else 1
    surface, at = (
        Rotation.from_rotvec(theta[:3]).apply(vertices) + theta[3:6],
        data["correspondences"],
    )
    if not len(us):
        return (data["points"] - surface[at]).ravel()
    shares = np.column_stack([us, 1 - us.sum(1)])
    return (
        data["points"] - np.einsum("ic,icr->ir", shares, surface[model["triangles"][at]])
    ).ravel()


@pytest.mark.parametrize(("backend", "has_us"), [("auto", True), ("numpy", False)])
def test_ht(backend, has_us):
    given = inputs.ht(20, 18, 19)
    given["data"]["model"]["is_mirrored"] = has_us
    given["us"] = given["us"] if has_us else []
    assert_close(evaluate("ht", "objective", given, backend), ht(**given))
    wanted = differences(ht, given, "theta")
    if has_us:
        wanted = np.hstack([differences(ht, given, "us").reshape(-1, 18, 2).sum(1), wanted])
    assert_close(evaluate("ht", "jacobian", given, backend), wanted, 1e-7)


def landing(w):
    x, v, charges = np.array([0, 8.0]), np.array([0.75, 0]), np.array([[10, 10 - w], [10, 0]])
    while x[1] + 0.1 * v[1] > 0:
        x, v = x + 0.1 * v, v + 0.1 * sum((x - c) / math.dist(x, c) ** 3 for c in charges)
    return x[0] - v[0] * x[1] / v[1]


def test_particle_in_every_mode():
    found = [evaluate("particle", mode, {"w": 0.1}) for mode in ("ff", "fr", "rf", "rr")]
    assert_close(found, [found[0]] * 4)
    assert abs(landing(found[0])) < 1e-3 < abs(landing(0.1))


def test_saddle_in_every_mode():
    found = np.array(
        [evaluate("saddle", mode, {"start": [1, 2]}) for mode in ("ff", "fr", "rf", "rr")]
    )
    assert_close(found / found[0], np.ones((4, 4)))
    assert_close(found[0] / found[0, [0, 0, 2, 2]], [1, 2, 1, 2])  # each moves along a line to 0
    assert 0 < found.min() < found.max() < 1e-4


def test_the_tool_keeps_serving():
    def call(given, module="lse", function="primal"):
        return {"kind": "evaluate", "module": module, "function": function, "input": given}

    bad = [
        {"kind": "define", "module": "lsq"},
        {"kind": "define", "module": ["lse"]},
        {},
        call({}),
        call(None),
        call({"x": [[1], "2"]}),
        call({"x": []}),
        call({"x": [1], "min_runs": "many"}),
        call({"x": [1]}, function="dual"),
        call(1e200, "hello", "square"),
        call(inputs.ba(0, 1, 1), "ba", "objective"),
    ]
    good = [
        {"kind": "start"},
        {"kind": "analysis", "of": 1},
        call({"x": [0], "min_runs": 3}),
        call(3, "hello", "double"),
    ]
    lines = [json.dumps({"id": k, **each}) for k, each in enumerate(bad + good)]
    done = CliRunner().invoke(
        _chad, ["gradbench"], "\n".join(["{", "[]", *lines]), catch_exceptions=False
    )
    answers = list(map(json.loads, done.stdout.splitlines()))
    assert (done.exit_code, [each["id"] for each in answers]) == (
        0,
        [None, None, *range(len(lines))],
    )
    assert all(each["success"] is False and each["error"] for each in answers[: -len(good)])
    start, analysis, repeated, doubled = answers[-len(good) :]
    assert (start["tool"], list(analysis), repeated["output"], doubled["output"]) == (
        "chad",
        ["id"],
        0,
        6,
    )
    assert [each["name"] for each in repeated["timings"]].count("evaluate") == 3
