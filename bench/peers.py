"""The benchmark workloads as a JAX or PyTorch expert would write them, with their inputs.

Each objective takes the array namespace first, so one definition serves both peers.
"""

import numpy as np

WORKLOADS = [
    ("neural", 30, 50),
    ("gmm", 10, 10, 10),
    ("gmm", 1000, 10, 25),
    ("gmm", 1000, 64, 100),
    ("mlp", 1024, 784, 256, 10),
    ("lowrank", 1024, 2048, 32),
    ("springs", 100_000, 1_000_000),
]
FOR_GPU = [
    ("gmm", 100_000, 10, 25),
    ("gmm", 1_000_000, 2, 50),
    ("gmm", 50_000, 64, 100),
    ("mlp", 16384, 784, 2048, 10),
    ("lowrank", 8192, 16384, 32),
    ("springs", 1_000_000, 20_000_000),
]


def logsumexp(xp, a):
    top = xp.amax(a, -1)
    return top + xp.log(xp.exp(a - top[..., None]).sum(-1))


def gmm(xp, alpha, mu, q, lower, x):
    d = mu.shape[1]
    r, c = np.indices((d, d))
    where = np.where(r > c, d + c * d - c * (c + 1) // 2 + r - c - 1, np.where(r == c, r, -1))
    packed = xp.concatenate([xp.exp(q), lower, xp.zeros_like(q[:, :1])], 1)
    big_q = packed[:, where]
    z = xp.einsum("krc,knc->knr", big_q, x[None] - mu[:, None])
    beta = (alpha + q.sum(1))[:, None] - 0.5 * (z * z).sum(-1)
    return logsumexp(xp, beta.T).sum() - x.shape[0] * logsumexp(xp, alpha) - 0.5 * (big_q**2).sum()


def relu(xp, a):
    return xp.where(a > 0, a, 0.0)


def neural(xp, w1, b1, w2, b2, w3, x):
    return w3 @ relu(xp, w2 @ relu(xp, w1 @ x + b1) + b2)


def mlp(xp, w1, b1, w2, b2, x, y):
    logits = xp.tanh(x @ w1.T + b1) @ w2.T + b2
    return (logsumexp(xp, logits) - (logits * y).sum(-1)).sum()


def lowrank(xp, a, b, c):
    return ((c - a @ b.T) ** 2).sum()


def springs(xp, pos, src, dst):
    return ((xp.sqrt(((pos[src] - pos[dst]) ** 2).sum(-1) + 0.01) - 1) ** 2).sum()


def inputs(name, *sizes):
    """Return a workload's objective, its arguments, and how many of them are differentiated."""
    rng = np.random.default_rng(7)

    def normal(*shape):
        return rng.normal(size=shape)

    if name == "gmm":
        n, d, k = sizes
        return (
            gmm,
            [
                normal(k),
                normal(k, d),
                0.1 * normal(k, d),
                0.1 * normal(k, d * (d - 1) // 2),
                normal(n, d),
            ],
            4,
        )
    if name == "neural":
        n, h = sizes
        return neural, [normal(h, n), normal(h), normal(h, h), normal(h), normal(h), normal(n)], 6
    if name == "mlp":
        b, n, h, k = sizes
        labels = np.eye(k)[rng.integers(k, size=b)]
        return (
            mlp,
            [
                normal(h, n) / n**0.5,
                normal(h),
                normal(k, h) / h**0.5,
                normal(k),
                normal(b, n),
                labels,
            ],
            4,
        )
    if name == "lowrank":
        m, n, r = sizes
        return lowrank, [normal(m, r), normal(n, r), normal(m, n)], 2
    n, e = sizes
    return springs, [normal(n, 3), rng.integers(n, size=e), rng.integers(n, size=e)], 1


def with_jax(objective, args, active):
    import jax

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_default_matmul_precision", "highest")  # as ours and PyTorch's is
    step = jax.jit(jax.value_and_grad(lambda *a: objective(jax.numpy, *a), tuple(range(active))))
    placed = [jax.numpy.asarray(a) for a in args]
    return lambda: jax.block_until_ready(step(*placed))


def with_torch(objective, args, active, device="cpu"):
    import torch

    placed = [torch.tensor(a, device=device, requires_grad=i < active) for i, a in enumerate(args)]

    def step():
        value = objective(torch, *placed)
        gradient = torch.autograd.grad(value, placed[:active])
        if device != "cpu":
            torch.cuda.synchronize()
        return value, gradient

    return step
