"""Replace what varies in a log line: dates, numbers, ids, addresses and paths."""

import functools
import re

VARIABLE = "<*>"
MAX_TOKENS = 200
_DATE = (
    r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? )?(?:0+ )?(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec) +0+"
)
# Each starts only at the edge of a word, and never backtracks far, so the time is linear.
_VARYING = re.compile(
    rf"(?<![\w.+/~@-])(?:{_DATE}"
    r"|[a-z]++://[^\s\"'<>,;)\]]++"
    r"|[\w.+-]++@[\w.-]++"
    r"|[A-Z]:\\[^\s\"']*+"
    r"|[.~]{0,2}/[\w.+@%~-]++(?:/[\w.+@%~-]*+)*+(?::0+)?"
    r"|(?=[\w.+/-]{0,200}?0)[\w+-]++(?:[./][\w+-]++|:0[\w+-]*+)*+)"
)
_RUN = re.compile(r"<\*>(?:[ ,]+<\*>)+")
_ZEROED = bytes.maketrans(b"123456789", b"000000000")


def masked(line: str) -> str:
    """Most lines differ from an earlier one only in their digits, so that form is looked up first."""
    return _masked(line.encode(errors="replace").translate(_ZEROED))


@functools.lru_cache(20_000)
def _masked(shape: bytes) -> str:
    line = _VARYING.sub(VARIABLE, " ".join(shape.decode().split()[:MAX_TOKENS]))
    line = line.replace(" () ", f" ({VARIABLE}) ")  # A variable may be empty.
    return _RUN.sub(VARIABLE, re.sub("0+", VARIABLE, line) if "0" in line else line)
