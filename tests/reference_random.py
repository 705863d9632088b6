"""SplitMix64 in plain Python, so that a reference algorithm draws what its kernel draws."""

MASK = 2**64 - 1


class Random:
    def __init__(self, state):
        self.state = int(state[0])

    def uniform(self):
        self.state = bits = (self.state + 0x9E3779B97F4A7C15) & MASK
        bits = ((bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9) & MASK
        bits = ((bits ^ (bits >> 27)) * 0x94D049BB133111EB) & MASK
        return ((bits ^ (bits >> 31)) >> 11) / 2**53

    def below(self, bound):
        return int(self.uniform() * bound)
