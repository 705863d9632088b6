"""ACSC on one window, slowly and with no shortcuts. A micro-cluster is the list of its points."""

from collections import deque
from math import dist, sqrt
from statistics import fmean


def center(points):
    return [fmean(axis) for axis in zip(*points, strict=True)]


def radius(points):
    middle = center(points)
    return sqrt(fmean(dist(point, middle) ** 2 for point in points))


def rms_distance(left, right):
    return sqrt(fmean(dist(a, b) ** 2 for a in left for b in right))


def find_rough_clusters(points, rules, random):
    clusters, samples = [], []
    for point in points:
        suitability = [fmean(dist(point, member) for member in sample) for sample in samples]
        if not samples or min(suitability) > rules.epsilon:
            clusters.append([point])
            samples.append([point])
            continue
        best = suitability.index(min(suitability))
        clusters[best].append(point)
        if len(clusters[best]) <= rules.n_samples:
            samples[best].append(point)
        elif (place := random.below(len(clusters[best]))) < rules.n_samples:
            samples[best][place] = point
    return clusters


def merge_micro_clusters(cluster, epsilon):
    nest = []
    for point in cluster:
        holder = next((micro for micro in nest if radius([*micro, point]) <= epsilon), None)
        holder.append(point) if holder else nest.append([point])
    return nest


def reachable(carried, nest, rules, random):
    sample = (
        nest
        if len(nest) <= rules.n_samples
        else [nest[random.below(len(nest))] for _ in range(rules.n_samples)]
    )
    count = 0
    for other in sample:
        gap = dist(center(carried), center(other))
        if rules.literal:
            count += other is not carried and gap <= rules.epsilon
        elif other is carried:
            count += len(carried) - 1
        elif gap - radius(carried) - radius(other) <= rules.epsilon:
            count += len(other)
    return min(count, rules.n_samples)


def cluster_window(points, rules, random):
    """Return the clusters, each as a set of points."""
    rough = find_rough_clusters(points, rules, random)
    nests = [merge_micro_clusters(cluster, rules.epsilon) for cluster in rough]
    similarity = []
    for home, cluster in enumerate(rough):
        others = sorted(
            (rms_distance(cluster, rough[other]), other) for other in range(len(rough)) if other != home
        )
        similarity.append({other: value for value, other in others[:8]})
    heirs = {}

    def heir(cluster):
        return heir(heirs[cluster]) if cluster in heirs else cluster

    def find_target(home, carried):
        here = reachable(carried, nests[home], rules, random) / rules.n_samples
        if not (here < rules.threshold if rules.deterministic else random.uniform() < 1 - here):
            return None
        options = [other for other in similarity[home] if heir(other) != home]
        if not options:
            return None
        other = min(options, key=similarity[home].get)
        there = reachable(carried, nests[heir(other)], rules, random) / rules.n_samples
        share = len(carried) / (len(carried) + len(rough[home]))
        similarity[home][other] += (rms_distance(carried, rough[other]) - similarity[home][other]) * share
        return (
            heir(other) if (there > here if rules.deterministic else random.uniform() >= 1 - there) else None
        )

    awake = deque(range(len(nests)) if rules.sleep_max else [])
    failures, moves_left = [0] * len(nests), 8 * sum(map(len, nests))
    while awake and moves_left:
        home = awake.popleft()
        nest = nests[home]
        place = random.below(len(nest))
        target = find_target(home, nest[place])
        if target is None:
            failures[home] += 1
        else:
            nest[place], nest[-1] = nest[-1], nest[place]
            nests[target].append(nest.pop())
            moves_left -= 1
            if not nest:
                heirs[home] = target
            if target not in awake:
                awake.append(target)
            failures[home] = failures[target] = 0
        if nest and failures[home] < rules.sleep_max:
            awake.append(home)
    return {frozenset(point for micro in nest for point in micro) for nest in nests if nest}
