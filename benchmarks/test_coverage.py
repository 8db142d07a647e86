"""How often 95% intervals hold the truth. Each sample is a segment, so one call takes them all."""

from functools import cache

import numpy as np
import pytest

import gpueval as ge

pytestmark = pytest.mark.usefixtures("on_the_cpu")

POPULATION, SAMPLES, ROWS = 2_000_000, 2000, 1000
WEIGHTINGS = ("unweighted", "sampling", "frequency")
CASES = [
    *(
        ("evaluate", metric, "auto")
        for metric in ("roc_auc", "accuracy", "precision", "recall", "specificity")
    ),
    *(
        ("evaluate", metric, "bootstrap")
        for metric in ("roc_auc", "average_precision", "ks", "f1", "log_loss")
    ),
    *(("evaluate", metric, "auto") for metric in ("mse", "mae", "r2")),
    *(("compare", metric, "auto") for metric in ("roc_auc", "accuracy", "brier", "f1", "mse")),
]


@cache
def population(regression):
    """Rounded, so that rows repeat. The columns are the truth and two models."""
    random = np.random.default_rng(0)
    signal = random.normal(size=POPULATION)
    models = [signal + random.normal(0, noise, POPULATION) for noise in (0.5, 0.8)]
    if regression:
        return (np.array([signal, *models]) * 4).round() / 4
    truth = random.random(POPULATION) < 1 / (1 + np.exp(0.5 - 2 * signal))
    return np.array([truth, *(1 / (1 + np.exp(0.5 - 1.5 * np.array(models)))).round(2).clip(0.01, 0.99)])


@cache
def samples(regression, weighting):
    rows, random = population(regression), np.random.default_rng(1)
    ranks = rows[1].argsort(kind="stable").argsort()  # numpy's default orders ties by the processor's type
    favour = 1 + 5 * (ranks / POPULATION) * (weighting == "sampling")
    chosen = random.choice(POPULATION, SAMPLES * ROWS, p=favour / favour.sum())
    table = np.vstack([np.arange(SAMPLES).repeat(ROWS), rows[:, chosen]])
    if weighting == "frequency":
        table, counts = np.unique(table, axis=1, return_counts=True)
        return table, {"sample_weight": counts, "weight_kind": weighting}
    return table, {"sample_weight": 1 / favour[chosen]} if weighting == "sampling" else {}


@pytest.mark.parametrize(("call", "metric", "method"), CASES)
def test_coverage(record, call, metric, method):
    regression, shares, methods = metric in ("mse", "mae", "r2"), [], {}
    truth, *models = population(regression)
    a, b = (ge.evaluate(truth, model, metrics=metric).value(metric) for model in models)
    for weighting in WEIGHTINGS:
        (sample, truth, *models), weights = samples(regression, weighting)
        options = {"by": sample, "ci": 0.95, "method": method, **weights}
        if call == "evaluate":
            true_value, result = a, ge.evaluate(truth, models[0], metrics=metric, **options)
        else:
            true_value, result = a - b, ge.compare(truth, dict(zip("ab", models)), metric=metric, **options)
        _, *records = result.to_records()
        shares.append(np.mean([record["lower"] <= true_value <= record["upper"] for record in records]))
        methods[records[0]["method"]] = None
    figures = ", ".join(f"{share:.1%} {weighting}" for share, weighting in zip(shares, WEIGHTINGS))
    record(f"{'difference in ' * (call == 'compare')}`{metric}`, {' or '.join(methods)}", figures)
    most = 1 if metric == "ks" else 0.97  # its bounds hold for any two distributions, and so are cautious
    assert all(0.93 <= share <= most for share in shares), figures
