"""Tests the leading models of a report against each other, for its HTML page."""

from copy import copy
from dataclasses import replace
from itertools import combinations

from gpueval.evaluation.compare import comparison_of
from gpueval.evaluation.inference.options import BOOTSTRAP, InferenceOptions
from gpueval.evaluation.inputs import Inputs
from gpueval.exceptions import InputError
from gpueval.formulas.registry import find_metric
from gpueval.reports.comparison import Comparison
from gpueval.reports.scoreboard import Scoreboard

_MOST_MODELS = 5
_USUAL_LEVEL = 0.95
_MOST_ROWS_RESAMPLED_UNASKED = 100_000  # more would take far longer than the report itself


def tests_for_page(
    inputs: Inputs, inference: InferenceOptions, board: Scoreboard, task: str
) -> Comparison | str:
    """Return the tests of the metric that ranks the models, or a sentence on why there are none."""
    metric = board.ranking_metric
    leaders = [name for name in board.standings() if metric in board.series[name]][:_MOST_MODELS]
    if metric is None or len(leaders) < 2:
        return "No metric ranks two of the models, so none is tested."
    if find_metric(metric).metric.direction == "nearest zero":
        return f"The models are not tested, since a test of {metric} cannot say which is nearer to zero."
    tested = copy(inputs)
    tested.options = inputs.options._replace(metrics=[find_metric(metric)], per_class=False)
    tested.models = {name: inputs.models[name] for name in leaders}
    if not inputs.options.has_thresholds_by_segment:
        tested.by = {}
    try:
        is_resampled = inference.test_method(metric, task, sampling=False) == BOOTSTRAP
        if is_resampled and inference.ci is None and board.origin.rows > _MOST_ROWS_RESAMPLED_UNASKED:
            return f"A test of {metric} takes a bootstrap. On this many rows, it is run only if ci is given."
        inference = replace(inference, ci=inference.ci or _USUAL_LEVEL)
        # The attempts of all the columns drop the same rows as the report did.
        attempts = inputs.attempts(for_inference=True, resamples=inference.resamples if is_resampled else 0)
        while True:
            with attempts as scope:
                ground_truth = tested.ground_truth(scope, for_inference=True)
                pairs = list(combinations(leaders, 2))
                return comparison_of(ground_truth, tested, inference, pairs, tests_segments=False)
    except InputError as error:
        return f"The models are not tested: {error}."
