"""`gpueval threshold`."""

import math
from decimal import Decimal
from typing import Annotated, Any

from typer import Option

from gpueval.cli import flags, output
from gpueval.cli.failures import reported
from gpueval.cli.reading import reading
from gpueval.compute.best_threshold import BestThresholds
from gpueval.exceptions import InputError
from gpueval.formulas.count_ratios import Counts
from gpueval.formulas.registry import find_metric
from gpueval.io.request import number_or_text
from gpueval.reports import exports, tables
from gpueval.tallies.confusion import Confusion
from gpueval.tallies.cutoff import Cutoff
from gpueval.tallies.tally import ROUNDING_SLACK
from gpueval.tallies.threshold_search import COST, goal_name

_RATES = ("precision", "recall", "predicted_positive_rate")
_BOUND_HELP = "A bound on a metric or on the cost. Repeatable."
Cost = Annotated[str, Option(metavar="N|COL", help="A number, or a column with a value per row.")]


def threshold(
    files: flags.Files,
    truth: flags.Truth,
    pred: Annotated[
        list[str], Option(metavar="COL", help="A model's scores, or a pattern of columns. Repeatable.")
    ],
    objective: Annotated[str, Option(metavar="NAME", help='A metric of two classes, or "cost".')] = "f1",
    at_least: Annotated[flags.Names, Option(metavar="NAME=N", help=_BOUND_HELP)] = None,
    at_most: Annotated[flags.Names, Option(metavar="NAME=N", help=_BOUND_HELP)] = None,
    fp_cost: Cost = "0",
    fn_cost: Cost = "0",
    tp_cost: Cost = "0",
    tn_cost: Cost = "0",
    positive: flags.Positive = None,
    weight: flags.Weight = None,
    truth_threshold: flags.TruthThreshold = None,
    missing: flags.Missing = "raise",
    delimiter: flags.Delimiter = None,
    decimal: flags.Decimal = ".",
    skip: flags.Skip = 0,
    encoding: flags.Encoding = None,
    quote: flags.Quote = None,
    na: flags.Na = None,
    backend: flags.BackendName = None,
    memory_limit: flags.MemoryLimit = None,
    scheduler: flags.Scheduler = None,
    format: flags.Format = "table",
) -> None:
    """Find each model's best threshold by trying every distinct score.

    \b
    gpueval threshold scores.csv --truth fraud --pred model --objective recall --at-least precision=0.9
    gpueval threshold loans.parquet --truth default --pred logit --objective cost \\
        --fp-cost 50 --fn-cost exposure --at-most predicted_positive_rate=0.1
    """
    request = flags.request_of(locals())
    costs = [number_or_text(cost) for cost in (tp_cost, fp_cost, fn_cost, tn_cost)]
    with reported():
        objective = goal_name(objective)
        bounds = _bounds(at_least, "--at-least", max), _bounds(at_most, "--at-most", min)
        # A mistake in the options should not wait for a large file.
        BestThresholds(
            objective, *bounds, Counts(*([0.0] if isinstance(cost, str) else cost for cost in costs)), None
        )
        with reading(request, [cost for cost in costs if isinstance(cost, str)]) as data:
            given, per_row = data.arguments(), Counts(*(data.columns.get(cost, cost) for cost in costs))
            search, models = (
                BestThresholds(objective, *bounds, per_row, given["pos_label"]),
                given["predictions"],
            )
            cutoffs = search.run(
                given["y_true"], list(models.values()), given["sample_weight"], missing, backend
            )
    _show(_records(dict(zip(models, cutoffs)), objective), cutoffs[0].confusion, format)


def _bounds(given: flags.Names, flag: str, strictest: Any) -> dict[str, float]:
    bounds: dict[str, float] = {}
    for pair in given or []:
        name, _, number = (part.strip() for part in pair.partition("="))
        if isinstance(bound := number_or_text(number.removesuffix("%")), str):
            raise InputError(f"{flag} takes a name and a number, as in precision=0.9 or fpr=5%, not {pair!r}")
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


def _show(records: exports.Records, tally: Confusion, output_format: str) -> None:
    notes = [tables.dropped_note(tally.dropped, tally.rows)] if tally.dropped else []
    if output_format == "json":
        output.write(exports.to_json(records, notes))
    elif output_format == "csv":
        output.show_csv(
            exports.to_csv({field: [record[field] for record in records] for field in records[0]}), notes
        )
    else:
        output.write(
            (tables.as_plain if output_format == "table" else tables.as_markdown)(_grid(records, notes))
        )


def _grid(records: exports.Records, notes: list[str]) -> tables.Grid:
    objective, compared = records[0]["objective"], len(records) > 1
    rates = [rate for rate in _RATES if rate != objective]
    lines = [
        [
            record["model"],
            repr(record["threshold"]),  # in full, so that it flags the same rows when it is typed in
            tables.shown_value(None, record["value"])
            + f" {tables.BEST_MARK if record['best'] else ' '}" * compared,
            *(f"{record[cell]:,.10g}" for cell in Counts._fields),
            *(tables.shown_value(rate, record[rate]) for rate in rates),
        ]
        for record in records
    ]
    summary = f"{records[0]['rows']:,} rows. A score at or above the threshold is flagged."
    summary += f" {tables.BEST_MARK} marks the best model." * compared
    return tables.Grid(
        ["model", "threshold", objective, *Counts._fields, *rates], lines, 1, [summary, *notes]
    )
