"""`gpueval threshold`."""

from collections.abc import Callable
from decimal import Decimal

from gpueval.cli import output
from gpueval.cli.failures import reported
from gpueval.cli.reading import reading
from gpueval.columns.column import Column
from gpueval.compute.best_threshold import BestThresholds
from gpueval.evaluation.best_thresholds import best_thresholds
from gpueval.exceptions import InputError
from gpueval.formulas.count_ratios import Counts
from gpueval.io.request import Request, number_or_text
from gpueval.tallies.labels import positive_label
from gpueval.tallies.threshold_search import COST_NAMES, goal_name
from gpueval.type_names import Label
from gpueval.wording import Option

_SHARED_ARGUMENTS = ("y_true", "predictions", "by", "pos_label", "sample_weight", "missing", "backend")


def threshold(request: Request) -> None:
    """Find each model's best threshold by trying every distinct score.

    \b
    gpueval threshold scores.csv --truth fraud --pred model --objective recall --at-least precision=0.9
    gpueval threshold loans.parquet --truth default --pred logit --objective cost \\
        --fp-cost 50 --fn-cost exposure --at-most predicted_positive_rate=0.1
    gpueval threshold valid.csv --truth fraud --pred model --by region --format json > thresholds.json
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
            options = {name: arguments[name] for name in _SHARED_ARGUMENTS}
            options["predictions"] = {
                name: _positive_column(column, arguments["labels"], arguments["pos_label"])
                for name, column in arguments["predictions"].items()
            }
            for name, cost in zip(COST_NAMES, costs):
                options[name] = data.columns[cost] if isinstance(cost, str) else cost
            cutoffs = best_thresholds(objective=objective, at_least=at_least, at_most=at_most, **options)
    cutoffs._notes[:0] = data.notes_on_columns()
    output.show(cutoffs, request.format)


def _positive_column(scores: Column, labels: list[Label], pos_label: Label | None) -> Column:
    """Return the positive class's scores, if the file has a list of each class's."""
    return scores.column_at(labels.index(positive_label(labels, pos_label))) if scores.is_matrix else scores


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
