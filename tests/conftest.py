from collections.abc import Callable
from typing import NamedTuple

import numba
import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, settings

from driftnest.api.algorithms import CLASS_NAMES, estimator_class
from driftnest.datasets import drifting_rbf
from tests.kernels import checked_lanes

pytest.register_assert_rewrite("tests.support")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    phases=[Phase.explicit, Phase.generate],  # Shrinking one failure can take longer than all tests.
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

if numba.config.BOUNDSCHECK:
    checked_lanes.install()

# The tests that only CI runs, by how their ids begin. Others are marked where they stand.
SLOW = (
    "autostream/test_autostream.py::test_a_still_stream",
    "cli/test_checkpoint.py::test_a_killed_run",
    "cli/test_compile.py",
    "cli/test_delivery.py::test_one_alert_that_always_fails",
    "cli/test_kafka",
    "cli/test_live.py",
    "cli/test_paging.py::test_a_live_run",
    "cli/test_paging.py::test_kills",
    "cli/test_run.py::test_the_network_traffic",
    "cli/test_soak.py",
    "conformance/test_contract.py::test_cutting_changes_nothing[words]",
    "conformance/test_interruptions.py::test_an_interrupted_call",
    "evaluation/test_commands.py",
    "integrations/test_spark.py",
    "kernels/test_cache.py",
    "release/test_docs.py::test_a_pages_commands",
    "release/test_docs.py::test_a_snippet",
    "release/test_examples.py",
    "release/test_outputs.py::test_spark",
    "release/test_package.py",
    "report/test_history.py::test_the_page_is_refreshed",
    "report/test_page",
    "storage/test_schema.py::test_any_one_alteration",
)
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
    "monitor/test_episodes.py::test_one_episode",
    "tracking/test_catalog.py::test_a_name",
    "tracking/test_tracker.py",
    "cli/test_paging.py::test_results",
    "autostream/test_regimes.py::test_the_filter",
    "topics/test_topics.py::test_t",
    "two_step/",
)


@pytest.hookimpl(tryfirst=True)  # Before -m selects.
def pytest_collection_modifyitems(items):
    starts, slow_starts = (tuple(f"tests/{start}" for start in each) for each in (QUICK, SLOW))
    for item in items:
        if item.nodeid.startswith(slow_starts):
            item.add_marker(pytest.mark.slow)
        if item.nodeid.startswith(starts) and not item.get_closest_marker("slow"):
            item.add_marker(pytest.mark.quick)


@pytest.fixture(params=CLASS_NAMES)
def algorithm(request):
    return request.param


@pytest.fixture
def estimator(algorithm):
    return estimator_class(algorithm)


class Member(NamedTuple):
    """An estimator of any kind, and a stream for it in which clusters come and go."""

    new: Callable
    restless: Callable


@pytest.fixture(params=[*CLASS_NAMES, "words", "log"])
def member(request):
    from driftnest import TopicStream
    from tests.support import subjects

    def restless(n_rows, seed=0):
        stream = drifting_rbf(n_rows, change_every=max(n_rows // 12, 1), noise=0.05, seed=seed)
        rows, truth = stream.arrays()
        if request.param == "log":
            return np.array(
                [f"{'step ' * (each + 2)}took {row} ms" for row, each in enumerate(truth)], object
            )
        return np.array(subjects(truth, seed), object) if request.param == "words" else rows

    def for_texts(scale=None, **settings):
        return TopicStream(request.param, **settings)

    return Member(estimator_class(request.param) if request.param in CLASS_NAMES else for_texts, restless)
