import math
from functools import partial

import numpy as np
import pytest

import gpueval as ge
from gpueval import metrics
from tests.metrics.differential import compare, compare_all, grid
from tests.oracles import EDGE_SIZES, close

pytestmark = pytest.mark.usefixtures("backend")

OUTPUTS = ["uniform_average", "raw_values", [1, 0, 2.5], [1, 2], "other"]
OPTIONS = {
    "mean_squared_error": grid(multioutput=OUTPUTS),
    "root_mean_squared_error": grid(multioutput=OUTPUTS),
    "mean_absolute_error": grid(multioutput=[*OUTPUTS, "variance_weighted"]),
    "mean_absolute_percentage_error": grid(multioutput=OUTPUTS),
    "median_absolute_error": grid(multioutput=OUTPUTS),
    "mean_squared_log_error": grid(multioutput=OUTPUTS),
    "root_mean_squared_log_error": grid(multioutput=OUTPUTS),
    "mean_pinball_loss": grid(multioutput=OUTPUTS[:3], alpha=[0, 0.1, 1, 1.5]),
    "r2_score": grid(multioutput=[*OUTPUTS, "variance_weighted"], force_finite=[True, False]),
    "explained_variance_score": grid(multioutput=[*OUTPUTS, "variance_weighted"], force_finite=[True, False]),
    "max_error": [{}],
    "mean_poisson_deviance": [{}],
    "mean_gamma_deviance": [{}],
    "mean_tweedie_deviance": grid(power=[-1, 0, 0.5, 1.5, 3]),
}


def data_sets():
    random = np.random.default_rng(0)
    truth, prediction = random.lognormal(size=(2, 60, 3)) - 0.9
    whole = random.integers(0, 5, (2, 41))
    flat = np.column_stack([np.zeros(60), np.zeros(60), truth[:, 0]])
    return [
        (truth, np.asfortranarray(prediction)),
        (truth[:, 0].tolist(), prediction[:, :1]),
        (whole[0], whole[1]),
        (whole[0], whole[1] + 0.5),
        (truth[:, 0] + 1, prediction[:, 0] + 1),
        (flat, flat + np.outer(prediction[:, 0], [0, 1, 0])),
        (truth[:, 0] - 5, prediction[:, 0]),
        (truth, prediction[:, :2]),
    ]


@pytest.mark.parametrize("name", OPTIONS)
def test_against_scikit_learn(name):
    compare_all(name, data_sets(), OPTIONS[name])
    assert compare(name, [1.0], [2.0])
    assert not compare(name, [], [])
    assert not compare(name, [1, 2], [1, math.nan])


@pytest.mark.parametrize("rows", EDGE_SIZES[::2])
def test_sizes_around_edges(rows):
    truth, prediction, weights = np.random.default_rng(rows).lognormal(size=(3, rows))
    for name in ("median_absolute_error", "mean_squared_log_error"):
        assert compare(name, truth, prediction)
        assert compare(name, truth.round(), prediction.round(), sample_weight=weights)
    assert compare("auc", np.sort(truth), prediction - 1)


def test_equal_weights_give_the_plain_median():
    assert (
        metrics.median_absolute_error(np.zeros(1000), np.arange(1000), sample_weight=np.full(1000, 0.1))
        == 499.5
    )


@pytest.mark.parametrize("weights", [None, [0, 0.3, 0.7]])
def test_a_constant_truth_is_seen_to_be_constant(weights):
    assert metrics.r2_score([0.1, 0.1, 0.1], [0.1, 0.2, 0.1], sample_weight=weights) == 0
    assert metrics.r2_score([0.1, 0.1, 0.1], [0.1, 0.1, 0.1], sample_weight=weights) == 1


def test_narrow_types_are_widened_first():
    assert metrics.mean_squared_error(np.float16([300, 0]), np.float16([0, 0])) == 45000
    assert metrics.median_absolute_error(np.uint8([10, 200, 0]), np.uint8([30, 100, 255])) == 100
    assert metrics.mean_squared_log_error([1e15], [1e15 + 1]) * 1e30 == close(1)


@pytest.mark.parametrize("name", OPTIONS)
def test_masked_values_are_refused_by_row(name):
    with pytest.raises(ge.InputError, match=r"y_true is null or masked at row 2$"):
        getattr(metrics, name)(np.ma.masked_array([1, 2, 3], [0, 0, 1]), [1, 3, 5])


@pytest.mark.parametrize("shape", [(40_001, 3), (300, 260)])
def test_outputs_over_several_tiles(shape):
    truth, prediction = np.random.default_rng(0).lognormal(size=(2, *shape))
    truth[0, 1] = 1e4  # a poor pivot
    for name in ("r2_score", "mean_pinball_loss"):
        assert compare(
            name, truth, prediction, multioutput="raw_values", sample_weight=np.arange(shape[0]) % 3
        )


@pytest.mark.parametrize("order", [1, -1], ids=["truth", "prediction"])
def test_the_log_error_needs_both_columns_above_minus_one(order):
    for value in (-1.0, -2.0):
        with pytest.raises(ge.InputError, match="at row 1"):
            metrics.mean_squared_log_error(*([0.0, value], [0.0, 0.0])[::order])
    assert metrics.mean_squared_log_error(*([-0.999], [0.0])[::order]) == close(math.log(1000) ** 2)


@pytest.mark.parametrize("rows", [1, 2, 33, 70])
@pytest.mark.parametrize("kind", ["float32", "float64", "uint8", "huge"])
def test_the_medians_of_many_outputs_are_those_of_each_alone(rows, kind):
    random = np.random.default_rng(rows)
    values = random.uniform(0, 9, (2, rows, 17))
    truth, prediction = values.astype(int) + 2**60 if kind == "huge" else values.astype(kind)
    for weights in (None, np.full(rows, 0.1), np.r_[1, random.integers(0, 3, rows - 1)]):
        median = partial(metrics.median_absolute_error, sample_weight=weights)
        together = median(truth, prediction, multioutput="raw_values")
        assert together[::4].tolist() == list(map(median, truth.T[::4], prediction.T[::4]))


def test_many_short_outputs_are_not_sorted_one_by_one(monkeypatch):
    monkeypatch.delattr("gpueval.passes.rank")
    truth, prediction = np.zeros((3, 40)), np.arange(120.0).reshape(3, 40)
    assert metrics.median_absolute_error(truth, prediction) == 59.5
    prediction[2, 30] = math.nan
    with pytest.raises(ge.InputError, match="y_pred is NaN at row 2"):
        metrics.median_absolute_error(truth, prediction)
    with pytest.raises(ge.InputError, match="too large"):
        metrics.median_absolute_error(truth - 1e308, truth + 1e308)
