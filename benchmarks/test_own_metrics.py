"""A user's formula: against numpy and against our own metrics, and the time to its first result."""

import numpy as np
import pytest

import gpueval as ge
from benchmarks import data
from benchmarks.peers import threaded_read
from benchmarks.test_process import printed_by

pytestmark = pytest.mark.usefixtures("on_the_cpu")

ROWS = 10_000_000
FIRST_CALL = """
import time
import numpy as np
import gpueval as ge
metric = ge.row_metric(lambda y, p: np.where(p < y, 3 * (y - p), p - y), name="shortfall")
truth = np.arange(300_000) / 7
start = time.perf_counter()
assert abs(ge.evaluate(truth, truth - 1, metrics=metric).value(metric) - 3) < 1e-9
print(time.perf_counter() - start)
"""


def shortfall(y, p):
    return np.where(p < y, 3 * (y - p), p - y)


METRIC = ge.row_metric(shortfall)


@pytest.mark.contenders("gpueval", "numpy", "ge.errors", "floor")
def test_through_evaluate(race):
    def usual_metrics():
        assert ge.errors(*values).rows == ROWS

    values = data.measured(np, ROWS)
    calls = {
        "gpueval": lambda: ge.evaluate(*values, metrics=METRIC).value(METRIC),
        "numpy": lambda: shortfall(*values).mean(),
        "ge.errors": usual_metrics,
        "floor": lambda: threaded_read(*values),
    }
    race("`shortfall` through `evaluate`, float64", calls)


@pytest.mark.contenders("10M rows", "100M rows")
def test_ten_times_the_rows(race, contender):
    columns = [np.tile(column, 10 if contender == "100M rows" else 1) for column in data.measured(np, ROWS)]
    race("its growth", {contender: lambda: ge.evaluate(*columns, metrics=METRIC).value(METRIC)})


def test_the_first_call(record, tmp_path):
    def seconds(cache):
        return printed_by(FIRST_CALL, NUMBA_CACHE_DIR=str(tmp_path / str(cache)))

    empty, filled = min(map(seconds, range(3))), min(map(seconds, range(3)))
    record("its first call", f"{empty:.1f} s with an empty cache, and {filled:.1f} s in a later process")
