"""gpueval stays correct when other threads share its objects, change its inputs, or fork."""

import multiprocessing
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gpueval as ge
from gpueval.backends.cpu import sorting
from gpueval.evaluation.accumulation.snapshot import Snapshot
from tests.oracles import binary_rows
from tests.standin.device import StandInArray

needs_fork = pytest.mark.skipif(
    "fork" not in multiprocessing.get_all_start_methods(), reason="there is no fork"
)

REFILLED = """
import threading, contextlib, numpy as np, gpueval as ge
rows, random, stop = 300_000, np.random.default_rng(0), threading.Event()
truth, by, scores = random.integers(0, 2, rows), random.integers(0, 9, rows), np.full(rows, 0.5, "f4")
fills = [random.random(rows), np.full(rows, 0.0), random.random(rows), -1e9 * random.random(rows)]
fills.append(np.full(rows, np.nan))
def refill():
    while not stop.is_set():
        for fill in fills:
            scores[:] = fill
threading.Thread(target=refill).start()
try:
    for _ in range(150):
        with contextlib.suppress(ge.InputError):
            ge.sweep(truth, scores).roc_auc
        with contextlib.suppress(ge.InputError):
            ge.evaluate(truth, scores, metrics=["ece", "ks"], by=by)
finally:
    stop.set()
"""


def test_threads_share_an_accumulator():
    total, (truth, scores, _) = ge.Accumulator(metrics="roc_auc"), binary_rows(1000)

    def work(_):
        other = ge.Accumulator(metrics="roc_auc")
        other.update(truth, scores)
        for step in range(500):
            total.merge(other) if step % 100 == 0 else total.update(truth, scores)
        total.result()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    [record] = total.result().to_records()
    assert (record["rows"], record["value"]) == (2_000_000, ge.sweep(truth, scores).roc_auc)


def test_scores_that_another_thread_refills_crash_nothing():
    assert subprocess.run([sys.executable, "-c", REFILLED], timeout=300).returncode == 0


def test_scores_that_change_between_two_launches_overrun_nothing(stand_in, monkeypatch):
    truth, scores, weights = binary_rows(3000)
    columns, launch = (StandInArray(truth), StandInArray(scores)), stand_in.launch
    weights = StandInArray(weights)  # with float64 weights, one launch counts the rows that the next packs
    ge.sweep(*columns, sample_weight=weights)  # the first-use check

    def refill_and_launch(function, *arguments):
        if "pack_rows" in function.name:
            scores[:] = -abs(scores) if (scores > 0).any() else abs(scores)
        launch(function, *arguments)

    monkeypatch.setattr(stand_in, "launch", refill_and_launch)
    with pytest.raises(ge.InputError, match="another thread changed them"):
        ge.sweep(*columns, sample_weight=weights)


@pytest.mark.parametrize("weighted", [False, True])
def test_scores_that_change_between_counting_and_scattering_overrun_nothing(monkeypatch, weighted):
    truth, scores, weights = binary_rows(300)
    scores, lay_out = abs(scores) + 1, sorting.lay_out

    def refill_and_lay_out(counts):
        scores[:] = -scores
        return lay_out(counts)

    monkeypatch.setattr(sorting, "lay_out", refill_and_lay_out)
    monkeypatch.setattr(sorting, "_SCATTERED_BLOCK", 16)
    monkeypatch.setattr(sorting, "_scatter", sorting._scatter.interpret)  # Python checks each index
    with pytest.raises(ge.InputError, match="another thread changed them"):
        ge.sweep(truth, scores, sample_weight=weights if weighted else None, backend="cpu")


def finishes_in_a_child_while(blocked_call, in_child, owner, method, monkeypatch):
    """Fork while another thread is inside that method, and return whether the child finishes."""
    entered, release = threading.Event(), threading.Event()
    with monkeypatch.context() as patch:
        patch.setattr(owner, method, lambda *_, **__: (entered.set(), release.wait(), sys.exit()))
        thread = ThreadPoolExecutor(1).submit(blocked_call)
        entered.wait()
    child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
    child.start()
    child.join(60)
    release.set()
    thread.exception()
    return child.exitcode == 0


@needs_fork
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_while_a_thread_reads_the_thresholds(monkeypatch):
    tally = ge.sweep([0, 1], [0.1, 0.9])

    def read():
        return tally.thresholds

    assert finishes_in_a_child_while(read, read, type(tally._ranking), "table", monkeypatch)


@needs_fork
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_while_a_thread_updates(monkeypatch):
    total = ge.Accumulator()

    def update():
        total.update(np.array([0, 1]), np.array([0.1, 0.9]))

    assert finishes_in_a_child_while(update, update, Snapshot, "with_checked", monkeypatch)
