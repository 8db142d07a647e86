"""Every pass over the rows, each as one record (see `record.Pass`).

Kernels see labels as int64: whole floats converted, uint64 wrapped, text as its position in `texts`.
They check their rows as they go, but only notice *that* one is unusable and raise `BadRows`;
`find_bad_rows` then finds which. A weight of zero counts as unusable, to be left out through `keep`.
"""

from gpueval.passes.declaration import PASSES
from gpueval.passes.histogram import bin_probabilities, class_losses, histogram, split
from gpueval.passes.labels import distinct, drop_rows, encode, find_bad_rows
from gpueval.passes.multilabel import count_indicators, flatten, rank_within_rows, row_patterns
from gpueval.passes.ranking import price, rank, rank_carrying, rank_numbered, trapezoids
from gpueval.passes.segments import cross, group, squared_windows
from gpueval.passes.terms import reduce, summed, write_term
