"""`LabelModel`, which measures predicted labels."""

from gpueval.columns.column import Column, PartlyAnswered
from gpueval.compute.confusion import require_same_kind, tally_labels
from gpueval.compute.labels import encode, find_labels
from gpueval.compute.segments import Classified
from gpueval.evaluation.models.model import Model, PredictionKind
from gpueval.exceptions import InputError
from gpueval.lazy import cached_property
from gpueval.tallies.confusion import Confusion
from gpueval.tallies.errors import Errors
from gpueval.tallies.labels import positive_label, show_labels
from gpueval.type_names import Label
from gpueval.wording import Option


class LabelModel(Model):
    """A predicted class per row, in a binary or a multiclass task."""

    kind: PredictionKind = "labels"

    def why_unavailable(self, tally_type: type) -> str | None:
        if tally_type in (Confusion, Errors):
            return super().why_unavailable(tally_type)
        return "its predictions are labels, not scores"

    @cached_property
    def classified(self) -> Classified:
        """Classes that are only predicted come last, so that the truth is encoded once for all models."""
        scope, labels = self._scope, self._ground_truth.labels
        if self._ground_truth.given_labels is None:
            predicted = find_labels(scope, self._prediction, len(scope.truth)) or []
            require_same_kind(scope.truth, labels, self._prediction, predicted)
            labels = list(dict.fromkeys([*labels, *predicted]))
        classified = self._ground_truth.paired_with(encode(scope, self._prediction, labels), labels)
        return classified._replace(no_answer=self._no_answer)

    @property
    def _no_answer(self) -> Label | None:
        return self._prediction.no_answer if isinstance(self._prediction, PartlyAnswered) else None

    def _prediction_of(self, label: Label) -> Column:
        return self._is_class(self._prediction, positive_label(self.classified.labels, label))

    def _tally_all_rows(self, tally_type: type) -> Confusion:
        scope, ground_truth = self._scope, self._ground_truth
        # Numbers may need no encoding at all.
        if self._segments is None and scope.truth.texts is None and self._no_answer is None:
            labels, pos_label = ground_truth.given_labels, ground_truth.pos_label
            confusion = tally_labels(scope, self._prediction, labels, pos_label, dense=False)
        else:
            confusion = self.classified.whole(scope)
        if ground_truth.task == "binary" and len(confusion._labels) > 2:
            raise InputError(
                f"a binary task has two classes, but {scope.truth.name} and {self._prediction.name} "
                f"have {show_labels(confusion._labels)}; ",
                Option("task", "multiclass"),
                " takes any other label as a mistake",
            )
        return confusion
