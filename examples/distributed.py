"""Fit the mixture with its rows split over the devices of several processes.

Start one on each machine, with the same address and count:

    python examples/distributed.py HOST:PORT COUNT RANK
"""

import sys
from pathlib import Path

import jax
import numpy as np

import chad

address, count, rank = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
jax.distributed.initialize(address, count, rank, coordinator_bind_address=address)

# Every process runs the same calls on the same arrays. Each device keeps only its own rows.
HERE = Path(__file__).parent
x = np.loadtxt(HERE / "iris.csv", delimiter=",", skiprows=1)
start = np.zeros(3), x[::50], np.zeros((3, 4))
found = chad.fit(
    chad.load(HERE / "mixture.ad").loss, *start, x, wrt=(0, 1, 2), lr=0.01, steps=200, shard="x"
)
print(f"negative log-likelihood {found.value:.6f} on {jax.device_count()} devices")
