"""Score and compare stream clusterers, ours or anyone's."""

from driftnest.evaluation.protocols import Evaluation, evaluate
from driftnest.evaluation.statistics import Ranking, rank_test, wilcoxon

__all__ = ["Evaluation", "Ranking", "evaluate", "rank_test", "wilcoxon"]
