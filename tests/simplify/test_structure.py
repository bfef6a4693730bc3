"""What the passes promise beyond the answer: valid IR, bounded cost and the right array form."""

import numpy as np
import pytest
from support import CASES, ROOT, SETTINGS, define, float_positions, graph_of, normal, operations

import chad
from chad._autodiff.derivations import Derivation
from chad._calling.options import setting_of
from chad._calling.pipeline import Recipe
from chad.interp.numpy.kernels import VIEWS
from chad.interp.vector.graph import walk
from chad.lang import ir
from chad.lang.ad import ascription, frontend
from chad.lang.arrays import types
from chad.lang.ir.verify import InvalidIRError, verify

RANDOM = np.random.default_rng(0)


def mixture(n, d, k):
    return normal(k), normal(k, d), normal(k, d), normal(k, d * (d - 1) // 2), normal(n, d)


@pytest.mark.parametrize("accum", SETTINGS)
@pytest.mark.parametrize("file", sorted(CASES.glob("*.ad")), ids=lambda file: file.stem)
def test_every_pass_leaves_valid_ir(file, accum):
    module, stages = frontend.load(file), []

    def trace(stage, function):
        stages.append(stage)
        verify(function)

    for name, definition in module.definitions.items():
        wrt = tuple(each.name for each in definition.parameters if types.holds_float(each.type))
        if wrt and all(ascription.is_data(each.type) for each in definition.parameters):
            derivation = Derivation("vjp", wrt, setting_of({"accum": accum}), as_record=True)
            Recipe(module, name, (derivation,)).text(trace)
    assert {"elaborate", "derive"} <= set(stages)


def test_verifier_refuses_a_variable_out_of_scope():
    with pytest.raises(InvalidIRError, match="not in scope"):
        verify(ir.Function((), ir.Block((), (ir.Var(ir.F64),))))


COSTS = {
    "gather": "sum(for i < n { sin(x[at[i]]) })",
    "gather under a branch": "sum(for i < n { if x[i] > 0 { x[at[i]] * x[i] } else { x[0] } })",
    "rows": "sum(for i < n { let row = a[at[i]]; row[i] * row[0] })",
    "matrix product": "sum(tanh(a @ a))",
    "triangle": "sum(for i < n { sin(sum(for j < i { a[i, j] * x[j] })) })",
    "ragged temporary": "sum(for i < n { max(for j < i + 1 { a[i, j] * x[j] }) })",
    "deep": (
        "sum(for i < n { sin(sum(for j < n { sin(sum(for k < n { sin(a[i, k] * x[j]) })) })) })"
    ),
    "histogram": "sum((accum h = zeros(n) { for i < n { h[at[i]] += x[i] * x[i]; } }) ** 2)",
    "sweeps": "sum(cumsum(x) * sort(x)) + max(x) + prod(sin(x)) + logsumexp(x)",
}


def cost_ratio(body, n, **options):
    f = define(f"def f(x: f64[n], a: f64[n, n], at: i64[n]) -> f64 {{ {body} }}")
    arguments = normal(n), normal(n, n), RANDOM.integers(n, size=n)
    wrt = (0, 1) if "a[" in body or "a @" in body else (0,)
    inputs = sum(arguments[each].size for each in wrt)
    gradient = operations(chad.value_and_grad(f, wrt, **options), *arguments)
    return (gradient - inputs) / operations(f, *arguments)


@pytest.mark.parametrize("n", [6, 24])
@pytest.mark.parametrize("name", COSTS)
def test_gradient_costs_a_small_multiple(name, n):
    assert cost_ratio(COSTS[name], n) <= 6


@pytest.mark.parametrize("sizes", [(4, 3, 2), (12, 8, 5)])
@pytest.mark.parametrize("spelling", ["by_index", "triangular", "with_accum", "by_arrays"])
def test_mixture_gradient_costs_a_small_multiple(spelling, sizes):
    f, arguments = getattr(chad.load(ROOT / "bench/programs/gmm.ad"), spelling), mixture(*sizes)
    step = chad.value_and_grad(f, float_positions(arguments))
    assert operations(step, *arguments) <= 6 * operations(f, *arguments)


def test_without_accumulators_scattered_reads_cost_the_whole_array():
    body = "sum(for i < 5 { let y = x * x; 0.0 }) + " + " + ".join(f"x[at[{k}]]" for k in range(20))
    assert cost_ratio(body, 100, accum="none") > 10 * cost_ratio(body, 100, accum="all")


@pytest.mark.parametrize(
    "product",
    [
        "a @ b",
        "for i < n, j < m { sum(for k < l { a[i, k] * b[k, j] }) }",
        "for i < n, j < m { dot(a[i], b[:, j]) }",
    ],
)
def test_gradient_of_a_matrix_product_is_two_contractions(product):
    f = define(f"def f(a: f64[n, l], b: f64[l, m]) -> f64[n, m] {{ {product} }}")
    nodes = list(
        walk(graph_of(chad.vjp(f, (0, 1)), normal(20, 30), normal(30, 40), normal(20, 40)))
    )
    work = [node for node in nodes if node.op not in (*VIEWS, "input", "constant", "check")]
    # One more for the value.
    assert sorted(node.shape for node in work) == [(20, 30), (20, 40), (30, 40)]
    assert {node.op for node in work} == {"contract"}


def test_graph_does_not_grow_with_the_data():
    step = chad.grad(chad.load(ROOT / "bench/programs/gmm.ad").by_index, (0, 1, 2, 3))
    graphs = [list(walk(graph_of(step, *mixture(n, 5, 6)))) for n in (100, 1000)]
    assert len(graphs[0]) == len(graphs[1])
    assert "repeat" not in {node.op for node in graphs[1]}


def test_invariant_work_becomes_a_table():
    f = chad.load(ROOT / "bench/programs/gmm.ad").by_index
    nodes = walk(graph_of(f, *mixture(100, 5, 6)))
    assert max(node.size for node in nodes if node.attributes == ("exp",)) == 100 * 6


def scaled_by_bins(a, at, weights, rounds):
    for _ in range(rounds):
        for column in a.T:
            column *= np.bincount(at, weights, len(a))
    return np.sum(a)


def test_an_array_of_a_computed_size_leaves_two_loops():
    a, at, weights = normal(3, 4), np.array([0, 2, 2, 1]), normal(4)
    found = chad.grad(scaled_by_bins, backend="numpy")(a, at, weights, 2)
    wanted = np.bincount(at, weights)[:, None] ** 2 * np.ones(4)
    np.testing.assert_allclose(found, wanted, rtol=1e-14)


def test_network_gradient_reads_like_backpropagation():
    source = chad.grad(chad.load(CASES / "neural.ad").neural, (0, 1, 2, 3)).source
    assert len(source.splitlines()) <= 25
    assert "let d_w = for i < h, j < n { scale(d_b[i], x[j]) };" in source
    assert "let d_x = for j < n { sum(for i < h { scale(d_b[i], w[i, j]) }) };" in source
