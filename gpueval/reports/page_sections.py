"""Prepares the sections of the HTML page on the paired tests, the thresholds and the confusion matrices."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from gpueval.formulas.display import shown_value
from gpueval.plots.grids import Grid
from gpueval.reports.comparison import Comparison
from gpueval.reports.plot_data import PlotData
from gpueval.reports.records import ComparisonRecord
from gpueval.reports.tables import shown_interval
from gpueval.tallies.confusion_tables import shown_count


class PairedSection(NamedTuple):
    verdict: str  # on the two best models, or why there are no tests
    grid: Grid | None = None


def paired_section(tests: Comparison | str) -> PairedSection:
    """Put the tests on all rows in words. In each pair, the better model comes first."""
    if isinstance(tests, str):
        return PairedSection(tests)
    records, grid = tests._records(1), tests._grid()
    lines = [
        [*line[:2], _finding(record), *line[-4:-2], line[-1]] for line, record in zip(grid.lines, records)
    ]
    header = [
        "model",
        "against",
        "finding",
        f"difference in {records[0]['metric']}",
        "interval",
        "p_adjusted",
    ]
    method = [note.replace("favours model_a.", "favours the first model.") for note in tests.notes]
    notes = [
        "A lead is called real if its interval leaves out 0 and its adjusted p-value is below 0.05.",
        " ".join(method),
        *_cautions(records),
    ]
    return PairedSection(_verdict(records[0]), Grid(header, lines, 3, notes))


def _cautions(tests: list[ComparisonRecord]) -> list[str]:
    """Return each note of the tests once, with the pairs that it is about."""
    pairs_by_note: dict[str, list[str]] = {}
    for test in tests:
        if test["note"]:
            pairs_by_note.setdefault(test["note"], []).append(f"{test['model_a']} against {test['model_b']}")
    return [
        f"For {'every pair' if 1 < len(pairs) == len(tests) else ', '.join(pairs)}, {note}."
        for note, pairs in pairs_by_note.items()
    ]


def _is_real(test: ComparisonRecord) -> bool:
    return test["p_adjusted"] < 0.05 and not test["lower"] <= 0 <= test["upper"]


def _finding(test: ComparisonRecord) -> str:
    if math.isnan(test["p_adjusted"]):
        return "no test"
    return "a real lead" if _is_real(test) else "could be chance"


def _verdict(test: ComparisonRecord) -> str:
    first, second, metric = test["model_a"], test["model_b"], test["metric"]
    if test["difference"] == 0:
        return f"{first} and {second} tie for first place by {metric}."
    if math.isnan(test["p_adjusted"]):
        return f"The two best models by {metric}, {first} and {second}, cannot be tested against each other."
    lead = f"{first} leads {second} by {shown_value(metric, abs(test['difference']))} in {metric}"
    lower, upper = (
        (test["lower"], test["upper"]) if test["difference"] > 0 else (-test["upper"], -test["lower"])
    )
    interval = shown_interval(metric, lower, upper)
    finding = "more than chance would explain" if _is_real(test) else "no more than chance could explain"
    return f"{lead}, which is {finding}. The interval of that lead is {interval}."


def thresholds_grid(
    thresholds: Mapping[str, float | Mapping[str, float]], plot_data: Mapping[str, PlotData], most_lines: int
) -> Grid | None:
    """Return a line for each threshold that was used, with what it does to the rows where that is known."""
    lines, is_weighted = [], False
    for model, used in thresholds.items():
        tally = plot_data[model].confusion if model in plot_data else None
        outcome = [""] * 4
        if tally is not None:
            is_weighted = isinstance(tally.tp, float)
            outcome = [shown_count(count) for count in (tally.tp + tally.fp, tally.tp, tally.fp, tally.fn)]
        if isinstance(used, Mapping):
            lines.append([model, "all rows", "varies", *outcome])
            lines += [["", segment, str(cut), *[""] * 4] for segment, cut in used.items()]
        else:
            lines.append([model, "all rows", str(used), *outcome])
    if not lines:
        return None
    notes = [f"{len(lines) - most_lines:,} more lines are not shown."] if len(lines) > most_lines else []
    notes += ["The counts here and in the matrices are sums of weights."] if is_weighted else []
    header = ["model", "rows", "threshold", "flagged", "rightly flagged", "false alarms", "missed"]
    if any(isinstance(used, Mapping) for used in thresholds.values()):
        return Grid(header, lines[:most_lines], 2, notes)
    header, *lines = ([line[0], *line[2:]] for line in (header, *lines[:most_lines]))
    return Grid(header, lines, 1, notes)
