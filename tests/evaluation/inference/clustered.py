"""Seeded rows that come in clusters, and how often intervals on them hold the true value."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special

import gpueval as ge

_POPULATION = 1_000_000
_POSITIVE_SHARE = 0.4
_REGRESSION = ("mse", "mae", "rmse", "r2")


class Study(NamedTuple):
    """How rows are drawn. Half the variance of the truth, and of each model's noise, is the cluster's."""

    clusters: int
    spread: float = 0  # the standard deviation of the logarithm of a cluster's size, whose median is 8
    one_label: bool = False  # all the rows of a cluster have one truth, as a patient has one diagnosis
    weighted: bool = False

    def rows(self, sizes, regression, random):
        """Return each row's cluster, its truth and two models."""
        cluster = np.arange(len(sizes)).repeat(sizes)

        def normal(shared=0.5):
            of_cluster, of_row = random.normal(size=len(sizes))[cluster], random.normal(size=len(cluster))
            return shared**0.5 * of_cluster + (1 - shared) ** 0.5 * of_row

        truth, common = normal(1 if self.one_label else 0.5), normal()
        noises = {"a": 0.8 * common + 0.6 * normal(), "b": 0.8 * common + 0.9 * normal()}
        if regression:
            return cluster, truth, {name: truth + noise / 2 for name, noise in noises.items()}
        truth = truth < special.ndtri(_POSITIVE_SHARE)
        return (
            cluster,
            truth,
            {name: special.expit(1.2 * truth - 0.6 + noise) for name, noise in noises.items()},
        )


@cache
def _true_values(metric):
    _, truth, models = Study(_POPULATION).rows(
        np.ones(_POPULATION, int), metric in _REGRESSION, np.random.default_rng(0)
    )
    report = ge.evaluate(truth, models, metrics=metric, backend="cpu")
    return [report.value(metric, model=name) for name in "ab"]


class Coverage(NamedTuple):
    covered: float  # the share of the intervals that hold the true value
    noted: float  # the share that have a note


def coverage(study, samples, call, metric, resamples=1000, clustered=True):
    """Each sample is a segment, so that one call takes them all."""
    random = np.random.default_rng(1)
    sizes = np.rint(8 * random.lognormal(0, study.spread, samples * study.clusters)).clip(1).astype(int)
    cluster, truth, models = study.rows(sizes, metric in _REGRESSION, random)
    options = {
        "by": cluster // study.clusters,
        "cluster_by": cluster if clustered else None,
        "sample_weight": random.uniform(1, 6, len(sizes))[cluster] if study.weighted else None,
        "resamples": resamples,
    }
    a, b = _true_values(metric)
    if call == "evaluate":
        true_value, result = a, ge.evaluate(truth, models["a"], metrics=metric, ci=0.95, **options)
    else:
        true_value, result = a - b, ge.compare(truth, models, metric=metric, **options)
    _, *records = result.to_records()
    covered = np.array([record["lower"] <= true_value <= record["upper"] for record in records])
    noted = np.array([bool(record["note"]) for record in records])
    return Coverage(covered.mean(), noted.mean())
