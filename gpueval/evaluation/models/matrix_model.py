"""`MatrixModel`, which measures a probability or a logit for each class."""

from collections.abc import Sequence
from copy import copy
from itertools import chain

import numpy as np

from gpueval import passes
from gpueval.backends.protocol import ClassScores
from gpueval.columns.column import Column, Rows
from gpueval.columns.number_types import NumberType
from gpueval.compute.bad_rows import require_finite_total
from gpueval.compute.calibration import sum_tolerance
from gpueval.compute.segments import Classified
from gpueval.compute.sweep import areas_of_classes, sweep_one_class
from gpueval.evaluation.evaluation_options import EvaluationOptions
from gpueval.evaluation.ground_truth import GroundTruth
from gpueval.evaluation.inference.options import AUC_MULTIPLES
from gpueval.evaluation.models.model import (
    NO_PROBABILITIES,
    Measurements,
    Model,
    PredictionKind,
    TallyCallback,
    read_metrics,
)
from gpueval.exceptions import InputError
from gpueval.formulas.elementwise import Measurement, ratio, undefined_where
from gpueval.formulas.registry import NamedMetric
from gpueval.formulas.sums import Sums, Term, with_weight
from gpueval.lazy import cached_property
from gpueval.progress import tracked
from gpueval.tallies.calibration import Calibration
from gpueval.tallies.calibration_terms import (
    UNNORMALISED,
    matrix_terms,
    terms_on_written_columns,
    terms_to_write,
    unnormalised_term,
)
from gpueval.tallies.class_ranks import RANK, ClassRanks
from gpueval.tallies.confusion import Confusion, noting_classes
from gpueval.tallies.errors import Errors
from gpueval.tallies.labels import label_array, plain_label, positive_label, show_labels
from gpueval.tallies.sweep import Sweep
from gpueval.type_names import Label
from gpueval.wording import Option

_TOO_FEW_CLASSES = "the truth has fewer than two classes"
_SUMMED_TALLIES = Calibration, ClassRanks
_EXPONENTIAL = Term("exponential", lambda y, p: np.exp(p))


class MatrixModel(Model):
    """A probability or a logit for each class. It predicts the most probable class, and the first of equals.

    A ranking metric sets each class against the rest. Its value is the mean over the classes or, with
    `pos_label`, that of the one class.
    """

    kind: PredictionKind = "matrix"

    def __init__(self, ground_truth: GroundTruth, probabilities: Column, options: EvaluationOptions) -> None:
        super().__init__(ground_truth, probabilities)
        metrics, self._logits = options.metrics_for("multiclass"), options.logits
        self._probability_type = None if options.logits else probabilities.type
        self._summed = terms_to_sum(self._probability_type, metrics)
        if self._probability_type:  # the sums of the rows show whether these are probabilities at all
            self._summed += (unnormalised_term(sum_tolerance(self._probability_type)),)
        self._written: tuple[Term, ...] = ()
        if ground_truth.segments or ground_truth.numbered:
            written = {self._written_for(named) for named in metrics if named.metric.tally in _SUMMED_TALLIES}
            self._written = tuple(sorted(written, key=lambda term: term.name))
        ranking_metrics = {named.name for named in metrics if named.metric.tally is Sweep}
        is_plain = ground_truth.carried is None and ground_truth.pos_label is None
        self._needs_areas_alone = is_plain and ranking_metrics <= AUC_MULTIPLES.keys()
        labels = ground_truth.labels
        if probabilities.width != len(labels):
            raise InputError(
                f"{probabilities.name} has {probabilities.width} columns for the {len(labels)} "
                f"classes {show_labels(labels)}; give the class of each column in ",
                Option("labels"),
                column=probabilities.name,
            )
        if ground_truth.pos_label is not None:
            positive_label(labels, ground_truth.pos_label)  # raises if it is not one of them

    def why_unavailable(self, tally_type: type) -> str | None:
        if tally_type is Calibration and self._scored.is_outside:
            return NO_PROBABILITIES
        return super().why_unavailable(tally_type)

    @property
    def rows(self) -> Rows:
        return self._scope.rows(self._prediction, self._ground_truth.codes)

    @property
    def classified(self) -> Classified:
        return self._ground_truth.paired_with(self._scored.winners, self._ground_truth.labels)

    @property
    def class_labels(self) -> Sequence[Label]:
        return self._ground_truth.labels

    def of_class(self, label: Label) -> "MatrixModel":
        model = copy(self)
        model._ground_truth = self._ground_truth.with_positive(label)
        return model

    def rows_for(self, named: NamedMetric) -> Rows:
        """Return the columns that the pass has written for this metric (see `terms_on_written_columns`)."""
        if named.metric.tally is Errors:
            return super().rows_for(named)
        values, are_right = getattr(self._scored, self._written_for(named).name), self._scored.are_right
        assert values is not None and are_right is not None
        return self._scope.rows(values, are_right)

    def _written_for(self, named: NamedMetric) -> Term:
        return (
            RANK if named.metric.tally is ClassRanks else terms_to_write(self._probability_type)[named.name]
        )

    @cached_property
    def _scored(self) -> ClassScores:
        """The result of the one pass that finds each row's predicted class and sums the losses."""
        scored = passes.score_classes(
            self._scope.backend, self.rows, self._logits, self._summed, self._written
        )
        require_finite_total(scored.sums.weight)
        if (rows := int(scored.sums.get(UNNORMALISED, 0))) and not scored.is_outside:
            self.remarks.append(f"the probabilities do not sum to 1 in {rows:,} rows")
        return scored

    @cached_property
    def _ranked_scores(self) -> Column:
        if not self._logits:
            return self._prediction
        assert self._scored  # that pass checks the rows
        return passes.log_softmax(self._scope.backend, self.rows)

    @cached_property
    def _areas(self) -> list[Sweep] | None:
        if not self._needs_areas_alone:
            return None
        return areas_of_classes(self._scope, self._ground_truth.codes, self._ranked_scores)

    def _sharing_a_tally(self, metrics: list[NamedMetric]) -> list[list[NamedMetric]]:
        """Each loss reads a column of its own, so it has a tally of its own."""
        losses = [named for named in metrics if named.metric.tally is Calibration]
        others = [named for named in metrics if named not in losses]
        return [*super()._sharing_a_tally(others), *([named] for named in losses)]

    def _prediction_of(self, label: Label) -> Column:
        scores = self._ranked_scores.column_at(self._ground_truth.labels.index(label))
        if not self._logits:
            return scores
        return passes.write_term(self._scope.backend, self._scope.rows(scores, scores), _EXPONENTIAL)

    def _calibration_terms(self) -> dict[str, list[Term]]:
        return terms_on_written_columns(self._probability_type)

    def _sums_of_all_rows(self, terms: tuple[Term, ...]) -> Sums:
        return Sums({term.name: self._scored.sums[term.name] for term in terms})

    def _tally_all_rows(self, tally_type: type) -> Confusion:
        return self.classified.whole(self._scope)

    def _measure_tally(
        self, tally_type: type, metrics: list[NamedMetric], on_tallies: TallyCallback | None
    ) -> dict[str, Measurements]:
        if tally_type is not Sweep:
            return super()._measure_tally(tally_type, metrics, on_tallies)
        labels, pos_label = self._ground_truth.labels, self._ground_truth.pos_label
        if self._scored.is_outside:
            self.remarks.append(
                "its scores are not all within [0, 1], and each class is ranked by its own column; "
                "if they are logits, a softmax would change the ranking"
            )
        if pos_label is not None:
            return read_metrics(self._sweeps(labels.index(plain_label(pos_label))), metrics, on_tallies)
        sweeps_by_class = (
            [sweep._in_a_mean() for sweep in self._sweeps(code)] for code in tracked(range(len(labels)))
        )
        per_class = [read_metrics(sweeps, metrics, on_tallies) for sweeps in sweeps_by_class]
        return macro_means(per_class, labels, "no row has it", _TOO_FEW_CLASSES)

    def _sweeps(self, code: int) -> list[Sweep]:
        """Return the sweep of one class against the rest on all rows, and then any by segment."""
        if self._areas:
            return [self._areas[code]]
        ground_truth, scores = self._ground_truth, self._ranked_scores.column_at(code)
        sweeps = [
            sweep_one_class(
                self._scope, ground_truth.codes, scores, code, ground_truth.carried, every_step=False
            )
        ]
        if self._segments:
            sweeps.append(self._segments.sweep(sweeps[0], ground_truth.numbered))
        return sweeps


def terms_to_sum(probabilities: NumberType | None, metrics: list[NamedMetric]) -> tuple[Term, ...]:
    """Return the terms that `score_classes` must sum for these metrics. The type is None for logits."""
    losses = [
        matrix_terms(probabilities)[named.name] for named in metrics if named.metric.tally is Calibration
    ]
    hits = [named.metric.needs(*named.arguments) for named in metrics if named.metric.tally is ClassRanks]
    return with_weight(chain(*losses, *hits))


def macro_means(
    per_class: list[dict[str, Measurements]], labels: Sequence[Label], why_left_out: str, why_undefined: str
) -> dict[str, Measurements]:
    """Return the mean of each ranking metric over the classes that have a value.

    A class has no value only if the truth lacks it, or has it in every row.
    """

    def mean_of(measurements: tuple[Measurement, ...]) -> Measurement:
        values = np.stack([measurement.value for measurement in measurements], axis=-1)
        lacking = np.isnan(values)
        mean = ratio(np.nansum(values, axis=-1), (~lacking).sum(axis=-1), why_undefined)
        if lacking.any():
            mean = noting_classes(label_array(labels), lacking, "left out", why_left_out, mean)
        return undefined_where(lacking.all(axis=-1), why_undefined, mean)

    return {
        name: list(map(mean_of, zip(*(of_class[name] for of_class in per_class)))) for name in per_class[0]
    }
