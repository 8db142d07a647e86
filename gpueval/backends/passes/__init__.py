"""Every pass over the rows, each as one record (see `record.Pass`).

Kernels see labels as int64: whole floats converted, uint64 wrapped, text as its position in `texts`.
They check their rows as they go, but only notice *that* one is unusable and raise `BadRows`;
`survey` then finds which. A weight of zero counts as unusable, to be left out through `keep`.
"""

from gpueval.backends.passes.histograms import bin_probabilities, class_losses, histogram, split
from gpueval.backends.passes.labels import distinct, encode, narrow, survey
from gpueval.backends.passes.multilabel import count_indicators, flatten, rank_within_rows, row_patterns
from gpueval.backends.passes.ranking import price, rank, rank_carrying, rank_numbered, trapezoids
from gpueval.backends.passes.record import PASSES
from gpueval.backends.passes.segments import cross, group, squared_windows
from gpueval.backends.passes.terms import reduce, summed, write_term
