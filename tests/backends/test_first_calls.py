"""When a call is interpreted, and when it waits for machine code. Nothing here depends on a clock."""

import os
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pandas as pd
import pytest

import gpueval as ge
from gpueval.backends.cpu import patience
from gpueval.backends.cpu.compiling import add_unordered, interpretable
from gpueval.backends.cpu.kernel import Kernel

EXAMPLE = Path(__file__).parents[2] / "examples" / "predictions.csv"
THREE_MODELS = f"{EXAMPLE.name} --truth malignant --pred logistic --pred forest --pred boosting"
PATIENTS = "patients.csv --truth outcome --positive Poor"
A_SCRIPT = """
import sys
from gpueval import evaluate, metrics
truth, scores = [0, 0, 1, 1], [0.1, 0.6, 0.4, 0.9]
best = evaluate(truth, {"old": scores, "new": [0.1, 0.2, 0.8, 0.9]}).best("f1")
print(metrics.roc_auc_score(truth, scores), best, "numba" in sys.modules)
"""
A_LOOP = """
import sys
import numpy as np
import gpueval as ge
truth, prediction = np.random.default_rng(0).lognormal(0, 3, (2, 500))
def bits():
    errors = ge.errors(truth, prediction, sample_weight=truth + 1)
    return errors.mse, errors.mae, errors.r2, errors.mape
first, was_loaded = bits(), "numba" in sys.modules
print(was_loaded, {bits() for _ in range(1500)} == {first}, "numba" in sys.modules)
"""


def as_a_newcomer(folder, *arguments):
    """Run Python with an empty cache. Return what it prints and the kernels that it compiles."""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache"), "GPUEVAL_BACKEND": "cpu"}
    environment["PYTHONPATH"] = str(Path(ge.__file__).parents[1])
    del environment["GPUEVAL_TEST_COMPILE"]
    printed = subprocess.check_output([sys.executable, *arguments], env=environment, cwd=folder, text=True)
    return printed, [path.name for path in folder.rglob("*.kernel")]


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (f"evaluate {THREE_MODELS} --metric roc_auc --metric recall", "0.9917"),
        (f"evaluate {THREE_MODELS} --ci 0.95 --html page.html", "0.9917"),
        (f"evaluate {PATIENTS} --pred marker --ci 0.95", "bootstrap"),
        (f"evaluate {PATIENTS} --pred marker --pred grade --by sex --html page.html", "Female"),
        (f"compare {PATIENTS} --pred marker --pred grade", "delong"),
        (f"threshold {PATIENTS} --pred marker", "f1"),
        ("evaluate patients.csv --truth marker --pred forecast --ci 0.95", "rmse"),
        ("evaluate patients.csv --truth grade --pred guess --task multiclass --ci 0.95", "accuracy"),
    ],
)
def test_a_first_command_on_a_small_file_compiles_nothing(tmp_path, command, expected):
    random = np.random.default_rng(0)
    is_poor = random.random(113) < 0.36
    patients = {
        "outcome": np.where(is_poor, "Poor", "Good"),
        "sex": random.choice(["Female", "Male"], 113),
        "marker": random.lognormal(is_poor - 2).round(2),
        "forecast": random.lognormal(is_poor - 2),
        "grade": random.integers(1, 5, 113) + is_poor,
        "guess": random.integers(1, 6, 113),
    }
    pd.DataFrame(patients).to_csv(tmp_path / "patients.csv", index=False)
    (tmp_path / EXAMPLE.name).write_bytes(EXAMPLE.read_bytes())
    printed, compiled = as_a_newcomer(tmp_path, "-m", "gpueval", *command.split())
    assert expected.lower() in printed.lower()
    assert compiled == []


def test_a_short_script_does_not_even_import_numba(tmp_path):
    assert as_a_newcomer(tmp_path, "-c", A_SCRIPT) == ("0.75 new False\n", [])


def test_a_loop_moves_to_machine_code_and_no_bit_changes(tmp_path):
    printed, compiled = as_a_newcomer(tmp_path, "-c", A_LOOP)
    assert printed.split() == ["False", "True", "True"]
    assert any("_in_order" in name for name in compiled)


def total_of(values):
    total = 0.0
    for i in range(len(values)):
        total = add_unordered(total, values[i])
    return total


@pytest.fixture
def interpreted(monkeypatch):
    """A list that gets the name and the estimated seconds of each interpreted call."""
    calls, interpret = [], Kernel.interpret

    def noting(kernel, *arguments):
        calls.append((kernel.function.__name__, kernel._cost.seconds(arguments)))
        return interpret(kernel, *arguments)

    monkeypatch.setattr(Kernel, "interpret", noting)
    monkeypatch.setattr(patience, "treats_all_calls_as_large", False)
    return calls


@pytest.fixture
def new_kernel(monkeypatch, tmp_path):
    """Makes a kernel as a new process would. It claims to take a millisecond a row."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def make():
        monkeypatch.setattr(patience, "_seconds_interpreted", 0.0)
        return interpretable(1000, up_to=500)(total_of)

    return make


def test_a_kernel_is_interpreted_only_until_that_costs_as_much_as_compiling(new_kernel, interpreted):
    kernel, values = new_kernel(), np.random.default_rng(0).lognormal(0, 9, 90)
    assert {kernel(values) for _ in range(10)} == {values.cumsum()[-1]}
    assert len(interpreted) == 3


@pytest.mark.parametrize("rows", [400, 501])
def test_a_call_that_is_slow_or_large_is_compiled_at_once(new_kernel, interpreted, rows):
    assert new_kernel()(np.ones(rows)) == rows
    assert interpreted == []


def test_machine_code_on_disk_is_taken_once_numba_is_paid_for(new_kernel, interpreted):
    new_kernel()(np.ones(400))
    kernel = new_kernel()
    assert kernel(np.ones(5)) == 5 and len(interpreted) == 1
    patience.note_numba_is_loaded()
    assert kernel(np.ones(5, np.float32)) == 5 and len(interpreted) == 2  # this type is not on disk
    assert kernel(np.ones(5)) == 5 and len(interpreted) == 2


def test_few_rows_of_many_classes_are_not_interpreted(interpreted):
    logits = np.random.default_rng(0).normal(size=(113, 10_000)).astype(np.float32)
    report = ge.evaluate(np.arange(113), logits, metrics="log_loss", logits=True, backend="cpu")
    assert report.value("log_loss") == pytest.approx(np.log(10_000) + 0.5, abs=0.3)
    assert sum(seconds for _, seconds in interpreted) < 0.1


def test_many_resamples_of_few_rows_end_in_machine_code(interpreted):
    truth, scores = np.arange(113) % 2, np.random.default_rng(0).random(113)
    ge.evaluate(truth, scores, metrics="ks", ci=0.95, resamples=64_000, backend="cpu")
    assert sum(name == "_walk" for name, _ in interpreted) < 400  # of 2,000 calls
