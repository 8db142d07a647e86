"""Calibration in bins whose edges are given, or are quantiles."""

from itertools import product

import numpy as np
import pytest
from sklearn.calibration import calibration_curve

import gpueval as ge


def case(rows, dtype=np.float64, decimals=12):
    random = np.random.default_rng(rows)
    probabilities = (random.random(rows) ** 3).round(decimals).astype(dtype)
    return random.random(rows) < probabilities, probabilities


@pytest.mark.parametrize(
    ("rows", "bins", "decimals"), [(1000, 10, 12), (997, 23, 12), (500, 10, 1), (7, 10, 12)]
)
def test_quantile_bins_are_scikit_learns(backend, rows, bins, decimals):
    truth, probabilities = case(rows, decimals=decimals)
    curve = ge.calibration(truth, probabilities, bins=bins, strategy="quantile").curve()
    observed, predicted = calibration_curve(truth, probabilities, n_bins=bins, strategy="quantile")
    assert curve.observed == pytest.approx(observed, rel=1e-12)
    assert curve.predicted == pytest.approx(predicted, rel=1e-12)


@pytest.mark.parametrize("weight", [1, 0.1, 1e-9])
def test_equal_weights_and_weightless_rows_change_no_quantile(weight):
    for rows, bins in product(range(1, 14), (2, 3, 7)):
        truth, probabilities = case(rows + 2)
        options = {"bins": bins, "strategy": "quantile"}
        weighted = ge.calibration(truth, probabilities, sample_weight=[0, 0] + [weight] * rows, **options)
        assert (
            weighted.edges.tolist() == ge.calibration(truth[2:], probabilities[2:], **options).edges.tolist()
        )


def test_quantile_bins_hold_equal_weights(backend):
    options = {"bins": 2, "strategy": "quantile", "sample_weight": [2, 0, 0.5, 0.5, 1]}
    tally = ge.calibration([0, 1, 0, 1, 1], [0.1, 0.15, 0.2, 0.3, 0.4], **options)
    assert (tally.edges.tolist(), tally.curve().weight.tolist()) == ([0, 0.1, 1], [2, 2])


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_bin_holds_its_upper_edge_in_every_type(backend, dtype):
    truth, probabilities = case(800, dtype, 2)
    edges = np.r_[np.arange(1, 18) / 100, 0.3, 0.7]
    tally = ge.calibration(truth, probabilities, bins=edges)
    counts = np.bincount(np.searchsorted(edges.astype(dtype), probabilities))
    assert tally.curve().weight.tolist() == counts[counts > 0].tolist()
    assert tally.edges.tolist() == [0, *edges, 1]
    assert (tally + ge.calibration(truth, probabilities, bins=tally.edges)).ece == pytest.approx(
        tally.ece, rel=1e-14
    )


def test_the_edges_of_a_tally_give_its_bins_again():
    truth, probabilities = case(500, decimals=1)  # the first quantile is 0
    for options in ({"strategy": "quantile"}, {}):
        tally = ge.calibration(truth, probabilities, **options)
        again = ge.calibration(truth, probabilities, bins=tally.edges)
        assert (tally + again).curve().weight.tolist() == (2 * tally.curve().weight).tolist()
    with pytest.raises(ge.InputError, match="different edges"):
        ge.calibration(truth, probabilities, bins=2) + ge.calibration(truth, probabilities, bins=[0.4])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"bins": edges}, "must ascend") for edges in ([], [0.5, 0.2], [0.2, 0.2], [-1, 1], [2], [np.nan])),
        ({"bins": np.linspace(0, 1, 1002)}, "limit of 1,000 bins"),
        ({"bins": [0.5], "strategy": "quantile"}, "bins must be a number"),
        ({"strategy": "equal"}, "uniform"),
        ({"strategy": "quantile", "y_proba": [0.5, 1.5]}, "row 1"),
    ],
)
def test_bad_bins(options, message):
    with pytest.raises(ge.InputError, match=message):
        ge.calibration(**{"y_true": [0, 1], "y_proba": [0.2, 0.7]} | options)
