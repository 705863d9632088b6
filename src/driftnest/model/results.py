"""The attributes of a fitted estimator. Reading one never changes the model."""

from functools import cached_property
from typing import Any

import numpy as np

from driftnest.kernels.arrays import Floats, Ints
from driftnest.model.factory import PLANNED, StreamFactory
from driftnest.model.notebook import clusters_as_html
from driftnest.model.stream import Stream
from driftnest.monitor.alert import Alert
from driftnest.table import flat
from driftnest.table.describer import Describer
from driftnest.tracking.catalog import CatalogEntry
from driftnest.tracking.events import Cluster, Event, with_profiles
from driftnest.tracking.summary import MicroClusters, Summary


def describer_for(stream: Stream) -> Describer:
    return Describer.of(stream.metadata, stream.names, stream.window.n_features)


class Results:
    window_size: int  # Each algorithm declares it as a parameter.

    def __sklearn_is_fitted__(self) -> bool:
        return "stream_" in vars(self)

    @cached_property
    def stream_(self) -> Stream:
        """All that the model has learned. The first call sets it.

        :meta private:
        """
        from sklearn.exceptions import NotFittedError

        raise NotFittedError(f"This {type(self).__name__} has seen no rows. Call fit or partial_fit first.")

    @property
    def factory(self) -> StreamFactory:
        """What checks rows for this model, and starts its streams.

        :meta private:
        """
        raise NotImplementedError

    @property
    def labels_(self) -> Ints:
        """The id of each row of the last call, or -1 for noise. Rows of closed windows are settled."""
        return self.stream_.outcome.labels

    @property
    def events_(self) -> list[Event]:
        """The events that the last call confirmed."""
        return with_profiles(self.stream_.outcome.events)

    @property
    def alerts_(self) -> list[Alert]:
        """The alerts that the last call raised, with `alerts=True`."""
        stream = self.stream_
        alerts = stream.outcome.alerts
        if alerts and PLANNED in stream.metadata and "columns" in stream.metadata:
            return list(map(describer_for(stream).reworded, alerts))
        return alerts

    @property
    def catalog_(self) -> dict[int, CatalogEntry]:
        """Every id that the model remembers, current or not, in order of id."""
        return self.stream_.entries()

    @property
    def clusters_(self) -> dict[int, Cluster]:
        """The current clusters, in order of id."""
        return self.stream_.clusters()

    @property
    def n_clusters_(self) -> int:
        """How many current clusters there are."""
        labels = self.stream_.current().labels
        return len(np.unique(labels[labels >= 0]))

    @property
    def cluster_centers_(self) -> Floats:
        """The centers, in the order of `clusters_`."""
        centers = [cluster.center for cluster in self.clusters_.values()]
        return np.array(centers).reshape(len(centers), self.n_features_in_)

    @property
    def micro_clusters_(self) -> MicroClusters:
        """The current micro-clusters."""
        stream = self.stream_
        return self._as_micro_clusters(stream.current(), stream.clock.silence_factor)

    @property
    def scale_(self) -> Floats:
        """What each feature is divided by before distances are measured."""
        return 1 / self.stream_.space.gain[: self.n_features_in_]

    @property
    def knees_(self) -> Floats:
        """For each feature, the value above which `scale="auto"` takes its logarithm, or infinity."""
        compression = self.stream_.scaler.compression
        return compression.knees.copy() if compression else np.full(self.n_features_in_, np.inf)

    @property
    def n_features_in_(self) -> int:
        return self.stream_.window.n_features

    @property
    def feature_names_in_(self) -> Any:
        if self.stream_.names is None:
            raise AttributeError("The first rows had no column names.")
        return np.array(self.stream_.names, dtype=object)

    @property
    def n_rows_seen_(self) -> int:
        """How many rows have been learned. After an exception, go on from this row."""
        return self.stream_.clock.n_rows

    @property
    def n_open_rows_(self) -> int:
        """How many of the latest rows still wait for their settled label."""
        return self.stream_.window.n_open

    @property
    def n_distances_(self) -> int:
        """How many distances the algorithm had computed at its last update of the clusters."""
        return self.stream_.engine.n_distances

    @property
    def metadata_(self) -> dict[str, Any]:
        """Plain data that is saved with the model. `driftnest run` keeps its encoding of columns here."""
        return self.stream_.metadata

    def to_frame(self, what: str = "catalog") -> Any:
        """Return the "catalog", or the last call's "events" or "alerts", as a flat pandas data frame."""
        stream = self.stream_
        models = {None: self}
        records = flat.records_of(what, models, self.events_, self.alerts_, lambda _: describer_for(stream))
        return flat.frame_of(what, records, models, shows_key=False, is_text="encoder" in stream.settings)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        """scikit-learn's own would show only the parameters."""
        bundle = {"text/plain": repr(self)}
        html = self._repr_html_()
        if html:
            bundle["text/html"] = html
        return bundle

    def _repr_html_(self) -> str | None:
        if not self.__sklearn_is_fitted__():
            return None
        clusters = list(self.clusters_.values())
        names = self.stream_.catalog.names()
        profiles = {each.id: each.profile for each in self.catalog_.values() if each.profile.oscillations}
        return clusters_as_html(
            repr(self), self.n_rows_seen_, clusters, names, describer_for(self.stream_), profiles
        )

    def _as_micro_clusters(self, summary: Summary, fade: float = 1.0) -> MicroClusters:
        centers = self.stream_.geometry.centers(summary.means)
        return MicroClusters(centers, summary.radii.copy(), summary.weights * fade, summary.labels.copy())
