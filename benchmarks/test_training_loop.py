"""An accumulator of logits against torchmetrics and torch, on the CPU. test_gpu.py has the same epochs."""

import gc
import tracemalloc
from contextlib import contextmanager

import pytest

from benchmarks import epochs
from benchmarks.epochs import CLASSIFICATION, LANGUAGE, SEGMENTATION

pytestmark = pytest.mark.usefixtures("on_the_cpu")


def _race(race, contender, epoch):
    race(epoch.title, {contender: epoch.call(contender, "cpu")}, rounds=3, tolerance=epochs.TOLERANCE)


@contextmanager
def _tracing_after_a_warm_up(epoch, batches):
    """Compiled kernels are not counted."""
    epoch.accumulated(batches[:1]).result()
    tracemalloc.start()
    try:
        yield
    finally:
        tracemalloc.stop()


def _held_bytes():
    gc.collect()
    return tracemalloc.get_traced_memory()[0]


@pytest.mark.contenders("gpueval", *epochs.PEERS)
def test_classification(race, contender):
    _race(race, contender, CLASSIFICATION)


def test_memory_held_by_classification(record):
    batches = epochs.batches_of(CLASSIFICATION.make_batches, "cpu")
    with _tracing_after_a_warm_up(CLASSIFICATION, batches):
        total = CLASSIFICATION.accumulated(batches)
        held = _held_bytes()
    assert 0.3 < total.result().value("accuracy") < 0.6
    metrics = CLASSIFICATION.by_torchmetrics(batches, True)
    theirs = sum(state.nbytes for metric in metrics for state in metric.metric_state.values())
    record(
        "memory held after the 200 batches",
        f"{held / 1e6:.2f} MB; the state tensors of torchmetrics take {theirs / 1e6:.2f} MB",
    )


@pytest.mark.contenders("gpueval", *epochs.PEERS)
def test_segmentation(race, contender):
    _race(race, contender, SEGMENTATION)


@pytest.mark.contenders("gpueval", *epochs.LANGUAGE_PEERS)
def test_perplexity(race, contender):
    _race(race, contender, LANGUAGE)


def test_memory_of_perplexity(record):
    batches = epochs.batches_of(LANGUAGE.make_batches, "cpu")
    with _tracing_after_a_warm_up(LANGUAGE, batches):
        assert LANGUAGE.accumulated(batches).result().value("perplexity") > 1
        peak = tracemalloc.get_traced_memory()[1]
    share = peak / batches[0][1].nbytes
    record(
        "extra memory at the peak of the epoch of perplexity",
        f"{peak / 1e6:.2f} MB, or {share:.2%} of a batch",
    )
