from dataclasses import dataclass
@dataclass
class EpsilonSearch: pass
def advise_on_epsilon(*a): return ""
