"""What an accumulator's `update` costs a card in launches, downloads and memory, and which stream it uses."""

import gc
import pickle
import sys
import tracemalloc
import warnings
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest

import gpueval as ge
from gpueval.backends import cards
from tests.conftest import _select
from tests.evaluation.test_logits import MATRIX_METRICS, class_rows, cross_entropies, matrix_values
from tests.evaluation.test_shapes import as_images
from tests.evaluation.test_training_loop import (
    JOBS,
    LOGITS,
    assert_equals_one_call,
    deferred_or_not,
    each_job,
    spoiled,
)
from tests.oracles import close
from tests.standin.device import StandInArray

pytestmark = pytest.mark.standin


@pytest.fixture
def counted(monkeypatch):
    """The stand-in that tests share, since a new one would repeat every first-use check."""
    _select("standin", monkeypatch)
    return cards.open_card().device


def on_card(*arrays):
    return [StandInArray(array) for array in arrays]


def warmed_up(counted, *batch, **options):
    """Return a new accumulator, after another has paid for the first-use checks."""
    ge.Accumulator(**options).update(*batch)
    counted.reset_counts()
    return ge.Accumulator(**options)


@deferred_or_not
@each_job
def test_an_update_is_three_launches_and_at_most_one_small_download(counted, job, defer):
    truth, model, options = JOBS[job]
    total = warmed_up(counted, *on_card(truth, model), defer_checks=defer, **options)
    for rows in (slice(0, 16), slice(16, 20), slice(20, None)):
        counted.reset_counts()
        total.update(*on_card(truth[rows], model[rows]))
        assert 1 <= len(counted.launches) <= 3
        assert counted.downloads == (0 if defer else 1)
        assert counted.downloaded_bytes <= 64
        assert not rows.start or counted.uploaded_bytes == 0
    assert_equals_one_call(total, truth, model, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"missing": "drop"},
        {"metrics": "f1_macro", "ci": 0.9},
        {"metrics": ["accuracy", "top_k_accuracy(5)", "log_loss", "jaccard_macro"], "per_class": True},
    ],
)
def test_options_and_bad_batches_do_not_make_it_wait(counted, options):
    truth, images, of_images = JOBS["images"]
    total = warmed_up(counted, *on_card(truth, images), defer_checks=True, **of_images | options)
    for model in (images, spoiled(images, 3), images):
        total.update(*on_card(truth, model))
    assert counted.downloads == 0 and len(counted.launches) <= 9


def test_a_first_batch_of_one_class_does_not_leave_the_card_for_good(counted):
    truth, logits, options = JOBS["logit"]
    total = warmed_up(counted, *on_card(truth, logits), **options)
    total.update(*on_card(truth[truth == 0], logits[truth == 0]))
    total.update(*on_card(truth, logits))
    counted.reset_counts()
    total.update(*on_card(truth, logits))
    assert counted.launches and counted.downloads == 1


def test_a_batch_that_must_go_through_the_host_is_warned_of_once(counted):
    truth, logits, _ = JOBS["logits"]
    total = ge.Accumulator(defer_checks=True, **LOGITS)
    with pytest.warns(UserWarning, match="each update waits for the GPU, since by is given"):
        total.update(*on_card(truth, logits), by=truth % 2)
    with warnings.catch_warnings(action="error"):
        total.update(*on_card(truth, logits), by=truth % 2)


@pytest.mark.parametrize("layout", ["plain", "channels last", "shifted tokens", "one call"])
def test_no_copy_of_a_batch_is_made(counted, layout):
    shape = 2, 16, 32
    truth, logits, _ = class_rows(1024, 100, dtype="f2")
    masks, scores, axis = truth.reshape(shape), as_images(logits, 1, shape), 1
    if layout == "channels last":
        scores = np.moveaxis(logits.reshape(*shape, -1), -1, 1)
    if layout == "shifted tokens":
        padded = np.pad(logits.reshape(2, 512, -1), [(0, 0), (0, 1), (0, 0)])
        masks, scores, axis = truth.reshape(2, 512), padded[:, :-1], -1
    options = {"class_axis": axis, "ignore_label": 255, **LOGITS}
    adopted, adopt = [], counted.adopt

    def score(masks, scores):
        if layout == "one call":
            return ge.evaluate(*on_card(masks, scores), **options)
        total = ge.Accumulator(defer_checks=True, **options)
        total.update(*on_card(masks, scores))
        return total.result()

    score(masks[:, :1], scores[:, :1] if axis == -1 else scores[:, :, :1])
    counted.reset_counts()
    before = counted.used_bytes
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(counted, "adopt", lambda array: adopted.append(array._values) or adopt(array))
        report = score(masks, scores)
    assert counted.peak_bytes - before < 24 * len(truth)  # a row of the batch takes 200 bytes
    assert any(array.dtype == "f2" for array in adopted)
    assert all(np.may_share_memory(array, scores) for array in adopted if array.dtype == "f2")
    assert report.to_dict() == close(matrix_values(truth, logits))


def test_the_state_of_a_vocabulary_on_a_card_grows_with_the_classes_alone(counted):
    classes = 250_000
    truth, logits = (
        np.array([classes - 1, 7]),
        np.random.default_rng(0).normal(size=(2, classes)).astype("f2"),
    )
    logits[0, -1] = 20
    options = {"metrics": ["accuracy", "f1_macro", "log_loss"], "logits": True, "defer_checks": True}
    total, before = warmed_up(counted, *on_card(truth[1:], logits[1:, :70]), **options), counted.used_bytes
    held = []
    for row in (slice(0, 1), slice(1, 2)):
        total.update(*on_card(truth[row], logits[row]))
        held.append(counted.used_bytes)
    assert held[1] <= held[0] and counted.peak_bytes - before < 32 * classes
    expected = {"accuracy": 0.5, "f1_macro": 1 / 3, "log_loss": cross_entropies(truth, logits).mean()}
    assert total.result().to_dict() == close(expected)


@pytest.mark.parametrize(("classes", "rows", "most_bytes"), [(1000, 256, 200_000), (250_000, 2, 20_000_000)])
def test_the_state_on_the_host_grows_with_the_classes_alone(classes, rows, most_bytes):
    truth, logits, _ = class_rows(rows, classes)
    options = {"metrics": MATRIX_METRICS, "logits": True, "backend": "cpu"}
    ge.Accumulator(**options).update(truth, logits)  # compiles
    tracemalloc.start()
    try:
        total = ge.Accumulator(**options)
        for _ in range(30):
            total.update(truth, logits)
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert held < most_bytes and len(pickle.dumps(total)) < most_bytes
    assert total.result().value("log_loss") == close(cross_entropies(truth, logits).mean())


def test_reset_frees_the_card(counted):
    truth, logits, options = JOBS["ranked logits"]
    total = warmed_up(counted, *on_card(truth, logits), **options)
    gc.collect()
    before = counted.used_bytes
    total.update(*on_card(truth, logits))
    assert counted.used_bytes >= before + logits.nbytes
    total.reset()
    assert counted.used_bytes == before


class Tensor:
    """Plays a tensor of torch's on a card."""

    __module__ = "torch"

    def __init__(self, array):
        self._array, self.shape, self.dtype = array, array.shape, f"torch.{array.dtype}"

    def detach(self):
        return self

    resolve_neg = detach

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()

    def __dlpack__(self, stream):
        return self._array

    def reshape(self, shape):
        return Tensor(self._array.reshape(shape))


@pytest.fixture
def torch_streams(machine, monkeypatch):
    """Puts an imitation in torch's place, and gives the number of its current stream on each card."""
    streams = [0, 0]
    cuda = SimpleNamespace(
        current_stream=lambda index: SimpleNamespace(cuda_stream=streams[index]),
        device=lambda _: nullcontext(),
    )
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(Tensor=Tensor, cuda=cuda))
    return streams


@pytest.mark.parametrize(("library", "card"), [("torch", 0), ("torch", 1), ("cupy", 0)])
def test_work_goes_to_the_current_stream_after_the_earlier_work(machine, torch_streams, library, card):
    truth, images, options = JOBS["images"]
    machine.cupy.cuda.runtime.setDevice(card)
    wrap = Tensor if library == "torch" else lambda array: array
    batches = [
        [wrap(machine.cupy.asarray(array[start::3].copy())) for array in (truth, images)]
        for start in range(3)
    ]
    ge.Accumulator(**options).update(*batches[0])  # the first-use checks
    machine.current, total = 0, ge.Accumulator(defer_checks=True, **options)
    machine.work.clear()
    machine.work_awaited.clear()
    for stream, batch in zip((11, 22, 11), batches):
        torch_streams[card], start = stream, len(machine.work)
        with machine.cupy.cuda.Stream(stream) if library == "cupy" else nullcontext():
            total.update(*batch)
        assert {work.stream for work in machine.work[start:]} == {stream}
        assert "download" not in {work.kind for work in machine.work}
    assert machine.cupy.cuda.get_current_stream().ptr == 0
    torch_streams[card] = 33
    assert repr(total) == f"<Accumulator of {(truth != 255).sum()} rows>"  # this collects the totals
    assert machine.work[-1].kind == "download"
    assert all(work.is_in_order for work in machine.work)
    assert machine.contexts == {card}
    assert_equals_one_call(total, truth, images, **options)


class Foreign:
    """An array of a library that, like JAX, works on a stream that it does not share."""

    def __init__(self, array):
        self.array, self.shape, self.dtype = array, array.shape, array.dtype

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, stream):
        return self.array


@pytest.mark.parametrize("is_foreign", [False, True])
def test_an_update_waits_only_for_a_library_that_keeps_its_stream_to_itself(machine, is_foreign):
    batch = [machine.cupy.asarray(np.array(values)) for values in ([1.0, 2.0], [2.0, 4.0])]
    total = ge.Accumulator(metrics="mae", defer_checks=True)
    total.update(*(map(Foreign, batch) if is_foreign else batch))
    assert bool(machine.streams_awaited) == is_foreign
    assert total.result().value("mae") == 1.5


@pytest.mark.parametrize("metric", ["accuracy", "roc_auc"])
def test_the_card_itself_refuses_a_row_with_every_class_masked(counted, metric):
    truth, logits, _ = class_rows(12, 70)
    total = warmed_up(counted, *on_card(truth, logits), metrics=metric, logits=True, defer_checks=True)
    logits[1, :-1], logits[5] = -np.inf, -np.inf
    total.update(*on_card(truth, logits))
    assert counted.downloads == 0
    with pytest.raises(ge.InputError, match="infinite at row 5"):
        total.result()
