"""What scikit-learn asks of a clusterer. Its own bases take longer to import than a small run takes."""

import dataclasses
from typing import Any, Self

from driftnest.errors import InputError


@dataclasses.dataclass(eq=False, repr=False)
class SklearnApi:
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

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type="clusterer", target_tags=TargetTags(required=False))
