"""Every call refuses the same rows, by name and row, or drops them if asked."""

import pickle
from functools import partial

import numpy as np
import pytest

import gpueval as ge
from gpueval.wording import Message
from tests.oracles import binary_rows, close

pytestmark = pytest.mark.usefixtures("backend")

CALLS = {
    "errors": (ge.errors, "y_pred", "mse"),
    "labels": (ge.confusion, "y_pred", "f1"),
    "threshold": (partial(ge.confusion, threshold=0.5), "y_pred", "f1"),
    "sweep": (ge.sweep, "y_score", "roc_auc"),
    "calibration": (ge.calibration, "y_proba", "brier"),
}
every_call = pytest.mark.parametrize(("function", "prediction_name", "metric"), CALLS.values(), ids=CALLS)


def clean_columns():
    truth, scores, weights = binary_rows(1501)
    return [truth.astype("f8"), (scores > 0.5).astype("f4"), weights]


@every_call
@pytest.mark.parametrize("column", range(3))
@pytest.mark.parametrize(
    ("value", "fault", "row"), [(np.nan, "NaN", 0), (np.nan, "NaN", 1500), (-np.inf, "infinite", 77)]
)
def test_the_first_bad_value_is_named(function, prediction_name, metric, column, value, fault, row):
    columns = clean_columns()
    columns[column][[row, 1500]] = value
    name = ["y_true", prediction_name, "sample_weight"][column]
    with pytest.raises(ge.InputError, match=rf"{name} is {fault} at row {row}\b"):
        function(*columns[:2], sample_weight=columns[2], missing="raise" if fault == "NaN" else "drop")


@every_call
def test_dropping_equals_leaving_the_rows_out(function, prediction_name, metric):
    truth, prediction, weights = clean_columns()
    expected = function(truth[4:], prediction[4:], sample_weight=weights[4:])
    truth[0] = prediction[1] = weights[2] = truth[2] = np.nan
    masked = np.ma.masked_array(prediction, np.arange(len(truth)) == 3)
    tally = function(truth, masked, sample_weight=weights, missing="drop")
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
def test_other_bad_input(function, prediction_name, metric, truth, options, message):
    with pytest.raises(ge.InputError, match=message):
        function(truth, [1.0, 0.0, 1.0], **options)


@every_call
def test_inputs_are_left_as_they_were(function, prediction_name, metric):
    columns = clean_columns()
    function(*columns[:2], sample_weight=columns[2])
    for after, before in zip(columns, clean_columns()):
        np.testing.assert_array_equal(after, before)


NAN = float("nan")
# Each case has a call, and the column, the row and the option that its error must name.
FAULTS = {
    "NaN": (partial(ge.errors, [1, 2, 3], [1, NAN, 3]), "y_pred", 1, "missing"),
    "null": (partial(ge.confusion, [0, 1, None], [0, 1, 1]), "y_true", 2, "missing"),
    "infinity": (partial(ge.sweep, [0, 1], [np.inf, 0.5]), "y_score", 0, None),
    "negative weight": (partial(ge.errors, [1, 2], [1, 2], sample_weight=[1, -1]), "sample_weight", 1, None),
    "unequal lengths": (partial(ge.errors, [1, 2], [1, 2, 3]), "y_pred", None, None),
    "text for numbers": (partial(ge.errors, [1, 2], ["1", "two"]), "y_pred", 1, None),
    # A column that has gone to a card is not searched for the row.
    "text and numbers": (partial(ge.confusion, [0, 1], ["0", "one"], backend="cpu"), "y_pred", 1, None),
    "fraction as a label": (partial(ge.confusion, [0, 1], [0, 0.7]), "y_pred", 1, None),
    "fraction as a truth": (partial(ge.sweep, [0, 1, 0.5], [0.1, 0.2, 0.3]), "y_true", 2, None),
    "unlisted label": (partial(ge.confusion, [0, 1, 1], [0, 1, 2], labels=[0, 1]), "y_pred", 2, "labels"),
    "third class": (partial(ge.sweep, [0, 1, 7, 0, 1], [1, 2, 3, 4, 5]), "y_true", 2, None),
    "no probability": (partial(ge.calibration, [0, 1], [0.5, 1.5]), "y_proba", 1, None),
    "NaN cost": (
        partial(ge.best_threshold, [0, 1], [1, 2], "cost", fn_cost=[1, NAN]),
        "fn_cost",
        1,
        "missing",
    ),
    "two pos_labels": (partial(ge.sweep, [0, 1], [1, 2], pos_label=[0, 1]), None, None, "pos_label"),
    "missing": (partial(ge.errors, [1], [1], missing="ignore"), None, None, "missing"),
    "bins": (partial(ge.calibration, [0, 1], [0, 1], bins=0), None, None, "bins"),
    "metrics": (partial(ge.errors, [1], [1], metrics="f1"), None, None, "metrics"),
    "NaN that cannot be dropped": (partial(ge.metrics.r2_score, [1, NAN], [1, 2]), "y_true", 1, None),
    "no rows": (partial(ge.metrics.accuracy_score, [], []), "y_true", None, None),
    "no weight": (
        partial(ge.metrics.r2_score, [1, 2], [1, 2], sample_weight=[0, 0]),
        "sample_weight",
        None,
        None,
    ),
    "outside a domain": (partial(ge.metrics.mean_gamma_deviance, [1, 2], [1, 0]), "y_pred", 1, None),
    "no indicator": (partial(ge.metrics.hamming_loss, [[0, 1], [2, 0]], [[0, 1], [1, 0]]), "y_true", 1, None),
    "average": (partial(ge.metrics.f1_score, [0, 1, 2], [0, 1, 2]), None, None, "average"),
    "absent pos_label": (partial(ge.metrics.f1_score, [0, 1], [0, 1], pos_label=2), None, None, "pos_label"),
}


@pytest.mark.parametrize(("call", "column", "row", "option"), FAULTS.values(), ids=FAULTS)
def test_an_error_has_fields_that_survive_pickling(call, column, row, option):
    with pytest.raises(ge.InputError) as caught:
        call()
    original, restored = caught.value, pickle.loads(pickle.dumps(caught.value))
    for error in (original, restored):
        assert (type(error), error.column, error.row, error.option) == (ge.InputError, column, row, option)
    assert str(restored) == str(original)
    assert list(map(str, Message.of(restored).parts)) == list(map(str, Message.of(original).parts))
