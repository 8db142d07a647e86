"""`best_thresholds`, which finds the best threshold of several models, on all rows and in each segment."""

from collections.abc import Mapping
from typing import SupportsFloat

from gpueval.compute.attempts import Attempts
from gpueval.compute.best_threshold import BestThresholds
from gpueval.compute.scope import Scope
from gpueval.compute.segments import Segments
from gpueval.evaluation.evaluation_options import EvaluationOptions
from gpueval.evaluation.inputs import Inputs
from gpueval.exceptions import InputError
from gpueval.formulas.count_ratios import Counts
from gpueval.formulas.registry import Objective
from gpueval.reports.cutoffs import Cutoffs
from gpueval.tallies.threshold_search import Bounds
from gpueval.type_names import ArrayLike, LabelLike


def best_thresholds(
    y_true: ArrayLike,
    predictions: Mapping[str, ArrayLike] | ArrayLike,
    objective: Objective = "f1",
    *,
    by: Mapping[str, ArrayLike] | ArrayLike | None = None,
    pos_label: LabelLike | None = None,
    at_least: Bounds | None = None,
    at_most: Bounds | None = None,
    fp_cost: SupportsFloat | ArrayLike = 0,
    fn_cost: SupportsFloat | ArrayLike = 0,
    tp_cost: SupportsFloat | ArrayLike = 0,
    tn_cost: SupportsFloat | ArrayLike = 0,
    sample_weight: ArrayLike | None = None,
    missing: str = "raise",
    backend: str | None = None,
) -> Cutoffs:
    """Find the best threshold of each model, on all rows and in each segment.

    Each threshold is the one that `best_threshold` finds on those rows alone.

    Args:
        y_true: The true labels, of at most two classes.
        predictions: A mapping of model names to arrays, a data frame with one model per column, or one
            array, which is named "model". A model is a score per row, and higher means more likely positive.
        objective: What to make best, as in `best_threshold`.
        by: Splits the rows into segments, each of which also gets a threshold of its own. It is an array, or
            a mapping or frame of columns, whose values are crossed.
        pos_label: The positive class. It is 1 by default for the labels {0, 1} and {-1, 1}, and True for
            booleans. Other labels need it.
        at_least: Lower bounds by metric or for "cost", such as `{"precision": 0.9}`. Each segment must meet
            them by itself.
        at_most: Upper bounds, in the same form.
        fp_cost: The cost of flagging a negative row. Each cost is a number or has a value per row, and a
            negative cost is a gain.
        fn_cost: The cost of missing a positive row.
        tp_cost: The cost of flagging a positive row.
        tn_cost: The cost of leaving a negative row unflagged.
        sample_weight: A weight of at least 0 for each row. A row of weight zero adds nothing.
        missing: "raise" refuses a row that has a NaN, null or masked value. "drop" leaves it out for all
            models alike.
        backend: "auto", "cpu", "cuda", or "both" to run on each and compare. None takes the setting of
            `config`, then the variable GPUEVAL_BACKEND, then "auto".

    Returns:
        `Cutoffs`, with a threshold for each model and group. It prints as a table. With `by`, a group in
        which no threshold meets the bounds has a NaN threshold, and its record's "note" gives the reason.

    Raises:
        InputError: There is no `by`, and some model has no threshold that meets the bounds.

    >>> truth, shop = [0, 1, 1, 0, 0, 1], ["web", "web", "web", "app", "app", "app"]
    >>> cuts = best_thresholds(truth, {"a": [0.1, 0.3, 0.8, 0.4, 0.5, 0.9]}, "f1", by=shop)
    >>> cuts.cutoff("a", "web").threshold, cuts.cutoff("a", "app").threshold, cuts.cutoff("a").threshold
    (0.3, 0.9, 0.8)
    """
    costs = Counts(tp_cost, fp_cost, fn_cost, tn_cost)
    search = BestThresholds(objective, at_least, at_most, costs, pos_label)
    options = EvaluationOptions("binary", None, None, pos_label, None, missing, backend)
    inputs = Inputs(options, y_true, predictions, by, sample_weight)
    for scores in inputs.models.values():
        if scores.is_matrix:
            raise InputError(
                f"{scores.name} has {scores.width} columns, but a threshold needs one score per row; "
                "pass the column of the positive class",
                column=scores.name,
            )
    columns = [*inputs.models.values(), *search.cost_columns, *(by.column for by in inputs.by.values())]
    attempts = Attempts("sweep", inputs.truth, columns, inputs.weights, missing, backend)
    while True:
        with attempts as scope:
            return _cutoffs(scope, inputs, search)


def _cutoffs(scope: Scope, inputs: Inputs, search: BestThresholds) -> Cutoffs:
    segments = Segments(scope, inputs.by) if inputs.by and scope.origin.rows else None
    models = list(inputs.models.values())
    found, classes = search.of_each(scope, models, segments)
    for scores, series in zip(models, found):
        if segments is None and (reason := series.reasons[0]):
            raise InputError(f"{scores.name}: {reason}" if len(models) > 1 else reason)
    groups = segments.groups if segments else None
    return Cutoffs(dict(zip(inputs.models, found)), search.search, groups, classes, scope.origin)
