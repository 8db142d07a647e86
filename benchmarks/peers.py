"""Other libraries' ROC AUC, each given its inputs in the form it likes best, and the floor under all."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from gpueval import metrics
from gpueval.settings import usable_cores

_TORCH_MODULES = {
    "torchmetrics": "torchmetrics.functional.classification",
    "torcheval": "torcheval.metrics.functional",
}
PEERS = ("scikit-learn", "rapidstats", "scors", *_TORCH_MODULES)
_pool = ThreadPoolExecutor(usable_cores())


def auc_call(name, truth, scores):
    """Skips the test if the peer is not installed."""
    need = pytest.importorskip
    match name:
        case "gpueval":
            function, inputs = metrics.roc_auc_score, (truth, scores)
        case "floor":
            function, inputs = threaded_read, (truth, scores)
        case "scikit-learn":
            function, inputs = need("sklearn.metrics").roc_auc_score, (truth, scores)
        case "rapidstats":
            function, inputs = need("rapidstats.metrics").roc_auc, (truth == 1, scores)
        case "scors":
            function, inputs = need("scors").roc_auc, (truth.astype(np.uint8), scores)
        case _:
            function = need(_TORCH_MODULES[name]).binary_auroc
            inputs = [need("torch").from_numpy(array) for array in (scores, truth)]
    return lambda: function(*inputs)


def threaded_read(*arrays):
    """An integer sum of the bytes: numpy's float sum is too slow to be a floor."""
    words = [array.view(np.uint64) for array in arrays]
    if len(words[0]) < 100_000:
        list(map(np.sum, words))
    else:
        list(_pool.map(np.sum, [part for array in words for part in np.array_split(array, usable_cores())]))
