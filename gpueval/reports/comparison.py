"""The result of `compare`: a test per pair of models and group."""

import math
from typing import Any, NamedTuple

import numpy as np

from gpueval.columns.segment_columns import Groups
from gpueval.reports import exports, tables
from gpueval.reports.tabular import Tabular
from gpueval.tallies.tally import Origin

_TYPES = (
    dict.fromkeys(["model_a", "model_b", "group", "metric"], "string")
    | dict.fromkeys(["difference", "lower", "upper", "statistic", "p_value", "p_adjusted"], "float64")
    | dict.fromkeys(["method", "note"], "string")
)


class PairedTest(NamedTuple):
    difference: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    statistic: np.ndarray
    p_value: np.ndarray
    note: np.ndarray


class Comparison(Tabular):
    """Paired tests, as `compare` returns them. A difference is model_a's value less model_b's."""

    def __init__(
        self,
        pairs: list[tuple[str, str]],
        groups: Groups | None,
        metric: str,
        method: str,
        verdicts: PairedTest,
        adjusted: np.ndarray,
        origin: Origin,
        notes: list[str],
    ) -> None:
        self._from, self._notes = origin, notes
        self._pairs, self._metric, self._method = pairs, metric, method
        self._by = {} if groups is None else groups.values
        self._fields = verdicts._asdict() | {"p_adjusted": adjusted}  # each is [pair][place]
        self._places = adjusted.shape[1]

    @property
    def _origin(self) -> Origin:
        return self._from

    def plot(self, *, ax: Any = None) -> Any:
        """Each pair's difference on all rows, with its interval. Returns the matplotlib axes."""
        from gpueval.plots.charts import plot_values

        return plot_values(
            ax, self._pairs, self._records(1), "difference", "Paired differences", self._metric
        )

    def to_records(self) -> list[dict[str, Any]]:
        """A dict per pair and group."""
        return exports.with_plain_names(self._records(self._places))

    def _records(self, places: int) -> exports.Records:
        groups = [
            None,
            *(dict(zip(self._by, one)) for one in zip(*(own[: places - 1] for own in self._by.values()))),
        ]
        fields = {name: values[:, :places].tolist() for name, values in self._fields.items()}
        return [
            dict.fromkeys(_TYPES)
            | {"model_a": a, "model_b": b, "group": group and dict(group), "metric": self._metric}
            | {name: values[pair][place] for name, values in fields.items()}
            | {"method": self._method}
            for pair, (a, b) in enumerate(self._pairs)
            for place, group in enumerate(groups)
        ]

    def _columns(self) -> exports.Columns:
        return exports.flattened(self.to_records(), list(self._by), _TYPES)

    def _grid(self, most_lines: int | None = None) -> tables.Grid:
        places = (
            self._places if most_lines is None else min(self._places, max(most_lines // len(self._pairs), 3))
        )
        lines, reasons = [], []
        for record in self._records(places):
            group, pair = record["group"], [record["model_a"], record["model_b"]]
            lines.append(
                [
                    *pair,
                    *(map(str, group.values()) if group else ["(all)"] * len(self._by)),
                    tables.shown_value(self._metric, record["difference"]),
                    tables.shown_interval(self._metric, record["lower"], record["upper"]),
                    *(_shown_p(record[field]) for field in ("p_value", "p_adjusted")),
                ]
            )
            if record["note"]:
                place = f" in {tables.group_name(group)}" * bool(self._by)
                reasons.append(f"{' against '.join(pair)}{place}: {record['note']}.")
        header = ["model_a", "model_b", *self._by, "difference", "interval", "p_value", "p_adjusted"]
        notes = [*tables.more_groups(self._places - places), *self.notes, *tables.some_reasons(reasons)]
        return tables.Grid(header, lines, 2 + len(self._by), [f"{self._origin.rows:,} rows.", *notes])


def _shown_p(value: float) -> str:
    return "undefined" if math.isnan(value) else f"{value:.4f}" if value >= 1e-3 else f"{value:.1e}"
