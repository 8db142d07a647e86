"""Counts the launches, transfers and memory that a call costs a card, on the stand-in."""

import copy

import numpy as np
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


def weighted_auc(dtype):
    weights = StandInArray(binary_rows(ROWS)[2].astype(dtype))
    return lambda y, s: ge.metrics.roc_auc_score(y, s, sample_weight=weights)


@pytest.mark.parametrize(
    ("call", "launches", "downloads", "bytes_per_row"),
    [
        (ge.metrics.roc_auc_score, 2, 2, 8.1),
        (lambda y, s: ge.sweep(y, s).roc_auc, 2, 2, 8.1),
        (weighted_auc(np.float32), 3, 2, 20.1),
        (weighted_auc(np.float64), 5, 3, 36.1),
        (ge.best_threshold, 3, 3, 8.1),
    ],
    ids=["roc_auc_score", "sweep", "float32 weights", "float64 weights", "best F1"],
)
def test_the_work_around_a_sort(stand_in, call, launches, downloads, bytes_per_row):
    cost = cost_of(stand_in, call)
    assert (len(cost.launches), cost.downloads, cost.sorted_rows) == (launches, downloads, ROWS)
    assert cost.peak_bytes <= bytes_per_row * ROWS


def test_a_threshold_search_leaves_the_table_on_the_card(stand_in):
    cost = cost_of(stand_in, lambda y, s: ge.best_threshold(y, s, "mcc", at_least={"recall": 0.5}))
    assert cost.sorted_rows == ROWS
    assert not any("write_steps" in name for name in cost.launches)
    cost_of(stand_in, lambda y, s: ge.best_threshold(y, s, "cost", fp_cost=0.5, fn_cost=s))


def test_models_by_segment_share_one_encoding_and_are_each_sorted_once(stand_in):
    rows = 20_000
    truth, scores, weights = binary_rows(rows)
    labels, scores = np.array(["no", "yes"])[truth], abs(scores) % 1

    def cost(models, segments, metrics):
        predictions = {f"m{index}": scores for index in range(models)}
        options = {"by": np.arange(rows) % segments, "sample_weight": weights, "pos_label": "yes"}
        for _ in range(2):  # the first has the first-use checks
            stand_in.reset_counts()
            ge.evaluate(labels, predictions, metrics=metrics, backend="cuda", **options)
        return copy.copy(stand_in)

    many = ["roc_auc", "ks", "average_precision", "f1", "mcc", "log_loss"]
    one_model, three_models = cost(1, 3, many), cost(3, 3, many)
    assert (one_model.sorted_rows, three_models.sorted_rows, cost(3, 90, "ks").sorted_rows) == (
        rows,
        3 * rows,
        3 * rows,
    )
    assert (
        one_model.uploaded_bytes // rows == 4 + 8 + 8 + 4
    )  # the truth's codes, weights, segments and scores
    assert (three_models.uploaded_bytes - one_model.uploaded_bytes) // rows == 2 * 4
    for encoding in ("encode_labels", "find_labels"):
        assert sum(encoding in name for name in one_model.launches) == sum(
            encoding in name for name in three_models.launches
        )
    assert cost(1, 90, many).launches == one_model.launches
    assert cost(6, 3, many).peak_bytes == three_models.peak_bytes
