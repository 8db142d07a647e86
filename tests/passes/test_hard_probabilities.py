"""A card multiplies chances in place of adding their logarithms, and bins by the bits. The CPU does not."""

import numpy as np
import pytest

import gpueval as ge
from gpueval import passes
from gpueval.backends import cards
from gpueval.columns.column import Column, Rows
from gpueval.execution.both import BothBackends
from gpueval.tallies.calibration_terms import terms_beside_bins

TYPES = ["float16", "float32", "float64"]


def bin_on_both(truth, probabilities, bins=10, weights=None):
    """Raise unless the back ends agree. One block takes all rows, so that each thread has many."""
    both = BothBackends(cards.open_card().backend.limited_to(1))
    weights = None if weights is None else Column.of("w", weights)
    rows = Rows(Column.of("y", truth), Column.of("p", probabilities), weights, None)
    return passes.bin_probabilities(both, rows, 1, bins, terms_beside_bins(rows.prediction.type))


def with_neighbours(values, dtype):
    values = np.asarray(values, dtype)
    return np.concatenate([values, *(np.nextafter(values, np.array(end, dtype)) for end in (0, 1))])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("is_right", [True, False], ids=["right", "wrong"])
def test_rows_of_one_certainty_keep_the_digits_of_their_loss(to_gpu, dtype, is_right):
    random = np.random.default_rng(0)
    for doubt in [0, 1e-44, 2e-16, 1e-12, 2e-7, 1e-5, 2**-12, 2**-11, 0.3]:
        truth = random.integers(2, size=4001)
        for spread in (0, 1):  # equal rows all round the same way
            doubts = doubt * (1 + spread * random.uniform(-0.5, 0.5, len(truth)))
            bin_on_both(truth, np.where(truth == is_right, 1 - doubts, doubts).astype(dtype))


@pytest.mark.parametrize("chance", [1 - 2**-12 + 2**-24, 1 - 2**-12, 0], ids=["near", "not near", "zero"])
def test_a_thread_with_the_most_rows(to_gpu, chance):
    rows = 128 * 4096
    bin_on_both(np.ones(rows, np.uint8), np.full(rows, chance, np.float32), bins=1)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("bins", [1, 3, 10, 15, 16, 31, 100])
def test_edges_ends_and_their_neighbours_fall_in_the_same_bins(to_gpu, dtype, bins):
    random = np.random.default_rng(bins)
    values = with_neighbours([*np.linspace(0, 1, bins + 1), -0.0, np.finfo(dtype).tiny], dtype)
    truth, probabilities = random.integers(2, size=2003), random.choice(values, 2003)
    bin_on_both(truth, probabilities, bins)
    bin_on_both(truth, probabilities, bins, random.uniform(0.1, 3, 2003))


def test_denormals_are_summed(to_gpu):
    tally = ge.calibration(to_gpu(np.zeros(600, int)), to_gpu(np.full(600, 2.0**-140, np.float32)))
    assert (tally.brier, tally.ece) == (2.0**-280, 2.0**-140)


@pytest.mark.parametrize("dtype", TYPES)
def test_the_nearest_values_outside_are_refused(to_gpu, dtype):
    for outside in (-np.finfo(dtype).smallest_subnormal, 1 + np.finfo(dtype).eps):
        with pytest.raises(ge.InputError):
            ge.calibration(to_gpu(np.array([0, 1])), to_gpu(np.array([0.5, outside], dtype)))
