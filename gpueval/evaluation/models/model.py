"""`Model`, which measures predicted amounts and is the base of the other kinds of model."""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from gpueval import passes
from gpueval.backends.draws import Draws
from gpueval.columns.column import Column, Rows
from gpueval.compute.errors import error_sums, tally_errors
from gpueval.compute.labels import encode
from gpueval.compute.resampling import Resample, resampling_confusion, resampling_sums, scaled_to_segments
from gpueval.compute.segments import Classified, Segments
from gpueval.evaluation.cost_options import CostsByRow
from gpueval.evaluation.ground_truth import GroundTruth
from gpueval.formulas.count_ratios import Counts
from gpueval.formulas.elementwise import Measurement
from gpueval.formulas.registry import NamedMetric
from gpueval.formulas.sums import WEIGHT, Sums, Term, with_weight
from gpueval.lazy import cached_property
from gpueval.progress import tracked
from gpueval.tallies.calibration import Calibration
from gpueval.tallies.calibration_terms import probability_terms
from gpueval.tallies.class_ranks import ClassRanks
from gpueval.tallies.confusion import Confusion
from gpueval.tallies.costs import CHARGE, COST_BY_ROW
from gpueval.tallies.errors import Errors
from gpueval.tallies.labels import plain_label
from gpueval.tallies.tally import Tally
from gpueval.type_names import Label
from gpueval.wording import Message, Option

PredictionKind = Literal["amounts", "labels", "scores", "matrix", "multilabel"]
# One metric's measurement on all rows and then, if there are segments, its measurement by segment.
Measurements = list[Measurement]
# Is called with the tally of all rows, any tally by segment, and the metrics that were read from them.
# Intervals and accumulators use it to take more from the tallies before they are freed.
TallyCallback = Callable[[Sequence[Tally], list[NamedMetric]], None]

NO_PROBABILITIES = "the scores are not all within [0, 1]"
_NEEDS_NUMBERS = Message(
    "its formula needs a number for each row; give ",
    Option("pos_label"),
    ", to set that class against the rest",
)


class Model:
    """One model's predictions on a back end. `measure` makes each tally once, and only if it is needed.

    This class measures a regression. Its subclasses measure labels, scores and matrices of probabilities.
    """

    kind: PredictionKind = "amounts"
    row_costs: CostsByRow | None = None  # the costs of the call, if any differs by row

    def __init__(self, ground_truth: GroundTruth, prediction: Column) -> None:
        self._ground_truth = ground_truth
        self._scope = ground_truth.scope
        self._segments = ground_truth.segments
        self._prediction = prediction
        self.remarks: list[str] = []  # clauses about this model, which become a report's notes

    def why_unavailable(self, tally_type: type) -> str | None:
        """Return why this model cannot have the metrics of that tally, or None if it can."""
        are_numbers = not (self._scope.truth.texts or self._prediction.texts or self._prediction.is_matrix)
        if tally_type is not Errors or are_numbers or self._ground_truth.pos_label is not None:
            return None
        return _NEEDS_NUMBERS

    def measure(
        self, metrics: list[NamedMetric], on_tallies: TallyCallback | None = None
    ) -> dict[str, Measurements]:
        """Return the measurements of each metric, by its name and in the order given."""
        measured: dict[str, Measurements] = {}
        for together in tracked(self._sharing_a_tally([named for named in metrics if named != COST_BY_ROW])):
            measured |= self._measure_tally(together[0].metric.tally, together, on_tallies)
        if COST_BY_ROW in metrics:
            measured |= read_metrics(self._tallies_of_charges(), [COST_BY_ROW], on_tallies)
        return {named.name: measured[named.name] for named in metrics}

    @property
    def rows(self) -> Rows:
        """The truth and the prediction, as the built-in metrics of this kind of model read them."""
        return self._scope.rows(self._prediction.require_numbers())

    @property
    def classified(self) -> Classified:
        """The true and the predicted class of each row."""
        raise TypeError("a regression predicts no classes")

    @property
    def class_labels(self) -> Sequence[Label]:
        """The classes that get values of their own with `per_class`."""
        return [label for label in self.classified.labels if label is not None]

    def of_class(self, label: Label) -> "Model":
        """Return a model whose metrics of the positive class are those of this class against the rest."""
        return _Classifier(self._ground_truth, self.classified._replace(pos_label=label))

    def rows_for(self, named: NamedMetric) -> Rows:
        """Return the rows from which that metric's terms are computed.

        A user's formula sees the numbers as they were given. With `pos_label`, it sees that class against
        the rest.
        """
        if named.metric.tally is not Errors:
            return self.rows
        pos_label = self._ground_truth.pos_label
        if pos_label is None:
            return self._scope.rows(self._prediction_for_formulas().require_numbers())
        return self.against_the_rest(plain_label(pos_label))

    def against_the_rest(self, label: Label) -> Rows:
        """Return the rows with a truth of 1 for this class and 0 for the others, and with its score."""
        return self._scope.rows(self._prediction_of(label), self._is_class(self._scope.truth, label))

    def terms_of(self, named: NamedMetric) -> Sequence[Term]:
        """Return the terms whose sums one metric reads."""
        if named.metric.tally is Calibration:
            return self._calibration_terms()[named.name]
        return named.metric.needs(*named.arguments)

    def all_terms(self, metrics: list[NamedMetric]) -> tuple[Term, ...]:
        return with_weight(term for named in metrics for term in self.terms_of(named))

    def resampling_of(self, segments: Segments, tally: Tally, metrics: list[NamedMetric]) -> Resample:
        """Prepare to resample a tally that `measure` made for these metrics, unless it is a `Sweep`."""
        if metrics == [COST_BY_ROW]:
            assert isinstance(tally, Errors)
            return _scaled_to(tally, resampling_sums(segments, self._charges, self.all_terms(metrics), tally))
        if isinstance(tally, Confusion):
            counts = tally._per_class
            weights = (counts.tp + counts.fn).sum(axis=-1) if any(named.is_own for named in metrics) else None
            return resampling_confusion(segments, self.classified, weights)
        assert isinstance(tally, Errors | Calibration | ClassRanks)
        return resampling_sums(segments, self.rows_for(metrics[0]), self.all_terms(metrics), tally)

    def _measure_tally(
        self, tally_type: type, metrics: list[NamedMetric], on_tallies: TallyCallback | None
    ) -> dict[str, Measurements]:
        """Measure metrics that all read the same type of tally."""
        if tally_type in (Errors, Calibration, ClassRanks):
            return read_metrics(self._tallies_of_terms(tally_type, metrics), metrics, on_tallies)
        tallies = [self._tally_all_rows(tally_type)]
        if self._segments:
            tallies.append(self._tally_segments(tallies[0], self._segments))
        return read_metrics(tallies, metrics, on_tallies)

    def _tallies_of_terms(self, tally_type: type, metrics: list[NamedMetric]) -> list[Tally]:
        """Return a tally that is made of the sums of terms for all rows, and then any by segment."""
        terms, origin = self.all_terms(metrics), self._scope.origin
        tallies: list[Tally]
        if tally_type is Errors:
            tallies = [tally_errors(self._scope, self.rows_for(metrics[0]), metrics)]
        else:
            tallies = [tally_type(self._sums_of_all_rows(terms), origin)]
        if self._segments:
            tallies.append(tally_type(self._segments.sums(self.rows_for(metrics[0]), terms), origin))
        return tallies

    @cached_property
    def _charges(self) -> Rows:
        """The rows with what each one costs in place of its prediction."""
        assert self.row_costs is not None
        scope, classified = self._scope, self.classified
        code = classified.positive_code
        to_device = scope.backend.to_device
        costs = Counts(*(to_device(cost) if isinstance(cost, Column) else cost for cost in self.row_costs))
        charges = passes.charge(
            scope.backend, scope.rows(classified.predicted, classified.truth), costs, code
        )
        return scope.rows(charges, classified.truth)

    def _tallies_of_charges(self) -> list[Tally]:
        self._tally_all_rows(Confusion)  # this checks the rows, which `classified` does not
        terms = self.all_terms([COST_BY_ROW])
        sums = [error_sums(self._scope, self._charges, terms)]
        if self._segments:
            sums.append(self._segments.sums(self._charges, terms))
        return [Errors(totals, self._scope.origin) for totals in sums]

    def _is_class(self, labels: Column, label: Label) -> Column:
        """Return 1 for each row that has this label, and 0 for the others."""
        return encode(self._scope, labels, [label], others_first=True)

    # Subclasses override the methods below.

    def _sharing_a_tally(self, metrics: list[NamedMetric]) -> list[list[NamedMetric]]:
        tally_types = dict.fromkeys(named.metric.tally for named in metrics)
        return [
            [named for named in metrics if named.metric.tally is tally_type] for tally_type in tally_types
        ]

    def _prediction_for_formulas(self) -> Column:
        """Return what a user's `row_metric` sees as p, if no `pos_label` is given."""
        return self._prediction

    def _prediction_of(self, label: Label) -> Column:
        """Return a number per row that says how strongly the model predicts this class."""
        return self._prediction

    def _calibration_terms(self) -> dict[str, list[Term]]:
        return probability_terms(self._prediction.type)

    def _sums_of_all_rows(self, terms: tuple[Term, ...]) -> Sums:
        return error_sums(self._scope, self.rows, terms)

    def _tally_all_rows(self, tally_type: type) -> Tally:
        """Return a `Confusion` or a `Sweep`, which are the tallies that are not sums of terms."""
        raise TypeError("a regression has only terms")

    def _tally_segments(self, of_all_rows: Tally, segments: Segments) -> Tally:
        """Return a tally of the same type as `of_all_rows`, with a value per segment."""
        return segments.confusion(self.classified)


class _Classifier(Model):
    """A model that is known only by the classes that it predicts."""

    kind: PredictionKind = "labels"

    def __init__(self, ground_truth: GroundTruth, classified: Classified) -> None:
        super().__init__(ground_truth, classified.predicted)
        self._classified = classified

    @property
    def classified(self) -> Classified:
        return self._classified

    def _tally_all_rows(self, tally_type: type) -> Tally:
        return self._classified.whole(self._scope)


def _scaled_to(tally: Errors, resample: Resample) -> Resample:
    """Return resamples whose total cost is scaled to the weight of their segment."""

    def scaled(draws: Draws) -> Tally:
        drawn = resample(draws)
        assert isinstance(drawn, Errors)
        sums, weights = drawn._sums, np.ravel(tally._sums.weight)
        sums[WEIGHT.name] = np.ravel(sums.weight)
        sums[CHARGE.name] = scaled_to_segments(np.ravel(sums[CHARGE.name]), sums.weight, weights, draws)
        return drawn

    return scaled


def read_metrics(
    tallies: Sequence[Tally], metrics: list[NamedMetric], on_tallies: TallyCallback | None
) -> dict[str, Measurements]:
    with np.errstate(over="ignore", invalid="ignore"):  # an overflow is reported as a reason
        measured = {
            name: [metric.measure(tally, *arguments) for tally in tallies]
            for name, metric, arguments in metrics
        }
    if on_tallies:
        on_tallies(tallies, metrics)
    return measured


def lacks_metric(model_name: str, named: NamedMetric, reason: str) -> Message:
    """Return the message that refuses a metric. `reason` comes from `Model.why_unavailable`."""
    hint = (
        Message("; if they are logits, set ", Option("logits")) if reason.startswith(NO_PROBABILITIES) else ""
    )
    return Message(f"model {model_name!r} has no {named.name}: ", reason, hint)
