"""Jobs that grow in something other than their rows, on the CPU."""

import numpy as np
import pytest
import sklearn.metrics
from scipy import sparse
from typer.testing import CliRunner

import gpueval as ge
from gpueval.cli.app import app

pytestmark = pytest.mark.usefixtures("on_the_cpu")

LIBRARIES = {"gpueval": ge.metrics, "scikit-learn": sklearn.metrics}


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def size(contender):
    """The number that a contender's name starts with."""
    return int(contender.split()[0].replace(",", ""))


@pytest.fixture
def grow(race, contender):
    return lambda job, call: race(f"growth of {job}", {contender: lambda: (call(), None)[1]}, rounds=3)


@pytest.fixture
def against_scikit_learn(race, contender):
    def run(title, name, *arrays, **options):
        function = getattr(LIBRARIES[contender], name)
        race(title, {contender: lambda: np.ravel(function(*arrays, **options))[:100_000].sum()})

    return run


def evaluate_files(*arguments):
    result = CliRunner().invoke(app, ["evaluate", *map(str, arguments), "--truth", "y"])
    assert result.exit_code == 0, result.output


def by_segment(random, segments):
    total = ge.Accumulator(metrics="mse")
    total.update(*random.random((2, len(segments))), by=segments)
    total.result()
    return total


@pytest.mark.contenders("100 sweeps", "1,000 sweeps")
def test_sum_of_sweeps(grow, size, random):
    sweeps = [ge.sweep(random.integers(0, 2, 1000), random.random(1000)) for _ in range(size)]
    grow("the AUC of a `sum` of sweeps of 1,000 scores", lambda: sum(sweeps).roc_auc)


@pytest.mark.contenders("80 accumulators", "800 accumulators")
def test_merges(grow, size, random):
    parts = [by_segment(random, np.arange(100) + 100 * index) for index in range(size)]

    def merge_all():
        total = ge.Accumulator(metrics="mse")
        for part in parts:
            total.merge(part)

    grow("merging, with 100 new segments in each", merge_all)


@pytest.mark.contenders("99,950 segments", "999,500 segments")
def test_updates_among_many_segments(grow, size, random):
    total = by_segment(random, np.arange(size))
    batches = [(*random.random((2, 1000)), None, random.integers(0, size, 1000)) for _ in range(10)]
    grow("10 updates of 1,000 rows, by the segments held", lambda: [total.update(*rows) for rows in batches])


@pytest.mark.contenders("1,500 labels", "15,000 labels")
def test_accumulator_of_many_labels(grow, size, random):
    truth, prediction = random.integers(0, size, (2, 1000))

    def accumulate():
        total = ge.Accumulator(labels=list(range(size)))
        total.update(truth, prediction)
        total.result()

    grow("an `Accumulator` with `labels`", accumulate)


@pytest.mark.contenders("100,000 groups", "1,000,000 groups")
def test_to_pandas(grow, size, random):
    pytest.importorskip("pandas")
    report = ge.evaluate(*random.random((2, size)), by=np.arange(size), metrics=["mse", "mae"])
    grow("`Report.to_pandas`, two metrics", report.to_pandas)


@pytest.mark.contenders("30 classes", "300 classes")
def test_probabilities_past_memory(grow, size, random, tmp_path):
    table = np.column_stack([np.arange(1000) % size, random.dirichlet(np.ones(size), 1000)])
    header = ",".join(["y", *(f"p_{label}" for label in range(size))])
    np.savetxt(path := tmp_path / "scores.csv", table, "%.9g", ",", header=header, comments="")
    arguments = path, "--proba", "p_", "--memory-limit", "1MB"
    grow("`--proba` with `--memory-limit 1MB`, 1,000 rows", lambda: evaluate_files(*arguments))


@pytest.mark.contenders("12 files", "120 files")
def test_many_files(grow, size, tmp_path):
    for index in range(size):
        (tmp_path / f"{index}.csv").write_text("y,p\n0,0.2\n1,0.7\n")
    grow("CSV files of two rows", lambda: evaluate_files(tmp_path / "*.csv", "--pred", "p"))


@pytest.mark.contenders("1,600 columns", "16,000 columns")
def test_unused_columns(grow, size, tmp_path):
    names, cells = "".join(f",c{index}" for index in range(size)), ",1" * size
    (path := tmp_path / "wide.csv").write_text(f"y,p{names}\n0,0.2{cells}\n1,0.7{cells}\n")
    grow("a CSV of two rows, by its unused columns", lambda: evaluate_files(path, "--pred", "p"))


@pytest.mark.contenders(*LIBRARIES)
def test_sparse_labels(against_scikit_learn):
    identity = sparse.identity(10_000, int, "csr")
    title = "micro F1 of a sparse identity of 10,000 rows"
    against_scikit_learn(title, "f1_score", identity, identity, average="micro")


@pytest.mark.contenders(*LIBRARIES)
@pytest.mark.parametrize("name", ["mean_squared_error", "median_absolute_error"])
@pytest.mark.parametrize(("rows", "outputs"), [(10, 20_000), (2000, 2000)])
def test_many_outputs(against_scikit_learn, random, name, rows, outputs):
    title = f"`{name}` of {rows:,} rows and {outputs:,} outputs"
    against_scikit_learn(title, name, *random.random((2, rows, outputs)))


@pytest.mark.contenders(*LIBRARIES)
@pytest.mark.parametrize("name", ["confusion_matrix", "cohen_kappa_score"])
def test_many_labels(against_scikit_learn, random, name):
    title = f"`{name}` of 1,000 rows with 5,000 `labels`"
    against_scikit_learn(title, name, *random.integers(0, 5000, (2, 1000)), labels=list(range(5000)))
