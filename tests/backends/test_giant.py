"""Sizes at which 32-bit counts, indices and float32 sums fail. Run with `-m giant`."""

import numpy as np
import pytest

import gpueval as ge

pytestmark = pytest.mark.giant


@pytest.fixture(autouse=True)
def _not_on_the_stand_in(backend):
    if backend == "standin":
        pytest.skip("the stand-in would take hours")


def test_a_huge_tie():
    counts = [2**24 + 2**22, 4, 2**22]
    truth, scores = np.repeat(np.uint8([0, 1, 0]), counts), np.repeat(np.float32([0.75, 0.5, 0.25]), counts)
    assert ge.sweep(truth, scores).roc_auc == 1 / 6


def test_past_32_bit_indices():
    truth, prediction = np.zeros(2**32 + 8, np.uint8), np.zeros(2**32 + 8, np.uint8)
    prediction[-3:] = 1
    for tally in (ge.confusion(truth, prediction), ge.confusion(truth, prediction, threshold=1)):
        assert (tally.tn, tally.fp) == (2**32 + 5, 3)
    assert ge.errors(truth, prediction).mae == 3 / (2**32 + 8)


def test_a_sweep_past_32_bit_counts(backend):
    if backend == "cpu":
        pytest.skip("it takes 35 GB of memory")
    cupy = pytest.importorskip("cupy")
    if cupy.cuda.Device().mem_info[0] < 48 * 2**30:
        pytest.skip("it takes 48 GiB of the card's memory")
    truth, scores = cupy.zeros(2**32 + 8, "u1"), cupy.zeros(2**32 + 8, "u1")
    truth[-2:], scores[-3:] = 1, 1
    tally = ge.sweep(truth, scores)
    assert (tally.tp.tolist(), tally.fp.tolist()) == ([2, 2], [1, 2**32 + 6])
    assert tally.roc_auc == 1 - 0.5 / (2**32 + 6)
