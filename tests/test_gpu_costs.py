"""What a call costs a card, counted on the stand-in."""

import pytest

import gpueval as ge
from tests.oracles import binary_rows
from tests.standin.device import StandInArray

ROWS = 100_000


def cost_of(stand_in, call):
    truth, scores, _ = binary_rows(ROWS)
    columns = StandInArray(truth), StandInArray(abs(scores) % 1)
    call(*columns)  # the first-use checks
    stand_in.reset_counts()
    call(*columns)
    assert stand_in.uploaded_bytes + stand_in.downloaded_bytes < ROWS / 2, "rows crossed the bus"
    return stand_in


@pytest.mark.parametrize(
    "call",
    [
        ge.errors,
        ge.calibration,
        lambda y, s: ge.confusion(y, y),
        lambda y, s: ge.confusion(y, s, threshold=0.5),
    ],
    ids=["errors", "calibration", "labels", "threshold"],
)
def test_a_reduction_is_one_launch_and_one_download(stand_in, call):
    cost = cost_of(stand_in, call)
    assert (len(cost.launches), cost.downloads) == (1, 1)
    assert cost.peak_bytes < ROWS / 10


def test_all_default_metrics_need_one_sort_and_no_table(stand_in):
    cost = cost_of(stand_in, ge.evaluate)
    assert cost.sorted_rows == ROWS
    assert cost.peak_bytes <= 8.1 * ROWS
    assert not any("write_steps" in name for name in cost.launches)
