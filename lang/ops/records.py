"""The records that hold everything about an operation: its type, value, derivative and spellings.

The IR form `Apply` names a `Primitive`, and `Call` names an `ArrayOperation`. No pass or back end
knows more of an elementary function or a matrix operation than its record says, so adding one
touches one file. `special/` and `algebra.py` have examples.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import field
from typing import Any, Literal, NamedTuple

from chad.lang.errors import CompileError
from chad.lang.frozen import frozen
from chad.lang.ir import I64, DType, constant
from chad.lang.ir.caching import cached
from chad.lang.ops.formulas import Term
from chad.lang.ops.spellings import (
    CLibrary,
    CythonSpecial,
    Formula,
    Jax,
    NumpyFourier,
    OnHost,
    Own,
    UfuncLoop,
    Vector,
    WithJax,
    Written,
)

Domain = Literal["float", "number", "bool", "any"]
# The derivative in one operand, as a linear map: `lambda d, y, x: ...` takes a small change `d`,
# the result `y` and the operands. On scalars such a map is its own transpose, so it serves both
# forward and reverse mode. None stands for a slope of zero.
Slope = Callable[..., Term] | None

COLUMNS = "columns"
_ARRAY = re.compile(r"(\w+): (real|i64)(?:\[(.*?)\])?")


@frozen
class Lacking:
    """A slope that exists, but that we cannot compute.

    Both passes apply a slope only if its operand and its result need a derivative. So the function
    can be differentiated by its other operands, and only a derivative that needs this is refused.
    """

    function: str
    operand: str

    def __call__(self, change: Term, *_: Term) -> Term:
        message = (
            f"the slope of `{self.function}` by its operand `{self.operand}` is not supported;"
            " keep that operand constant, or give the call a rule"
        )
        raise CompileError(message, change.builder.location)


@frozen
class Primitive:
    """An operation on scalars. Without a `symbol`, it is the .ad built-in of the same name."""

    name: str
    takes: Domain  # all operands share one type, apart from the condition of `where`
    slopes: tuple[Slope, ...]  # one for each operand
    evaluate: Callable[..., Any]  # takes NumPy scalars or arrays
    symbol: str = ""  # the operator that spells it
    gives: DType | None = None  # the type of the result, if it is not that of the operands
    costly: bool = False  # its values are worth storing, and worth a name when printed
    keeps_nan: bool = True  # a NaN operand that matters gives a NaN result
    bounds: tuple[float, float] | None = None  # on every result but NaN; they remove checks
    # The ufuncs that it is the model of, such as "numpy.exp", between spaces. One with several
    # results is named by a record for each, in their order.
    python: str = ""
    # If this is None, the function of the same name in `jax.numpy` is used.
    jax: Jax | WithJax | Own | Formula | OnHost | None = None
    # If this is None, it is an instruction or two, written in `native/codegen/scalars.py`.
    native: Vector | CLibrary | CythonSpecial | UfuncLoop | Formula | Written | None = None

    @property
    def arity(self) -> int:
        return len(self.slopes)


def function(name: str, evaluate: Callable[..., Any], *slopes: Slope, **fields: Any) -> Primitive:
    """Return the record of a function of floats, such as `exp`. `fields` are as in `Primitive`."""
    return Primitive(name, "float", slopes, evaluate, costly=True, **fields)


@frozen
class ArrayType:
    """One operand or result in the signature of an operation."""

    name: str
    is_float: bool
    sizes: tuple[str, ...]

    @property
    def has_columns(self) -> bool:
        return COLUMNS in self.sizes

    def allows_rank(self, rank: int) -> bool:
        return len(self.sizes) - self.has_columns <= rank <= len(self.sizes)

    def dtype(self, real: DType) -> DType:
        return real if self.is_float else I64


@frozen
class Rules:
    """The derivative of one result of an operation, in both modes.

    Both rules are written with `Term`s and with other operations, so derivatives nest.
    """

    # Takes this result's cotangent, then all the results, then the operands. Returns a cotangent
    # for each operand, or None for zero.
    pullback: Callable[..., Sequence[Term | None]]
    # Takes a tangent for each operand (None for zero), then all the results, then the operands.
    # Returns this result's tangent.
    pushforward: Callable[..., Term]


class Freedom(NamedTuple):
    """The choice that a decomposition has among its vectors. See Note [Repeated values].

    Each function takes all the results of one call first.
    """

    vectors: tuple[int, ...]  # the positions of the results that there is a choice of
    # Also takes the positions of the results that are used. Returns whether values are repeated,
    # and whether there is any choice at all.
    tests: Callable[[Sequence[Term], Collection[int]], tuple[Term, Term]]
    other: Callable[[Sequence[Term]], Sequence[Term]]  # another choice of `vectors`
    values: int  # the position of the result that may have repeats
    split: Callable[[Sequence[Term]], Term]  # a tangent of it that moves the repeats apart
    # Also takes the operands' tangents. Returns the part of the tangents of `vectors` that their
    # rules leave out, with the differences of `split` in place of the gaps.
    turn: Callable[[Sequence[Term], Sequence[Term]], Sequence[Term]]


@frozen
class Factorisation:
    """Work on the first operand alone, which the numpy and jax back ends share between calls.

    Both versions return a tuple of arrays, and neither may raise.
    """

    evaluate: Callable[[Any], tuple[Any, ...]]
    jax: Jax | Own | WithJax


@frozen
class ArrayOperation:
    """An operation on whole arrays, which is also the .ad built-in of the same name.

    It must be pure, since passes merge, move and repeat it, and may run it on values that the
    program never uses. So bad values give NaN, and never an error.
    """

    name: str
    # For example, "a: real[n, n], b: real[n, columns?] -> solution: real[n, columns?]". All `real`
    # arrays have one float type, and the others are `i64`. A printed program names each result as
    # it is named here. The last axis may be `columns?`, if each position on it is treated
    # separately. A vector may then be passed, and counts as one column. A size may be a number.
    signature: str
    # Takes NumPy arrays, which all have the same leading axes if there is a batch. Returns a new
    # array, or a tuple of them. If it raises on bad values, as LAPACK's wrappers do, the results
    # are NaN for that member of the batch.
    evaluate: Callable[..., Any]
    rules: tuple[Rules | None, ...]  # for each result; None stands for a slope of zero
    # Takes the operands' sizes as keywords, and returns roughly how many scalar steps it takes.
    work: Callable[..., int]
    # For each size that only results have, a function that computes it from the operands.
    sizes: Mapping[str, Callable[..., Term]] = field(default_factory=dict)
    if_empty: float = 0  # what fills the results if an operand has no elements

    is_callback: bool = False  # it runs a user's function, even on empty operands; Note [Callbacks]
    freedom: Freedom | None = None  # if its rules do not hold at repeated values

    # The rest only makes it faster.

    # The pullbacks of `rules` at once. It takes a list of all the cotangents, with None for zero.
    pullback: Callable[..., Sequence[Term | None]] | None = None
    # An operation that gives the same results and more, and which a derivative needs anyway.
    fuller: str = ""
    likes_batches: bool = False  # on a small member, most of the time of `evaluate` is overhead

    jax: Jax | Own | WithJax | None = None  # like `evaluate`; without it, JAX calls `evaluate` back
    # An `Own` is in `runtime/factors.py`. Without either, native code calls `evaluate`.
    native: Own | NumpyFourier | None = None
    small: Written | None = None  # for native code, if the first operand is small
    # If true, `evaluate` keeps no view of its operands, so native code need not copy them for it.
    borrows: bool = False
    # If given, `evaluate` and `jax` get its factors in place of the first operand.
    factorisation: Factorisation | None = None
    # If true, they also take `transposed=`, which asks for the transpose of the first operand.
    transposable: bool = False
    # Whether the answer stays the same if the first operand, a square matrix, is extended by an
    # identity, and the others by zeros. Matrices of several sizes can then be one batch.
    pads_with_identity: bool = False

    @cached
    def takes(self) -> list[ArrayType]:
        return _types_in(self.signature.partition("->")[0])

    @cached
    def gives(self) -> list[ArrayType]:
        return _types_in(self.signature.partition("->")[2])

    def named_sizes(self, shapes: Sequence[Sequence[Any]]) -> dict[str, Any]:
        """Map the name of each size to its value, given the shapes of the operands."""
        found: dict[str, Any] = {}
        for wanted, shape in zip(self.takes, shapes, strict=True):
            for name, size in zip(wanted.sizes, shape, strict=False):
                found.setdefault(name, size)
        return found

    def result_types(self, operands: Sequence[Term]) -> list[tuple[DType, tuple[Any, ...]]]:
        """Return the dtype and the shape of each result. This emits the sizes that it computes."""
        atoms = [each.atom for each in operands]
        sizes = self.named_sizes([each.shape for each in atoms])
        sizes |= {name: compute(*operands).atom for name, compute in self.sizes.items()}
        sizes |= {it: constant(int(it)) for each in self.gives for it in each.sizes if it.isdigit()}
        real = next(each.dtype for each in atoms if each.dtype.is_float)
        return [
            (each.dtype(real), tuple(sizes[name] for name in each.sizes if name in sizes))
            for each in self.gives
        ]


def _types_in(text: str) -> list[ArrayType]:
    return [
        ArrayType(name, kind == "real", tuple(re.findall(r"\w+", sizes)))
        for name, kind, sizes in _ARRAY.findall(text)
    ]
