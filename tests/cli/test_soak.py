import sys

import pytest

pytest.importorskip("confluent_kafka")
pytestmark = pytest.mark.skipif(
    sys.platform != "linux", reason="it fills a disk by a call that only Linux has"
)


@pytest.mark.parametrize(("kind", "is_kafka", "n_faults"), [("text", False, 9), ("keys", True, 6)])
def test_mixed_faults_change_no_row_event_or_alert(tmp_path, kind, is_kafka, n_faults):
    from benchmarks.soak import soak

    _, results = soak(tmp_path, kind, is_kafka, n_faults)
    assert all(count and is_same for count, is_same in results.values()), results
