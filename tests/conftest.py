import numba
import pytest
from hypothesis import HealthCheck, settings

from driftnest.api.algorithms import CLASS_NAMES, estimator_class
from tests.kernels import checked_lanes

pytest.register_assert_rewrite("tests.support")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

if numba.config.BOUNDSCHECK:
    checked_lanes.install()


@pytest.fixture(params=CLASS_NAMES)
def algorithm(request):
    return request.param


@pytest.fixture
def estimator(algorithm):
    return estimator_class(algorithm)
