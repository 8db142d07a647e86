"""A card compares float64 by their bits, and sums a term -log(x) as the logarithm of a product."""

import math

import numpy as np
import pytest

import gpueval as ge
from gpueval import passes
from gpueval.backends import cards
from gpueval.columns.column import Column, Rows
from gpueval.formulas.sums import Term
from tests.oracles import close

SIZES = [0.0, 5e-324, 1e-300, 1.0, 1 + 2**-52, 1e308, math.inf, math.nan]
COMPARISONS = {
    "less": lambda y, p: y < p,
    "at most": lambda y, p: y <= p,
    "equal": lambda y, p: y == p,
    "unequal": lambda y, p: y != p,
    "minimum": np.minimum,
    "maximum": np.maximum,
}
surprise = ge.row_metric(lambda y, p: -np.log(p), name="surprise")


@pytest.mark.parametrize("name", COMPARISONS)
def test_comparisons_are_numpys(to_gpu, name):
    y, p = (grid.ravel() for grid in np.meshgrid(*[np.r_[SIZES, np.negative(SIZES)]] * 2))
    rows = Rows(Column.of("y", y), Column.of("p", p))
    term = Term("term", lambda y, p: COMPARISONS[name](1 * y, 1 * p))  # as if computed, since no input is NaN
    written = passes.write_term(cards.open_card().backend, rows, term).on_host().values
    np.testing.assert_array_equal(written, COMPARISONS[name](y, p))


@pytest.mark.parametrize("weights", [None, [1.0, 1.0, 0.25]], ids=["unweighted", "some weights of 1"])
@pytest.mark.parametrize(
    "values",
    [[5e-324, 0.5], [2.0**-500, 2.0**-501, 2.0**-499], [1 - 2**-53, 1.0], [1 + 2**-52, 1.0], [1e300, 7.0]],
    ids=["denormal", "at the least factor", "just below 1", "just above 1", "above 1"],
)
def test_a_negative_logarithm_of_any_size(backend, values, weights):
    p = np.resize(values, 6000)
    weights = weights and np.resize(weights, len(p))
    halves = np.arange(len(p)) // 3000
    report = ge.evaluate(p, p, metrics=surprise, sample_weight=weights, by=halves, task="regression")
    expected = np.average(-np.log(p), weights=weights)
    assert [record["value"] / expected for record in report.to_records()] == [close(1)] * 3


@pytest.mark.parametrize("value", [0.0, -0.0, -0.5])
def test_a_negative_logarithm_that_is_not_finite(backend, value):
    with pytest.warns(ge.UndefinedMetricWarning, match="not finite"):
        assert math.isnan(ge.errors([1, 1, 1], [0.5, value, 0.5], metrics=surprise).surprise)
