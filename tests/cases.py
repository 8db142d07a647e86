"""Inputs of every kind, and the comparison of two reports."""

import numpy as np

from tests.oracles import close

KINDS = ["regression", "scores", "logits", "sums only", "whole scores", "labels", "matrix", "matrix sums"]


def case(kind, rows, seed):
    """The columns and the options. One score covers half the rows; a class and a segment come late."""
    random = np.random.default_rng(seed)
    late, truth, options = np.arange(rows) > 0.8 * rows, random.integers(0, 2, rows), {}
    chances = np.where(random.random(rows) < 0.5, 0.5, 0.3 * truth + 0.7 * random.random(rows))
    if kind == "regression":
        truth = 1e6 + random.normal(size=rows)
        truth[0] = 3e7
        models = {"a": truth + random.normal(size=rows), "b": truth.astype("f4")}
        options = {"metrics": ["mse", "mae", "mape", "r2", "explained_variance", "max_error", "wape"]}
    elif kind in ("scores", "sums only"):
        truth[: rows // 5], models = 0, {"a": chances.astype("f4"), "b": chances.round(2)}
        ranked = ["roc_auc", "ks", "average_precision", "partial_auc(0.3)"] * (kind == "scores")
        options = {"metrics": [*ranked, "f1", "accuracy", "mcc", "log_loss", "brier", "ece"]}
    elif kind == "logits":
        truth, options = np.array(["no", "yes"])[truth], {"pos_label": "no"}
        models = {
            "a": np.where(late, 9, 1) * (chances - 0.5),
            "b": np.where(late, -1, 1) * chances.astype("f2"),
        }
    elif kind == "whole scores":
        models = {
            "a": (chances * np.where(late, 90, 1.9)).astype("i1"),
            "b": chances > 0.5,
            "c": (chances * 2.0**64).astype("u8"),
        }
    elif kind == "labels":
        names = np.array(["b", "c", "a"])
        truth, models = names[truth + late * truth], {"a": names[random.integers(0, 2 + late)]}
    else:
        truth, models = truth + late * truth + 5, {"a": random.dirichlet([1] * 3, rows).astype("f4")}
        options = {"task": "multiclass"} | (
            {"metrics": ["log_loss", "f1_macro", "accuracy"]} if "sums" in kind else {}
        )
    columns = {"y_true": truth, "predictions": models}
    if seed % 2:
        columns["sample_weight"] = random.choice([0, 0.1, 0.7, 3], rows)
    if seed // 2 % 2:
        columns["by"] = {
            "shop": random.integers(0, 3 + late),
            "day": np.array(["tue", "mon"])[random.integers(0, 2, rows)],
        }
    return columns, options


def each_column(columns, change):
    return {
        name: each_column(column, change) if isinstance(column, dict) else change(column)
        for name, column in columns.items()
    }


def assert_same(report, expected):
    ours, theirs = report.to_records(), expected.to_records()
    for field in ("model", "group", "metric", "rows", "best"):
        assert [record[field] for record in ours] == [record[field] for record in theirs]
    values = [np.array([record["value"] for record in records]) for records in (ours, theirs)]
    undefined = np.isnan(values[1])
    assert np.isnan(values[0]).tolist() == undefined.tolist()
    assert values[0][~undefined] == close(values[1][~undefined], 1e-12)
    assert [bool(record["note"]) for record in ours] == [bool(record["note"]) for record in theirs]
