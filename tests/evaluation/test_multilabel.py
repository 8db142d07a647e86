"""`task="multilabel"`, against scikit-learn."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn import metrics as sk

import gpueval as ge
from tests.evaluation.test_logits import assert_same_records
from tests.oracles import close
from tests.registry import profit, shortfall

NAMES = ["sea", "dog", "sky"]
COUNTED = [
    f"{name}_{average}"
    for name in ("precision", "recall", "f1", "jaccard")
    for average in ("macro", "micro", "weighted")
]
METRICS = [*COUNTED, "roc_auc", "average_precision", "log_loss"]


def label_rows(rows, labels=3, seed=0):
    """Return a truth of 0 and 1, informative logits, and weights."""
    random = np.random.default_rng(seed)
    truth = (random.random((rows, labels)) < np.linspace(0.3, 0.6, labels)).astype(int)
    return truth, random.normal(size=truth.shape) + 1.5 * truth - 0.7, random.uniform(0.1, 3, rows)


def label_values(truth, probabilities, weights=None, threshold=0.5):
    values = {}
    for metric in COUNTED:
        name, average = metric.split("_")
        score = getattr(sk, f"{name}_score")
        values[metric] = score(truth, probabilities >= threshold, average=average, sample_weight=weights)
    return values | {
        "roc_auc": sk.roc_auc_score(truth, probabilities, sample_weight=weights),
        "average_precision": sk.average_precision_score(truth, probabilities, sample_weight=weights),
        "log_loss": np.mean(
            [sk.log_loss(*pair, sample_weight=weights) for pair in zip(truth.T, probabilities.T)]
        ),
    }


def multilabel(truth, models, metrics=METRICS, **options):
    return ge.evaluate(truth, models, task="multilabel", metrics=metrics, **options)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("threshold", [None, 0.3])
@pytest.mark.parametrize("logits", [False, True])
def test_against_scikit_learn(backend, logits, threshold, weighted):
    truth, scores, weights = label_rows(60)
    weights = weights if weighted else None
    model = scores if logits else expit(scores)
    report = multilabel(truth, model, logits=logits, threshold=threshold, sample_weight=weights)
    assert report.to_dict() == close(label_values(truth, expit(scores), weights, threshold or 0.5))
    assert report.to_records()[0]["rows"] == 60


@pytest.mark.parametrize("dtype", ["?", "i8", "f4"])
def test_zeros_and_ones_of_any_type(backend, dtype):
    truth, scores, _ = label_rows(40, labels=37)
    expected = label_values(truth, expit(scores))
    report = multilabel(truth.astype(dtype), (scores >= 0).astype(dtype), COUNTED)
    assert report.to_dict() == close({name: expected[name] for name in COUNTED})


def test_the_default_metrics(backend):
    truth, scores, _ = label_rows(40)
    names = ["precision_macro", "recall_macro", "f1_macro", "f1_micro", "roc_auc", "average_precision"]
    expected = label_values(truth, expit(scores))
    assert multilabel(truth, expit(scores), None).to_dict() == close({name: expected[name] for name in names})
    assert list(multilabel(truth, scores, None).to_dict()) == names[-2:]  # no hidden sigmoid


def test_a_segment_equals_its_rows_alone(backend):
    truth, scores, weights = label_rows(60)
    by = np.arange(60) % 2
    report = multilabel(truth, scores, logits=True, by=by, sample_weight=weights)
    for group in (0, 1):
        expected = label_values(truth[by == group], expit(scores[by == group]), weights[by == group])
        assert {name: report.value(name, group=group) for name in METRICS} == close(expected)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_the_labels_may_be_on_any_axis(backend, axis):
    truth, scores, weights = label_rows(40)
    masks, images = (np.moveaxis(array.reshape(2, 4, 5, 3), -1, axis).copy() for array in (truth, scores))
    report = multilabel(masks, images, logits=True, class_axis=axis, sample_weight=weights.reshape(2, 4, 5))
    assert report.to_dict() == close(label_values(truth, expit(scores), weights))


@pytest.mark.parametrize("backend_option", ["cuda", "both"])
def test_half_floats_on_a_card(to_gpu, backend_option):
    truth, scores, _ = label_rows(40)
    scores = scores.astype("f2")
    report = multilabel(to_gpu(truth.astype("u1")), to_gpu(scores), logits=True, backend=backend_option)
    assert report.to_dict() == close(label_values(truth, expit(scores.astype("f8"))))


def test_in_parts_under_a_memory_limit(backend):
    truth, scores, _ = label_rows(900)
    with ge.config(memory_limit="30kB"):
        report = multilabel(truth, scores, logits=True)
    assert report.to_dict() == close(label_values(truth, expit(scores)))


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_frames_are_matched_by_their_names(backend, library):
    frame = pytest.importorskip(library).DataFrame
    truth, scores, _ = label_rows(40)
    model = frame({name: expit(scores[:, NAMES.index(name)]) for name in sorted(NAMES)})
    report = multilabel(frame(dict(zip(NAMES, truth.T))), model, "f1_macro", per_class=True)
    expected = sk.f1_score(truth, scores >= 0, average=None)
    assert [report.value("f1", label=name) for name in NAMES] == close(expected.tolist())
    assert report.value("f1_macro") == close(expected.mean())


def test_a_sparse_truth(backend):
    truth, scores, _ = label_rows(40)
    assert multilabel(sparse.csr_array(truth), expit(scores)).to_dict() == close(
        label_values(truth, expit(scores))
    )


def test_each_label_is_a_binary_task_with_its_own_interval(backend):
    truth, scores, _ = label_rows(40)
    options = {"logits": True, "ci": 0.9, "resamples": 20, "method": "bootstrap"}
    metrics = ["recall_macro", "f1_macro", "roc_auc", "log_loss"]
    records = multilabel(truth, scores, metrics, labels=NAMES, per_class=True, **options).to_records()
    for index, name in enumerate(NAMES):
        alone = ge.evaluate(
            truth[:, index], scores[:, index], metrics=["recall", "f1", *metrics[2:]], **options
        )
        of_label = [record for record in records if record["label"] == name]
        assert_same_records(of_label, [record | {"label": name} for record in alone.to_records()])


def test_the_bootstrap_draws_whole_rows(backend):
    """Copies of one label have the interval of that label, which drawing single elements would narrow."""
    truth, scores, _ = label_rows(40)
    options = {"logits": True, "ci": 0.9, "resamples": 20, "method": "bootstrap"}
    metrics = ["f1_macro", "f1_micro", "roc_auc", "log_loss"]
    copies = multilabel(truth[:, [0, 0, 0]], scores[:, [0, 0, 0]], metrics, **options).to_records()
    alone = ge.evaluate(truth[:, 0], scores[:, 0], metrics=["f1", *metrics[2:]], **options).to_records()
    for record, expected in zip(copies, [alone[0], *alone], strict=True):
        assert record["lower"] < record["value"] < record["upper"]
        assert [record["lower"], record["upper"]] == close([expected["lower"], expected["upper"]])


@pytest.mark.parametrize("metric", ["f1_macro", "precision_micro", "roc_auc", "log_loss"])
def test_compare(backend, metric):
    truth, first, _ = label_rows(40)
    second = label_rows(40, seed=1)[1]
    options = {"task": "multilabel", "metric": metric, "logits": True, "resamples": 20}
    [test] = ge.compare(truth, {"a": first, "b": second}, **options).to_records()
    expected = label_values(truth, expit(first))[metric] - label_values(truth, expit(second))[metric]
    assert test["difference"] == close(expected)
    assert test["lower"] < expected < test["upper"]


def test_a_label_that_nothing_has_is_left_out_of_the_means(backend):
    truth, scores, _ = label_rows(40)
    truth[:, 2], scores[:, 2] = 0, -3
    report = multilabel(truth, scores, ["f1_macro", "roc_auc"], logits=True)
    expected = label_values(truth[:, :2], expit(scores[:, :2]))
    assert report.to_dict() == close({name: expected[name] for name in ("f1_macro", "roc_auc")})
    assert all("left out" in record["note"] for record in report.to_records())


def test_a_missing_element_drops_its_whole_row(backend):
    truth, scores, _ = label_rows(40)
    holed_truth, holed = truth.astype(float), expit(scores)
    holed_truth[3, 0] = holed[8, 2] = np.nan
    with pytest.raises(ge.InputError, match=r"(predictions|model).* row 8"):
        multilabel(truth, holed)
    expected = label_values(np.delete(truth, [3, 8], 0), expit(np.delete(scores, [3, 8], 0)))
    assert multilabel(holed_truth, holed, missing="drop").to_dict() == close(expected)


@pytest.mark.parametrize("bad", [2, -1, 0.5])
def test_a_truth_that_is_neither_0_nor_1_is_refused_by_row(backend, bad):
    truth, scores, _ = label_rows(10)
    truth = truth.astype(type(bad))
    truth[6, 1] = bad
    with pytest.raises(ge.InputError, match=r"y_true .*row 6"):
        multilabel(truth, expit(scores))


@pytest.mark.parametrize(
    ("truth_shape", "model_shape", "options", "message"),
    [
        ((6,), (6, 3), {}, "a column for each of two or more labels"),
        ((6, 3), (6,), {}, "a column for each of two or more labels"),
        ((6, 3), (6, 4), {}, "3 labels but .* has 4"),
        ((6, 3), (5, 3), {}, "6 rows.* 5|5 rows.* 6"),
        ((2, 5, 3), (5, 2, 3), {}, "shape"),
        ((6, 3), (6, 3), {"labels": ["a", "b"]}, "3 columns, but labels has 2"),
        ((6, 3), (6, 3), {"pos_label": 1}, "pos_label does not apply"),
        ((6, 3), (6, 3), {"ignore_label": -1}, "ignore_label does not apply"),
        ((6, 3), (6, 3), {"metrics": "accuracy"}, "accuracy is not a metric for a multilabel task"),
        ((6, 3), (6, 3), {"metrics": "mse"}, "mse is not a metric for a multilabel task"),
        ((6, 3), (6, 3), {"sample_weight": np.ones((6, 3))}, "sample_weight must have one value per row"),
    ],
)
def test_a_bad_shape_or_option_is_refused(truth_shape, model_shape, options, message):
    with pytest.raises(ge.InputError, match=message):
        multilabel(np.ones(truth_shape, int), np.full(model_shape, 0.7), **options)


def test_a_matrix_of_truths_without_the_task_gets_a_hint():
    truth, scores, _ = label_rows(20)
    assert any('task="multilabel"' in note for note in ge.evaluate(truth, expit(scores)).notes)


@pytest.mark.parametrize("logits", [False, True])
@pytest.mark.parametrize("route", ["evaluate", "accumulator"])
def test_a_users_metrics_are_means_over_the_labels(backend, logits, route):
    truth, scores, weights = label_rows(60)
    model, metrics = scores if logits else expit(scores), [shortfall, profit, "brier"]
    options = {"task": "multilabel", "metrics": metrics, "logits": logits, "per_class": True}
    if route == "evaluate":
        report = ge.evaluate(truth, model, sample_weight=weights, **options)
    else:
        total = ge.Accumulator(**options)
        for rows in (slice(25), slice(25, None)):
            total.update(truth[rows], model[rows], sample_weight=weights[rows])
        report = total.result()
    (_, fp), (_, tp) = sk.multilabel_confusion_matrix(truth, scores >= 0, sample_weight=weights).transpose(
        1, 2, 0
    )
    by_metric = {
        shortfall: np.average(shortfall(truth, expit(scores)), axis=0, weights=weights),
        profit: 40 * tp - 7 * fp,
        "brier": np.average((truth - expit(scores)) ** 2, axis=0, weights=weights),
    }
    for metric, by_label in by_metric.items():
        assert [report.value(metric, label=label) for label in range(3)] == close(by_label.tolist())
        assert report.value(metric) == close(by_label.mean())


@pytest.mark.parametrize("metric", [shortfall, profit])
def test_copies_of_a_label_have_its_interval_of_a_users_metric(backend, metric):
    truth, scores, _ = label_rows(40)
    options = {"logits": True, "ci": 0.9, "resamples": 20, "by": np.arange(40) % 2}
    copies = multilabel(truth[:, [0, 0]], scores[:, [0, 0]], metric, **options).to_records()
    alone = ge.evaluate(truth[:, 0], scores[:, 0], metrics=metric, **options).to_records()
    for field in ("value", "lower", "upper"):
        assert [record[field] for record in copies] == close([record[field] for record in alone])


def test_a_users_count_metric_of_an_absent_label_and_of_one_never_predicted():
    own_precision = ge.count_metric(lambda tp, fp, fn, tn: tp / (tp + fp), name="own")
    [record] = multilabel([[1, 0], [0, 0]], [[1, 0], [1, 0]], own_precision).to_records()
    assert record["value"] == 0.5 and "left out" in record["note"]
    [record] = multilabel([[1, 1], [0, 0]], [[1, 0], [1, 0]], own_precision).to_records()
    assert np.isnan(record["value"]) and "not finite for some label" in record["note"]


@pytest.mark.parametrize("fp_cost", [1, [1, 2]])
def test_cost_is_refused(fp_cost):
    with pytest.raises(ge.InputError, match="cost is not a metric for a multilabel task"):
        multilabel([[1, 0], [0, 1]], [[1, 0], [1, 0]], "cost", fp_cost=fp_cost)
