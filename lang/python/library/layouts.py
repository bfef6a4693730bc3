"""What is known of how NumPy would lay an array out in memory, for the `order` arguments.

chad chooses its own layouts. So `order` matters only where it changes a result, as in
`a.ravel("K")`. The layout is known for an array that the function has made with `np.zeros`,
`.copy()` or the like, and for its rows and its transpose. It is unknown for any other array.
"""

from __future__ import annotations

from typing import NoReturn

from chad.lang.ir import ONE, ZERO
from chad.lang.python.library.arrays import is_array
from chad.lang.python.values.objects import Array, LayoutError, Object
from chad.lang.python.values.state import ReaderState


def checked(state: ReaderState, order: Object, default: str = "K", allowed: str = "CFAK") -> str:
    """Return an `order` argument as one capital letter, or reject it."""
    if order is None:
        return default
    if not isinstance(order, str):
        state.wrong("`order` must be a string", order)
    if len(order) != 1 or order.upper() not in allowed:
        state.dead_end(f"`order` must be one of {', '.join(allowed)}, not {order!r}", ValueError)
    return order.upper()


def orders_of(state: ReaderState, a: Object) -> str:
    """Return the orders in which an array is sure to be contiguous: "C", "F", both or neither."""
    if not is_array(a):
        return "C"
    sizes = state.store.held(a.cell).shape
    order = a.cell.order
    pairs = list(zip(a.axes, sizes, strict=True))[:: 1 if order == "C" else -1]
    inner = pairs[len(pairs) - len(a.shape) :]  # the axes that change fastest in memory
    owns = [each.own for each, _ in inner]
    is_dense = all(
        each.own is not None
        and each.step is ONE
        and (not k or (each.start is ZERO and a.shape[each.own] is size))
        for k, (each, size) in enumerate(inner)
    )
    rising = list(range(len(a.shape)))
    return ("C" * (owns == rising) + "F" * (owns == rising[::-1])) if order and is_dense else ""


def laid_out(state: ReaderState, made: Object, order: str, like: Object = None) -> Object:
    """Note the order of a new array, and return it. "A" and "K" follow the array `like`."""
    if isinstance(made, Array):
        known = "C" if len(made.shape) < 2 else order
        made.cell.order = known if known in "CF" else orders_of(state, like)[:1]
    return made


def followed(state: ReaderState, a: Object, order: str) -> str:
    """Return "C" or "F" as the order in which to read an array's elements, or refuse the call."""
    if order in "CF":
        return order
    if is_array(a) and len(a.shape) < 2:
        return "C"
    if not (known := orders_of(state, a)):
        raise LayoutError(
            f"the order {order!r} depends on this array's layout in memory, which is not known;"
            " use 'C' or 'F'",
            state.builder.location,
        )
    return known[0]


def refuse_without_copy(state: ReaderState) -> NoReturn:
    problem = "whether this needs a copy depends on the layout in memory; use `copy=None`"
    raise LayoutError(problem, state.builder.location)
