"""The fields of a report's records and of a comparison's. `to_records` on each says what they mean."""

from typing import NotRequired, TypeAlias, TypedDict

from gpueval.type_names import Label

# A segment, as its value in each column of `by`. None stands for all rows.
Group: TypeAlias = dict[str, Label] | None


class ReportRecord(TypedDict):
    model: str
    group: Group
    label: NotRequired[Label | None]
    metric: str
    value: float
    lower: float | None
    upper: float | None
    method: str | None
    rows: int
    best: bool
    note: str | None


class ComparisonRecord(TypedDict):
    model_a: str
    model_b: str
    group: Group
    label: NotRequired[Label | None]
    metric: str
    difference: float
    lower: float
    upper: float
    statistic: float
    p_value: float
    p_adjusted: float
    method: str
    note: str | None
