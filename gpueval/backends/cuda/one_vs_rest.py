"""Counts the pairs that each class wins against the rest, without sorting the matrix."""

import numpy as np

from gpueval.backends.cuda.card import REDUCTION_BYTES, Card
from gpueval.backends.cuda.sources import declare
from gpueval.backends.protocol import PairsWon
from gpueval.columns.column import Rows

_TRUE_KEYS, _PLACES, _GATHER, _COUNT = (
    declare("one_vs_rest.cu", name)
    for name in ("write_true_keys", "write_places", "gather_keys", "count_class_pairs")
)
_COLUMNS, _SAMPLES = 8, 512  # as in one_vs_rest.cu
_CELLS_PER_THREAD = 64  # so that a block spends more on its rows than on loading its samples


def count_pairs(card: Card, source: Rows) -> PairsWon:
    device, size, classes = card.device, len(source), source.prediction.width
    scores, planes = card.in_planes(source.prediction)
    rows = card.columns_argument(source.truth, scores, None, source.keep)
    keys, places, by_class = (device.empty(size, np.uint64) for _ in range(3))
    card.launch(_TRUE_KEYS, card.blocks_for(_TRUE_KEYS, size, per_thread=1), rows, planes, keys)
    order = device.argsort(keys)
    card.launch(_PLACES, card.blocks_for(_PLACES, size, per_thread=1), rows, np.int64(classes), order, places)
    device.sort(places)

    results = device.zeros(2 * classes + 1, np.uint64)
    won, starts = device.view(results, 0, classes), device.view(results, classes, results.size)
    sizes = np.int64(size), np.int64(classes)
    card.launch(
        _GATHER, card.blocks_for(_GATHER, size, per_thread=1), *sizes, places, order, keys, by_class, starts
    )
    shared_bytes = REDUCTION_BYTES + 8 * _COLUMNS * _SAMPLES
    stripes = card.blocks_for(_COUNT, size * _COLUMNS, shared_bytes, _CELLS_PER_THREAD)
    blocks = -(-classes // _COLUMNS) * stripes
    card.launch(
        _COUNT, blocks, rows, planes, np.int64(stripes), by_class, starts, won, shared_bytes=shared_bytes
    )

    twice_won, edges = np.split(device.download(results).view(np.int64), [classes])
    positives = np.diff(edges)
    # A class's own rows were counted too. Each pair of them has added 2, and each row with itself 1.
    return PairsWon(positives, twice_won - positives**2)
