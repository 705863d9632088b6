"""Compare and join the tokens of messages."""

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
    place = template.index(MESSAGE)
    return template[:place], template[place + 1 :]


def covers(own: str, token: str) -> bool:
    return own == token or (
        own.endswith(OPEN) and token.startswith(own[: -len(OPEN)]) and not is_telling(token)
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
    """Return the places at which tokens of the same length do not fit, or None if those are no variables."""
    places = []
    for place, (own, token) in enumerate(zip(pattern, tokens, strict=True)):
        if own != token and not covers(own, token):
            places.append(place)
            if len(places) > most or is_telling(own) or is_telling(token):
                return None
    return tuple(places)


def shared_ends(pattern: Tokens, tokens: Tokens) -> tuple[int, int] | None:
    """Return how many tokens agree at each end, if most words do and no failure lies between."""
    start = len(commonprefix([pattern[:-1], tokens[:-1]]))  # noqa: RUF071
    end = len(commonprefix([pattern[:start:-1], tokens[:start:-1]]))  # noqa: RUF071
    words = [sum(map(is_word, each)) for each in (tokens[:start], tokens[len(tokens) - end :])]
    between = pattern[start : len(pattern) - end] + tokens[start : len(tokens) - end]
    is_variable = min(words) and sum(words) >= max(3, len(between) / 2) and not any(map(is_telling, between))
    return (start, end) if is_variable else None


def name_in(*tokens: str) -> str:
    """Return the `name=` that all of them start with."""
    start = commonprefix(tokens)  # noqa: RUF071
    return start[: max(start.rfind("="), start.rfind('":') + 1 or -1) + 1]


def general(lines: list[Tokens]) -> Tokens:
    return tuple(
        each[0] if len(set(each)) == 1 else (name_in(*each) or GLUE * all(GLUE in one for one in each)) + OPEN
        for each in zip(*lines, strict=True)
    )
