"""An `Accumulator` gives what `evaluate` gives for all its rows, or refuses an update and stays as it was."""

import contextlib
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import gpueval as ge
from gpueval.evaluation.accumulation import feed, snapshot
from tests.cases import KINDS, assert_same, case, each_column
from tests.oracles import binary_rows


@pytest.fixture
def flushing_often(monkeypatch):
    monkeypatch.setattr(snapshot, "_MOST_WAITING_BATCHES", 2)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", KINDS)
def test_any_split_in_any_order(backend, flushing_often, tmp_path, kind, seed):
    (columns, options), random = case(kind, 900, seed), np.random.default_rng(seed)
    parts = np.split(np.arange(900), np.sort(np.r_[0, 1, 100, random.integers(0, 900, 4)]))
    totals = [ge.Accumulator(**options) for _ in range(2)]
    for index in random.permutation(len(parts)) if seed % 3 else range(len(parts)):
        totals[index % 2].update(**each_column(columns, lambda values: values[parts[index]]))  # noqa: B023
        totals[0].save(tmp_path / "total.npz")
        totals = [ge.load(tmp_path / "total.npz"), pickle.loads(pickle.dumps(totals[1]))]
    totals[0].merge(totals[1])
    expected = ge.evaluate(**columns, **options, backend="cpu")
    assert_same(totals[0].result(), expected)
    assert totals[0].result().notes == expected.notes


@pytest.mark.parametrize("kind", ["regression", "sums only", "labels", "matrix sums"])
def test_the_state_does_not_grow_with_the_rows(kind):
    columns, options = case(kind, 30_000, 3)
    total = ge.Accumulator(**options)
    total.update(**columns)
    assert len(pickle.dumps(total)) < 9000


def test_repeated_scores_are_merged_as_they_come():
    truth, scores, _ = binary_rows(100_000)
    total = ge.Accumulator(metrics="roc_auc")
    with ge.config(memory_limit="4MB"):
        for _ in range(20):
            total.update(truth, scores.round(1))
    [record] = total.result().to_records()
    assert (record["value"], record["rows"]) == (ge.sweep(truth, scores.round(1)).roc_auc, 2_000_000)


def test_a_result_may_come_between_updates_and_inputs_may_be_reused():
    total, truth, scores = ge.Accumulator(metrics="roc_auc"), np.array([0, 1]), np.array([0.1, 0.4])
    total.update(truth, scores)
    truth[:], scores[:] = (1, 0), (0.9, 0.6)
    assert total.result().value("roc_auc") == 1
    total.update(truth, scores, sample_weight=[1, 3])
    total.merge(total)
    assert (total.result().value("roc_auc"), repr(total)) == (0.625, "<Accumulator of 8 rows>")
    total.reset()
    with pytest.raises(ge.InputError, match="no rows"):
        total.result()
    total.update([True, False], {"other": [2, 7]})
    assert total.result().value("roc_auc") == 0


def test_missing_rows_dates_and_weightless_groups(flushing_often):
    frame = pd.DataFrame(
        {
            "y": pd.array([0, 1, None, 1, 0, 1, 0, 1], "Int64"),
            "s": [0.1, 0.8, 0.3, np.nan, 0.6, 0.5, 0.2, 0.9],
            "w": [1, 2, 1, 1, 1, 1, 0, 0],
            "day": pd.to_datetime(["2024-02-01"] * 3 + ["2024-01-01"] * 3 + ["2024-03-01"] * 2),
            "rate": [0.5] * 5 + [0.25] * 3,
        }
    )
    for metrics in (None, ["f1", "brier"]):
        total = ge.Accumulator(missing="drop", metrics=metrics)
        for _, part in frame.groupby(np.arange(8) // 2):
            total.update(part.y, part.s, part.w, part[["day", "rate"]])
        expected = ge.evaluate(
            frame.y,
            frame.s,
            metrics=metrics,
            sample_weight=frame.w,
            by=frame[["day", "rate"]],
            missing="drop",
        )
        assert_same(total.result(), expected)
        assert total.result().notes == expected.notes


def test_arrays_on_a_card(to_gpu):
    truth, scores, _ = binary_rows(500)
    total = ge.Accumulator()
    total.update(to_gpu(truth), to_gpu(scores), by=to_gpu(truth[::-1].copy()))
    assert_same(total.result(), ge.evaluate(truth, scores, by=truth[::-1]))
    assert total.result().backend == "cuda"


GOOD = {"y_true": [0, 1, 1], "predictions": {"a": [0.2, 0.7, 0.4], "b": [0, 1, 0]}, "by": [1, 1, 2]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y_true": [0, 1]}, "2 rows but"),
        ({"y_true": [0, 2, 1]}, "has the 3 classes"),
        ({"y_true": [0, 0.5, 1]}, "row 1 is not a whole number"),
        ({"y_true": ["0", "1", "1"]}, "held numbers in earlier updates, but now holds text"),
        ({"predictions": {"a": [0.2, 0.7, 0.4], "b": [0, 1, np.nan]}}, "model 'b' is NaN at row 2"),
        ({"predictions": {"a": [0.2, 7.0, 0.4], "b": [0, 1, 0]}}, "model 'a' has no f1"),
        ({"predictions": {"a": [0.2, 0.7, 0.4], "b": [0, 9, 0]}}, "model 'b' has no f1"),
        ({"predictions": {"a": [0.2, 0.7, 0.4], "b": [0, 0.5, 0]}}, "held integers"),
        ({"predictions": {"a": np.eye(3), "b": [0, 1, 0]}}, "had 1 columns"),
        ({"predictions": {"a": [0.2, 0.7, 0.4]}}, "models were 'a', 'b' in earlier updates, but now are 'a'"),
        ({"by": None}, "by columns were 'group' in earlier updates, but now are none"),
        ({"by": ["x", "y", "z"]}, "by 'group' held integers"),
        ({"sample_weight": [1, -1.0, 1]}, "negative at row 1"),
        ({"sample_weight": [1, 1e308, 1e308]}, "limit of an Accumulator, at row 1"),
    ],
)
def test_a_refused_update_changes_nothing(change, message):
    total = ge.Accumulator(metrics="f1")
    for _ in range(2):  # the second takes the fast path, with weights too
        total.update(**GOOD, sample_weight=[1.0] * 3 if "sample_weight" in change else None)
        before = pickle.dumps(total)
        with pytest.raises(ge.InputError, match=message):
            total.update(**GOOD | change)
        assert pickle.dumps(total) == before
        assert total.result().value("f1", model="a") == 2 / 3


BARE = {"y_true": np.array([0, 1, 1]), "predictions": np.array([0.2, 0.7, 0.4]), "sample_weight": np.ones(3)}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y_true": np.array([0, 1])}, "2 rows but"),
        ({"y_true": np.array(1), "predictions": np.array(0.5), "sample_weight": np.array(1.0)}, "per row"),
        ({"y_true": np.array([0, 2, 1])}, "has the 3 classes"),
        ({"y_true": np.array([0, 0.5, 1])}, "row 1 is not a whole number"),
        ({"y_true": np.ma.array([0, 1, 1], mask=[0, 1, 0])}, "row 1"),
        ({"predictions": np.array([0.2, 0.7, np.nan])}, "NaN at row 2"),
        ({"predictions": np.array([0.2, 7.0, 0.4])}, "has no f1"),
        ({"predictions": np.eye(3)}, "had 1 columns"),
        ({"by": np.array([1, 1, 2])}, "by columns were none"),
        ({"sample_weight": np.array([1, -1.0, 1])}, "negative at row 1"),
    ],
)
def test_bare_arrays_like_the_last_are_still_checked(change, message):
    total = ge.Accumulator(metrics="f1")
    total.update(**BARE)
    with pytest.raises(ge.InputError, match=message):
        total.update(**BARE | change)
    assert total.result().value("f1") == 2 / 3


def test_bare_arrays_like_the_last_are_copied_without_being_described(monkeypatch):
    total, arrays = ge.Accumulator(metrics="recall"), {name: values.copy() for name, values in BARE.items()}
    total.update(**arrays)
    with monkeypatch.context() as patched:
        patched.delattr(feed, "Inputs")
        arrays["sample_weight"][1] = 5
        total.update(**arrays)
    for values in arrays.values():
        values[:] = 1
    total.update(BARE["y_true"], BARE["predictions"])
    assert total.result().value("recall") == 7 / 10


def test_bare_arrays_cannot_follow_a_named_model():
    total = ge.Accumulator(metrics="f1")
    total.update(BARE["y_true"], {"a": BARE["predictions"]})
    with pytest.raises(ge.InputError, match="models were 'a' in earlier updates"):
        total.update(BARE["y_true"], BARE["predictions"])


def test_the_update_that_passes_the_memory_limit_is_the_one_refused():
    total, batches = ge.Accumulator(), 0
    with ge.config(memory_limit="1MB"):
        with pytest.raises(ge.InputError, match="outgrown memory_limit"):  # noqa: PT012
            for batches in range(100):
                total.update(*binary_rows(10_000, batches)[:2])
        assert batches > 3 and total.result().to_records()[0]["rows"] == batches * 10_000


def test_other_refusals():
    with pytest.raises(ge.InputError, match="intervals"):
        ge.Accumulator(metrics="log_loss", ci=0.95)
    with pytest.raises(ge.InputError, match=r"different threshold: 0.5 and None"):
        ge.Accumulator(threshold=0.5).merge(ge.Accumulator())
    ours, theirs = ge.Accumulator(pos_label="a"), ge.Accumulator(pos_label="a")
    ours.update(["a", "b"], [0.9, 0.1])
    theirs.update(["a", "c"], [0.9, 0.1])
    with pytest.raises(ge.InputError, match="3 classes"):
        ours.merge(theirs)
    assert ours.result().to_records()[0]["rows"] == 2
    undecided = ge.Accumulator()
    undecided.update([3.0], [2.5])
    with pytest.raises(ge.InputError, match="say which task"):
        undecided.result()
    undecided.update([1.5], [3])
    assert undecided.result().value("mae") == 1


def test_a_matrix_keeps_the_order_of_its_columns():
    total, perfect = ge.Accumulator(), pd.DataFrame(np.eye(3), columns=list("abc"))
    with pytest.raises(ge.InputError, match="reorder one of them"):
        ge.Accumulator(labels=list("abc")).update(list("abc"), {"m": perfect[list("cab")]})
    total.update(list("abc"), {"m": perfect})
    with pytest.raises(ge.InputError, match="had the columns 'a', 'b', 'c'"):
        pickle.loads(pickle.dumps(total)).update(list("abc"), {"m": perfect[list("cab")]})


def test_scores_change_their_type_only_where_it_changes_nothing():
    def recall(**options):
        total = ge.Accumulator(**options)
        total.update([1, 0], np.float32([0.7, 0.1]))
        total.update([1, 0], [0.9, 0.1])
        return total.result().value("recall")

    assert recall() == recall(metrics="recall", threshold=0.75) * 2 == 1
    for options in ({"threshold": 0.7}, {"metrics": ["recall", "log_loss"]}):
        with pytest.raises(ge.InputError, match=r"keep one type.*float32 and float64"):
            recall(**options)


def test_merging_days_with_the_same_scores_does_not_grow():
    day, total = ge.Accumulator(metrics="roc_auc"), ge.Accumulator(metrics="roc_auc")
    day.update(np.arange(20_000) % 2, np.arange(20_000) % 999 / 999)
    for _ in range(40):
        total.merge(pickle.loads(pickle.dumps(day)))
    assert len(pickle.dumps(total)) < 4 * len(pickle.dumps(day))
    assert total.result().value("roc_auc") == day.result().value("roc_auc")


@pytest.mark.parametrize(
    ("first", "second", "groups"),
    [
        (np.uint64([5, 2**62 + 1]), [1, 2], [5, 2**62 + 1]),
        (np.uint64([5, 6]), [-1, 5], [-1, 5, 6]),
        ([5, 6], np.uint64([5, 2**63]), [5, 6]),
        ([b"a", b"b"], ["a", "c"], [b"a", b"b"]),
        ([0, 2**63 + 5], [1, 2**63 + 6], [0, 1, 2**63 + 5, 2**63 + 6]),
    ],
)
def test_an_update_is_stacked_exactly_or_refused_at_once(first, second, groups):
    total = ge.Accumulator(metrics="roc_auc")
    total.update([0, 1], [0.1, 0.9], by=first)
    with contextlib.suppress(ge.InputError):
        total.update([0, 1], [0.1, 0.9], by=second)
    assert [repr(record["group"]["group"]) for record in total.result().to_records()[1:]] == list(
        map(repr, groups)
    )


@pytest.mark.parametrize(
    ("options", "first", "second"),
    [
        (
            {"task": "multiclass", "pos_label": "b", "metrics": "recall"},
            (["a", "c"], ["a", "c"]),
            (["b"], ["b"]),
        ),
        ({"task": "binary", "pos_label": 2, "metrics": "accuracy"}, ([2, 2], [2, 5]), ([5], [5])),
        ({"metrics": "mse"}, ([3.0, 4.0], [1.1, 4]), ([0.5], [1.0])),
        ({"pos_label": 0}, ([0, 2**63 + 5], [0.9, 0.4]), ([0, 2**63 + 5], [0.2, 0.1])),
    ],
)
def test_later_rows_may_settle_what_the_first_leave_open(options, first, second):
    total = ge.Accumulator(**options)
    total.update(*first)
    total.update(*second)
    assert_same(total.result(), ge.evaluate(*map(list.__add__, first, second), **options))


@pytest.mark.parametrize("kind", ["labels", "matrix"])
def test_the_most_classes_need_no_square_of_memory(kind):
    classes, truth = 30_000, np.arange(20)
    total = ge.Accumulator(metrics="accuracy", labels=range(classes))
    total.update(truth[:1], [0] if kind == "labels" else np.eye(1, classes, dtype="f4"))  # compiles
    tracemalloc.start()
    try:
        total.update(truth, truth if kind == "labels" else np.eye(20, classes, dtype="f4"))
        value, peak = total.result().value("accuracy"), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert value == 1 and peak < classes**2 / 10
