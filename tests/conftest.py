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

# The tests of `pytest -m quick`, by how their ids begin.
QUICK = (
    "acsc/test_acsc.py::test_the_kernels_match",
    "autostream/test_autostream.py::test_a_scripted_stream",
    "autostream/test_steps.py",
    "cli/test_checkpoint.py::test_a_stopped_run",
    "cli/test_checkpoint.py::test_an_input_may_grow",
    "cli/test_checkpoint.py::test_changes_are_refused",
    "cli/test_columns.py",
    "cli/test_run.py::test_a_run_writes",
    "cli/test_run.py::test_a_saved_model",
    "conformance/test_contract.py",
    "datasets/test_generators.py",
    "evaluation/test_evaluate.py",
    "fading/test_fading.py::test_cndenstream_matches",
    "fading/test_fading.py::test_denstream_matches",
    "integrations/test_river.py",
    "io/test_delimited.py",
    "io/test_field_files.py",
    "io/test_formats.py::test_a_format_gives",
    "kernels/test_kernels.py::test_the_scan_finds",
    "metrics/",
    "model/",
    "release/test_interface.py",
    "release/test_outputs.py::test_events",
    "release/test_outputs.py::test_kafka",
    "release/test_outputs.py::test_output_columns",
    "release/test_saved.py",
    "report/test_history.py::test_a_resumed_run",
    "report/test_plot.py::test_the_timeline",
    "storage/",
    "tracking/test_alerts.py::test_one_episode",
    "tracking/test_catalog.py::test_a_name",
    "tracking/test_tracker.py",
    "cli/test_paging.py::test_results",
    "autostream/test_regimes.py::test_stays",
    "topics/test_topics.py::test_t",
    "two_step/",
)


@pytest.hookimpl(tryfirst=True)  # Before -m selects.
def pytest_collection_modifyitems(items):
    starts = tuple(f"tests/{start}" for start in QUICK)
    for item in items:
        if item.nodeid.startswith(starts) and not item.get_closest_marker("slow"):
            item.add_marker(pytest.mark.quick)


@pytest.fixture(params=CLASS_NAMES)
def algorithm(request):
    return request.param


@pytest.fixture
def estimator(algorithm):
    return estimator_class(algorithm)
