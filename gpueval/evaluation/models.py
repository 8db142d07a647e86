"""Measures one model: makes each tally once, if it is needed."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpueval import passes
from gpueval.backends.keys import key_of
from gpueval.backends.protocol import ClassLosses
from gpueval.columns.column import Column, Rows
from gpueval.columns.number_types import lowest_flagged
from gpueval.compute.bad_rows import require_finite_total
from gpueval.compute.calibration import first_non_probability, sum_tolerance, tally_calibration
from gpueval.compute.confusion import require_same_kind, tally_labels, tally_threshold
from gpueval.compute.errors import error_sums, tally_errors
from gpueval.compute.labels import encode, find_labels
from gpueval.compute.segments import Classified, Segments
from gpueval.compute.sweep import sweep_one_class, tally_sweep
from gpueval.evaluation.ground_truth import GroundTruth
from gpueval.evaluation.option_notes import DEFAULT_THRESHOLD, Predictions
from gpueval.exceptions import InputError
from gpueval.formulas.elementwise import Measurement, ratio, undefined_where
from gpueval.formulas.registry import NamedMetric
from gpueval.formulas.sums import Sums, Term, with_weight
from gpueval.lazy import cached_property
from gpueval.progress import tracked
from gpueval.tallies.calibration import DEFAULT_BINS, Calibration, clip_of, probability_terms
from gpueval.tallies.confusion import Confusion, noting_classes
from gpueval.tallies.errors import Errors
from gpueval.tallies.labels import label_array, positive_label, show_labels
from gpueval.tallies.sweep import Sweep
from gpueval.tallies.tally import Tally

# Of all rows and then, if there are segments, by segment.
Measurements = list[Measurement]
# Shown the tallies of all rows and by segment, with the metrics that were read from them.
Visit = Callable[[list[Any], list[NamedMetric]], None]


class Model:
    """A regression, and the base of the other kinds."""

    predictions: Predictions = "amounts"

    def __init__(self, ground_truth: GroundTruth, prediction: Column) -> None:
        self._ground_truth, self._scope, self._segments = (
            ground_truth,
            ground_truth.scope,
            ground_truth.segments,
        )
        self._prediction = self._given = prediction
        self.remarks: list[str] = []

    def obstacle(self, tally: type) -> str | None:
        """Why this model has no metrics of that tally, if it has none."""
        is_numbers = not (self._scope.truth.texts or self._prediction.texts or self._prediction.is_matrix)
        if tally is not Errors or is_numbers or self._ground_truth.problem.pos_label is not None:
            return None
        return "its formula needs a number for each row; give pos_label, to set that class against the rest"

    @property
    def rows(self) -> Rows:
        """The truth and the prediction, as the model's own metrics read them."""
        return self._scope.rows(self._prediction.require_numbers())

    def rows_of(self, kind: type) -> Rows:
        """From which that tally's terms are worked out. A user's formula sees numbers as they were given."""
        if kind is not Errors:
            return self.rows
        if (pos_label := self._ground_truth.problem.pos_label) is None:
            return self._scope.rows(self._given.require_numbers())
        return self._scope.rows(self._of_class(pos_label), self._flags(self._scope.truth, pos_label))

    def _of_class(self, label: Any) -> Column:
        return self._prediction

    def _flags(self, labels: Column, label: Any) -> Column:
        return encode(self._scope, labels, [label], others_first=True)

    def terms_of(self, named: NamedMetric) -> Sequence[Term]:
        if named.metric.tally is Calibration:
            return probability_terms(self._prediction.type, self._prediction.is_matrix)[named.name]
        return named.metric.needs(*named.arguments)

    def all_terms(self, metrics: list[NamedMetric]) -> tuple[Term, ...]:
        return with_weight(term for named in metrics for term in self.terms_of(named))

    @property
    def classified(self) -> Classified:
        raise TypeError("a regression predicts no classes")

    def measure(self, metrics: list[NamedMetric], visit: Visit | None = None) -> dict[str, Measurements]:
        measured: dict[str, Measurements] = {}
        for kind in tracked(list(dict.fromkeys(named.metric.tally for named in metrics))):
            measured |= self._measure(kind, [named for named in metrics if named.metric.tally is kind], visit)
        return {named.name: measured[named.name] for named in metrics}

    def _measure(
        self, kind: type, metrics: list[NamedMetric], visit: Visit | None
    ) -> dict[str, Measurements]:
        segments = self._segments
        if kind not in (Errors, Calibration):
            whole = self.tally(kind)
            return _read(
                [whole, self._tally_segments(whole, segments)] if segments else [whole], metrics, visit
            )
        rows, terms, origin = self.rows_of(kind), self.all_terms(metrics), self._scope.origin
        if kind is Errors:
            whole = tally_errors(self._scope, rows, metrics)
        else:
            whole = Calibration(self._probability_sums(rows, terms), origin)
        return _read(
            [whole, kind(segments.sums(rows, terms), origin)] if segments else [whole], metrics, visit
        )

    def _probability_sums(self, rows: Rows, terms: tuple[Term, ...]) -> Sums:
        return error_sums(self._scope, rows, terms)

    def tally(self, kind: type) -> Tally:
        """Of all rows, for a kind that is not made of terms."""
        raise TypeError("a regression has only terms")

    def _tally_segments(self, whole: Any, segments: Segments) -> Tally:
        return segments.confusion(self.classified)


def _read(tallies: list[Any], metrics: list[NamedMetric], visit: Visit | None) -> dict[str, Measurements]:
    with np.errstate(over="ignore", invalid="ignore"):  # an overflow is reported as a reason
        outcomes = {
            name: [metric.measure(tally, *arguments) for tally in tallies]
            for name, metric, arguments in metrics
        }
    if visit:
        visit(tallies, metrics)
    return outcomes


class LabelModel(Model):
    predictions: Predictions = "labels"

    def obstacle(self, tally: type) -> str | None:
        return (
            super().obstacle(tally)
            if tally in (Confusion, Errors)
            else "its predictions are labels, not scores"
        )

    def _of_class(self, label: Any) -> Column:
        return self._flags(self._prediction, positive_label(self.classified.labels, label))

    @cached_property
    def classified(self) -> Classified:
        """The truth's labels keep their numbers, so that the truth is encoded once for all models."""
        scope, labels = self._scope, self._ground_truth.labels
        if self._ground_truth.problem.labels is None:
            predicted = find_labels(scope, self._prediction, len(scope.truth)) or []
            require_same_kind(scope.truth, labels, self._prediction, predicted)
            labels = list(dict.fromkeys([*labels, *predicted]))
        return self._ground_truth.classify(encode(scope, self._prediction, labels), labels)

    def tally(self, kind: type) -> Tally:
        scope, problem = self._scope, self._ground_truth.problem
        if self._segments is None and scope.truth.texts is None:  # numbers may need no encoding at all
            tally = tally_labels(scope, self._prediction, problem.labels, problem.pos_label, dense=False)
        else:
            tally = self.classified.whole(scope)
        if problem.task == "binary" and len(tally._labels) > 2:
            raise InputError(
                f"a binary task has two classes, but {scope.truth.name} and {self._prediction.name} "
                f"have {show_labels(tally._labels)}"
            )
        return tally


class ScoreModel(Model):
    """The positive class's scores."""

    predictions: Predictions = "scores"

    def __init__(self, ground_truth: GroundTruth, scores: Column, threshold: Any) -> None:
        super().__init__(ground_truth, scores)
        self._has_threshold, self._pos_label = threshold is not None, ground_truth.classes.positive
        self._threshold = DEFAULT_THRESHOLD if threshold is None else threshold

    @property
    def rows(self) -> Rows:
        return self._scope.rows(self._prediction, self._ground_truth.is_positive)

    @cached_property
    def classified(self) -> Classified:
        lowest, rows = lowest_flagged(self._threshold, self._prediction.type), self.rows
        if lowest is None:  # above every integer of this type
            flagged = Column.of_zeros(len(rows))
        else:
            flagged = passes.cross(self._scope.backend, rows, 0, key_of(lowest, self._prediction.type))
        return Classified(
            rows.truth, flagged, [self._ground_truth.classes.negative, self._pos_label], self._pos_label
        )

    @cached_property
    def _is_probability(self) -> bool:
        return first_non_probability(self._scope, self._prediction) is None

    def obstacle(self, tally: type) -> str | None:
        if tally in (Sweep, Errors) or (tally is Confusion and self._has_threshold) or self._is_probability:
            return None
        return "the scores are not all within [0, 1]" + " and no threshold is given" * (tally is Confusion)

    def tally(self, kind: type) -> Tally:
        scope, scores = self._scope, self._prediction
        if kind is Sweep:
            return tally_sweep(scope, scores, self._pos_label, self._ground_truth.carried)
        if kind is Calibration:
            return tally_calibration(scope, scores, self._pos_label, DEFAULT_BINS)
        return tally_threshold(
            scope, scores, self._threshold, self._ground_truth.problem.labels, self._pos_label
        )

    def _tally_segments(self, whole: Any, segments: Segments) -> Tally:
        ground_truth, scores = self._ground_truth, self._prediction
        if isinstance(whole, Sweep):
            return segments.sweep(whole, ground_truth.numbered)
        lowest = lowest_flagged(self._threshold, scores.type)
        cells = segments.cells(
            ground_truth.is_positive, scores, 2, 0 if lowest is None else key_of(lowest, scores.type)
        )
        if lowest is None:  # above every integer of this type, so all are predicted negative
            tp, fp, fn = cells.margins
            negatives, positives = (tp + fn).T
            cells.margins[:] = 0
            tp[:, 0], fp[:, 0], fn[:, 1] = negatives, positives, positives
        return Confusion(
            cells, [ground_truth.classes.negative, self._pos_label], self._pos_label, self._scope.origin
        )


class FlagModel(ScoreModel):
    """Labels of two classes that came as numbers which could be scores. A positive label scores 1."""

    predictions: Predictions = "labels"

    def __init__(self, ground_truth: GroundTruth, labels: Column) -> None:
        flags = encode(ground_truth.scope, labels, [ground_truth.classes.positive], others_first=True)
        super().__init__(ground_truth, flags, None)
        self._given = labels
        self.remarks.append("its values are read as labels, and not as scores")


class MatrixModel(Model):
    """A probability per class. The predicted class is the most probable, the first among equals."""

    predictions: Predictions = "matrix"

    def __init__(self, ground_truth: GroundTruth, probabilities: Column) -> None:
        super().__init__(ground_truth, probabilities)
        if probabilities.width != len(ground_truth.labels):
            raise InputError(
                f"{probabilities.name} has {probabilities.width} columns for the {len(ground_truth.labels)} "
                f"classes {show_labels(ground_truth.labels)}; give the class of each column in labels"
            )
        if (pos_label := ground_truth.problem.pos_label) is not None:
            positive_label(ground_truth.labels, pos_label)

    @property
    def rows(self) -> Rows:
        return self._scope.rows(self._prediction, self._ground_truth.codes)

    @property
    def classified(self) -> Classified:
        return self._ground_truth.classify(self._losses.winners, self._ground_truth.labels)

    @cached_property
    def _losses(self) -> ClassLosses:
        scores = self._prediction
        losses = passes.class_losses(
            self._scope.backend, self.rows, clip_of(scores.type), sum_tolerance(scores), 1
        )
        require_finite_total(losses.sums.weight)
        if losses.unnormalised and not losses.outside:
            self.remarks.append(f"the probabilities do not sum to 1 in {losses.unnormalised:,} rows")
        return losses

    def obstacle(self, tally: type) -> str | None:
        if tally is Calibration and self._losses.outside:
            return "the scores are not all within [0, 1]"
        return super().obstacle(tally)

    def _of_class(self, label: Any) -> Column:
        return self._prediction.column_at(self._ground_truth.labels.index(label))

    def _probability_sums(self, rows: Rows, terms: tuple[Term, ...]) -> Sums:
        """The pass that finds each row's predicted class has taken these on its way."""
        return Sums({term.name: getattr(self._losses.sums, term.name) for term in terms})

    def _measure(
        self, kind: type, metrics: list[NamedMetric], visit: Visit | None
    ) -> dict[str, Measurements]:
        if kind is not Sweep:
            return super()._measure(kind, metrics, visit)
        labels, pos_label = self._ground_truth.labels, self._ground_truth.problem.pos_label
        if self._losses.outside:
            self.remarks.append(
                "its scores are not all within [0, 1], and each class is ranked by its own column; "
                "if they are logits, a softmax would change the ranking"
            )
        if pos_label is not None:
            return _read(self._sweeps(labels.index(pos_label)), metrics, visit)
        per_class = [_read(self._sweeps(code), metrics, visit) for code in tracked(range(len(labels)))]
        return {
            name: list(map(self._macro_mean, zip(*(one[name] for one in per_class)))) for name in per_class[0]
        }

    def _sweeps(self, code: int) -> list[Sweep]:
        """One class against the rest."""
        scores, segments = self._prediction.column_at(code), self._segments
        whole = sweep_one_class(
            self._scope, self._ground_truth.codes, scores, code, self._ground_truth.carried
        )
        return [whole, segments.sweep(whole, self._ground_truth.numbered)] if segments else [whole]

    def _macro_mean(self, per_class: tuple[Measurement, ...]) -> Measurement:
        """A class has no value only if the truth lacks it, or lacks every other class."""
        values = np.stack([outcome.value for outcome in per_class], axis=-1)
        lacking = np.isnan(values)
        mean = ratio(np.nansum(values, axis=-1), (~lacking).sum(axis=-1), None)
        if lacking.any():
            mean = noting_classes(
                label_array(self._ground_truth.labels), lacking, "left out", "no row has it", mean
            )
        return undefined_where(lacking.all(axis=-1), "the truth has fewer than two classes", mean)

    def tally(self, kind: type) -> Tally:
        return self.classified.whole(self._scope)
