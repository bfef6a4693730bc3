"""The stand-in for sparse matrices, apart from its arithmetic. See Note [Sparse patterns]."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from chad.lang.python.library import intrinsics
from chad.lang.python.library.scipy.sparse import patterns
from chad.lang.python.library.stand_ins.arithmetic import (
    converted,
    deferred,
    in_python,
    is_a,
    is_constant,
    linked,
    refuse,
)
from chad.lang.python.library.stand_ins.matrix import Matrix, unwrapped
from chad.lang.python.values.lookalikes import StandIn
from chad.lang.python.values.lookups import Lookup
from chad.lang.python.values.objects import Builtin

FORMATS = ("csr", "csc", "coo", "dia", "bsr", "lil", "dok")
CLASSES = [getattr(sparse, f"{each}_{kind}") for each in FORMATS for kind in ("array", "matrix")]
STAND_INS: dict[type, type] = {}  # for each of those classes; `arithmetic.py` makes them

_MOVING = (
    *("transpose", "reshape", "copy", "asformat", "getrow", "getcol"),
    *(f"to{each}" for each in FORMATS),
)
_LAYOUT = ("nnz", "size", "indices", "indptr", "row", "col", "coords")
_IN_PLACE = ("__setitem__", "setdiag", "sum_duplicates", "sort_indices", "eliminate_zeros")


is_zero: Any = Builtin("is_zero", lambda state, value: type(value) in (int, float) and value == 0)
# Unlike `live.shape`, this never reads a method, which would need the stand-in that is being made.
_shape_of: Any = Builtin(
    "shape", lambda state, live: state.outside.read("shape", Lookup(getattr, live, "shape"))
)
_stand_in_class: Any = Builtin("stand_in_class", lambda state, real: STAND_INS[real])


def planned(function: Any, *operands: Any) -> Any:
    """Call a function of `patterns.py` in the prologue, unless its result is remembered."""
    return in_python("scipy.sparse", patterns.remembered, function, *operands)


def part_of(pattern: Any, name: str) -> Any:
    return in_python(f"scipy.sparse.{name}", getattr, pattern, name)


def made(pattern: Any, entries: Any, is_exact: Any = True, drops_zeros: bool = False) -> Any:
    kind = _stand_in_class(part_of(pattern, "kind"))
    if kind.format in ("bsr", "dok"):  # a pattern does not follow their blocks or their order
        is_exact = False
    elif drops_zeros or kind.format == "lil":
        is_exact = is_exact & (np.sum(entries == 0) == 0)
    return kind(entries, pattern, is_exact)


def scattered(terms: Any, places: Any, count: Any) -> Any:
    """Return `count` totals, each of the terms that have its place."""
    found = np.zeros((count, *terms.shape[1:]), terms.dtype)
    np.add.at(found, places, terms)
    return found


def operand(value: Any) -> Any:
    """Return a stand-in for a sparse matrix, and an array for anything else."""
    value = converted(value)
    return value if is_a(value, Sparse) else as_array(value)


def as_array(value: Any) -> Any:
    value = unwrapped(value)
    return value if is_a(value, StandIn) else converted(np.asarray(value))


def _parts(operands: Any) -> Any:
    return tuple([each.pattern if is_a(each, Sparse) else each.shape for each in operands])


def moved(function: Any, operands: Any, *options: Any) -> Any:
    """Apply a function that only moves the entries of its operands, as `patterns.move` says."""
    move = planned(patterns.move, function, _parts(operands), options)
    if move.is_itself:
        return operands[0]
    pieces, is_exact = [], True
    for each in operands:
        if is_a(each, Sparse):
            pieces.append((each._merged() if move.merges else each).entries)
            is_exact = is_exact & each.is_exact
            if move.sorts_operand:
                each.is_exact = False
        else:
            pieces.append(each.ravel())
    entries = pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
    if move.pattern is None:
        found = np.concatenate([entries, np.zeros(1, entries.dtype)])[move.sources]
        return Matrix(found) if move.is_matrix else found
    if move.sources is not None:
        entries = linked(entries[move.sources], entries if move.shares else None)
    elif not move.shares:
        entries = entries.copy()
    return made(move.pattern, entries, is_exact, move.drops_zeros)


def _by_method(matrix: Any, name: str, *arguments: Any, **keywords: Any) -> Any:
    return moved(patterns.called, [matrix], name, arguments, keywords)


def _changed(function: Any, operands: Any, *options: Any) -> Any:
    """Return what a function that works in place would make of its first operand."""
    return moved(patterns.on_copy, operands, function, options)


class Sparse(StandIn):
    """`is_exact` says that SciPy stores these very entries, in this order."""

    priority = 5
    real_kind: ClassVar[Any]
    format: ClassVar[str]
    is_matrix: ClassVar[bool]  # it is of the older classes, whose `*` is the matrix product
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, entries: Any, pattern: Any, is_exact: Any) -> None:
        self.entries, self.pattern, self.is_exact = entries, pattern, is_exact

    @classmethod
    def stands_for(cls, kind: type) -> bool:
        return kind is getattr(cls, "real_kind", None)

    @classmethod
    def real_class(cls) -> Any:
        return cls.real_kind

    @classmethod
    def is_changed_by(cls, name: str) -> bool:
        is_operator = name in ("__iadd__", "__isub__", "__imul__", "__itruediv__")
        return name in _IN_PLACE or (is_operator and cls.format not in patterns.PLAIN_FORMATS)

    @staticmethod
    def _of(live: Any) -> Any:
        format, data = _stand_in_class(type(live)).format, None
        if format in patterns.PLAIN_FORMATS:
            data = converted(live.data)  # where the function may have stored differentiated values
            indices = (live.coords,) if format == "coo" else (live.indices, live.indptr)
            given = (type(live), _shape_of(live), *indices)
            pattern = in_python("scipy.sparse", patterns.of_indices, *given)
            if part_of(pattern, "is_sorted") or not is_constant(live):
                return made(pattern, data)
        # This takes a copy, since even `live.sum()` could sort `data` before the program reads it.
        pattern, entries = in_python("scipy.sparse", patterns.taken_apart, live)
        return made(pattern, linked(converted(entries), data))

    def _plain(self) -> Any:
        refuse("a sparse matrix is not an array, and cannot be a result; use `.toarray()`")

    def _real(self) -> Any:
        return deferred(patterns.real, self.pattern, self.entries, self.is_exact)

    def _mapped(self, function: Any) -> Any:
        if function is operator.pos and self.format not in patterns.PLAIN_FORMATS:
            refuse("a slope by a sparse matrix is one by its `data`, so pass it as CSR, CSC or COO")
        return made(self.pattern, function(self.entries), self.is_exact)

    def _merged(self) -> Any:
        """Return this matrix with its duplicates added up."""
        plan = planned(patterns.merged, self.pattern)
        if plan is None:
            return self
        entries = scattered(self.entries, plan[1], part_of(plan[0], "count"))
        return made(plan[0], entries, self.is_exact)

    def _summed(self) -> Any:
        """Return the result of `sum_duplicates`, which SciPy calls on an operand itself."""
        if self.format in ("lil", "dok"):
            return self.tocsr()
        return self if self.format == "dia" else _by_method(self, "sum_duplicates")

    # The layout

    def get_shape(self) -> Any:
        pairs = zip(part_of(self.pattern, "shape"), part_of(self.pattern, "is_thin"), strict=True)
        return tuple(
            [1 if is_one else size for size, is_one in pairs]
        )  # as for an array, 1 is known

    shape = property(get_shape)

    @property
    def ndim(self) -> Any:
        return len(self.shape)

    @property
    def dtype(self) -> Any:
        return self.entries.dtype

    def _places(self) -> Any:
        return part_of(self.pattern, "rows"), part_of(self.pattern, "columns")

    def _require_layout(self, name: str) -> None:
        if not part_of(self.pattern, "shows_all"):
            refuse(f"`{name}` of this sparse matrix is not supported; use that of a CSR matrix")
        if not self.is_exact:
            raise NotImplementedError(
                "SciPy has dropped or reordered entries of this sparse matrix, so its `data`, `nnz`"
                " and indices are not known; use its operations instead"
            )

    @property
    def data(self) -> Any:
        self._require_layout("data")
        return self.entries

    @data.setter
    def data(self, value: Any) -> None:
        if np.shape(value) != self.data.shape:
            raise NotImplementedError("the new `data` of a sparse matrix needs the old one's shape")
        self.entries = as_array(value)

    def __getattr__(self, name: str) -> Any:
        if name in _MOVING:
            return partial(_by_method, self, name)
        if name == "T":
            return _by_method(self, "transpose")
        if not in_python(name, patterns.has_attribute, self.real_kind, name):
            raise AttributeError(f"this sparse matrix has no attribute `{name}`")
        if name in _LAYOUT:
            self._require_layout(name)
            found = planned(patterns.attribute, self.pattern, name)
            return intrinsics.read_only(found) if isinstance(found, np.ndarray) else found
        return in_python(f"scipy.sparse.{self.real_kind.__name__}.{name}", getattr, self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in ("entries", "pattern", "is_exact", "data"):
            refuse("of a sparse matrix's attributes, only `data` can be assigned to here")
        object.__setattr__(self, name, value)

    def __len__(self) -> int:
        raise TypeError("the length of a sparse matrix is ambiguous; use `shape[0]`")

    def _unsupported(self, *_: Any) -> Any:
        refuse("this operation of a sparse matrix has no derivative; use that of its `.data`")

    __bool__ = __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = resize = set_shape = (
        _unsupported
    )

    def __iter__(self) -> Any:
        return iter([self[row] for row in intrinsics.counted(self.shape[0])])

    def __getitem__(self, key: Any) -> Any:
        return _by_method(self, "__getitem__", key)

    # Changes in place

    def _become(self, new: Any) -> None:
        """Take over another's entries. SciPy keeps the memory if the layout stays the same."""
        if self.format in ("csr", "csc"):
            if planned(patterns.has_same_layout, self.pattern, new.pattern):
                self.entries[...] = new.entries
                self.is_exact = new.is_exact
                return
            linked(self.entries.copy(), self.entries)[...] = 0  # so what shares them is refused
        self.entries, self.pattern = new.entries.astype(self.dtype), new.pattern
        self.is_exact = new.is_exact

    def __setitem__(self, key: Any, value: Any) -> None:
        values = [] if is_zero(value) else [operand(value)]
        self._become(_changed(patterns.assigned, [self, *values], key))

    def setdiag(self, values: Any, k: Any = 0) -> None:
        self._become(_changed(patterns.called, [self, as_array(values)], "setdiag", (k,), {}))

    def sum_duplicates(self) -> None:
        self._become(_changed(patterns.called, [self], "sum_duplicates", (), {}))

    def sort_indices(self) -> None:
        self._become(_changed(patterns.called, [self], "sort_indices", (), {}))

    def eliminate_zeros(self) -> None:
        self.is_exact = made(self.pattern, self.entries, self.is_exact, True).is_exact
