"""Arrays of other libraries."""

from __future__ import annotations

from typing import Any

import numpy as np


def has_array(value: object) -> bool:
    kind = type(value)
    return hasattr(kind, "__array__") or hasattr(kind, "__dlpack__")


def as_array(value: Any) -> Any:
    """A NumPy or a JAX array, with no copy where the value allows."""
    if isinstance(value, np.ndarray | np.generic) or hasattr(value, "aval"):
        return value
    if hasattr(value, "detach"):  # a PyTorch tensor, whose gradient is the business of `to_torch`
        value = value.detach()
    return np.asarray(value) if hasattr(value, "__array__") else np.from_dlpack(value)
