"""Time loops over arrays become a few plain passes, which save little and change no answer."""

import numpy as np
import pytest
from native_support import strict_memory
from support import assert_close, normal

import chad
from chad.interp.native import kernel
from chad.lang import ir
from chad.lang.ir.verify import verify


@pytest.fixture
def plans(monkeypatch):
    """The plan of each kernel that is compiled."""
    found, write = [], kernel.write_kernel
    monkeypatch.setattr(kernel, "write_kernel", lambda plan: found.append(plan) or write(plan))
    return found


def checked(function, *arguments):
    with strict_memory():
        found = chad.value_and_grad(function, backend="native", threads=3)(*arguments)
    assert_close(found, chad.value_and_grad(function, backend="numpy")(*arguments))
    assert_close(found[0], function(*arguments))


def statements(plan, kind):
    verify(plan.function)
    return [each for each in plan.function.body.walk() if isinstance(each.op, kind)]


def taped(plan):
    """Count the numbers that a step of the loops saves."""
    tapes = (it for each in statements(plan, ir.Loop) for it in each.results[len(each.op.states) :])
    return sum(plan.schedule.sizes.count(each.shape[1:]) for each in tapes)


def laplacian(u):
    return u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]


def in_place(k, u):
    u = u.copy()
    for _ in range(90):
        u[1:-1, 1:-1] += 0.1 * k[1:-1, 1:-1] ** 2 * laplacian(u)
    return np.sum(u**2)


def rolled(k, u):
    for _ in range(90):
        u = u + 0.01 * k * (np.roll(u, 1, 0) + np.roll(u, -2, 1) - 2 * u)
    return np.sum(u**2)


def two_levels(k, u):
    old, total = u, 0.0
    for t in range(90):
        old, u = u, 2 * u - old + 0.01 * k**2 * np.pad(laplacian(u), 1)
        u[9, 9] += np.sin(t)
        total += np.sum(u[3] ** 2)
    return total


def with_time_last(k, u):
    history = np.zeros((*u.shape, 91))
    history[..., 0] = u
    for t in range(90):
        history[1:-1, 1:-1, t + 1] = np.sin(k[1:-1, 1:-1] * laplacian(history[..., t]) / 9)
        history[0, :, t + 1] = 1
    return np.sum(history[..., -1] ** 2)


@pytest.mark.parametrize("function", [in_place, rolled, two_levels, with_time_last])
def test_a_stencil_is_gathered_and_saves_one_array(function, plans):
    u = normal(70, 101)
    checked(function, np.cos(u), u)
    (plan,) = plans
    assert taped(plan) <= u.size
    for loop in statements(plan, ir.For):
        if loop in plan.schedule.lanes:
            inside = [each.op for each in loop.op.body.walk()]
            added = [each.accumulator for each in inside if isinstance(each, ir.Add)]
            assert len(added) == len({*added})
            assert not any(getattr(each, "checked", False) for each in inside)
            assert not any(getattr(each, "primitive", "") == "remainder" for each in inside)


def test_the_pairs_of_bodies_are_not_saved(plans):
    def f(x):
        for _ in range(20):
            d = x[None] - x[:, None]
            x = x + 0.01 * np.sum(d * ((np.sum(d**2, -1) + 0.1) ** -1.5)[..., None], 1)
        return np.sum(x**2)

    checked(f, normal(100, 3))
    assert taped(plans[0]) < 1000


def test_a_recurrent_network_has_only_matrix_products(plans):
    def f(w, x):
        h = np.zeros((x.shape[1], 32))
        for row in x:
            gate, new = np.split(np.concatenate([row, h], 1) @ w, 2, axis=1)
            h = h * np.cos(gate) + np.tanh(new)
        return np.sum(h**2)

    checked(f, normal(52, 64) / 9, normal(30, 18, 20))
    stepped = {it for each in statements(plans[0], ir.Loop) for it in each.op.body.walk()}
    assert sorted(each in stepped for each in plans[0].schedule.nests) == [False, True, True]


def filling(step, reach):
    def loss(cost):
        (n, m), table = cost.shape, np.cos(cost)
        for i in range(1, n - 1)[::step]:
            for j in range(1, m - 1):
                near = np.logaddexp(
                    table[i - step, j + reach], table[i, j - 1] + table[i + step, j]
                )
                table[i, j] = cost[i, j] * table[i, j] + np.sin(near)
        return np.sum(table**2)

    return loss


@pytest.mark.parametrize(("step", "reach"), [(1, -1), (-1, 0), (1, 1)])
def test_a_table_is_filled_along_its_diagonals_where_that_is_right(step, reach, plans):
    for shape in ((64, 90), (200, 64)):
        checked(filling(step, reach), normal(*shape))
    loops = [each.op.body for each in statements(plans[0], ir.Loop)]
    in_lanes = [it for body in loops for it in body.statements if it in plans[0].schedule.lanes]
    has_sines = any(
        getattr(it.op, "primitive", "") == "sin" for each in in_lanes for it in each.children()
    )
    assert has_sines == (reach <= 0)


def test_a_tangled_size_is_a_constant_until_it_varies(plans):
    def f(x):
        return np.sum(np.diff(x, axis=0) ** 2) + np.sum(np.diff(x, axis=1) ** 3)

    compiled = chad.compile(f, backend="native")
    for rows in (100, 100, 120, 140, 100):
        assert_close(compiled(x := normal(rows, 30)), f(x))
    shapes = [each.function.parameters[0].shape for each in plans]
    assert [[isinstance(it, ir.Const) for it in each] for each in shapes] == [[1, 1], [0, 1]]


def test_plain_sizes_share_a_kernel(plans):
    slope = chad.grad(lambda w, x: np.mean((x @ w) ** 2), backend="native")
    for rows in (100, 120):
        assert_close(slope(np.ones(20), x := normal(rows, 20)), 2 * x.T @ x.sum(1) / rows)
    assert len(plans) == 1


@pytest.mark.parametrize("shape", [(1,), (7,), (3, 16), (70, 97), (5, 64, 33)])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_transforms_need_no_python(shape, dtype, plans):
    def f(x):
        both = np.fft.ifft2(np.fft.fft2(x) ** 2) if x.ndim > 1 else np.fft.ifft(np.fft.fft(x) ** 2)
        return both, np.fft.irfft(np.fft.rfft(x, axis=0) * 1j, len(x) + 1, axis=0)

    x = normal(*shape).astype(dtype)
    for found, wanted in zip(chad.compile(f, backend="native", threads=3)(x), f(x), strict=True):
        limit = 100 * np.finfo(dtype).eps * max(np.max(np.abs(wanted)), 1)
        np.testing.assert_allclose(found, wanted, 0, limit)
    assert not any("operation." in each for each in kernel.write_kernel(plans[0]).libraries)


@pytest.mark.parametrize("exponent", [-2.5, -0.5, 1.5, 4.5])
def test_half_powers_take_a_square_root(exponent):
    x = np.array([0.0, -0.0, 0.3, 7e20, 1e-30, np.inf, -np.inf, -2.0, np.nan])
    with np.errstate(all="ignore"):
        wanted = np.power(x, np.full(len(x), exponent))
    found = chad.compile(lambda x: x**exponent, backend="native")(x)
    np.testing.assert_allclose(found, wanted, 1e-15)
