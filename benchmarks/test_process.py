"""What only a fresh process shows: the time to a first result, and the peak of resident memory."""

import json
import os
import shutil
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest

from benchmarks import data

MODULES = {"gpueval": "gpueval", "gpueval, empty cache": "gpueval", "scikit-learn": "sklearn"}
FIRST_AUC = """
import numpy as np
from {} import metrics
print(metrics.roc_auc_score(np.arange(300_000) % 2, np.arange(300_000, dtype="float32") % 1001))
"""
SCRIPT = """
import sys
import pandas as pd
from sklearn import metrics
frame = pd.read_parquet(sys.argv[1])
fpr, tpr, _ = metrics.roc_curve(frame.y, frame.s)
tn, fp, fn, tp = metrics.confusion_matrix(frame.y, frame.s >= 0.5).ravel()
ranked = metrics.auc(fpr, tpr) + metrics.average_precision_score(frame.y, frame.s) + abs(tpr - fpr).max()
rest = tn / (tn + fp) + 2 * tp / (2 * tp + fp + fn)
print(ranked + (tp + tn) / len(frame) + tp / (tp + fp) + tp / (tp + fn) + rest)
"""
SMALL_SCRIPT = """
import sys
import numpy as np
import pandas as pd
from sklearn import metrics
frame = pd.read_csv(sys.argv[1])
def scored(truth, scores):
    fpr, tpr, _ = metrics.roc_curve(truth, scores)
    return metrics.auc(fpr, tpr), metrics.average_precision_score(truth, scores), abs(tpr - fpr).max()
truth, scores = (frame.outcome == "Poor").to_numpy(), frame.marker.to_numpy()
if resamples := int(sys.argv[2]):
    drawn = np.random.default_rng(0).integers(0, len(frame), (resamples, len(frame)))
    intervals = np.quantile([scored(truth[rows], scores[rows]) for rows in drawn], [0.025, 0.975], axis=0)
print(sum(scored(truth, scores)))
"""
PEAK = """
import re
import numpy as np
from {} import metrics
def resident(field):
    return 1024 * int(re.search(field + r":\\s+(\\d+)", open("/proc/self/status").read())[1])
random = np.random.default_rng(0)
truth, scores = random.integers(0, 2, 100_000_000), random.random(100_000_000, "float32")
metrics.roc_auc_score(truth[:300_000], scores[:300_000])
before = resident("VmRSS")
assert abs(metrics.roc_auc_score(truth, scores) - 0.5) < 1e-3
print((resident("VmHWM") - before) / len(truth))
"""


def printed_by(code, **variables):
    environment = os.environ | {"GPUEVAL_BACKEND": "cpu"} | variables
    return float(subprocess.check_output([sys.executable, "-c", code], env=environment))


def output_of(arguments, cache, **variables):
    """With bytecode cached, as an installed package has it."""
    environment = os.environ | {
        "GPUEVAL_BACKEND": "cpu",
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(cache),
        **variables,
    }
    return subprocess.check_output([sys.executable, *arguments], env=environment)


def finished(arguments, cache):
    output_of(arguments, cache)


@pytest.mark.contenders(*MODULES)
def test_start(race, contender, tmp_path):
    def empty_cache():
        shutil.rmtree(tmp_path, ignore_errors=True)

    code = FIRST_AUC.format(MODULES[contender])
    calls = {contender: lambda: printed_by(code, NUMBA_CACHE_DIR=str(tmp_path))}
    race("start Python, import, and a first AUC", calls, setup=empty_cache if "empty" in contender else None)


@pytest.mark.contenders("gpueval", "pandas and scikit-learn", "the same with a bootstrap")
def test_the_first_command(race, tmp_path):
    """The rows are like those of the aSAH study: a marker with ties, and an outcome that is text."""
    random = np.random.default_rng(0)
    is_poor = random.random(113) < 0.36
    columns = {"outcome": np.where(is_poor, "Poor", "Good"), "marker": random.lognormal(is_poor - 2).round(2)}
    pd.DataFrame(columns).to_csv(path := tmp_path / "patients.csv", index=False)
    options = ["--truth", "outcome", "--positive", "Poor", "--pred", "marker", "--ci", "0.95"]
    command, kernels = ["-m", "gpueval", "evaluate", path, *options, "--format", "json"], tmp_path / "kernels"

    def ours():
        printed = output_of(command, tmp_path, NUMBA_CACHE_DIR=str(kernels))
        return sum(record["value"] for record in json.loads(printed)["records"])

    def script(resamples):
        return float(output_of(["-c", SMALL_SCRIPT, path, str(resamples)], tmp_path))

    calls = {
        "gpueval": ours,
        "pandas and scikit-learn": partial(script, 0),
        "the same with a bootstrap": partial(script, 1000),
    }
    title = "the first command, on 113 rows with `--ci` and an empty cache"
    race(title, calls, setup=partial(shutil.rmtree, kernels, ignore_errors=True))


@pytest.mark.contenders("gpueval --help", "import sklearn.metrics")
def test_help(race, tmp_path):
    commands = {
        "gpueval --help": ["-m", "gpueval", "--help"],
        "import sklearn.metrics": ["-c", "import sklearn.metrics"],
    }
    race(
        "help", {name: partial(finished, command, tmp_path) for name, command in commands.items()}, rounds=10
    )


@pytest.mark.contenders("gpueval", "pandas and scikit-learn")
def test_a_parquet_file(race, tmp_path):
    pd.DataFrame(dict(zip("ys", data.scored(np, 10_000_000)))).to_parquet(path := tmp_path / "rows.parquet")
    command = ["-m", "gpueval", "evaluate", path, "--truth", "y", "--pred", "s", "--format", "json"]
    calls = {
        "gpueval": lambda: sum(
            record["value"] for record in json.loads(output_of(command, tmp_path))["records"]
        ),
        "pandas and scikit-learn": lambda: float(output_of(["-c", SCRIPT, path], tmp_path)),
    }
    race("a Parquet file of 10M rows", calls, rounds=3)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("name", ["gpueval", "scikit-learn"])
def test_memory(record, name):
    extra = printed_by(PEAK.format(MODULES[name]))
    record(f"memory of {name}'s AUC, 100M float32 rows", f"{extra:.1f} extra bytes a row")
