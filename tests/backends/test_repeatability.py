"""Results keep their bits whatever the threads, the order of a card's blocks, or a fork."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gpueval as ge
from tests.oracles import binary_rows


def fingerprint(rows, backend=None):
    truth, scores, weights = binary_rows(rows)
    options = {"sample_weight": weights, "backend": backend}
    errors, sweep = ge.errors(weights, scores, **options), ge.sweep(truth, scores, **options)
    at_zero = ge.confusion(truth, scores, threshold=0, **options)
    ece = ge.calibration(truth, abs(scores) % 1, **options).ece
    # A card packs rows with float32 weights in whatever order its warps arrive.
    narrow = ge.sweep(truth, scores, sample_weight=(weights**20).astype(np.float32), backend=backend)
    ranked = sweep.roc_auc, sweep.average_precision, narrow.roc_auc, narrow.tp.tobytes()
    return errors.r2, errors.mape, *ranked, at_zero.mcc, ece


def test_the_thread_count_changes_no_bit():
    def with_threads(threads):
        with ge.config(threads=threads):
            return fingerprint(700_001, "cpu")

    assert with_threads(1) == with_threads(2) == with_threads(7)


def test_the_order_of_blocks_changes_no_bit(to_gpu):
    assert fingerprint(20_011) == fingerprint(20_011)  # the stand-in shuffles every launch anew


def test_three_threads_at_once(backend):
    rows = 5000 if backend == "standin" else 400_000
    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(fingerprint, [rows] * 3)) == {fingerprint(rows)}


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="there is no fork here")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_gets_the_same_answer():
    expected = fingerprint(400_000, "cpu")
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(fingerprint, (400_000, "cpu")).get(60) == expected


@pytest.mark.parametrize("seed", range(3))
def test_row_order_does_not_change_counts(backend, seed):
    truth, scores, _ = binary_rows(3000, seed)
    order = np.random.default_rng(seed).permutation(3000)
    ours, shuffled = ge.sweep(truth, scores), ge.sweep(truth[order], scores[order])
    assert (ours.roc_auc, ours.ks, ours.tp.tolist()) == (shuffled.roc_auc, shuffled.ks, shuffled.tp.tolist())
