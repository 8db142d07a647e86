"""Sums the log loss, the Brier score and the calibration bins of predicted probabilities."""

import numpy as np

from gpueval.backends.cuda.card import (
    REDUCTION_BYTES,
    TRUTH_CHECK_FIELDS,
    Card,
    checked_others,
    summed,
)
from gpueval.backends.cuda.sources import declare_variants
from gpueval.backends.protocol import Binned
from gpueval.columns.column import Rows
from gpueval.tallies.calibration import Bins, LossSums

_BIN = declare_variants("probabilities.cu", "bin_probabilities", [(False,), (True,)], threads=128)

_BINS_PER_LAUNCH = 15  # each thread has its own bins, and all must fit in 48 KB of shared memory
_EDGES = _BINS_PER_LAUNCH + 1  # as in probabilities.cu


def bin_probabilities(
    card: Card, source: Rows, positive: int, binning: int | np.ndarray, clip: float
) -> Binned:
    bins, edges = (binning, None) if isinstance(binning, int) else (len(binning) + 1, card.upload(binning))
    kernel, rows = _BIN[source.weights is not None,], card.rows_argument(source)
    launches = []
    for first_bin in range(0, bins, _BINS_PER_LAUNCH):
        window = min(_BINS_PER_LAUNCH, bins - first_bin)
        shared_bytes = REDUCTION_BYTES + 8 * (_EDGES + 3 * window * kernel.threads)
        blocks = card.blocks_for(kernel, len(source), shared_bytes)
        fields = TRUTH_CHECK_FIELDS + 3 + 3 * window
        arguments = (
            rows,
            np.int64(positive),
            edges,
            np.int32(bins),
            np.int32(first_bin),
            np.int32(window),
            np.float64(clip),
            np.float64(1 - clip),
        )
        partials = card.reduce(kernel, blocks, fields, *arguments, shared_bytes=shared_bytes)
        others = checked_others(partials)
        launches.append(summed(partials[TRUTH_CHECK_FIELDS:]))
    binned = np.concatenate([sums[3:].reshape(3, -1) for sums in launches], axis=1)
    return Binned(LossSums(*launches[0][:3].tolist()), Bins(*binned), others)
