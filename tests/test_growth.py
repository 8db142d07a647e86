"""Costs that must not outgrow the job. They are counted here, and timed in benchmarks/test_growth.py."""

import pickle
import tracemalloc
from contextlib import contextmanager

import numpy as np
import pytest
from scipy import sparse

import gpueval as ge
from gpueval import metrics
from gpueval.backends.cpu import steps
from gpueval.columns.arrays import stack_columns
from gpueval.columns.column import Column
from gpueval.columns.deferred import LazyArray
from gpueval.columns.number_types import BY_DTYPE
from gpueval.evaluation.accumulation import segment_sizes, segment_sums, snapshot
from gpueval.reports import exports
from gpueval.reports.report import RECORD_TYPES
from tests.cli.running import run
from tests.metrics.differential import compare
from tests.oracles import close


@pytest.fixture
def calls_of(monkeypatch):
    """Returns a list that gets the arguments of each call of a function."""

    def watch(owner, name):
        calls, function = [], getattr(owner, name)
        monkeypatch.setattr(
            owner,
            name,
            lambda *arguments, **options: calls.append(arguments) or function(*arguments, **options),
        )
        return calls

    return watch


@contextmanager
def memory_below(megabytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < megabytes * 1e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("weighted", [False, True])
def test_a_sum_of_sweeps_copies_each_step_a_few_times(calls_of, weighted):
    random = np.random.default_rng(0)
    truth, scores = random.integers(0, 2, (200, 50)), random.random((200, 50)).round(5)
    weights = random.random((200, 50)) if weighted else np.full(200, None)
    sweeps = [ge.sweep(y, s, sample_weight=w, backend="cpu") for y, s, w in zip(truth, scores, weights)]
    merges = calls_of(steps, "_merge")
    half = sum(sweeps[:100])
    total = sum(sweeps[100:], half)
    whole = ge.sweep(truth.ravel(), scores.ravel(), sample_weight=weights.ravel() if weighted else None)
    assert total.thresholds.tolist() == whole.thresholds.tolist()
    assert (total.roc_auc, total.tp.tolist()) == (close(whole.roc_auc), close(whole.tp.tolist()))
    assert sum(len(arguments[-1]) for arguments in merges) < 12 * scores.size
    assert half.thresholds.tolist() == np.unique(scores[:100])[::-1].tolist()


def by_segment(segments):
    total = ge.Accumulator(metrics="mae", backend="cpu")
    total.update(np.zeros(len(segments)), np.ones(len(segments)), by=segments)
    return total


def rows_by_segment(total):
    return {record["group"]["group"]: record["rows"] for record in total.result().to_records()[1:]}


def test_merging_numbers_each_segment_a_few_times(calls_of):
    parts, total = [by_segment(np.arange(11) + 10 * index) for index in range(40)], by_segment([0])
    numbered = calls_of(segment_sizes, "_numbered")
    for part in parts:
        total.merge(part)
    assert sum(len(arguments[0]) for arguments in numbered) < 3 * 440
    assert sum(rows_by_segment(total).values()) == 441
    assert rows_by_segment(parts[0]) == dict.fromkeys(range(11), 1)


def test_merging_small_accumulators_into_a_large_one_seldom_copies_its_sums(calls_of):
    total, parts = by_segment(np.arange(20_000)), [by_segment([index, 20_000 + index]) for index in range(50)]
    total.result()
    for part in parts:
        part.result()
    additions = calls_of(segment_sums, "added")
    for part in parts:
        total.merge(part)
    assert sum(place_count > 20_000 for *_, place_count in additions) <= 3
    total.update([0], [4], by=[20_049])
    report = pickle.loads(pickle.dumps(total)).result()
    assert [report.value("mae", group=group) for group in (0, 19_999, 20_049)] == [1, 1, 2.5]
    assert rows_by_segment(total) == dict.fromkeys(range(20_050), 1) | dict.fromkeys([*range(50), 20_049], 2)


def test_segments_that_were_joined_and_then_refused_leave_no_trace():
    first = segment_sizes.SegmentSizes.of({("a",): 1})
    refused = first.joined(segment_sizes.SegmentSizes.of({("b",): 2}))
    kept = first.joined(segment_sizes.SegmentSizes.of({("c",): 3, ("a",): 4}))
    assert first.count_new([("a",), ("b",), ("z",)]) == 2 and list(first.items()) == [(("a",), 1)]
    assert list(refused.items()) == [(("a",), 1), (("b",), 2)]
    assert list(kept.items()) == [(("a",), 5), (("c",), 3)]


def test_updates_of_known_segments_wait_even_near_the_limit(calls_of, monkeypatch):
    for module in (snapshot, segment_sizes):
        monkeypatch.setattr(module, "MOST_SEGMENTS", 100)
    (total := by_segment(np.arange(98))).result()
    flushes = calls_of(snapshot.Snapshot, "flushed")
    for segments in [[1, 2, 3]] * 10 + [[1, 98, 99]]:
        total.update(np.zeros(3), np.ones(3), by=segments)
    assert not flushes
    with pytest.raises(ge.InputError, match="more than the limit of 100 segments"):
        total.update(np.zeros(3), np.ones(3), by=[1, 2, 100])
    assert sum(rows_by_segment(total).values()) == 98 + 33


def test_one_column_of_a_lazy_matrix_is_read_alone():
    reads = []

    def lazy(values):
        array = LazyArray(values.shape, lambda rows: reads.append(rows) or values[rows])
        return Column("p", array, BY_DTYPE[values.dtype])

    matrix = stack_columns([lazy(np.arange(4)), lazy(np.ones(4)), lazy(np.ones(4))], "p")
    first = matrix.column_at(0).values[1:3]
    assert (first.tolist(), first.dtype, len(reads)) == ([1, 2], np.float64, 1)


def test_many_files_share_one_database(calls_of, tmp_path):
    connections = calls_of(pytest.importorskip("duckdb"), "connect")
    for index in range(4):
        (tmp_path / f"{index}.csv").write_text("y,p\n0,0.2\n \n1,0.7\n")
    assert run("evaluate", str(tmp_path / "*.csv"), "--truth", "y", "--pred", "p").exit_code == 0
    assert len(connections) <= 1


def test_sparse_labels_stay_sparse():
    identity = sparse.identity(5000, int, "csr")
    metrics.accuracy_score(identity[:9], identity[:9])  # compiles
    with memory_below(5):
        assert metrics.f1_score(identity, identity, average="micro") == 1
        assert metrics.accuracy_score(identity, identity) == 1


@pytest.mark.filterwarnings("ignore::gpueval.UndefinedMetricWarning")
@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array, sparse.lil_matrix])
@pytest.mark.parametrize(("density", "dtype"), [(0, int), (0.3, bool), (0.3, float), (1, np.int8)])
def test_sparse_labels_count_as_dense_ones(backend, kind, density, dtype):
    dense = (np.random.default_rng(0).random((2, 30, 6)) < density).astype(dtype)

    def results(*matrices):
        return [
            metrics.multilabel_confusion_matrix(*matrices, labels=[4, 1]).tolist(),
            metrics.f1_score(*matrices, average="samples", labels=[4, 1, 2]),
            metrics.jaccard_score(*matrices, average="weighted"),
            metrics.accuracy_score(*matrices),
            metrics.hamming_loss(*matrices),
        ]

    assert results(*map(kind, dense)) == results(*dense)


def test_a_sparse_cell_that_is_stored_twice_is_their_sum():
    twice = sparse.csr_array(([1, 1], [0, 0], [0, 0, 2]), (2, 2))
    with pytest.raises(ge.InputError, match="must hold 0 and 1, but row 1 does not"):
        metrics.hamming_loss(twice, twice)
    assert twice.nnz == 2


def test_many_labels_make_no_needless_matrix():
    labels = list(range(2000))  # their matrix takes 32 MB
    for function, megabytes in ((metrics.cohen_kappa_score, 4), (metrics.confusion_matrix, 40)):
        function([0, 1, 5000], [0, 1, 1], labels=labels[:300], backend="cpu")  # compiles
        with memory_below(megabytes):
            function([0, 1, 5000], [0, 1, 1], labels=labels, backend="cpu")


@pytest.mark.parametrize("name", ["confusion_matrix", "cohen_kappa_score"])
@pytest.mark.parametrize("highest", [300, 400])
def test_rows_outside_many_labels_are_left_out(backend, name, highest):
    random = np.random.default_rng(0)
    truth, prediction = random.integers(0, highest, (2, 900))
    prediction[::2], labels = truth[::2], random.permutation(300)
    for weights in (None, random.integers(0, 3, 900) / 10):
        assert compare(name, truth, prediction, labels=labels, sample_weight=weights)
    with pytest.raises(ge.InputError, match="has none of the labels"):
        getattr(metrics, name)(truth + 400, prediction, labels=labels)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"ci": 0.9},
        {"per_class": True},
        {"per_class": True, "ci": 0.9, "metrics": ["f1_macro", "accuracy"]},
    ],
    ids=str,
)
@pytest.mark.parametrize("by", [None, {"rows": list("aabbbc"), "group": [1, 2, 1, 1, 1, 2**63]}], ids=str)
def test_a_report_is_exported_without_its_records(monkeypatch, options, by):
    models = {"labels": [0, 1, 1, 2, 2, 0], "scores": np.random.default_rng(0).dirichlet([1] * 3, 6)}
    report = ge.evaluate([0, 1, 2, 2, 1, 0], models, task="multiclass", by=by, backend="cpu", **options)
    types = exports.with_label_field(RECORD_TYPES) if "per_class" in options else RECORD_TYPES
    expected = exports.flattened(report.to_records(), list(by or ()), types)
    monkeypatch.delattr(ge.Report, "_records")
    assert report.to_csv() == exports.to_csv(expected.values)
    table, expected_table = report.to_arrow(), exports.to_arrow(expected)
    assert (table.schema, repr(table.to_pylist())) == (
        expected_table.schema,
        repr(expected_table.to_pylist()),
    )
