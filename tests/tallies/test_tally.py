"""Tallies of any split of the rows add up to the tally of them all."""

import numpy as np
import pytest

import gpueval as ge
from tests.oracles import binary_rows, close, regression_metrics, values_of

pytestmark = pytest.mark.usefixtures("backend")


def added(function, seed, *columns, weights=None, **options):
    cuts = np.sort(np.r_[0, 1, np.random.default_rng(seed).integers(0, len(columns[0]), 3)])
    parts = np.split(np.arange(len(columns[0])), cuts)
    return sum(
        function(
            *(column[part] for column in columns),
            sample_weight=None if weights is None else weights[part],
            **options,
        )
        for part in parts
    )


@pytest.mark.parametrize("seed", range(6))
def test_any_split(seed):
    truth, scores, weights = binary_rows(600, seed, "f8")
    weights = weights if seed % 2 else None

    amounts = 1e6 + np.sort(scores)
    expected = regression_metrics(amounts, amounts + scores / 2, weights)
    assert values_of(
        added(ge.errors, seed, amounts, amounts + scores / 2, weights=weights), expected
    ) == close(expected)

    for function, columns, options, names in [
        (ge.sweep, (truth, scores), {}, ["thresholds", "tp", "fp", "roc_auc", "average_precision", "ks"]),
        (ge.confusion, (truth * 5, scores.round()), {}, ["matrix", "labels"]),
        (
            ge.confusion,
            (np.array(["n", "y"])[truth], scores),
            {"threshold": 0, "pos_label": "n"},
            ["matrix", "f1"],
        ),
        (ge.calibration, (truth, abs(scores) % 1), {}, ["log_loss", "brier", "ece"]),
    ]:
        total = added(function, seed, *columns, weights=weights, **options)
        whole = function(*columns, sample_weight=weights, **options)
        for name in [*names, "rows"]:
            assert getattr(total, name) == close(getattr(whole, name))


def test_sweeps_of_different_score_types_add_by_value():
    total = ge.sweep([0, 1], np.float32([0.1, 0.5])) + ge.sweep([1, 0], [0.1, 0.5])
    assert total.thresholds.tolist() == [0.5, float(np.float32(0.1)), 0.1]


def test_tallies_that_mean_different_things_do_not_add():
    truth, scores = ["a", "b"], [0.2, 0.7]
    with pytest.raises(ge.InputError, match="different positive classes"):
        ge.sweep(truth, scores, pos_label="a") + ge.sweep(truth, scores, pos_label="b")
    with pytest.raises(ge.InputError, match="10 bins to one of 5"):
        ge.calibration([0, 1], scores) + ge.calibration([0, 1], scores, bins=5)
    with pytest.raises(TypeError):
        ge.errors([0, 1], scores) + ge.sweep([0, 1], scores)


@pytest.mark.parametrize(
    ("call", "option"),
    [
        (lambda: ge.confusion(["a", "b"], ["a", "b"]).recall, "pos_label"),
        (lambda: ge.Confusion.from_matrix([[1, 0], [0, 1]], ["a", "a"]), "labels"),
        (lambda: ge.sweep([0, 1], [0, 1]).best(at_most=0.5), "at_most"),
        (lambda: ge.sweep([0, 1], [0, 1]).best("cost", fn_cost=np.inf), "fn_cost"),
        (lambda: ge.sweep([0, 1], [0, 1]).gains_table(0), "groups"),
    ],
)
def test_an_error_names_its_option(call, option):
    with pytest.raises(ge.InputError, match=option) as caught:
        call()
    assert caught.value.option == option
