"""Measures one model: decides what its predictions are, and makes each tally once, if it is needed."""

import math
from functools import cached_property
from typing import Any

from gpueval.backends.protocol import NO_ROW, ClassLosses
from gpueval.evaluation.tasks import Problem
from gpueval.exceptions import InputError
from gpueval.inputs.column import Column
from gpueval.tallies.histogram import Confusion
from gpueval.tallies.labels import TwoClasses, has_default_positive, show_labels
from gpueval.tallies.probabilities import Calibration
from gpueval.tallies.ranking import Sweep
from gpueval.tallies.registry import NamedMetric, Outcome, undefined
from gpueval.tallies.tally import Tally
from gpueval.verbs.histogram import count_codes, tally_labels, tally_threshold
from gpueval.verbs.intake import Scope, require_finite_total
from gpueval.verbs.labels import encode, find_labels
from gpueval.verbs.probabilities import DEFAULT_BINS, clip_of, first_non_probability, tally_calibration
from gpueval.verbs.ranking import sweep_one_class, tally_sweep
from gpueval.verbs.residuals import tally_errors

_DEFAULT_THRESHOLD = 0.5


class Model:
    def __init__(self, scope: Scope, problem: Problem, prediction: Column) -> None:
        self._scope, self._problem, self._prediction = scope, problem, prediction
        self._tallies: dict[type, Tally] = {}
        self.remarks: list[str] = []

    def obstacle(self, tally: type) -> str | None:
        """Why this model has no metrics of that tally, if it has none."""
        return None

    def measure(self, metrics: list[NamedMetric]) -> dict[str, Outcome]:
        return {named.name: self._measure(named) for named in metrics}

    def _measure(self, named: NamedMetric) -> Outcome:
        kind = named.metric.tally
        if kind not in self._tallies:
            self._tallies[kind] = self._tally(kind)
        return named.metric.measure(self._tallies[kind], *named.arguments)

    def _tally(self, kind: type) -> Tally:
        return tally_errors(self._scope, self._prediction)


class LabelModel(Model):
    def obstacle(self, tally: type) -> str | None:
        return None if tally is Confusion else "its predictions are labels, not scores"

    def _tally(self, kind: type) -> Tally:
        scope, problem = self._scope, self._problem
        tally = tally_labels(scope, self._prediction, problem.labels, problem.pos_label, dense=False)
        if problem.task == "binary" and len(tally._labels) > 2:
            raise InputError(
                f"a binary task has two classes, but {scope.truth.name} and {self._prediction.name} "
                f"have {show_labels(tally._labels)}"
            )
        return tally


class ScoreModel(Model):
    """The positive class's scores."""

    def __init__(self, scope: Scope, problem: Problem, scores: Column, threshold: Any) -> None:
        super().__init__(scope, problem, scores)
        self._threshold = threshold
        self._pos_label = TwoClasses.among(problem.labels or problem.seen, problem.pos_label).positive

    @cached_property
    def _is_probability(self) -> bool:
        return first_non_probability(self._scope, self._prediction) is None

    def obstacle(self, tally: type) -> str | None:
        if tally is Sweep or (tally is Confusion and self._threshold is not None) or self._is_probability:
            return None
        return "the scores are not all within [0, 1]" + " and no threshold is given" * (tally is Confusion)

    def _tally(self, kind: type) -> Tally:
        scope, scores = self._scope, self._prediction
        if kind is Sweep:
            return tally_sweep(scope, scores, self._pos_label)
        if kind is Calibration:
            return tally_calibration(scope, scores, self._pos_label, DEFAULT_BINS)
        threshold = _DEFAULT_THRESHOLD if self._threshold is None else self._threshold
        return tally_threshold(scope, scores, threshold, self._problem.labels, self._pos_label)


class ClassCodes:
    """The truth as column numbers of a matrix of scores, worked out once for all models."""

    def __init__(self, scope: Scope, given: list[Any] | None) -> None:
        self._scope, self._given = scope, given

    @cached_property
    def labels(self) -> list[Any]:
        return self._given or find_labels(self._scope, self._scope.truth, len(self._scope.truth)) or []

    @cached_property
    def codes(self) -> Column:
        return encode(self._scope, self._scope.truth, self.labels)


class MatrixModel(Model):
    """A probability per class. The predicted class is the most probable, the first among equals."""

    def __init__(self, scope: Scope, problem: Problem, probabilities: Column, classes: ClassCodes) -> None:
        super().__init__(scope, problem, probabilities)
        self._classes = classes
        if probabilities.width != len(classes.labels):
            raise InputError(
                f"{probabilities.name} has {probabilities.width} columns for the {len(classes.labels)} "
                f"classes {show_labels(classes.labels)}; give the class of each column in labels"
            )

    @cached_property
    def _losses(self) -> ClassLosses:
        rows = self._scope.rows(self._prediction, self._classes.codes)
        losses = self._scope.backend.class_losses(rows, clip_of(self._prediction), 1)
        require_finite_total(losses.sums.weight)
        if losses.unnormalised and not losses.outside:
            self.remarks.append(f"the probabilities do not sum to 1 in {losses.unnormalised:,} rows")
        return losses

    def obstacle(self, tally: type) -> str | None:
        return (
            "the scores are not all within [0, 1]" if tally is Calibration and self._losses.outside else None
        )

    def measure(self, metrics: list[NamedMetric]) -> dict[str, Outcome]:
        ranked = self._mean_over_classes([named for named in metrics if named.metric.tally is Sweep])
        return {named.name: ranked.get(named.name) or self._measure(named) for named in metrics}

    def _mean_over_classes(self, metrics: list[NamedMetric]) -> dict[str, Outcome]:
        """Each class against the rest. Only one class's sorted rows are held at a time."""
        if not metrics:
            return {}
        per_class: dict[str, list[Outcome]] = {named.name: [] for named in metrics}
        for code in range(len(self._classes.labels)):
            sweep = sweep_one_class(self._scope, self._classes.codes, self._prediction.part(code), code)
            for named in metrics:
                per_class[named.name].append(named.metric.measure(sweep, *named.arguments))
        return {name: self._macro_mean(outcomes) for name, outcomes in per_class.items()}

    def _macro_mean(self, outcomes: list[Outcome]) -> Outcome:
        lacking = [
            (label, one.reason) for label, one in zip(self._classes.labels, outcomes) if math.isnan(one.value)
        ]
        if len(lacking) == len(outcomes):
            return undefined("the truth has fewer than two classes")
        mean = math.fsum(one.value for one in outcomes if not math.isnan(one.value)) / len(outcomes)
        if not lacking:
            return Outcome(mean)
        classes = f"class{'es' * (len(lacking) > 1)} {show_labels([label for label, _ in lacking])}"
        return Outcome(mean, f"counted as 0 for {classes}, where {lacking[0][1]}")

    def _tally(self, kind: type) -> Tally:
        scope, labels = self._scope, self._classes.labels
        if kind is Calibration:
            return Calibration(self._losses.sums, None, None, scope.origin)
        cells = count_codes(
            scope, scope.rows(self._losses.winners, self._classes.codes), len(labels), dense=False
        )
        return Confusion(cells, labels, self._problem.pos_label, scope.origin)


def model_of(
    scope: Scope, problem: Problem, prediction: Column, threshold: Any, classes: ClassCodes
) -> Model:
    prediction = scope.backend.adopt(prediction)
    if prediction.is_matrix and problem.task != "multiclass":
        wanted = "the positive class's score" if problem.task == "binary" else "one value"
        raise InputError(
            f"{prediction.name} has {prediction.width} columns; a {problem.task} model is {wanted} per row"
        )
    if problem.task == "regression":
        return Model(scope, problem, prediction)
    if prediction.is_matrix:
        return MatrixModel(scope, problem, prediction.require_numbers(), classes)
    if problem.task == "multiclass" and prediction.type.kind == "f":
        _refuse_scores(scope, prediction)
    if problem.task == "multiclass" or _holds_labels(scope, problem, prediction):
        return LabelModel(scope, problem, prediction)
    return ScoreModel(scope, problem, prediction, threshold)


def _refuse_scores(scope: Scope, prediction: Column) -> None:
    """Lists the truth's labels, since the usual cause is a misspelt one in a truth of two classes."""
    row = scope.backend.survey(prediction, scope.keep, -math.inf, math.inf).fractional
    if row != NO_ROW:
        labels = find_labels(scope, scope.truth, len(scope.truth)) or []
        raise InputError(
            f"{scope.truth.name} has the {len(labels):,} classes {show_labels(labels)}, so a model must be "
            f"labels or a probability per class, but {prediction.name} has a fraction at row {row}"
        )


def _holds_labels(scope: Scope, problem: Problem, prediction: Column) -> bool:
    if prediction.texts is not None or prediction.type.kind == "b":
        return True
    if prediction.type.kind == "f":
        return False
    known = set(problem.labels or problem.seen)
    if len(known) < 2 and has_default_positive(list(known)):
        known |= {1, -1} if -1 in known else {0, 1}  # a truth of one class still implies the other
    found = find_labels(scope, prediction, 2)
    return found is not None and known >= set(found)
