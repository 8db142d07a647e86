"""ROC AUC of float32 scores on the CPU against every peer, by size and by distribution."""

import numpy as np
import pytest

from benchmarks import data
from benchmarks.peers import PEERS, auc_call

pytestmark = pytest.mark.usefixtures("on_the_cpu")


def _race(race, contender, title, rows, distribution):
    call = auc_call(contender, *data.scored(np, rows, "float32", distribution))
    rounds = 1 if contender in PEERS and rows > 10**7 else int(np.clip(10**6 // rows, 5, 200))
    # torchmetrics works in float32, and puts logits through a sigmoid, which makes ties.
    race(title, {contender: call}, rounds, tolerance=1e-4 if contender.startswith("torch") else 1e-9)


@pytest.mark.contenders("gpueval", *PEERS, "floor")
@pytest.mark.parametrize("rows", [10**power for power in range(3, 9)])
def test_sizes(race, contender, rows):
    _race(race, contender, f"{rows:,} rows", rows, "uniform")


@pytest.mark.contenders("gpueval", *PEERS)
@pytest.mark.parametrize("distribution", data.DISTRIBUTIONS)
def test_distributions(race, contender, distribution):
    _race(race, contender, f"scores: {distribution}", 10**7, distribution)
