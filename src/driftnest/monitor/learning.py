"""What a profile learns at the end of each block, and what it must not learn."""

import numpy as np

from driftnest.kernels.arrays import Floats, Records
from driftnest.kernels.jit import inline, routine
from driftnest.monitor import bars, score
from driftnest.monitor.bars import YOUNG_BLOCKS
from driftnest.monitor.calendar import DAY
from driftnest.monitor.constants import (
    BLOCK_ROWS,
    CALENDAR_DAYS,
    FIRST_ROWS,
    GLANCE_ROWS,
    HALF_LIFE_ROWS,
    NEARLY,
    ONSET_ROWS,
    OUTLIER,
    REFERENCE_ROWS,
    SPANS,
    WARM_UP_BLOCKS,
    WEAR,
    YOUNG_ROWS,
)
from driftnest.monitor.lines import HOUR, LEVEL, N_ROW_LINES, PEERS, RECENT, RELATION, STATE, STEP, first_line
from driftnest.monitor.residuals import ROUNDING_ERROR
from driftnest.monitor.state import (
    ABSOLUTE_SUM,
    CENTER,
    DEVIATION,
    GAIN,
    N_SPANS,
    NONE,
    PEAK_SO_FAR,
    SUM,
    State,
)

_LONGEST = N_SPANS - 1


@inline
def block_rows(profile: Records) -> int:
    """Return the rows in a block.

    A pooled block has several rows of each key, so that a change in all keys at once gives one peak.
    """
    return min(max(BLOCK_ROWS, GLANCE_ROWS * profile.n_keys), 2 * REFERENCE_ROWS)


@routine
def renew(
    state: State,
    number: int,
    key: Records,
    lines: Records,
    resolutions: Floats,
    is_dated: bool,
    knows_hour: bool,
    is_spare: bool,
) -> None:
    """Set a profile's bars anew. ``key`` sent the block's last row.

    A young profile learns even from an incident, unless it ``is_spare``: other bars judge its key.
    """
    profile = state.profiles.table[number]
    profile_bars = state.profiles.bars[number]
    n_blocks = state.profiles.n_blocks[number]
    weeks = abs(key.time - profile.block_time) / DAY / CALENDAR_DAYS if is_dated else np.inf
    fade = np.exp2(-min(BLOCK_ROWS / HALF_LIFE_ROWS, weeks))
    surge_fade = np.exp2(-min(BLOCK_ROWS / (2 * YOUNG_ROWS), weeks))
    for cluster in state.clusters.table:
        cluster.n_surges *= surge_fade
    profile.block_time = key.time
    knows_relations = profile.n_related >= YOUNG_ROWS + BLOCK_ROWS
    is_waiting = key.case != NONE and state.cases.table[key.case].due != NONE
    n_varying = 0
    for line in range(len(lines)):
        kind = lines[line].kind
        n_rows = profile.n_early if kind == STATE else profile.n_in_block
        if n_rows < BLOCK_ROWS:
            n_varying += profile_bars[DEVIATION, 0, line] > 0
            continue
        if n_rows > BLOCK_ROWS:
            bars.rescale_block(profile_bars, line, n_rows)
        is_unknown = kind == PEERS and key.n_rows <= FIRST_ROWS
        is_unknown |= (kind == RELATION and not knows_relations) or (kind == HOUR and not knows_hour)
        is_held = _is_held(state, key, line, kind)
        if profile.n_rows <= YOUNG_ROWS:
            # A young bar stands on its highest peak, so even the rows of a waiting page would hide the fault.
            is_held = is_spare and n_blocks[line] > WARM_UP_BLOCKS and (is_held or is_waiting)
        if is_unknown or _has_only_first_rows(profile_bars, line, lines[line], len(state.resolutions)):
            for span in range(N_SPANS):
                bars.drop_block(profile_bars[:, span, line])
        elif is_held:
            for span in range(N_SPANS):
                bars.prolong_block(profile_bars[:, span, line])
        elif not n_blocks[line]:
            _center(profile_bars, line)
            n_blocks[line] = 1
        else:
            floor, power = _floor(resolutions, profile_bars, lines[line])
            is_judged = _is_judged(kind, n_blocks[line], weeks)
            if kind == PEERS:
                is_judged &= _follows_peers(profile_bars, line, lines[line], len(resolutions))
            _learn_line(profile_bars, line, lines[line], n_blocks[line], floor, power, fade, is_judged)
            n_blocks[line] += 1
            if kind == STATE and number != key.profile:
                _allow_for_wandering(profile_bars, line, lines[line], len(resolutions))
        is_idle = kind == PEERS and not profile_bars[GAIN, 0, line]
        n_varying += line >= N_ROW_LINES and profile_bars[DEVIATION, 0, line] > 0 and not is_idle
    profile.n_varying = max(n_varying, N_ROW_LINES)
    profile.n_in_block = 0
    if profile.n_early >= BLOCK_ROWS:
        profile.n_early = 0
    profile.n_blocks += 1
    score.learn(profile)


@inline
def _has_only_first_rows(profile_bars: Floats, line: int, about: Records, n_readings: int) -> bool:
    """Tell whether a line of changes has seen only keys' first rows, which have no row to compare with.

    In a large fleet, levels vary from key to key long before any key has a second row.
    """
    if about.kind != RECENT and about.kind != STEP:
        return False
    level = first_line(LEVEL, n_readings) + about.reading
    has_varied = profile_bars[DEVIATION, 0, line] > 0 or profile_bars[PEAK_SO_FAR, 0, line] > 0
    return profile_bars[DEVIATION, 0, level] > 0 and not has_varied


@inline
def _allow_for_wandering(profile_bars: Floats, line: int, about: Records, n_readings: int) -> None:
    """A reading that strays further than its steps explain, even in early rows, will stray further still."""
    step = profile_bars[CENTER, 0, first_line(STEP, n_readings) + about.reading] ** 2
    deviation = profile_bars[DEVIATION, 0, line]
    if deviation > step:
        for span in range(N_SPANS):
            profile_bars[GAIN, span, line] *= (step / deviation) ** 2


@inline
def _follows_peers(profile_bars: Floats, line: int, about: Records, n_readings: int) -> bool:
    """Tell whether its peers explain about half of a reading's variance, or more."""
    level = first_line(LEVEL, n_readings) + about.reading
    return 0 < profile_bars[DEVIATION, 0, line] < NEARLY * profile_bars[DEVIATION, 0, level]


@inline
def _is_held(state: State, key: Records, line: int, kind: int) -> bool:
    """A claimed line keeps its bars, so that its incident ends only when it is back.

    A reading's distance from its recent mean soon learns again, to show later faults at the new level.
    """
    if key.case == NONE:
        return False
    claim = state.cases.claims[key.case, line]
    return claim.is_held > 0 and (kind != RECENT or key.row < claim.start + ONSET_ROWS)


@inline
def _is_judged(kind: int, n_blocks: int, weeks_in_a_block: float) -> bool:
    """Relations, peers and hours begin when the score already trusts its lines, so they learn for longer.

    Where rows are few, half a week has to do for the hours.
    """
    if kind < RELATION or (kind == HOUR and n_blocks * weeks_in_a_block >= 0.5):
        return n_blocks >= WARM_UP_BLOCKS
    return n_blocks >= YOUNG_BLOCKS


@inline
def _center(profile_bars: Floats, line: int) -> None:
    """Take a line's centers from its first block, which teaches nothing else."""
    center = profile_bars[CENTER, 0, line] + profile_bars[SUM, 0, line] / BLOCK_ROWS
    for span in range(N_SPANS):
        profile_bars[CENTER, span, line] = center
        bars.drop_block(profile_bars[:, span, line])


@inline
def _floor(resolutions: Floats, profile_bars: Floats, line: Records) -> tuple[float, float]:
    """Return a line's least bar, and the power of the span that divides it.

    A change of the last digit is never rare. But a flag or a small count is, if it stays up for long.
    """
    if line.reading < 0:
        return line.floor, line.power
    level = abs(profile_bars[CENTER, 0, first_line(LEVEL, len(resolutions)) + line.reading])
    resolution = max(resolutions[line.reading], ROUNDING_ERROR * level)
    if line.kind == STEP:
        return np.sqrt(resolution), 0.25
    if level < OUTLIER * resolution:
        return resolution, 0.25
    return 2 * resolution, 0.0


@inline
def _learn_line(
    profile_bars: Floats,
    line: int,
    about: Records,
    n_blocks: int,
    floor: float,
    power: float,
    fade: float,
    is_judged: bool,
) -> None:
    """Set a line's bars from its block.

    A state's longest mean learns only near its center, or its bar would get used to slow wear.
    """
    keeps_reference = about.kind == STATE and n_blocks * BLOCK_ROWS > REFERENCE_ROWS
    stays_on_one_side = (
        abs(profile_bars[SUM, _LONGEST, line]) >= profile_bars[ABSOLUTE_SUM, _LONGEST, line] > 0
    )
    for span in range(N_SPANS):
        statistic = profile_bars[:, span, line]
        shows_wear = about.kind == STATE and span == _LONGEST
        if shows_wear and keeps_reference and stays_on_one_side:
            bars.prolong_block(statistic)
            continue
        if shows_wear and n_blocks == 2 * YOUNG_BLOCKS:
            bars.forget_peaks(statistic)  # They are from rows that came before their states had formed.
        least = floor / SPANS[span] ** power if power else floor
        bar = bars.learn_block(statistic, n_blocks, least, fade, not keeps_reference)
        if shows_wear:
            bar = max(WEAR * bar, profile_bars[DEVIATION, 0, line])
        statistic[GAIN] = about.weight / bar if is_judged else 0.0
