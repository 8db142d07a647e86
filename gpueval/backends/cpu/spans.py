"""Does for the pieces of many segments what `backends.spans` does for the spans of one ranking.

Both back ends use this kernel, since it reads only the pieces' totals, which are on the host.
"""

import numpy as np

from gpueval.backends.cpu.compiling import interpretable


@interpretable(3, size=lambda totals, *_: totals.shape[1])
def link_pieces(
    totals: np.ndarray, segment_of: np.ndarray, starts: np.ndarray, of_segment: np.ndarray
) -> None:
    """Write the counts that each piece starts from, laid out as `SpanStarts.table`, into `starts`.

    On entry, `of_segment` holds the tp and fp before each segment. The pieces' totals are added to it.
    """
    last_tp = last_fp = 0.0
    for piece in range(len(segment_of)):
        segment = segment_of[piece]
        tp, fp = of_segment[0, segment], of_segment[1, segment]
        if piece == 0 or segment != segment_of[piece - 1]:
            last_tp, last_fp = tp, fp
        starts[0, piece], starts[1, piece] = tp, fp
        starts[3, piece], starts[4, piece] = last_tp, last_fp
        if totals[2, piece]:
            last_tp, last_fp = tp + totals[3, piece], fp + totals[4, piece]
        of_segment[0, segment], of_segment[1, segment] = tp + totals[0, piece], fp + totals[1, piece]
