"""Values that pROC and yardstick publish, for the files in the folder that GPUEVAL_TEST_DATA names."""

import json

import numpy as np
import pyarrow.csv
import pytest

import gpueval as ge
from gpueval import metrics

pytestmark = pytest.mark.usefixtures("backend")

NOT_METRICS_OF_OURS = ("delong", "youden_midpoint", "partial_auc_raw")


def read(folder, name):
    return pyarrow.csv.read_csv(folder / f"{name}.csv").to_pandas()  # it parses floats exactly


def asah(frame, metric, score, max_fpr=None):
    return metrics.roc_auc_score(frame.outcome, frame[score], max_fpr=max_fpr)


def classified(truth, labels, scores, metric, variant, weights, order=None, **positive):
    options = {"sample_weight": weights}
    average = {"macro_weighted": "weighted", "hand_till": "macro"}.get(variant, variant)
    if metric in ("precision", "recall", "f1"):
        return getattr(metrics, f"{metric}_score")(truth, labels, average=average, **positive, **options)
    if metric == "cohen_kappa":
        distance = variant.partition("_")[0] if "_" in variant else None
        return metrics.cohen_kappa_score(truth, labels, labels=order, weights=distance, **options)
    over_classes = {} if positive else {"average": average}
    return {
        "fbeta_0.5": lambda: metrics.fbeta_score(
            truth, labels, beta=0.5, average=average, **positive, **options
        ),
        "accuracy": lambda: metrics.accuracy_score(truth, labels, **options),
        "balanced_accuracy": lambda: metrics.balanced_accuracy_score(truth, labels, **options),
        "mcc": lambda: metrics.matthews_corrcoef(truth, labels, **options),
        "log_loss": lambda: metrics.log_loss(truth, scores, normalize=not variant.endswith("sum"), **options),
        "average_precision": lambda: metrics.average_precision_score(
            truth, scores, **over_classes, **options
        ),
        "roc_auc": lambda: metrics.roc_auc_score(
            truth, scores, multi_class="ovo" if variant == "hand_till" else "ovr", **over_classes, **options
        ),
    }[metric]()


def two_class_example(frame, metric, variant, sample_weight):
    columns = frame.truth == "Class1", frame.predicted == "Class1", frame.Class1
    return classified(*columns, metric, variant, frame.weight if sample_weight else None, pos_label=True)


def hpc_cv(frame, metric, variant, sample_weight=False):
    if metric == "roc_auc_by_Resample":
        return [hpc_cv(fold, "roc_auc", variant) for _, fold in frame.groupby("Resample")]
    columns = frame.obs, frame.pred, frame[["F", "L", "M", "VF"]]
    return classified(
        *columns, metric, variant, frame.weight if sample_weight else None, ["VF", "F", "M", "L"]
    )


def solubility_test(frame, metric, sample_weight):
    frame = frame[frame.solubility != 0] if metric == "mape" else frame
    return getattr(ge.errors(frame.solubility, frame.prediction, sample_weight=frame.weight), metric)


@pytest.mark.parametrize("compute", [asah, two_class_example, hpc_cv, solubility_test])
def test_published_values(public_data, compute):
    entries = json.loads((public_data / "expected.json").read_text())["datasets"][compute.__name__]["values"]
    frame, ours = (
        read(public_data, compute.__name__),
        [e for e in entries if not e["metric"].startswith(NOT_METRICS_OF_OURS)],
    )
    assert ours
    for entry in ours:
        expected = pytest.approx(entry["published"], rel=entry["tol"], abs=entry["tol"])
        assert compute(frame, entry["metric"], **entry["args"]) == expected, entry


def test_published_curves(public_data):
    rows, table = read(public_data, "asah"), read(public_data, "asah_s100b_coords")
    at_each = ge.sweep(rows.outcome, rows.s100b, pos_label="Poor").at(table.threshold)
    # The table's fn is left out: in two rows, it and tp add up to 40 of the 41 positives.
    assert [[at.tn, at.tp, at.fp] for at in at_each] == table[["tn", "tp", "fp"]].to_numpy().tolist()

    rows, table = read(public_data, "two_class_example"), read(public_data, "two_class_example_roc_curve")
    curve = metrics.roc_curve(rows.truth, rows.Class1, pos_label="Class1", drop_intermediate=False)
    published = 1 - table.specificity, table.sensitivity, table.threshold
    for ours, theirs in zip(curve, published):
        np.testing.assert_allclose(ours, theirs.to_numpy()[:0:-1], rtol=0, atol=1e-15)


def test_the_published_youden_threshold(public_data):
    rows = read(public_data, "asah")
    assert ge.best_threshold(rows.outcome, rows.s100b, "youden", pos_label="Poor").threshold == 0.22
