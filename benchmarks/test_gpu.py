"""A card against its own limits and torchmetrics, and the choice that "auto" makes for host arrays."""

import sys
import time
from functools import cache, lru_cache

import numpy as np
import pytest

import gpueval as ge
from benchmarks import data, epochs
from gpueval.backends import cards

cupy = pytest.importorskip("cupy")
pytestmark = pytest.mark.skipif(not cupy.cuda.is_available(), reason="there is no card")


@cache
def card_rows():
    """100 million, or as many as torchmetrics' AUC has room for, at about 100 bytes a row."""
    return min(100_000_000, cupy.cuda.Device().mem_info[0] // 160 // 10**6 * 10**6)


@pytest.fixture(autouse=True)
def _with_empty_pools():
    """What one library keeps idle, the next cannot have."""
    yield
    cupy.get_default_memory_pool().free_all_blocks()
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()


@pytest.fixture
def card_race(race, contender):
    """Adds two contenders: a copy of the predictions, and a function of torchmetrics on the same memory."""

    def run(title, calls, truth, prediction, peer):
        if contender == "copy":
            calls = {contender: copy_of(prediction)}
        elif contender == "torchmetrics":
            functional = pytest.importorskip("torchmetrics.functional")
            tensors = [pytest.importorskip("torch").from_dlpack(array) for array in (prediction, truth)]
            calls = {contender: lambda: peer(functional, *tensors)}
        finish = cupy.cuda.runtime.deviceSynchronize
        race(
            f"{title}, {card_rows():,} rows", calls, 10, finish, tolerance=1e-4
        )  # torchmetrics works in float32

    return run


def copy_of(column):
    """Reading one column and writing another moves as many bytes as reading two."""
    target = cupy.empty_like(column)
    return lambda: target.data.copy_from_device_async(column.data, column.nbytes)


def test_copy_bandwidth(record):
    column = cupy.zeros(card_rows())
    copy = copy_of(column)

    def seconds():
        start = time.perf_counter()
        copy()
        cupy.cuda.runtime.deviceSynchronize()
        return time.perf_counter() - start

    best = min(seconds() for _ in range(10))
    record("copy bandwidth", f"{2 * column.nbytes / best / 1e9:,.0f} GB/s, read and written")


@pytest.fixture(scope="class")
def _freeing_the_batches():
    yield
    epochs.batches_of.cache_clear()
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()


@pytest.mark.usefixtures("_freeing_the_batches")
class TestTrainingLoop:
    """The epochs of test_training_loop.py, on torch's tensors. Each call ends by downloading its values."""

    OURS = "gpueval with defer_checks", "gpueval"

    @pytest.mark.contenders(*OURS, *epochs.PEERS)
    def test_classification(self, race, contender):
        self._race(race, contender, epochs.CLASSIFICATION)

    @pytest.mark.contenders(*OURS, *epochs.PEERS)
    def test_segmentation(self, race, contender):
        self._race(race, contender, epochs.SEGMENTATION)

    @pytest.mark.contenders(*OURS, *epochs.LANGUAGE_PEERS)
    def test_perplexity(self, race, contender):
        self._race(race, contender, epochs.LANGUAGE)

    def _race(self, race, contender, epoch):
        calls = {contender: epoch.call(contender, "cuda")}
        race(f"{epoch.title}, on the card", calls, 3, tolerance=epochs.TOLERANCE)


@pytest.mark.contenders("gpueval", "all usual errors", "copy", "torchmetrics")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_errors(card_race, dtype):
    truth, prediction = data.measured(cupy, card_rows(), dtype)
    calls = {
        "gpueval": lambda: ge.errors(truth, prediction, metrics="mae").mae,
        "all usual errors": lambda: ge.errors(truth, prediction).mae,
    }
    card_race(f"MAE, {dtype}", calls, truth, prediction, lambda f, p, y: f.mean_absolute_error(p, y))


@pytest.mark.contenders("gpueval", "copy", "torchmetrics")
@pytest.mark.parametrize("crowded", [False, True])
def test_confusion(card_race, crowded):
    truth, prediction = data.labelled(cupy, card_rows(), crowded)

    def peer(functional, p, y):
        return functional.confusion_matrix(p, y, "multiclass", num_classes=10, validate_args=False).trace()

    calls = {"gpueval": lambda: ge.confusion(truth, prediction).matrix.trace()}
    card_race(f"confusion, int64{', 99% in one cell' * crowded}", calls, truth, prediction, peer)


def peers_auc(functional, scores, truth):
    return functional.auroc(scores, truth, "binary", validate_args=False)


@pytest.mark.contenders("gpueval", "evaluate", "copy", "cupy.sort", "torchmetrics")
@pytest.mark.parametrize(
    ("dtype", "shape"), [("float32", "uniform"), ("float32", "logits"), ("float64", "uniform")]
)
def test_auc(card_race, dtype, shape):
    truth, scores = data.scored(cupy, card_rows(), dtype, shape)

    def sort():
        cupy.sort(scores)

    calls = {
        "gpueval": lambda: ge.sweep(truth, scores).roc_auc,
        "evaluate": lambda: ge.evaluate(truth, scores, metrics="roc_auc").value("roc_auc"),
        "cupy.sort": sort,
    }
    card_race(f"AUC, {dtype} {shape}", calls, truth, scores, peers_auc)


@pytest.mark.contenders("gpueval", "copy", "torchmetrics")
def test_best_f1(card_race):
    truth, scores = data.scored(cupy, card_rows())

    def peer(functional, p, y):
        precision, recall, _ = functional.precision_recall_curve(p, y, "binary", validate_args=False)
        return (2 * precision * recall / (precision + recall)).nan_to_num().max()

    calls = {"gpueval": lambda: ge.best_threshold(truth, scores).value}
    card_race("best F1, float32", calls, truth, scores, peer)


@pytest.mark.contenders("gpueval", "copy", "torchmetrics")
def test_segments(card_race):
    truth, scores = data.scored(cupy, card_rows())
    by = cupy.random.default_rng(1).integers(0, 1000, card_rows())
    calls = {"gpueval": lambda: ge.evaluate(truth, scores, metrics="roc_auc", by=by).value("roc_auc")}
    card_race("AUC by 1,000 segments (torchmetrics: no segments)", calls, truth, scores, peers_auc)


def test_auc_memory(record, monkeypatch):
    truth, scores = data.scored(cupy, card_rows())
    pool = cupy.cuda.MemoryPool()  # it never shrinks, so it ends at the peak
    monkeypatch.setattr(cards.open_card().device, "allocate", pool.malloc)
    assert 0.8 < ge.sweep(truth, scores).roc_auc < 0.9
    record("memory of AUC, float32", f"{pool.total_bytes() / card_rows():.2f} extra bytes a row")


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
