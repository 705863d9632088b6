"""How format 4 reads a log line, for the upgrade in `old_templates.py`.

This is a frozen copy of part of `algorithms/topics/logs`. An upgrade must always give the same result,
so do not change it when those masks change.
"""

import re
from collections.abc import Collection

Tokens = tuple[str, ...]

UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0002ffff"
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
_HIDDEN = {ord(str(digit)): 0xE000 + digit for digit in range(10)}
_SHOWN = {hidden: digit for digit, hidden in _HIDDEN.items()}

_PREFIX_COLOR = re.compile(r"\x1b\[[\d;]*m")
_SECOND = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d"
_OFFSET = r"(?:Z|[+-]\d\d:\d\d)"
_PREFIX = re.compile(
    rf"(?P<cri>{_SECOND}(?:\.\d+)?{_OFFSET} std(?:out|err) [FP](?: |$))"
    r"|(?:(?P<service>\w[\w.-]*[-_]\d+|[a-z][\w.-]* ) +\|(?: |$)|\[pod/\S+\](?: |$))?"  # Compose, kubectl.
    rf"(?:{_SECOND}\.\d{{9}}{_OFFSET}(?: |$))?"  # Their --timestamps, and Docker's.
)
_MAY_HAVE_ONE = re.compile(r"[^ ]++ ++(?:\||std)|.{19}\.\d{9}|\[pod/")

_LEVELS = re.compile(
    "TRACE|TRCE|DEBUG|DBUG|DBG|FINE|FINER|FINEST|VERBOSE|INFO|INF|INFORMATION|NOTICE|LOG|WARN|WRN|WARNING"
    "|ERROR|ERR|SEVERE|FAIL|FATAL|FTL|CRIT|CRITICAL|PANIC|ALERT|EMERG|EMERGENCY"
)
_SHORT = {"V", "D", "I", "W", "E", "F", "debug", "info", "warn", "error", "fatal"}
_LEVEL = re.compile(
    r"\W*(?:([A-Z]+)(?:\W*|:\S*)|(?i:(?:log[._]?)?(?:level|lvl|severity)(?:name)?\W+([a-z]+))\W*)"
    r"|\x1f?(?:[\[<](?:\w+:)?([A-Za-z]+)[\]>]:?|([A-Za-z]+):)"
)
_FAILURE = re.compile(
    r"(?:(?<![a-zA-Z])|(?=[A-Z]))(?i:fail(?:s|ed|ure|ing)?|errors?|exception|denied|refused|rejected|timeout"
    r"|timed|aborted|crashed|killed|unhealthy|unreachable|unavailable|corrupt(?:ed)?)\W*$|\d"
)
_FRAME = re.compile(
    r"Caused by:|During handling of|The above exception"
    r"|at \S+ ?\(.*\)|File \"|\.\.\. <\*> (?:more|common)"
    r"|goroutine <\*> \[|created by \S+\.|[\w<*>/]+\.\S+\(.*\)$"
)
_TRACE = re.compile(r"Traceback \(most recent|(?:[\w$]+\.)*\w*(?:Error|Exception|Throwable)(?::|$)")
_CRASH = re.compile(r"Exception in thread |Unhandled exception|panic: ")
_DATED = re.compile(r'(?:[\[(WEF]|<[^ >]*>+)?<\*>|.*\] "[A-Z]+ ')  # Or a request in an access log.
_HEADER_ALONE = re.compile(r"[a-z]{4}: \S+\[<\*>\]$")  # .NET puts the message on the next line.
_WORD = re.compile(r"[^\W\d]")
_EARLY = 16
_MOST_HEADER_WORDS = 2


def masked(line: str) -> str:
    data = line.encode(errors="replace")
    shape = data.translate(_ZEROED)
    result, codes = _masked(shape)
    for kind, start, stop in reversed(codes):
        if _IS_FAILURE[kind](int(data[start:stop])):
            shape = shape[:start] + data[start:stop].decode().translate(_HIDDEN).encode() + shape[stop:]
    return _masked(shape)[0] if len(shape) > len(data) else result


def jointed(line: str) -> str:
    """Part tokens at bars, at bare commas, and between the characters of a script that has no spaces."""
    return _JOINT.sub(f" {GLUE}", line)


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


def masked_record(text: str) -> str:
    """Mask a line without its prefix. Outside traces, only a CRI prefix is removed."""
    plain = _PREFIX_COLOR.sub("", text) if text.startswith("\x1b") else text
    prefix = _PREFIX.match(plain) if _MAY_HAVE_ONE.match(plain) else None
    if prefix is None or not prefix[0] or _is_level((prefix["service"] or "").strip().upper()):
        return masked(text)
    line = masked(plain[prefix.end() :]) or INDENT
    return line if prefix["cri"] or _is_part_of_trace(line) else masked(text)


def tokens_of(line: str) -> Tokens:
    return tuple(line.removeprefix(INDENT).split(" "))


def is_telling(token: str) -> bool:
    return _is_level(token) or bool(_FAILURE.search(token))


def header_length(tokens: Tokens, learned: Collection[int]) -> int:
    level = _level_position(tokens)
    ends = [index + 1 for index, token in enumerate(tokens[:_EARLY]) if token.endswith(f"[{VARIABLE}]:")]
    ends += [end for end in learned if end < len(tokens) and tokens[end - 1].endswith(":")]
    if level >= 0:
        ends.append(level + 1)
    end = min(ends, default=0)
    before = tokens[: max(end - 1, 0)]
    is_dated = not before or VARIABLE in "".join(before[:2])
    if not (end and is_dated and len(list(filter(_WORD.search, before))) <= _MOST_HEADER_WORDS):
        return 0
    while end == level + 1 < len(tokens) and re.fullmatch(rf"{GLUE}?(?:\[\S*\]|[-|])", tokens[end]):
        end = end + 1
        level = level + 1
    return end if any(map(_WORD.search, tokens[end:])) else 0


def _is_level(token: str) -> bool:
    if re.match(r"<\d+>", token) or re.search(r'"level":[456]0', token):
        return True
    if token[1:] == VARIABLE:
        return token[0] in _SHORT
    match = _LEVEL.fullmatch(token)
    return bool(match and _LEVELS.fullmatch(match[match.lastindex or 0].upper()))


def _level_position(tokens: Tokens) -> int:
    n_words = 0
    for index, token in enumerate(tokens[:_EARLY]):
        may_be_level = n_words <= _MOST_HEADER_WORDS + 1 or re.search(r'[=:]"?\w', token)
        if (may_be_level and _is_level(token)) or (token in _SHORT and index and not n_words):
            return index
        n_words += bool(_WORD.search(token))
    return -1


def _is_part_of_trace(line: str) -> bool:
    text = line.removeprefix(INDENT)
    if _HEADER_ALONE.match(line):
        return False
    if _CRASH.match(text):
        return line == text
    if not text or _TRACE.match(text) or _FRAME.match(text):
        return True
    tokens = tokens_of(line)
    has_level = _level_position(tokens) >= 0 or _CRASH.search(text) or re.search(r"\d", text)
    begins_record = has_level and (_DATED.match(text) or _is_level(tokens[0]))
    return line != text and not begins_record
