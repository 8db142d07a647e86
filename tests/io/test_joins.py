"""--truth-file, --model-column and --on."""

import json
import os
import tempfile
from datetime import UTC, date, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tests.cli.running import evaluate, run, saved, values
from tests.oracles import close

TRUTH = "id,y\n007,0\n7,0\nb,1\nc,1\n"
SCORES = "id,s\nc,0.9\n7,0.6\nb,0.4\n007,0.1\n"
LONG = "id,model,y,s\n" + "".join(
    f"{key},{model},{y},{s}\n"
    for model, scores in (("b", [0.1, 0.6, 0.4, 0.9]), ("a", [0.1, 0.2, 0.3, 0.4]))
    for key, y, s in zip(["007", "7", "b", "c"], [0, 0, 1, 1], scores)
)
ROWS = 3000


@pytest.fixture(params=[[], ["--memory-limit", "20KB"]], ids=["in memory", "from disk"])
def limit(request):
    pytest.importorskip("duckdb")
    return request.param


def joined(truth=TRUTH, scores=SCORES):
    return saved(scores), "--truth-file", saved(truth, "truth.csv"), "--on", "id"


def printed(*phrases):
    result = run(*" ".join(phrases).split(), "--format", "json")
    assert (result.exit_code, result.stderr) == (0, "")
    return json.loads(result.stdout)


def refusal(*arguments, **options):
    result = evaluate(*arguments, **options)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    return result.stderr


def assert_same_records(ours, expected):
    assert ours["records"] == [
        {field: close(cell) if isinstance(cell, float) else cell for field, cell in record.items()}
        for record in expected["records"]
    ]


@pytest.fixture
def wide():
    random = np.random.default_rng(0)
    rows = np.arange(ROWS)
    frame = pd.DataFrame(
        {
            "store": rows % 7,
            "item": [f"{row // 7:05}" for row in rows],
            "y": random.integers(0, 2, ROWS),
            "w": random.random(ROWS),
            "g": random.choice(["north", "south"], ROWS),
            "fold": rows % 3,
            "a": random.random(ROWS),
            "b": random.random(ROWS),
        }
    )
    frame.to_parquet("wide.parquet")
    frame[["store", "item", "y", "w", "g"]].to_csv("truth.csv", index=False)
    return frame


@pytest.mark.parametrize(
    "command",
    [
        "evaluate --weight w --by g --by fold --metric roc_auc --metric brier",
        "threshold --objective cost --fp-cost w --fn-cost 1",
        "confusion",
        "curve --kind calibration",
    ],
)
def test_a_join_gives_what_one_file_gives(wide, command, limit):
    shuffled = wide[["store", "item", "fold", "a", "b"]].sample(frac=1, random_state=0)
    shuffled[:1000].to_parquet("part1.parquet")
    shuffled[1000:].to_csv("part2.csv", index=False)
    common = f"{command} --truth y --pred a --pred b"
    keys = "--truth-file truth.csv --on store --on item"
    assert_same_records(printed(common, "part*", keys, *limit), printed(common, "wide.parquet"))


@pytest.mark.parametrize("truth", [[], ["--truth-file", "truth.csv"]])
def test_long_format_gives_what_wide_format_gives(wide, truth, limit):
    long = wide.melt(["store", "item", "y", "w", "g", "fold"], var_name="model", value_name="s")
    long = pd.concat([long[:1], long[1:].sample(frac=1, random_state=0).drop(index=[ROWS + 5, 17])])
    long.drop(columns=["y", "w"] if truth else []).to_parquet("long.parquet")
    wide.drop(index=[5, 17]).to_parquet("wide.parquet")
    common = "evaluate --truth y --weight w --by g --by fold --metric roc_auc --missing drop"
    keys = "long.parquet --pred s --model-column model --on store --on item"
    ours = printed(common, keys, *truth, *limit)
    assert_same_records(ours, printed(common, "wide.parquet", "--pred", "a", "--pred", "b"))
    assert "Model 'a' has no prediction for 1 key" in ours["notes"][0] and ", '00002'))" in ours["notes"][0]


@pytest.mark.parametrize("limit", [[], ["--memory-limit", "64MB"]])
def test_rows_keep_the_order_of_the_truth(wide, limit):
    """Lags and resamples depend on the order of the rows."""
    pytest.importorskip("duckdb")
    wide[["store", "item", "a", "b"]][::-1].to_parquet("scores.parquet")
    common = "compare --truth w --pred a --pred b --metric mae --lags 5"
    keys = "scores.parquet --truth-file truth.csv --on store --on item"
    assert_same_records(printed(common, keys, *limit), printed(common, "wide.parquet"))


def test_matrices_and_text_labels_are_joined(limit):
    truth = "id,y\n1,cat\n2,dog\n3,fox\n"
    lists = [[0.1, 0.1, 0.8], None, [0.7, 0.2, 0.1]]
    scores = {"id": [3, 2, 1], "p": lists, "y": ["dog", "dog", "cat"]}
    columns = "--truth y --proba p --pred y --metric accuracy --missing drop"
    report = printed("evaluate", *joined(truth, scores), columns, *limit)
    assert {record["model"]: record["value"] for record in report["records"]} == {"y": 0.5, "p": 1}


NOON = [datetime(2024, 1, day, 12, 0, 0, 500_000) for day in (1, 2, 3, 4)]
DAYS = [date(2024, 1, day) for day in (1, 2, 3, 4)]


@pytest.mark.parametrize(
    ("in_truth", "in_scores"),
    [
        (["007", "7", "07", "7.0"], ["007", "7", "07", "7.0"]),
        (["1", "2", "3", "4"], pa.array([1, 2, 3, 4], pa.int8())),
        (pa.array([1, 2, 3, 4], pa.uint8()), pa.array([1, 2, 3, 4])),
        (pa.array([1, 2, 3, 10**15]), pa.array([1.0, 2.0, 3.0, 1e15])),
        (
            [str(2**64 - row) for row in (1, 2, 3, 4)],
            pa.array([2**64 - row for row in (1, 2, 3, 4)], pa.uint64()),
        ),
        (list("abcd"), pa.array(list("abcd")).dictionary_encode()),
        (pa.array([bytes([255, row]) for row in range(4)]),) * 2,
        (list(map(str, DAYS)), pa.array(DAYS).cast(pa.timestamp("ns"))),
        (pa.array(DAYS), pa.array(DAYS).cast(pa.timestamp("us"))),
        ([time.isoformat() for time in NOON], pa.array(NOON, pa.timestamp("ns"))),
        (
            [str(time.replace(tzinfo=UTC)) for time in NOON],
            pa.array(NOON, pa.timestamp("ms", "UTC")).cast(pa.timestamp("ms", "+02:00")),
        ),
    ],
    ids=lambda keys: str(getattr(keys, "type", "text")),
)
def test_keys_of_each_type(in_truth, in_scores):
    pytest.importorskip("duckdb")

    def content(keys, name, cells):
        if isinstance(keys, list):
            return f"id,{name}\n" + "".join(f"{key},{cell}\n" for key, cell in zip(keys, cells))
        return {"id": keys, name: cells}

    files = joined(content(in_truth, "y", [0, 0, 1, 1]), content(in_scores[::-1], "s", [0.9, 0.4, 0.6, 0.1]))
    assert values(*files, "--metric", "roc_auc") == {"roc_auc": 0.75}


@pytest.mark.parametrize(
    ("truth", "scores", "message"),
    [
        (
            TRUTH + "b,0\nc,0\n",
            SCORES,
            "'truth.csv' has 2 keys more than once: 'b', 'c'; the first is in data row 3 of 'truth.csv' and "
            "data row 5 of 'truth.csv'\n",
        ),
        (TRUTH, SCORES.replace("b,", "c,"), "'scores.csv' has 1 key more than once: 'c'"),
        (TRUTH.replace("b,", "c,"), SCORES, "'truth.csv' has 1 key more than once: 'c'"),
        (TRUTH, SCORES + "z,0.5\nz,0.5\n", "'scores.csv' has 1 key more than once: 'z'"),
        ("id,y\n" + "a,0\n" * 100_000, "id,s\n" + "a,0.5\n" * 100_000, "1 key more than once: 'a'"),
        (TRUTH, LONG, "if 'model' names the models, give --model-column model"),
        ("id,day,y\na,1,0\na,2,1\n", "id,day,s\na,1,0.1\na,2,0.2\n", "add --on day"),
        ("id,y\n007,0\n008,1\n", {"id": [7, 8], "s": [0.1, 0.2]}, "no key matches: "),
        (TRUTH, {"id": [[1]], "s": [0.5]}, "column 'id' of 'scores.parquet' has type list"),
        (TRUTH, SCORES.replace("id", "number"), "for a key with two names, give --on TRUTH_COL=COL"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_keys_that_no_flag_excuses(truth, scores, message):
    assert message in refusal(*joined(truth, scores), "--missing", "drop")


@pytest.mark.parametrize("other", ["07", "+7", "7.0", "0x7", "-0", str(2**64 + 7)])
def test_one_key_that_is_no_plain_integer_stays_apart_from_those_that_are(other):
    truth, scores = "id,y\n0,0\n7,1\n", f"id,s\n0,0.1\n7,0.9\n{other},0.5\n"
    assert f"1 row whose key is not in 'truth.csv' ('{other}')" in refusal(*joined(truth, scores))


def test_keys_that_spell_integers_are_named_as_text(limit):
    truth = "id,y\n0,0\n7,1\n"
    message = refusal(*joined(truth, "id,s\n0,0.1\n8,0.9\n,0.5\n"), *limit)
    assert "of 'truth.csv' ('7')" in message and "not in 'truth.csv' ('8', (empty))" in message
    assert "more than once: '7'" in refusal(*joined(truth, "id,s\n7,0.1\n7,0.9\n"), *limit)


def test_a_join_in_memory_splits_each_text_file_once(monkeypatch):
    files, split = joined(), []
    from gpueval.io.files.text import TextFile

    def query(file, text, run=TextFile._query):
        if text.endswith("offset 1"):  # the others read only the first rows
            split.append(file.path.name)
        return run(file, text)

    monkeypatch.setattr(TextFile, "_query", query)
    assert values(*files)["roc_auc"] == 0.75
    assert sorted(split) == ["scores.csv", "truth.csv"]


def test_repeated_keys_are_refused_from_disk_too():
    assert "more than once: 'c'" in refusal(*joined(TRUTH, SCORES + "c,0.1\n"), "--memory-limit", "1KB")


def test_unmatched_keys_are_counted_and_named(limit):
    files = joined(TRUTH + "d,0\ne,0\nf,1\ng,1\n", SCORES + "07,0.5\n,0.5\n")
    lacking = "'scores.csv' has no prediction for 4 keys of 'truth.csv' ('d', 'e', 'f' and 1 more)"
    strays = "'scores.csv' has 2 rows whose key is not in 'truth.csv' ('07', (empty))"
    assert f"{lacking}; {strays}; --missing drop" in refusal(*files, *limit)
    arguments = *files, "--truth", "y", "--pred", "s", "--missing", "drop", *limit
    report = printed("evaluate", *arguments)
    assert (report["records"][0]["value"], report["records"][0]["rows"]) == (0.75, 4)
    for notes in (
        report["notes"],
        *(printed(other, *arguments)["notes"] for other in ("threshold", "curve")),
    ):
        assert notes[:2] == [f"{lacking}.", f"{strays}."]


def test_a_long_stretch_of_the_truth_may_have_no_prediction(wide):
    pytest.importorskip("duckdb")
    wide[-300:].to_parquet("last.parquet")
    common = "evaluate last.parquet --truth y --pred a --metric roc_auc --missing drop"
    keys = "--truth-file truth.csv --on store --on item --memory-limit 20KB"
    assert_same_records(printed(common, keys), printed(common))


def test_a_bad_value_is_named_by_its_key(limit):
    message = refusal(*joined(TRUTH, SCORES.replace("0.4", "")), *limit)
    assert "column 's' is null or masked at the key 'b' (data row 3 of 'truth.csv')" in message
    message = refusal(saved(LONG.replace("0.3", "inf")), "--model-column", "model", "--on", "id", *limit)
    assert "column 's' of model 'a' is infinite at the key 'b'" in message


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            LONG.replace("b,a,1", "b,a,0"),
            "column 'y' must be the same for every model, but for the key 'b' it differs between "
            "data row 3 of 'scores.csv' and data row 7 of 'scores.csv'",
        ),
        (LONG + "c,a,1,0.5\n", "1 key more than once for one model: 'c'"),
        (LONG.replace("7,a,", "7,,"), "--model-column 'model' is empty in data row 5"),
        (LONG + "d,a,1,0.5\n", "model 'b' has no prediction for 1 key ('d')"),
        (LONG + ",a,1,0.5\n", "'scores.csv' has 1 row without a key"),
        ("id,model,y,s\n,a,1,0.5\n", "no key matches"),
        ("id,model,y,s\n" + "".join(f"{row},{row},0,0\n" for row in range(200)), "hardly names models"),
    ],
    ids=lambda value: repr(value)[-20:],
)
def test_faults_of_long_format(content, message, limit):
    assert message in refusal(saved(content), "--model-column", "model", "--on", "id", *limit)


def test_the_truth_may_be_written_beside_one_model_only(limit):
    file = saved(LONG.replace("b,0,", "b,,").replace("c,a,1", "c,a,"))
    report = printed("evaluate", file, "--truth y --pred s --model-column model --on id", *limit)
    areas = [
        (record["model"], record["value"]) for record in report["records"] if record["metric"] == "roc_auc"
    ]
    assert areas == [("b", 0.75), ("a", 1)]


def test_a_model_of_long_format_with_two_columns_is_named_for_both():
    file = saved({"id": [1, 2], "run": [5, 5], "y": [0, 1], "s": [0.1, 0.9], "t": [0.9, 0.1]})
    pytest.importorskip("duckdb")
    report = printed("evaluate", file, "--truth y --pred * --model-column run --on id --metric auc")
    assert {record["model"]: record["value"] for record in report["records"]} == {"5:s": 1, "5:t": 0}


def test_a_key_may_have_two_names_and_the_truth_and_a_model_one():
    truth, scores = saved(TRUTH.replace("id", "case"), "truth.csv"), saved(SCORES.replace(",s", ",y"))
    columns = "--truth", "y", "--pred", "y"
    assert values(scores, "--truth-file", truth, "--on", "case=id", columns=columns)["roc_auc"] == 0.75


def test_codes_in_one_file_keep_the_labels_of_the_other_as_text():
    files = joined("id,y\na,01\nb,1\nc,2\n", "id,s\nc,2\nb,1\na,1\n")
    assert values(*files, "--metric", "accuracy") == {"accuracy": 2 / 3}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (
            "--truth-file truth.csv",
            "--truth-file needs --on, the column by which rows are matched; the columns suggest --on id",
        ),
        ("--model-column model", "the columns suggest --on id"),
        ("--on id", "--on needs --truth-file or --model-column"),
        ("--truth-file truth.csv --on id --scheduler nowhere", "not on a cluster"),
        ("--truth-file absent.csv --on id", "'absent.csv' does not exist"),
        ("--truth-file truth.csv --on id --weight w", "'truth.csv' has no column 'w'"),
    ],
)
def test_flags_that_need_each_other(flags, message):
    saved(TRUTH, "truth.csv")
    assert message in refusal(saved(LONG), *flags.split())


def test_a_suite_joins_files_beside_it():
    os.mkdir("data")
    saved(TRUTH, "data/truth.csv"), saved(LONG, "data/long.csv")
    Path("data/suite.toml").write_text(
        '[[dataset]]\nname = "d"\nfiles = "long.csv"\ntruth-file = "tr*.csv"\non = "id"\n'
        'model-column = "model"\ntruth = "y"\npred = "s"\nmetric = "roc_auc"\n'
    )
    assert [record["value"] for record in printed("suite", "data/suite.toml")["records"]] == [0.75, 1]


def test_a_join_leaves_no_file_behind(tmp_path, monkeypatch, limit):
    files = joined()
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    assert values(*files, *limit)["roc_auc"] == 0.75
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["scores.csv", "scratch", "truth.csv"]
