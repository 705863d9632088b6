"""Pick the learner of a model."""

from driftnest.model.estimator import StreamClusterer
from driftnest.model.fleet.estimator import FleetClusterer
from driftnest.model.fleet.learner import FleetLearner
from driftnest.model.keyed.estimator import KeyedClusterer
from driftnest.model.keyed.learner import KeyedLearner
from driftnest.model.learner import Learner
from driftnest.model.single import SingleLearner

Model = StreamClusterer | KeyedClusterer | FleetClusterer


def learner_for(model: Model) -> Learner:
    if isinstance(model, FleetClusterer):
        return FleetLearner(model)
    if isinstance(model, KeyedClusterer):
        return KeyedLearner(model)
    return SingleLearner(model)
