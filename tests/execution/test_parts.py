"""Under a memory limit, and on a card that is too small."""

import pickle
import tempfile
import time
import tracemalloc

import numpy as np
import pytest

import gpueval as ge
from gpueval import disk, metrics
from gpueval.backends.cuda import ranking
from gpueval.execution import crossovers
from gpueval.execution.parts import range_scans
from tests.cases import KINDS, assert_same, case
from tests.oracles import NUMBER_TYPES, binary_rows, close
from tests.standin.device import StandInArray

SMALL = 100_000  # bytes, for parts of about a thousand rows


def in_parts(call, *arguments, **options):
    with ge.config(memory_limit=SMALL):
        return call(*arguments, **options)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", KINDS)
def test_a_report_in_parts(backend, kind, seed):
    columns, options = case(kind, 9000 if backend == "cpu" else 2200, seed)
    report, expected = (
        in_parts(ge.evaluate, **columns, **options),
        ge.evaluate(**columns, **options, backend="cpu"),
    )
    assert_same(report, expected)
    assert (report.notes, report.backend) == (expected.notes, "cpu" if backend == "cpu" else "cuda")


@pytest.mark.parametrize("dtype", NUMBER_TYPES)
def test_a_sweep_in_ranges_has_the_same_counts(backend, dtype):
    truth, scores, _ = binary_rows(4000)
    scores = (abs(scores) * 20 if dtype[0] == "u" else scores * 20).astype(dtype)
    ours, whole = in_parts(ge.sweep, truth, scores), ge.sweep(truth, scores, backend="cpu")
    scores[:] = 0
    for name in ("thresholds", "tp", "fp"):
        assert getattr(ours, name).dtype == getattr(whole, name).dtype
        assert getattr(ours, name).tolist() == getattr(whole, name).tolist()
    assert (ours.roc_auc, ours.ks, ours.average_precision) == (
        whole.roc_auc,
        whole.ks,
        close(whole.average_precision),
    )
    for threshold in (-1e9, -3.3, 0, 1, 17.5, 1e9):
        assert ours.at(threshold).matrix.tolist() == whole.at(threshold).matrix.tolist()
    assert (pickle.loads(pickle.dumps(ours)) + ours).tp.tolist() == (2 * whole.tp).tolist()


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("goal", ["f1", "mcc", "all found", "cost"])
def test_the_best_threshold_in_ranges(backend, goal, weighted):
    truth, scores, weights = binary_rows(300_000 if backend == "cpu" else 4000, dtype="f8")
    scores[::2] = 0.25
    options = {
        "all found": {"objective": "precision", "at_least": {"recall": 1}},
        "cost": {"objective": "cost", "fp_cost": 2, "fn_cost": weights[::-1], "at_most": {"fpr": 0.9}},
    }.get(goal, {"objective": goal}) | {"sample_weight": weights if weighted else None}
    with ge.config(memory_limit=len(truth) * 30):
        ours = ge.best_threshold(truth, scores, **options)
    expected = ge.best_threshold(truth, scores, **options, backend="cpu")
    assert (ours.threshold, ours.value) == (expected.threshold, close(expected.value))
    assert ours.confusion.matrix == pytest.approx(expected.confusion.matrix, rel=0, abs=1e-12 * len(truth))
    assert goal != "all found" or ours.confusion.fn == 0


def test_the_other_verbs_and_both_back_ends(to_gpu):
    truth, scores, weights = binary_rows(3000)
    for verb, columns, name in [
        (ge.errors, (scores, scores * 2), "r2"),
        (ge.confusion, (truth * 500, scores.round()), "matrix"),
        (ge.calibration, (truth, abs(scores) % 1), "ece"),
        (ge.sweep, (truth, scores), "average_precision"),
    ]:
        expected = close(getattr(verb(*columns, sample_weight=weights, backend="cpu"), name))
        assert getattr(in_parts(verb, *columns, sample_weight=weights, backend="both"), name) == expected
        assert getattr(in_parts(verb, *map(to_gpu, columns), sample_weight=weights), name) == expected


def test_ranges_that_together_pass_32_bits(to_gpu, monkeypatch):
    monkeypatch.setattr(ranking, "MOST_ROWS_IN_32_BITS", 2000)
    truth, scores, _ = binary_rows(5000)
    assert in_parts(ge.sweep, truth, scores).ks == ge.sweep(truth, scores, backend="cpu").ks


def test_bad_rows_are_named_and_dropped_as_in_memory(backend):
    truth, scores, weights = binary_rows(4000)
    masked, scores[3333], weights[:2500] = np.ma.masked_array(truth, np.arange(4000) == 2222), np.nan, 0
    for arguments, options, message in [
        ((truth, scores), {}, "y_score is NaN at row 3333"),
        ((masked, weights), {}, "y_true is null or masked at row 2222"),
        ((np.r_[truth[1:], 2], weights), {}, "the labels are 0, 1, 2"),
    ]:
        with pytest.raises(ge.InputError, match=message):
            in_parts(ge.sweep, *arguments, **options)
    with pytest.raises(ge.InputError, match=r"outside labels=.*first at row 3999"):
        in_parts(ge.confusion, np.r_[truth[1:], 2], truth, labels=[0, 1])
    options = {"missing": "drop", "sample_weight": weights, "by": truth[::-1]}
    assert_same(in_parts(ge.evaluate, masked, scores, **options), ge.evaluate(masked, scores, **options))
    assert np.isnan(
        in_parts(ge.evaluate, truth, truth * 0.5, sample_weight=0 * weights, task="binary").value("ks")
    )


def test_what_needs_every_row_is_refused_by_name():
    truth, scores, weights = binary_rows(30_000)
    for call, name in [
        (lambda: ge.evaluate(truth, scores, ci=0.95), "intervals and tests"),
        (lambda: ge.compare(truth, {"a": scores, "b": weights}), "intervals and tests"),
        (lambda: metrics.median_absolute_error(scores, weights), "a median error"),
        (lambda: metrics.auc(np.sort(scores), weights), "area under given points"),
        (lambda: ge.sweep(truth, scores).roc_curve(), "table of every distinct score"),
    ]:
        with pytest.raises(ge.InputError, match=f"{name}.*memory_limit"):
            in_parts(call)
    assert in_parts(metrics.roc_auc_score, truth, scores) == metrics.roc_auc_score(truth, scores)
    with ge.config(memory_limit="1 GiB"):
        assert ge.evaluate(truth, scores, metrics="roc_auc", ci=0.95).to_records()[0]["method"] == "delong"


@pytest.mark.parametrize("limit", [0, -1, "2 apples", True, float("nan")])
def test_a_bad_limit(limit):
    with pytest.raises(ge.InputError, match="memory_limit must be"), ge.config(memory_limit=limit):
        pass


@pytest.mark.parametrize("mode", ["r", "r+", "c"])
@pytest.mark.parametrize("tied", [0, 0.5, 1])
def test_memory_maps_stay_within_the_limit(tmp_path, tied, mode):
    truth, scores, weights = binary_rows(1_000_000, dtype="f8")
    scores[: int(tied * len(scores))] = 0.5
    for name, values in (("y", truth), ("s", scores)):
        np.save(tmp_path / name, values)
    mapped = [np.load(tmp_path / f"{name}.npy", mmap_mode=mode) for name in "ys"]
    if mode != "r":
        mapped[0][:900] = truth[:900] = 1
    options = {"sample_weight": weights, "by": truth[::-1]}
    expected = ge.evaluate(truth, scores, **options)
    with ge.config(memory_limit="6MB"):
        ge.evaluate(*mapped, **options)  # compiles
        tracemalloc.start()
        report = ge.evaluate(*mapped, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_same(report, expected)
    assert peak < 6e6


@pytest.mark.parametrize("ending", [None, ZeroDivisionError, KeyboardInterrupt])
def test_no_spill_file_is_left(tmp_path, monkeypatch, ending):
    opened, open_file = [], tempfile.TemporaryFile
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(
        tempfile, "TemporaryFile", lambda **kept: opened.append(open_file(**kept)) or opened[-1]
    )

    def fail(*_):
        raise ending

    if ending:
        monkeypatch.setattr(range_scans, "unpacked", fail)
    try:
        in_parts(ge.evaluate, *binary_rows(5000)[:2])
    except (ZeroDivisionError, KeyboardInterrupt):
        assert ending
    for _ in range(100):  # a pool thread may hold its last task for a moment
        time.sleep(0.01 * any(not file.closed for file in opened))
    assert opened and all(file.closed for file in opened) and not list(tmp_path.iterdir())


def test_a_full_disk_is_a_clear_error(monkeypatch):
    monkeypatch.setattr(disk.tempfile, "TemporaryFile", lambda **_: open("/dev/full", "r+b", buffering=0))  # noqa: SIM115
    with pytest.raises(OSError, match=r"cannot spill rows to .*No space left.*TMPDIR"):
        in_parts(ge.sweep, *binary_rows(5000)[:2])


def warmed(stand_in, call):
    """The first-use checks need room of their own."""
    expected = call(backend="cuda")
    in_parts(call, backend="cuda")
    stand_in.reset_counts()
    return expected


@pytest.mark.parametrize("kind", ["regression", "scores", "matrix"])
def test_a_small_card_takes_the_rows_in_parts(stand_in, kind):
    columns, options = case(kind, 12_000, 3)
    expected = warmed(stand_in, lambda **more: ge.evaluate(**columns, **options, **more))
    stand_in.memory_bytes = stand_in.used_bytes + 130_000  # the inputs alone take three times that
    report = ge.evaluate(**columns, **options, backend="cuda")
    assert_same(report, expected)
    assert report.backend == "cuda"


def test_parts_are_uploaded_through_the_same_buffers(stand_in, monkeypatch):
    truth, scores, _ = binary_rows(20_000)
    warmed(stand_in, lambda **more: ge.errors(truth, scores, **more))
    targets, write = [], stand_in.write
    monkeypatch.setattr(
        stand_in, "write", lambda buffer, values: targets.append(buffer) or write(buffer, values)
    )
    stand_in.memory_bytes = stand_in.used_bytes + 100_000
    assert ge.errors(truth, scores, backend="cuda").mae == close(abs(scores - truth).mean())
    assert len(targets) == 8 and len({buffer.address for buffer in targets}) == 2


def test_a_card_that_fills_midway(stand_in, monkeypatch):
    monkeypatch.setitem(crossovers.ESTIMATES, "sweep", 1)
    truth, scores, _ = binary_rows(40_000)
    expected = warmed(stand_in, lambda **more: ge.best_threshold(truth, scores, **more))
    sort = stand_in.sort

    def shrinking_to(room):
        def sort_then_shrink(keys):
            sort(keys)
            if stand_in.sorted_rows > 25_000:
                stand_in.memory_bytes = room

        stand_in.memory_bytes, stand_in.sorted_rows = 200_000, 0
        monkeypatch.setattr(stand_in, "sort", sort_then_shrink)

    shrinking_to(40_000)
    cut = ge.best_threshold(truth, scores)
    assert (cut[:2], cut.confusion.backend) == (expected[:2], "cuda")
    shrinking_to(100)
    with pytest.warns(RuntimeWarning, match="no room"):
        cut = ge.best_threshold(truth, scores)
    assert (cut[:2], cut.confusion.backend) == (expected[:2], "cpu")
    shrinking_to(100)
    with pytest.raises(ge.BackendUnavailable, match="no room"):
        ge.best_threshold(truth, scores, backend="cuda")


def test_intervals_that_do_not_fit_on_the_card_go_to_the_cpu(stand_in):
    truth, scores, _ = binary_rows(5000)
    stand_in.memory_bytes = 30_000
    with pytest.warns(RuntimeWarning, match="no room"):
        report = ge.evaluate(StandInArray(truth), StandInArray(scores), metrics="roc_auc", ci=0.9)
    assert report.backend == "cpu"
