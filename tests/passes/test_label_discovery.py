"""Finding the labels is the one pass whose threads wait for each other, so a card's run starts here."""

import numpy as np
import pytest

import gpueval as ge


def scattered_labels(backend, dtype):
    """1,500 labels that are too far apart to index a table, on enough rows to fill a card."""
    random = np.random.default_rng(0)
    labels = np.arange(1500) * 10_007 - 5_000_000
    rows = 6000 if backend == "standin" else 1_000_000
    truth, prediction = (random.permutation(np.resize(labels, rows)) for _ in range(2))
    return labels, truth.astype(dtype), prediction.astype(dtype)


@pytest.mark.parametrize("dtype", ["i8", "f4"])
def test_1500_labels(backend, dtype):
    labels, truth, prediction = scattered_labels(backend, dtype)
    tally = ge.confusion(truth, prediction)
    assert tally.labels.tolist() == labels.tolist()
    assert tally.matrix.sum(axis=1).tolist() == np.unique(truth, return_counts=True)[1].tolist()
    assert tally.matrix.trace() == (truth == prediction).sum()


@pytest.mark.parametrize("step", [4001, 2], ids=["a few", "half"])
def test_nan_among_1500_labels(backend, step):
    _, truth, prediction = scattered_labels(backend, "f8")
    truth[1::step] = np.nan
    with pytest.raises(ge.InputError, match="y_true is NaN at row 1"):
        ge.confusion(truth, prediction)
    tally = ge.confusion(truth, prediction, missing="drop")
    assert (tally.dropped, tally.matrix.trace()) == (np.isnan(truth).sum(), (truth == prediction).sum())
