"""`best_thresholds` gives what `best_threshold` gives on each segment's rows alone."""

import json
import math
import pickle
import re

import numpy as np
import pytest

import gpueval as ge
from tests.oracles import binary_rows, close
from tests.registry import profit

TRUTH, SHOP = [0, 1, 1, 0, 0, 1, 0], ["web", "web", "web", "app", "app", "app", "till"]
MODELS = {"a": [0.1, 0.3, 0.8, 0.4, 0.5, 0.9, 0.2], "b": [0.5, 0.3, 0.8, 0.1, 0.2, 0.9, 0.2]}
SEARCHES = {
    "f1": {},
    "mcc": {"objective": "mcc"},
    "bounded": {"objective": "recall", "at_least": {"precision": 0.8}, "at_most": {"fpr": 0.3}},
    "flagging nobody": {"objective": "fpr"},
    "cost": {"objective": "cost", "fp_cost": 3, "fn_cost": 2, "at_most": {"cost": 150}},
    "own": {"objective": profit},
    "function": {"objective": lambda tp, fp, fn, tn: tp - 2 * fp},
}


def segmented_rows(rows, dtype="f4"):
    """Segment 0 has no positive, 1 no negative, 2 only scores below zero, and 7 one row."""
    truth, scores, weights = binary_rows(rows)
    by = np.random.default_rng(1).choice(7, rows, p=[0.04, 0.04, 0.04, 0.04, 0.04, 0.1, 0.7])
    by[5] = 7
    truth[by == 0], truth[by == 1] = 0, 1
    scores[by == 2] -= 10
    scores = (scores.astype(float) * 2**55 if dtype == "i8" else scores).astype(dtype)
    return truth, scores, (4 * weights).round() / 4 + 0.25, by


def assert_as_alone(cuts, truth, scores, by, **options):
    for group in [None, *np.unique(by).tolist()]:
        rows = np.full(len(by), True) if group is None else by == group
        own = {name: value[rows] if np.ndim(value) else value for name, value in options.items()}
        try:
            expected = ge.best_threshold(truth[rows], scores[rows], **own, backend="cpu")
        except ge.InputError as error:
            with pytest.raises(ge.InputError, match=f"has no cut-off in .*: {re.escape(str(error))}$"):
                cuts.cutoff(group=group)
            continue
        found = cuts.cutoff(group=group)
        assert (found.threshold, found.value) == (expected.threshold, close(expected.value))
        assert type(found.threshold) is type(expected.threshold)
        assert found.confusion.matrix.tolist() == expected.confusion.matrix.tolist()
        assert found.confusion.matrix.dtype == expected.confusion.matrix.dtype
        assert found.confusion.rows == expected.confusion.rows


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("search", SEARCHES)
def test_a_segment_gets_what_its_rows_get_alone(backend, search, weighted):
    truth, scores, weights, by = segmented_rows(700)
    options = SEARCHES[search] | {"sample_weight": weights if weighted else None}
    assert_as_alone(ge.best_thresholds(truth, scores, by=by, **options), truth, scores, by, **options)


@pytest.mark.parametrize("dtype", ["f4", "i8"])
def test_segments_of_several_pieces(backend, dtype):
    truth, scores, _, by = segmented_rows(40_000, dtype)
    cuts = ge.best_thresholds(truth, scores, "youden", by=by)
    assert_as_alone(cuts, truth, scores, by, objective="youden")
    assert cuts.to_arrow()["threshold"][0].as_py() == float(cuts.cutoff().threshold)


def test_costs_per_row(backend):
    truth, scores, weights, by = segmented_rows(300)
    options = {"objective": "cost", "fp_cost": 2, "fn_cost": weights[::-1] * 2, "sample_weight": weights}
    assert_as_alone(ge.best_thresholds(truth, scores, by=by, **options), truth, scores, by, **options)


def test_a_segment_far_lighter_than_the_rest(backend):
    truth, scores, weights, by = segmented_rows(300)
    options = {"objective": "mcc", "sample_weight": weights * np.where(by == 5, 2.0**-400, 1)}
    cuts = ge.best_thresholds(truth, scores, by=by, **options)
    alone = ge.best_threshold(truth[by == 5], scores[by == 5], "mcc", sample_weight=weights[by == 5])
    assert cuts.cutoff(group=5)[:2] == close(alone[:2])


@pytest.mark.parametrize("search", ["f1", "function"])
def test_missing_values_and_weightless_segments(backend, search):
    models = MODELS | {"b": [math.nan, *MODELS["b"][1:]]}
    cuts = ge.best_thresholds(
        TRUTH, models, **SEARCHES[search], by=SHOP, sample_weight=[1] * 6 + [0], missing="drop"
    )
    assert cuts.notes == ["1 of 7 rows had a missing value and were dropped."]
    assert cuts.cutoff("a", "web").confusion.matrix.tolist() == [[0, 0], [0, 2]]
    with pytest.raises(ge.InputError, match=r"model 'a' has no cut-off in group=till: .*no rows count"):
        cuts.cutoff("a", "till")


@pytest.mark.parametrize("search", ["bounded", "cost", "costs per row"])
def test_past_memory(search):
    truth, scores, weights, by = segmented_rows(150_000)
    options = SEARCHES.get(search, {"objective": "cost", "fp_cost": 2, "fn_cost": weights[::-1]})
    options = options | {"by": by, "sample_weight": weights, "backend": "cpu"}
    in_memory = ge.best_thresholds(truth, scores, **options)
    with ge.config(memory_limit="2MB"):
        assert ge.best_thresholds(truth, scores, **options).to_json() == in_memory.to_json()


def test_records_and_the_table():
    cuts = ge.best_thresholds(TRUTH, MODELS, "recall", by={"shop": SHOP}, at_least={"precision": 1})
    assert str(cuts).splitlines() == [
        "shop   rows  model  threshold    recall  tp  fp  fn  tn  precision  predicted_positive_rate",
        "(all)  7     a            0.8  0.6667 *   2   0   1   4     1.0000                   0.2857",
        "             b            0.8  0.6667 *   2   0   1   4     1.0000                   0.2857",
        "app    3     a            0.9  1.0000 *   1   0   0   2     1.0000                   0.3333",
        "             b            0.9  1.0000 *   1   0   0   2     1.0000                   0.3333",
        "till   1     a           none",
        "             b           none",
        "web    3     a            0.3  1.0000 *   2   0   0   1     1.0000                   0.6667",
        "             b            0.8  0.5000     1   0   1   1     1.0000                   0.3333",
        "",
        "7 rows. A score at or above the threshold is flagged. * marks the best model.",
        "a in shop=till: recall or precision is undefined at every threshold, since no row is positive.",
        "b in shop=till: recall or precision is undefined at every threshold, since no row is positive.",
    ]
    records = json.loads(pickle.loads(pickle.dumps(cuts)).to_json())["records"]
    assert [(record["group"], record["threshold"], record["tp"]) for record in records[:3]] == [
        (None, 0.8, 2),
        ({"shop": "app"}, 0.9, 1),
        ({"shop": "till"}, None, None),
    ]
    assert math.isnan(cuts.to_records()[2]["threshold"]) and "no row is positive" in records[2]["note"]
    assert cuts.to_arrow()["shop"].to_pylist() == [None, "app", "till", "web"] * 2
    assert cuts.to_csv().splitlines()[3].startswith('a,till,recall,,,,,,,,,,1,False,"recall or')


def test_without_segments_there_is_no_group_or_note():
    cuts = ge.best_thresholds(TRUTH, MODELS)
    fields = "model objective threshold value tp fp fn tn precision recall predicted_positive_rate rows best"
    assert list(cuts.to_records()[0]) == cuts.to_arrow().column_names == fields.split()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ge.best_thresholds(TRUTH, MODELS, at_least={"f1": 0.9}), "model 'a': no threshold has f1"),
        (lambda: ge.best_thresholds(TRUTH, np.ones((7, 2))), "pass the column of the positive class"),
        (lambda: ge.best_thresholds(TRUTH, MODELS, by=SHOP[1:]), "7 rows but by has 6"),
        (lambda: ge.best_thresholds(TRUTH, MODELS).cutoff(), "model must be one of 'a', 'b', not None"),
        (lambda: ge.best_thresholds(TRUTH, MODELS).cutoff("a", "web"), "has no group 'web'"),
        (lambda: ge.best_thresholds(TRUTH, MODELS, by=SHOP).cutoff("a", "fax"), "it has 'app', 'till'"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ge.InputError, match=message):
        call()
