"""What a container runtime puts before every line, even before the frames of a trace."""

import re

from driftnest.algorithms.topics.logs.lines import is_part_of_trace, level_in
from driftnest.algorithms.topics.logs.masks import INDENT, masked

_COLOR = re.compile(r"\x1b\[[\d;]*m")
_SECOND = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d"
_ZONE = r"(?:Z|[+-]\d\d:\d\d)"
_PREFIX = re.compile(
    rf"(?P<cri>{_SECOND}(?:\.\d+)?{_ZONE} std(?:out|err) [FP](?: |$))"
    r"|(?:(?P<service>\w[\w.-]*[-_]\d+|[a-z][\w.-]* ) +\|(?: |$)|\[pod/\S+\](?: |$))?"  # Compose, kubectl.
    rf"(?:{_SECOND}\.\d{{9}}{_ZONE}(?: |$))?"  # Their --timestamps, and Docker's.
)
# Most lines have no prefix, which this shows at less cost.
_MAY_HAVE_ONE = re.compile(r"[^ ]++ ++(?:\||std)|.{19}\.\d{9}|\[pod/")


def masked_record(text: str) -> str:
    """Mask a line without its prefix. Outside traces, only a CRI prefix is removed."""
    plain = _COLOR.sub("", text) if text.startswith("\x1b") else text
    prefix = _PREFIX.match(plain) if _MAY_HAVE_ONE.match(plain) else None
    if prefix is None or not prefix[0] or level_in((prefix["service"] or "").strip().upper()):
        return masked(text)
    line = masked(plain[prefix.end() :]) or INDENT
    return line if prefix["cri"] or is_part_of_trace(line) else masked(text)
