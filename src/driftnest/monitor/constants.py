"""The constants that decide whether to page. Counts are in rows of one key.

The weights of the residuals are in `lines.py`.
"""

# Residuals.
RECENT_ROWS = 8.0  # The span of a reading's recent mean.
YOUNG_ROWS = 512  # Until then, a stream's bars are provisional, and a key borrows its fleet's.
REFERENCE_ROWS = 4 * YOUNG_ROWS  # A state's first rows, which are taken as healthy.
FIRST_ROWS = 30  # A key's first rows, which are its own reference in a fleet.
RIDGE = 0.001  # Added to the diagonal of the correlations.
CALENDAR_DAYS = 7  # The earlier days that give the usual level at a time of day.
LEAST_DAYS = 3  # The days before a time of day has a usual level.
OUTLIER = 10.0  # A value is learned as no more than this many times what is usual.
RARE_SHARE = 0.05  # A cluster with less of the usual rows is no usual state.
SHARE_ROWS = 64  # The least half-life of those usual rows, however many keys there are.

# Bars.
SPANS = (1.0, 4.0, 20.0, 128.0)
DRIFT_SPAN = 2  # Among those, the one that shows a young key's wear.
BLOCK_ROWS = 32  # Each block gives one peak. It is also how many of its latest labels a key keeps.
N_PEAKS = 4  # A bar stands on the lowest of these, so what has happened this often is no news.
HALF_LIFE_ROWS = 5000.0  # A peak halves in this many rows, or in `CALENDAR_DAYS` if that is longer.
DEVIATIONS = 3.0  # A bar adds this many mean absolute deviations to its peak,
TAIL = 0.05  # and this part of its highest peak.
WEAR = 4.0  # The bar of a state's longest mean is raised by this factor, since it adapts least.
WARM_UP_BLOCKS = 3  # A bar with n blocks is raised by a factor of 1 + this / n, and judges nothing before.

# The score.
BREADTH = 0.6  # The weight of the root mean square of all shares, beside the largest.
DRIFTING = 0.4  # From this share on, a young key's drifts add up.
LEAST_SCALE = 0.7  # Scores are divided by their usual peak, but by no less than this.
LIMIT = 1.94  # At a sensitivity of 1.

# Incidents.
WAIT_ROWS = 24  # How long a page may wait to tell a spike from a shift, and for its rows to get a cluster.
VISIT_ROWS = 3  # So many of the latest labels make a visit to a cluster.
GLANCE_ROWS = 2 * VISIT_ROWS  # How long a page waits that is not about a level.
GLARING = 8.0  # A page with this score waits only for a known cluster.
NEARLY = 0.7  # A line counts as moved with this part of the largest share, or of the limit.
CALM_ROWS = BLOCK_ROWS  # A statistic is back after this many rows within half the limit.
ONSET_ROWS = 150  # For this long, other signs in an incident's readings are part of it.
LONGEST_PAUSE = 4 * BLOCK_ROWS  # The most that one page delays the next.
WORSE = 3.0  # A residual or a score that grows by this factor is news again.
CLEARLY_WORSE = 1.5  # Keys that join an outage with this many times its page's score page again.
ABSENCE = 4.0  # A steady cluster is missing after this many times its longest gap.
MANY_KEYS = 3  # Further keys join a page about so many, without a page of their own.

# Limits on size.
MOST_READINGS = 1000
MOST_RELATED_READINGS = 128
MOST_PROFILE_BYTES = 2**26  # Further keys of a fleet are judged by the pooled profile.
