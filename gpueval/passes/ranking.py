"""The pass that sorts rows by their scores."""

import numpy as np

from gpueval.backends.protocol import ROW_NUMBERS, Backend, Carried, Ranked
from gpueval.backends.spans import Surroundings
from gpueval.columns.column import Column, Rows
from gpueval.formulas.count_ratios import Counts
from gpueval.formulas.expressions import Expression
from gpueval.formulas.programs import Program
from gpueval.passes.agreement import compare_rankings
from gpueval.passes.declaration import InParts, declare
from gpueval.passes.probe_data import SEGMENTS, ProbeData, with_bad_rows


def _exact_program(cost_change: Expression | int) -> Program:
    """Return a search that uses every exact instruction, and whose winner is not at either end."""
    tp, fp, fn, tn = map(Expression.input, Counts._fields)
    merit = (tp * tn - fp * fn) / np.sqrt((tp + fp) * (tn + fn) * (tp + fn) * (tn + fp))
    return Program.compiled(
        np.maximum(0.2 - fn / (tp + fn), 0), np.where(tp < fp, 0, merit) + cost_change + (fn == 0), 1.0
    )


def _inexact_program() -> Program:
    tp, fp, fn, _ = map(Expression.input, Counts._fields)
    return Program.compiled(0, np.log1p(tp) - np.log(2 + fp) * np.exp(-fn / (tp + fn)) ** 1.5, 100.0)


def _probe_plain(both: Backend, data: ProbeData) -> None:
    ranking = rank(both, rows := data.scored(), 1).ranking
    ranking.twice_pairs_won()
    ranking.score_reaching(0.3 * ranking.negatives)
    # As one range of more than 2^32 rows, even unweighted rows are counted in float64.
    for part in (ranking, ranking.within(Surroundings(3.0, 5.0, 0.0, 7.0, 2.0**32))):
        part.twice_area_until(0.3 * ranking.negatives)
        part.search(_exact_program(0))
    ranking.search(_inexact_program())
    with_bad_rows(data.spoilt(rows, 0.5), lambda bad: rank(both, bad, 1))


def _probe_with_column(both: Backend, data: ProbeData) -> None:
    rows = data.scored()
    by_segment = rank(both, rows, 1, data.segments()).ranking.by_segment(SEGMENTS, None)
    by_segment.twice_area_until(0.3 * by_segment.negatives)
    by_segment.search(_exact_program(0))
    changes = Column.of("probe", data.draw([-0.25, 0.0, 0.25], 5))
    rank(both, rows, 1, changes).ranking.search(_exact_program(Expression.input("cost_change")))


def _probe_with_row_numbers(both: Backend, data: ProbeData) -> None:
    data = data.shrunk(10)
    ranking = rank(both, data.scored(whole_weights=True), 1, ROW_NUMBERS).ranking
    by_segment = ranking.by_segment(SEGMENTS, data.segments())
    by_segment.placements(data.size)
    for draws, max_fpr in zip(data.draws(), (0.3, None)):
        resampled = by_segment.resampled(draws, max_fpr)
        resampled.twice_area_until(resampled.negatives)
    resampled.search(_exact_program(0))


_PROBES = {type(None): _probe_plain, Column: _probe_with_column, str: _probe_with_row_numbers}


def _probe_rank(both: Backend, data: ProbeData, carried: type | None = None) -> None:
    """Probe the rows that carry something of this type, or by default all three kinds."""
    for probe in [_PROBES[carried]] if carried else _PROBES.values():
        probe(both, data)


@declare(
    _probe_rank,
    variant=lambda _rows, _positive, carried=None, _every_step=True: (type(carried),),
    compare=compare_rankings,
    in_parts=InParts.SORTED,
)
def rank(rows: Rows, positive: int, carried: Carried = None, every_step: bool = True) -> Ranked:
    """Sort the rows by their scores. Each row may carry one value through the sort.

    A column gives the row's segment, for `by_segment`, or its change in cost, for `search`. With
    `ROW_NUMBERS`, the result of `by_segment` can also place and resample the rows.

    Without `every_step`, negatives that no positive lies between may be taken as one step, which spares a CPU
    most of its sort if positives are rare. The ranking metrics stay exact, but the curves do not.
    """
