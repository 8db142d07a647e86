"""A column of lists as a matrix of probabilities."""

import json

import pyarrow as pa
import pytest
from sklearn.metrics import log_loss

from tests.cli.running import evaluate, saved, values
from tests.oracles import close

TRUTH = ["fox", "cat", "dog", "cat"]
LISTS = [[0.25, 0.25, 0.5], [0.5, 0.25, 0.25], [0.125, 0.75, 0.125], [0.25, 0.625, 0.125]]
PROBA = "--truth", "y", "--proba", "p"


def written(kind, truth=TRUTH, lists=LISTS):
    records = [{"y": y, "p": p} for y, p in zip(truth, lists)]
    if kind == "array":
        return saved(json.dumps(records, indent=1), "a.json")
    if kind == "lines":
        return saved("\n".join(map(json.dumps, records)), "a.jsonl")
    if kind in ("csv", "numpy"):
        text = "y;p\n" + "".join(f"{y};{p or ''}\n" for y, p in zip(truth, lists))
        return saved(text.replace(",", " ") if kind == "numpy" else text)
    return saved({"y": truth, "p": pa.array(lists, kind)})


KINDS = ["array", "lines", "csv", "numpy", pa.list_(pa.float64())]


@pytest.mark.parametrize("kind", [*KINDS, pa.large_list(pa.float32()), pa.list_(pa.float32(), 3)], ids=str)
@pytest.mark.parametrize("flag", ["--proba", "--pred"])
def test_lists_are_class_probabilities(kind, flag):
    found = values(written(kind), columns=["--truth", "y", flag, "p"])
    assert (found["accuracy"], found["log_loss"]) == (0.75, close(log_loss(TRUTH, LISTS)))


@pytest.mark.parametrize("kind", ["lines", None])
def test_lists_in_batches_with_gaps(kind):
    file = written(kind, TRUTH * 1000, LISTS * 250 + [None, [], [0.5, None, 0.5], None] * 400 + LISTS * 350)
    found = values(file, "--missing", "drop", "--memory-limit", "50KB", columns=PROBA)
    assert (found["accuracy"], found["log_loss"]) == (0.75, close(log_loss(TRUTH, LISTS)))


def test_the_order_of_the_classes_is_stated_and_can_be_given():
    file = written(None, lists=[row[::-1] for row in LISTS])
    assert "in the order 'cat', 'dog', 'fox'; --labels" in evaluate(file, columns=PROBA).stdout
    order = ["--labels", "fox", "--labels", "dog", "--labels", "cat"]
    assert values(file, *order, columns=PROBA)["log_loss"] == close(log_loss(TRUTH, LISTS))


def test_numbered_classes_need_not_all_occur():
    assert values(written(None, [2, 0, 0, 0]), "--metric", "accuracy", columns=PROBA) == {"accuracy": 0.5}


def test_two_classes_in_lists_are_a_binary_model():
    file = saved({"y": [0, 0, 1, 1], "s": [[1 - s, s] for s in (0.125, 0.625, 0.375, 0.875)]})
    assert values(file)["ks"] == 0.5


def test_lists_beside_a_truth_of_lists_are_labels():
    file = saved('{"y": [1], "s": [1]}\n{"y": [1,2], "s": [2]}\n{"y": [3], "s": [3]}\n', "a.jsonl")
    assert values(file, "--metric", "accuracy") == {"accuracy": 2 / 3}


@pytest.mark.parametrize(
    ("kind", "truth", "last", "message"),
    [
        ("lines", TRUTH, [0.5, 0.5], "a list of 2 values in data row 4 of 'a.jsonl', but of 3 above it"),
        (None, TRUTH, [0.5, 0.5], "a list of 2 values in data row 4 of 'scores.parquet'"),
        ("lines", TRUTH, "cat", "'cat' in data row 4 of 'a.jsonl', which is not a list of numbers"),
        (None, TRUTH, None, "null or masked at data row 4"),
        (
            None,
            list("abcd"),
            LISTS[0],
            "lists of 3 numbers for the 4 classes 'a', 'b', 'c', 'd'; name the class",
        ),
    ],
)
def test_lists_that_are_refused(kind, truth, last, message):
    result = evaluate(written(kind, truth, [*LISTS[:3], last]), columns=PROBA)
    assert result.exit_code == 2 and message in result.stderr


def test_a_first_list_that_holds_text_is_named():
    result = evaluate(written("lines", lists=[["n/a", 1, 0]] * 4), columns=PROBA)
    assert "in data row 1 of 'a.jsonl', which is not a list of numbers" in result.stderr


def test_labels_need_lists():
    assert (
        "--labels applies to a column of lists"
        in evaluate(saved({"y": [0], "s": [0]}), "--labels", "0").stderr
    )
