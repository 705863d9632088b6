"""The columns that are on a log scale: by `--log`, or because the model found their tails heavy."""

import numpy as np

from driftnest.kernels.arrays import Floats
from driftnest.model.estimator import StreamClusterer
from driftnest.table.describer import Describer


class Scales:
    """A log axis draws asinh(value / knee), so that zero and negative values have a place too."""

    def __init__(self, describer: Describer, model: StreamClusterer | None) -> None:
        self.describer = describer
        self.model_knees = np.full(len(describer.slots), np.inf)
        if model and model.stream_.scaler.compression:
            self.model_knees = model.knees_

    def knee(self, feature: int) -> float | None:
        """Return the size from which a feature's axis is logarithmic, in the user's units."""
        if self.describer.slots[feature][0].is_log:
            return 1.0
        return float(self.model_knees[feature]) if np.isfinite(self.model_knees[feature]) else None

    def own(self, feature: int, values: Floats) -> Floats:
        """Return a feature's values in the user's units."""
        column = self.describer.slots[feature][0]
        return column.own_value(values.clip(-230, 230)) if column.is_log else values
