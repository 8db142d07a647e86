"""The passes that sort scores, and those that go with a curve or a search."""

from typing import Any

import numpy as np

from gpueval.backends.protocol import (
    Backend,
    Priced,
    Ranked,
    Trapezoids,
)
from gpueval.backends.spans import Surroundings
from gpueval.columns.column import Column, Rows
from gpueval.formulas.count_ratios import Counts
from gpueval.formulas.expressions import Expression
from gpueval.formulas.programs import Program
from gpueval.passes.agreement import compare_rankings
from gpueval.passes.declaration import InParts, declare
from gpueval.passes.probe_data import SEGMENTS, ProbeData, with_bad_rows


def _program(change: Any) -> Program:
    """Every exact instruction, in a search whose winner is not at either end."""
    tp, fp, fn, tn = map(Expression.input, Counts._fields)
    merit = (tp * tn - fp * fn) / np.sqrt((tp + fp) * (tn + fn) * (tp + fn) * (tn + fp))
    return Program.compiled(
        np.maximum(0.2 - fn / (tp + fn), 0), np.where(tp < fp, 0, merit) + change + (fn == 0), 1.0
    )


def _inexact_program() -> Program:
    tp, fp, fn, _ = map(Expression.input, Counts._fields)
    return Program.compiled(0, np.log1p(tp) - np.log(2 + fp) * np.exp(-fn / (tp + fn)) ** 1.5, 100.0)


def _probe_rank(both: Backend, sample: ProbeData) -> None:
    ranking: Any = rank(both, rows := sample.scored(), 1).ranking
    ranking.twice_pairs_won()
    ranking.score_reaching(0.3 * ranking.negatives)
    # As one range of more than 2^32 rows, even unweighted rows are counted in float64.
    for part in (ranking, ranking.within(Surroundings(3.0, 5.0, 0.0, 7.0, 2.0**32))):
        part.twice_area_until(0.3 * ranking.negatives)
        part.search(_program(0))
    ranking.search(_inexact_program())
    with_bad_rows(rank, both, sample.spoilt(rows, 0.5), 1)


@declare("ranking", _probe_rank, compare=compare_rankings, in_parts=InParts.SORTED)
def rank(rows: Rows, positive: int) -> Ranked:
    """Sort the rows by their scores."""


def _probe_rank_carrying(both: Backend, sample: ProbeData) -> None:
    rows = sample.scored()
    by_segment = rank_carrying(both, rows, 1, sample.segments()).ranking.by_segment(SEGMENTS, None)
    by_segment.twice_area_until(0.3 * by_segment.negatives)
    changes = Column.of("probe", sample.draw([-0.25, 0.0, 0.25], 5))
    rank_carrying(both, rows, 1, changes).ranking.search(_program(Expression.input("cost_change")))


@declare("ranking", _probe_rank_carrying, compare=compare_rankings, in_parts=InParts.SORTED)
def rank_carrying(rows: Rows, positive: int, carried: Column) -> Ranked:
    """Each row carries a value: its segment for `by_segment`, or its change in cost for `search`."""


def _probe_rank_numbered(both: Backend, sample: ProbeData) -> None:
    sample = sample.shrunk(10)
    ranking = rank_numbered(both, sample.scored(whole_weights=True), 1).ranking
    by_segment = ranking.by_segment(SEGMENTS, sample.segments())
    by_segment.placements(sample.size)
    for draws, max_fpr in zip(sample.draws(), (0.3, None)):
        by_segment.resampled(draws, max_fpr).twice_area_until(None)


@declare("ranking", _probe_rank_numbered, compare=compare_rankings, in_parts="intervals and tests")
def rank_numbered(rows: Rows, positive: int) -> Ranked:
    """Each row carries its number, so that `by_segment` can also place and resample the rows."""


def _probe_price(both: Backend, sample: ProbeData) -> None:
    costs = Counts(-2.0, sample.segments(), sample.segments(), 0.5)
    for key in (None, sample.key_of_one):
        price(both, sample.scored(), costs, 1, key)


@declare("pricing", _probe_price)
def price(rows: Rows, costs: Counts, positive: int, last_flagged_key: int | None) -> Priced:
    """Each cost is a number or a column. With no key, nobody is flagged and `changes` is made."""


def _probe_trapezoids(both: Backend, sample: ProbeData) -> None:
    trapezoids(both, Rows(sample.scores(sample.truth, 0), sample.scores(sample.prediction)))


@declare("trapezoids", _probe_trapezoids, in_parts="the area under given points")
def trapezoids(rows: Rows) -> Trapezoids:
    """Between all consecutive points (truth, prediction). NaN and infinity reach `above` or `below`."""
