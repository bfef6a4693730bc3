"""`scipy.special` as Python functions call it. tests/lang/ops has the tests of each row."""

import math

import numpy as np
import pytest
import scipy.special as sp
from numpy.testing import assert_allclose
from support import BACKENDS, define

import chad

X = np.array([0.3, 0.62, 1.7])
N = np.arange(3)
SPELLINGS = {
    "polygamma": lambda x: sp.polygamma(1, x) + sp.polygamma(N, x) + sp.polygamma(2.0, x),
    "comb": lambda x: sp.comb(x + 2, 3) + sp.comb(x[0] + 5, x[1]) + sp.comb(x, 2, repetition=True),
    "perm": lambda x: sp.perm(x + 2, 3),
    "factorial": lambda x: sp.factorial(x - 0.5) + sp.factorial(x[0], exact=False),
    "multigammaln": lambda x: sp.multigammaln(x + 2, 3) + sp.multigammaln(x[0] + 3, 2),
    "zeta": lambda x: sp.zeta(x) + sp.zeta(x + 1, 2) + sp.zeta(3, q=x),
    "jvp": lambda x: sp.jvp(1, x) + sp.yvp(0.5, x, 2) + sp.ivp(N, x) + sp.kvp(2, x, n=3),
    "spherical": lambda x: sp.spherical_jn(N, x - 1) + sp.spherical_yn(2, x - 1, derivative=True),
    "modified": lambda x: sp.spherical_in(N, x - 1, True) + sp.spherical_kn(N, x - 1),
    "modified slope": lambda x: sp.spherical_kn(N, x - 1, True),
    "several": lambda x: sp.airy(-x)[1] + sum(sp.sici(x)) + np.prod(np.array(sp.fresnel(x)), 0),
    "ellipj": lambda x: sp.ellipj(5 * x, x[0])[2],
    "degrees": lambda x: sp.eval_legendre(N[:, None] - 1, x) + sp.eval_chebyu(N - 3, x),
    "hermite": lambda x: sp.eval_hermite(N, x) + sp.eval_laguerre(1.0 * N, x),
    "objects": lambda x: sp.legendre(3)(x) + sp.genlaguerre(2, 0.5)(x) + sp.hermite(3)(x),
    "assoc_laguerre": lambda x: sp.assoc_laguerre(x, 3, x[0]),
    "aliases": lambda x: sp.jn(2, x) + sp.digamma(x) + sp.sinc(x) + sp.radian(x, 2, x),
    "diric": lambda x: sp.diric(x, 5),
    "lambertw": lambda x: (
        sp.lambertw(x).real + abs(sp.lambertw(-x / 5, -1)) + sp.lambertw(1j * x).imag
    ),
    "wofz": lambda x: np.real(sp.wofz((x + 0.4j) / x[0])) + sp.wofz(x).imag,
    "hankel": lambda x: abs(sp.hankel1(N, x) + sp.hankel2(1, x + 1j) + sp.h1vp(1, x)),
    "complex": lambda x: abs(
        sp.erf(x + 1j) + sp.jv(N, 1j * x + 1) + sp.spherical_jn(N, x + 1j, True)
    ),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_spelling(name):
    function = SPELLINGS[name]
    value, slope = chad.jvp(function, backend="numpy")(X, X)
    assert_allclose(value, function(X), 1e-12)
    assert_allclose(slope, (function(X * (1 + 1e-6)) - function(X * (1 - 1e-6))) / 2e-6, 1e-6, 1e-9)


def bessel(v, x):
    return sp.jv(v, x) * v


def test_a_slope_that_we_lack_is_refused_only_if_it_is_needed():
    assert_allclose(chad.grad(bessel, "x", backend="numpy")(1.5, 2.0), 1.5 * sp.jvp(1.5, 2.0))
    rounded = chad.grad(
        lambda v: v * sp.jv(np.floor(v), 2.0) * (sp.jv(v, 2.0) > 0), backend="numpy"
    )
    assert_allclose(rounded(1.5), sp.jv(1, 2.0))
    for derivative, seeds in ((chad.grad, ()), (chad.jvp, (1.0,))):
        with pytest.raises(chad.CompileError, match=r"`jv` by its operand `v`") as caught:
            derivative(bessel, "v")(1.5, 2.0, *seeds)
        assert "sp.jv(v, x) * v" in str(caught.value)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_series_that_cancels_is_refused(backend):
    slope = chad.grad(lambda v, x: sp.hyp0f1(v, x), backend=backend)
    assert_allclose(slope(1.5, -2.0), (sp.hyp0f1(1.5001, -2) - sp.hyp0f1(1.4999, -2)) / 2e-4, 1e-6)
    with pytest.raises(NotImplementedError, match="`hyp0f1` by a parameter"):
        slope(1.5, -900.0)


def whole_mass(p, x):
    a, b = p
    parts = sp.gammainc(a, b * x) + sp.betainc(a, b, np.minimum(x, 1)) + sp.fdtr(a, b, x)
    return np.sum(parts + sp.stdtr(a, x) + sp.stdtr(a, -x) + sp.gammaincinv(a, 0.0))


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_ends_of_a_support_have_no_slope(backend):
    slope = chad.grad(whole_mass, backend=backend)(np.array([2.5, 1.5]), np.array([0, math.inf]))
    assert_allclose(slope, 0)


def test_a_search_that_ends_at_its_bound_has_no_slope():
    assert sp.pdtrik(0.01, 1.0) == 0
    assert chad.grad(lambda p: sp.pdtrik(p, 1.0), backend="numpy")(0.01) == 0


ODD = [
    math.nan,
    math.inf,
    -math.inf,
    0,
    1,
    -1,
    1e-300,
    1e-9,
    0.3,
    0.9999,
    2.5,
    -7.2,
    26.6,
    190,
    1e18,
]
OF_ONE = "erfcx erfinv erfcinv ndtri log_ndtr i0e i1e spence entr exprel cosm1"
OF_TWO = "boxcox boxcox1p rel_entr kl_div huber gammainc gammaincc chdtr chdtrc stdtr beta"


def all_values(functions, operands):
    return [function(*given) for function, given in zip(functions, operands, strict=True)]


@pytest.mark.parametrize("backend", ["native", "jax"])
@pytest.mark.usefixtures("compiled_once")
def test_functions_that_a_back_end_computes_itself(backend):
    odd, usual = np.array(ODD), np.geomspace(0.05, 200, len(ODD))
    functions = tuple(getattr(sp, each) for each in f"{OF_ONE} {OF_TWO} betainc".split())
    compiled = chad.compile(all_values, backend=backend)
    # JAX's own functions run only if all the operands are moderate.
    for a, b, x in ((odd, odd, odd), (usual, usual, np.linspace(0, 1, len(ODD)))):
        operands = tuple(
            (a[:, None, None], b[:, None], x)[3 - each.nin :] if each.nin != 2 else (a[:, None], b)
            for each in functions
        )
        for function, given, found in zip(
            functions, operands, compiled(functions, operands), strict=True
        ):
            assert_allclose(found, function(*given), 1e-11, 1e-300, err_msg=function.__name__)


def test_a_printed_program_keeps_the_usual_names_of_variables():
    def loss(beta, x):
        zeta = sp.beta(beta, x)
        y0 = sp.y0(zeta) * sp.zeta(2, zeta)
        return y0 * y0

    slope = chad.grad(loss, backend="numpy")
    wanted = slope(1.5, 0.7)
    assert "let zeta =" in slope.source
    assert "let y0 =" in slope.source
    assert_allclose(define(slope.source)(1.5, 0.7)["grad"]["beta"], wanted)
