"""`Accumulator.all_gather`, between two real processes that talk through gloo on the loopback interface."""

import os
import pickle
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest

import gpueval as ge
from tests.evaluation.test_logits import assert_same_records
from tests.evaluation.test_training_loop import JOBS, ROWS, spoiled
from tests.needs import framework

pytestmark = pytest.mark.xdist_group("all_gather")

TRUTH, LOGITS, OPTIONS = JOBS["logits"]
WORDS = (
    np.array(["cat", "dog", "cat", "elk", "owl", "ant"]),
    np.array(["cat", "cat", "dog", "elk", "ant", "ant"]),
)
# The truth, the model, the options, and the row at which the second rank takes over.
SHARED = {
    name: (*JOBS[name], 13) for name in ("amounts", "logits", "images", "multilabel", "ranked logit")
} | {
    "first rank empty": (TRUTH, LOGITS, OPTIONS, 0),
    "second rank empty": (TRUTH, LOGITS, OPTIONS, ROWS),
    "other words": (*WORDS, {"metrics": "f1_macro", "per_class": True}, 3),
    "one class each": (np.repeat([0, 1], 24), JOBS["logit"][1], {"logits": True}, 24),
    "intervals": (TRUTH, LOGITS, OPTIONS | {"metrics": "f1_macro", "ci": 0.9, "resamples": 20}, 13),
}


def _accumulator(truth, model, **options):
    total = ge.Accumulator(defer_checks=True, **options)
    for start in range(0, len(truth), 10):
        total.update(truth[start : start + 10], model[start : start + 10])
    return total


def _outcome(total, **group):
    try:
        return total.all_gather(**group).result().to_records()
    except ge.InputError as error:
        return str(error)


def run_rank(rank, folder):
    distributed = framework("torch.distributed")
    store = distributed.FileStore(f"{folder}/store", 2)
    distributed.init_process_group("gloo", store=store, rank=rank, world_size=2, timeout=timedelta(minutes=5))
    outcomes = {}
    for name, (truth, model, options, edge) in SHARED.items():
        rows = slice(edge, None) if rank else slice(edge)
        outcomes[name] = _outcome(_accumulator(truth[rows], model[rows], **options))
    for name, total in {
        "bad batch": _accumulator(TRUTH, spoiled(LOGITS, [23] * rank), **OPTIONS),
        "other options": _accumulator(TRUTH, LOGITS, ignore_label=rank, **OPTIONS),
        "other widths": _accumulator(TRUTH % 4, LOGITS[:, rank:], **OPTIONS),
        "no rows": ge.Accumulator(),
    }.items():
        outcomes[name] = _outcome(total)
    total = _accumulator(TRUTH[rank::2], LOGITS[rank::2], **OPTIONS)
    outcomes["twice"] = _outcome(total), _outcome(total)
    groups = [distributed.new_group([member]) for member in range(2)]
    outcomes["alone"] = _outcome(total, group=groups[rank])
    distributed.destroy_process_group()
    Path(folder, f"{rank}.pickle").write_bytes(pickle.dumps(outcomes))


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    """What each of two processes got, by case."""
    framework("torch.distributed")
    folder, loopback = tmp_path_factory.mktemp("ranks"), "lo0" if sys.platform == "darwin" else "lo"
    script = f"import sys; from {__name__} import run_rank; run_rank(int(sys.argv[1]), sys.argv[2])"
    environment = os.environ | {"GLOO_SOCKET_IFNAME": loopback, "GPUEVAL_BACKEND": "cpu"}
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", script, rank, folder], cwd=Path(__file__).parents[2], env=environment
        )
        for rank in "01"
    ]
    try:
        assert [process.wait(600) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    return [pickle.loads((folder / f"{rank}.pickle").read_bytes()) for rank in range(2)]


@pytest.mark.parametrize("case", SHARED)
def test_every_rank_gets_the_result_of_one_call(ranks, case):
    truth, model, options, _ = SHARED[case]
    assert repr(ranks[0][case]) == repr(ranks[1][case])
    assert_same_records(ranks[0][case], ge.evaluate(truth, model, **options).to_records())


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("bad batch", ["on rank 1, batch 2 ", "row 3"]),
        ("other options", ["different ignore_label"]),
        ("other widths", ["different classes"]),
        ("no rows", ["no rows"]),
    ],
)
def test_an_error_is_raised_on_every_rank(ranks, case, words):
    assert ranks[0][case] == ranks[1][case]
    assert all(word in ranks[0][case] for word in words), ranks[0][case]


def test_gathering_leaves_each_rank_its_own_rows(ranks):
    for rank, outcomes in enumerate(ranks):
        for records in outcomes["twice"]:
            assert_same_records(records, ge.evaluate(TRUTH, LOGITS, **OPTIONS).to_records())
        alone = ge.evaluate(TRUTH[rank::2], LOGITS[rank::2], **OPTIONS)
        assert_same_records(outcomes["alone"], alone.to_records())


def test_without_a_process_group_the_result_is_a_copy(to_gpu):
    total = ge.Accumulator(defer_checks=True, **OPTIONS)
    total.update(to_gpu(TRUTH[:20]), to_gpu(LOGITS[:20]))
    gathered = total.all_gather()
    gathered.update(to_gpu(TRUTH[20:]), to_gpu(LOGITS[20:]))
    for accumulator, rows in ((total, 20), (gathered, ROWS)):
        expected = ge.evaluate(TRUTH[:rows], LOGITS[:rows], **OPTIONS)
        assert_same_records(accumulator.result().to_records(), expected.to_records())


def test_torch_stays_optional():
    script = (
        "import sys, gpueval as ge; total = ge.Accumulator(metrics='mae'); total.update([1, 2], [2, 2]); "
        "print(total.all_gather().result().value('mae'), 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["0.5", "False"]
