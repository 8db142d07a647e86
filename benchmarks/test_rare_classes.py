"""Ranking metrics of a rare positive class, and of many classes against the rest, on the CPU."""

from functools import lru_cache, partial

import numpy as np
import pytest
from sklearn import metrics as scikit_learn

import gpueval as ge

pytestmark = pytest.mark.usefixtures("on_the_cpu")
SHARES = {"0.1% positives": 0.001, "1% positives": 0.01, "10% positives": 0.1}
JOBS = {
    "AUC": ge.metrics.roc_auc_score,
    "average precision": ge.metrics.average_precision_score,
    "best F1": ge.best_threshold,
}


@lru_cache(maxsize=1)
def _scored(share):
    random = np.random.default_rng(0)
    scores = random.random(10**7, np.float32)
    return (random.random(len(scores)) < 2 * share * scores).astype(np.int64), scores


@lru_cache(maxsize=1)
def _matrix(rows, classes):
    random = np.random.default_rng(0)
    odds = random.random((rows, classes), np.float32)
    return random.permutation(rows) % classes, odds / odds.sum(axis=1, keepdims=True)


def _discarding(call):
    """The contenders have different rows, so their values cannot be compared."""
    call()


@pytest.mark.contenders(*SHARES)
@pytest.mark.parametrize("job", JOBS)
def test_rare_positives(race, contender, job):
    race(job, {contender: partial(_discarding, partial(JOBS[job], *_scored(SHARES[contender])))})


@pytest.mark.contenders("gpueval", "scikit-learn")
def test_one_against_the_rest(race, contender):
    library = ge.metrics if contender == "gpueval" else scikit_learn
    call = partial(library.roc_auc_score, *_matrix(50_000, 1000), multi_class="ovr")
    race("one-against-the-rest AUC, 50,000 x 1,000", {contender: call}, 5 if contender == "gpueval" else 1)


@pytest.mark.contenders("50,000 rows", "500,000 rows")
def test_growth_of_one_against_the_rest(race, contender):
    rows = int(contender.split()[0].replace(",", ""))
    call = partial(ge.metrics.roc_auc_score, *_matrix(rows, 200), multi_class="ovr")
    race("growth of that AUC, with 200 classes", {contender: partial(_discarding, call)})
