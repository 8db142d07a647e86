"""How a confusion matrix is shown."""

import numpy as np
import pytest
from sklearn.metrics import multilabel_confusion_matrix, precision_recall_fscore_support

import gpueval as ge


@pytest.mark.parametrize("weights", [None, np.arange(200) % 3 + 0.5])
def test_the_records_are_scikit_learns(weights):
    truth, predicted = np.random.default_rng(0).choice(list("abcd"), (2, 200))
    records = ge.confusion(truth, predicted, sample_weight=weights).to_records()
    rates = precision_recall_fscore_support(truth, predicted, sample_weight=weights)
    counts = multilabel_confusion_matrix(truth, predicted, sample_weight=weights).reshape(4, 4).T
    expected = dict(zip(["precision", "recall", "f1", "support", "tn", "fp", "fn", "tp"], [*rates, *counts]))
    expected["specificity"] = expected["tn"] / (expected["tn"] + expected["fp"])
    assert [record["label"] for record in records] == list("abcd")
    for field, values in expected.items():
        assert [record[field] for record in records] == pytest.approx(values, rel=1e-12)


def test_a_thousand_classes_fit_a_screen():
    truth = np.r_[np.arange(1000), [777] * 5]
    lines = str(ge.confusion(truth, np.r_[np.arange(1000), [42] * 5])).splitlines()
    assert len(lines) < 60 and max(map(len, lines)) < 110
    assert lines[1].split() == ["777", "42", "5"]
    assert [line.split()[0] for line in lines[6:8]] == ["42", "777"]


def test_labels_stay_text():
    labels = ["<script>", "\x1b[2J", "x" * 500]
    tally = ge.confusion(labels, labels)
    assert "<script" not in tally._repr_html_() and "&lt;script&gt;" in tally._repr_html_()
    assert "\x1b" not in str(tally) and "x" * 30 not in str(tally)


def test_no_rows_and_a_class_that_has_not_appeared():
    assert "0 rows" in str(ge.confusion([], []))
    assert "1 row." in str(ge.confusion([1], [0.7], threshold=0.5))
