"""`MatrixModel`, which measures a probability for each class."""

import numpy as np

from gpueval import passes
from gpueval.backends.protocol import ClassLosses
from gpueval.columns.column import Column, Rows
from gpueval.compute.bad_rows import require_finite_total
from gpueval.compute.calibration import sum_tolerance
from gpueval.compute.segments import Classified
from gpueval.compute.sweep import sweep_one_class
from gpueval.evaluation.ground_truth import GroundTruth
from gpueval.evaluation.models.model import Measurements, Model, PredictionKind, TallyCallback, read_metrics
from gpueval.exceptions import InputError
from gpueval.formulas.elementwise import Measurement, ratio, undefined_where
from gpueval.formulas.registry import NamedMetric
from gpueval.formulas.sums import Sums, Term
from gpueval.lazy import cached_property
from gpueval.progress import tracked
from gpueval.tallies.calibration import Calibration, clip_of
from gpueval.tallies.confusion import Confusion, noting_classes
from gpueval.tallies.labels import label_array, plain_label, positive_label, show_labels
from gpueval.tallies.sweep import Sweep
from gpueval.type_names import Label
from gpueval.wording import Option

_TOO_FEW_CLASSES = "the truth has fewer than two classes"


class MatrixModel(Model):
    """A row of class probabilities per row. It predicts the most probable class, and the first among equals.

    A ranking metric sets each class against the rest. Its value is the mean over the classes or, with
    `pos_label`, that of the one class.
    """

    kind: PredictionKind = "matrix"

    def __init__(self, ground_truth: GroundTruth, probabilities: Column) -> None:
        super().__init__(ground_truth, probabilities)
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
        if tally_type is Calibration and self._losses.outside:
            return "the scores are not all within [0, 1]"
        return super().why_unavailable(tally_type)

    @property
    def rows(self) -> Rows:
        return self._scope.rows(self._prediction, self._ground_truth.codes)

    @property
    def classified(self) -> Classified:
        return self._ground_truth.paired_with(self._losses.winners, self._ground_truth.labels)

    @cached_property
    def _losses(self) -> ClassLosses:
        """The result of the one pass that finds each row's predicted class and sums the losses."""
        scores = self._prediction
        losses = passes.class_losses(
            self._scope.backend, self.rows, clip_of(scores.type), sum_tolerance(scores), 1
        )
        require_finite_total(losses.sums.weight)
        if losses.unnormalised and not losses.outside:
            self.remarks.append(f"the probabilities do not sum to 1 in {losses.unnormalised:,} rows")
        return losses

    def _prediction_of(self, label: Label) -> Column:
        return self._prediction.column_at(self._ground_truth.labels.index(label))

    def _probability_sums(self, rows: Rows, terms: tuple[Term, ...]) -> Sums:
        return Sums({term.name: getattr(self._losses.sums, term.name) for term in terms})

    def _tally_all_rows(self, tally_type: type) -> Confusion:
        return self.classified.whole(self._scope)

    def _measure_tally(
        self, tally_type: type, metrics: list[NamedMetric], on_tallies: TallyCallback | None
    ) -> dict[str, Measurements]:
        if tally_type is not Sweep:
            return super()._measure_tally(tally_type, metrics, on_tallies)
        labels, pos_label = self._ground_truth.labels, self._ground_truth.pos_label
        if self._losses.outside:
            self.remarks.append(
                "its scores are not all within [0, 1], and each class is ranked by its own column; "
                "if they are logits, a softmax would change the ranking"
            )
        if pos_label is not None:
            return read_metrics(self._sweeps(labels.index(plain_label(pos_label))), metrics, on_tallies)
        per_class = [
            read_metrics(self._sweeps(code), metrics, on_tallies) for code in tracked(range(len(labels)))
        ]
        return {
            name: list(map(self._macro_mean, zip(*(of_class[name] for of_class in per_class))))
            for name in per_class[0]
        }

    def _sweeps(self, code: int) -> list[Sweep]:
        """Return the sweep of one class against the rest on all rows, and then any by segment."""
        ground_truth, scores = self._ground_truth, self._prediction.column_at(code)
        sweeps = [sweep_one_class(self._scope, ground_truth.codes, scores, code, ground_truth.carried)]
        if self._segments:
            sweeps.append(self._segments.sweep(sweeps[0], ground_truth.numbered))
        return sweeps

    def _macro_mean(self, per_class: tuple[Measurement, ...]) -> Measurement:
        """Return the mean over the classes that have a value.

        A class has no value only if the truth lacks it, or lacks every other class.
        """
        values = np.stack([measurement.value for measurement in per_class], axis=-1)
        lacking = np.isnan(values)
        mean = ratio(np.nansum(values, axis=-1), (~lacking).sum(axis=-1), _TOO_FEW_CLASSES)
        if lacking.any():
            labels = label_array(self._ground_truth.labels)
            mean = noting_classes(labels, lacking, "left out", "no row has it", mean)
        return undefined_where(lacking.all(axis=-1), _TOO_FEW_CLASSES, mean)
