"""Make the record of an operation that calls one of the user's functions in CPython.

Note [Callbacks]
A `Call` is pure and cannot fail, but a user's function can raise. So the record catches the
exception, and gives a *ticket* for it as its first result, or 0. An `Assert` on the ticket follows
the call, and `interp/failures.py` exchanges a ticket for its exception. So a failure counts only
where the program would have made the call, and is reported alike on every back end.

The first operand is 1. The vectoriser makes it 0 in the lanes that are masked off, and the function
is not called for those. The last operands are the sizes of the results.
"""

from __future__ import annotations

import itertools
import pickle
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np

from chad.lang.ir import Atom
from chad.lang.ops.formulas import Term
from chad.lang.ops.operations import OPERATIONS
from chad.lang.ops.records import ArrayOperation

Shapes = Sequence[tuple[int, ...]]
# Takes the operands, as arrays of f64 or i64, and the shapes of the results. Returns the results.
Evaluate = Callable[[Sequence[Any], Shapes], Sequence[Any]]

_WORK = 1000  # a call of Python takes as long as about this many scalar steps
_EXCEPTIONS_KEPT = 256
# A ticket is a serial number and the number of a class. It fits 32 bits, which JAX may cut it to.
_CLASSES, _SERIALS = 1 << 10, 1 << 20

_numbers, _serials = itertools.count(1), itertools.count()
_classes: list[type[Exception]] = [Exception]
_exceptions: dict[int, Exception] = {}


class CallbackError(Exception):
    """Stands in an `Assert` for the class of the exception whose ticket is its one detail."""


class Name(str):
    """The key of a callback's record. The record lives as long as some IR holds its key."""

    function: str  # the user's name for the function
    operation: ArrayOperation

    def __reduce_ex__(self, protocol: object) -> NoReturn:
        """Keep any program that names the record out of the cache."""
        raise pickle.PicklingError("a callback belongs to the process that made it")


def declare(
    title: str, evaluate: Evaluate, operands: Sequence[Atom], results: Sequence[Atom]
) -> Name:
    """Make a record for operands and results that are like these. See Note [Callbacks]."""
    name = Name(f"{re.sub(r'[^A-Za-z0-9]+', '_', title)}_in_python_{next(_numbers)}")
    sizes = [f"result{k}_{axis}" for k, it in enumerate(results) for axis in range(len(it.shape))]
    takes = ["live: real", *_spelled("operand", operands), *(f"{each}: i64" for each in sizes)]
    gives = ["ticket: i64", *_spelled("result", results)]
    name.function = title
    name.operation = OPERATIONS.temporary[str(name)] = ArrayOperation(
        name,
        f"{', '.join(takes)} -> {', '.join(gives)}",
        partial(_on_batch, evaluate, [(len(it.shape), it.dtype.is_float) for it in results]),
        rules=(None,) * len(gives),
        work=lambda **_: _WORK,
        sizes={each: partial(_operand, at) for at, each in enumerate(sizes, 1 + len(operands))},
        is_callback=True,
    )
    return name


def _spelled(role: str, atoms: Sequence[Atom]) -> list[str]:
    return [
        f"{role}{k}: {'real' if each.dtype.is_float else 'i64'}"
        f"[{', '.join(f'{role}{k}_{axis}' for axis in range(len(each.shape)))}]"
        for k, each in enumerate(atoms)
    ]


def _operand(position: int, *operands: Term) -> Term:
    return operands[position]


def _on_batch(evaluate: Evaluate, types: Sequence[tuple[int, bool]], live: Any, *given: Any) -> Any:
    """Call the function for each live member of a batch. Return the tickets, then the results."""
    batch, count = np.shape(live), len(given) - sum(rank for rank, _ in types)
    lengths = (int(np.max(each, initial=0)) for each in given[count:])
    shapes = [tuple(itertools.islice(lengths, rank)) for rank, _ in types]
    results = [
        np.zeros((*batch, *shape), np.float64 if is_float else np.int64)
        for shape, (_, is_float) in zip(shapes, types, strict=True)
    ]
    tickets, issued = np.zeros(batch, np.int64), dict[type, int]()
    for at in np.ndindex(batch):
        if not live[at]:
            continue
        try:
            found = evaluate([each[at] for each in given[:count]], shapes)
            for result, part in zip(results, found, strict=True):
                result[at] = part
        except Exception as exception:
            if type(exception) not in issued:  # so that one batch cannot crowd out its own first
                issued[type(exception)] = _ticket_for(exception)
            tickets[at] = issued[type(exception)]
    return (tickets, *results) if results else tickets


def _ticket_for(exception: Exception) -> int:
    if (kind := type(exception)) not in _classes and len(_classes) < _CLASSES:
        _classes.append(kind)
    nearest = next(each for each in kind.__mro__ if each in _classes)
    ticket = (1 + next(_serials) % _SERIALS) * _CLASSES + _classes.index(nearest)
    _exceptions[ticket] = exception
    for oldest in list(_exceptions)[:-_EXCEPTIONS_KEPT]:
        _exceptions.pop(oldest, None)
    return ticket


def redeemed(ticket: int) -> tuple[type[Exception], Exception | None]:
    """Return the class of a ticket's exception, and the exception itself if it is still kept."""
    return _classes[ticket % _CLASSES], _exceptions.pop(ticket, None)
