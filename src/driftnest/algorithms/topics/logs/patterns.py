"""Compare and join the tokens of messages."""

import math
from os.path import commonprefix

from driftnest.algorithms.topics.logs.lines import Tokens, is_telling, is_word
from driftnest.algorithms.topics.logs.masks import GLUE, VARIABLE

# People see these two as any other variable.
OPEN = "<**>"  # Ends a token that may go on in any way.
SPAN = "<***>"  # Stands for one or more tokens.
MESSAGE = "\x1e"  # The token between a template's header and its message.


def shown(template: Tokens) -> str:
    text = " ".join(token for token in template if token != MESSAGE)
    return text.replace(SPAN, VARIABLE).replace(OPEN, VARIABLE).replace(f" {GLUE}", "")


def parts(template: Tokens) -> tuple[Tokens, Tokens]:
    position = template.index(MESSAGE)
    return template[:position], template[position + 1 :]


def covers(expected: str, token: str) -> bool:
    return expected == token or (
        expected.endswith(OPEN) and token.startswith(expected[: -len(OPEN)]) and not is_telling(token)
    )


def fits(pattern: Tokens, tokens: Tokens) -> bool:
    if SPAN not in pattern:
        return len(pattern) == len(tokens) and all(map(covers, pattern, tokens))
    start = pattern.index(SPAN)
    stop = len(tokens) - (len(pattern) - start - 1)
    return (
        stop > start
        and all(map(covers, pattern[:start] + pattern[start + 1 :], tokens[:start] + tokens[stop:]))
        and not any(map(is_telling, tokens[start:stop]))
    )


def differences(pattern: Tokens, tokens: Tokens, most: int) -> tuple[int, ...] | None:
    """Return the positions where equally many tokens do not fit, or None if those cannot be variables."""
    positions = []
    for position, (expected, token) in enumerate(zip(pattern, tokens, strict=True)):
        if expected != token and not covers(expected, token):
            positions.append(position)
            if len(positions) > most or is_telling(expected) or is_telling(token):
                return None
    return tuple(positions)


def shared_ends(pattern: Tokens, tokens: Tokens) -> tuple[int, int] | None:
    """Return how many tokens agree at each end, if most words do and no failure lies between."""
    start = len(commonprefix([pattern[:-1], tokens[:-1]]))  # noqa: RUF071
    end = len(commonprefix([pattern[:start:-1], tokens[:start:-1]]))  # noqa: RUF071
    words = [sum(map(is_word, each)) for each in (tokens[:start], tokens[len(tokens) - end :])]
    between = pattern[start : len(pattern) - end] + tokens[start : len(tokens) - end]
    is_variable = min(words) and sum(words) >= max(3, len(between) / 2) and not any(map(is_telling, between))
    return (start, end) if is_variable else None


def fewest_shared(length: int, other_length: int) -> int:
    """Return how many tokens `shared_ends` needs at the least, of messages with these lengths."""
    return max(3, math.ceil((length + other_length) / 4))


def name_in(*tokens: str) -> str:
    """Return the `name=` that all of them start with."""
    start = commonprefix(tokens)  # noqa: RUF071
    return start[: max(start.rfind("="), start.rfind('":') + 1 or -1) + 1]


def general(lines: list[Tokens]) -> Tokens:
    return tuple(_general_token(tokens) for tokens in zip(*lines, strict=True))


def _general_token(tokens: Tokens) -> str:
    if len(set(tokens)) == 1:
        return tokens[0]
    start = name_in(*tokens)
    if not start and all(GLUE in token for token in tokens):
        start = GLUE
    return start + OPEN
