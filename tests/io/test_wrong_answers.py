"""--missing wrong."""

import json

import numpy as np
import pytest

from tests.cli.running import evaluate, run, saved, values

WRONG = "--missing", "wrong"


def confusion(file, *flags):
    result = run("confusion", file, "--truth", "y", "--pred", "s", *WRONG, *flags, "--format", "json")
    assert (result.exit_code, result.stderr) == (0, "")
    printed = json.loads(result.stdout)
    return printed["matrices"][0]["labels"], printed["matrices"][0]["matrix"], printed["notes"]


@pytest.mark.parametrize(
    ("no", "yes", "gap"),
    [(0, 1, None), (0.0, 1.0, np.nan), (False, True, None), ("no", "yes", None), (-1, 1, None), (1, 2, None)],
)
def test_of_two_classes_a_gap_is_the_other_class(no, yes, gap):
    file = saved({"y": [no, no, no, yes, yes, yes], "s": [no, no, gap, gap, gap, yes]})
    labels, matrix, notes = confusion(file, "--positive", str(yes))
    assert (labels, matrix) == ([no, yes], [[2, 1], [2, 1]])
    assert "s: no answer in 3 rows" in notes[0]


@pytest.mark.parametrize(
    ("classes", "unused"), [(["a", "b", "c"], "(no answer)"), ([0, 1, 2], -1), ([-1, 0, 1], -2)]
)
@pytest.mark.parametrize("limit", [[], ["--memory-limit", "20KB"]])
def test_among_more_classes_a_gap_is_a_label_of_its_own(classes, unused, limit):
    file = saved({"y": classes * 1000, "s": classes * 900 + [None, *classes[1:]] * 100})
    labels, matrix, notes = confusion(file, "--task", "multiclass", *limit)
    assert labels == [*classes, unused]
    assert matrix == [[900, 0, 0, 100], [0, 1000, 0, 0], [0, 0, 1000, 0], [0, 0, 0, 0]]
    assert repr(unused) in notes[0]


@pytest.mark.parametrize(
    ("columns", "flags", "accuracy"),
    [
        ({"y": ["a", "b", "c"], "s": [None] * 3}, [], 0),
        ({"y": [1, 1], "s": [1, None]}, ["--task", "binary"], 0.5),
        ({"y": ["a", "a"], "s": ["a", None]}, ["--task", "multiclass"], 0.5),
        ({"y": [0, 1, 9, 1], "s": [0, None, None, 1]}, ["--ignore-label", "9"], 2 / 3),
        ({"y": [0, 1], "s": [0.25, 0.25]}, [], 0.5),
        (
            {"y": list("abc"), "s": [None, None, "c"], "p": np.eye(3)[[2, 2, 2]].tolist()},
            ["--proba", "p"],
            1 / 3,
        ),
    ],
)
def test_corner_cases(columns, flags, accuracy):
    result = evaluate(saved(columns), *WRONG, *flags, "--metric", "accuracy", "--format", "json")
    assert json.loads(result.stdout)["records"][0]["value"] == accuracy


def test_a_key_without_a_prediction_is_a_mistake():
    truth = saved("id,y\n1,a\n2,b\n3,c\n4,c\n", "truth.csv")
    found = values(saved("id,s\n3,c\n1,a\n2,\n5,a\n"), "--truth-file", truth, "--on", "id", *WRONG)
    assert found["accuracy"] == 0.5


@pytest.mark.parametrize(
    ("columns", "flags"),
    [
        ({"y": [0, 1, 1], "s": [0.25, None, 0.75]}, []),
        ({"y": [0, 1, 1], "s": [3, None, 8]}, []),
        ({"y": ["a", "b", "b"], "s": [0, None, 1]}, ["--positive", "b"]),
        ({"y": [0, 1, 2], "s": [0, None, 2]}, ["--metric", "mae"]),
        ({"y": [0.5, 1, 2], "s": [0, None, 2]}, []),
        ({"y": [0, 1], "s": [[1, 0], None]}, []),
    ],
)
def test_a_missing_score_or_amount_is_refused(columns, flags):
    result = evaluate(saved(columns), *WRONG, *flags)
    assert result.exit_code == 2 and "applies only to predicted labels" in result.stderr


def test_a_missing_truth_is_still_refused():
    result = evaluate(saved({"y": ["a", "b", None], "s": ["a", None, "b"]}), *WRONG)
    assert result.exit_code == 2 and "column 'y' is null or masked at data row 3" in result.stderr


@pytest.mark.parametrize("classes", [["a", "b", "c"], [0, 1, 2]])
@pytest.mark.parametrize("flags", [[], ["--memory-limit", "20KB"], ["--by", "half", "--ci", "0.9"]])
def test_macro_averages_are_over_the_real_classes(backend, classes, flags):
    columns = {
        "y": classes * 1000,
        "s": [None, *classes[1:]] + classes * 999,
        "half": [0] * 1500 + [1] * 1500,
    }
    flags = [
        *flags,
        "--task",
        "multiclass",
        "--metric",
        "recall_macro",
        "--resamples",
        "40",
        "--format",
        "json",
    ]
    [whole, *halves] = json.loads(evaluate(saved(columns), *WRONG, *flags).stdout)["records"]
    assert whole["value"] == pytest.approx((0.999 + 1 + 1) / 3, rel=1e-14)
    assert not any("class" in (record["note"] or "") for record in (whole, *halves))
    if halves:
        assert [half["value"] for half in halves] == pytest.approx([(0.998 + 1 + 1) / 3, 1], rel=1e-14)
        assert whole["lower"] > 0.99


@pytest.mark.parametrize("answer", ["[]", "[1]", '"[1, 2]"'])
def test_an_answer_in_brackets_is_a_label(answer):
    assert values(saved(f"y,s\nA,{answer}\nB,B\nC,C\n"), "--metric", "accuracy") == {"accuracy": 2 / 3}


def test_no_answer_pools_as_any_wrong_answer_does():
    metrics = [word for name in ("specificity", "precision", "f1") for word in ("--metric", f"{name}_micro")]
    skipped, wrong = (
        values(saved({"y": list("abca"), "s": [*"abc", last]}), *WRONG, *metrics) for last in (None, "b")
    )
    assert skipped == wrong and wrong["specificity_micro"] == 7 / 8
