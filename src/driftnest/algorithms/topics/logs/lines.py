"""The parts of a masked line: its level, its header, and whether it continues the record before it."""

import functools
import re
from collections.abc import Collection
from enum import IntEnum
from typing import NamedTuple

from driftnest.algorithms.topics.logs.masks import GLUE, INDENT, VARIABLE

Tokens = tuple[str, ...]


class Level(IntEnum):
    NONE = 0
    INFO = 1
    WARN = 2
    ERROR = 3
    FATAL = 4


_LEVELS = {
    word: level
    for level, words in (
        (Level.INFO, "TRACE TRCE DEBUG DBUG DBG FINE FINER FINEST VERBOSE INFO INF INFORMATION NOTICE LOG"),
        (Level.WARN, "WARN WRN WARNING"),
        (Level.ERROR, "ERROR ERR SEVERE FAIL"),
        (Level.FATAL, "FATAL FTL CRIT CRITICAL PANIC ALERT EMERG EMERGENCY"),
    )
    for word in words.split()
}
# These are levels only right after the time.
_SHORT = dict.fromkeys(["V", "D", "I", "debug", "info"], Level.INFO) | {"W": Level.WARN, "warn": Level.WARN}
_SHORT |= {"E": Level.ERROR, "error": Level.ERROR, "F": Level.FATAL, "fatal": Level.FATAL}
_PRIORITIES = (Level.FATAL,) * 3 + (Level.ERROR, Level.WARN) + (Level.INFO,) * 3
# In lower case, a level is marked as one: level=error, [error], [core:error] or error:.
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
# A level comes within so many tokens, and after so many words.
_EARLY = 16
_MOST_HEADER_WORDS = 2


class Bond(IntEnum):
    """How plainly a line continues a record. Each record takes the lines up to some bond."""

    NONE = 0
    FRAME = 1
    INDENTED = 2
    TRACE = 3  # The start of one, which a healthy record must not hide.
    UNDATED = 4
    RECORD = 5


class Bonds(NamedTuple):
    bond: Bond  # To the record before it.
    takes: Bond  # The loosest bond by which a later line continues it.


@functools.lru_cache(20_000)
def bonds_of(line: str) -> Bonds:
    """Outside frames, only a dated warning or error takes a line, so a lone crash keeps its own id."""
    if not line or _HEADER_ALONE.match(line):
        return Bonds(Bond.RECORD, Bond.NONE)
    if line == INDENT:  # It was blank, behind a prefix.
        return Bonds(Bond.FRAME, Bond.NONE)
    tokens = tokens_of(line)
    text = line.removeprefix(INDENT)
    is_dated = bool(_DATED.match(text))
    level = level_of(tokens)
    if _TRACE.match(text) or _CRASH.match(text):
        return Bonds(Bond.RECORD if _CRASH.match(text) else Bond.TRACE, Bond.TRACE)
    if _FRAME.match(text):
        return Bonds(Bond.FRAME, Bond.FRAME)
    if level and (is_dated or level_in(tokens[0])):  # Some programs pad these on the left.
        bond = Bond.RECORD
    elif line != text:
        return Bonds(Bond.INDENTED, Bond.FRAME)
    else:
        bond = Bond.RECORD if is_dated or level else Bond.UNDATED
    if level >= Level.WARN or (not level and any(map(is_telling, tokens))):
        return Bonds(bond, Bond.UNDATED if is_dated and level else Bond.TRACE)
    return Bonds(bond, Bond.INDENTED if bond == Bond.RECORD else Bond.FRAME)


@functools.lru_cache(20_000)
def is_part_of_trace(line: str) -> bool:
    return bonds_of(line).bond <= Bond.TRACE or _CRASH.match(line) is not None


def tokens_of(line: str) -> Tokens:
    return tuple(line.removeprefix(INDENT).split(" "))


@functools.lru_cache(20_000)
def level_in(token: str) -> Level:
    priority = re.match(r"<(\d+)>", token)
    if priority:
        return _PRIORITIES[int(priority[1]) % 8]
    number = re.search(r'"level":([456])0', token)
    if number:  # pino
        return Level(int(number[1]) - 2)
    if token[1:] == VARIABLE:  # klog
        return _SHORT.get(token[0], Level.NONE)
    match = _LEVEL.fullmatch(token)
    return _LEVELS.get(match[match.lastindex or 0].upper(), Level.NONE) if match else Level.NONE


def level_of(tokens: Tokens) -> Level:
    """A server's error is an error at any level, and so is an exception that begins a record."""
    position = _level_position(tokens)
    line = " ".join(tokens).lstrip()
    level = Level.NONE if position < 0 else level_in(tokens[position]) or _SHORT[tokens[position]]
    if _TRACE.match(line) or _CRASH.search(line) or re.search(r"\b5\d\d\b", line):
        return max(level, Level.ERROR)
    return level or (Level.WARN if re.search(r"\d", line) else Level.NONE)


@functools.lru_cache(20_000)
def is_telling(token: str) -> bool:
    """A level, a failure's code or a word for failure is never the value of a variable."""
    return bool(level_in(token) or _FAILURE.search(token))


@functools.lru_cache(20_000)
def is_word(token: str) -> bool:
    return bool(_WORD.search(token))


def header_length(tokens: Tokens, learned: Collection[int]) -> int:
    """A header ends with a `program[pid]:`, or with a level and the brackets after it.

    ``learned`` has the lengths of this log's headers of the first kind, which also fit a `program:`.
    """
    level = _level_position(tokens)
    ends = [level + 1] if level >= 0 else []
    ends += [
        position + 1 for position, token in enumerate(tokens[:_EARLY]) if token.endswith(f"[{VARIABLE}]:")
    ]
    ends += [end for end in learned if end < len(tokens) and tokens[end - 1].endswith(":")]
    end = min(ends, default=0)
    before = tokens[: max(end - 1, 0)]
    is_dated = not before or VARIABLE in "".join(before[:2])
    if not (end and is_dated and sum(map(is_word, before)) <= _MOST_HEADER_WORDS):
        return 0
    while end == level + 1 < len(tokens) and re.fullmatch(rf"{GLUE}?(?:\[\S*\]|[-|])", tokens[end]):
        end = end + 1
        level = level + 1
    return end if any(map(is_word, tokens[end:])) else 0


def marks_in(header: Tokens) -> Tokens:
    """Return what lines of one template share in their headers: the level and the program."""
    return tuple(token for token in header if is_telling(token) or token in _SHORT or token.endswith(":"))


def _level_position(tokens: Tokens) -> int:
    """Return the level's position, or -1. Past the header, a level needs a key, as in `level=error`."""
    n_words = 0
    for position, token in enumerate(tokens[:_EARLY]):
        may_be_level = n_words <= _MOST_HEADER_WORDS + 1 or re.search(r'[=:]"?\w', token)
        if (may_be_level and level_in(token)) or (token in _SHORT and position and not n_words):
            return position
        n_words += is_word(token)
    return -1
