"""Uses of NumPy that one random call does not show: in loops, through views, and on back ends."""

import math

import numpy as np
import pytest
import scipy.linalg
import scipy.special
from numpy.lib.stride_tricks import sliding_window_view
from support import BACKENDS, assert_close, check_gradient, define, normal, operations

import chad

GROUPS = np.array([2, 0, 2, 1, 0, 2, 4])


def weighted(a):
    """Sum the elements with unequal weights, so that their order matters."""
    return np.sum(np.sin(np.ravel(a) + np.arange(np.size(a))))


def softmax_in_groups(x, m):
    top = np.full(5, -np.inf)
    np.maximum.at(top, GROUPS, x)
    rows = np.ones((5, 3))
    np.minimum.at(rows, GROUPS, x[:, None] * m[0])
    np.multiply.at(rows, (GROUPS, GROUPS % 3), x)
    scipy.special.expit.at(rows, [0, 0, 3])
    return weighted(np.exp(x - top[GROUPS])) + weighted(rows)


def running_totals(x, m):
    peak = np.maximum.accumulate(x)
    total = weighted(peak - x) + weighted(np.logaddexp.accumulate(m, axis=1))
    return total + weighted(np.hypot.accumulate(m)) + weighted(np.logical_or.accumulate(x > 0) * x)


def reductions_by_ufuncs(x, m):
    total = np.logaddexp.reduce(m, None) + weighted(np.subtract.reduce(m, 1, initial=x[0]))
    total += weighted(np.add.reduceat(x, [0, 3, 2])) + weighted(np.maximum.reduceat(m, [0, 2], 1))
    return total + weighted(scipy.special.xlogy.outer(x, m**2))


def windows(x, m):
    blocks = sliding_window_view(np.pad(m, 1), (2, 3))
    return weighted(np.einsum("ijkl,kl->ij", blocks, m[:2])) + weighted(
        sliding_window_view(x, 3)[::2].max(-1)
    )


def reused_buffers(x, m):
    states, sums = np.zeros((len(x) + 1, 3)), np.empty((len(x), 3))
    for t in range(len(x)):
        np.dot(m[:3], states[t] + x[t], out=states[t + 1])
        np.tanh(states[t + 1], out=states[t + 1])
        np.sum(m * states[t + 1], axis=0, out=sums[t])
    np.cumsum(sums, 0, out=sums)
    return weighted(sums)


def masked_elements(x, m):
    logs = np.log(x, out=np.zeros_like(x), where=x > 0)
    ratios = np.divide(x[0], np.maximum(m, 0), out=m.copy(), where=m > 0)
    holes = np.where(m > 1, np.nan, m)
    some = ~np.isnan(holes)
    total = np.prod(holes, where=some) + np.std(holes, where=some) + np.mean(holes, where=some)
    return total + np.max(holes, initial=x[1], where=some) + weighted(logs) + weighted(ratios)


def missing_values(x, m):
    holes = m + np.where(np.eye(4, 3, dtype=bool), np.nan, 0)
    total = np.nanmax(holes) * np.nanprod(holes) + x[np.nanargmin(holes[0])]
    for each in (np.nanstd, np.nanmedian, np.nancumprod, np.nanmin):
        total += weighted(each(holes, axis=0))
    return total + weighted(np.nanpercentile(holes, [20, 65], axis=1))


def orders(x, m):
    own = np.array(m, order="F")
    total = weighted(own.ravel("K")) + weighted(m.reshape(2, 6, order="F"))
    return total + weighted(m.copy().T.flatten("A")) + weighted(np.asfortranarray(m) * x[0])


def subscripted_objects(x, m):
    joined = np.r_[x[0], 0:3, x[np.s_[::2]], x[1] : x[2] : 4j]
    across, down = np.ogrid[0 : len(m), -1:1:3j]
    total = weighted(joined) + weighted(np.c_[m, m[:, 0]]) + weighted(np.r_["0,2", m, x[:3]])
    return total + weighted(m * across * down) + weighted(np.mgrid[0:4, 0:3] * m)


def pieces(x, m):
    found = np.piecewise(x, [x < -0.5, x > 0], [lambda v: v - v.mean(), np.log, m[0, 0]])
    return weighted(found)


@np.vectorize
def _soft(value, knee=1.0):
    return math.log(value) if value > knee else value - 1.0


def _series(value, terms):
    return sum(each * value**k for k, each in enumerate(terms))


_SERIES = np.vectorize(_series, otypes=[float], excluded={"terms"})


def vectorized(x, m):
    @np.vectorize(otypes=[float])
    def ramp(value):
        return 0 if value < 0 else value

    pair = np.vectorize(lambda a, b: (a * b, a > b))(m, x[:3])
    total = weighted(_soft(m, knee=x[0] ** 2)) + weighted(_SERIES(x, terms=m[0]))
    return total + weighted(ramp(x)) + weighted(pair[0] * pair[1])


def histograms(x, m):
    counts, edges = np.histogram(x, 3, weights=x**2)
    density = np.histogram(m, [-3.0, 0.1, 0.5, 3.0], density=True, weights=np.exp(m))[0]
    return weighted(counts * np.diff(edges)) + weighted(density[np.digitize(x, [-0.2, 0.4])])


def writers(x, m):
    a = m.copy()
    np.copyto(a[1:], x[:3], where=m[1:] > 0)
    np.putmask(a, m < -1, x)
    np.place(a.T, m.T > 1, x[::-1])
    a.put([0, 5], x[2:4])
    np.put_along_axis(a, np.argmax(m, 1, keepdims=True), x[6], 1)
    a.flat[::4] += x[4:]
    return weighted(a) + sum(each**2 for each in a.flat)


def sets_and_orders(x, m):
    values, inverse = np.unique(np.r_[x, x[:2]], return_inverse=True)
    total = weighted(values[inverse]) + np.sum(x * np.isin(GROUPS, [0, 4]))
    return total + weighted(x[np.lexsort((x, GROUPS))]) + weighted(np.choose(m > 0, [m, x[:3]]))


def built_matrices(x, m):
    blocks = scipy.linalg.block_diag(m, scipy.linalg.toeplitz(x[:2], x[2:5]))
    return weighted(blocks) + weighted(np.pad(m, (1, 2), "linear_ramp", end_values=x[0]))


def array_api(x, m):
    xp = x.__array_namespace__()
    joined = xp.concat([xp.pow(x, 2), xp.acos(xp.tanh(x))])
    return weighted(joined) + weighted(
        xp.vecdot(xp.permute_dims(m, (1, 0)), xp.astype(x[:4], float))
    )


@pytest.mark.parametrize(
    "function",
    [
        *(softmax_in_groups, running_totals, reductions_by_ufuncs, windows, reused_buffers),
        *(masked_elements, missing_values, orders, subscripted_objects, pieces, vectorized),
        *(histograms, writers, sets_and_orders, built_matrices, array_api),
    ],
)
def test_values_and_gradients(function):
    x, m = normal(7), normal(4, 3) * 1.5 + 0.2
    value, _ = check_gradient(function, x, m)
    assert_close(value, function(x, m))


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_masked_element_has_no_nan_in_its_second_slope(backend):
    def loss(x):
        return np.sum(np.sqrt(x, out=np.zeros_like(x), where=x > 0) ** 3)

    x = np.array([4.0, 0.0, -1.0, np.nan])
    assert_close(chad.hvp(loss, backend=backend)(x, np.ones(4)), [0.375, 0, 0, 0])


def test_a_masked_element_fails_no_check():
    def powers(k):
        return np.power(2, k, out=np.zeros_like(k), where=k >= 0)

    assert chad.compile(powers)(np.array([3, -1])).tolist() == [8, 0]


@pytest.mark.parametrize("size", [0, 1, 2, 3, 4, 8, 9, 10, 50])
def test_accumulating_in_blocks_at_any_length(size):
    def running(x):
        return np.minimum.accumulate(x), np.logaddexp.accumulate(x)

    assert_close(chad.compile(running)(normal(size)), running(normal(size)))


def test_the_gradients_of_at_and_accumulate_take_linear_work():
    def loss(x, groups):
        top = np.zeros(len(x))
        np.maximum.at(top, groups, x)
        return np.sum(np.logaddexp.accumulate(top))

    def work(size):
        slope = chad.grad(loss)
        arguments = normal(size), np.arange(size) // 2
        slope(*arguments)
        return operations(define(slope.source), *arguments)

    assert work(400) < 5 * work(100)


def test_a_change_to_a_vectorized_function_is_seen():
    scaled = np.vectorize(lambda value: value * 2.5)
    compiled, x = chad.compile(lambda x: scaled(x)), np.array([1.0, 3.0])
    assert compiled(x).tolist() == [2.5, 7.5]
    scaled.otypes = "l"
    assert compiled(x).tolist() == [2, 7]


def test_a_vectorized_function_whose_first_result_may_be_an_integer():
    """NumPy would then cut every result to an integer."""
    compiled = chad.compile(lambda x: np.vectorize(lambda v: 0 if v < 0 else v)(x))
    assert compiled(np.array([1.5, -1.0])).tolist() == [1.5, 0]
    with pytest.raises(chad.Error, match="may be an integer"):
        compiled(np.array([-1.0, 1.5]))


def test_a_computed_size_of_one_broadcasts():
    def pair(m):
        return np.broadcast_arrays(m[:, 2:], m)

    assert_close(chad.compile(pair)(normal(4, 3)), pair(normal(4, 3)))


def test_r_keeps_float32_beside_a_python_number():
    assert chad.compile(lambda x: np.r_[0.0, x])(np.ones(2, np.float32)).dtype == np.float32


def unknown_layout(m):
    return m.ravel("K")


def stale_window(m):
    a = m.copy()
    seen = sliding_window_view(a, 2, 0)
    a[0] = 0
    return seen


def written_window(m):
    sliding_window_view(m.copy(), 2, 0)[0] = 1


def overlapping_join(m):
    a = m.copy()
    return np.concatenate((a[2:], a[:2]), out=a)


def narrower_out(m):
    return np.sum(m, 0, out=np.zeros(3, np.float32))


def strided_out(m):
    return np.dot(m, m.T, out=np.empty((4, 4), order="F"))


def written_after_setflags(m):
    a = m.copy()
    a.setflags(write=False)
    a[0] = 1


def flat_used_twice(m):
    items = m.flat
    return sum(items) + sum(items)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (unknown_layout, "layout in memory"),
        (stale_window, "may share memory"),
        (written_window, "read-only"),
        (overlapping_join, "may share memory with an operand"),
        (narrower_out, "must have the dtype"),
        (strided_out, "must be contiguous"),
        (written_after_setflags, "read-only"),
        (flat_used_twice, "used up"),
    ],
)
def test_refusals(function, words):
    with pytest.raises(chad.CompileError, match=words):
        chad.jacobian(function)(normal(4, 3))


def small_out(m):
    m.cumsum(0, out=(totals := np.zeros(m.shape, np.float16)))
    return totals.astype(float)


def small_operands(m):
    single = m.astype(np.float32)
    return single.dot(np.ones(3, np.int8)) + single.clip(0, np.ones(3, np.uint8))[:, 0]


@pytest.mark.parametrize(
    "function",
    [overlapping_join, narrower_out, small_out, small_operands],
)
def test_cpython_makes_such_a_call_if_nothing_is_differentiated(function):
    found = chad.compile(function)(normal(4, 3))
    np.testing.assert_allclose(found, function(normal(4, 3)), rtol=1e-6, strict=True)


@pytest.mark.parametrize(
    "function", [lambda m: m.T.ravel("K"), lambda m: unknown_layout(2 * m.T), strided_out]
)
def test_cpython_is_not_asked_about_a_layout_that_it_would_not_get(function):
    with pytest.raises(chad.CompileError, match="layout"):
        chad.compile(function)(normal(4, 3))


def test_a_method_cannot_write_slopes_to_a_small_dtype():
    with pytest.raises(chad.CompileError, match="must be a plain array"):
        chad.jacobian(small_out)(normal(4, 3))


def writes_to_a_picked_row(a, index):
    row = a[index]
    row[0] = 9
    a[np.array(0)][1] = 7
    return a, row


def test_an_index_array_with_no_axes_gives_a_copy():
    for index in (np.array(1), 1):
        found = chad.compile(writes_to_a_picked_row)(np.zeros((2, 2)), index)
        assert_close(found, writes_to_a_picked_row(np.zeros((2, 2)), index))


def test_a_broadcast_number_is_read_only():
    def writes(s):
        view = np.broadcast_to(s, ())
        view += 1
        return view

    with pytest.raises(ValueError, match="read-only"):
        chad.compile(writes)(1.0)


def test_a_negative_power_of_integers_is_refused_unless_python_raises():
    compiled = chad.compile(lambda a, b: a**b)
    assert compiled(5, 2) == 25
    with pytest.raises(ZeroDivisionError):
        compiled(0, -1)
    with pytest.raises(chad.CompileError, match="make the base a float"):
        compiled(5, -1)
