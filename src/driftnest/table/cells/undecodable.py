"""Text that holds bytes which its encoding could not read."""

import re

UNDECODABLE = "it holds bytes that are not text. Name its encoding with --encoding, such as cp1252 or utf-16"
_SURROGATE = re.compile("[\udc00\udc80-\udcff]")


def is_undecodable(text: str) -> bool:
    """The decoder turns each byte that it cannot read into a lone surrogate."""
    return not text.isascii() and _SURROGATE.search(text) is not None
