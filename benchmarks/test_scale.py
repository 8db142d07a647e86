"""Past memory, each in a fresh process; and a loop of small updates."""

import subprocess
import sys

import numpy as np
import pytest

import gpueval as ge
from benchmarks import data

pytestmark = pytest.mark.usefixtures("on_the_cpu")

_WRITTEN_ROWS = 20_000_000
FROM_DISK = """
import re, sys, time
import numpy as np
import gpueval as ge
truth, scores = (np.load(f"{sys.argv[1]}/{name}.npy", mmap_mode="r")[: int(sys.argv[2])] for name in "ys")
def auc(rows, limit):
    with ge.config(backend="cpu", memory_limit=limit):
        return ge.evaluate(truth[:rows], scores[:rows], metrics="roc_auc").value("roc_auc")
auc(500_000, "20MB")
began = time.perf_counter()
value = auc(None, sys.argv[3] or None)
print(value, time.perf_counter() - began, re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1])
"""


def written(folder, rows, dtype):
    random = np.random.default_rng(0)
    truth, scores = (
        np.lib.format.open_memmap(folder / f"{name}.npy", "w+", kind, (rows,))
        for name, kind in (("y", "u1"), ("s", dtype))
    )
    for start in range(0, rows, _WRITTEN_ROWS):
        truth[start : start + _WRITTEN_ROWS] = own = random.integers(0, 2, _WRITTEN_ROWS, "u1")
        scores[start : start + _WRITTEN_ROWS] = (
            2 * random.standard_normal(_WRITTEN_ROWS, dtype) + own * np.float32(3) - 1.5
        )
    truth.flush(), scores.flush()
    return folder


def from_disk(folder, rows, limit):
    """The AUC, and the best seconds and the peak of resident gigabytes in two runs."""
    command = [sys.executable, "-c", FROM_DISK, folder, str(rows), limit]
    values, seconds, peaks = np.array([subprocess.check_output(command).split() for _ in range(2)], float).T
    return values[0], seconds.min(), peaks.max() * 1024 / 1e9


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize(
    ("title", "rows", "dtype"),
    [("1 billion float32 logits", 10**9, "f4"), ("200M distinct float64 scores", 2 * 10**8, "f8")],
)
def test_from_disk(record, tmp_path, title, rows, dtype):
    written(tmp_path, rows, dtype)
    (value, seconds, peak), whole = from_disk(tmp_path, rows, "2GB"), from_disk(tmp_path, rows, "")
    tenth = from_disk(tmp_path, rows // 10, "2GB")
    for path in tmp_path.iterdir():
        path.unlink()
    assert value == pytest.approx(whole[0], rel=1e-14)
    record(
        f"AUC of {title}",
        f"{seconds:.1f} s and {peak:.2f} GB; {seconds / tenth[1]:.1f}x the time of a tenth of the rows; "
        f"with no limit, {whole[1]:.1f} s and {whole[2]:.1f} GB",
    )


@pytest.mark.parametrize("metrics", ["roc_auc", None])
@pytest.mark.contenders("one call", "10,000 updates", "100,000 updates")
def test_updates(race, contender, metrics):
    truth, scores = data.scored(np, 10_000_000)

    def looped(turns):
        total = ge.Accumulator(metrics=metrics)
        for turn in range(turns):
            shifted = scores * np.float32(0.93**turn) if turn else scores  # so that scores do not repeat
            for start in range(0, len(truth), 1000):
                total.update(truth[start : start + 1000], shifted[start : start + 1000])
        value = total.result().value("roc_auc")
        return value if turns == 1 else None

    calls = {
        "one call": lambda: ge.evaluate(truth, scores, metrics=metrics).value("roc_auc"),
        "10,000 updates": lambda: looped(1),
        "100,000 updates": lambda: looped(10),
    }
    race(
        f"updates of 1,000 rows, {metrics or 'default metrics'}",
        calls,
        rounds=1 if "100," in contender else 5,
    )
