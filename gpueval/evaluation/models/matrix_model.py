"""`MatrixModel`, which measures a probability or a logit for each class."""

from collections.abc import Sequence
from copy import copy

import numpy as np

from gpueval import passes
from gpueval.backends.protocol import ClassScores, ScoreRequest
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
from gpueval.formulas.sums import Sums, Term
from gpueval.lazy import cached_property
from gpueval.progress import tracked
from gpueval.tallies.calibration import GAPS, Calibration, bin_edges, clip_of, matrix_terms
from gpueval.tallies.class_ranks import ClassRanks, top_k_term
from gpueval.tallies.confusion import Confusion, noting_classes
from gpueval.tallies.errors import Errors
from gpueval.tallies.labels import label_array, plain_label, positive_label, show_labels
from gpueval.tallies.sweep import Sweep
from gpueval.type_names import Label
from gpueval.wording import Option

_TOO_FEW_CLASSES = "the truth has fewer than two classes"
_EXPONENTIAL = Term("exponential", lambda y, p: np.exp(p))


class MatrixModel(Model):
    """A probability or a logit for each class. It predicts the most probable class, and the first of equals.

    A ranking metric sets each class against the rest. Its value is the mean over the classes or, with
    `pos_label`, that of the one class.
    """

    kind: PredictionKind = "matrix"

    def __init__(self, ground_truth: GroundTruth, probabilities: Column, options: EvaluationOptions) -> None:
        super().__init__(ground_truth, probabilities)
        self._request = request_for(probabilities.type, options.metrics_for("multiclass"), options.logits)
        if not options.logits:  # the sums of the rows show whether these are probabilities at all
            self._request = self._request._replace(losses=True)
        reads_rows = any(
            named.metric.tally in (Calibration, ClassRanks) for named in options.metrics_for("multiclass")
        )
        if reads_rows and (ground_truth.segments or ground_truth.numbered):
            self._request = self._request._replace(per_row=True)
        ranking_metrics = {
            named.name for named in options.metrics_for("multiclass") if named.metric.tally is Sweep
        }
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
        if tally_type is Calibration and self._scored.outside:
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
        """Return the columns that the pass has written for this metric, as `matrix_terms` describes them."""
        if named.metric.tally is Errors:
            return super().rows_for(named)
        scored = self._scored
        column_by_metric = {"brier": scored.briers, "ece": scored.confidences}
        values = (
            scored.ranks
            if named.metric.tally is ClassRanks
            else column_by_metric.get(named.name, scored.losses)
        )
        assert values is not None and scored.are_right is not None
        return self._scope.rows(values, scored.are_right)

    @cached_property
    def _scored(self) -> ClassScores:
        """The result of the one pass that finds each row's predicted class and sums the losses."""
        scored = passes.score_classes(self._scope.backend, self.rows, self._request)
        require_finite_total(scored.sums.weight)
        if scored.unnormalised and not scored.outside:
            self.remarks.append(f"the probabilities do not sum to 1 in {scored.unnormalised:,} rows")
        return scored

    @cached_property
    def _ranked_scores(self) -> Column:
        if not self._request.logits:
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
        if not self._request.logits:
            return scores
        return passes.write_term(self._scope.backend, self._scope.rows(scores, scores), _EXPONENTIAL)

    def _calibration_terms(self) -> dict[str, list[Term]]:
        return matrix_terms(self._request.edges)

    def _sums_of_all_rows(self, terms: tuple[Term, ...]) -> Sums:
        sums = sums_of_scores(self._scored, self._request)
        return Sums({term.name: sums[term.name] for term in terms})

    def _tally_all_rows(self, tally_type: type) -> Confusion:
        return self.classified.whole(self._scope)

    def _measure_tally(
        self, tally_type: type, metrics: list[NamedMetric], on_tallies: TallyCallback | None
    ) -> dict[str, Measurements]:
        if tally_type is not Sweep:
            return super()._measure_tally(tally_type, metrics, on_tallies)
        labels, pos_label = self._ground_truth.labels, self._ground_truth.pos_label
        if self._scored.outside:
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


def request_for(scores: NumberType, metrics: list[NamedMetric], logits: bool) -> ScoreRequest:
    """Return the request that gives these metrics of a matrix, and no more."""
    losses = {named.name for named in metrics if named.metric.tally is Calibration}
    return ScoreRequest(
        logits=logits,
        losses=bool(losses),
        brier="brier" in losses,
        clip=clip_of(scores),
        tolerance=sum_tolerance(scores),
        top_ks=tuple(int(named.arguments[0]) for named in metrics if named.metric.tally is ClassRanks),
        edges=bin_edges(None if logits else scores) if "ece" in losses else (),
    )


def sums_of_scores(scored: ClassScores, request: ScoreRequest) -> Sums:
    """Return the totals that the request asked for, under the names of their terms."""
    sums = Sums(weight=scored.sums.weight)
    if request.losses:
        sums["log_loss"] = scored.sums.log_loss
    if request.brier:
        sums["brier"] = scored.sums.brier
    sums.update(zip((top_k_term(k).name for k in request.top_ks), scored.hits.tolist()))
    sums.update(zip(GAPS, scored.gaps.tolist()))
    return sums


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
