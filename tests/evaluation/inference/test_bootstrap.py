"""Each resample of the bootstrap equals an evaluation of the rows, weighted by their draws."""

import _thread
import io
import signal
import sys

import numpy as np
import pytest
from scipy import stats

import gpueval as ge
from gpueval import progress
from gpueval.backends.draws import poisson_tables
from gpueval.evaluation.inference import sampling_design
from gpueval.formulas.registry import find_metric
from tests.evaluation.inference.oracles import KINDS, drawn_counts, numbers, philox, problem, taken
from tests.oracles import binary_rows, close

BOOTSTRAP = {"ci": 0.8, "method": "bootstrap"}


def interval_of(value, resampled, bounds):
    resampled = resampled[~np.isnan(resampled)]
    if abs(bias := resampled.mean() - value) > resampled.std() * (0.3 + 3 / len(resampled) ** 0.5) + 1e-12:
        resampled = resampled - 2 * bias
    low, high = np.quantile(resampled, [0.1, 0.9])
    return np.clip([min(low, value), max(high, value)], *bounds)


def assert_are_percentiles(report, resampled, tolerance=1e-12):
    """Check every interval but that of ks, which is wider and has tests of its own."""
    for record, values in zip(report.to_records(), np.transpose(resampled), strict=True):
        if record["metric"] != "ks":
            expected = interval_of(record["value"], values, find_metric(record["metric"]).metric.bounds)
            assert [record["lower"], record["upper"]] == close(expected, tolerance)


def test_the_oracle_gives_philoxs_known_answers():
    assert philox([0] * 4, [0] * 2) == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    assert philox([2**32 - 1] * 4, [2**32 - 1] * 2) == [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]


def poisson_cdf(counts, mean):
    if mean <= 2**20:
        return stats.poisson.cdf(counts, mean)
    z = (counts + 0.5 - mean) / mean**0.5  # Edgeworth's series, since scipy's tails lose digits here
    terms = (z**2 - 1) / (6 * mean**0.5) + (z**5 - 7 * z**3 + 3 * z) / (72 * mean)
    return stats.norm.cdf(z) - stats.norm.pdf(z) * terms


def test_the_tables_are_poissons_distribution_to_one_word():
    words, layout = poisson_tables(32)
    for digit, (start, size, lowest) in enumerate(layout):
        at = np.unique(np.linspace(0, size - 1, 200).astype(int))
        assert abs(words[start + at] + 1.0 - poisson_cdf(lowest + at, 2**digit) * 2**32).max() < 1
        assert poisson_cdf(lowest - 1, 2**digit) < 2.0**-32


@pytest.mark.parametrize("weight_kind", [None, "sampling", "frequency"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_resample_is_the_rows_weighted_by_their_draws(backend, kind, weight_kind):
    rows, resamples, seed = 150, 11, 2**63 + 5
    (arguments, metrics), random = problem(kind, rows), np.random.default_rng(1)
    frequencies = random.choice([0, 1, 2, 5, 1000], rows) if weight_kind == "frequency" else np.ones(rows)
    factors = random.choice([0, 0.1, 0.7, 3], rows) if weight_kind == "sampling" else np.ones(rows)
    arguments |= {"metrics": metrics, "by": random.integers(0, 2, rows)}
    values = [
        numbers(ge.evaluate(**arguments, sample_weight=counts * factors, backend="cpu"), ["value"])[:, 0]
        for counts in drawn_counts(frequencies, resamples, seed)
    ]
    weights = {"sample_weight": frequencies * factors, "weight_kind": weight_kind} if weight_kind else {}
    report = ge.evaluate(**arguments, **BOOTSTRAP, **weights, resamples=resamples, seed=seed)
    assert_are_percentiles(report, values, 1e-10)
    assert {record["method"] for record in report.to_records()} == {"bootstrap"}


@pytest.mark.parametrize("dtype", ["f8", "i2", "f2"])
def test_ties_and_signs_across_pieces_and_batches(backend, dtype, monkeypatch):
    rows, resamples = (70_000, 3) if backend == "cpu" else (1500, 130)
    monkeypatch.setattr(sampling_design, "_MOST_BLOCKS_PER_BATCH", 1)
    truth, scores, _ = binary_rows(rows, dtype=dtype)
    scores[::2] = 0
    metrics = ["roc_auc", "ks", "average_precision", "partial_auc(0.5)"]
    values = [
        numbers(ge.evaluate(truth, scores, metrics=metrics, sample_weight=counts, backend="cpu"), ["value"])[
            :, 0
        ]
        for counts in drawn_counts(np.ones(rows), resamples, 0)
    ]
    report = ge.evaluate(truth, scores, metrics=metrics, **BOOTSTRAP, resamples=resamples)
    assert_are_percentiles(report, values)
    # A constant model has a ks of 0 in every resample, which lays bare those of the other.
    tests = ge.compare(
        truth, {"a": scores, "b": np.full(rows, 0.5)}, metric="ks", **BOOTSTRAP, resamples=resamples
    )
    assert numbers(tests)[0] == close(interval_of(report.value("ks"), np.array(values)[:, 1], (-1, 1)))


def test_the_paired_bootstrap_gives_both_models_the_same_resamples(backend):
    arguments, _ = problem("scores", 60)
    differences = np.array(
        [
            np.subtract(
                *numbers(
                    ge.evaluate(**arguments, metrics="f1", sample_weight=counts, backend="cpu"), ["value"]
                )
            )
            for counts in drawn_counts(np.ones(60), 99, 0)
        ]
    )
    tests = ge.compare(**arguments, metric="f1", resamples=99, ci=0.8)
    [record] = tests.to_records()
    assert numbers(tests)[0] == close(np.quantile(differences, [0.1, 0.9]))
    assert record["p_value"] == close(2 * (min((differences <= 0).sum(), (differences >= 0).sum()) + 1) / 100)
    assert record["statistic"] == close(record["difference"] / differences.std(ddof=1))


def test_undefined_resamples_are_counted(backend):
    truth, scores = np.array([1, 0, 0, 0, 1, 0]), np.array([0.9, 0.1, 0.5, 0.3, 0.4, 0.2])
    counts = drawn_counts(np.ones(6), 200, 0)
    lacking = ((counts @ truth == 0) | (counts @ (1 - truth) == 0)).sum()
    [record] = ge.evaluate(truth, scores, metrics="roc_auc", **BOOTSTRAP, resamples=200).to_records()
    assert record["note"].startswith(f"undefined in {lacking} of 200 resamples, which are left out")
    [record] = ge.evaluate(scores * 1.1, scores, metrics="r2", **BOOTSTRAP, resamples=200).to_records()
    assert f"undefined in {((counts > 0).sum(axis=1) < 2).sum()} of 200" in record["note"]


def test_a_class_that_a_resample_lacks_does_not_count_as_an_auc_of_zero(backend):
    truth = np.array([0] * 20 + [1] * 20 + [2])
    [record] = ge.evaluate(
        truth, np.eye(4)[truth], labels=range(4), metrics="roc_auc", ci=0.9, resamples=50
    ).to_records()
    assert (record["lower"], record["value"], record["upper"]) == (1, 1, 1)
    assert "class 3 is left out" in record["note"] and "undefined in" not in record["note"]


def test_frequencies_are_repeated_rows_in_distribution():
    (arguments, _), frequencies = problem("scores", 80), np.random.default_rng(0).integers(0, 9, 80)
    options = {"metrics": ["roc_auc", "f1", "brier"], "resamples": 20_000, **BOOTSTRAP}
    weighted = numbers(
        ge.evaluate(**arguments, sample_weight=frequencies, weight_kind="frequency", **options)
    )
    repeated = numbers(ge.evaluate(**taken(arguments, np.arange(80).repeat(frequencies)), **options))
    assert (abs(weighted - repeated) < 0.02 * np.diff(repeated)).all()


def test_the_seed_alone_decides_the_resamples():
    truth, scores, weights = binary_rows(70_000)

    def interval(threads, seed=0):
        with ge.config(threads=threads):
            report = ge.evaluate(
                truth, scores, sample_weight=weights, threshold=0, **BOOTSTRAP, resamples=130, seed=seed
            )
        return numbers(report).tolist()

    assert interval(1) == interval(3) != interval(3, seed=1)


def test_the_limit_on_p_is_noted():
    truth, scores, _ = binary_rows(300)
    tests = ge.compare(truth, {"good": scores + 9 * truth, "poor": scores}, metric="ks", resamples=19)
    [record] = tests.to_records()
    assert (record["p_value"], record["note"]) == (0.1, "p is the smallest that this many resamples can give")
    assert "With 19 resamples, p cannot go below 0.1." in tests.notes
    assert any("too narrow" in note for note in tests.notes)


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_progress_shows_on_a_terminal_only_and_is_erased(monkeypatch):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_DRAWINGS", 0)
    arguments, _ = problem("scores", 100)
    for stream in (pipe := io.StringIO(), terminal := Terminal()):
        monkeypatch.setattr(sys, "stderr", stream)
        ge.evaluate(**arguments, ci=0.9)
    _, *lines, erasure, end = terminal.getvalue().split("\r")
    shares = [int(line[-4:-1]) for line in lines]
    assert shares == sorted(shares) and len(set(shares)) > 3 and shares[-1] > 70
    assert (erasure.strip(), end, pipe.getvalue()) == ("", "", "")


def test_ctrl_c_stops_a_long_run_and_leaves_the_library_usable(monkeypatch, request):
    # A shell starts a job in the background with Ctrl-C ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    truth, scores, _ = binary_rows(200_000)
    advances = []

    def interrupt(_):
        advances.append(1)
        if len(advances) == 6:
            _thread.interrupt_main()

    monkeypatch.setattr(sys, "stderr", Terminal())
    monkeypatch.setattr(progress._Bar, "advance", interrupt)
    with pytest.raises(KeyboardInterrupt):
        ge.evaluate(truth, scores, metrics="ks", ci=0.95, resamples=1_000_000)
    assert len(advances) <= 7
    assert ge.sweep([0, 1], [0.1, 0.2]).roc_auc == 1
