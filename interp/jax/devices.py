"""Place arrays on JAX's devices, and split their first axis over several."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from chad.lang.errors import Error

_CACHE_ELEMENTS = 1 << 19  # fused loops on a CPU do best when a chunk stays in its cache
_LARGE_ELEMENTS = 1 << 27  # used if the size of the device's memory is not known
_BYTES_PER_ELEMENT = 8 * 16  # a dozen temporaries may be alive at once


@dataclass(frozen=True, eq=False)
class Padded:
    """A sharded array of `rows` rows, with padding after them, since JAX only splits evenly."""

    padded: Any
    rows: int
    aval = None  # chad recognises JAX's arrays by this attribute

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.rows, *self.padded.shape[1:])

    def __getattr__(self, name: str) -> Any:
        if name not in ("dtype", "ndim", "size", "sharding"):
            raise AttributeError(name)
        return getattr(self.padded, name)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.asarray(self.padded, dtype)[: self.rows]


def devices(kind: str | None) -> list[Any]:
    """Return JAX's devices of a kind, such as "gpu", or raise an error with advice."""
    try:
        return list(jax.devices(kind))
    except RuntimeError:
        advice = "for an NVIDIA GPU, install `jax[cuda12]`, and check JAX_PLATFORMS"
        raise Error(f"JAX finds no {str(kind).upper()}; {advice}") from None


def placed(leaves: Sequence[Any], split: Sequence[int], kind: str | None) -> list[Any]:
    """Put the arrays on devices of that kind. Split those at the positions `split` over all."""
    found, leaves = (
        devices(kind),
        [each if hasattr(each, "shape") else np.asarray(each) for each in leaves],
    )
    # An array that is already sharded decides where the rest go, since a call has one list of
    # devices.
    meshes = [each.sharding.mesh for each in leaves if is_spread(each) and _is_on(each, found)]
    if meshes or (split and len(found) > 1):
        mesh = automatic(meshes[0]) if meshes else Mesh(found, ("rows",))
    else:
        mesh = Mesh(
            [next(each for each in found if each.process_index == jax.process_index())], ("rows",)
        )
    with jax.enable_x64(True):
        for at, leaf in enumerate(leaves):
            if is_spread(leaf) and _is_on(leaf, found) and (at not in split or is_split(leaf)):
                continue
            if at in split and mesh.size > 1 and leaf.size:
                leaves[at] = _split(leaf, mesh)
            elif leaf.shape or leaf.dtype.kind == "f":  # an integer may be a size, so it stays
                whole = (
                    NamedSharding(mesh, PartitionSpec()) if mesh.size > 1 else mesh.devices.item()
                )
                leaves[at] = jax.device_put(leaf, whole)
    return leaves


def _is_on(array: Any, found: Sequence[Any]) -> bool:
    return isinstance(array.sharding, NamedSharding) and array.sharding.device_set <= set(found)


def _split(array: Any, mesh: Mesh) -> Any:
    """Split an array's first axis over the mesh, with padding if it does not divide evenly."""
    sharding, rows = NamedSharding(mesh, PartitionSpec(mesh.axis_names)), len(array)
    if not (extra := -rows % mesh.size):
        return jax.device_put(array, sharding)

    def shard(place: Any) -> Any:
        # The padding repeats the last row, so it is as harmless as a real one.
        return array[np.minimum(np.arange(rows + extra)[place[0]], rows - 1)]

    return Padded(
        jax.make_array_from_callback((rows + extra, *array.shape[1:]), sharding, shard), rows
    )


def is_spread(array: Any) -> bool:
    """Tell whether an array is on several devices, either split or copied."""
    return hasattr(array, "sharding") and array.sharding.num_devices > 1


def is_split(array: Any) -> bool:
    """Tell whether several devices hold different parts of an array."""
    return is_spread(array) and not array.sharding.is_fully_replicated


def split_lengths(arrays: Sequence[Any]) -> frozenset[int]:
    """Return the lengths of the axes that are split over devices."""
    return frozenset(
        length
        for array in filter(is_split, arrays)
        for whole in [getattr(array, "padded", array).shape]
        for length, before, own in zip(
            array.shape, whole, array.sharding.shard_shape(whole), strict=True
        )
        if own < before
    )


def automatic(mesh: Mesh) -> Mesh:
    """Return a mesh of the same devices, on which XLA decides how intermediate values are split."""
    return Mesh(mesh.devices, mesh.axis_names, (AxisType.Auto,) * len(mesh.axis_names))


def explicit_mesh(arrays: Sequence[Any]) -> Any:
    """Return a mesh with explicit axes that one of the arrays is on, or None."""
    meshes = (getattr(each.sharding, "mesh", None) for each in filter(is_spread, arrays))
    return next((each for each in meshes if each and AxisType.Explicit in each.axis_types), None)


def on_mesh(array: Any, mesh: Mesh) -> Any:
    """Move an array to another mesh of the same devices, which takes no copy."""
    if not isinstance(getattr(array, "sharding", None), NamedSharding) or isinstance(array, Padded):
        return array
    return jax.device_put(array, NamedSharding(mesh, array.sharding.spec))


def budget(device: Any, count: int) -> int:
    """Return the most elements that one temporary should have, on `count` devices like this."""
    if device.platform == "cpu" and count == 1:
        return _CACHE_ELEMENTS
    memory = (device.memory_stats() or {}).get("bytes_limit", 0)
    return count * (int(memory) // _BYTES_PER_ELEMENT or _LARGE_ELEMENTS)
