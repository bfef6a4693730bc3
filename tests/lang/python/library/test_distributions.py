"""The distributions of `scipy.stats`: values against SciPy's, and slopes against differences."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from support import BACKENDS

import chad

pytestmark = pytest.mark.filterwarnings("ignore")

START, DATA = np.array([0.5, 1.3, 2.2]), np.array([0.3, 1.2, 2.5, 0.7])
POINTS = np.array([[0.3, 1.2, 0.1], [2.5, 0.7, -1], [1, 0, 2], [0.2, 0.3, 0.9]])
MATRIX = np.array([[2, 0.3, 0.1], [0.3, 1, 0.2], [0.1, 0.2, 1.5]])


def differences(function, at, step=1e-5):
    ways = step * np.eye(len(at))
    return np.array([function(at + way) - function(at - way) for way in ways]) / (2 * step)


def assert_agrees(function, at=START, backend="numpy"):
    value, slope = chad.value_and_grad(function, backend=backend)(at)
    np.testing.assert_allclose(value, function(at), rtol=1e-10)
    np.testing.assert_allclose(slope, differences(function, at), rtol=1e-5, atol=1e-7)


# Each replaced method, and each method of the mechanism, with floats for the differentiated shapes.
LAWS = [
    ("norm", (), "pdf logpdf cdf logcdf sf logsf ppf isf"),
    ("gamma", (2.5,), "logpdf logcdf logsf ppf"),
    ("beta", (2.3, 0.6), "pdf cdf ppf"),
    ("beta", (230.5, 400.5), "pdf"),
    ("t", (2.7,), "pdf sf"),
    ("t", (150.5,), "logpdf"),
    ("lognorm", (0.9,), "logpdf"),
    ("triang", (0.3,), "pdf"),
    ("truncpareto", (1.8, 5.3), "logpdf"),
    ("truncnorm", (-1.1, 2.7), "logpdf logsf isf"),
    ("truncnorm", (30.1, 32.5), "logpdf cdf ppf"),
    ("cauchy", (), "logpdf isf"),
    ("cosine", (), "sf isf"),
    ("kstwobign", (), "pdf"),
    ("landau", (), "pdf"),
    ("ksone", (9,), "pdf"),
    ("irwinhall", (5,), "pdf"),
    ("geninvgauss", (2.3, 1.5), "logpdf"),
    ("genhyperbolic", (0.5, 1.5, -0.5), "pdf"),
    ("nct", (4.5, -1.2), "pdf"),
    ("ncx2", (3.5, 200.5), "pdf cdf"),
    ("ncf", (7.5, 9.5, 0.4), "pdf sf"),
    ("foldnorm", (1.9,), "ppf"),
    ("gennorm", (1.3,), "cdf"),
    ("skewnorm", (0.0,), "pdf cdf"),
    ("genpareto", (0.0,), "logpdf logsf"),
    ("genextreme", (0.0,), "logpdf cdf ppf isf"),
    ("kappa4", (0.3, 0.2), "logpdf ppf"),
    ("poisson", (3.6,), "pmf logpmf cdf logcdf sf logsf ppf"),
    ("bernoulli", (0.3,), "pmf logpmf"),
    ("binom", (10, 0.4), "pmf cdf sf isf"),
    ("binom", (10**7, 0.4), "pmf"),
    ("nbinom", (4.5, 0.4), "pmf logcdf"),
    ("betabinom", (5, 2.3, 0.6), "cdf"),
    ("skellam", (15.5, 8.5), "pmf cdf"),
    ("zipfian", (1.2, 10), "pmf sf"),
    ("nchypergeom_fisher", (140, 80, 60, 0.5), "pmf"),
]


@pytest.mark.parametrize(
    ("name", "shapes", "method"),
    [(name, shapes, each) for name, shapes, methods in LAWS for each in methods.split()],
)
def test_a_method_inside_its_support_and_outside(name, shapes, method):
    if not hasattr(stats, name):
        pytest.skip("this version of SciPy lacks it")
    law, levels = getattr(stats, name), np.array([0.2, 0.45, 0.93])
    free = [at for at, each in enumerate(shapes) if isinstance(each, float)]
    placing = [0.25, 2.0] if isinstance(law, stats.rv_continuous) else []
    low, high = law.support(*shapes, *placing)
    points = np.r_[law.ppf(levels, *shapes, *placing), low - 1, high + 1, math.nan]
    if method in ("ppf", "isf"):
        points = np.r_[levels, 0, 1, -1, 2, math.nan]

    def values(p):
        given = [p[free.index(at)] if at in free else each for at, each in enumerate(shapes)]
        found = getattr(law, method)(points, *given, *p[len(free) :])
        return found[:3].sum(), found

    start = np.array([*(shapes[at] for at in free), *placing])
    (_, found), slope = chad.value_and_grad(values, backend="numpy", has_aux=True)(start)
    np.testing.assert_allclose(found, values(start)[1], rtol=1e-9)
    wanted = differences(lambda p: values(p)[0], start, 1e-7)
    np.testing.assert_allclose(slope, wanted, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(
    ("law", "shapes"),
    [
        (stats.norm, ()),
        (stats.logistic, ()),
        (stats.cauchy, ()),
        (stats.expon, ()),
        (stats.t, (3.5,)),
        (stats.gamma, (2.5,)),
        (stats.weibull_min, (1.5,)),
        (stats.lognorm, (0.5,)),
    ],
    ids=lambda each: getattr(each, "name", ""),
)
def test_far_tails(law, shapes):
    levels = np.array([1e-60, 1e-20])

    def tails(q, low, high):
        found = law.ppf(q[0], *shapes), law.isf(q[1], *shapes)
        found = np.array([*found, law.logcdf(low, *shapes), law.logsf(high, *shapes)])
        return found.sum(), found

    x = np.array([law.ppf(levels, *shapes), law.isf(levels, *shapes)])
    derivative = chad.value_and_grad(tails, (0, 1, 2), backend="numpy", has_aux=True)
    (_, found), (by_level, *by_point) = derivative(np.array([levels, levels]), *x)
    np.testing.assert_allclose(found, tails([levels, levels], *x)[1], rtol=1e-11)
    densities = law.pdf(x, *shapes) * [[1], [-1]]
    np.testing.assert_allclose(by_level, 1 / densities, rtol=1e-8)
    np.testing.assert_allclose(by_point, densities / levels, rtol=1e-8)


def test_the_thin_tail_of_a_skewed_normal():
    x = np.array([-1.0, -3.0])
    found = chad.compile(lambda x: stats.skewnorm.cdf(x, 4), backend="numpy")(x)
    grid = np.linspace(x - 3, x, 300_001)
    np.testing.assert_allclose(found, np.trapezoid(stats.skewnorm.pdf(grid, 4), grid, axis=0), 1e-7)


@pytest.mark.parametrize("backend", BACKENDS)
def test_bad_points_and_parameters_leave_the_other_slopes_alone(backend):
    signs, x = np.array([1, -1, 1, 1, 0]), np.array([1.5, 1.5, -1, math.nan, 1.5])

    def loss(p):
        found = stats.lognorm.logpdf(x, p[0] * signs, scale=p[1])
        found += stats.weibull_min.logsf(x, p[2], scale=p[1] * signs)
        return np.where(np.isfinite(found), found, 0).sum()

    assert_agrees(loss, backend=backend)


def likelihood(p):
    total = stats.multivariate_normal.logpdf(POINTS, p, MATRIX * p[0]).sum()
    for x in DATA:
        law = stats.t(p[2], p[0], p[1])
        total += law.logpdf(x) if x > p[0] else stats.logistic(p[0], p[1]).logcdf(x)
    return total


@pytest.mark.parametrize("backend", BACKENDS)
def test_second_order_in_loops_and_branches(backend):
    wanted = differences(lambda p: differences(likelihood, p, 1e-4), START, 1e-4)
    found = chad.hessian(likelihood, backend=backend)(START)
    np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    "function",
    [
        lambda p: stats.logistic.logpdf(0.5, p[0]) + stats.cauchy.logpdf(0.5, p[0]),
        lambda p: stats.foldnorm.ppf(p[0], p[1]),
    ],
)
def test_second_order_at_the_centre_and_through_a_solver(function):
    wanted = differences(lambda p: differences(function, p, 1e-4), START, 1e-4)
    np.testing.assert_allclose(chad.hessian(function, backend="numpy")(START), wanted, atol=1e-5)


class Exponential(stats.rv_continuous):
    def _pdf(self, x, rate):
        assert np.all(x >= 0) and x.shape == rate.shape and x.ndim == 1
        return rate * np.exp(-rate * x)

    def _cdf(self, x, rate):
        return -np.expm1(-rate * x)


class Geometric(stats.rv_discrete):
    def _pmf(self, k, p):
        return (1 - p) * p**k


OWN, COUNTS, FROZEN = Exponential(a=0), Geometric(), stats.gamma(2.5, scale=2)
PRIOR, SERIES = stats.multivariate_normal(np.ones(3), MATRIX), pd.Series(DATA)
SPELLINGS = {
    "keywords": lambda p: stats.gamma.logpdf(x=DATA[:, None], scale=p[1], a=p).sum(),
    "lists": lambda p: stats.norm.pdf([1, 2, 3], [p[0], 1, 2], p[1]).sum(),
    "pandas": lambda p: stats.norm.logpdf(SERIES, p[0] * SERIES, p[1]).sum(),
    "frozen outside": lambda p: FROZEN.logpdf(p).sum() + PRIOR.logpdf(p),
    "a mixture": lambda p: np.log(sum(law.pdf(DATA) for law in map(stats.norm, p))).sum(),
    "draws": lambda p: stats.norm(0, 5).rvs(3, random_state=0) @ p,
    "moments": lambda p: (
        sum(stats.gamma(p[0], scale=p[1]).stats("mvsk"))
        + stats.lognorm.std(p).sum()
        + stats.nbinom.var(p[1], p[0])
        + stats.expon.moment(3, p[0] - 0.5, p[1])
    ),
    "summaries": lambda p: (
        stats.gamma(p[0], scale=p[1]).entropy()
        + stats.norm.interval(0.9, p[0], p[1])[1]
        + stats.expon(p[0], p[1]).median()
        + stats.gamma.nnlf((p[2], -p[0], p[1]), DATA)
    ),
    "only the placing of a compiled law": lambda p: stats.kstwo.ppf(0.3, 10, p[0], p[1]),
    "only data": lambda p: p[0] * stats.hypergeom.logsf([2, -1], 20, 7, 12).sum(),
    "a subclass": lambda p: OWN.pdf(POINTS, p, scale=p[1]).sum() + OWN(rate=p[0]).ppf(0.3),
    "a discrete subclass": lambda p: COUNTS.logpmf(4, p[0]) + COUNTS.cdf([-1, 2.5], p[0]).sum(),
    "a lopsided covariance": lambda p: stats.multivariate_normal(
        p, MATRIX + 0.1 * np.outer(p, p[::-1])
    ).logpdf(POINTS)[1],
    "variances": lambda p: (
        stats.multivariate_normal.pdf(POINTS[0], p, p)
        + stats.multivariate_normal.logpdf(DATA, p[0], p[1]).sum()
    ),
    "a factor": lambda p: stats.multivariate_normal.logpdf(
        p, cov=stats.Covariance.from_cholesky(np.tril(MATRIX) * p[0])
    ),
    "singular data": lambda p: stats.multivariate_normal.logpdf(
        p * [1, 1, 0], cov=np.diag([1, 1, 0]), allow_singular=True
    ),
    "t": lambda p: stats.multivariate_t(p, MATRIX * p[0], df=p[2]).logpdf(POINTS).sum(),
    "Dirichlet": lambda p: stats.dirichlet(p).logpdf(special.softmax(p)),
    "multinomial": lambda p: (
        stats.multinomial(5, special.softmax(p)).pmf([[1, 2, 2], [1, 2, 3]]).sum()
        + stats.multinomial.logpmf([1, 2, 2], 5, special.softmax(30 * p[::-1]))
    ),
    "a correlation": lambda p: sum(stats.pearsonr(DATA * p[0] + DATA ** p[1], POINTS[:, 0])),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_spellings(name):
    assert_agrees(SPELLINGS[name])


def test_a_changed_subclass_is_noticed(monkeypatch):
    slope = chad.grad(lambda rate: OWN.cdf(1.0, rate), backend="numpy")
    assert slope(2.0) == pytest.approx(math.exp(-2))
    monkeypatch.setattr(OWN, "b", 0.5)
    assert slope(2.0) == 0


def test_a_printed_gradient_reloads():
    def loss(p):
        return stats.t(p[2], p[0], p[1]).logsf([1, 2]).sum()

    slope = chad.grad(loss, backend="numpy")
    wanted = slope(START)
    found = chad.parse(slope.source).loss_grad(START)
    np.testing.assert_allclose(found["grad"]["p"], wanted)


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda p: stats.gamma.logpdf(1, scale=p[0]), TypeError),
        (lambda p: stats.poisson(p[0], scale=2).mean(), TypeError),
        (lambda p: stats.norm.logpdf(DATA, p).sum(), ValueError),
        (lambda p: stats.multivariate_normal.logpdf(p, p, -MATRIX), ValueError),
        (lambda p: stats.multivariate_normal.logpdf(p, p, [1, 1, 1e-12]), np.linalg.LinAlgError),
        (lambda p: stats.multivariate_t.logpdf(p, p, df=-p[0]), ValueError),
        (lambda p: stats.dirichlet.logpdf(p, p), ValueError),
    ],
)
def test_bad_input_raises_what_scipy_raises(function, error):
    for each in (function, chad.grad(function, backend="numpy")):
        with pytest.raises(error):
            each(START)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda p: stats.geninvgauss.cdf(1, p[0], p[1]), "scipy.stats.geninvgauss.cdf"),
        (lambda p: OWN.mean(p[0]), "no derivative"),
        (lambda p: stats.norm(p[0]).rvs(), "rvs"),
        (lambda p: stats.multivariate_normal.logpdf(p, p, np.outer(p, p), True), "singular"),
    ],
)
def test_refusals(function, words):
    with pytest.raises(chad.Error, match=words):
        chad.grad(function, backend="numpy")(START)
