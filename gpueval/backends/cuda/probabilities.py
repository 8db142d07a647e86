"""Counts predicted probabilities in the bins of a calibration curve, and sums terms on the way."""

from functools import cache

import numpy as np

from gpueval.backends.cuda.card import REDUCTION_BYTES, TRUTH_CHECK_FIELDS, Card, checked_others, summed
from gpueval.backends.cuda.sources import KERNELS, Kernel
from gpueval.backends.cuda.term_classes import term_class
from gpueval.backends.cuda.terms import uploaded
from gpueval.backends.protocol import Binned
from gpueval.backends.term_code import KernelSpec, code_for
from gpueval.columns.column import Rows
from gpueval.columns.number_types import BY_NAME
from gpueval.formulas.sums import Term
from gpueval.tallies.calibration import Bins
from gpueval.tallies.calibration_terms import terms_beside_bins

_BINS_PER_LAUNCH = 15  # each thread has its own bins, and all must fit in 48 KB of shared memory
_EDGES = _BINS_PER_LAUNCH + 1  # as in probabilities.cu


@cache
def _kernel_for(spec: KernelSpec, is_weighted: bool) -> Kernel:
    name = f"bin_probabilities<Generated, {str(is_weighted).lower()}>"
    return Kernel("probabilities.cu", name, 128, term_class(spec))


KERNELS += [
    _kernel_for(code_for(terms_beside_bins(BY_NAME["float32"])).spec, weighs) for weighs in (False, True)
]


def bin_probabilities(
    card: Card, source: Rows, positive: int, binning: int | np.ndarray, terms: tuple[Term, ...]
) -> Binned:
    bins, edges = (binning, None) if isinstance(binning, int) else (len(binning) + 1, card.upload(binning))
    code = code_for(terms)
    kernel = _kernel_for(code.spec, source.weights is not None)
    first_of_bins = TRUTH_CHECK_FIELDS + len(terms)
    inputs = card.rows_argument(source), np.int64(positive), uploaded(card, code.constants), edges
    launches = []
    for first_bin in range(0, max(bins, 1), _BINS_PER_LAUNCH):
        window = min(_BINS_PER_LAUNCH, bins - first_bin)
        shared_bytes = REDUCTION_BYTES + 8 * (_EDGES + 3 * window * kernel.threads)
        blocks, fields = card.blocks_for(kernel, len(source), shared_bytes), first_of_bins + 3 * window
        arguments = *inputs, np.int32(bins), np.int32(first_bin), np.int32(window)
        launches.append(card.reduce(kernel, blocks, fields, *arguments, shared_bytes=shared_bytes))
        others = checked_others(launches[-1])
    binned = np.hstack([summed(partials[first_of_bins:]).reshape(3, -1) for partials in launches])
    sums = code.sums(launches[0][TRUTH_CHECK_FIELDS:first_of_bins].view(np.float64), ())
    return Binned(sums, Bins(*binned), others)
