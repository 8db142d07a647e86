"""Every call refuses the same rows, by name and row, or drops them if asked."""

from functools import partial

import numpy as np
import pytest

import gpueval as ge
from tests.oracles import binary_rows, close

pytestmark = pytest.mark.usefixtures("backend")

CALLS = {
    "errors": (ge.errors, "y_pred", "mse"),
    "labels": (ge.confusion, "y_pred", "f1"),
    "threshold": (partial(ge.confusion, threshold=0.5), "y_pred", "f1"),
    "sweep": (ge.sweep, "y_score", "roc_auc"),
    "calibration": (ge.calibration, "y_proba", "brier"),
}
every_call = pytest.mark.parametrize(("verb", "prediction_name", "metric"), CALLS.values(), ids=CALLS)


def clean_columns():
    truth, scores, weights = binary_rows(1501)
    return [truth.astype("f8"), (scores > 0.5).astype("f4"), weights]


@every_call
@pytest.mark.parametrize("column", range(3))
@pytest.mark.parametrize(
    ("value", "fault", "row"), [(np.nan, "NaN", 0), (np.nan, "NaN", 1500), (-np.inf, "infinite", 77)]
)
def test_the_first_bad_value_is_named(verb, prediction_name, metric, column, value, fault, row):
    columns = clean_columns()
    columns[column][[row, 1500]] = value
    name = ["y_true", prediction_name, "sample_weight"][column]
    with pytest.raises(ge.InputError, match=rf"{name} is {fault} at row {row}\b"):
        verb(*columns[:2], sample_weight=columns[2], missing="raise" if fault == "NaN" else "drop")


@every_call
def test_dropping_equals_leaving_the_rows_out(verb, prediction_name, metric):
    truth, prediction, weights = clean_columns()
    expected = verb(truth[4:], prediction[4:], sample_weight=weights[4:])
    truth[0] = prediction[1] = weights[2] = truth[2] = np.nan
    masked = np.ma.masked_array(prediction, np.arange(len(truth)) == 3)
    tally = verb(truth, masked, sample_weight=weights, missing="drop")
    assert (getattr(tally, metric), tally.rows, tally.dropped) == (close(getattr(expected, metric)), 1497, 4)


@every_call
@pytest.mark.parametrize(
    ("truth", "options", "message"),
    [
        ([0, 1, 0], {"sample_weight": [1, -1, 2]}, "sample_weight is negative at row 1"),
        ([0, 1], {}, "y_true has 2 rows but .* has 3"),
        (np.ma.masked_array([0, 1, 0], [0, 0, 1]), {}, "y_true is null or masked at row 2"),
        ([0, None, 1], {}, "y_true is null or masked at row 1"),
        (np.zeros((3, 2)), {}, r"shape is \(3, 2\)"),
        (np.zeros(3, complex), {}, "complex128"),
        (3, {}, "must be an array"),
        ([0, 1, 0], {"missing": "ignore"}, "missing must be"),
        ([0, 1, 0], {"backend": "gpu"}, "backend must be one of"),
    ],
)
def test_other_bad_input(verb, prediction_name, metric, truth, options, message):
    with pytest.raises(ge.InputError, match=message):
        verb(truth, [1.0, 0.0, 1.0], **options)


@every_call
def test_inputs_are_left_as_they_were(verb, prediction_name, metric):
    columns = clean_columns()
    verb(*columns[:2], sample_weight=columns[2])
    for after, before in zip(columns, clean_columns()):
        np.testing.assert_array_equal(after, before)
