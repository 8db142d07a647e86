"""What a model's numbers are taken to mean, and what a report says about that."""

import numpy as np
import pandas as pd
import pytest

import gpueval as ge
from gpueval import metrics
from gpueval.formulas.aliases import ALIASES
from gpueval.formulas.registry import METRICS, find_metric
from tests.oracles import close

TRUTH, SCORES = [0, 1, 0, 1], [0.1, 0.9, 0.6, 0.4]


def in_batches(truth, prediction, **options):
    """Evaluate through an accumulator that gets one row at a time, and is merged after each."""
    total = ge.Accumulator(**options)
    for row in range(len(truth)):
        total.update(truth[row : row + 1], {"model": prediction[row : row + 1]})
        total.merge(ge.Accumulator(**options))
    return total.result()


def in_one_call(truth, prediction, **options):
    return ge.evaluate(truth, {"model": prediction}, **options)


each_route = pytest.mark.parametrize("evaluate", [in_one_call, in_batches])


def test_a_class_with_no_rows_is_left_out_of_a_mean(backend):
    report = ge.evaluate(TRUTH, np.eye(3)[TRUTH], labels=[0, 1, 2], metrics=["roc_auc", "f1_macro"])
    assert [(record["value"], record["note"][:19]) for record in report.to_records()] == [
        (1, "class 2 is left out")
    ] * 2
    with pytest.warns(ge.UndefinedMetricWarning, match=r"17 classes \(2, 3, .*\) are left out"):
        assert ge.confusion(TRUTH, TRUTH, labels=range(19)).jaccard_macro == 1
    assert metrics.jaccard_score(TRUTH, TRUTH, labels=range(4), average="macro", zero_division=0) == 0.5


def test_a_search_leaves_out_an_absent_class_too(backend):
    assert ge.best_threshold([1, 1], [0.2, 0.7], "f1_macro")[:2] == (0.2, 1)


@each_route
@pytest.mark.parametrize(
    ("truth", "prediction", "options"),
    [
        ([0.0, 1.0, 1.0], [0.0, 1.0, 0.0], {"pos_label": 0}),
        ([1, 2, 2], [1.0, 2.0, 1.0], {"pos_label": 1}),
        ([-1, 1, 1], [-1.0, 1.0, -1.0], {"pos_label": -1}),
    ],
)
def test_floats_that_are_the_truths_labels_are_labels(evaluate, truth, prediction, options):
    report = evaluate(truth, prediction, metrics=["accuracy", "recall"], **options)
    assert (report.value("accuracy"), report.value("recall")) == (2 / 3, 1)
    assert evaluate(truth, prediction, **options).value("roc_auc") == 0.75


@each_route
def test_a_trees_probabilities_of_class_0_stay_scores(evaluate):
    report = evaluate([0, 1], [1.0, 0.0], pos_label=0, metrics="accuracy")
    assert report.value("accuracy") == 1 and "pass integers if they are labels" in report.notes[0]


@each_route
def test_scores_stay_scores_where_a_batch_looks_like_labels(evaluate):
    report = evaluate([0.0, 1.0, 0.0, 1.0], [0.9, 0.2, 1.0, 0.0], pos_label=0, metrics="accuracy")
    assert report.value("accuracy") == 1


@each_route
def test_a_truth_of_one_class_leaves_the_other_open(evaluate):
    assert evaluate([1, 1], [1, -1], task="binary", metrics="accuracy").value("accuracy") == 0.5


@each_route
def test_the_metrics_settle_the_task(evaluate):
    assert evaluate([1, 2, 3], [1, 2, 5], metrics="rmse").value("rmse") == close((4 / 3) ** 0.5)
    assert evaluate([1, 2, 3], [1, 2, 5], metrics="accuracy").value("accuracy") == 2 / 3


@each_route
@pytest.mark.parametrize("metric", ["accuracy", "roc_auc"])
@pytest.mark.parametrize("heading", ["{}", "p_{}", "P({})", "{}_probability"])
@pytest.mark.parametrize("classes", [["low", "mid", "high"], ["large", "Little", "low"], [10, 2, 1]])
def test_columns_are_matched_to_classes_by_name(evaluate, classes, heading, metric):
    frame = pd.DataFrame(np.eye(3), columns=[heading.format(label).lower() for label in classes])
    assert evaluate(classes, frame, metrics=metric).value(metric) == 1


def test_pos_label_picks_a_class_of_a_matrix(backend):
    truth, scores = (
        list("aabc"),
        np.array([[0.8, 0.1, 0.1], [0.2, 0.7, 0.1], [0.3, 0.6, 0.1], [0.1, 0.1, 0.8]]),
    )
    assert ge.evaluate(truth, scores, pos_label="a", metrics="ap").value("ap") == close(5 / 6)
    with pytest.raises(ge.InputError, match="pos_label 'z' is not one of the labels"):
        ge.evaluate(truth, scores, pos_label="z", metrics="ap")


@pytest.mark.parametrize("metric", ["gini", "ks", "average_precision"])
def test_reversed_scores_are_noted_whatever_the_ranking_metric(metric):
    models = {"reversed": [0.9, 0.1], "right": [0.1, 0.9]}
    for result in (ge.evaluate([0, 1], models, metrics=metric), ge.compare([0, 1], models, metric=metric)):
        assert [note[:9] for note in result.notes if "wrong way round" in note] == ["reversed:"]


@each_route
def test_the_threshold_is_stated(evaluate):
    assert "threshold 0.5 " in str(evaluate(TRUTH, SCORES, metrics="recall"))
    assert "threshold 0.3 " in str(evaluate(TRUTH, SCORES, metrics="recall", threshold=0.3))


def test_logits_in_a_matrix_are_noted(backend):
    assert "softmax would change" in ge.evaluate([0, 1, 2], 5 * np.eye(3) - 1, metrics="roc_auc").notes[0]


def test_rounding_is_not_taken_for_probabilities_that_do_not_sum_to_1(backend):
    probabilities = np.random.default_rng(0).dirichlet(np.ones(3), 99).astype("f4").astype("f8")
    assert not ge.evaluate(np.arange(99) % 3, probabilities, metrics="log_loss").notes
    assert (
        "do not sum to 1" in ge.evaluate(np.arange(99) % 3, probabilities * 0.99, metrics="log_loss").notes[0]
    )


@pytest.mark.parametrize(
    "call", [ge.sweep, ge.best_threshold, lambda *rows: ge.evaluate(*rows, metrics="auc")]
)
def test_a_row_of_totals_is_named(backend, call):
    with pytest.raises(ge.InputError, match="the rarest, 2, is first at row 4"):
        call([*TRUTH, 2], [*SCORES, 2.0])


@pytest.mark.parametrize(
    ("usual", "ours"),
    [
        *ALIASES.items(),
        ("AUROC", "roc_auc"),
        ("ROC-AUC", "roc_auc"),
        ("mIoU", "jaccard_macro"),
        ("dice_macro", "f1_macro"),
        ("FBeta_Score(2)", "fbeta(2)"),
        *(
            (f"{name}_score", name)
            for name in ("roc_auc", "f1", "r2", "balanced_accuracy", "explained_variance")
        ),
        ("cohen_kappa_score", "kappa"),
    ],
)
def test_the_usual_names(usual, ours):
    if ours in METRICS and METRICS[ours].parameter:
        usual, ours = f"{usual}(1)", f"{ours}(1)"
    report = ge.evaluate(
        TRUTH if "ape" not in ours and "gamma" not in ours else SCORES, SCORES, metrics=[usual, ours]
    )
    assert [record["metric"] for record in report.to_records()] == [ours]
    assert (report.value(usual), report.best(usual)) == (report.value(ours), "model")


def test_every_metric_goes_by_its_own_name_in_any_case():
    for name, metric in METRICS.items():
        argument = "(1)" if metric.parameter else ""
        assert find_metric(name.upper() + argument).metric is metric


def test_a_search_takes_the_usual_names_and_doubts_a_percentage():
    assert ge.best_threshold(TRUTH, SCORES, "TPR", at_least={"ppv": 0.9})[:2] == (0.9, 0.5)
    with pytest.warns(UserWarning, match=r"fpr at most 5 always holds.*5% is 0\.05"):
        ge.best_threshold(TRUTH, SCORES, at_most={"fpr": 5})


def test_a_page_draws_the_best_models():
    pytest.importorskip("matplotlib")
    models = {f"m{index}": np.add(SCORES, [0, 0, -0.3 * (index >= 12), 0]) for index in range(20)}
    report = ge.evaluate(TRUTH, models, metrics="roc_auc")
    assert "the best 8 models by roc_auc" in report.to_html()
    assert list(report._plot_data) == list(models)[12:]
