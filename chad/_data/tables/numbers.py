"""The ways in which the cells of a table spell numbers."""

from __future__ import annotations

import math
import re
from decimal import Decimal
from functools import lru_cache
from typing import Any

import numpy as np

_TRUTHS = dict.fromkeys(("true", "wahr", "vrai"), True) | dict.fromkeys(
    ("false", "falsch", "faux"), False
)
_MISSING = {"na", "n/a", "<na>", "null", "none", "missing", "-", "?", "."}
_SIGNS = str.maketrans(
    {"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-", "\N{RIGHT SINGLE QUOTATION MARK}": "'"}
    | {"\N{INFINITY}": "inf"}
)
_GROUPING = "' \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"
_OTHER_MARK = {".": ",", ",": "."}
# Python's own `float` would also take `1_000` and digits of other scripts.
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+(?:[{mark}]\d*)?|[{mark}]\d+)(?:[ed][+-]?\d+)?|nan|inf|infinity"
        rf"|[1-9]\d?\d?(?P<group>[{other}{_GROUPING}])\d{{3}}(?:(?P=group)\d{{3}})*"
        rf"(?:[{mark}]\d+)?)",
        re.ASCII | re.IGNORECASE,
    )
    for mark, other in _OTHER_MARK.items()
}
_PLAIN = {mark: re.compile(rf"[0-9eE+\-{mark} nNaA]*") for mark in _OTHER_MARK}
_INTEGER = re.compile(r"[+-]?\d{1,19}")
_SPOILED = re.compile(r"[-+<>~$€£(']*[.,]?\d(?!\d*(st|nd|rd|th)\b)\S*( ?[%€])?")
# What a spreadsheet saves for a formula that failed, such as #N/A and #DIV/0!.
FAILED_FORMULA = r"#(?:N/A|N/D|NV|[A-Z¡¿ÜÉ/0]{3,}[!?])"


class CellError(Exception):
    """Says what is wrong with a cell. The caller knows where it is."""


def marks(cell: str) -> str:
    """The decimal marks with which this is a number: none, one or both."""
    text = cell.strip().translate(_SIGNS)
    return "".join(mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(text))


def is_truth(cell: str) -> bool:
    return cell.strip().lower() in _TRUTHS


@lru_cache(maxsize=4096)
def is_value(cell: str) -> bool:
    return bool(marks(cell)) or is_truth(cell)


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING or bool(re.fullmatch(FAILED_FORMULA, cell))


def is_spoiled(cell: str) -> bool:
    """Whether it is more likely a bad number than a name."""
    return is_missing(cell) or bool(_SPOILED.fullmatch(cell))


def plain_numbers(cells: list[str], mark: str, kind: str) -> Any:
    """The quick way, for cells with nothing unusual in them. Else None."""
    text = "".join(cells)
    if kind in ("b", "O") or not _PLAIN[mark].fullmatch(text):
        return None
    if mark == ",":
        cells = [cell.replace(",", ".") for cell in cells]
    try:
        if kind == "i" or (not kind and not re.search("[.,eEnN]", text)):
            return np.fromiter(map(int, cells), np.int64, len(cells))
        found = np.fromiter(map(float, cells), np.float64, len(cells))
    except (ValueError, OverflowError):
        return None
    return None if np.isinf(found).any() else found


def value(cell: str, mark: str, kind: str) -> float:
    """`kind` is NumPy's letter for what is wanted, "O" for anything, or "" for any number."""
    cell = cell.strip()
    if not cell:
        raise CellError("the cell is empty; write NaN for a missing value")
    if kind in ("b", "O") and is_truth(cell):
        return _TRUTHS[cell.lower()]
    shown = f"`{shortened(cell)}`"
    if kind == "b":
        if cell not in ("0", "1"):
            raise CellError(f"{shown} is not true or false")
        return cell == "1"
    text = cell.translate(_SIGNS)
    if not (match := _NUMBER[mark].fullmatch(text)):
        if marks(cell):
            own, others = ("point", "comma") if mark == "," else ("comma", "point")
            raise CellError(f"{shown} needs a decimal {own}, but the file has decimal {others}s")
        remedy = "; write NaN for a missing value" if is_missing(cell) else ""
        raise CellError(f"{shown} is not a number{remedy}")
    text = text.replace(match["group"] or " ", "").replace(mark, ".").lower().replace("d", "e")
    number = float(text)
    if math.isinf(number) and "inf" not in text:
        raise CellError(f"{shown} is too large for a float")
    if kind == "i":
        # A float would round a large integer. Decimal, for its part, refuses a huge exponent.
        exact = Decimal(text if number else re.sub("e.*", "", text))
        if not exact.is_finite() or exact != exact.to_integral_value():
            raise CellError(f"{shown} is not an integer")
        if not -(2**63) <= exact < 2**63:
            raise CellError(f"{shown} is too large for an integer")
        return int(exact)
    whole = kind != "f" and _INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**63
    return int(text) if whole else number


def has_thousands(cell: str, mark: str) -> bool:
    """Whether a number has the mark that could have been taken for its decimal one."""
    return _OTHER_MARK[mark] in cell


def shortened(text: str) -> str:
    return text if len(text) <= 60 else text[:57] + "..."
