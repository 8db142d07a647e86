"""What all models of a call share."""

from typing import Any

from gpueval.columns.column import Column
from gpueval.compute.labels import encode, find_labels
from gpueval.compute.scope import Scope
from gpueval.compute.segments import Classified, Segments
from gpueval.compute.sweep import ROW_NUMBERS, Carried
from gpueval.evaluation.tasks import Problem
from gpueval.lazy import cached_property
from gpueval.tallies.labels import TwoClasses


class GroundTruth:
    """Each part is worked out once, when it is first needed."""

    def __init__(self, scope: Scope, problem: Problem, segments: Segments | None, numbered: bool) -> None:
        self.scope, self.problem, self.segments, self.numbered = scope, problem, segments, numbered
        # What rows carry through a sort: intervals need to know which row went where.
        self.carried: Carried = ROW_NUMBERS if numbered else segments.codes if segments else None

    @cached_property
    def labels(self) -> list[Any]:
        known = self.problem.labels or self.problem.seen
        return known or find_labels(self.scope, self.scope.truth, len(self.scope.truth)) or []

    @cached_property
    def codes(self) -> Column:
        """The truth as positions in `labels`."""
        return encode(self.scope, self.scope.truth, self.labels)

    @cached_property
    def classes(self) -> TwoClasses:
        return TwoClasses.among(self.labels, self.problem.pos_label)

    @cached_property
    def is_positive(self) -> Column:
        return encode(self.scope, self.scope.truth, [self.classes.positive], others_first=True)

    def classify(self, predicted: Column, labels: list[Any]) -> Classified:
        return Classified(self.codes, predicted, labels, self.problem.pos_label)
