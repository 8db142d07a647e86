"""Logits, and the metrics of a matrix of classes, against float64 arithmetic, scikit-learn and torch."""

import math
import re

import numpy as np
import pytest
from scipy.special import expit, softmax
from scipy.stats import ttest_rel
from sklearn import metrics as sk

import gpueval as ge
from tests.needs import framework
from tests.oracles import close

MATRIX_METRICS = ["accuracy", "top_k_accuracy(3)", "f1_macro", "log_loss", "perplexity", "brier", "ece"]
BINARY_METRICS = ["accuracy", "f1", "log_loss", "brier", "ece", "roc_auc", "average_precision"]
WIDTHS = [5, 70]  # a matrix of 48 classes or more is read by other code


def class_rows(rows, classes, seed=0, dtype="f4"):
    """Return a truth, informative logits, and weights."""
    random = np.random.default_rng(seed)
    truth = random.permutation(np.arange(rows) % classes)
    logits = random.normal(size=(rows, classes)) * 2
    logits[np.arange(rows), truth] += 3
    return truth, logits.astype(dtype), random.uniform(0.1, 3, rows)


def binary_logits(rows, seed=0, dtype="f4"):
    truth, logits, weights = class_rows(rows, 2, seed, "f8")
    return truth, (logits[:, 1] - logits[:, 0]).astype(dtype), weights


def cross_entropies(truth, logits):
    """Return each row's loss, without the cancellation that logsumexp(x) - x[truth] has near zero."""
    losses = []
    for label, row in zip(truth, np.asarray(logits, np.float64).tolist()):
        *rest, top = sorted(row)
        losses.append(top - row[label] + math.log1p(math.fsum(math.exp(logit - top) for logit in rest)))
    return np.array(losses)


def calibration_error(outcomes, probabilities, weights=None):
    weights = np.ones(len(outcomes)) if weights is None else weights
    bins = np.searchsorted(np.linspace(0, 1, 11)[1:-1].astype("f4"), probabilities)
    return abs(np.bincount(bins, weights * (probabilities - outcomes))).sum() / weights.sum()


def matrix_values(truth, logits, weights=None):
    """Return `MATRIX_METRICS` by name."""
    logits = np.asarray(logits, np.float64)
    probabilities, winners, labels = softmax(logits, axis=1), logits.argmax(1), np.arange(logits.shape[1])
    loss = np.average(cross_entropies(truth, logits), weights=weights)
    top_three = np.argsort(logits, kind="stable")[:, -3:]
    return {
        "accuracy": np.average(truth == winners, weights=weights),
        "top_k_accuracy(3)": np.average((top_three == truth[:, None]).any(1), weights=weights),
        "f1_macro": sk.f1_score(truth, winners, average="macro", sample_weight=weights),
        "log_loss": loss,
        "perplexity": math.exp(loss),
        "brier": np.average(((probabilities - (labels == truth[:, None])) ** 2).sum(1), weights=weights),
        "ece": calibration_error(truth == winners, probabilities.max(1), weights),
    }


def binary_values(truth, logits, weights=None):
    """Return `BINARY_METRICS` by name."""
    logits = np.asarray(logits, np.float64)
    return {
        "accuracy": sk.accuracy_score(truth, logits >= 0, sample_weight=weights),
        "f1": sk.f1_score(truth, logits >= 0, sample_weight=weights),
        "log_loss": np.average(np.logaddexp(0, np.where(truth, -logits, logits)), weights=weights),
        "brier": np.average((expit(logits) - truth) ** 2, weights=weights),
        "ece": calibration_error(truth, expit(logits), weights),
        "roc_auc": sk.roc_auc_score(truth, logits, sample_weight=weights),
        "average_precision": sk.average_precision_score(truth, logits, sample_weight=weights),
    }


def assert_same_records(found, expected):
    """Numbers must agree to 1e-12, and every other field exactly, but a note may list fewer classes."""
    assert len(found) == len(expected)
    for pair in zip(found, expected):
        record, wanted = (
            fields | {"note": re.sub(r"classes \(.*?\)", "classes", fields["note"] or "")} for fields in pair
        )
        assert record == {
            field: pytest.approx(value, rel=1e-12, abs=1e-15, nan_ok=True)
            if isinstance(value, float)
            else value
            for field, value in wanted.items()
        }


def of_logits(truth, logits, metrics, **options):
    return ge.evaluate(truth, logits, metrics=metrics, logits=True, **options).to_dict()


@pytest.mark.parametrize("classes", WIDTHS)
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "i8"])
def test_a_matrix_of_any_type(backend, dtype, classes):
    truth, logits, _ = class_rows(75, classes, dtype=dtype)
    assert of_logits(truth, logits, MATRIX_METRICS) == close(matrix_values(truth, logits))


@pytest.mark.parametrize("classes", [3, 33, 47, 48, 49, 257, 1031])
def test_a_weighted_matrix_of_any_width(backend, classes):
    truth, logits, weights = class_rows(21, classes)
    found = of_logits(truth, logits, MATRIX_METRICS, sample_weight=weights)
    assert found == close(matrix_values(truth, logits, weights))


@pytest.mark.parametrize("classes", WIDTHS)
def test_bfloat16_against_torch(backend, classes):
    torch = framework("torch")
    truth, logits, _ = class_rows(75, classes)
    tensor = torch.tensor(logits, dtype=torch.bfloat16, requires_grad=True)
    widened = tensor.detach().double()
    found = of_logits(torch.tensor(truth), tensor, MATRIX_METRICS)
    assert found == close(matrix_values(truth, widened.numpy()))
    assert found["log_loss"] == close(torch.nn.functional.cross_entropy(widened, torch.tensor(truth)).item())


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i8"])
def test_binary_logits_of_any_type(backend, dtype):
    truth, logits, weights = binary_logits(150, dtype=dtype)
    found = of_logits(truth, logits, BINARY_METRICS, sample_weight=weights)
    assert found == close(binary_values(truth, logits, weights))


@pytest.mark.parametrize("classes", WIDTHS)
@pytest.mark.parametrize(
    ("dtype", "scale"),
    [("f2", 4e3), ("f4", 1e37), ("f8", 1e300), ("f2", 1e-6), ("f4", 1e-40), ("f8", 1e-310)],
)
def test_huge_and_tiny_logits_neither_overflow_nor_clip(backend, dtype, scale, classes):
    truth, logits, _ = class_rows(30, classes, dtype="f8")
    logits = (logits * scale).astype(dtype)
    assert of_logits(truth, logits, ["log_loss", "accuracy"]) == close(
        {"log_loss": cross_entropies(truth, logits).mean(), "accuracy": np.mean(logits.argmax(1) == truth)}
    )


@pytest.mark.parametrize("classes", WIDTHS)
@pytest.mark.parametrize(("dtype", "offset"), [("f4", 1e4), ("f4", -1e4), ("f8", 1e12)])
def test_a_common_offset_costs_no_digits(backend, dtype, offset, classes):
    truth, logits, _ = class_rows(30, classes, dtype="f8")
    logits = (logits + offset).astype(dtype)
    assert of_logits(truth, logits, MATRIX_METRICS) == close(matrix_values(truth, logits))


@pytest.mark.parametrize("classes", WIDTHS)
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("margin", [25, 60, 120, 600])
def test_a_loss_near_zero_keeps_its_digits(backend, margin, dtype, classes):
    truth, logits, _ = class_rows(10, classes, dtype=dtype)
    logits[np.arange(10), truth] += margin
    expected = cross_entropies(truth, logits).mean()
    assert of_logits(truth, logits, "log_loss")["log_loss"] == pytest.approx(expected, rel=1e-12, abs=0)


@pytest.mark.parametrize("logit", [30.5, 200.0, -30.5, -1e30])
def test_a_binary_loss_is_not_clipped(backend, logit):
    logits = np.array([logit, -logit], "f4")
    expected = np.logaddexp(0, -float(logits[0]))
    assert of_logits([1, 0], logits, "log_loss")["log_loss"] == pytest.approx(expected, rel=1e-12, abs=0)


@pytest.mark.parametrize("classes", WIDTHS)
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_minus_infinity_masks_a_class(backend, dtype, classes):
    truth, logits, _ = class_rows(30, classes, dtype=dtype)
    masked = np.random.default_rng(1).random(logits.shape) < 0.7
    masked[0] = True
    logits[masked & (np.arange(classes) != truth[:, None])] = -np.inf
    assert of_logits(truth, logits, MATRIX_METRICS) == close(matrix_values(truth, logits))


@pytest.mark.parametrize("classes", WIDTHS)
@pytest.mark.parametrize("dtype", ["f2", "f8"])
@pytest.mark.parametrize("metric", ["accuracy", "log_loss", "roc_auc"])
def test_a_row_with_every_class_masked_is_refused_if_it_counts(backend, metric, dtype, classes):
    truth, logits, _ = class_rows(12, classes, dtype=dtype)
    logits[[3, 7]], logits[1, 1:] = -np.inf, -np.inf
    with pytest.raises(ge.InputError, match="predictions is minus infinity for every class at row 7"):
        of_logits(truth, logits, metric, sample_weight=np.arange(12) != 3)
    total = ge.Accumulator(metrics=metric, logits=True)
    with pytest.raises(ge.InputError, match=r"predictions .*row 3"):
        total.update(truth, logits)
    deferring = ge.Accumulator(metrics=metric, logits=True, defer_checks=True)
    deferring.update(truth, logits)
    with pytest.raises(ge.InputError, match=r"predictions .*infinit.*row 3"):
        deferring.result()
    counts = np.isfinite(logits).any(axis=1)
    expected = close(of_logits(truth[counts], logits[counts], metric))
    assert of_logits(np.where(counts, truth, -1), logits, metric, ignore_label=-1) == expected
    total.update(truth, logits, sample_weight=counts)
    assert total.result().to_dict() == expected


@pytest.mark.parametrize("start", [38, -900])
def test_a_cut_that_no_probability_can_make_is_given_as_a_logit(backend, start):
    total = ge.Accumulator(metrics="roc_auc", logits=True)
    total.update([0, 0, 1, 1], start + np.arange(4.0))
    with pytest.warns(RuntimeWarning, match=f"is the logit {start + 2}.0,"):
        assert total.best_threshold("f1").value == 1


@pytest.mark.parametrize("other", [1, -np.inf])
def test_a_masked_true_class_has_an_infinite_loss(backend, other):
    logits = np.array([[1, other, -np.inf], [2, 1, 0]], "f4")
    found = of_logits([2, 0], logits, ["accuracy", "log_loss", "perplexity"])
    assert found == {"accuracy": 0.5, "log_loss": math.inf, "perplexity": math.inf}


@pytest.mark.parametrize("classes", WIDTHS)
@pytest.mark.parametrize("metric", ["accuracy", "log_loss", "roc_auc"])
@pytest.mark.parametrize("bad", ["nan", "inf"])
def test_a_bad_logit_is_refused_by_row(backend, bad, metric, classes):
    truth, logits, _ = class_rows(12, classes)
    logits[7, -1] = float(bad)
    with pytest.raises(ge.InputError, match=r"predictions .*row 7"):
        of_logits(truth, logits, metric)


def test_a_row_with_nan_may_be_dropped_beside_masked_classes(backend):
    truth, logits, _ = class_rows(30, 5)
    logits[3, 1], logits[4, truth[4] - 1] = np.nan, -np.inf
    expected = matrix_values(np.delete(truth, 3), np.delete(logits, 3, 0))
    assert of_logits(truth, logits, MATRIX_METRICS, missing="drop") == close(expected)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i8"])
@pytest.mark.parametrize("threshold", [0, 0.2, 0.5, 0.9, 1])
def test_the_threshold_stays_a_probability(backend, threshold, dtype):
    edge = np.array(math.log(threshold / (1 - threshold)) if 0 < threshold < 1 else 0).astype(dtype)
    steps = np.array([-9, 9], dtype)
    near = np.nextafter(edge, steps) if dtype in ("f2", "f4") and edge else []
    logits = np.array([*range(-4, 5), *near, *([] if dtype == "f8" else [edge])], dtype)
    found = of_logits(np.ones(len(logits), int), logits, "recall", task="binary", threshold=threshold)
    assert found["recall"] == close(np.mean(expit(logits.astype("f8")) >= threshold))


def test_logits_within_the_unit_interval_still_go_through_the_sigmoid(backend):
    assert of_logits([0, 1, 1, 1], [0.1, 0.2, 0.7, 0.9], "accuracy") == {"accuracy": 0.75}
    assert ge.evaluate([0, 1, 1, 1], [0.1, 0.2, 0.3, 0.9], metrics="accuracy").value("accuracy") == 0.5


def test_binary_ranking_uses_the_raw_logits(backend):
    assert of_logits([0, 0, 1, 1], [50.0, 60, 55, 70], "roc_auc") == {"roc_auc": 0.75}  # each sigmoid is 1


def test_a_matrix_is_ranked_by_its_softmax(backend):
    truth, logits, weights = class_rows(60, 4)
    logits += np.random.default_rng(1).normal(size=(60, 1)).astype("f4") * 9
    expected = sk.roc_auc_score(
        truth, softmax(logits.astype("f8"), 1), multi_class="ovr", sample_weight=weights
    )
    assert of_logits(truth, logits, "roc_auc", sample_weight=weights)["roc_auc"] == close(expected)


def test_the_columns_are_the_classes_even_if_the_truth_lacks_some(backend):
    truth, logits = np.array([1, 3, 3]), class_rows(3, 5)[1]
    assert of_logits(truth, logits, MATRIX_METRICS) == close(matrix_values(truth, logits))


@pytest.mark.parametrize("labels", [[30, -1, 7, 12], ["owl", "cat", "elk", "ant"]])
def test_labels_name_the_columns(backend, labels):
    truth, logits, _ = class_rows(40, 4)
    found = of_logits(np.array(labels)[truth], logits, MATRIX_METRICS, labels=labels)
    assert found == close(matrix_values(truth, logits))


def test_two_columns_of_predict_proba_are_a_binary_model(backend):
    truth, logits, _ = binary_logits(80, dtype="f8")
    both = np.column_stack([expit(-logits), expit(logits)])
    assert ge.evaluate(truth, both).to_dict() == ge.evaluate(truth, both[:, 1]).to_dict()
    assert ge.evaluate(truth, both, metrics=BINARY_METRICS).to_dict() == close(binary_values(truth, logits))


@pytest.mark.parametrize("labels", [None, ["yes", "no"]])
@pytest.mark.parametrize("positive", ["no", "yes"])
def test_two_columns_follow_the_positive_class(backend, positive, labels):
    truth, logits, _ = binary_logits(80, dtype="f8")
    words, of_class = np.array(["no", "yes"])[truth], {"no": expit(-logits), "yes": expit(logits)}
    both = np.column_stack([of_class[label] for label in labels or ["no", "yes"]])
    report = ge.evaluate(words, both, metrics="average_precision", pos_label=positive, labels=labels)
    expected = sk.average_precision_score(words == positive, of_class[positive])
    assert report.value("average_precision") == close(expected)


def test_two_columns_of_logits_go_through_the_softmax(backend):
    truth, logits, _ = class_rows(80, 2)
    expected = binary_values(truth, logits[:, 1].astype("f8") - logits[:, 0])
    assert of_logits(truth, logits, BINARY_METRICS) == close(expected)


def test_two_columns_are_both_checked(backend):
    both = np.array([[0.5, 0.5], [np.nan, 0.2], [0.1, 0.9]])
    with pytest.raises(ge.InputError, match="row 1"):
        ge.evaluate([0, 0, 1], both)
    both[1, 0] = 0.3
    assert any("do not sum to 1 in 1 row" in note for note in ge.evaluate([0, 0, 1], both).notes)


@pytest.mark.parametrize("classes", WIDTHS)
@pytest.mark.parametrize("logits", [True, False])
def test_ties_in_the_top_k_count_as_in_scikit_learn(backend, logits, classes):
    truth, _, weights = class_rows(60, classes)
    scores = np.random.default_rng(1).integers(0, 3, (60, classes)).astype("f4") / 4
    scores[:5], scores[5:9, ::2] = 0.0, -0.0
    options = {"labels": np.arange(classes), "sample_weight": weights}
    expected = {
        f"top_k_accuracy({k})": sk.top_k_accuracy_score(truth, scores, k=k, **options)
        for k in (1, 2, 4, classes - 2)
    }
    found = ge.evaluate(truth, scores, metrics=list(expected), logits=logits, **options)
    assert found.to_dict() == close(expected)


def test_every_class_is_in_the_top_k_of_as_many_or_more(backend):
    truth, logits, _ = class_rows(20, 5)
    assert set(of_logits(truth, logits, ["top_k_accuracy(5)", "top_k_accuracy(99)"]).values()) == {1}


@pytest.mark.parametrize("classes", WIDTHS)
def test_even_odds_have_a_perplexity_of_the_number_of_classes(backend, classes):
    assert of_logits([0, 1, 2], np.full((3, classes), 7.0), "perplexity")["perplexity"] == close(classes)


@pytest.mark.parametrize("classes", WIDTHS)
def test_the_same_metrics_of_probabilities(backend, classes):
    truth, logits, weights = class_rows(75, classes, dtype="f8")
    found = ge.evaluate(truth, softmax(logits, 1), metrics=MATRIX_METRICS, sample_weight=weights)
    assert found.to_dict() == close(matrix_values(truth, logits, weights))


def test_the_ece_of_a_matrix_by_hand(backend):
    probabilities = [[0.75, 0.125, 0.125], [0.75, 0.25, 0], [0, 0, 1], [0.25, 0.375, 0.375]]
    report = ge.evaluate([0, 1, 2, 1], probabilities, metrics="ece")
    assert report.value("ece") == close((abs(1.5 - 1) + 0 + abs(0.375 - 1)) / 4)


def test_a_segment_equals_its_rows_alone(backend):
    truth, logits, weights = class_rows(60, 5)
    by = np.arange(60) % 2
    report = ge.evaluate(truth, logits, metrics=MATRIX_METRICS, logits=True, by=by, sample_weight=weights)
    for group in (0, 1):
        expected = matrix_values(truth[by == group], logits[by == group], weights[by == group])
        assert {name: report.value(name, group=group) for name in expected} == close(expected)


def test_intervals_equal_those_of_the_probabilities(backend):
    truth, logits, _ = class_rows(40, 5, dtype="f8")
    options = {"metrics": MATRIX_METRICS, "ci": 0.9, "resamples": 20}
    found = ge.evaluate(truth, logits, logits=True, **options).to_records()
    for record, expected in zip(found, ge.evaluate(truth, softmax(logits, 1), **options).to_records()):
        assert record["lower"] <= record["value"] <= record["upper"]
        assert [record["lower"], record["upper"]] == close([expected["lower"], expected["upper"]])


def test_compare_takes_logits(backend):
    truth, first, _ = class_rows(50, 5)
    second = first + class_rows(50, 5, seed=1)[1]
    [test] = ge.compare(truth, {"a": first, "b": second}, metric="log_loss", logits=True).to_records()
    losses = cross_entropies(truth, first), cross_entropies(truth, second)
    assert test["difference"] == close(losses[0].mean() - losses[1].mean())
    assert test["statistic"] == close(ttest_rel(*losses).statistic)


@pytest.mark.parametrize("classes", WIDTHS)
def test_both_back_ends_check_each_other(to_gpu, classes):
    truth, logits, _ = class_rows(40, classes)
    found = of_logits(to_gpu(truth), to_gpu(logits), MATRIX_METRICS, backend="both")
    assert found == close(matrix_values(truth, logits))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"logits": "yes"}, "logits must be True or False"),
        ({"logits": True, "metrics": "mse"}, "logits applies to classification|mse is not a metric"),
        ({"logits": True, "task": "regression"}, "logits applies to classification"),
        ({"logits": True, "threshold": 2.5}, "threshold is still a probability"),
        ({"metrics": "top_k_accuracy(0)"}, "whole number k of at least 1"),
        ({"metrics": "top_k_accuracy(1.5)"}, "whole number k of at least 1"),
        ({"metrics": "top_k_accuracy"}, r"top_k_accuracy\("),
        ({"metrics": "top_k_accuracy(2)"}, r"top_k_accuracy\(2\)"),
        ({"metrics": "log_loss"}, r"\[0, 1\]"),
    ],
)
def test_a_bad_option_is_refused(options, message):
    with pytest.raises(ge.InputError, match=message):
        ge.evaluate([0, 1, 1], [-2.5, 0.5, 3.0], **options)


def test_a_class_without_a_column_is_refused_by_row(backend):
    with pytest.raises(ge.InputError, match=r"y_true .*row 2: 5"):
        of_logits([0, 1, 5], np.zeros((3, 3)), "accuracy")


def test_logits_beside_labels_are_answered():
    report = ge.evaluate([0, 1, 2], [0, 1, 1], task="multiclass", metrics="accuracy", logits=True)
    assert any("logits" in note for note in report.notes)
