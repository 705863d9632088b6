"""Replace what varies in a log line: dates, numbers, ids, addresses and paths. A failure's code stays."""

import functools
import re

from driftnest.algorithms.topics.terms import UNSPACED

VARIABLE = "<*>"
GLUE = "\x1f"  # Starts a token that had no space before it. `str.split` leaves none in a line.
INDENT = "\t"
MAX_TOKENS = 200

_COLOR = re.compile(r"(?:\x1b|#000|\\x0b|\\u000b)\[[0;]*[a-zA-Z]")
_DAY = r"(?:(?:Mon|Tues?|Wed(?:nes)?|Thu(?:rs)?|Fri|Sat(?:ur)?|Sun)(?:day)?,? )"
_MONTH = (
    r"(?i:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sep(?:t|tember)?"
    r"|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)"
)
_ZONE = r"UTC|GMT|[CEMW]ES?T|[CEMP][DS]T|[BHIJKS]ST|A[CEKW][DS]T|NZ[DS]T|MSK|HKT|SGT"
_AFTER_A_TIME = re.compile(rf"(?<=0:00)((?:[.,]0+)?)(?: ?(?i:[AP]M)\b)?(?: (?:{_ZONE})\b)?")
# Each starts only at the edge of a word, and never backtracks far, so the time is linear.
_VARYING = re.compile(
    rf"(?<![\w.+/~@-])(?:{_DAY}?(?:0+ )?{_MONTH}\.? 0++(?![\w.])|{_DAY}(?=0)"
    r"|[a-z]++://[^\s\"'<>,;)\]]++"
    r"|[\w.+-]++@[\w.-]++"
    r"|[A-Z]:\\[^\s\"']*+"
    r"|[.~]{0,2}/[\w.+@%~-]++(?:/[\w.+@%~-]*+)*+(?::0+)?(?:\?[\w%]++=[^\s\"]*+)?"
    r"|(?=[\w.+/-]{0,200}?0)[\w+-]++(?:[./][\w+-]++|:0[\w+-]*+)*+)",
    re.ASCII,
)
_CLIENT = re.compile(r'(HTTP/0[.0]*" \S+ \S+) "[^"]*" "[^"]*"')  # An access log's referrer and agent.
_RUN = re.compile(r"<\*>(?:[ ,]*<\*>| (?:[kKMGT]i?)?B\b)+")  # The unit of a size varies with it.
_JOINT = re.compile(rf"(?<=[^ ])(?=[|{UNSPACED}]|[,;][^ ])|(?<=[|,;{UNSPACED}])(?=[^ ])")
_CODE = re.compile(
    rb'(?:HTTP/0[.0]*"? |\b(?:status|status_?code|http_?status|response_?code)["=: ]{1,4}'
    rb"|responded (?=000 in)|Completed (?=000 (?-i:[A-Z]))|^\[GIN\][^|]*\| )(?P<http>000)(?![\w.])"
    rb'|"level":(?P<level>00)\b'
    rb"|\bexit(?:ed)?[ _,]{1,2}(?:with )?(?:code|status)[=: ]{1,2}(?P<exit>0{1,3})(?![\w.])"
    rb"|^<(?P<priority>0{1,3})>",
    re.IGNORECASE,
)
_IS_FAILURE = {
    "http": lambda code: 400 <= code < 600,
    "level": lambda code: code >= 40,
    "exit": lambda code: code != 0,
    "priority": lambda code: code % 8 <= 4,
}
_ZEROED = bytes.maketrans(b"123456789", b"000000000")
# Digits that must stay pass through the masks as characters for private use.
_HIDDEN = {ord(str(digit)): 0xE000 + digit for digit in range(10)}
_SHOWN = {hidden: digit for digit, hidden in _HIDDEN.items()}
_BYTES = re.compile(r"\[(?:\d{1,3}, ?){7,}(\d{1,3}\]|\d{0,3}$)")


def masked(line: str) -> str:
    """Most lines differ from an earlier one only in their digits, so that form is looked up first."""
    data = line.encode(errors="replace")
    shape = data.translate(_ZEROED)
    result, codes = _masked(shape)
    for kind, start, stop in reversed(codes):
        if _IS_FAILURE[kind](int(data[start:stop])):
            shape = shape[:start] + data[start:stop].decode().translate(_HIDDEN).encode() + shape[stop:]
    return _masked(shape)[0] if len(shape) > len(data) else result


def from_bytes(text: str) -> str:
    """journald writes a message with color, or any other control character, as a list of its bytes."""
    if not _BYTES.fullmatch(text):
        return text
    values = list(map(int, re.findall(r"\d+", text)))
    if max(values) > 255:
        return text
    return bytes(values).decode(errors="replace") if min(values) >= 7 else text


def jointed(line: str) -> str:
    """Part tokens at bars, at bare commas, and between the characters of a script that has no spaces."""
    return _JOINT.sub(f" {GLUE}", line)


@functools.lru_cache(20_000)
def _masked(shape: bytes) -> tuple[str, list[tuple[str, int, int]]]:
    """Also return where the line has codes. Of a message with a trace, only the first line is read."""
    codes = [(str(each.lastgroup), *each.span(each.lastgroup or 0)) for each in _CODE.finditer(shape)]
    text = _COLOR.sub("", shape.decode()).lstrip("\r\n").partition("\n")[0]
    line = _AFTER_A_TIME.sub(r"\1", " ".join(text.split()[:MAX_TOKENS]))
    line = _CLIENT.sub(r'\1 "0" "0"', line).replace('": ', '":')
    if line.startswith(("W0000 ", "E0000 ", "F0000 ")):  # klog's level and date.
        line = f"{line[0]}{VARIABLE}{line[5:]}"
    line = _VARYING.sub(VARIABLE, line).replace(" () ", f" ({VARIABLE}) ")  # A variable may be empty.
    line = jointed(_RUN.sub(VARIABLE, re.sub("0+", VARIABLE, line) if "0" in line else line))
    indent = INDENT if line and text[0] in " \t" else ""
    return indent + line.translate(_SHOWN), codes
