"""What holds for every metric of the registry."""

import numpy as np
import pandas as pd
import pytest

import gpueval as ge
from gpueval.formulas.registry import METRICS
from gpueval.tallies.class_ranks import ClassRanks
from tests.oracles import close
from tests.registry import arguments_of, metrics_of

OF_ERRORS = [*metrics_of(ge.Errors), "median_absolute_error"]
pytestmark = pytest.mark.usefixtures("backend")


def every_metric(truth, scores, weights=None, names=(0, 1), hold=np.asarray):
    labels = hold(np.array(names)[truth])
    options = {"sample_weight": None if weights is None else hold(weights)}
    tallies = [ge.errors(hold(truth + 1), hold(scores), metrics=OF_ERRORS, **options)]
    options["pos_label"] = names[1]
    tallies += [ge.sweep(labels, hold(scores), **options), ge.calibration(labels, hold(scores), **options)]
    tallies += [ge.confusion(labels, hold(np.array(names)[(scores > 0.4).astype(int)]), **options)]
    of_kind = {type(tally): tally for tally in tallies}
    return {
        name: metric.measure(of_kind[metric.tally], *arguments_of(metric)).value
        for name, metric in METRICS.items()
        if metric.tally is not ClassRanks  # which only a matrix has
    }


def test_every_metric_has_its_own_docstring():
    docstrings = {name: vars(metric)["__doc__"] for name, metric in METRICS.items()}
    assert [name for name, docstring in docstrings.items() if not docstring] == []
    assert len(set(docstrings.values())) == len(METRICS)


@pytest.mark.parametrize("seed", range(4))
def test_every_metric(seed):
    random = np.random.default_rng(seed)
    truth, repeats, order = random.integers(0, 2, 300), random.integers(0, 4, 300), random.permutation(300)
    scores = (random.integers(1, 40, 300) + 20 * truth) / 64
    plain, weighted = close(every_metric(truth, scores)), close(every_metric(truth, scores, repeats))

    assert every_metric(truth[order], scores[order]) == plain
    assert every_metric(truth, scores, np.ones(300)) == plain
    assert every_metric(truth, scores, names=("z", "a")) == plain
    assert every_metric(truth, scores, names=(2**50, -3)) == plain
    assert every_metric(truth.astype("u1"), scores.astype("f2"), hold=pd.Series) == plain
    assert every_metric(truth.repeat(repeats), scores.repeat(repeats)) == weighted

    def scale_free(scale):
        """A ranking metric's k is a total weight, so it alone depends on the unit of the weights."""
        values = every_metric(truth, scores, repeats * scale)
        return {name: value for name, value in values.items() if not name.endswith("_at_k")}

    for scale in (1e-150, 0.1, 1e150):
        assert scale_free(scale) == close(scale_free(1))
