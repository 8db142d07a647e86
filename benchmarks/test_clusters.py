"""Coverage with `cluster_by`: 92% or more from 50 clusters, and a note below that."""

import pytest

from tests.evaluation.inference.clustered import Study, coverage

pytestmark = pytest.mark.usefixtures("on_the_cpu")

LEAST_COVERAGE = 0.92
STUDIES = {
    "50 equal clusters": Study(50),
    "50 very unequal clusters": Study(50, spread=1),
    "50 clusters, each of one class": Study(50, spread=0.5, one_label=True),
    "50 clusters with sampling weights": Study(50, spread=0.5, weighted=True),
    "20 clusters": Study(20, spread=0.5),
}
# For each kind of method: the samples, the metrics of `evaluate`, and those of `compare`.
METHODS = {
    "formulas": (
        2000,
        "roc_auc accuracy precision recall log_loss brier mse mae",
        "roc_auc accuracy log_loss mse",
    ),
    "bootstrap": (1000, "average_precision ks f1 rmse r2", "f1"),
}


@pytest.mark.parametrize("methods", METHODS)
@pytest.mark.parametrize("case", STUDIES)
def test_coverage(record, case, methods):
    study, (samples, *metrics) = STUDIES[case], METHODS[methods]
    results = {
        f"{prefix}`{metric}`": coverage(study, samples, call, metric, resamples=512)
        for (call, prefix), names in zip((("evaluate", ""), ("compare", "difference in ")), metrics)
        for metric in names.split()
    }
    worst, *_, best = sorted(results, key=lambda name: results[name].covered)
    noted = sum(result.noted for result in results.values()) / len(results)
    figures = f"{results[worst].covered:.1%} ({worst}) to {results[best].covered:.1%} ({best})"
    record(f"{case}, {methods}", f"{figures}; {noted:.0%} have a note")
    if study.clusters < 50:
        assert noted == 1
    else:
        assert results[worst].covered >= LEAST_COVERAGE, results


def test_coverage_without_the_option(record):
    study = STUDIES["50 equal clusters"]
    shares = {
        metric: coverage(study, 1000, "evaluate", metric, resamples=512, clustered=False).covered
        for metric in ("roc_auc", "accuracy", "mse")
    }
    figures = ", ".join(f"{share:.1%} (`{metric}`)" for metric, share in shares.items())
    record("50 equal clusters, without `cluster_by`", figures)
    assert max(shares.values()) < LEAST_COVERAGE  # or these rows would be no test of the option
