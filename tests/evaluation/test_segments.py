"""`by=` must give what a loop over the segments gives."""

import datetime
import math
import re

import numpy as np
import pandas as pd
import pytest

import gpueval as ge
from tests.oracles import EDGE_SIZES, binary_rows
from tests.registry import metrics_of

pytestmark = pytest.mark.usefixtures("backend")


def gist(note):
    """Return a note without the classes that it names, which differ when segments are evaluated together."""
    reasons = [reason for reason in (note or "").split("; ") if "left out" not in reason]
    return re.sub(r" \(.*?\)", "", "; ".join(reasons))


def assert_matches_a_loop(truth, prediction, by, weights=None, **options):
    report = ge.evaluate(truth, prediction, by=by, sample_weight=weights, **options)
    expected = []
    for value in [None, *np.unique(by).tolist()]:
        rows = slice(None) if value is None else by == value
        alone = ge.evaluate(
            truth[rows], prediction[rows], sample_weight=None if weights is None else weights[rows], **options
        )
        expected += [
            record | {"group": None if value is None else {"group": value}} for record in alone.to_records()
        ]
    for ours, theirs in zip(report.to_records(), expected, strict=True):
        value = pytest.approx(theirs["value"], rel=1e-12, abs=1e-13, nan_ok=True)
        assert ours | {"note": gist(ours["note"])} == theirs | {"value": value, "note": gist(theirs["note"])}


def awkward_segments(rows, seed):
    """Return segments that are large, small, of one row and weightless, and weights for odd seeds."""
    random = np.random.default_rng(seed)
    by = np.where(random.random(rows) < 0.6, 10**12, random.integers(-3, 6, rows))
    by[5], by[6:9] = 77, 78
    return by, (by != 78) * random.integers(0, 9, rows) * 0.3 if seed % 2 else None


@pytest.mark.parametrize("seed", range(4))
def test_binary_scores(seed):
    truth, logits, _ = binary_rows(300, seed, "f4" if seed < 2 else "f8")
    by, weights = awkward_segments(300, seed)
    truth[by == 0], truth[by == 1] = 0, 1
    options = {"labels": [0, 1], "metrics": metrics_of(ge.Sweep, ge.Confusion), "threshold": 0.3}
    assert_matches_a_loop(truth, logits, by, weights, **options)
    assert_matches_a_loop(
        truth,
        (logits * 9).astype("i1") * 2 + 41,
        by,
        weights,
        **options | {"threshold": 200, "metrics": metrics_of(ge.Confusion)},
    )
    options = {"labels": [1, 2], "pos_label": 1, "metrics": metrics_of(ge.Calibration)}
    assert_matches_a_loop(truth + 1, abs(logits) % 1, by, weights, **options)


@pytest.mark.parametrize("seed", range(4))
def test_regression(seed):
    _, noise, truth = binary_rows(300, seed, "f8")
    by, weights = awkward_segments(300, seed)
    truth = truth + (by % 7) * 1e8  # one pivot for all would cancel
    truth[by == 2], truth[np.argmax(by == 10**12)] = 0, -5e3
    assert_matches_a_loop(truth, truth + noise, by, weights, task="regression", metrics=metrics_of(ge.Errors))


@pytest.mark.parametrize("seed", range(4))
def test_multiclass(seed):
    random, names = np.random.default_rng(seed), np.array(list("abcde"))
    truth, probabilities = names[random.integers(0, 4, 200)], random.dirichlet(np.ones(5), 200).round(1)
    by, weights = awkward_segments(200, seed)
    averages = [
        name
        for name in metrics_of(ge.Confusion)
        if name.endswith(("macro", "micro", "weighted", "accuracy", "mcc", "kappa"))
    ]
    assert_matches_a_loop(
        truth, names[probabilities.argmax(axis=1)], by, weights, task="multiclass", metrics=averages
    )
    every = [*averages, *metrics_of(ge.Sweep, ge.Calibration)]
    assert_matches_a_loop(truth, probabilities, by, weights, labels=names, metrics=every)


@pytest.mark.parametrize("rows", [*EDGE_SIZES[6:24:2], 140_001])
def test_sizes_around_edges(rows):
    truth, scores, weights = binary_rows(rows, rows)
    by = np.random.default_rng(rows).integers(0, 8, rows) // 3 % 2
    for chosen in (None, weights):
        assert_matches_a_loop(truth, scores.round(rows % 4), by, chosen, metrics=metrics_of(ge.Sweep))
    assert_matches_a_loop(weights, scores, by, metrics=["r2", "max_error"])


def test_equal_bits_on_either_side_of_zero_are_no_tie():
    high = np.int32([2**31 - 1, -1])  # their keys differ only in the top bit
    assert ge.evaluate([1, 0], high, by=["a", "a"], metrics="roc_auc").value("roc_auc", group="a") == 1


def test_thousands_of_segments():
    random = np.random.default_rng(0)
    by, scores = random.permutation(12_000), random.random(12_000)
    report = ge.evaluate(by % 2, scores, by=by // 2, metrics=["roc_auc", "recall"])
    pairs = scores[by.argsort()].reshape(-1, 2)
    expected = np.column_stack([pairs[:, 1] > pairs[:, 0], pairs[:, 1] >= 0.5]).ravel()
    assert [record["value"] for record in report.to_records()[2:]] == expected.tolist()


def test_columns_are_crossed():
    frame = pd.DataFrame(
        {"region": list("nsnsnn"), "year": [2024, 2023, 2023, 2023, 2024, 2023], "new": [True] * 6}
    )
    report = ge.evaluate([0.5] * 6, np.arange(6) + 0.5, by=frame, task="regression", metrics="mae")
    found = [
        (record["group"] and tuple(record["group"].values()), record["rows"], record["value"])
        for record in report.to_records()
    ]
    assert found == [
        (None, 6, 2.5),
        (("n", 2023, True), 2, 3.5),
        (("n", 2024, True), 2, 2),
        (("s", 2023, True), 2, 2),
    ]
    assert report.value("mae", group={"year": np.int64(2023), "region": "n", "new": True}) == 3.5
    for group, message in [
        ("n", "a value for each of"),
        ({"region": "s", "year": 2024, "new": True}, "no group"),
    ]:
        with pytest.raises(ge.InputError, match=message):
            report.value("mae", group=group)


@pytest.mark.parametrize(
    ("by", "groups"),
    [
        ([0.25, -0.0, 0.0, None], [0.0, 0.25]),
        (np.array([0.5, 2, 2, np.nan], "f4"), [0.5, 2.0]),
        (np.ma.masked_array(np.uint64([2**63, 1, 1, 0]), [0, 0, 0, 1]), [1, 2**63]),
        (np.array(["2024-02-01", "2024-01-01", "2024-01-01", "NaT"], "M8[D]"), ["2024-01-01", "2024-02-01"]),
        ([datetime.date(2024, 1, 1)] * 3 + [None], ["2024-01-01"]),
        (pd.Series(pd.to_datetime(["2024-01-01"] * 3 + [None])), ["2024-01-01 00:00:00"]),
        (pd.cut(pd.Series([1, 7, 7, 99]), [0, 5, 10]), ["(0, 5]", "(5, 10]"]),
        (pd.cut([20, 7, 7, 999], [5, 10, 100]), ["(5, 10]", "(10, 100]"]),
        (pd.Categorical(["low", "high", "low", None], ["low", "high"], ordered=True), ["low", "high"]),
        (pd.Series(pd.to_datetime(["2024-01-09"] * 3 + [None])).dt.to_period("M"), ["2024-01"]),
        (pd.Series([datetime.date(2024, 1, 1)] * 3 + [None]), ["2024-01-01"]),
        (np.array([0.1, 0.1, 0.1, np.nan], "f4"), [0.1]),
    ],
)
def test_kinds_of_segment_value(by, groups):
    options = {"task": "regression", "metrics": "mse", "by": by}
    with pytest.raises(ge.InputError, match=r"by is .* at row 3"):
        ge.evaluate([1, 2, 3, 4], [1, 2, 3, 4], **options)
    report = ge.evaluate([1, 2, 3, 4], [1, 2, 3, 4], missing="drop", **options)
    assert [record["group"]["group"] for record in report.to_records()[1:]] == groups
    assert report.to_arrow()["group"].to_pylist() == [None, *groups]
    assert report.value("mse", group=by[0]) == 0


def test_a_segment_with_one_class_leaves_the_rest_standing():
    report = ge.evaluate([0, 1, 1, 1], [0.1, 0.9, 0.3, 0.8], by=list("aabb"), metrics="roc_auc")
    _, both, single_class = report.to_records()
    assert (both["value"], math.isnan(single_class["value"]), single_class["note"], single_class["best"]) == (
        1,
        True,
        "no row is negative",
        False,
    )


def test_too_many_segments_are_refused(monkeypatch):
    monkeypatch.setattr("gpueval.compute.segments.MOST_SEGMENTS", 5)
    for by in (np.arange(9), {"a": np.arange(9) % 3, "b": np.arange(9) // 3}):
        with pytest.raises(ge.InputError, match="more than the limit of 5 segments"):
            ge.evaluate(np.arange(9) % 2, np.ones(9), by=by)
