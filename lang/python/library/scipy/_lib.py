"""Models of the helpers with which SciPy's own code applies a formula to some elements only.

SciPy gathers those elements. These apply each formula to all, and then choose, so the loops fuse.
A NaN where a formula is not chosen reaches neither the result nor its slopes.
"""

from __future__ import annotations

import contextlib
import pkgutil
from typing import Any

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.values.registry import replaces


def _installed(name: str) -> object:
    """Return one of these helpers, or None, since they come and go with SciPy's versions."""
    with contextlib.suppress(ImportError, AttributeError):
        return pkgutil.resolve_name(f"scipy._lib.{name}")
    return None


@replaces(_installed("array_api_extra:apply_where"))
def _apply_where(
    cond: Any, args: Any, f1: Any, f2: Any = None, /, *, fill_value: Any = None, xp: Any = None
) -> Any:
    operands = [np.asarray(each) for each in (args if isinstance(args, tuple) else (args,))]
    found = np.where(cond, f1(*operands), fill_value if f2 is None else f2(*operands))
    shape = np.broadcast_shapes(found.shape, *[each.shape for each in operands])
    return np.broadcast_to(found, shape).copy()


@replaces(_installed("_util:_lazywhere"))
def _lazywhere(cond: Any, arrays: Any, f: Any, fillvalue: Any = None, f2: Any = None) -> Any:
    return _apply_where(cond, tuple(arrays), f, f2, fill_value=fillvalue)


@replaces(_installed("_util:_lazyselect"))
def _lazyselect(condlist: Any, choicelist: Any, arrays: Any, default: Any = 0) -> Any:
    arrays = np.broadcast_arrays(*arrays)
    operands = [np.atleast_1d(each) for each in arrays]
    found = np.full(operands[0].shape, default, intrinsics.floats(sum(operands)).dtype)
    for at in intrinsics.counted(len(choicelist)):
        found = np.where(condlist[at], choicelist[at](*operands), found)
    return found if arrays[0].ndim else found[0]


@replaces(_installed("_array_api:xp_promote"))
def _promote(*args: Any, broadcast: bool = False, force_floating: bool = False, xp: Any) -> Any:
    given = [intrinsics.listless(each) for each in args if each is not None]
    dtype = intrinsics.common_dtype(*given, 1.0 if force_floating else False)
    found = [None if each is None else np.asarray(each, dtype) for each in args]
    if broadcast:
        shape = np.broadcast_shapes(*[np.shape(each) for each in given])
        found = [None if each is None else np.broadcast_to(each, shape) for each in found]
    return found[0] if len(found) == 1 else tuple(found)
