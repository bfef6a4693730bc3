"""`to_jax` keeps every number whole, whatever JAX's settings, threads and devices."""

import copy
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import assert_close, define, script

import chad

NANOSECONDS, SECONDS = np.array([0, 5_000_000_000]), 1.7e9 + np.arange(3.0)
each_route = pytest.mark.parametrize("backend", ["numpy", "jax"])


def ours(f, backend="numpy"):
    return chad.to_jax(chad.compile(f, backend=backend))


def elapsed(w, later):
    return w * w * (NANOSECONDS[1] / 1e9 + SECONDS[1] - SECONDS[0] + (later - SECONDS[0]))


@each_route
def test_data_that_never_belonged_to_jax_keeps_its_64_bits(backend):
    def f(w):
        return ours(elapsed, backend)(w, 1.7e9 + 4)

    assert f(2.0) == 40
    assert_close(jax.jit(jax.vmap(jax.value_and_grad(f)))(jnp.arange(2.0)), ([0, 10], [0, 20]))


def test_a_pullback_uses_the_data_of_its_own_call():
    x = np.ones(16, np.float32)
    _, pull = jax.vjp(lambda w: ours(lambda w, x: np.sum(w * x))(w, x), 1.0)
    x[:] = 0
    assert pull(jnp.float32(1)) == (16,)


@each_route
def test_an_integer_result_that_jax_cannot_hold_is_refused(backend):
    f = ours(define("def f(n: i64[k]) { n * n }"), backend)
    assert jax.jit(f)(jnp.array([3, 40_000])).tolist() == [9, 1_600_000_000]
    with pytest.raises(chad.RunError, match=r"10000000000 does not fit.*jax_enable_x64"):
        f(jnp.array([3, 100_000]))
    with pytest.raises(Exception, match="10000000000 does not fit"):
        jax.jit(f)(jnp.array([3, 100_000])).block_until_ready()


@each_route
def test_a_float_is_not_cut_to_fit_an_integer_parameter(backend):
    f = ours(define("def f(n: i64[k]) { n + 1 }"), backend)
    assert jax.jit(f)(jnp.array([2.0])) == 3
    with pytest.raises(chad.InputError, match=r"2\.5"):
        f(jnp.array([2.5]))
    with pytest.raises(Exception, match=r"2\.5"):
        jax.jit(f)(jnp.array([2.5])).block_until_ready()


def test_a_traced_python_integer_does_not_wrap_at_32_bits():
    assert jax.jit(ours(lambda n: n * n / 1e10))(100_000) == 1


def test_the_x64_context_holds_in_a_callback_on_another_thread():
    with jax.enable_x64(True):
        excess, m = jax.jit(ours(lambda x: x - 1)), jnp.eye(400)
        slowly = jax.jit(lambda m: (m @ m)[0, :1] + 1e-10)
        found = [excess(slowly(m)) for _ in range(10)]
    np.testing.assert_allclose(found, 1e-10, rtol=1e-5)


@chad.to_jax
def decorated(x):
    return 2 * x


def cube(x):
    return x**3


@pytest.mark.parametrize("again", [copy.deepcopy, lambda f: pickle.loads(pickle.dumps(f))])
def test_the_wrapper_can_be_copied_after_use(again):
    (f := ours(cube))(2.0)
    assert jax.grad(again(f))(2.0) == 12
    assert again(decorated)(2.0) == 4


@pytest.mark.parametrize("x", [2.0, np.ones(2)])
def test_a_traced_argument_without_to_jax_gets_advice(x):
    with pytest.raises(chad.InputError, match="to_jax"):
        jax.jit(chad.compile(cube))(x)


def test_static_arguments_are_found_by_name():
    f = jax.jit(ours(lambda x, n: x * np.ones(n)), static_argnames="n")
    assert f(2.0, 3).tolist() == [2, 2, 2]


def test_shard_map_and_subnormal_numbers(tmp_path):
    text = """
        import jax, jax.numpy as jnp
        from jax.sharding import Mesh, PartitionSpec as P
        jax.config.update("jax_num_cpu_devices", 2)

        def there_and_back(x): return np.log(np.exp(x))
        native = chad.compile(there_and_back, backend="native", threads=4)
        x = np.full(2_000_000, -90, "f4")
        np.testing.assert_allclose(jax.jit(chad.to_jax(native))(x), x, rtol=1e-5)
        for _ in range(4):
            np.testing.assert_allclose(native(x), x, rtol=1e-5)

        def loss(w, x): return np.sum((w * x) ** 2)
        def spread(f):
            mesh = Mesh(jax.devices(), ("d",))
            return jax.shard_map(f, mesh=mesh, in_specs=(P(), P("d")), out_specs=P())
        for backend in ("numpy", "jax"):
            own = chad.to_jax(chad.compile(loss, backend=backend))
            def total(w, x): return jax.lax.psum(own(w, x), "d")
            for slope in (jax.grad(spread(total)), spread(jax.grad(total))):
                assert jax.jit(slope)(jnp.float32(2), jnp.arange(1.0, 5)) == 120
    """
    script(tmp_path, text)
