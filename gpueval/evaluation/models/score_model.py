"""`ScoreModel`, which measures the scores of a binary task, and its variants for labels and logits."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from gpueval import passes
from gpueval.backends.keys import key_of
from gpueval.columns.column import Column, Rows
from gpueval.columns.number_types import NumberType, lowest_flagged, lowest_flagged_logit
from gpueval.compute.calibration import first_non_probability, tally_calibration
from gpueval.compute.confusion import tally_threshold
from gpueval.compute.errors import error_sums
from gpueval.compute.labels import encode
from gpueval.compute.segments import Classified, Segments
from gpueval.compute.sweep import tally_sweep
from gpueval.evaluation.evaluation_options import EvaluationOptions
from gpueval.evaluation.ground_truth import GroundTruth
from gpueval.evaluation.models.model import NO_PROBABILITIES, Model, PredictionKind
from gpueval.evaluation.thresholds import SegmentThresholds
from gpueval.formulas.expressions import substituted
from gpueval.formulas.registry import NamedMetric
from gpueval.formulas.sums import WEIGHT, Term, with_weight
from gpueval.lazy import cached_property
from gpueval.tallies.calibration import Calibration
from gpueval.tallies.calibration_terms import DEFAULT_BINS, logit_terms, probability_terms, sigmoid
from gpueval.tallies.class_ranks import ClassRanks
from gpueval.tallies.confusion import Confusion
from gpueval.tallies.errors import Errors
from gpueval.tallies.labels import sorted_labels
from gpueval.tallies.multilabel import count_terms
from gpueval.tallies.sweep import Sweep
from gpueval.tallies.tally import Tally
from gpueval.type_names import Label
from gpueval.wording import Message, Option

DEFAULT_THRESHOLD = 0.5
_SIGMOID = Term("sigmoid", lambda y, p: sigmoid(p))


class ScoreModel(Model):
    """A score of the positive class per row. A row is predicted positive when `score >= threshold`."""

    kind: PredictionKind = "scores"

    def __init__(self, ground_truth: GroundTruth, scores: Column, threshold: float | None) -> None:
        super().__init__(ground_truth, scores)
        self._has_threshold = threshold is not None
        self._threshold = DEFAULT_THRESHOLD if threshold is None else threshold
        self._pos_label = ground_truth.classes.positive
        # The negative class is None if no row has it.
        self._labels: list[Any] = [ground_truth.classes.negative, self._pos_label]

    def why_unavailable(self, tally_type: type) -> str | None:
        if tally_type is ClassRanks:
            return Message("it needs a score for each class, and ", Option("task", "multiclass"))
        takes_any_score = tally_type in (Sweep, Errors) or (tally_type is Confusion and self._has_threshold)
        if takes_any_score or self._are_probabilities:
            return None
        if tally_type is Confusion:
            return f"{NO_PROBABILITIES} and no threshold is given"
        return NO_PROBABILITIES

    @property
    def rows(self) -> Rows:
        return self._scope.rows(self._prediction, self._ground_truth.is_positive)

    @property
    def class_labels(self) -> Sequence[Label]:
        named = [label for label in self._labels if label is not None]
        return self._ground_truth.given_labels or sorted_labels(named)

    @cached_property
    def classified(self) -> Classified:
        score_type = self._prediction.type
        lowest, rows = lowest_flagged(self._threshold, score_type), self.rows
        if lowest is None:  # the threshold is above every integer of this type
            predicted = Column.of_zeros(len(rows))
        else:
            predicted = passes.cross(self._scope.backend, rows, 0, key_of(lowest, score_type))
        return Classified(rows.truth, predicted, self._labels, self._pos_label)

    def sweep(self) -> Sweep:
        return tally_sweep(self._scope, self._prediction, self._pos_label, self._ground_truth.carried)

    def calibration(self) -> Calibration:
        """Return the calibration of all rows, with the bins that its curve needs."""
        return tally_calibration(self._scope, self._prediction, self._pos_label, DEFAULT_BINS)

    @cached_property
    def _are_probabilities(self) -> bool:
        return first_non_probability(self._scope, self._prediction) is None

    def _tally_all_rows(self, tally_type: type) -> Tally:
        if tally_type is Sweep:
            return tally_sweep(
                self._scope, self._prediction, self._pos_label, self._ground_truth.carried, every_step=False
            )
        labels = self._ground_truth.given_labels
        return tally_threshold(self._scope, self._prediction, self._threshold, labels, self._pos_label)

    def _tally_segments(self, of_all_rows: Tally, segments: Segments) -> Tally:
        ground_truth, scores = self._ground_truth, self._prediction
        if isinstance(of_all_rows, Sweep):
            return segments.sweep(of_all_rows, ground_truth.numbered)
        lowest = lowest_flagged(self._threshold, scores.type)
        key = 0 if lowest is None else key_of(lowest, scores.type)
        counts = segments.cells(ground_truth.is_positive, scores, 2, key)
        if lowest is None:  # the threshold is above every integer of this type, so all are predicted negative
            tp, fp, fn = counts.margins  # each is a view by [segment][class]
            negatives, positives = (tp + fn).T
            counts.margins[:] = 0
            tp[:, 0], fp[:, 0], fn[:, 1] = negatives, positives, positives
        return Confusion(counts, self._labels, self._pos_label, self._scope.origin)


class FloatLabelModel(ScoreModel):
    """Labels of two classes that came as numbers which could also be scores, such as 1.0 and 2.0.

    The positive label is given the score 1 and the other 0, so the model has the metrics of scores too.
    """

    kind: PredictionKind = "labels"

    def __init__(self, ground_truth: GroundTruth, labels: Column) -> None:
        is_positive = encode(ground_truth.scope, labels, [ground_truth.classes.positive], others_first=True)
        super().__init__(ground_truth, is_positive, threshold=None)
        self._labels_as_given = labels
        self.remarks.append("its values are read as labels, and not as scores")

    def _prediction_for_formulas(self) -> Column:
        return self._labels_as_given


class LogitModel(ScoreModel):
    """A logit of the positive class per row. The logits are ranked, since sigmoids may round to ties."""

    def __init__(self, ground_truth: GroundTruth, logits: Column, threshold: float | None) -> None:
        super().__init__(ground_truth, logits, lowest_flagged_score(threshold, logits.type, logits=True))

    def as_probabilities(self) -> Column:
        """Return the sigmoid of each logit. Only plots and a user's formulas need such a copy."""
        return passes.write_term(self._scope.backend, self.rows, _SIGMOID)

    @cached_property
    def _are_probabilities(self) -> bool:
        return True

    def _prediction_for_formulas(self) -> Column:
        error_sums(self._scope, self.rows, (WEIGHT,))  # a sigmoid would hide an infinite logit
        return self.as_probabilities()

    def _prediction_of(self, label: Label) -> Column:
        return self._prediction_for_formulas()

    def _calibration_terms(self) -> dict[str, list[Term]]:
        return logit_terms()


class SegmentedScoreModel(ScoreModel):
    """Scores that are cut at a threshold of their own in each segment."""

    def __init__(self, ground_truth: GroundTruth, scores: Column, thresholds: SegmentThresholds) -> None:
        super().__init__(ground_truth, scores, math.inf)  # `classified` takes the place of that threshold
        segments = ground_truth.segments
        self._cuts = thresholds.for_groups(ground_truth.groups) if self._scope.origin.rows else [math.inf]
        self._codes = segments.codes if segments else Column.of_zeros(len(scores))

    @cached_property
    def classified(self) -> Classified:
        scores = self._prediction.require_numbers()
        lowest = [lowest_flagged(cut, scores.type) for cut in self._cuts]
        keys = np.array([0 if score is None else key_of(score, scores.type) for score in lowest], np.uint64)
        flags_any = np.array([score is not None for score in lowest])
        predicted = passes.flag(self._scope.backend, self._scope.rows(scores, self._codes), keys, flags_any)
        return Classified(self._ground_truth.is_positive, predicted, self._labels, self._pos_label)

    def _tally_all_rows(self, tally_type: type) -> Tally:
        if tally_type is Confusion:
            return self.classified.whole(self._scope)
        return super()._tally_all_rows(tally_type)

    def _tally_segments(self, of_all_rows: Tally, segments: Segments) -> Tally:
        if isinstance(of_all_rows, Confusion):
            return segments.confusion(self.classified)
        return super()._tally_segments(of_all_rows, segments)


def score_model(ground_truth: GroundTruth, scores: Column, options: EvaluationOptions) -> ScoreModel:
    if isinstance(options.threshold, SegmentThresholds):
        return SegmentedScoreModel(ground_truth, scores, options.threshold)
    return (LogitModel if options.logits else ScoreModel)(ground_truth, scores, options.one_threshold)


def lowest_flagged_score(threshold: float | None, scores: NumberType, logits: bool) -> float:
    """Return the lowest score or logit of this type that counts as predicted positive, or else infinity."""
    threshold = DEFAULT_THRESHOLD if threshold is None else threshold
    if logits:
        return lowest_flagged_logit(threshold, scores)
    lowest = lowest_flagged(threshold, scores)
    return math.inf if lowest is None else float(lowest.item())


@lru_cache(256)
def _of_logits(term: Term) -> Term:
    """Return the same term where p is a logit, since a user's formula takes the probability."""
    return Term(term.name, lambda y, p: substituted(term.expressions[0], {"y": y, "p": sigmoid(p)}))


def terms_of_scores(
    scores: NumberType, metrics: list[NamedMetric], options: EvaluationOptions
) -> tuple[Term, ...]:
    """Return the terms of these metrics, apart from those of a ranking, for a truth of 1 and 0."""
    by_metric = logit_terms() if options.logits else probability_terms(scores)
    terms = [term for named in metrics if named.metric.tally is Calibration for term in by_metric[named.name]]
    formulas = (term for named in metrics if named.metric.tally is Errors for term in named.metric.needs())
    terms += map(_of_logits, formulas) if options.logits else formulas
    if any(named.metric.tally is Confusion for named in metrics):
        terms += count_terms(lowest_flagged_score(options.one_threshold, scores, options.logits))
    return with_weight(terms)
