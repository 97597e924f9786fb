import pytest

from redmark.models.errors import RedmarkError
from redmark.studio.runtime.lanes import Lanes


def test_failures_in_a_row_stop_a_job_unless_their_causes_are_told_apart():
    lanes = Lanes(1, lambda: None, lambda batch: None)
    for number in range(100):
        lanes.count("refused", cause=f"item {number}")
    lanes.count(None)
    for number in range(31):
        lanes.count(f"request {number} failed")
    with pytest.raises(RedmarkError, match="32 failures in a row"):
        lanes.count("another request failed")
