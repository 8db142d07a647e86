"""What only a fresh process shows: the time to a first result, and the peak of resident memory."""

import os
import shutil
import subprocess
import sys

import pytest

MODULES = {"gpueval": "gpueval", "gpueval, empty cache": "gpueval", "scikit-learn": "sklearn"}
FIRST_AUC = """
import numpy as np
from {} import metrics
print(metrics.roc_auc_score(np.arange(300_000) % 2, np.arange(300_000, dtype="float32") % 1001))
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


@pytest.mark.contenders(*MODULES)
def test_start(race, contender, tmp_path):
    def empty_cache():
        shutil.rmtree(tmp_path, ignore_errors=True)

    code = FIRST_AUC.format(MODULES[contender])
    calls = {contender: lambda: printed_by(code, NUMBA_CACHE_DIR=str(tmp_path))}
    race("start Python, import, and a first AUC", calls, setup=empty_cache if "empty" in contender else None)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("name", ["gpueval", "scikit-learn"])
def test_memory(record, name):
    extra = printed_by(PEAK.format(MODULES[name]))
    record(f"memory of {name}'s AUC, 100M float32 rows", f"{extra:.1f} extra bytes a row")
