"""Turn the text of a table's cells into numbers. `mark` is the decimal mark: "." or ","."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache
from typing import Any

import numpy as np

TRUTHS = {"true": True, "wahr": True, "vrai": True, "false": False, "falsch": False, "faux": False}
# A spreadsheet saves a formula that failed as #N/A, #DIV/0! or the like.
FAILED_FORMULA = r"#(?:N/A|N/D|NV|[A-Z¡¿ÜÉ/0]{3,}[!?])"
MISSING = re.compile(rf"(?i:n/?a|<na>|null|none|missing|[-?.])|{FAILED_FORMULA}")
_DAMAGED = re.compile(r"[-+<>~$€£(']*[.,]?\d(?!\d*(st|nd|rd|th)\b)\S*( ?[%€])?")
_SIGNS = str.maketrans({"\u2212": "-", "\u2013": "-", "\u2019": "'", "∞": "inf"})
# Python's own `float` would also accept `1_000` and the digits of other scripts.
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+(?:[{mark}]\d*)?|[{mark}]\d+)(?:[ed][+-]?\d+)?|nan|inf|infinity"
        rf"|[1-9]\d?\d?(?P<group>[{other}' \xa0\u202f\u2009])\d{{3}}(?:(?P=group)\d{{3}})*"
        rf"(?:[{mark}]\d+)?)",
        re.ASCII | re.IGNORECASE,
    )
    for mark, other in ((".", ","), (",", "."))
}


def marks(cell: str) -> str:
    """Return the decimal marks with which the cell is a number: none, one or both."""
    text = cell.strip().translate(_SIGNS)
    return "".join(mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(text))


@lru_cache(maxsize=4096)
def is_value(cell: str) -> bool:
    return bool(marks(cell)) or cell.strip().lower() in TRUTHS


def is_damaged(cell: str) -> bool:
    """Tell whether a cell, such as `NA` or `5%`, is more likely a bad number than a name."""
    return bool(MISSING.fullmatch(cell) or _DAMAGED.fullmatch(cell))


def load_plain(text: str, lines: Iterable[str], delimiter: str, mark: str, kind: str) -> Any:
    """Read the lines of `text` quickly with NumPy. Return None if any cell needs `parse`."""
    plain = f"[-+0-9eEnNaA \n{mark}{re.escape(delimiter)}]*"
    if kind in ("b", "O") or delimiter == mark or not re.fullmatch(plain, text):
        return None
    is_whole = kind != "f" and not any(each in text for each in f"{mark}eEnN")
    if kind == "i" and not is_whole:
        return None
    try:
        table = np.loadtxt(
            lines if mark == "." else (line.replace(",", ".") for line in lines),
            np.int64 if is_whole else np.float64,
            delimiter=delimiter.strip(" ") or None,
            ndmin=2,
        )
    except (ValueError, OverflowError):
        return None
    return None if np.isinf(table).any() else table


def parse(cell: str, mark: str, kind: str) -> float:
    """Return the value of a cell, or raise a ValueError that says what is wrong with the cell."""
    shown = quoted(cell := cell.strip())
    if not cell:
        raise ValueError("the cell is empty; write NaN for a missing value")
    if kind in ("b", "O") and cell.lower() in TRUTHS:
        return TRUTHS[cell.lower()]
    if kind == "b":
        if cell not in ("0", "1"):
            raise ValueError(f"{shown} is not true or false")
        return cell == "1"
    if not (match := _NUMBER[mark].fullmatch(cell.translate(_SIGNS))):
        if marks(cell):
            own, others = ("point", "comma") if mark == "," else ("comma", "point")
            raise ValueError(f"{shown} needs a decimal {own}, but the file has decimal {others}s")
        remedy = "; write NaN for a missing value" if MISSING.fullmatch(cell) else ""
        raise ValueError(f"{shown} is not a number{remedy}")
    text = match[0].replace(match["group"] or " ", "").replace(mark, ".").lower().replace("d", "e")
    if math.isinf(number := float(text)) and "inf" not in text:
        raise ValueError(f"{shown} is too large for a float")
    if kind == "f" or (kind != "i" and not re.fullmatch(r"[+-]?\d{1,19}", text)):
        return number
    # A float would round a large integer. Decimal does not, but it refuses a huge exponent.
    exact = Decimal(text if number else re.sub("e.*", "", text))
    if not exact.is_finite() or exact != exact.to_integral_value():
        raise ValueError(f"{shown} is not an integer")
    if kind == "i" and not -(2**63) <= exact < 2**63:
        raise ValueError(f"{shown} is too large for an integer")
    return int(exact) if -(2**63) <= exact < 2**63 else number


def quoted(text: str) -> str:
    return f"`{text}`" if len(text) <= 60 else f"`{text[:57]}...`"
