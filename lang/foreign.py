"""Accept the arrays of other libraries, such as JAX and PyTorch."""

from __future__ import annotations

from typing import Any

import numpy as np

from chad.lang.subclasses import behaves_as


def has_array(value: object) -> bool:
    """Tell whether the value offers an array, through `__array__` or DLPack."""
    kind = type(value)
    return hasattr(kind, "__array__") or hasattr(kind, "__dlpack__")


def is_tensor(kind: type) -> bool:
    """Tell whether a class is the array of another framework, such as JAX or PyTorch."""
    return hasattr(kind, "aval") or (
        hasattr(kind, "__dlpack__") and not issubclass(kind, np.ndarray)
    )


def is_plain_array(value: object) -> bool:
    """Tell whether a value is another framework's array, or a subclass that acts as NumPy's."""
    kind = type(value)
    return is_tensor(kind) or (issubclass(kind, np.ndarray) and behaves_as(kind, np.ndarray))


def is_sparse(value: object) -> bool:
    """Tell whether a value is one of SciPy's sparse matrices, or the factors of one."""
    kind = type(value)
    return hasattr(kind, "nnz") and (hasattr(kind, "tocsr") or hasattr(kind, "perm_c"))


def is_lookalike(value: object) -> bool:
    """Tell whether a value can give an array, but has a meaning of its own, as a Series has."""
    kind = type(value)
    if is_sparse(value):
        return True
    if kind is np.ndarray or not has_array(value) or issubclass(kind, np.generic):
        return False
    return not (is_tensor(kind) or behaves_as(kind, np.ndarray))


def as_array(value: Any) -> Any:
    """Return the value as a NumPy array, without a copy if possible. A JAX array stays as it is."""
    if isinstance(value, np.ndarray | np.generic) or hasattr(value, "aval"):
        return value
    if hasattr(value, "detach"):  # a PyTorch tensor; only `to_torch` tracks its gradient
        value = value.detach()
    return np.asarray(value) if hasattr(value, "__array__") else np.from_dlpack(value)
