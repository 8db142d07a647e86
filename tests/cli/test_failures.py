"""The command line shows a message's rows as rows of files and its options as flags."""

import warnings

import pytest

from gpueval.cli.failures import in_terms_of_files, message_of, reported
from gpueval.exceptions import BackendUnavailable, InputError, warn_caller
from gpueval.wording import Message, Option, Row
from tests.cli.running import CLEAN, evaluate, saved


@pytest.mark.parametrize(
    ("option", "shown"),
    [
        (Option("pos_label"), "--positive"),
        (Option("fp_cost"), "--fp-cost"),
        (Option("missing", "drop"), "--missing drop"),
        (Option("task", "regression", "binary", "multiclass"), "--task regression, binary or multiclass"),
        (Option("average", "macro"), 'average="macro"'),
    ],
)
@pytest.mark.parametrize("kind", [InputError, BackendUnavailable])
def test_an_option_is_shown_as_its_flag_if_it_has_one(option, shown, kind):
    assert message_of(kind(Message("try ", option))) == f"try {shown}"


def test_plain_text_is_left_alone():
    with pytest.raises(InputError) as raised, in_terms_of_files(lambda row: f"line {row + 1}"):
        raise InputError("row 3 and pos_label at ", Row(3), "; give ", Option("pos_label"), column="y")
    assert message_of(raised.value) == "row 3 and pos_label at line 4; give --positive"
    assert (raised.value.column, raised.value.option) == ("y", "pos_label")


def test_a_warning_names_flags_too(capsys):
    with reported():
        warnings.simplefilter("always")
        warn_caller(Message("pos_label: raise ", Option("memory_limit")), UserWarning)
    assert capsys.readouterr().err == "gpueval: warning: pos_label: raise --memory-limit\n"


def test_columns_may_be_named_like_a_row_or_an_option():
    file = saved(CLEAN.replace("y,s", "pos_label,row 3").replace("0.6", "inf"))
    result = evaluate(file, columns=["--truth", "pos_label", "--pred", "row 3"])
    assert result.stderr == "gpueval: column 'row 3' is infinite at data row 2 of 'scores.csv'\n"


def test_a_class_without_a_column_of_probabilities():
    file = saved("y,p_a,p_b\na,.9,.1\nb,.2,.8\nc,.5,.5\n")
    message = evaluate(file, columns=["--truth", "y", "--proba", "p_"]).stderr
    assert "has labels outside those of --proba ('a', 'b'), first at data row 3 of 'scores.csv'" in message
