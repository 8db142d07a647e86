"""Writes the logarithm of the softmax of a matrix."""

import numpy as np

from gpueval.backends.cuda.card import Card, DeviceArray
from gpueval.backends.cuda.sources import KERNELS, Kernel
from gpueval.backends.cuda.term_classes import term_class
from gpueval.backends.term_code import code_for
from gpueval.columns.column import Column, Rows
from gpueval.columns.number_types import BY_NAME
from gpueval.formulas.sums import Term

# The kernel needs only the two functions that the class of this term comes with.
_FUNCTIONS = code_for((Term("functions", lambda y, p: np.log1p(np.exp(p))),)).spec
_LOG_SOFTMAX = Kernel("softmax.cu", "log_softmax<Generated>", 256, term_class(_FUNCTIONS))
KERNELS.append(_LOG_SOFTMAX)


def log_softmax(card: Card, rows: Rows) -> Column:
    logits, planes = card.in_planes(rows.prediction)
    results = card.device.empty(len(rows) * logits.width, np.float64)
    arguments = card.columns_argument(None, logits, None, rows.keep), planes, results
    card.launch(_LOG_SOFTMAX, card.blocks_for(_LOG_SOFTMAX, len(rows), per_thread=1), *arguments)
    values = DeviceArray(card.device, results, (len(rows), logits.width), (8, 8 * len(rows)))
    return Column(logits.name, values, BY_NAME["float64"], card.device.index)
