"""Coverage on small, weak and lopsided samples. An interval covers there, or it carries a note."""

from functools import cache

import numpy as np
import pytest

import gpueval as ge

pytestmark = pytest.mark.usefixtures("on_the_cpu")

POPULATION, SAMPLES, LEAST_COVERAGE = 2_000_000, 1000, 0.92
OF_SCORES = ["roc_auc", "ks", "average_precision", "partial_auc(0.2)", "accuracy", "precision", "recall"]
OF_SCORES += ["f1", "mcc", "balanced_accuracy", "log_loss", "brier", "ece"]
OF_AMOUNTS = ["mse", "rmse", "mae", "r2", "bias"]
OF_CLASSES = ["accuracy", "f1_macro", "precision_macro", "balanced_accuracy", "mcc"]


@cache
def scores(distance, share):
    """Two normal classes, this many deviations apart for the first model and a little less for the second."""
    random = np.random.default_rng(0)
    truth = (random.random(POPULATION) < share).astype(int)
    first = random.normal(distance * truth)
    signals = first, 0.9 * first + random.normal(0, 0.19**0.5, POPULATION)
    odds = (distance * (signal - distance / 2) + np.log(share / (1 - share)) for signal in signals)
    return truth, *(1 / (1 + np.exp(-logit)) for logit in odds)


@cache
def amounts(degrees):
    random = np.random.default_rng(0)
    truth = random.normal(0, 2, POPULATION)
    return truth, *(truth + scale * random.standard_t(degrees, POPULATION) for scale in (1, 1.05))


@cache
def classes(count):
    random = np.random.default_rng(0)
    truth, guesses = random.integers(0, count, (2, POPULATION))
    return truth, *(np.where(random.random(POPULATION) < copied, truth, guesses) for copied in (0.7, 0.68))


CASES = {
    "50 rows, classes 0.3 apart": (lambda: scores(0.3, 0.5), 50, OF_SCORES),
    "50 rows, 2 apart": (lambda: scores(2, 0.5), 50, OF_SCORES),
    "200 rows, 1 apart": (lambda: scores(1, 0.5), 200, OF_SCORES),
    "200 rows, 3.5 apart": (lambda: scores(3.5, 0.5), 200, OF_SCORES),
    "1,000 rows, 0.1 apart": (lambda: scores(0.1, 0.5), 1000, OF_SCORES),
    "1,000 rows, 5% positives": (lambda: scores(1.5, 0.05), 1000, OF_SCORES),
    "2,000 rows, 1% positives": (lambda: scores(1.5, 0.01), 2000, OF_SCORES),
    "50 amounts": (lambda: amounts(1000), 50, OF_AMOUNTS),
    "200 amounts": (lambda: amounts(1000), 200, OF_AMOUNTS),
    "500 amounts, heavy tails": (lambda: amounts(5), 500, OF_AMOUNTS),
    "1,500 rows of 300 classes": (lambda: classes(300), 1500, OF_CLASSES),
    "1,000 rows of 20 classes": (lambda: classes(20), 1000, OF_CLASSES),
}


COMPARED = ["roc_auc", "ks", "accuracy", "f1", "log_loss", "mse", "r2", "f1_macro"]


def by_sample(call, columns, rows, **options):
    """The records of each sample. Samples are segments, a hundred to a call for the bootstrap's limits."""
    random, records = np.random.default_rng(1), []
    for _ in range(SAMPLES // 100):
        chosen, by = random.choice(POPULATION, 100 * rows), np.arange(100).repeat(rows)
        truth, *models = (column[chosen] for column in columns)
        records += call(truth, dict(zip("ab", models)), by=by, ci=0.95, **options).to_records()
    return [record for record in records if record["group"]]


def shares_of(records, true_value):
    """How many intervals cover, how many have a note, and how many do one or the other."""
    covers = np.array([record["lower"] <= true_value <= record["upper"] for record in records])
    is_noted = np.array([bool(record["note"]) for record in records])
    return covers.mean(), is_noted.mean(), (covers | is_noted).mean()


@pytest.mark.parametrize("case", CASES)
def test_coverage(record, case):
    make, rows, metrics = CASES[case]
    truth, a, b = make()
    true, shares = ge.evaluate(truth, {"a": a, "b": b}, metrics=metrics), {}
    records = by_sample(ge.evaluate, (truth, a), rows, metrics=metrics)
    for metric in metrics:
        value = true.value(metric, model="a")
        shares[f"`{metric}`"] = shares_of([own for own in records if own["metric"] == metric], value)
        if metric in COMPARED:
            tests = by_sample(ge.compare, (truth, a, b), rows, metric=metric)
            shares[f"difference in `{metric}`"] = shares_of(tests, value - true.value(metric, model="b"))
    worst = min(shares, key=lambda name: shares[name][2])
    noted = np.mean([own[1] for own in shares.values()])
    figures = f"at least {shares[worst][2]:.1%} ({worst}); {noted:.0%} have a note"
    record(case, figures + (f"; `ks` covers {shares['`ks`'][0]:.1%}" if "ks" in metrics else ""))
    assert shares[worst][2] >= LEAST_COVERAGE, shares
    if "ks" in metrics:
        assert shares["`ks`"][0] >= LEAST_COVERAGE and shares["`ks`"][1] == 0
