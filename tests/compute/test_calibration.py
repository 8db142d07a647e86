import numpy as np
import pytest
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

import gpueval as ge
from tests.oracles import EDGE_SIZES, binary_rows, close

pytestmark = pytest.mark.usefixtures("backend")


@pytest.mark.parametrize("rows", EDGE_SIZES[:24])
def test_losses_match_scikit_learn(rows):
    truth, logits, weights = binary_rows(rows, rows, "f8")
    probabilities = 1 / (1 + np.exp(-logits))
    probabilities[:2] = 1, 0  # both wrong, so both are clipped
    for options in ({}, {"sample_weight": weights}):
        tally = ge.calibration(truth, probabilities, **options)
        assert tally.log_loss == close(sk.log_loss(truth, probabilities, **options))
        assert tally.brier == close(sk.brier_score_loss(truth, probabilities, **options))


@pytest.mark.parametrize("bins", [1, 7, 10, 15, 16, 50])
def test_bins_match_scikit_learn_even_on_their_edges(bins):
    edges = np.linspace(0, 1, bins + 1)
    probabilities = np.tile(np.r_[edges, np.nextafter(edges, 0.5), np.linspace(0, 1, 101)], 3)
    truth = binary_rows(len(probabilities))[0]
    tally = ge.calibration(truth, probabilities, bins=bins)
    observed, predicted = calibration_curve(truth, probabilities, n_bins=bins, strategy="uniform")
    curve = tally.curve()
    assert (curve.observed, curve.predicted) == (close(observed), close(predicted))
    assert tally.ece == close(np.average(abs(observed - predicted), weights=curve.weight))


def test_a_value_outside_the_unit_interval_is_refused():
    with pytest.raises(ge.InputError, match=r"row 2 is outside \[0, 1\]"):
        ge.calibration([0, 1, 1], [0.5, 1, 1.01])
