"""From a text to its terms, in any script."""

import functools
import re
import unicodedata
from itertools import filterfalse

from driftnest.algorithms.topics.stop_words import STOP_WORDS

# These have no spaces between words, so each pair of characters is a term: Chinese, Japanese, Thai and more.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0002ffff"
# Python does not count vowel signs as parts of a word.
_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff"
_EMOJI = "\u2600-\u27bf\U0001f300-\U0001f3fa\U0001f400-\U0001faff"
_WORD = re.compile(rf"([{UNSPACED}]+)|((?:[^\W{UNSPACED}]|[{_MARKS}]){{2,40}}|[{_EMOJI}])")
_ASCII_WORD = re.compile(r"\w{2,40}", re.ASCII)
_ENDING = re.compile(r"(?<=[a-z]{3})(ing|ed|es|s|e)$")


def words_of(text: str) -> list[str]:
    if text.isascii():
        words = _ASCII_WORD.findall(text.lower())
    else:
        words = []
        for run, word in _WORD.findall(unicodedata.normalize("NFKC", text).casefold()):
            words += [run[start : start + 2] for start in range(max(len(run) - 1, 1))] if run else [word]
    return list(filterfalse(STOP_WORDS.__contains__, words)) or words


@functools.lru_cache(100_000)
def stem(word: str) -> str:
    return _ENDING.sub("", word)


def terms_of(text: str) -> dict[str, float]:
    """A term counts once, since in a short text a repeat says little."""
    return dict.fromkeys(map(stem, words_of(text)), 1.0)
