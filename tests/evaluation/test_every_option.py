"""Changing an option changes the result, or draws a note, a warning or an error."""

import inspect
import warnings

import numpy as np
import pytest

import gpueval as ge
from gpueval.tallies.class_ranks import ClassRanks
from tests.registry import TALLIES_OF, awkward_case, metrics_of

# These choose the rows, the place or the form of a result, and have tests of their own.
ELSEWHERE = {
    "y_true",
    "predictions",
    "by",
    "metrics",
    "metric",
    "missing",
    "backend",
    "plots",
    "defer_checks",
}

# The option is applied here, but cannot move the value.
UNMOVED = {
    ("max_error", "sample_weight"),  # the largest error is the same at any weight above zero
    ("max_error", "ci"),  # it has no interval at any level, and says so
    ("ks", "seed"),  # here the bounds that need no resamples are the wider
    ("ks", "resamples"),
    ("youden", "pos_label"),  # recall + specificity - 1 is the same for either class
    ("majority_baseline", "pos_label"),
    ("predicted_positive_rate", "pos_label"),  # the same scores pass, whichever class they are of
    # A softmax reorders only a few of these rows, and may move none across the one point that is read.
    *((metric, "logits") for metric in metrics_of(ge.Sweep) if "_at_" in metric),
}


def changes_for(kind):
    has_two_classes = kind in ("two labels", "scores")
    return {
        "task": "binary" if kind in ("amounts", "labels", "matrix") else "regression",
        "threshold": 0.3,
        "pos_label": 0 if has_two_classes else "b",
        "labels": [0, 2] if has_two_classes else list("bacdfg"),
        "sample_weight": np.arange(120) % 5,
        "ci": 0.5,
        "method": "bootstrap",
        "resamples": 30,
        "seed": 1,
        "weight_kind": "frequency",
        "lags": 2,
        "baseline": "a",
        "logits": True,
        "class_axis": 0,
        "ignore_label": {"amounts": "a", "two labels": 1, "scores": 1}.get(kind, "a"),
        "per_class": True,
        "cluster_by": np.arange(120) // 3,
        **dict.fromkeys(["fp_cost", "fn_cost", "tp_cost", "tn_cost"], 3),
    }


def accumulate(y_true, predictions, sample_weight=None, **options):
    total = ge.Accumulator(**options)
    total.update(y_true, predictions, sample_weight)
    return total.result()


def outcome(call, arguments):
    with warnings.catch_warnings(record=True) as given:
        warnings.simplefilter("always")
        try:
            result = call(**arguments)
        except ge.InputError as error:
            return str(error)
    return repr(result.to_records()), result.notes, [str(warning.message) for warning in given]


def options_of(call):
    return set(inspect.signature(ge.Accumulator if call is accumulate else call).parameters) - ELSEWHERE


@pytest.mark.parametrize("route", ["evaluate", "evaluate with ci", "compare", "Accumulator"])
@pytest.mark.parametrize("kind", TALLIES_OF)
def test_every_option_is_used_or_answered(kind, route):
    call = {"compare": ge.compare, "Accumulator": accumulate}.get(route, ge.evaluate)
    (columns, options), (other, _) = awkward_case(kind, 2), awkward_case(kind, 4)
    arguments = {
        "y_true": columns["y_true"],
        "predictions": {"a": columns["predictions"], "b": other["predictions"]},
    }
    arguments |= {"labels": options.get("labels")} | ({"ci": 0.9} if route == "evaluate with ci" else {})
    ignored = []
    for metric in metrics_of(*TALLIES_OF[kind]):
        plain = arguments | {"metric" if call is ge.compare else "metrics": metric}
        if isinstance(before := outcome(call, plain), str):
            continue  # such as the precision of no class in particular
        if (metric, call) == ("majority_baseline", ge.compare):
            continue  # the difference is always 0
        is_resampled = "'method': 'bootstrap'" in before[0]
        for name in options_of(call) - ({"method"} if is_resampled else set()):
            if outcome(call, plain | {name: changes_for(kind)[name]}) == before:
                ignored.append((metric, name))
    # A sigmoid keeps the order of the rows, and a softmax that of each row's classes.
    of_order = {"scores": metrics_of(ge.Sweep), "matrix": metrics_of(ge.Confusion, ClassRanks)}.get(kind, [])
    assert set(ignored) <= UNMOVED | {(metric, "logits") for metric in of_order}
