"""The base of every estimator.

scikit-learn's classes take longer to import than a small run takes, so the command does without them.
"""

import dataclasses
from typing import Any, Self

from driftnest import process
from driftnest.errors import InputError


def _bases() -> tuple[type, ...]:
    if process.is_command:
        return ()
    from sklearn.base import BaseEstimator, ClusterMixin

    return ClusterMixin, BaseEstimator


@dataclasses.dataclass(eq=False, repr=False)
class SklearnApi(*_bases()):  # type: ignore[misc]
    """The parameters are the fields of the dataclass."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters by name."""
        return {name: getattr(self, name) for name in sorted(each.name for each in dataclasses.fields(self))}

    def set_params(self, **parameters: Any) -> Self:
        """Set parameters by name. Their values are checked by the next call that learns."""
        known = list(self.get_params())
        for name, value in parameters.items():
            if name not in known:
                raise InputError(
                    f"Invalid parameter {name!r} for estimator {self}. Valid parameters are: {known!r}."
                )
            setattr(self, name, value)
        return self

    def __repr__(self) -> str:
        defaults = {each.name: repr(each.default) for each in dataclasses.fields(self)}
        shown = {name: repr(value) for name, value in self.get_params().items()}
        changed = [f"{name}={value}" for name, value in shown.items() if value != defaults[name]]
        return f"{type(self).__name__}({', '.join(changed)})"
