"""`to_torch` under the parts of PyTorch that record, batch, compile and save a model."""

import copy
import gc
import io

import numpy as np
import pytest
from support import assert_close, define

import chad

torch = pytest.importorskip("torch")
X = torch.arange(1.0, 4, dtype=torch.float64)


def cube(x):
    return x**3


def test_linearize_follows_its_tangent():
    _, linear = torch.func.linearize(chad.to_torch(cube), X)
    for size in (1, 2):
        assert torch.allclose(linear(torch.full_like(X, size)), size * 3 * X**2)


@pytest.mark.parametrize("mode", ["real", "fake", "symbolic"])
def test_a_captured_graph_follows_its_input_and_outlives_the_wrapper(mode):
    from torch.fx.experimental.proxy_tensor import make_fx

    def repeated(x):
        return chad.to_torch(lambda x, n: np.ones(n) * np.sum(x**3))(x, 2)

    graph = make_fx(repeated, tracing_mode=mode)(X)
    gc.collect()
    assert graph(2 * X).tolist() == [288, 288]


@pytest.mark.parametrize("strategy", ["reverse-mode", "forward-mode"])
def test_vectorised_jacobian(strategy):
    jacobian = torch.autograd.functional.jacobian
    found = jacobian(chad.to_torch(cube), X, vectorize=True, strategy=strategy)
    assert torch.allclose(found, torch.diag(3 * X**2))


def test_torch_compile_sees_a_changed_setting():
    setting = {"power": 3}
    own = chad.to_torch(lambda x: np.sum(x ** setting["power"]))

    @torch.compile(backend="aot_eager")
    def step(x):
        (2 * own(x)).backward()
        return x.grad

    assert step(X.clone().requires_grad_()).tolist() == [6, 24, 54]
    setting["power"] = 2
    assert step(X.clone().requires_grad_()).tolist() == [4, 8, 12]


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.layer = torch.nn.Parameter(X.clone()), chad.to_torch(cube)

    def forward(self):
        return self.layer(self.weight).sum()


def test_a_model_can_be_saved_and_copied_after_use():
    (model := Model())()
    torch.save(model, file := io.BytesIO())
    for twin in (torch.load(io.BytesIO(file.getvalue()), weights_only=False), copy.deepcopy(model)):
        twin().backward()
        assert twin.weight.grad.tolist() == [3, 12, 27]


def test_backward_uses_the_data_of_its_own_call():
    given, outside, setting = np.full(3, 2.0)[::-1], np.full(3, 3.0), {"scale": 5.0}
    own, w = chad.to_torch(lambda w, x: w @ (x * outside) * setting["scale"]), X.clone()
    value = own(w.requires_grad_(), given)
    given[:], outside[:], setting["scale"] = 1, 1, 7.0
    (value + own(w, given)).backward()
    assert w.grad.tolist() == [37] * 3


def test_more_leaves_than_an_operator_has_arguments():
    parts = [torch.ones(2, requires_grad=True) for _ in range(70)]
    total = chad.compile(lambda parts: sum([each[0] for each in parts]), backend="numpy")
    chad.to_torch(total)(parts).backward()
    assert_close([each.grad.numpy() for each in parts], [[1, 0]] * 70)


def test_no_leaves_and_no_results():
    assert chad.to_torch(lambda: 2.0)() == 2
    assert chad.to_torch(lambda x: None)(X) is None


def test_a_failed_check_is_still_our_error():
    f = chad.to_torch(define("def f(x: f64[n], at: i64) { x[at] }"))
    with pytest.raises(chad.RunError, match="out of bounds"):
        torch.func.grad(f)(X, 5)
