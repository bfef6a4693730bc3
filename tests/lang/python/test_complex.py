"""Complex numbers and arrays have NumPy's and Python's values, and the slopes of their parts."""

import cmath
import pickle

import numpy as np
import pytest
import scipy.linalg
from in_step import POINTS, W, assert_in_step, cases_of
from support import BACKENDS, assert_close

import chad

Z = np.array([0.3 - 0.8j, -1.2 + 0.4j, 2.0 + 1.5j])
M = np.array([[1, 2j, 0.5], [-1j, 0.3, 1 + 1j], [0.2, 0, -2j]])
INDEX = 1.5 + 0.02j
# Points on the axes, on both sides of each branch cut.
ON_CUTS = [complex(x, y) for x in (-2.0, -0.5, 0.5, 2.0) for y in (0.0, -0.0)]
ON_CUTS += [complex(z.imag, z.real) for z in ON_CUTS]
FUNCTIONS = [
    "exp",
    "exp2",
    "expm1",
    "log",
    "log2",
    "log10",
    "log1p",
    "sqrt",
    "square",
    "reciprocal",
    "sign",
    "conj",
    "negative",
    "abs",
    "sin",
    "cos",
    "tan",
    "sinh",
    "cosh",
    "tanh",
    "arcsin",
    "arccos",
    "arctan",
    "arcsinh",
    "arccosh",
    "arctanh",
    "angle",
    "sinc",
    "real",
    "imag",
]


def _size(z):
    return np.sum(np.real(z * (0.7 - 0.4j)) ** 2)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_elementary(name):
    function = getattr(np, name)
    points = np.array([*Z, *ON_CUTS, 1e-9 + 1e-9j, 30 - 2j, -400 + 1j])
    compiled = chad.compile(lambda z: function(z), backend="numpy")
    np.testing.assert_allclose(compiled(points), function(points), rtol=1e-7, atol=1e-300)
    assert compiled(Z.astype(np.complex64)).dtype == function(Z.astype(np.complex64)).dtype
    assert_in_step(lambda w: _size(function(w[0] * Z + 1j * w)), points=POINTS[:2])


def arithmetic(w):
    z = w + 1j * w[::-1]
    return _size((z * Z - 2 / z + w / Z) ** 3 + z**-2 + 2.0**z + z**w + (1 - z) ** 0.5 - abs(z))


def signs_of_zeros(w):
    z = w[0] ** 2 + 0j
    return np.imag(np.sqrt(-1 * z) + 2 * np.sqrt(0.1 - z) + 4 * np.sqrt(-z) + np.log(z / -2))


def pythons_own(w):
    z = complex(w[0], float(w[1]))
    z = cmath.exp(z) * cmath.sqrt(z.conjugate()) / (1 + z**2) + cmath.rect(float(w[2]), 0.3)
    size, angle = cmath.polar(z + cmath.log(z, 3))
    return size * angle * (type(z) is complex) + z.real * isinstance(z * w[0], np.complex128)


def products(w):
    z = w * Z
    a = M * w + np.diag(z)
    found = a @ z + z @ a.conj().T + np.eye(3).dot(z) + np.einsum("ij,j,j->i", a, z, w)
    return _size(found + np.vdot(z, Z) + np.trace(np.kron(a, M)) + np.outer(z, w).sum(0))


def reductions(w):
    z = np.exp(1j * np.outer(w, w)) * Z
    return _size(z.prod(0) + z.mean(1) + np.cumprod(z)[4] + np.cumsum(z, 1)[1]) + z.var() + z.std()


def rearranging(w):
    z = np.concatenate([w * Z, w, [1j]])
    z = np.roll(np.pad(z, 1, constant_values=2), 2).reshape(3, 3).T
    first, _ = np.split(np.stack([z, M]), 2)
    return _size(np.where(w > 0, first[0], 1j) + np.tile(z[0], (3, 1)) + np.diff(z, prepend=1))


def other_makers(w):
    z = np.r_[w * Z, np.complex128(w[0])] + np.vectorize(lambda x: x * 1j)(w).sum()
    grid, real = np.meshgrid(z, w)
    matrices = np.vander(z, 3).T * grid + scipy.linalg.toeplitz(z)[1:] * real
    return _size(matrices + np.zeros_like(z, float)) + _size(scipy.linalg.block_diag(M * w, w[0]))


def writes(w):
    z = np.zeros((2, 3), dtype=complex)
    row = z[0]
    row += w
    z[1] = row * 1j
    z[1, 0] *= z[0, 1]
    z.imag[0] = w**2
    row /= Z
    np.multiply(z, z, out=z)
    np.add.at(row, [0, 0], w[:2] * 1j)
    return _size(z)


def loops(w):
    total, other, stack = 0, 0j, np.eye(2, dtype=complex)
    for each in w:
        turn = each * INDEX
        total += np.exp(1j * turn)
        other = other * turn + 1 if each > 0 else other - turn
        stack = stack @ np.array([[np.cos(turn), 1j * np.sin(turn)], [1j, np.cos(turn)]])
    return _size(stack) + _size(total * other + sum(1j**k * w[k] for k in range(len(w))))


def comprehensions(w):
    rows = [[complex(a, b) ** 2 for a in w] for b in w]
    return _size(np.array(rows) @ w) + np.var([a * 1j + a**2 for a in w]) + _size(np.sum(rows))


def conversions(w):
    z = w.astype(complex)
    z[0] = 1j
    ones = np.ones_like(w, dtype=np.complex128) + np.full(3, 2j) + np.linspace(0, z[1] * 1j, 3)
    is_right = np.iscomplexobj(z) and z.dtype == complex and np.result_type(z, 1.0) == z.dtype
    return _size(z * ones) * is_right + w[0] * np.allclose(z[1:], w[1:]) + z.item(1).real


def numpys_own_python(w):
    root = np.emath.sqrt(w) + np.emath.arcsin(w * INDEX)
    return _size(np.polynomial.polynomial.polyval(root, w) + np.polyval(Z, root))


def with_cpython(w):
    roots = np.roots([1, 0, 1, 2])
    roots[0] *= w[0]
    return _size(np.sort_complex(Z) * w + roots)


@pytest.mark.parametrize("function", cases_of(globals()), ids=lambda each: each.__name__)
def test_agrees_with_cpython(function):
    assert_in_step(function, points=POINTS[:3])


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_gradient_is_the_slope_by_each_part(backend):
    def loss(z, w):
        return np.sum(np.abs(M @ z * w) ** 2)

    step = chad.grad(loss, backend=backend)
    for _ in range(3):
        assert_close(step(Z, W), 2 * M.conj().T @ (W**2 * (M @ Z)))
    assert chad.parse(step.source)
    assert_close(pickle.loads(pickle.dumps(chad.grad(np.abs)))(3 + 4j), 0.6 + 0.8j)


def test_other_derivatives():
    def square(z):
        return z**2

    assert_close(chad.jvp(square)(Z, Z[::-1])[1], 2 * Z * Z[::-1])
    assert_close(chad.vjp(square)(Z, W)[1], np.conj(2 * Z) * W)
    assert_close(chad.jacobian(lambda w: np.exp(1j * w))(W), np.diag(1j * np.exp(1j * W)))
    assert_close(
        chad.hessian(lambda w: np.sum(np.abs(w * Z) ** 2))(0 * W), np.diag(2 * abs(Z) ** 2)
    )
    assert_close(chad.hvp(lambda z: np.sum(np.abs(z) ** 2))(Z, 1j * W), 2j * W)
    with pytest.raises(chad.CompileError, match="four parts"):
        chad.jacobian(square)(Z)
    with pytest.raises(chad.CompileError, match="one float"):
        chad.grad(square)(1j)


def test_fit_and_gradcheck():
    def loss(z):
        return np.sum(np.abs(M @ z - Z) ** 2)

    assert chad.gradcheck(loss, Z)
    assert_close(chad.fit(loss, Z, optimizer="lbfgs").params, np.linalg.solve(M, Z), 1e-5)


def test_a_global_is_read_at_each_call():
    weights = Z.copy()
    step = chad.grad(lambda w: np.sum(w * weights).imag)
    for _ in range(3):
        weights *= 1j
        assert_close(step(W), weights.imag)


def test_python_raises_for_a_divisor_of_zero():
    with pytest.raises(ZeroDivisionError):
        chad.compile(lambda x: 1 / complex(x, x))(0.0)


def _stores_in_a_real_array(w):
    w = w.copy()
    w[0] = w[1] * 1j
    return w.sum()


@pytest.mark.parametrize(
    "function",
    [
        _stores_in_a_real_array,
        lambda w: np.max(w * Z).real,
        lambda w: np.median([each * 1j for each in w]).real,
        lambda w: (w * Z).astype(float).sum(),
        lambda w: np.pad(w * Z, 1, "maximum").real.sum(),
    ],
)
def test_is_refused(function):
    with pytest.raises(chad.CompileError):
        chad.grad(function)(W)
