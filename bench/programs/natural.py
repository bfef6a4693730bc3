"""Simulations and networks in natural NumPy, each beside an expert's version in JAX.

`WORK` maps a name to those two functions, and to a function that makes their arguments.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from scipy.special import logsumexp

jax.config.update("jax_enable_x64", True)


def rng():
    return np.random.default_rng(0)


def wave(c, source, observed):
    n = c.shape[0]
    u, u_old = np.zeros((n, n)), np.zeros((n, n))
    k = (0.3 * c) ** 2
    misfit = 0.0
    for t in range(len(source)):
        lap = np.zeros((n, n))
        lap[1:-1, 1:-1] = (
            u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        )
        u_new = 2 * u - u_old + k * lap
        u_new[n // 2, n // 2] += source[t]
        u_old, u = u, u_new
        misfit += np.sum((u[20, :] - observed[t]) ** 2)
    return misfit


def wave_jax(c, source, observed):
    n = c.shape[0]
    k = (0.3 * c) ** 2

    def step(s, x):
        u, u_old = s
        lap = jnp.pad(
            u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1], 1
        )
        u_new = (2 * u - u_old + k * lap).at[n // 2, n // 2].add(x[0])
        return (u_new, u), jnp.sum((u_new[20] - x[1]) ** 2)

    return lax.scan(step, (jnp.zeros((n, n)), jnp.zeros((n, n))), (source, observed))[1].sum()


def wave_args():
    r = rng()
    t = np.arange(200)
    return (
        1 + 0.1 * r.random((128, 128)),
        np.exp(-(((t - 20) / 6.0) ** 2)) * np.sin(0.4 * t),
        0.01 * r.normal(size=(200, 128)),
    )


HEAT_STEPS = 100


def heat(kappa, u0, target):
    n, m = u0.shape
    u = u0.copy()
    for _ in range(HEAT_STEPS):
        new = u.copy()
        for i in range(1, n - 1):
            for j in range(1, m - 1):
                new[i, j] = u[i, j] + kappa[i, j] * (
                    u[i + 1, j] + u[i - 1, j] + u[i, j + 1] + u[i, j - 1] - 4 * u[i, j]
                )
        u = new
    return np.mean((u - target) ** 2)


def heat_jax(kappa, u0, target):
    def step(u, _):
        lap = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        return u + kappa * jnp.pad(lap, 1), None

    return jnp.mean((lax.scan(step, u0, None, length=HEAT_STEPS)[0] - target) ** 2)


def heat_args():
    r = rng()
    return 0.1 + 0.1 * r.random((128, 128)), r.random((128, 128)), r.random((128, 128))


NBODY_STEPS = 50


def gravity(x, mass):
    d = x[None, :, :] - x[:, None, :]
    r2 = np.sum(d**2, axis=-1) + 0.05
    return np.sum(d * (mass[None, :] * r2**-1.5)[:, :, None], axis=1)


def nbody(v, x, mass, target):
    dt = 0.01
    a = gravity(x, mass)
    for _ in range(NBODY_STEPS):
        v = v + 0.5 * dt * a
        x = x + dt * v
        a = gravity(x, mass)
        v = v + 0.5 * dt * a
    return np.sum((x - target) ** 2)


def nbody_jax(v, x, mass, target):
    dt = 0.01

    def acc(x):
        d = x[:, None, :] - x[:, :, None]
        return jnp.sum(d * (mass * lax.rsqrt(jnp.sum(d * d, 0) + 0.05) ** 3), -1)

    def step(s, _):
        x, v, a = s
        v = v + 0.5 * dt * a
        x = x + dt * v
        a = acc(x)
        return (x, v + 0.5 * dt * a, a), None

    (x, _, _), _ = lax.scan(jax.checkpoint(step), (x.T, v.T, acc(x.T)), None, length=NBODY_STEPS)
    return jnp.sum((x.T - target) ** 2)


def nbody_args():
    r = rng()
    n = 128
    return (
        0.1 * r.normal(size=(n, 3)),
        r.normal(size=(n, 3)),
        r.random(n) / n,
        r.normal(size=(n, 3)),
    )


NEG = -1e30


def ctc(logits, labels):
    B, T, _ = logits.shape
    S = 2 * labels.shape[1] + 1
    logp = logits - logsumexp(logits, axis=-1, keepdims=True)
    total = 0.0
    for b in range(B):
        ext = np.zeros(S, dtype=int)
        ext[1::2] = labels[b]
        alpha = np.full((T, S), NEG)
        alpha[0, 0] = logp[b, 0, 0]
        alpha[0, 1] = logp[b, 0, ext[1]]
        for t in range(1, T):
            for s in range(S):
                a = alpha[t - 1, s]
                if s > 0:
                    a = np.logaddexp(a, alpha[t - 1, s - 1])
                if s > 1 and ext[s] != ext[s - 2]:
                    a = np.logaddexp(a, alpha[t - 1, s - 2])
                alpha[t, s] = a + logp[b, t, ext[s]]
        total -= np.logaddexp(alpha[-1, -1], alpha[-1, -2])
    return total / B


def ctc_jax(logits, labels):
    B, S = len(labels), 2 * labels.shape[1] + 1
    ext = jnp.zeros((B, S), int).at[:, 1::2].set(labels)
    lp = jnp.take_along_axis(jax.nn.log_softmax(logits), ext[:, None, :], 2).swapaxes(0, 1)
    skip = jnp.pad(ext[:, 2:] != ext[:, :-2], ((0, 0), (2, 0)))

    def step(a, p):
        q = jnp.pad(a, ((0, 0), (2, 0)), constant_values=NEG)
        b, c = q[:, 1:-1], jnp.where(skip, q[:, :-2], NEG)
        m = lax.stop_gradient(jnp.maximum(jnp.maximum(a, b), c))
        return m + jnp.log(jnp.exp(a - m) + jnp.exp(b - m) + jnp.exp(c - m)) + p, None

    a, _ = lax.scan(step, jnp.where(jnp.arange(S) < 2, lp[0], NEG), lp[1:])
    return -jnp.mean(jnp.logaddexp(a[:, -1], a[:, -2]))


def ctc_args():
    r = rng()
    return r.normal(size=(16, 200, 30)), r.integers(1, 30, (16, 40))


HEADS = 4


def layer_norm(x, g, b):
    return g * (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) + b


def gelu(x):
    return 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x**3)))


def transformer(p, x, y):
    B, T, D = x.shape
    q, k, v = np.split(layer_norm(x, p["g1"], p["b1"]) @ p["qkv"], 3, axis=-1)
    q, k, v = [a.reshape(B, T, HEADS, D // HEADS).transpose(0, 2, 1, 3) for a in (q, k, v)]
    score = q @ k.transpose(0, 1, 3, 2) / (D // HEADS) ** 0.5
    score = np.where(np.tril(np.ones((T, T), dtype=bool)), score, -np.inf)
    e = np.exp(score - score.max(-1, keepdims=True))
    mixed = (e / e.sum(-1, keepdims=True)) @ v
    x = x + mixed.transpose(0, 2, 1, 3).reshape(B, T, D) @ p["out"]
    x = x + gelu(layer_norm(x, p["g2"], p["b2"]) @ p["up"]) @ p["down"]
    return np.mean((x - y) ** 2)


def transformer_jax(p, x, y):
    B, T, D = x.shape

    def ln(x, g, b):
        return g * (x - x.mean(-1, keepdims=True)) * lax.rsqrt(x.var(-1, keepdims=True) + 1e-5) + b

    x = x.reshape(B * T, D)
    q, k, v = (
        (ln(x, p["g1"], p["b1"]) @ p["qkv"]).reshape(B, T, 3, HEADS, -1).transpose(2, 0, 3, 1, 4)
    )
    score = jnp.where(
        np.tril(np.ones((T, T), bool)), q @ k.swapaxes(-1, -2) / (D // HEADS) ** 0.5, -jnp.inf
    )
    x = x + (jax.nn.softmax(score) @ v).transpose(0, 2, 1, 3).reshape(B * T, D) @ p["out"]
    x = x + jax.nn.gelu(ln(x, p["g2"], p["b2"]) @ p["up"]) @ p["down"]
    return jnp.mean((x - y.reshape(B * T, D)) ** 2)


def transformer_args():
    r = rng()
    D = 128

    def w(a, b):
        return (r.normal(size=(a, b)) / a**0.5).astype(np.float32)

    p = {
        "qkv": w(D, 3 * D),
        "out": w(D, D),
        "up": w(D, 4 * D),
        "down": w(4 * D, D),
        "g1": np.ones(D, np.float32),
        "b1": np.zeros(D, np.float32),
        "g2": np.ones(D, np.float32),
        "b2": np.zeros(D, np.float32),
    }
    return (
        p,
        r.normal(size=(8, 128, D)).astype(np.float32),
        r.normal(size=(8, 128, D)).astype(np.float32),
    )


SINKHORN_STEPS, EPS = 30, 0.1


def sinkhorn(x, y):
    n, m = len(x), len(y)
    cost = ((x[:, None] - y[None]) ** 2).sum(-1)
    f, g = np.zeros(n), np.zeros(m)
    for _ in range(SINKHORN_STEPS):
        f = -EPS * (logsumexp((g[None, :] - cost) / EPS, axis=1) - np.log(m))
        g = -EPS * (logsumexp((f[:, None] - cost) / EPS, axis=0) - np.log(n))
    plan = np.exp((f[:, None] + g[None, :] - cost) / EPS) / (n * m)
    return np.sum(plan * cost)


def sinkhorn_jax(x, y):
    n, m = len(x), len(y)
    cost = ((x[:, None] - y[None]) ** 2).sum(-1)

    def step(s, _):
        f = -EPS * (jax.nn.logsumexp((s[1][None, :] - cost) / EPS, axis=1) - np.log(m))
        return (f, -EPS * (jax.nn.logsumexp((f[:, None] - cost) / EPS, axis=0) - np.log(n))), None

    (f, g), _ = lax.scan(
        jax.checkpoint(step), (jnp.zeros(n), jnp.zeros(m)), None, length=SINKHORN_STEPS
    )
    return jnp.sum(jnp.exp((f[:, None] + g[None, :] - cost) / EPS) / (n * m) * cost)


def sinkhorn_args():
    r = rng()
    return r.random((256, 3)), r.random((300, 3))


CG_STEPS = 100


def fem(rho, nodes, tris, free, load):
    Ke = np.zeros((len(tris), 3, 3))
    for e, tri in enumerate(tris):
        M = np.column_stack([np.ones(3), nodes[tri]])
        G = np.linalg.inv(M)[1:]
        Ke[e] = rho[e] ** 3 * 0.5 * abs(np.linalg.det(M)) * G.T @ G

    def apply(u):
        out = np.zeros(len(u))
        np.add.at(out, tris, np.einsum("eij,ej->ei", Ke, u[tris]))
        return out * free

    u = np.zeros(len(nodes))
    r = load * free
    p = r.copy()
    rs = r @ r
    for _ in range(CG_STEPS):
        Ap = apply(p)
        alpha = rs / (p @ Ap)
        u += alpha * p
        r -= alpha * Ap
        rs_new = r @ r
        p = r + rs_new / rs * p
        rs = rs_new
    return load @ u


def fem_jax(rho, nodes, tris, free, load):
    P = nodes[tris]
    edge = jnp.roll(P, 1, 1) - jnp.roll(P, -1, 1)
    area = 0.5 * jnp.abs(edge[:, 0, 0] * edge[:, 1, 1] - edge[:, 0, 1] * edge[:, 1, 0])
    Ke = (rho**3 / (4 * area))[:, None, None] * (edge[:, :, None] * edge[:, None]).sum(-1)

    def step(s, _):
        u, r, p, rs = s
        Ap = jnp.zeros(len(u)).at[tris].add((Ke * p[tris][:, None]).sum(-1)) * free
        alpha = rs / (p @ Ap)
        r = r - alpha * Ap
        rs_new = r @ r
        return (u + alpha * p, r, r + rs_new / rs * p, rs_new), None

    r = load * free
    return load @ lax.scan(step, (jnp.zeros(len(r)), r, r, r @ r), None, length=CG_STEPS)[0][0]


def fem_args():
    r = rng()
    n = 50
    i, j = np.meshgrid(np.arange(n), np.arange(n), indexing="ij")
    nodes = np.stack([i, j], -1).reshape(-1, 2) / (n - 1)
    a = (i * n + j)[:-1, :-1].ravel()
    tris = np.concatenate([np.stack([a, a + n, a + 1], 1), np.stack([a + 1, a + n, a + n + 1], 1)])
    free = ((i > 0) & (j > 0) & (i < n - 1) & (j < n - 1)).ravel().astype(float)
    return 0.8 + 0.2 * r.random(len(tris)), nodes, tris, free, np.ones(n * n) / n**2


def gnn(layers, h, src, dst, target):
    n = len(h)
    for p in layers:
        z = h @ p["w"]
        score = (z @ p["a_src"])[src] + (z @ p["a_dst"])[dst]
        score = np.where(score > 0, score, 0.2 * score)
        top = np.full(n, -np.inf, dtype=h.dtype)
        np.maximum.at(top, dst, score)
        e = np.exp(score - top[dst])
        total = np.zeros(n, dtype=h.dtype)
        np.add.at(total, dst, e)
        out = np.zeros_like(z)
        np.add.at(out, dst, (e / total[dst])[:, None] * z[src])
        h = h + np.tanh(out)
    return np.mean((h - target) ** 2)


def gnn_jax(layers, h, src, dst, target):
    n = len(h)
    for p in layers:
        z = h @ p["w"]
        score = jax.nn.leaky_relu((z @ p["a_src"])[src] + (z @ p["a_dst"])[dst], 0.2)
        e = jnp.exp(score - jax.ops.segment_max(lax.stop_gradient(score), dst, n)[dst])
        weights = e / jax.ops.segment_sum(e, dst, n)[dst]
        h = h + jnp.tanh(jax.ops.segment_sum(weights[:, None] * z[src], dst, n))
    return jnp.mean((h - target) ** 2)


def gnn_args():
    r = rng()
    n, m, d = 4000, 40000, 32

    def w(*s):
        return (r.normal(size=s) / d**0.5).astype(np.float32)

    layers = [{"w": w(d, d), "a_src": w(d), "a_dst": w(d)} for _ in range(3)]
    return (
        layers,
        r.normal(size=(n, d)).astype(np.float32),
        r.integers(0, n, m),
        r.integers(0, n, m),
        r.normal(size=(n, d)).astype(np.float32),
    )


def conv3(x, w):
    padded = np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(1, 2))
    return np.einsum("bhwcij,ijco->bhwo", windows, w)


def pool(x):
    B, H, W, C = x.shape
    return x.reshape(B, H // 2, 2, W // 2, 2, C).max(axis=(2, 4))


def make_convnet(conv):
    def convnet(p, x, labels):
        h = pool(np.maximum(conv(x, p["w1"]) + p["b1"], 0))
        h = pool(np.maximum(conv(h, p["w2"]) + p["b2"], 0))
        logits = h.reshape(len(h), -1) @ p["fc"]
        return np.mean(logsumexp(logits, axis=1) - logits[np.arange(len(labels)), labels])

    return convnet


def convnet_jax(p, x, labels):
    def conv(x, w):
        layouts = ("NHWC", "HWIO", "NHWC")
        return lax.conv_general_dilated(x, w, (1, 1), "SAME", dimension_numbers=layouts)

    h = pool(jax.nn.relu(conv(x, p["w1"]) + p["b1"]))
    h = pool(jax.nn.relu(conv(h, p["w2"]) + p["b2"]))
    logp = jax.nn.log_softmax(h.reshape(len(h), -1) @ p["fc"])
    return -jnp.mean(logp[jnp.arange(len(labels)), labels])


def convnet_args():
    r = rng()

    def w(*s):
        return (r.normal(size=s) / np.prod(s[:-1]) ** 0.5).astype(np.float32)

    p = {"w1": w(3, 3, 3, 32), "w2": w(3, 3, 32, 64), "fc": w(4096, 10)}
    p |= {"b1": np.zeros(32, np.float32), "b2": np.zeros(64, np.float32)}
    return p, r.normal(size=(16, 32, 32, 3)).astype(np.float32), r.integers(0, 10, 16)


def heat_roll(kappa, u, target):
    for _ in range(HEAT_STEPS):
        u = u + kappa * (
            np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, 1, 1) + np.roll(u, -1, 1) - 4 * u
        )
    return np.mean((u - target) ** 2)


def heat_roll_jax(kappa, u, target):
    def step(u, _):
        around = jnp.roll(u, 1, 0) + jnp.roll(u, -1, 0) + jnp.roll(u, 1, 1) + jnp.roll(u, -1, 1)
        return u + kappa * (around - 4 * u), None

    return jnp.mean((lax.scan(step, u, None, length=HEAT_STEPS)[0] - target) ** 2)


def heat_swap(kappa, u0, target):
    n, m = u0.shape
    u, new = u0.copy(), u0.copy()
    for _ in range(HEAT_STEPS):
        for i in range(1, n - 1):
            for j in range(1, m - 1):
                new[i, j] = u[i, j] + kappa[i, j] * (
                    u[i + 1, j] + u[i - 1, j] + u[i, j + 1] + u[i, j - 1] - 4 * u[i, j]
                )
        u, new = new, u
    return np.mean((u - target) ** 2)


WORK = {
    "wave": (wave, wave_jax, wave_args),
    "heat": (heat, heat_jax, heat_args),
    "nbody": (nbody, nbody_jax, nbody_args),
    "ctc": (ctc, ctc_jax, ctc_args),
    "transformer": (transformer, transformer_jax, transformer_args),
    "sinkhorn": (sinkhorn, sinkhorn_jax, sinkhorn_args),
    "fem": (fem, fem_jax, fem_args),
    "gnn": (gnn, gnn_jax, gnn_args),
    "convnet": (make_convnet(conv3), convnet_jax, convnet_args),
    "heat_roll": (heat_roll, heat_roll_jax, heat_args),
    "heat_swap": (heat_swap, heat_jax, heat_args),
}
