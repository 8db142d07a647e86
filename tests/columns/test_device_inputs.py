"""Arrays that are already on a card stay there."""

import numpy as np
import pytest

import gpueval as ge
from gpueval.backends import cards
from tests.oracles import NUMBER_TYPES, auc_by_pairs, binary_rows, close
from tests.standin.device import StandInArray

VIEWS = {
    "whole": slice(None),
    "unaligned": slice(1, None),
    "strided": slice(None, None, 3),
    "reversed": slice(None, None, -1),
}
# Spins, then copies: what a slow producer on another stream looks like.
LATE_COPY = """extern "C" __global__ void late_copy(const float* from, float* to) {
  for (long long start = clock64(); clock64() - start < 200000000;) {}
  to[threadIdx.x] = from[threadIdx.x];
}"""


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
@pytest.mark.parametrize("dtype", NUMBER_TYPES)
def test_views_of_any_type(to_gpu, dtype, view):
    truth, scores, _ = binary_rows(1031)
    columns = truth.astype(dtype), abs(scores * 9).astype(dtype)
    on_host, on_card = [c[view] for c in columns], [to_gpu(c)[view] for c in columns]
    for function, metric in ((ge.sweep, "roc_auc"), (ge.errors, "mse")):
        tally = function(*on_card, backend="auto")
        assert (tally.backend, getattr(tally, metric)) == (
            "cuda",
            close(getattr(function(*on_host, backend="cpu"), metric)),
        )


@pytest.mark.parametrize("backend", ["auto", "cpu", "cuda", "both"])
@pytest.mark.parametrize("resident", range(3))
def test_host_and_device_input_mix(to_gpu, resident, backend):
    columns = list(binary_rows(60))
    expected = auc_by_pairs(*columns)
    columns[resident] = to_gpu(columns[resident])
    tally = ge.sweep(*columns[:2], sample_weight=columns[2], backend=backend)
    assert (tally.roc_auc, tally.backend) == (close(expected), backend.replace("auto", "cuda"))


@pytest.mark.parametrize("order", "CF")
def test_a_matrix_of_probabilities(to_gpu, order):
    random = np.random.default_rng(0)
    truth, probabilities = (
        random.integers(0, 5, 999),
        np.asarray(random.dirichlet(np.ones(5), 999), order=order),
    )
    on_card = ge.evaluate(to_gpu(truth), to_gpu(probabilities), task="multiclass")
    for record in ge.evaluate(truth, probabilities, task="multiclass", backend="cpu").to_records():
        assert on_card.value(record["metric"]) == close(record["value"])


def test_columns_on_different_cards_are_refused(stand_in):
    with pytest.raises(ge.InputError, match="y_true is on GPU 0 but y_pred is on GPU 1"):
        ge.errors(StandInArray(np.ones(3), 0), StandInArray(np.ones(3), 1))


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_fractional_segments(to_gpu, dtype):
    truth, scores, _ = binary_rows(300)
    by = np.resize(np.array([0.1, -0.0, 0.0, -2.5, 3, np.nan], dtype), 300)
    with pytest.raises(ge.InputError, match=r"by is .* at row 5"):
        ge.evaluate(truth, scores, by=to_gpu(by))
    options = {"metrics": "roc_auc", "missing": "drop"}
    expected = ge.evaluate(truth, scores, by=by, backend="cpu", **options).to_records()
    assert [record["group"]["group"] for record in expected[1:]] == [-2.5, 0, 0.1, 3]
    for backend in ("cuda", "cpu", "both"):
        assert ge.evaluate(truth, scores, by=to_gpu(by), backend=backend, **options).to_records() == expected
    total = ge.Accumulator(**options)
    for batch in (slice(100), slice(100, None)):
        total.update(truth[batch], scores[batch], by=to_gpu(by[batch]))
    assert total.result().to_records() == expected
    by[2] = np.inf
    with pytest.raises(ge.InputError, match="by is infinite at row 2"):
        ge.evaluate(truth, scores, by=to_gpu(by), **options)


def test_cupy_input_is_not_copied(cupy, monkeypatch):
    values, device, sizes = cupy.ones(1 << 24, "f4"), cards.open_card().device, []
    allocate = device.allocate
    monkeypatch.setattr(device, "allocate", lambda size: sizes.append(size) or allocate(size))
    assert ge.errors(values, values).mse == 0
    assert 0 < sum(sizes) < values.nbytes / 20


def test_scratch_memory_is_not_kept(cupy):
    scores = cupy.arange(1 << 25, dtype="f4")
    truth, users_pool = scores > 5, cupy.get_default_memory_pool()
    users_bytes = users_pool.total_bytes()
    assert ge.sweep(truth, scores).roc_auc == 1
    assert users_pool.total_bytes() == users_bytes
    assert cards.open_card().device._pool.total_bytes() < scores.nbytes


def test_work_queued_on_the_current_stream_counts(cupy):
    truth, prediction = cupy.ones(32, "f4"), cupy.zeros(32, "f4")
    assert ge.errors(truth, prediction).mse == 1
    with cupy.cuda.Stream(non_blocking=True):
        cupy.RawKernel(LATE_COPY, "late_copy")((1,), (32,), (truth, prediction))
        assert ge.errors(truth, prediction).mse == 0


def test_work_queued_on_a_torch_side_stream_counts(cupy):
    torch = pytest.importorskip("torch")
    truth, prediction = torch.ones(32, device="cuda"), torch.zeros(32, device="cuda")
    assert ge.errors(truth, prediction).mse == 1
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        prediction.copy_(truth)
        assert ge.errors(truth, prediction).mse == 0


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
@pytest.mark.parametrize("library", ["torch", "jax.numpy"])
def test_tensors_stay_on_the_card(cupy, library, dtype):
    module = pytest.importorskip(library)
    options = {"device": "cuda", "requires_grad": True} if library == "torch" else {}
    scores = module.asarray([0.125, 0.625, 0.375, 0.875], dtype=getattr(module, dtype), **options)
    for backend in ("auto", "cpu", "both"):
        tally = ge.sweep([0, 0, 1, 1], scores, backend=backend)
        assert (tally.thresholds.tolist(), tally.backend) == (
            [0.875, 0.625, 0.375, 0.125],
            backend.replace("auto", "cuda"),
        )
