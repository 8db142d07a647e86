"""Thresholds that differ by model or by segment, as the option `threshold` may give them."""

import math
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any, NamedTuple, TypeAlias, cast

from gpueval.columns.segment_columns import Groups
from gpueval.exceptions import InputError
from gpueval.reports.cutoffs import Cutoffs
from gpueval.reports.tables import group_name
from gpueval.reports.tabular import Tabular
from gpueval.tallies.cutoff import Cutoff
from gpueval.tallies.labels import plain_label, show_labels
from gpueval.type_names import Label
from gpueval.wording import Option

# What a user may give as `threshold`.
ThresholdLike: TypeAlias = float | Cutoff | Mapping[str, float | Cutoff | None] | Cutoffs | None


class SegmentThresholds(NamedTuple):
    """One model's threshold in each segment of some columns. It is NaN where none could be chosen."""

    model: str
    columns: tuple[str, ...]
    by_segment: dict[tuple[Label, ...], float]

    def by_name(self) -> dict[str, float]:
        return {
            group_name(dict(zip(self.columns, key))): cut
            for key, cut in self.by_segment.items()
            if cut == cut
        }

    def for_groups(self, groups: Groups | None) -> list[float]:
        """Return the threshold of each of a call's segments, whose columns must include these."""
        given = [] if groups is None else list(groups.values)
        if groups is None or not set(self.columns) <= set(given):
            raise InputError(
                f"the cut-offs were chosen by {show_labels(self.columns)}, so ",
                Option("by"),
                " must have the same columns",
                f", but it has {show_labels(given)}" if given else "",
                option="by",
            )
        keys = list(zip(*(groups.values[column] for column in self.columns)))
        # A CSV file has only text, and a column of codes may be text in one file and numbers in another.
        by_text = {tuple(map(str, key)): cut for key, cut in self.by_segment.items()}
        thresholds = [self.by_segment.get(key, by_text.get(tuple(map(str, key)), math.nan)) for key in keys]
        if lacking := list(dict.fromkeys(key for key, cut in zip(keys, thresholds) if cut != cut)):
            named = "; ".join(group_name(dict(zip(self.columns, key))) for key in lacking[:3])
            more = f", nor for {len(lacking) - 3:,} more segments" if len(lacking) > 3 else ""
            raise InputError(f"model {self.model!r} has no cut-off for {named}{more}", option="threshold")
        return thresholds


class ModelThresholds(dict[str, float | SegmentThresholds | None]):
    """Each model's threshold, by its name. None stands for the default."""

    @classmethod
    def of_records(cls, records: Iterable[Mapping[str, Any]]) -> "ModelThresholds":
        """Read the records of a search. A model's thresholds by segment replace its one for all rows."""
        overall: dict[str, float] = {}
        segmented: dict[str, SegmentThresholds] = {}
        for record in records:
            model, group = str(record["model"]), record.get("group")
            if group is None:
                if model in overall:
                    raise InputError(f"model {model!r} has two cut-offs", option="threshold")
                overall[model] = record["threshold"]
                continue
            if model not in segmented:
                segmented[model] = SegmentThresholds(model, tuple(group), {})
            _, columns, by_segment = segmented[model]
            if (key := tuple(group[column] for column in columns)) in by_segment:
                raise InputError(
                    f"model {model!r} has two cut-offs for {group_name(group)}", option="threshold"
                )
            by_segment[key] = record["threshold"]
        return cls({model: cut for model, cut in overall.items() if cut == cut} | segmented)

    def of(self, model: str) -> float | SegmentThresholds | None:
        if model not in self:
            known = f"; there is one for {show_labels(list(self))}" if self else ""
            raise InputError(f"model {model!r} has no cut-off{known}", option="threshold")
        return self[model]


def checked_threshold(threshold: ThresholdLike, logits: bool) -> float | ModelThresholds | None:
    """Return one threshold for all models as it is. It is checked once the type of the scores is known."""
    if logits and _comes_from_a_search(threshold):
        raise InputError(
            "a cut-off is a score as it was searched, but with ",
            Option("logits"),
            " a threshold is a probability. If the cut-off is one, as an Accumulator's of logits is, "
            "pass its threshold as a number; if it is a logit, leave that option out",
        )
    if isinstance(threshold, Cutoff):
        return threshold.threshold
    if isinstance(threshold, Cutoffs):
        return ModelThresholds.of_records(threshold.to_records())
    if isinstance(threshold, Tabular):
        raise InputError(
            f"threshold takes the result of best_thresholds, not a {type(threshold).__name__}",
            option="threshold",
        )
    if isinstance(threshold, ModelThresholds):
        return threshold
    if isinstance(threshold, Mapping):
        return ModelThresholds({str(model): _of_model(model, cut) for model, cut in threshold.items()})
    return cast(float | None, threshold)


def _comes_from_a_search(threshold: ThresholdLike) -> bool:
    cuts = threshold.values() if isinstance(threshold, Mapping) else ()
    return any(isinstance(cut, Cutoff | Cutoffs | ModelThresholds) for cut in (threshold, *cuts))


def _of_model(model: str, cut: Any) -> float | None:
    number = cut.threshold if isinstance(cut, Cutoff) else plain_label(cut)
    if number is not None and (not isinstance(number, Real) or number != number):
        raise InputError(
            f"the threshold of model {model!r} must be a number, not {cut!r}", option="threshold"
        )
    return cast(float | None, number)
