"""Every pass over the rows, each declared once (see `declaration.Pass`).

A pass has the same file name here, in `backends/cpu/`, in `backends/cuda/` and in `kernels/`.

Kernels see labels as int64: whole floats are converted, uint64 wraps, and text is its position in `texts`.
Kernels check their rows as they go, but only notice that some row is unusable, and raise `BadRows`.
`find_bad_rows` then finds which. A weight of zero counts as unusable, to be left out through `keep`.
"""

from gpueval.passes.class_scores import score_classes
from gpueval.passes.decisions import flag
from gpueval.passes.declaration import PASSES
from gpueval.passes.histogram import histogram, split
from gpueval.passes.labels import distinct, encode
from gpueval.passes.lags import squared_windows
from gpueval.passes.medians import median_errors
from gpueval.passes.multilabel import count_indicators, flatten, rank_within_rows, row_patterns
from gpueval.passes.one_vs_rest import count_pairs
from gpueval.passes.pricing import charge, price
from gpueval.passes.probabilities import bin_probabilities
from gpueval.passes.ranking import rank
from gpueval.passes.running import running_totals
from gpueval.passes.screening import drop_rows, find_bad_rows
from gpueval.passes.segments import cross, group
from gpueval.passes.softmax import log_softmax
from gpueval.passes.terms import reduce, summed, write_term
from gpueval.passes.trapezoids import trapezoids
