"""Every metric of the registry, and awkward rows for each kind of model. A new metric is tested too."""

import numpy as np

import gpueval as ge
from gpueval.formulas.registry import METRICS
from gpueval.tallies.class_ranks import ClassRanks

TALLIES_OF = {
    "amounts": [ge.Errors],
    "two labels": [ge.Confusion],
    "scores": [ge.Confusion, ge.Sweep, ge.Calibration],
    "logits": [ge.Confusion, ge.Sweep, ge.Calibration],
    "labels": [ge.Confusion],
    "matrix": [ge.Confusion, ge.Sweep, ge.Calibration, ClassRanks],
}
KINDS = [*TALLIES_OF, "multilabel"]
CLASSES = np.array(list("abcdef"))


@ge.row_metric(best="lower")
def shortfall(y, p):
    return np.where(p < y, 3 * (y - p), p - y)


@ge.count_metric(best="higher")
def profit(tp, fp, fn, tn):
    return 40 * tp - 7 * fp


def arguments_of(metric):
    k = 2 if metric.tally is ClassRanks else 25  # classes, or rows
    return [{"power": 1.5, "k": k}.get(metric.parameter, 0.4)] * bool(metric.parameter)


def metrics_of(*tallies):
    """The median is left out, since it is had only for all rows in memory."""
    return [
        name + "".join(f"({argument})" for argument in arguments_of(metric))
        for name, metric in METRICS.items()
        if metric.tally in tallies and name != "median_absolute_error"
    ]


def awkward_case(kind, seed, rows=120):
    """Return the columns and the options, which ask for every metric that the kind has, and for a user's own.

    Class "e" has one row, which comes last, and no row has "f".
    Segment 0 has one class, and segment 3 has one row.
    """
    random = np.random.default_rng(seed)
    by, options = random.integers(0, 3, rows), {"metrics": metrics_of(*TALLIES_OF.get(kind, []))}
    by[7] = 3
    if kind == "amounts":
        truth = random.normal(5, 1, rows)
        prediction = truth + random.normal(size=rows)
    elif kind == "multilabel":  # the last label is rare, and is predicted for no row of segment 0
        truth = (random.random((rows, 3)) < [0.5, 0.3, 0.05]) * (by[:, None] > 0)
        prediction = (0.3 * truth + [0.7, 0.7, 0.4] * random.random((rows, 3))).round(2)
        averages = [
            name for name in metrics_of(ge.Confusion) if name.endswith(("_macro", "_micro", "_weighted"))
        ]
        options = {"task": kind, "metrics": [*averages, "roc_auc", "average_precision", "log_loss", "brier"]}
        if seed // 2 % 2:
            prediction, options["logits"] = 8 * prediction - 4, True
    elif kind == "logits":
        truth = random.integers(0, 2, rows) * (by > 0)
        prediction = (truth + random.normal(size=rows)).round(1)
        prediction = np.c_[random.integers(-2, 2, rows), prediction] if seed // 2 % 2 else prediction
        options |= {"task": "binary", "logits": True}
    elif kind in ("two labels", "scores"):
        truth = random.integers(0, 2, rows) * (by > 0)
        prediction = (0.3 * truth + 0.7 * random.random(rows)).round(2)
        prediction = prediction if kind == "scores" else (prediction > 0.5).astype(int)
        options["task"] = "binary"
    else:
        codes = random.integers(0, 4, rows) * (by > 0)
        codes[-1] = 4
        prediction = random.dirichlet([1, 1, 1, 1, 0.3, 0.01], rows) / 2 + np.eye(6)[codes] / 8 + 1 / 16
        truth = CLASSES[codes]
        prediction = prediction if kind == "matrix" else CLASSES[prediction.argmax(axis=1)]
        options |= {"task": "multiclass", "labels": CLASSES.tolist(), "pos_label": "a"}
        if seed // 2 % 2:  # the ranking metrics are then means over the classes
            del options["pos_label"]
            options["metrics"] = [
                name for name in options["metrics"] if not METRICS[name.partition("(")[0]].of_positive
            ]
    if "pos_label" in options or kind not in ("labels", "matrix"):
        options["metrics"] += [shortfall.name, profit.name][: 1 if kind == "amounts" else 2]
    weights = random.choice([0.5, 1, 3], rows) if seed % 2 else None
    return {"y_true": truth, "predictions": prediction, "by": by, "sample_weight": weights}, options


def taken(columns, rows):
    return {name: None if column is None else column[rows] for name, column in columns.items()}
