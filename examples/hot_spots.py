"""Follow crowds in GPS positions, by the clock.

python examples/hot_spots.py
"""

from datetime import UTC, datetime, timedelta

import numpy as np

from driftnest import AutoStream

# Latitude, longitude, and the hours between which people gather there.
PLACES = {
    "station": (52.5251, 13.3694, 6, 22),
    "market": (52.5020, 13.4316, 9, 14),
    "stadium": (52.5147, 13.2395, 17, 20),
    "market at night": (52.5020, 13.4316, 20, 22),
}
MIDNIGHT = np.datetime64("2025-06-01")
random = np.random.default_rng(0)


def positions_in(minute):
    crowds = [
        random.normal(place, 0.001, (40, 2))
        for *place, start, end in PLACES.values()
        if start <= minute / 60 < end
    ]
    passers_by = random.uniform([52.45, 13.2], [52.58, 13.5], (3, 2))
    return random.permutation(np.vstack([*crowds, passers_by]))


# A few people who stand together are no crowd.
model = AutoStream(metric="haversine", half_life=timedelta(minutes=20), window_size=300, min_cluster_size=20)
names = {}
for minute in range(6 * 60, 26 * 60):
    now = MIDNIGHT + np.timedelta64(minute, "m")
    if minute < 22 * 60:
        model.partial_fit(positions_in(minute), timestamps=now)
    else:
        model.advance(now)  # The feed has fallen silent.
    for event in model.events_:
        if event.profile:
            gaps = {name: np.hypot(*(event.profile.center - place[:2])) for name, place in PLACES.items()}
            names[event.cluster] = min(gaps, key=gaps.get)
        when = datetime.fromtimestamp(event.time, UTC)
        print(f"{when:%H:%M} {event.kind} near the {names.get(event.cluster, 'town')}")
