"""`MultilabelModel`, which measures a score for each of several labels that a row may have at once."""

from collections.abc import Sequence

import numpy as np

from gpueval import passes
from gpueval.backends.draws import Draws
from gpueval.columns.column import Column, Rows
from gpueval.compute.calibration import first_non_probability
from gpueval.compute.errors import error_sums
from gpueval.compute.resampling import Resample, scaled_to_segments
from gpueval.compute.segments import Segments
from gpueval.evaluation.evaluation_options import EvaluationOptions
from gpueval.evaluation.ground_truth import GroundTruth
from gpueval.evaluation.models.matrix_model import macro_means
from gpueval.evaluation.models.model import (
    NO_PROBABILITIES,
    Measurements,
    Model,
    PredictionKind,
    TallyCallback,
    read_metrics,
)
from gpueval.evaluation.models.score_model import ScoreModel, score_model, terms_of_scores
from gpueval.formulas.registry import NamedMetric
from gpueval.formulas.sums import Sums
from gpueval.lazy import cached_property
from gpueval.progress import tracked
from gpueval.tallies.confusion import Confusion
from gpueval.tallies.errors import Errors
from gpueval.tallies.multilabel import MultilabelConfusion, multilabel_tally
from gpueval.tallies.sweep import Sweep
from gpueval.tallies.tally import Tally
from gpueval.type_names import Label


class MultilabelModel(Model):
    """A matrix of scores, logits or 0 and 1 beside a matrix of truths. Each column is a binary model."""

    kind: PredictionKind = "multilabel"

    def __init__(self, ground_truth: GroundTruth, scores: Column, options: EvaluationOptions) -> None:
        super().__init__(ground_truth, scores)
        self._options = options
        self._labels = ground_truth.labels

    def why_unavailable(self, tally_type: type) -> str | None:
        takes_any_score = tally_type in (Sweep, Errors) or (
            tally_type is Confusion and self._options.threshold is not None
        )
        if takes_any_score or self._options.logits or self._are_probabilities:
            return None
        return NO_PROBABILITIES + (" and no threshold is given" if tally_type is Confusion else "")

    @property
    def class_labels(self) -> Sequence[Label]:
        return self._labels

    def of_class(self, label: Label) -> ScoreModel:
        return self._of_column(self._labels.index(label))

    def resampling_of(self, segments: Segments, tally: Tally, metrics: list[NamedMetric]) -> Resample:
        terms = terms_of_scores(self._prediction.type, metrics, self._options)

        def resample(draws: Draws) -> Tally:
            backend, grouping = self._scope.backend, segments.grouping
            by_label = [
                passes.reduce(backend, rows, terms, grouping, None, draws) for rows in self._columns()
            ]
            sums = _side_by_side(by_label)
            if isinstance(tally, MultilabelConfusion) and any(named.is_own for named in metrics):
                # Unlike the built-in ones, a user's formula may be a total.
                drawn, weights = sums.weight, np.atleast_2d(tally.by_label.weight)
                sums = sums.mapped(lambda counts: scaled_to_segments(counts, drawn, weights, draws))
            return multilabel_tally(metrics[0].metric.tally, sums, self._labels, self._scope.origin)

        return resample

    @cached_property
    def _are_probabilities(self) -> bool:
        return first_non_probability(self._scope, self._prediction) is None

    def _of_column(self, index: int) -> ScoreModel:
        return score_model(
            self._ground_truth.of_label(index), self._prediction.column_at(index), self._options
        )

    def _columns(self) -> list[Rows]:
        return list(map(self.rows.column_at, range(len(self._labels))))

    def _measure_tally(
        self, tally_type: type, metrics: list[NamedMetric], on_tallies: TallyCallback | None
    ) -> dict[str, Measurements]:
        if tally_type is Sweep:
            indices = tracked(range(len(self._labels)))
            per_label = [self._of_column(index).measure(metrics, on_tallies) for index in indices]
            return macro_means(
                per_label, self._labels, "all rows or none have it", "all rows have the same labels"
            )
        terms = terms_of_scores(self._prediction.type, metrics, self._options)
        sums = [error_sums(self._scope, self.rows, terms)]
        if self._segments:
            sums.append(_side_by_side([self._segments.sums(rows, terms) for rows in self._columns()]))
        tallies = [multilabel_tally(tally_type, totals, self._labels, self._scope.origin) for totals in sums]
        return read_metrics(tallies, metrics, on_tallies)


def _side_by_side(by_label: list[Sums]) -> Sums:
    """Return one `Sums` whose totals are [segment, or segment and resample][label]."""
    return by_label[0].mapped(
        lambda *totals: np.stack([total.ravel() for total in totals], -1), *by_label[1:]
    )
