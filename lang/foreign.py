"""Accept the arrays of other libraries, such as JAX and PyTorch."""

from __future__ import annotations

from typing import Any

import numpy as np


def has_array(value: object) -> bool:
    """Tell whether the value offers an array, through `__array__` or DLPack."""
    kind = type(value)
    return hasattr(kind, "__array__") or hasattr(kind, "__dlpack__")


def as_array(value: Any) -> Any:
    """Return the value as a NumPy array, without a copy if possible. A JAX array stays as it is."""
    if isinstance(value, np.ndarray | np.generic) or hasattr(value, "aval"):
        return value
    if hasattr(value, "detach"):  # a PyTorch tensor; only `to_torch` tracks its gradient
        value = value.detach()
    return np.asarray(value) if hasattr(value, "__array__") else np.from_dlpack(value)
