import multiprocessing
import os
import subprocess
import sys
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
    return errors.r2, errors.mape, sweep.roc_auc, sweep.average_precision, at_zero.mcc, ece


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


CACHED_AT_ONCE = """
import sys
import numpy as np
from gpueval.backends.cpu.screening import all_within
files, stale = all_within._cache._cache_file, sys.argv[1] == "stale"
if stale:  # as if it had read the index before the other process wrote it, and the other wrote it last
    files._load_index, files._save_index = dict, lambda _: None
is_one = all_within(np.array([1], sys.argv[2]), 1.0, 1.0, False, False)
print(is_one, sum(all_within.stats.cache_hits.values()))
"""


def test_processes_that_compile_at_once_do_not_mix_up_their_kernels(tmp_path):
    def run(*arguments):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        return subprocess.check_output(
            [sys.executable, "-c", CACHED_AT_ONCE, *arguments], env=environment
        ).split()

    assert run("fresh", "i8") == run("stale", "f8") == [b"True", b"0"]
    assert run("fresh", "i8") == [b"True", b"1"]
