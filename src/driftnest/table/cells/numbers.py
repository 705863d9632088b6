"""Numbers as people write them."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftnest.kernels.arrays import Floats

MISSING_WORDS = ("", "?", "-", "na", "n/a", "#n/a", "nan", "null", "none")

PLAIN_NUMBER = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?"
_GROUPED = r"[+-]?[1-9][0-9]{0,2}([%s \x{a0}\x{202f}'][0-9]{3})+(%s[0-9]*)?"
_ANY_NUMBER = re.compile(
    r"[+\-\u2212]?((\d{1,3}([.,' \xa0\u202f]\d{3})+|\d+)([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?|[+-]?inf(inity)?",
    re.ASCII | re.IGNORECASE,
)
_VECTOR = re.compile(r"\[\s*[-+.\d][-+.,\d\seE]*\]")
_COMMA_DECIMAL = re.compile(
    r"[+-]?(\d*,(\d{1,2}|\d{4,})|(0|\d{4,}),\d+|[\d.]+\.\d{3},\d+|\d*,\d+[eE][+-]?\d+)"
)
_POINT_DECIMAL = re.compile(r"[+-]?(\d*\.(\d{1,2}|\d{4,})|(0|\d{4,})\.\d+|[\d,]+,\d{3}\.\d+|\d+(,\d{3}){2,})")


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING_WORDS


def is_number(cell: str) -> bool:
    """Tell whether a cell is a number under either decimal mark."""
    return _ANY_NUMBER.fullmatch(cell.strip()) is not None


def is_vector(cell: str) -> bool:
    return _VECTOR.fullmatch(cell.strip()) is not None


def find_decimal_mark(cells: list[str]) -> str | None:
    """Return the mark that most cells prove, or None. A cell such as 1,234 proves nothing."""
    commas = sum(1 for cell in cells if _COMMA_DECIMAL.fullmatch(cell.strip()))
    points = sum(1 for cell in cells if _POINT_DECIMAL.fullmatch(cell.strip()))
    return None if commas == points else "," if commas > points else "."


def parse_numbers(text: pa.ChunkedArray, decimal: str | None) -> tuple[Floats, pa.ChunkedArray]:
    """Return the values, with NaN where there is none, and the text in its plain form."""
    if decimal != ",":
        try:
            return to_floats(text), text
        except pa.ArrowInvalid:
            pass
    plain = pc.replace_substring(pc.utf8_trim_whitespace(text), "\u2212", "-")
    if decimal:
        grouping = "." if decimal == "," else ","
        is_grouped = pc.match_substring_regex(plain, f"^{_GROUPED % (grouping, re.escape(decimal))}$")
        if pc.any(is_grouped).as_py():
            ungrouped = pc.replace_substring_regex(plain, f"[{grouping} \\x{{a0}}\\x{{202f}}']", "")
            plain = pc.if_else(is_grouped, ungrouped, plain)
        plain = pc.replace_substring(plain, decimal, ".")
    is_valid = pc.match_substring_regex(plain, f"^({PLAIN_NUMBER}|[+-]?(?i:inf|infinity))$")
    return to_floats(pc.if_else(is_valid, plain, None)), pc.if_else(is_valid, plain, text)


def to_floats(column: pa.ChunkedArray) -> Floats:
    """Convert numbers, booleans or plain numerals. A null becomes NaN."""
    return np.asarray(pc.cast(column, pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def is_text(column: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))
