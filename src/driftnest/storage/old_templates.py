"""Log templates of formats 2 and 3, rewritten so that their lines keep their ids in format 4.

Format 2 had other masks, and did not mark where a template's header ends. Both formats kept the prefix
that a container runtime puts before each line. A template's first example shows how it reads now.
"""

from typing import Any

from driftnest.storage.format_4_masks import (
    VARIABLE,
    Tokens,
    header_length,
    is_telling,
    jointed,
    masked,
    masked_record,
    tokens_of,
)

_MESSAGE = "\x1e"  # The token between a header and its message.
_OPEN = "<**>"  # Ends a token that may go on in any way.
_SPAN = "<***>"  # Stands for one or more tokens.
_EXAMPLE_CHARACTERS = 500  # Longer examples were cut.


def upgrade_templates(engine: dict[str, Any]) -> None:
    """Rewrite the templates in an engine's saved state, if it has any."""
    if "templates" not in engine:
        return
    examples = {cluster: about["texts"][0] for cluster, about in engine["about"] if about["texts"]}
    templates = {cluster: tuple(tokens) for cluster, tokens in engine["templates"]}
    header_lengths: set[int] = set()  # Of the headers that end with `program[pid]:`.
    for cluster, tokens in templates.items():
        if _MESSAGE not in tokens:
            header, message = _from_format_2(tokens, examples.get(cluster), header_lengths)
            templates[cluster] = (*header, _MESSAGE, *message)
            if header and header[-1].endswith(f"[{VARIABLE}]:"):
                header_lengths.add(len(header))
    for cluster in templates.keys() & examples.keys():
        tokens = tuple(token for token in templates[cluster] if token != _MESSAGE)
        length = _prefix_length(tokens, examples[cluster])
        if length:
            header, message = _split(tokens[length:], header_lengths)
            templates[cluster] = (*header, _MESSAGE, *message)
    engine["templates"] = [[cluster, list(tokens)] for cluster, tokens in templates.items()]


def _from_format_2(tokens: Tokens, example: str | None, header_lengths: set[int]) -> tuple[Tokens, Tokens]:
    """Return a header and a message. An example replaces a template that it no longer fits."""
    header, message = _split(tokens_of(jointed(" ".join(tokens))), header_lengths)
    if example is not None and len(example) < _EXAMPLE_CHARACTERS:
        example_header, example_message = _split(tokens_of(masked(example)), header_lengths)
        if not _fits(message, example_message):
            return example_header, example_message
    return header, message


def _prefix_length(tokens: Tokens, example: str) -> int:
    """Return how many of a template's first tokens are a container's prefix."""
    whole = tokens_of(masked(example))
    bare = tokens_of(masked_record(example))
    length = len(whole) - len(bare)
    if not 0 < length < len(tokens) or not bare[0]:
        return 0
    start = tokens[: length + 1]
    has_prefix = all(map(_covers, start, whole)) and not all(map(_covers, start, bare))
    return length if has_prefix else 0


def _split(tokens: Tokens, header_lengths: set[int]) -> tuple[Tokens, Tokens]:
    length = header_length(tokens, header_lengths)
    return tokens[:length], tokens[length:]


def _covers(pattern: str, token: str) -> bool:
    if pattern == token:
        return True
    return pattern.endswith(_OPEN) and token.startswith(pattern.removesuffix(_OPEN)) and not is_telling(token)


def _fits(pattern: Tokens, tokens: Tokens) -> bool:
    if _SPAN not in pattern:
        return len(pattern) == len(tokens) and all(map(_covers, pattern, tokens))
    start = pattern.index(_SPAN)
    stop = len(tokens) - (len(pattern) - start - 1)
    return (
        stop > start
        and all(map(_covers, pattern[:start] + pattern[start + 1 :], tokens[:start] + tokens[stop:]))
        and not any(map(is_telling, tokens[start:stop]))
    )
