"""The metrics of the top rows, and of the best threshold within a bound, against exact fractions."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from scipy.special import softmax

import gpueval as ge
from gpueval.formulas.registry import find_metric
from tests.evaluation.inference.oracles import drawn_counts, numbers
from tests.oracles import binary_rows, close

BOUNDS = ["0", "0.1", "0.25", "0.6", "0.9", "1"]
METRICS = [
    *(f"{name}_at_k({k})" for name in ("precision", "recall") for k in (1, 7, 40, 10**6)),
    *(f"lift_at_share({share})" for share in ("0.001", "0.1", "0.5", "1")),
    *(
        f"{name}({bound})"
        for name in ("recall_at_fpr", "recall_at_precision", "precision_at_recall")
        for bound in BOUNDS
    ),
]
ONE_OF_EACH = [
    "precision_at_k(40)",
    "recall_at_k(700)",
    "lift_at_share(0.3)",
    "recall_at_fpr(0.1)",
    "recall_at_precision(0.8)",
    "precision_at_recall(1)",
]


def by_definition(metrics, truth, scores, weights=None):
    """Weights and bounds are read as the decimals that they spell, so 0.1 + 0.2 is exactly 0.3."""
    weights = (
        [1] * len(truth) if weights is None else [Fraction(str(w)) for w in np.asarray(weights).tolist()]
    )
    ties = {}
    for label, score, weight in zip(np.asarray(truth).tolist(), np.asarray(scores).tolist(), weights):
        if weight:
            ties.setdefault(score, [Fraction(0), Fraction(0)])[1 - label] += weight
    ties = [ties[score] for score in sorted(ties, reverse=True)]
    steps = list(itertools.accumulate(ties, lambda before, tie: (before[0] + tie[0], before[1] + tie[1])))
    positives, negatives = steps[-1] if steps else (0, 0)
    total = positives + negatives

    def in_top(room):
        found = 0
        for tp, fp in ties:
            taken = min(room, tp + fp)
            found, room = found + taken * tp / (tp + fp), room - taken
        return found

    definitions = {
        "precision_at_k": lambda k: in_top(k) / min(k, total),
        "recall_at_k": lambda k: in_top(k) / positives,
        "lift_at_share": lambda share: in_top(share * total) / (share * total) / (positives / total),
        "recall_at_fpr": lambda x: max([0] + [tp for tp, fp in steps if fp / negatives <= x]) / positives,
        "recall_at_precision": lambda x: (
            max([0] + [tp for tp, fp in steps if tp / (tp + fp) >= x]) / positives
        ),
        "precision_at_recall": lambda x: max(tp / (tp + fp) for tp, fp in steps if tp / positives >= x),
    }

    def value(metric):
        name, _, number = metric.removesuffix(")").partition("(")
        try:
            return float(definitions[name](Fraction(number)))
        except ZeroDivisionError:
            return math.nan

    return list(map(value, metrics))


def near(expected):
    return pytest.approx(np.array(expected), rel=1e-11, abs=1e-13, nan_ok=True)


def values(*arguments, **options):
    return numbers(ge.evaluate(*arguments, **options), ["value"])[:, 0]


def test_a_case_worked_by_hand(backend):
    """The three rows with the score 0.5 hold one positive, so each place among them is worth a third."""
    tally = ge.sweep([1, 0, 1, 0, 1, 0], [0.9, 0.5, 0.5, 0.5, 0.2, 0.1])
    assert [tally.precision_at_k(k) for k in (1, 2, 4, 6)] == close([1, 2 / 3, 1 / 2, 1 / 2])
    assert tally.recall_at_k(k=3) == close(5 / 9)
    assert tally.lift_at_share(0.25) == close((1 + 1 / 6) / 1.5 / 0.5)
    assert [tally.recall_at_fpr(x) for x in (0, 0.66, 2 / 3)] == [1 / 3, 1 / 3, 1]
    assert [tally.recall_at_precision(x) for x in (0.6, 0.61)] == [1, 1 / 3]
    assert [tally.precision_at_recall(x) for x in (1 / 3, 0.5)] == [1, 0.6]


def test_a_tie_gives_the_mean_over_the_ways_to_break_it():
    truth, scores = np.array([1, 0, 1, 1, 0, 0]), np.array([3, 2, 2, 2, 2, 1])
    orders = [order for order in itertools.permutations(range(6)) if (np.diff(scores[[*order]]) <= 0).all()]
    for k in range(1, 7):
        expected = np.mean([truth[[*order[:k]]].mean() for order in orders])
        assert ge.sweep(truth, scores).precision_at_k(k) == close(expected)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("digits", [0, 3])
def test_all_rows_and_segments(backend, digits, weighted):
    """Segment 0 has no positive, 1 no negative, and 4 one row. Sums of tenths land on edges and bounds."""
    truth, scores, _ = binary_rows(400)
    scores, random = scores.round(digits), np.random.default_rng(1)
    by = random.choice(4, len(truth), p=[0.05, 0.05, 0.2, 0.7])
    by[5], truth[by == 0], truth[by == 1] = 4, 0, 1
    weights = random.choice([0.1, 0.2, 0.7, 3], len(truth)) if weighted else None
    expected = [
        by_definition(METRICS, truth[rows], scores[rows], weights[rows] if weighted else None)
        for rows in [by >= 0, *(by == group for group in range(5))]
    ]
    report = ge.evaluate(truth, scores, metrics=METRICS, by=by, sample_weight=weights)
    found = [[report.value(name, group=group) for name in METRICS] for group in [None, *range(5)]]
    assert np.array(found) == near(expected)
    assert all(record["note"] for record in report.to_records() if math.isnan(record["value"]))


def test_many_spans_and_rows_past_memory(backend):
    truth, scores, _ = binary_rows(150_000 if backend == "cpu" else 12_000)
    scores, by = scores.round(2), np.arange(len(truth)) % 2
    expected = [by_definition(ONE_OF_EACH, truth[rows], scores[rows]) for rows in (by >= 0, by == 0, by == 1)]
    for limit in [None, "2MB"] if backend == "cpu" else [None]:
        with ge.config(memory_limit=limit):
            report = ge.evaluate(truth, scores, metrics=ONE_OF_EACH, by=by)
        found = [[report.value(name, group=group) for name in ONE_OF_EACH] for group in (None, 0, 1)]
        assert np.array(found) == near(expected)


def test_rare_positives():
    """The CPU then takes the negatives between two positives as one step."""
    random = np.random.default_rng(0)
    truth = random.random(150_000) < 0.002
    scores = (random.normal(size=len(truth)) + 3 * truth).round(2)
    expected = by_definition(ONE_OF_EACH, truth, scores)
    assert values(truth, scores, metrics=ONE_OF_EACH, backend="cpu") == near(expected)


def test_a_class_far_lighter_than_the_other(backend):
    truth, scores, _ = binary_rows(200)
    weights = np.where(truth, 2.0**-80, 1.5)
    metrics = ["recall_at_k(20)", "lift_at_share(0.315)", "recall_at_fpr(0.1)"]
    expected = by_definition(metrics, truth, scores, weights)
    assert values(truth, scores, metrics=metrics, sample_weight=weights) == near(expected)


@pytest.mark.parametrize("weighted", [False, True])
def test_intervals_are_percentiles_of_resamples(backend, weighted):
    rows, resamples = (20_000 if backend == "cpu" else 600), 3
    truth, scores, weights = binary_rows(rows)
    scores, weights = scores.round(2), (4 * weights).round() / 4 if weighted else None
    resampled = [
        by_definition(ONE_OF_EACH, truth, scores, counts * weights if weighted else counts)
        for counts in drawn_counts(np.ones(rows), resamples, 0)
    ]
    options = {"sample_weight": weights, "weight_kind": "sampling"} if weighted else {}
    report = ge.evaluate(truth, scores, metrics=ONE_OF_EACH, ci=0.5, resamples=resamples, **options)
    value = numbers(report, ["value"])[:, 0]
    low, high = np.quantile(resampled, [0.25, 0.75], axis=0)
    assert near([np.minimum(low, value), np.maximum(high, value)]) == numbers(report).T


def test_a_mean_over_classes_leaves_out_those_that_the_truth_lacks():
    random = np.random.default_rng(0)
    truth, matrix = random.integers(0, 2, 50), random.dirichlet([1] * 3, 50)
    options = {"metrics": "precision_at_k(5)", "task": "multiclass", "ci": 0.9}
    expected = np.mean([ge.sweep(truth == code, matrix[:, code]).precision_at_k(5) for code in (0, 1)])
    report = ge.evaluate(truth, matrix, labels=[0, 1, 2], **options)
    assert report.value("precision_at_k(5)") == close(expected)
    assert numbers(report) == near(numbers(ge.evaluate(truth, matrix[:, :2], **options)))
    assert "left out" in report.to_records()[0]["note"]


def test_a_matrix_of_logits_is_ranked_by_its_softmax():
    random = np.random.default_rng(0)
    truth = random.integers(0, 3, 200)
    logits = random.normal(size=(200, 3)) + 2 * np.eye(3)[truth] + 5 * random.normal(size=(200, 1))
    expected = [by_definition(ONE_OF_EACH, truth == code, softmax(logits, 1)[:, code]) for code in range(3)]
    assert values(truth, logits, metrics=ONE_OF_EACH, logits=True) == near(np.mean(expected, axis=0))


def test_a_comparison_finds_the_better_model():
    truth, scores, _ = binary_rows(2000)
    models = {"sharp": scores + 2 * truth, "blunt": scores}
    [record] = ge.compare(truth, models, metric="recall_at_fpr(0.1)", baseline="blunt").to_records()
    [sharp], [blunt] = (by_definition(["recall_at_fpr(0.1)"], truth, model) for model in models.values())
    assert 0 < record["lower"] < record["difference"] == close(sharp - blunt)


def test_values_that_come_with_a_reason():
    tally = ge.sweep([0, 1, 1], [0.9, 0.5, 0.1])
    with pytest.warns(ge.UndefinedMetricWarning, match="fewer than 10 rows, so all of them count"):
        assert tally.precision_at_k(10) == close(2 / 3)
    with pytest.warns(ge.UndefinedMetricWarning, match="no threshold has precision at least 0.9"):
        assert tally.recall_at_precision(0.9) == 0
    assert ge.sweep([0, 0], [0.9, 0.5]).precision_at_k(1) == 0


def test_no_rows(backend):
    report = ge.evaluate(
        [0, 1], [0.2, 0.7], task="binary", metrics=ONE_OF_EACH, sample_weight=[0, 0], by=[0, 1]
    )
    assert {(str(record["value"]), record["note"]) for record in report.to_records()} == {
        ("nan", "no rows count")
    }


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        ("precision_at_k(0.1)", "k must be a whole number of at least 1, not 0.1"),
        ("recall_at_k(inf)", "k must be a whole number"),
        ("lift_at_share(10)", "share must be above 0 and at most 1"),
        ("lift_at_share(0)", "share must be above 0"),
        ("recall_at_fpr(5)", "max_fpr must be from 0 to 1"),
        ("recall_at_precision(nan)", "min_precision must be from 0 to 1"),
        ("precision_at_recall(-1)", "min_recall must be from 0 to 1"),
        ("precision_at_k", r"as in 'precision_at_k\(10\)'"),
    ],
)
def test_a_parameter_is_refused_before_any_row_is_read(metric, message):
    with pytest.raises(ge.InputError, match=message):
        find_metric(metric)
