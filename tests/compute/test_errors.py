import math

import numpy as np
import pytest

import gpueval as ge
from tests.oracles import EDGE_SIZES, NUMBER_TYPES, close, regression_metrics, values_of

pytestmark = pytest.mark.usefixtures("backend")


def assert_matches_definitions(truth, prediction, weights=None):
    expected = regression_metrics(truth, prediction, weights)
    assert values_of(ge.errors(truth, prediction, sample_weight=weights), expected) == close(expected)


def test_salaries():
    truth = [20.15, 21.48, 31.88, 32.88, 49.92, 57.46, 21.13, 12.18, 19.47, 28.66]
    predicted = [21.12, 23.24, 26.42, 27.48, 39.14, 43.38, 20.06, 17.94, 19.00, 24.30]
    expected = {"mse": 43.10179, "rmse": 6.5651954, "mae": 5.011, "mape": 0.16263754, "mspe": 0.04219437}
    assert values_of(ge.errors(truth, predicted), expected) == close(expected, 1e-7)


@pytest.mark.parametrize("rows", EDGE_SIZES)
def test_sizes_around_edges(rows):
    random = np.random.default_rng(rows)
    truth = random.normal(50, 10, rows).astype("f4" if rows % 2 else "f8")
    prediction = (truth + random.normal(1, 3, rows)).astype(truth.dtype)
    prediction[-1] += 40  # the largest error lies in the ragged end
    assert_matches_definitions(truth, prediction)
    assert_matches_definitions(truth, prediction, random.uniform(0.1, 3, rows))


@pytest.mark.parametrize("dtype", NUMBER_TYPES[1:])
def test_every_number_type_in_every_role(dtype):
    truth, prediction, weights = np.random.default_rng(0).integers(1, 127, (3, 301)).astype(dtype)
    assert_matches_definitions(truth, prediction, weights)
    assert_matches_definitions(truth.astype("f4"), prediction)


def test_unsigned_values_are_converted_before_subtracting():
    tally = ge.errors(np.uint8([10, 200, 0]), np.uint8([30, 100, 255]))
    assert (tally.mse, tally.mae) == (75425 / 3, 125)


def test_half_precision_does_not_overflow():
    assert ge.errors(np.float16([300, 0]), [0, 0]).mse == 45000


@pytest.mark.parametrize("tiny", [np.float16(6e-8), np.float32(1e-45), 5e-324])
def test_denormals_count(tiny):
    assert ge.errors(np.array([-tiny]), np.array([tiny])).max_error == 2 * float(tiny)


def test_a_large_mean_does_not_cancel():
    truth, prediction = np.float32([10000, 10001, 10002, 10003]), [10000.5, 10001, 10002, 10002.5]
    assert ge.errors(truth, prediction).r2 == close(0.9)


def test_an_outlier_in_the_first_row_does_not_cancel():
    random = np.random.default_rng(1)
    truth, weights = 1e9 + random.normal(size=2000), np.ones(2000)
    truth[0], weights[0] = 1, 1e-20
    assert_matches_definitions(truth, truth + random.normal(size=2000), weights)


@pytest.mark.parametrize(
    ("truth", "prediction", "metric", "reason"),
    [
        ([0.1, 0.1, 0.1], [0.2, 0.1, 0.1], "r2", "the truth is constant"),
        ([0, 2, 0], [1, 1, 1], "mape", "zero in 2 rows"),
        ([0, 0], [1, 1], "wape", "zero in every row"),
        ([], [], "mse", "no rows"),
    ],
)
def test_undefined_is_nan_with_a_reason(truth, prediction, metric, reason):
    with pytest.warns(ge.UndefinedMetricWarning, match=reason) as caught:
        assert math.isnan(getattr(ge.errors(truth, prediction), metric))
    assert caught[0].filename == __file__


def test_a_column_vector_does_not_broadcast():
    assert ge.errors([[1], [2], [4]], [1, 2, 4]).mse == 0


def test_rows_of_weight_zero_add_nothing():
    tally = ge.errors([0, 2, 4], [900, 3, 4], sample_weight=[0, 1, 1])
    assert (tally.max_error, tally.mape, tally.r2) == (1, 0.25, 0.5)


def test_sums_that_overflow_are_refused():
    with pytest.raises(ge.InputError, match="overflow"):
        ge.errors([-1e308, 1e308], [1e308, -1e308])
