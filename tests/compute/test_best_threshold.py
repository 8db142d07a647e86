import math
from fractions import Fraction

import numpy as np
import pytest

import gpueval as ge
from gpueval.formulas.registry import METRICS
from tests.oracles import EDGE_SIZES, NUMBER_TYPES, binary_rows, close, step_table

pytestmark = pytest.mark.usefixtures("backend")

# In exact arithmetic, so that a tie is a tie. A division by zero is an undefined value.
EXACT = {
    "f1": lambda tp, fp, fn, tn: 2 * tp / (2 * tp + fp + fn),
    "fbeta(2)": lambda tp, fp, fn, tn: 5 * tp / (5 * tp + 4 * fn + fp),
    "precision": lambda tp, fp, fn, tn: tp / (tp + fp),
    "recall": lambda tp, fp, fn, tn: tp / (tp + fn),
    "fpr": lambda tp, fp, fn, tn: fp / (fp + tn),
    "npv": lambda tp, fp, fn, tn: tn / (tn + fn),
    "youden": lambda tp, fp, fn, tn: tp / (tp + fn) - fp / (fp + tn),
    "accuracy": lambda tp, fp, fn, tn: (tp + tn) / (tp + fp + fn + tn),
    "balanced_accuracy": lambda tp, fp, fn, tn: (tp / (tp + fn) + tn / (fp + tn)) / 2,
    "f1_macro": lambda tp, fp, fn, tn: tp / (2 * tp + fp + fn) + tn / (2 * tn + fp + fn),
    "predicted_positive_rate": lambda tp, fp, fn, tn: (tp + fp) / (tp + fp + fn + tn),
}
CELLS = ("tp", "fp", "fn", "tn")


def brute_force(truth, scores, weights, objective, at_least, at_most, costs):
    feasible = []
    for threshold in [math.inf, *np.unique(scores)[::-1].tolist()]:
        cells = 2 * (scores < threshold) + (truth == 0)
        counts = [Fraction(weights[cells == cell].sum()) for cell in range(4)]
        cost = sum(
            (weights * costs.get(f"{name}_cost", 0))[cells == cell].sum() for cell, name in enumerate(CELLS)
        )
        try:
            values = {
                name: cost if name == "cost" else EXACT[name](*counts)
                for name in (objective, *at_least, *at_most)
            }
        except ZeroDivisionError:
            continue
        floors, caps = (
            [(float(values[name]), bound) for name, bound in bounds.items()] for bounds in (at_least, at_most)
        )
        if all(value >= bound for value, bound in floors) and all(value <= bound for value, bound in caps):
            feasible.append((threshold, values[objective], counts))
    return (min if objective in ("cost", "fpr") else max)(
        feasible, key=lambda candidate: candidate[1], default=None
    )


@pytest.mark.parametrize("seed", range(12))
def test_against_brute_force(seed):
    random, rows = np.random.default_rng(seed), 5 + 6 * seed
    truth, scores, _ = binary_rows(rows, seed, "f4" if seed % 2 else "f8")
    scores = scores.round(1)
    weights = np.r_[1, 1, random.integers(0, 9, rows - 2) / 4] if seed % 3 else None
    scores[np.equal(weights, 0) & np.ones(rows, bool)] = scores[0]  # the oracle would try their thresholds
    per_row = {
        "fp_cost": 3,
        "fn_cost": random.integers(0, 9, rows),
        "tp_cost": -random.integers(0, 4, rows) / 2,
    }
    constraints = [
        ({}, {}),
        ({"precision": 0.75}, {}),
        ({"recall": 0.5, "npv": 0.4}, {"predicted_positive_rate": 0.5}),
    ]
    searches = [(name, *bounds, {}) for name in list(EXACT)[:-1] for bounds in constraints]
    for costs in ({"fp_cost": 1, "fn_cost": 2, "tn_cost": -0.5}, per_row):
        searches += [("cost", *bounds, costs) for bounds in constraints] + [
            ("recall", {}, {"cost": rows}, costs)
        ]

    for objective, at_least, at_most, costs in searches:
        expected = brute_force(
            truth, scores, np.ones(rows) if weights is None else weights, objective, at_least, at_most, costs
        )
        options = {"at_least": at_least, "at_most": at_most, "sample_weight": weights, **costs}
        if expected is None:
            with pytest.raises(ge.InputError, match="the closest"):
                ge.best_threshold(truth, scores, objective, **options)
            continue
        threshold, value, confusion = ge.best_threshold(truth, scores, objective, **options)
        assert (threshold, value) == (expected[0], close(float(expected[1]))), (objective, options)
        assert [getattr(confusion, cell) for cell in CELLS] == expected[2]


@pytest.mark.parametrize("weighted", [False, True])
def test_every_metric_of_a_confusion_is_an_objective(weighted):
    truth, scores, weights = binary_rows(120)
    sweep = ge.sweep(truth, scores, sample_weight=weights * 1e120 if weighted else None)
    tallies = sweep.at([math.inf, *sweep.thresholds])
    for name, metric in METRICS.items():
        if metric.tally is not ge.Confusion:
            continue
        arguments, name = ([0.3], f"{name}(0.3)") if metric.parameter else ([], name)
        values = [metric.measure(tally, *arguments).value for tally in tallies]
        if metric.direction == "none":
            assert sweep.best("recall", at_most={name: 1}).value == 1
        else:
            assert sweep.best(name).value == close(
                (np.nanmax if metric.direction == "higher" else np.nanmin)(values)
            ), name


@pytest.mark.parametrize("rows", EDGE_SIZES[::2])
def test_sizes_around_edges(rows):
    truth, scores, weights = binary_rows(rows, rows)
    thresholds, tp, fp = step_table(truth, scores)
    assert ge.best_threshold(truth, scores).threshold == thresholds[np.argmax(2 * tp / (tp + fp + tp[-1]))]
    exposure = abs(scores.astype(float)) * 3
    _, saved, _ = step_table(truth, scores, weights * exposure)
    costs = np.r_[saved[-1], saved[-1] - saved + 2 * step_table(truth, scores, weights)[2]]
    cut = ge.best_threshold(truth, scores, "cost", fp_cost=2, fn_cost=exposure, sample_weight=weights)
    assert (cut.threshold, cut.value) == (np.r_[math.inf, thresholds][costs.argmin()], close(costs.min()))


def test_zero_by_zero_does_not_win():
    assert ge.best_threshold([0, 1, 0], [0.9, 0.5, 0.1])[:2] == (0.5, 2 / 3)


def test_the_highest_of_equally_good_thresholds_wins():
    assert ge.best_threshold([1, 1, 0, 1, 0, 0], [6, 5, 4, 3, 2, 1], "youden")[:2] == (5, 2 / 3)
    alternating = np.arange(70_000) % 2, np.arange(70_000)  # every other threshold ties, in every span
    assert ge.best_threshold(*alternating, "balanced_accuracy").threshold == 69_999


@pytest.mark.parametrize("dtype", NUMBER_TYPES)
def test_neighbouring_scores_are_separated(dtype):
    high = np.ones(1, dtype) if dtype[0] in "?f" else np.array([np.iinfo(dtype).max], dtype)
    scores = np.r_[np.nextafter(high, 0 * high) if dtype[0] == "f" else high ^ high.dtype.type(1), high]
    assert ge.best_threshold([0, 1], scores)[:2] == (high.item(), 1)
    assert ge.best_threshold([0, 1], scores, "cost", fp_cost=1, fn_cost=[0, 5])[:2] == (high.item(), 0)


def test_flagging_nobody_can_win():
    cut = ge.best_threshold([0, 1], [0.9, 0.1], "cost", fp_cost=5, fn_cost=1)
    assert (cut.threshold, cut.value, cut.confusion.matrix.tolist()) == (math.inf, 1, [[1, 0], [1, 0]])


def test_a_small_total_is_not_lost_beside_large_costs():
    assert ge.best_threshold([1, 0, 1], [3, 2, 1], "cost", fp_cost=1e-3, fn_cost=[1e12, 0, 7.7]).value == 1e-3


def test_a_function_of_the_counts_on_a_sum_of_sweeps():
    truth, scores, _ = binary_rows(300)
    total = ge.sweep(truth[:99], scores[:99]) + ge.sweep(truth[99:], scores[99:])
    for bounds in (None, {"recall": 0.9}):
        expected = ge.best_threshold(truth, scores, "precision", at_least=bounds)[:2]
        assert (
            total.best(EXACT["precision"], at_least=bounds)[:2]
            == total.best("precision", at_least=bounds)[:2]
            == expected
        )


def test_a_missing_cost_is_refused_or_dropped():
    rows, costs = (
        (["n", "y", "y"], [0.2, 0.1, 0.9], "cost"),
        {"pos_label": "y", "fp_cost": 1, "fn_cost": [0, math.nan, 3]},
    )
    with pytest.raises(ge.InputError, match="fn_cost is NaN at row 1"):
        ge.best_threshold(*rows, **costs)
    cut = ge.best_threshold(*rows, **costs, missing="drop")
    assert (cut.threshold, cut.value, cut.confusion.dropped) == (0.9, 0, 1)


@pytest.mark.parametrize(
    ("truth", "objective", "options", "message"),
    [
        (
            [0, 1, 0],
            "f1",
            {"at_least": {"precision": 0.9}},
            "precision at least 0.9; the closest, 2, has precision 0.5",
        ),
        ([0, 0, 0], "recall", {}, "undefined at every threshold, since no row is positive"),
        ([0, 0, 0], "accuracy", {"at_least": {"recall": 0}}, "undefined at every threshold"),
        ([0, 1, 0], "roc_auc", {}, "does not depend on a threshold"),
        ([0, 1, 0], "predicted_positive_rate", {}, "better than another"),
        ([0, 1, 0], "cost", {}, "needs at least one of"),
        ([0, 1, 0], "f1", {"fp_cost": 1}, "costs are given"),
        ([0, 1, 0], "cost", {"fp_cost": math.inf}, "fp_cost must be a finite number"),
        ([0, 1, 0], "cost", {"fp_cost": [1, 2]}, "3 rows but fp_cost has 2"),
        ([0, 1, 0], "f1", {"at_most": 0.1}, "at_most must map"),
        ([0, 1, 0], "f1", {"sample_weight": [0, 0, 0]}, "no rows count"),
        ([0, 1, 0], lambda *counts: 1.0, {}, "a number for each of the 4 thresholds"),
    ],
)
def test_what_cannot_be_searched_is_refused(truth, objective, options, message):
    with pytest.raises(ge.InputError, match=message):
        ge.best_threshold(truth, [1, 2, 3], objective, **options)


def test_a_sweep_takes_no_cost_per_row():
    with pytest.raises(ge.InputError, match="best_threshold takes one per row"):
        ge.sweep([0, 1], [1, 2]).best("cost", fp_cost=np.ones(2))


def test_the_gains_table():
    table = ge.sweep([1] * 3 + [0, 1] + [0] * 15, np.arange(20, 0, -1)).gains_table()
    assert table.threshold.tolist() == list(range(19, 0, -2))
    assert (table.positives[:4].tolist(), table.lift[:4].tolist()) == ([2, 1, 1, 0], [5, 2.5, 2.5, 0])
    assert (table.gain[:4].tolist(), table.cumulative_lift[[1, 9]].tolist()) == ([0.5, 0.75, 1, 1], [3.75, 1])
    tied = ge.sweep([1, 1, 0, 0], [2, 1, 1, 1], sample_weight=[1, 1, 1, 1]).gains_table(2)
    assert (tied.rows.tolist(), tied.rate) == ([2, 2], close([2 / 3, 1 / 3]))


@pytest.mark.parametrize("rows", [12, 40, 1000])
def test_rounding_does_not_decide_a_bound_that_is_met_exactly(rows):
    truth, scores = np.arange(rows) % 2, np.arange(rows)
    cap = {"at_most": {"predicted_positive_rate": 0.25}, "at_least": {"precision": 0.5}}
    expected = ge.best_threshold(truth, scores, "recall", **cap).threshold
    assert (
        ge.best_threshold(truth, scores, "recall", sample_weight=np.full(rows, 0.1), **cap).threshold
        == expected
    )
    exposure = np.random.default_rng(rows).uniform(1, 999, rows).round(2)
    assert ge.best_threshold(truth, scores, "precision", fn_cost=exposure, at_most={"cost": 0}).threshold == 1
