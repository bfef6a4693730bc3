"""Inputs for the GradBench problems, as their messages would hold them, at any size."""

import numpy as np


def _random():
    return np.random.default_rng(0)


def gmm(d, k, n=1000):
    normal = _random().normal
    mixture = {
        "alpha": normal(size=k),
        "mu": _random().uniform(size=(k, d)),
        "q": normal(size=(k, d)),
        "l": normal(size=(k, d * (d - 1) // 2)),
    }
    return {"d": d, "k": k, "n": n, "m": 0, "gamma": 1.0, "x": normal(size=(n, d)), **mixture}


def lse(n):
    return {"x": _random().uniform(size=n)}


def llsq(n, m=128):
    return {"x": _random().uniform(size=m), "n": n}


def ode(n, s):
    return {"x": _random().uniform(size=n), "s": s}


def det(ell):
    return {"A": _random().uniform(size=ell * ell), "ell": ell}


def kmeans(k, n, d):
    points = _random().uniform(size=(n, d))
    return {"points": points, "centroids": points[:k] + 1e-3}  # so that none is without a point


def lstm(layers, c, b=7):
    uniform = _random().uniform
    return {
        "main_params": uniform(size=(2 * layers, 4 * b)),
        "extra_params": uniform(size=(3, b)),
        "state": uniform(size=(2 * layers, b)),
        "sequence": uniform(size=(c, b)).round(),
    }


def ba(n, m, p):
    camera = [-0.7, -1.1, -0.8, 34.5, 39.6, 53.8, 419.2, 5.8, -8.5, 0.08, 0.002]
    return {
        "n": n,
        "m": m,
        "p": p,
        "cam": camera,
        "x": [7.2, 0.001, 3.0],
        "w": 0.42,
        "feat": [271.7, 834.2],
    }


def ht(vertices, n, triangles=1084, bones=22):
    random = _random()

    def transforms():
        matrices = np.eye(4) + random.normal(0, 0.1, (bones, 4, 4))
        matrices[:, 3] = [0, 0, 0, 1]
        return matrices

    # The wrist, five fingers of four bones, and the forearm. A vertex follows a few of them.
    parents = [-1, *(0 if bone % 4 == 1 else bone - 1 for bone in range(1, bones))]
    weights = random.dirichlet(np.full(bones, 0.1), vertices).round(3)
    model = {
        "bone_count": bones,
        "bone_names": [f"bone {each}" for each in range(bones)],
        "parents": parents,
        "base_relatives": transforms(),
        "inverse_base_absolutes": transforms(),
        "base_positions": np.column_stack([random.normal(size=(vertices, 3)), np.ones(vertices)]),
        "weights": weights,
        "triangles": random.integers(vertices, size=(triangles, 3)),
        "is_mirrored": False,
    }
    data = {
        "model": model,
        "correspondences": random.integers(min(triangles, vertices), size=n),
        "points": random.normal(size=(n, 3)),
    }
    return {"theta": random.normal(0, 0.3, 26), "us": random.uniform(0, 0.5, (n, 2)), "data": data}


def particle():
    return {"w": 0.0}


def saddle():
    return {"start": [1.0, 1.0]}
