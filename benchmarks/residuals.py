"""What each residual of the monitor is worth: the pages without it, as means of three seeds."""

from unittest import mock

from benchmarks import pages
from benchmarks.data import print_table
from driftnest.monitor import lines

LEFT_OUT = {
    "none": (),
    "level": (lines.LEVEL,),
    "state": (lines.STATE,),
    "recent": (lines.RECENT,),
    "step": (lines.STEP,),
    "relation": (lines.RELATION,),
    "hour": (lines.HOUR,),
    "share": (lines.SHARE,),
    "pace": (lines.PACE, lines.GAP, lines.PRESENCE),
}


def without(kinds, folder):
    with mock.patch.dict(lines.WEIGHTS, dict.fromkeys(kinds, 1e-9)):
        lines.lines_for.cache_clear()
        scores = pages.overall(pages.measure(folder))
    lines.lines_for.cache_clear()
    return f"{scores.f1:.3f}", f"{scores.n_caught:.0f}", f"{scores.n_false:.0f}"


def main(folder):
    rows = ((name, *without(kinds, folder.parent / "wide/pages")) for name, kinds in LEFT_OUT.items())
    print_table(("left out", "F1", "caught", "false pages"), rows)
