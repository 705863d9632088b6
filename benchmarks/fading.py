"""DenStream tuned with the true labels, and the share of true nearest neighbors in CNDenStream's network."""

import warnings

import numpy as np
from scipy.spatial.distance import cdist

from benchmarks.data import STREAMS, load, print_table
from benchmarks.quality import score
from driftnest import CNDenStream, DenStream


def tuned(stream, folder):
    """Return the best of each score over 24 radii."""
    rows, classes = load(stream, folder, 60_000)
    radii = np.sqrt(rows.var(axis=0).sum()) * np.geomspace(0.02, 1, 24)
    return np.max([score(DenStream(radius), rows, classes) for radius in radii], axis=0)


def neighbor_share(stream, epsilon, folder):
    model, found = CNDenStream(epsilon), []
    for rows in np.array_split(load(stream, folder, 60_000)[0], 97):
        network, centers = model.partial_fit(rows).network_, model.micro_clusters_.centers
        if len(network.nodes) > 5:
            limits = np.sort(cdist(centers, centers[network.nodes]), axis=1)[:, 4]
            owners, targets = network.links.T
            found += list(np.linalg.norm(centers[owners] - centers[targets], axis=1) <= limits[owners] + 1e-9)
    return f"{stream}, epsilon {epsilon}", f"{np.mean(found):.1%}"


def main(folder):
    warnings.simplefilter("ignore")
    means = np.mean([tuned(stream, folder) for stream in STREAMS], axis=0)
    print("Tuned DenStream: window mean {:.3f}, stream mean {:.3f}.\n".format(*means))
    cases = ("4cr", 0.02), ("4ce1cf", 0.02), ("kddcup99", 0.1), ("covertype", 0.2)
    print_table(("data", "true 4 nearest held"), (neighbor_share(*case, folder) for case in cases))
