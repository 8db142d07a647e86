import gzip
import json
import os
import re
import shlex
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from tests.cli.running import CLEAN, COLUMNS, evaluate, run, saved, values


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (CLEAN, "scores.csv"),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), "scores.csv"),
        (CLEAN.replace(",", ";"), "scores.csv"),
        (CLEAN.replace(",", "\t"), "scores.tsv"),
        (CLEAN.replace(",", " , ").replace("\n1", "\n\n1") + "\n", "scores.csv"),
        (CLEAN.replace("0.4", '"0.4"').replace("y,s", "Y, S"), "scores.csv"),
        (CLEAN.replace("\n0,", "\nFalse,").replace("\n1,", "\nTRUE,") + ",\n", "scores.csv"),
        (gzip.compress(CLEAN.encode(), mtime=0), "scores.csv.gz"),
        (CLEAN, "it's [1]*.csv"),
    ],
)
def test_files_as_people_save_them(content, name):
    saved("y,s\n0,1\n1,0\n", "it's 1.csv")  # a name is no pattern
    assert values(saved(content, name))["roc_auc"] == 0.75


@pytest.mark.parametrize("space", " \u00a0\u2003\u3000")
def test_every_kind_of_space_is_trimmed_from_cells_and_blank_rows(space):
    content = CLEAN.replace("0.4", f"{space}0.4{space}") + f"{space},{space}\n1,{space}NA\n0,{space}\n"
    result = evaluate(saved(content), "--na", "NA", "--missing", "drop", "--metric", "roc_auc")
    assert "0.7500" in result.stdout and "2 of 6 rows had a missing value" in result.stdout


def test_a_mark_for_missing_values_that_is_invalid_text_matches_nothing():
    assert values(saved(CLEAN), "--na", "\udcff")["roc_auc"] == 0.75


def test_a_late_fraction_is_not_rounded():
    file = saved("y,s\n" + "0,0\n" * 50_000 + "1,0.25\n")
    assert values(file, "--metric", "roc_auc") == {"roc_auc": 1}


def test_files_of_different_kinds_are_stacked():
    files = saved({"s": pa.array([0.1, 0.6], pa.float32()), "y": [0, 0]}), saved("y,s\n1,0.4\n1,0.9\n")
    assert values(*files)["roc_auc"] == 0.75


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        (CLEAN, ["absent.csv"], "'absent.csv' does not exist"),
        (CLEAN, ["--pred", "ss"], "no column 'ss'; did you mean 's'?"),
        (CLEAN, ["--threshold", "high"], "threshold must be a number"),
        (CLEAN.replace("0.4", "#DIV/0!"), [], "'#DIV/0!' in data row 3"),
        ("y,s\n" + "0,0.5\n" * 50_000 + "1,n/a\n", [], "'n/a' in data row 50,001"),
        (CLEAN.replace("0.4", ""), [], "'s' is null or masked at data row 3 of 'scores.csv'; --missing drop"),
        (CLEAN.replace(",", ";").replace(".", ","), [], "give --decimal ,"),
        ("y,s\nrow 7,0.1\npos_label,0.2\n", [], "with --positive: the labels are 'pos_label', 'row 7'"),
        ("y,s,s\n0,1,2\n", [], "2 columns named 's'"),
        (CLEAN + "y,s,g\n0,0.1,a\n1,0.9,a\n", [], "Line: 6"),
        (CLEAN + "1", [], "line 6 is"),
        ("y,s\n0,1e-05\n1,soon\n", [], "'soon' in data row 2"),
        ("y,s\n0,0\n1,NA\n", [], "'NA' in data row 2"),
        ("y,s\n", [], "has no rows"),
        ("", [], "is empty"),
        ("y,s\n\xe9,1\n".encode("latin-1"), [], "give --encoding"),
        (COLUMNS | {"s": [{"a": 1}] * 4}, [], "must hold real numbers"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_bad_input_is_one_line_and_status_2(content, arguments, message):
    result = evaluate(saved(content), *arguments)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr


def test_a_broken_parquet_file_is_named():
    Path("scores.parquet").write_text(CLEAN)
    assert "'scores.parquet' cannot be read as Parquet" in evaluate("scores.parquet").stderr


@pytest.mark.parametrize(
    ("cells", "groups"),
    [
        (["'t Zandt", "b", "Jones'", "b"], ["'t Zandt", "Jones'", "b"]),
        (["x"] * 30_000 + ['"Washington, DC"', '"x"'], ["Washington, DC", "x"]),
        (["01", "1", "2", "2"], ["01", "1", "2"]),
        (["1.1", "1.10"], ["1.1", "1.10"]),
        (["1.5", "beta"], ["1.5", "beta"]),
        (["10", "9"], [9, 10]),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_segment_names_are_read_as_they_are_written(cells, groups):
    file = saved("y,s,g\n" + "".join(f"{row % 2},0.5,{cell}\n" for row, cell in enumerate(cells)))
    whole, *segments = json.loads(evaluate(file, "--by", "g", "--metric", "ks", "--format", "json").stdout)[
        "records"
    ]
    assert (whole["rows"], [record["group"]["g"] for record in segments]) == (len(cells), groups)


LINES = "".join(json.dumps({"note": "x", "y": y, "s": s}) + "\n" for y, s in zip(*COLUMNS.values()))


def written(name):
    table = pa.table({"unread": [[1]] * 4} | COLUMNS)
    if name.endswith(".npz"):
        np.savez(name, unread=np.array([{}] * 4), y=np.array(COLUMNS["y"], ">i4")[:, None], s=COLUMNS["s"])
    elif "json" in name:
        saved(
            gzip.compress(LINES.encode())
            if name.endswith(".gz")
            else "\ufeff" + LINES.replace("0.4", '"0.4"') + "\n",
            name,
        )
    else:
        with (pa.ipc.new_stream if name.endswith("s") else pa.ipc.new_file)(name, table.schema) as writer:
            writer.write_table(table, max_chunksize=3)
    return name


@pytest.mark.parametrize("limit", [[], ["--memory-limit", "1KB"]])
@pytest.mark.parametrize("name", ["a.jsonl", "a.ndjson.gz", "a.arrow", "a.FEATHER", "a.arrows", "a.npz"])
def test_each_kind_of_file(name, limit):
    assert values(written(name), *limit)["roc_auc"] == 0.75


def test_a_matrix_in_an_npz_file_is_class_probabilities():
    np.savez("a.npz", y=[0, 1, 2], p=np.eye(3)[[0, 1, 1]], names=["a", "b", "b"])
    assert values(
        "a.npz", "--metric", "accuracy", "--by", "names", columns=["--truth", "y", "--proba", "p_"]
    ) == {"accuracy": 0.5}


def test_standard_input_leaves_no_copy(tmp_path, monkeypatch):
    pytest.importorskip("duckdb")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert values("-", stdin="\ufeff" + CLEAN.replace(",", "\t"))["roc_auc"] == 0.75
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize(
    ("content", "cure"),
    [
        (CLEAN.replace(",", ";").replace(".", ","), ["--decimal", ","]),
        ("y,s\n" + '0,"0,1"\n0,"0,6"\n1,"0,4"\n1,"9,0e-1"\n', ["--decimal", ","]),
        ("Scores for March\n\n" + CLEAN, ["--skip", "2"]),
        ("Scores,\n" + CLEAN, ["--skip", "1"]),
        ("Scores, as sent, in March\n" + CLEAN, ["--skip", "1"]),
        (CLEAN.replace(",", ":"), ["--delimiter", ":"]),
        (CLEAN.encode("utf-16"), ["--encoding", "utf-16"]),
        (CLEAN.replace("\n", ",é€\n").encode("cp1252"), ["--encoding", "cp1252"]),
        (
            (CLEAN.replace("\n", ",x\n") + "  \n").replace("9,x", "9,é").encode("cp1252"),
            ["--encoding", "cp1252"],
        ),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_message_names_the_option_that_cures_it(content, cure):
    refused = evaluate(saved(content))
    assert refused.exit_code == 2 and cure[0] in refused.stderr
    assert values("scores.csv", *cure)["roc_auc"] == 0.75


def test_lines_of_spaces_are_blank_and_names_may_differ_in_spacing():
    file = saved("\nTrue Label,s\n" + CLEAN[4:].replace("\n1", "\n \t\n1"))
    assert values(file, columns=["--truth", "true_label", "--pred", "S"])["roc_auc"] == 0.75


@pytest.mark.parametrize(
    ("content", "name", "arguments", "message"),
    [
        ("y;s\n0;0,5\n1;1.200\n", "a.csv", ["--decimal", ","], "'1.200' in data row 2"),
        ("y,s\n0,1\n1,?\n", "a.csv", [], "'?' in data row 2"),
        ("y,s,w\n0,1,1\n1,2,heavy\n", "a.csv", ["--weight", "w"], "'heavy' at data row 2"),
        ('y,s\n0,1\n1,"2\n0,3\n', "a.csv", ["--delimiter", ","], "quote may be left open"),
        (LINES.replace("0.4", '"n/a"'), "a.jsonl", [], "'n/a' in data row 3"),
        (LINES.replace(', "s": 0.4', ""), "a.jsonl", [], "null or masked at data row 3"),
        (LINES[:-5], "a.jsonl", [], "cannot be read as JSON Lines"),
        (
            gzip.compress(CLEAN.encode() + b"0,0.5\n" * 9999, mtime=0)[:-20],
            "a.csv.gz",
            [],
            "cannot be read as CSV",
        ),
        (CLEAN, "a.npz", [], "cannot be read as an .npz"),
        (CLEAN, "a.arrow", [], "cannot be read as an Arrow"),
        (CLEAN, "a.xlsx", [], "save it as CSV"),
        (CLEAN, "a.csv", ["--encoding", "klingon"], "is not known"),
        (CLEAN, "a.csv", ["--delimiter", "ab"], "one character"),
        (CLEAN, "a.csv", ["--skip", "99"], "a.csv"),
        (CLEAN, "a.csv", ["--pred", "z*"], "matches no column"),
        (CLEAN, "a.csv", ["--truth-threshold", "up"], "must be a number"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_other_refusals(content, name, arguments, message):
    result = evaluate(saved(content, name), *arguments)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr


def test_a_bad_cell_on_row_five_million():
    result = evaluate(saved("y,s\n" + "0,0.5\n" * 4_999_999 + "1,#DIV/0!\n"))
    assert "column 's' has '#DIV/0!' in data row 5,000,000" in result.stderr


def test_labels_that_differ_only_in_case_or_spacing_draw_a_warning():
    result = evaluate(
        saved({"y": ["New York", "b", "c"], "s": ["new  york", "b", "c"]}), "--metric", "accuracy"
    )
    assert "'New York', 'new  york' of column 'y', column 's' differ only in case or spacing" in result.stderr
    assert (result.exit_code, result.stdout.split()[3]) == (0, "0.6667")


@pytest.mark.parametrize("command", ["evaluate", "threshold"])
def test_a_pattern_of_models(command):
    file = saved({"p_true": COLUMNS["y"]} | dict.fromkeys(["p_b", "P_a", "other", "p[1]"], COLUMNS["s"]))
    result = run(command, file, "--truth", "p_true", "--pred", "p_*", "--pred", "p[1]", "--format", "json")
    assert list({record["model"]: 0 for record in json.loads(result.stdout)["records"]}) == [
        "p_b",
        "P_a",
        "p[1]",
    ]


@pytest.mark.parametrize("limit", [[], ["--memory-limit", "50KB"]])
def test_returns_become_up_and_down(limit):
    returns = {
        "y": [-0.02, 0.01, 0.0, -0.01, 0.03, None] * 500,
        "s": [-0.01, 0.02, -0.005, 0.001, 0.01, 0.0] * 500,
    }
    result = evaluate(
        saved(returns), "--truth-threshold", "0", "--missing", "drop", "--format", "json", *limit
    )
    found = {record["metric"]: record["value"] for record in json.loads(result.stdout)["records"]}
    assert (found["accuracy"], found["precision"], found["roc_auc"]) == (0.6, 2 / 3, 5 / 6)
    assert "The truth is 1 from 0 up, and a prediction is flagged from 0 up." in result.stdout
    assert (
        "infinite at data row 2"
        in evaluate(saved(COLUMNS | {"y": [0, np.inf, 1, 2]}), "--truth-threshold", "1").stderr
    )


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["TRUE", "NA", "FALSE"], "'NA' in data row 2"),
        (["cat", "#N/A", "dog"], "'#N/A' in data row 2"),
        (
            ["5", '"1,200.50"', "7"],
            "'1,200.50' in data row 2 of 'scores.csv', which is not a value like the others; save plain",
        ),
        (["$1", "$2", "$3"], "'$1' in data row 1"),
        (["1", "oops", "0"], "'oops' at data row 2"),
    ],
)
def test_a_stray_cell_among_labels(cells, message):
    result = evaluate(saved("y,s\n" + "".join(f"{cell},1\n" for cell in cells)), "--task", "multiclass")
    assert result.exit_code == 2 and message in result.stderr


def test_text_that_means_missing():
    file = saved("y,s\ncat,cat\ndog,dog\nNA,dog\ncow,NA\ncow,cow\n")
    assert "'NA' in column 'y', column 's' is taken as a label; --na" in evaluate(file).stderr
    assert values(file, "--na", "NA", "--missing", "drop")["accuracy"] == 1
    assert values(saved(CLEAN + "1,NA\n"), "--na", "NA", "--missing", "drop")["roc_auc"] == 0.75
    lines = "".join(json.dumps({"y": label, "s": label}) + "\n" for label in ["a", "b", "c", np.nan])
    assert "null or masked at data row 4" in evaluate(saved(lines, "a.jsonl")).stderr


@pytest.mark.parametrize(
    ("quote", "first", "last"), [("backslash", '"a \\"b\\", c"', "x"), ("none", '"Great', '12"')]
)
def test_other_quoting(quote, first, last):
    file = saved(f"y\ts\tt\n0\t0.1\t{first}\n0\t0.6\tx\n1\t0.4\t{last}\n1\t0.9\tx\n")
    assert values(file, "--quote", quote)["roc_auc"] == 0.75


@pytest.mark.parametrize("limit", [[], ["--memory-limit", "64MB"]])
@pytest.mark.parametrize(("before", "newline"), [(0, "\n"), (50_000, "\r\n")])
def test_stray_quotes_do_not_swallow_rows(before, newline, limit):
    rows = ["y\ts\tt", *["0\t0\tx"] * before, '0\t0.1\t"Great', "0\t0.6\tx", '1\t0.4\t12"', "1\t0.9\tx", ""]
    file = saved(newline.join(rows))
    refused = evaluate(file, *limit)
    assert refused.exit_code == 2 and "--quote none" in refused.stderr and "Great" in refused.stderr
    assert values(file, *limit, "--quote", "doubled")["roc_auc"] == 1


def test_a_quoted_cell_of_a_tsv_may_span_lines_or_hold_a_tab():
    file = saved('y\ts\tt\n0\t0.1\t"a\nb"\n0\t0.6\t"a\tb"\n1\t0.4\tx\n1\t0.9\tx\n')
    assert values(file)["roc_auc"] == 0.75


@pytest.mark.parametrize("limit", [[], ["--memory-limit", "64MB"]])
@pytest.mark.parametrize("content", ["y,s\ncat,dog\ncow,cow\n", "\ufeffy,s\n1,2\n3,3\n"])
def test_a_repeated_header_is_no_class(content, limit):
    refused = evaluate(saved(content + content), *limit)
    assert refused.exit_code == 2 and "data row 3 of 'scores.csv' repeats the header" in refused.stderr


def test_a_label_may_be_its_columns_name():
    assert values(saved("y,s\ny,y\ns,s\ns,n\nn,n\n"))["accuracy"] == 0.75


def test_codes_with_leading_zeros_are_not_merged():
    assert values(saved("y,s\n01,1\n1,01\n2,2\n3,3\n"))["accuracy"] == 0.5
    files = (
        saved("y,s,g\n0,0.1,02134\n1,0.2,1.1\n", "a.csv"),
        saved("y,s,g\n0,0.1,90210\n1,0.2,1.10\n", "b.csv"),
    )
    records = json.loads(evaluate(*files, "--by", "g", "--metric", "ks", "--format", "json").stdout)[
        "records"
    ]
    assert [record["group"]["g"] for record in records[1:]] == ["02134", "1.1", "1.10", "90210"]


def test_labels_of_every_arrow_type_are_stacked():
    viewed = pa.array(["a", "b"], pa.string_view())
    for name, column in (("a.arrow", viewed), ("b.arrow", pa.DictionaryArray.from_arrays([0, 1], viewed))):
        with pa.ipc.new_file(name, (table := pa.table({"y": column, "s": column})).schema) as writer:
            writer.write_table(table)
    assert values("a.arrow", "b.arrow", saved("y,s\nc,a\n"), "--by", "y")["accuracy"] == 0
    assert values("a.arrow", "b.arrow", "scores.csv")["accuracy"] == 0.8


def test_a_pattern_skips_row_indices_and_class_probabilities():
    file = saved(",y,P_a,P_b,P_c,guess\n0,a,1,0,0,a\n1,b,0,1,0,b\n2,c,0,0,1,a\n")
    result = evaluate(
        file,
        "--metric",
        "accuracy",
        "--format",
        "json",
        columns=["--truth", "y", "--proba", "p_", "--pred", "*"],
    )
    assert {record["model"]: record["value"] for record in json.loads(result.stdout)["records"]} == {
        "guess": 2 / 3,
        "p_": 1,
    }


RECORDS = [{"y": y, "s": s} for y, s in zip(*COLUMNS.values())]


@pytest.mark.parametrize("limit", [[], ["--memory-limit", "1KB"]])
@pytest.mark.parametrize(
    ("content", "name"),
    [
        (json.dumps(RECORDS), "a.json"),
        ("\ufeff\r\n" + json.dumps(RECORDS, indent=2).replace("\n", "\r\n"), "a.json"),
        (gzip.compress(json.dumps(RECORDS).encode(), mtime=0), "a.json.gz"),
    ],
    ids=["one line", "as on Windows", "compressed"],
)
def test_a_json_array_of_records(content, name, limit):
    assert values(saved(content, name), *limit)["roc_auc"] == 0.75


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps(RECORDS)[:-1], "cannot be read as JSON"),
        ("[]", "has no JSON object"),
        ("[[0, 0.1], [1, 0.9]]", "each row must be an object"),
        (json.dumps({"rows": RECORDS}), "each row must be an object"),
        (json.dumps({"rows": RECORDS}, indent=1), "each row must be an object"),
        (json.dumps(COLUMNS), "each row must be an object"),
        (json.dumps({name: dict(enumerate(cells)) for name, cells in COLUMNS.items()}), 'orient="records"'),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_json_of_another_shape_is_refused(content, message):
    result = evaluate(saved(content, "a.json"))
    assert result.exit_code == 2 and message in result.stderr


WRITE_TABLE = '"y" "s" "g"\n"1" 0 0.1 "a b"\n"2" 0 0.6 "a, b"\n"3" 1 0.4 "a"\n"4" 1 0.9 NA\n'
BY_TABS = '"y"\t"s"\n"1"\t0\t0.1\n"2"\t0\t0.6\n"3"\t1\t0.4\n"4"\t1\t0.9\n'
WRITE_CSV = '"",' + BY_TABS.replace("\t", ",")


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        (WRITE_CSV, []),
        (WRITE_CSV.replace(",", ";").replace(".", ","), ["--decimal", ","]),
        (WRITE_TABLE, []),
        (WRITE_TABLE, ["--memory-limit", "1KB"]),
        ("\n" + WRITE_TABLE.replace("\n", "\r\n"), []),
        ("Scores\n" + WRITE_TABLE, ["--skip", "1"]),
        (WRITE_TABLE.replace('"a"', r'"a \"b\" c"'), ["--quote", "backslash"]),
        (WRITE_TABLE.replace("\n", "  \n"), []),
        (WRITE_TABLE.replace('"g"', '"g" '), []),
        (BY_TABS, []),
        (BY_TABS.replace("\t", ","), []),
        (BY_TABS.replace("\t", ";").replace(".", ","), ["--decimal", ","]),
        (BY_TABS.replace('"', ""), []),
        (BY_TABS.replace('"', "").replace("\t", " "), []),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_files_from_r_with_their_row_names(content, flags):
    file = saved(content)
    assert values(file, *flags)["roc_auc"] == 0.75
    assert values(file, *flags, "--by", "row.names", "--metric", "accuracy") == {"accuracy": 1}


def test_row_names_are_noted_skipped_by_patterns_and_can_be_the_key():
    result = evaluate(saved(BY_TABS), "--format", "json", columns=["--truth", "y", "--pred", "*"])
    printed = json.loads(result.stdout)
    assert {record["model"] for record in printed["records"]} == {"s"}
    assert "the first column is taken as row names" in printed["notes"][0]
    scores = saved('"s"\n"4" 0.9\n"2" 0.6\n"3" 0.4\n"1" 0.1\n', "scores.txt")
    truth = "--truth-file", saved('"","y"\n"1",0\n"2",0\n"3",1\n"4",1\n', "truth.csv")
    assert "--on row.names" in evaluate(scores, *truth).stderr
    assert values(scores, *truth, "--on", "row.names")["roc_auc"] == 0.75


@pytest.mark.parametrize("content", ["y,s\n1,0,5\n2,0,7\n", "y\ts\n0\t0.1\t5\n0\t0.6\t6\n1\t0.4\t7\n"])
def test_an_extra_cell_is_not_always_a_row_name(content):
    assert "cannot be read as CSV" in evaluate(saved(content)).stderr


def test_columns_that_are_padded_to_line_up_are_not_split_at_each_space():
    assert evaluate(saved(" y s\n0 1 0.5\n1 0 0.2\n")).exit_code == 2


def test_a_delimiter_after_each_row_is_no_sign_of_row_names():
    assert values(saved("s;y\n0.1;0;\n0.6;0;\n0.4;1;\n0.9;1;\n"))["roc_auc"] == 0.75


@pytest.mark.parametrize(
    ("content", "cure"),
    [
        (CLEAN.replace(",", ":"), "--delimiter :"),
        (CLEAN.encode("utf-16"), "--encoding utf-16"),
        (CLEAN.replace("\n", ",é\n").encode("cp1252"), "--encoding cp1252"),
        (CLEAN.replace("\n", ',"a \\"b\\", c"\n'), "--quote backslash"),
        (CLEAN + "1,n/a\n", "--na n/a"),
        ("y,s\nYes,0.1\nYes,0.2\nNo,0.3\n", "--positive Yes"),
        ("y,s\nok,0.1\nok,0.2\nvery bad,0.3\n", "--positive 'very bad'"),
        ("y,s\n1,1\n2,3\n3,3\n", "--task multiclass"),
        ("y,s\n1,1.5\n2,3\n3,3\n", "--task regression"),
        ("y,s\n" + "".join(f"{row},{row + 1}\n" for row in range(50)), "--task regression"),
        ("y,s\n1,0.5\n1,0.7\n", "--task binary"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_message_names_the_value_that_the_file_suggests(content, cure):
    refused = evaluate(saved(content))
    assert refused.exit_code == 2 and re.search(f"(give|suggests?) {re.escape(cure)}", refused.stderr)
    assert evaluate("scores.csv", *shlex.split(cure), "--missing", "drop").exit_code == 0


def test_a_message_points_to_the_columns_and_files_that_are_needed():
    file = saved("y,s,p_a,p_b,p_c\na,0.5,1,0,0\nb,0.5,0,1,0\nc,0.5,0,0,1\n")
    assert "the columns suggest --proba p_" in evaluate(file).stderr
    assert "the columns left are 's', 'p_a'" in evaluate(file, columns=["--truth", "y"]).stderr
    assert "give --truth-file FILE --on COL" in evaluate(saved("id,s\n1,0.5\n")).stderr
