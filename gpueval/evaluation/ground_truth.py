"""The truth, the task, the segments and the clusters, which all the models of a call share."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace

from gpueval.backends.protocol import ROW_NUMBERS, Carried
from gpueval.columns.column import Column
from gpueval.columns.segment_columns import Groups
from gpueval.compute.clusters import Clusters
from gpueval.compute.labels import encode, find_labels
from gpueval.compute.scope import Scope
from gpueval.compute.segments import Classified, Segments
from gpueval.evaluation.tasks import ResolvedTask
from gpueval.lazy import cached_property
from gpueval.tallies.labels import TwoClasses
from gpueval.type_names import Label


class GroundTruth:
    """The truth on a back end. Each encoding of it is computed once, when a model first needs it."""

    def __init__(
        self,
        scope: Scope,
        resolved: ResolvedTask,
        segments: Segments | None,
        numbered: bool,
        clusters: Clusters | None = None,
    ) -> None:
        """`numbered` makes each row carry its number through a sort, which intervals and tests need."""
        self.scope = scope
        self.segments = segments
        self.numbered = numbered
        self.clusters = clusters
        self.task = resolved.task
        self.given_labels = resolved.given_labels
        self.pos_label = resolved.pos_label
        # The classes that are known without another pass over the rows. There may be none.
        self.known_labels = resolved.given_labels or resolved.binary_labels
        self._resolved = resolved

    def without_segments(self) -> "GroundTruth":
        return GroundTruth(self.scope, self._resolved, None, numbered=False)

    def with_positive(self, label: Label) -> "GroundTruth":
        """Return the truth of a multiclass task with this class as its `pos_label`."""
        other = copy(self)
        other.pos_label = label
        return other

    def of_label(self, index: int) -> "GroundTruth":
        """Return one column of a multilabel truth, as the truth of a binary task."""
        scope = replace(self.scope, truth=self.scope.truth.column_at(index))
        return GroundTruth(scope, ResolvedTask("binary", [0, 1], [0, 1], None), self.segments, self.numbered)

    @property
    def groups(self) -> Groups | None:
        return self.segments.groups if self.segments else None

    @property
    def carried(self) -> Carried:
        """What each row carries through a sort: its number, or else its segment, or nothing."""
        if self.numbered:
            return ROW_NUMBERS
        return self.segments.codes if self.segments else None

    @cached_property
    def labels(self) -> Sequence[Label]:
        """The classes that the user gave, or else those that occur in the truth."""
        return self.known_labels or find_labels(self.scope, self.scope.truth, len(self.scope.truth)) or []

    @cached_property
    def codes(self) -> Column:
        """The truth as positions in `labels`."""
        return encode(self.scope, self.scope.truth, self.labels)

    @cached_property
    def classes(self) -> TwoClasses:
        """The positive and the negative class of a binary task."""
        return TwoClasses.among(self.labels, self.pos_label)

    @cached_property
    def is_positive(self) -> Column:
        """The truth as 1 for the positive class and 0 for the other."""
        return encode(self.scope, self.scope.truth, [self.classes.positive], others_first=True)

    def paired_with(self, predicted: Column, labels: Sequence[Label]) -> Classified:
        """Return the true classes beside predicted ones. `labels` must begin with the truth's labels."""
        return Classified(self.codes, predicted, labels, self.pos_label)
