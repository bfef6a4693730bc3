"""The jax back end gives XLA the forms that an expert would, and they have the right values."""

from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from support import assert_close, normal

import chad
from chad.interp.jax import backend, workspace
from chad.interp.jax.convolutions import convolutions
from chad.interp.jax.fusion import to_store
from chad.interp.jax.workspace import Workspace
from chad.interp.vector.graph import walk
from chad.interp.vector.plans import Plan

STEPS = 40


@pytest.fixture
def graphs(monkeypatch):
    """Collect each graph that is run."""
    found, runnable = [], Plan.runnable
    monkeypatch.setattr(
        Plan, "runnable", lambda *given: found.append(runnable(*given)) or found[-1]
    )
    return found


def checked(f, arguments, graphs):
    """Compare the value with NumPy's, and the gradient with a difference. Return the graph."""
    value, slopes = chad.value_and_grad(f, (0, 1), backend="jax")(*arguments)
    assert_allclose(value, f(*arguments), rtol=1e-12)
    along = [np.cos(7 * each) for each in arguments]
    ahead, behind = (
        f(*(a + step * b for a, b in zip(arguments, along, strict=True))) for step in (1e-6, -1e-6)
    )
    slope = sum(np.sum(a * b) for a, b in zip(slopes, along, strict=True))
    assert_allclose(slope, (ahead - behind) / 2e-6, rtol=1e-6)
    return graphs[0]


def tapes(graph):
    return [node.shape for node in graph.steps if node.op == "blank"]


def laplacian(u):
    return u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]


def by_slices(k, u):
    u = u.copy()
    for _ in range(STEPS):
        u[1:-1, 1:-1] += k[1:-1, 1:-1] * laplacian(u)
    return np.sum(u**2)


def by_rolls(k, u):
    for _ in range(STEPS):
        u = u + k * (np.roll(u, 1, 0) + np.roll(u, (-1, 2), (0, 1)) - 2 * u)
    return np.sum(u**2)


def by_joining(k, u):
    for _ in range(STEPS):
        u = u + k * (np.concatenate([u[1:], u[:1]]) - np.concatenate([u[:, -1:], u[:, :-1]], 1))
    return np.sum(u**2)


def by_padding(k, u):
    for _ in range(STEPS):
        u = u + k * (laplacian(np.pad(u, 1, "edge")) + laplacian(np.pad(u, 1, "reflect"))) / 2
    return np.sum(u**2)


def by_swapping(k, u):
    u, new = u.copy(), u.copy()
    for _ in range(STEPS):
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                new[i, j] = u[i, j] + k[i, j] * (u[i + 1, j] + u[i, j - 1] - 2 * u[i, j])
        u, new = new, u
    return np.sum(u**2)


def by_history(k, start):
    u = np.zeros((STEPS + 2, *start.shape))
    u[1] = start
    for t in range(STEPS):
        u[t + 2] = 1.5 * u[t + 1] - 0.6 * u[t]
        u[t + 2, 1:-1, 1:-1] += k[1:-1, 1:-1] * laplacian(u[t + 1])
    return np.sum(u[-1] ** 2)


def by_history_backwards_in_the_last_axis(k, start):
    u = np.zeros((*start.shape, STEPS + 1))
    u[..., -1] = start
    for t in range(STEPS, 0, -1):
        u[..., t - 1] = u[..., t] + k * np.roll(u[..., t], 1, 0)
    return np.sum(u[..., 0] ** 2)


@pytest.mark.parametrize(
    "f",
    [
        by_slices,
        by_rolls,
        by_joining,
        by_padding,
        by_swapping,
        by_history,
        by_history_backwards_in_the_last_axis,
    ],
)
def test_a_stencil_is_slices_with_one_tape(f, graphs):
    graph = checked(f, (0.1 * np.sin(normal(32, 36)) ** 2, normal(36, 32).T.copy()), graphs)
    assert not {node.op for node in walk(graph)} & {"take", "pick", "scatter", "put"}
    (tape,) = tapes(graph)
    assert np.prod(tape) <= (STEPS + 2) * 32 * 36
    written = (node for node in walk(graph) if node.op == "update" and node.depth)
    assert [node.shape for node in written if node.arguments[1].size > 36] == [tape]


def test_a_history_that_is_returned_has_all_its_rows():
    def f(start, rest):
        u = rest.copy()
        u[1] = start
        for t in range(2, len(u) - 1):
            u[t, 1:] += np.sin(u[t - 1, :-1]) * u[t + 1, 1:] - u[t - 2, 1:]
        return u

    arguments = normal(5), normal(12, 5)
    assert_close(chad.compile(f, backend="jax")(*arguments), f(*arguments))


def test_a_value_that_a_stencil_reads_at_several_shifts_is_stored(graphs):
    def f(u):
        return laplacian(np.sin(u))

    assert_close(chad.compile(f, backend="jax")(u := normal(40, 40)), f(u))
    assert [node.attributes for node in to_store(graphs[0], set())] == [("sin",)]


def test_a_table_of_differences_is_computed_again_and_not_saved(graphs):
    def f(cost, g):
        for _ in range(STEPS):
            g = -logsumexp(-logsumexp(g - cost, axis=1)[:, None] - cost, axis=0)
        return np.sum(np.sin(g))

    graph = checked(f, (normal(30, 40), normal(40)), graphs)
    assert max(map(np.prod, tapes(graph))) == STEPS * 40


def test_only_the_part_of_a_state_that_is_read_is_saved(graphs):
    def f(k, u):
        total = 0.0
        for _ in range(STEPS):
            u = 0.4 * (np.roll(u, 1, 0) + u) + k
            total += np.sum(u[3] ** 2)
        return total

    assert tapes(checked(f, (normal(30, 40), normal(40, 30).T.copy()), graphs)) == [(STEPS, 40)]


def test_ties_are_found_among_the_values_that_were_saved(graphs):
    def f(cost, g):
        for _ in range(STEPS):
            g = (
                np.max(0.3 * g[:, None] + cost * 0.7, axis=0)
                + np.max(g[:, None] * cost[:, :3], 1) / 9
            )
        return np.sum(g**2)

    checked(f, (normal(70, 70), normal(70)), graphs)


def test_a_sum_over_a_few_coordinates_is_written_out(graphs):
    def f(x, mass):
        return np.sum(mass * (np.sum((x[:, None] - x) ** 2, -1) + 0.1) ** -1.5)

    graph = checked(f, (normal(20, 3), normal(20)), graphs)
    assert not [each for each in walk(graph) if each.shape == (20, 20) and each.op != "map"]


@pytest.mark.parametrize("batch", [(), (3,)])
def test_a_recurrent_network_has_one_product_in_each_step(batch, graphs):
    inputs = normal(STEPS, *batch, 30)

    def f(recurrent, entering):
        state = np.zeros((*batch, 40))
        for each in inputs:
            state = np.tanh(state @ recurrent - each @ entering.T)
        return np.sum(state**2)

    graph = checked(f, (normal(40, 40) / 9, normal(40, 30) / 9), graphs)
    inside = [node for node in walk(graph) if node.depth]
    assert [node.op for node in inside].count("contract") == 2
    assert not [node for node in inside if node.op == "map" and node.size > 120]


def test_strided_adds_are_interleaved(graphs):
    def f(x, w):
        return np.sum(
            np.sin(x[:-2:2, ::3] * w + x[1:-1:2, 1::3] * x[2::2, 2::3] / 2) * x[2::2, ::3]
        )

    graph = checked(f, (normal(21, 12), normal(10, 4)), graphs)
    places = [node for node in walk(graph) if node.op in ("place", "update")]
    assert all(step == 1 for node in places for _, _, step in node.attributes[0])


def by_windows(x, w):
    windows = sliding_window_view(np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0))), (3, 3), (1, 2))
    return np.sum(np.sin(np.einsum("bhwcij,ijco->bhwo", windows, w)))


def by_shifts(x, w):
    total = np.zeros((len(x), 12, 14, w.shape[-1]))
    for i in range(3):
        for j in range(3):
            total += x[:, 2 * i : 2 * i + 12, j : j + 14] @ w[i, j]
    return np.sum(np.sin(total))


def by_strides_with_channels_first(x, w):
    windows = sliding_window_view(x.transpose(0, 3, 1, 2).copy(), (3, 3), (2, 3))
    return np.sum(np.sin(np.einsum("bchwij,ijco->bohw", windows[:, :, ::2, ::2], w)))


CONVOLVED = normal(12, 16, 16, 16), normal(3, 3, 16, 32) / 9
CONVOLUTIONS = [by_windows, by_shifts, by_strides_with_channels_first]


@pytest.mark.parametrize("f", CONVOLUTIONS)
def test_a_convolution_is_three_matrix_products_on_a_cpu(f, graphs):
    nodes = list(walk(checked(f, CONVOLVED, graphs)))
    assert [len(node.shape) for node in nodes if node.op == "contract"] == [2, 2, 2]
    assert not {node.op for node in nodes} & {"window", "take", "scatter"}


@pytest.mark.parametrize(("f", "count"), [*zip(CONVOLUTIONS, (3, 3, 2), strict=True)])
def test_a_convolution_is_one_on_another_device(f, count, graphs, monkeypatch):
    monkeypatch.setattr(backend.Situation, "on_cpu", False)
    monkeypatch.setattr(backend, "target", backend.target.__wrapped__)
    monkeypatch.setattr(backend.devices, "budget", lambda *_: 1 << 27)
    assert len(convolutions(checked(f, CONVOLVED, graphs), on_cpu=False)) == count


def test_a_filter_beside_an_infinite_weight(graphs):
    """The adjoint pads the cotangent with zeros, which must not meet that weight as NaN."""

    def f(x, w):
        return np.sum(np.convolve(x, w, "valid"))

    slope = chad.grad(f, backend="jax")(np.ones(80), np.array([1, np.inf, 2]))
    assert_array_equal(slope, [2, *[np.inf] * 78, 1])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("function", [np.log, np.log1p])
def test_logarithms_of_large_arrays(function):
    near = np.geomspace(1e-18, 0.9, 2000)
    odd = [0, -0.0, 1, -1, -2, np.inf, -np.inf, np.nan, 2.3e-308, 1.79e308]
    x = np.concatenate([np.geomspace(1e-300, 1e300, 4000), near, -near, 1 + near, 1 - near, odd])
    found, wanted = chad.compile(lambda x: function(x), backend="jax")(x), function(x)
    assert_allclose(found, wanted, rtol=2 * np.finfo(float).eps)
    assert_array_equal(np.signbit(found[wanted == 0]), np.signbit(wanted[wanted == 0]))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_powers_by_multiplying(dtype):
    def f(x):
        return x**-1.5, x**2.5, x**-3.0, x**7.0, x**-2.0, (x * x) ** 1.5, x**-0.5, x / 4

    x = np.array([0, -0.0, np.inf, -np.inf, np.nan, -2, 1, 0.3, 7, 1e4, 1e-4], dtype)
    for found, wanted in zip(chad.compile(f, backend="jax")(x), f(x), strict=True):
        assert_allclose(found, wanted, rtol=4 * np.finfo(dtype).eps)


@pytest.mark.parametrize("on_device", [False, True])
def test_tapes_are_kept_between_calls_and_threads(on_device, monkeypatch):
    made, fresh = [], Workspace._fresh
    monkeypatch.setattr(Workspace, "_fresh", lambda *given: made.append(1) or fresh(*given))
    step, u = chad.grad(by_rolls, backend="jax"), normal(32, 36)
    rates = [np.full(u.shape, each) for each in (0.1, 0.2, 0.3)]
    wanted = [chad.grad(by_rolls, backend="numpy")(k, u) for k in rates]
    with jax.enable_x64(True):
        u, *rates = jax.device_put([u, *rates]) if on_device else (u, *rates)
    assert_close([step(k, u) for k in rates], wanted)
    assert len(made) == 1
    with ThreadPoolExecutor(3) as pool:
        assert_close(list(pool.map(lambda k: step(k, u), rates * 3)), wanted * 3)


def test_only_the_latest_tapes_are_kept(monkeypatch):
    monkeypatch.setattr(workspace, "_MOST_KEPT", 2 * STEPS * 32 * 40 * 8)
    step = chad.grad(by_rolls, backend="jax")
    for width in (36, 37, 38):
        step(np.full((32, width), 0.1), normal(32, width))
    assert [each._nodes[0].shape[-1] for each in workspace._RECENT] == [37, 38]


def test_a_large_call_compiles_the_careful_graph_only_after_a_nan(graphs):
    def f(w, rows):
        products = rows @ w
        return np.sum(np.sin(np.where(np.isfinite(products), products, 0)))

    w, rows = normal(200, 200) / 9, normal(1000, 200)
    step, missing = chad.grad(f), np.where(np.arange(1000)[:, None] == 7, np.nan, rows)
    with jax.enable_x64(True):
        given, whole, gappy = jax.device_put([w, rows, missing])
        assert_close(jax.jit(lambda: step(given, whole))(), rows.T @ np.cos(rows @ w))
    assert len(graphs) == 1
    rest = np.delete(rows, 7, 0)
    assert_close(step(given, gappy), rest.T @ np.cos(rest @ w))
    assert len(graphs) == 2
