"""What a user's type checker makes of the public names."""

import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = """
from typing import assert_type

import numpy as np

import gpueval as ge

truth, scores = [0, 1], np.array([0.2, 0.9])
assert_type(ge.errors(truth, scores).mse, float)
assert_type(ge.errors(truth, scores).pinball(0.9), float)
assert_type(ge.confusion(truth, truth).f1_macro, float)
assert_type(ge.confusion(truth, truth).fbeta(2), float)
assert_type(ge.calibration(truth, scores).log_loss, float)
assert_type(ge.sweep(truth, scores).roc_auc, float)
assert_type(ge.sweep(truth, scores).at(0.5), ge.Confusion)
assert_type(ge.best_threshold(truth, scores).threshold, float)
assert_type(ge.evaluate(truth, {"a": scores}, metrics=["f1"]).value("f1"), float)
assert_type(ge.metrics.accuracy_score(truth, truth), float)
assert_type(ge.InputError().row, int | None)
ge.sweep(truth, 0.5)  # type: ignore[arg-type]
"""


@pytest.mark.packaging
def test_results_have_their_types(tmp_path):
    """It runs with the packaging tests, since only they are sure to have the development tools."""
    (program := tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", program]
    checked = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout
