"""Train a classifier of handwritten digits by Adam on minibatches, and test it on held-out rows."""

from pathlib import Path

import numpy as np

import chad

HERE = Path(__file__).parent
model = chad.load(HERE / "digits.ad")
images = np.loadtxt(HERE / "digits.csv", np.float32, delimiter=",", skiprows=1) / 16
labels = np.loadtxt(HERE / "digit_labels.csv", np.int64, skiprows=1)

random = np.random.default_rng(0)
test, train = np.split(random.permutation(len(labels)), [360])
start = {
    "w1": random.standard_normal((64, 64), np.float32) / 8,
    "b1": np.zeros(64, np.float32),
    "w2": random.standard_normal((10, 64), np.float32) / 8,
    "b2": np.zeros(10, np.float32),
}


def trained(steps=2000):
    data = images[train], labels[train]
    return chad.fit(model.loss, start, *data, steps=steps, batch=64, over=("images", "labels"))


if __name__ == "__main__":
    accuracy = model.accuracy(trained().params, images[test], labels[test])
    print(f"{accuracy:.1%} of {len(test)} held-out digits are right")
