"""AutoStream: peaks and valleys on a network of fading micro-clusters, with no radius to choose."""
