"""A card against its own limits and torchmetrics, and the choice that "auto" makes for host arrays."""

from functools import lru_cache

import numpy as np
import pytest

import gpueval as ge
from benchmarks import data

cupy = pytest.importorskip("cupy")
pytestmark = pytest.mark.skipif(not cupy.cuda.is_available(), reason="there is no card")

ROWS = 100_000_000


def on_card(**options):
    return {"rounds": 20, "finish": cupy.cuda.runtime.deviceSynchronize, **options}


def copy_of(column):
    """Reading one column and writing another moves as many bytes as reading two."""
    target = cupy.empty_like(column)
    return lambda: target.data.copy_from_device_async(column.data, column.nbytes)


@pytest.mark.contenders("gpueval", "copy")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_errors(race, dtype):
    truth, prediction = data.measured(cupy, ROWS, dtype)
    assert ge.errors(truth, prediction).mae == pytest.approx(
        float(abs(prediction.astype(float) - truth).mean())
    )
    calls = {"gpueval": lambda: ge.errors(truth, prediction).mae, "copy": copy_of(truth)}
    race(f"errors, {dtype}", calls, **on_card())


@pytest.mark.contenders("gpueval", "copy")
@pytest.mark.parametrize("crowded", [False, True])
def test_confusion(race, crowded):
    truth, prediction = data.labelled(cupy, ROWS, crowded)
    assert ge.confusion(truth, prediction).matrix.trace() == int((truth == prediction).sum())
    calls = {"gpueval": lambda: ge.confusion(truth, prediction).rows, "copy": copy_of(truth)}
    race(f"confusion, int64{', 99% in one cell' * crowded}", calls, **on_card())


@pytest.mark.contenders("gpueval", "evaluate", "cupy.sort", "torchmetrics")
@pytest.mark.parametrize(
    ("dtype", "shape"), [("float32", "uniform"), ("float32", "logits"), ("float64", "uniform")]
)
def test_auc(race, contender, dtype, shape):
    truth, scores = data.scored(cupy, ROWS, dtype, shape)

    def sort():
        cupy.sort(scores)

    calls = {
        "gpueval": lambda: ge.sweep(truth, scores).roc_auc,
        "evaluate": lambda: ge.evaluate(truth, scores, metrics="roc_auc").value("roc_auc"),
        "cupy.sort": sort,
    }
    if contender == "torchmetrics":
        peer = pytest.importorskip("torchmetrics.functional.classification")
        tensors = [pytest.importorskip("torch").from_dlpack(array) for array in (scores, truth)]
        calls[contender] = lambda: peer.binary_auroc(*tensors, validate_args=False)
    race(f"AUC, {dtype} {shape}", calls, **on_card(tolerance=1e-4))  # torchmetrics works in float32


@pytest.mark.contenders("best F1", "AUC by 1,000 segments", "cupy.sort")
def test_searches_and_segments(race, contender):
    truth, scores = data.scored(cupy, ROWS)
    by = cupy.random.default_rng(1).integers(0, 1000, ROWS)
    calls = {
        "best F1": lambda: ge.best_threshold(truth, scores),
        "AUC by 1,000 segments": lambda: ge.evaluate(truth, scores, metrics="roc_auc", by=by),
        "cupy.sort": lambda: cupy.sort(scores),
    }
    cut = ge.best_threshold(truth, scores)
    assert cut.value == ge.confusion(truth, scores, threshold=cut.threshold).f1

    def run():
        calls[contender]()

    race("searches, float32", {contender: run}, **on_card())


def test_auc_memory(record):
    truth, scores = data.scored(cupy, ROWS)
    pool = cupy.cuda.MemoryPool()
    with cupy.cuda.using_allocator(pool.malloc):
        assert 0.8 < ge.sweep(truth, scores).roc_auc < 0.9
    record("memory of AUC, float32", f"{pool.total_bytes() / ROWS:.2f} extra bytes a row")


HOST_CALLS = {
    "errors": (ge.errors, data.measured, "mse"),
    "confusion": (ge.confusion, data.labelled, "accuracy"),
    "sweep": (ge.sweep, data.scored, "roc_auc"),
    "calibration": (ge.calibration, data.scored, "brier"),
}


@pytest.mark.contenders("auto", "cpu", "cuda")
@pytest.mark.parametrize("operation", HOST_CALLS)
@pytest.mark.parametrize(
    "rows", [10**4, 3 * 10**4, 10**5, 3 * 10**5, 10**6, 3 * 10**6, 10**7, 10**8], scope="module"
)
def test_host_arrays(race, contender, rows, operation):
    verb, make, metric = HOST_CALLS[operation]
    columns = _downloaded(make, rows)
    calls = {contender: lambda: getattr(verb(*columns, backend=contender), metric)}
    race(f"{operation} of {rows:,} host rows", calls, rounds=int(np.clip(10**7 // rows, 3, 20)))


@lru_cache(maxsize=1)
def _downloaded(make, rows):
    return [column.get() for column in make(cupy, rows)]  # the card makes them faster
