"""The result of `compare`: a test for each pair of models, on all rows and in each segment."""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpueval.columns.segment_columns import Groups
from gpueval.formulas.display import shown_value
from gpueval.reports import exports, tables
from gpueval.reports.records import ComparisonRecord, Group
from gpueval.reports.tabular import Tabular
from gpueval.tallies.tally import Origin
from gpueval.type_names import Label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_RECORD_TYPES = (
    dict.fromkeys(["model_a", "model_b", "group", "metric"], "string")
    | dict.fromkeys(["difference", "lower", "upper", "statistic", "p_value", "p_adjusted"], "float64")
    | dict.fromkeys(["method", "note"], "string")
)


class PairedTest(NamedTuple):
    """The results of a test, by place. A `Comparison` takes those of all pairs stacked, as [pair][place]."""

    difference: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    statistic: np.ndarray
    p_value: np.ndarray
    note: np.ndarray


class ClassTests(NamedTuple):
    """What the option `per_class` adds: the last pairs of a comparison are each tested in one class."""

    labels: list[Label]  # the class of each of those pairs
    metric: str
    method: str


class Comparison(Tabular):
    """Paired tests between models on the same rows, as `compare` returns them.

    There is one test for each pair of models on all rows, and one in each segment of `by`. A difference is
    `model_a`'s value minus `model_b`'s. A comparison prints as a table, and `to_records` gives its numbers.

    >>> truth = [1] * 10 + [0] * 10
    >>> comparison = compare(truth, {"new": truth, "old": [1] * 17 + [0] * 3})
    >>> [test] = comparison.to_records()
    >>> test["model_a"], test["model_b"], test["metric"], test["difference"], test["p_value"]
    ('new', 'old', 'accuracy', 0.35, 0.015625)
    """

    _by_class: ClassTests | None = None  # an earlier pickle has none

    def __init__(
        self,
        pairs: list[tuple[str, str]],
        groups: Groups | None,
        metric: str,
        method: str,
        tests: PairedTest,
        adjusted: np.ndarray,
        origin: Origin,
        notes: list[str],
        by_class: ClassTests | None = None,
    ) -> None:
        # Pickles hold these attributes by name.
        self._from, self._notes = origin, notes
        self._pairs, self._metric, self._method = pairs, metric, method
        self._by = {} if groups is None else groups.values
        self._fields = tests._asdict() | {"p_adjusted": adjusted}  # each is [pair][place]
        self._places = adjusted.shape[1]
        self._by_class = by_class

    @property
    def _origin(self) -> Origin:
        return self._from

    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draw each pair's difference on all rows, with its interval, and return the matplotlib axes.

        Args:
            ax: The axes to draw on. By default, a new figure is made.
        """
        from gpueval.plots.charts import plot_values

        records = [record for record in self._records(1) if record.get("label") is None]
        return plot_values(
            ax, self._pairs[: len(records)], records, "difference", "Paired differences", self._metric
        )

    def to_records(self) -> exports.Records:
        """Return a list with a dict for each pair of models and each group.

        Each pair's record for all rows comes before those of its segments. A record has these fields:

        - `model_a`, `model_b`: the names of the two models. A baseline is `model_b`.
        - `group`: None for all rows, or a dict with the segment's value in each column of `by`.
        - `label`: only with `per_class`. It is the class, or None in a test of all classes together.
        - `metric`: the name of the metric.
        - `difference`: `model_a`'s value minus `model_b`'s.
        - `lower`, `upper`: the confidence interval of the difference, not adjusted for multiple tests.
        - `statistic`: the test statistic.
        - `p_value`: the two-sided p-value.
        - `p_adjusted`: the p-value after Holm's adjustment over every pair and group.
        - `method`: the name of the test, such as "delong" or "mcnemar".
        - `note`: why a number is undefined or should be read with care, or None.

        A number that is undefined is NaN.
        """
        return exports.with_plain_names(self._records(self._places))

    def _records(self, places: int) -> list[ComparisonRecord]:
        """Return the records of the first places."""
        segments = zip(*(values[: places - 1] for values in self._by.values()))
        groups: list[Group] = [None, *(dict(zip(self._by, segment)) for segment in segments)]
        fields = {name: values[:, :places].tolist() for name, values in self._fields.items()}
        tested: list[tuple[Label | None, str, str]] = [(None, self._metric, self._method)] * len(self._pairs)
        if by_class := self._by_class:
            tested[-len(by_class.labels) :] = [
                (label, by_class.metric, by_class.method) for label in by_class.labels
            ]
        records: list[ComparisonRecord] = [
            {
                "model_a": model_a,
                "model_b": model_b,
                "group": group and dict(group),
                "label": label,
                "metric": metric,
                "difference": fields["difference"][pair][place],
                "lower": fields["lower"][pair][place],
                "upper": fields["upper"][pair][place],
                "statistic": fields["statistic"][pair][place],
                "p_value": fields["p_value"][pair][place],
                "p_adjusted": fields["p_adjusted"][pair][place],
                "method": method,
                "note": fields["note"][pair][place],
            }
            for pair, ((model_a, model_b), (label, metric, method)) in enumerate(zip(self._pairs, tested))
            for place, group in enumerate(groups)
        ]
        for record in () if by_class else records:
            del record["label"]
        return records

    def _flat_table(self) -> exports.FlatTable:
        types = exports.with_label_field(_RECORD_TYPES) if self._by_class else _RECORD_TYPES
        return exports.flattened(self.to_records(), list(self._by), types)

    def _grid(self, most_lines: int | None = None) -> tables.Grid:
        places, group_columns = self._places, list(self._by)
        if most_lines is not None:
            places = min(places, max(most_lines // len(self._pairs), tables.FEWEST_PLACES))
        lines, reasons = [], []
        for record in self._records(places):
            group, pair = record["group"], [record["model_a"], record["model_b"]]
            label = record.get("label")
            label_cells = ["(all)" if label is None else str(label)] if self._by_class else []
            lines.append(
                [
                    *pair,
                    *tables.group_cells(group, group_columns),
                    *label_cells,
                    shown_value(record["metric"], record["difference"]),
                    tables.shown_interval(record["metric"], record["lower"], record["upper"]),
                    _shown_p(record["p_value"]),
                    _shown_p(record["p_adjusted"]),
                ]
            )
            if record["note"]:
                where = f" in {tables.group_name(group)}" if group_columns else ""
                where += "" if label is None else f", class {label!r}"
                reasons.append(f"{' against '.join(pair)}{where}: {record['note']}.")
        naming = ["model_a", "model_b", *group_columns, *(["label"] if self._by_class else [])]
        header = [*naming, "difference", "interval", "p_value", "p_adjusted"]
        notes = [*tables.more_groups(self._places - places), *self.notes, *tables.some_reasons(reasons)]
        return tables.Grid(header, lines, len(naming), [f"{self._origin.rows:,} rows.", *notes])


def _shown_p(value: float) -> str:
    if math.isnan(value):
        return "undefined"
    return f"{value:.4f}" if value >= 1e-3 else f"{value:.1e}"
