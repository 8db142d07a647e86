"""`gpueval threshold`."""

import math
from collections.abc import Callable
from decimal import Decimal

from gpueval.cli import output
from gpueval.cli.failures import reported
from gpueval.cli.reading import reading
from gpueval.compute.best_threshold import BestThresholds
from gpueval.exceptions import InputError
from gpueval.formulas.count_ratios import Counts
from gpueval.formulas.registry import find_metric
from gpueval.io.request import Request, number_or_text
from gpueval.reports import exports, tables
from gpueval.tallies.confusion import Confusion
from gpueval.tallies.cutoff import Cutoff
from gpueval.tallies.tally import ROUNDING_SLACK
from gpueval.tallies.threshold_search import COST, goal_name
from gpueval.wording import Option

_RATES = ("precision", "recall", "predicted_positive_rate")


def threshold(request: Request) -> None:
    """Find each model's best threshold by trying every distinct score.

    \b
    gpueval threshold scores.csv --truth fraud --pred model --objective recall --at-least precision=0.9
    gpueval threshold loans.parquet --truth default --pred logit --objective cost \\
        --fp-cost 50 --fn-cost exposure --at-most predicted_positive_rate=0.1
    """
    written = request.tp_cost, request.fp_cost, request.fn_cost, request.tn_cost
    costs = [number_or_text(cost) for cost in written]  # each is a number or the name of a column
    with reported():
        objective = goal_name(request.objective)
        at_least = _bounds(request.at_least, "at_least", max)
        at_most = _bounds(request.at_most, "at_most", min)
        # The options are checked before a large file is read, with a stand-in for each column of costs.
        stand_ins = Counts(*([0.0] if isinstance(cost, str) else cost for cost in costs))
        BestThresholds(objective, at_least, at_most, stand_ins, None)
        with reading(request, [cost for cost in costs if isinstance(cost, str)]) as data:
            arguments = data.arguments()
            models = arguments["predictions"]
            read_costs = Counts(*(data.columns[cost] if isinstance(cost, str) else cost for cost in costs))
            search = BestThresholds(objective, at_least, at_most, read_costs, arguments["pos_label"])
            cutoffs = search.run(
                arguments["y_true"],
                list(models.values()),
                arguments["sample_weight"],
                request.missing,
                request.backend,
            )
    _show(
        _records(dict(zip(models, cutoffs)), objective),
        cutoffs[0].confusion,
        request.format,
        data.files.notes,
    )


def _bounds(
    given: list[str] | None, option: str, strictest: Callable[[float, float], float]
) -> dict[str, float]:
    """Parse bounds such as "fpr=5%". Of several bounds on one metric, the strictest counts."""
    bounds: dict[str, float] = {}
    for pair in given or []:
        name, _, number = (part.strip() for part in pair.partition("="))
        if isinstance(bound := number_or_text(number.removesuffix("%")), str):
            raise InputError(
                Option(option), f" takes a name and a number, as in precision=0.9 or fpr=5%, not {pair!r}"
            )
        if number.endswith("%"):
            bound = float(Decimal(str(bound)) / 100)  # so that 0.7% is the float that 0.007 spells
        name = goal_name(name)
        bounds[name] = strictest(bound, bounds.get(name, bound))
    return bounds


def _records(cutoffs: dict[str, Cutoff], objective: str) -> exports.Records:
    choose_best = min if objective == COST or find_metric(objective).metric.direction == "lower" else max
    best = choose_best(cutoff.value for cutoff in cutoffs.values())
    return [
        {"model": model, "objective": objective, "threshold": threshold, "value": value}
        | {cell: getattr(confusion, cell) for cell in Counts._fields}
        | {rate: getattr(Confusion, rate).measure(confusion).value for rate in _RATES}
        | {"rows": confusion.rows, "best": math.isclose(value, best, rel_tol=ROUNDING_SLACK)}
        for model, (threshold, value, confusion) in cutoffs.items()
    ]


def _show(records: exports.Records, tally: Confusion, output_format: str, file_notes: list[str]) -> None:
    notes = file_notes + ([tables.dropped_note(tally.dropped, tally.rows)] if tally.dropped else [])
    if output_format == "json":
        output.write(exports.to_json(records, notes))
    elif output_format == "csv":
        columns = {field: [record[field] for record in records] for field in records[0]}
        output.show_csv(exports.to_csv(columns), notes)
    elif output_format == "table":
        output.write(tables.as_plain(_grid(records, notes)))
    else:
        output.write(tables.as_markdown(_grid(records, notes)))


def _grid(records: exports.Records, notes: list[str]) -> tables.Grid:
    objective = records[0]["objective"]
    has_rivals = len(records) > 1
    rates = [rate for rate in _RATES if rate != objective]
    lines = []
    for record in records:
        value = tables.shown_value(None, record["value"])
        if has_rivals:
            value += f" {tables.BEST_MARK if record['best'] else ' '}"
        lines.append(
            [
                record["model"],
                repr(record["threshold"]),  # in full, so that it flags the same rows when it is typed in
                value,
                *(f"{record[cell]:,.10g}" for cell in Counts._fields),
                *(tables.shown_value(rate, record[rate]) for rate in rates),
            ]
        )
    summary = f"{records[0]['rows']:,} rows. A score at or above the threshold is flagged."
    if has_rivals:
        summary += f" {tables.BEST_MARK} marks the best model."
    headings = ["model", "threshold", objective, *Counts._fields, *rates]
    return tables.Grid(headings, lines, 1, [summary, *notes])
