import logging
import subprocess
import sys
import threading
from contextlib import nullcontext

import numpy as np
import pytest

import gpueval as ge
from gpueval.backends import cards
from gpueval.execution import crossovers, startup
from tests.oracles import binary_rows
from tests.standin.device import StandInArray

VERBS = {"errors": ge.errors, "confusion": ge.confusion, "sweep": ge.sweep, "calibration": ge.calibration}


def labels(rows):
    return np.arange(rows) % 2


@pytest.mark.parametrize("operation", VERBS)
def test_auto_goes_by_the_operations_size(stand_in, monkeypatch, caplog, operation):
    monkeypatch.setitem(crossovers.ESTIMATES, operation, 100)
    caplog.set_level(logging.DEBUG, "gpueval")
    assert VERBS[operation](labels(99), labels(99)).backend == "cpu"
    assert not stand_in.launches
    assert VERBS[operation](labels(100), labels(100)).backend == "cuda"
    assert ["on the CPU" in line for line in caplog.messages] == [True, False]
    monkeypatch.setitem(crossovers.ESTIMATES, operation, None)
    assert VERBS[operation](labels(100), labels(100)).backend == "cpu"
    assert VERBS[operation](labels(1), StandInArray(labels(1))).backend == "cuda"


def test_evaluate_goes_by_its_heaviest_metric(stand_in, monkeypatch):
    monkeypatch.setitem(crossovers.ESTIMATES, "sweep", 100)
    truth, scores, _ = binary_rows(100)
    assert ge.evaluate(truth, scores).backend == "cuda"
    assert ge.evaluate(truth, scores, metrics="f1", threshold=0).backend == "cpu"
    assert ge.evaluate(scores, scores).backend == "cpu"


def test_the_argument_beats_config_which_beats_the_environment(stand_in, monkeypatch):
    def ran(**options):
        return ge.errors([1], [2], **options).backend

    monkeypatch.setenv("GPUEVAL_BACKEND", "both")
    with ge.config(backend="cuda"), ge.config(threads=1):
        elsewhere = []
        thread = threading.Thread(target=lambda: elsewhere.append(ran()))
        thread.start()
        thread.join()
        assert (ran(backend="cpu"), ran(), elsewhere) == ("cpu", "cuda", ["both"])
    assert ran() == "both"


@pytest.mark.parametrize("options", [{"threads": 0}, {"threads": 1.5}, {"backend": "gpu"}])
def test_a_bad_setting_is_refused(options):
    with pytest.raises(ge.InputError, match=next(iter(options))), ge.config(**options):
        pass


def failing(error):
    def fail(*_):
        raise error

    return fail


@pytest.mark.parametrize(
    ("lacking", "message"),
    [
        ("CuPy", "CuPy cannot be imported.*cuda13"),
        ("driver", "too old.*nvidia-smi"),
        ("NVRTC", "libnvrtc.*extra"),
        ("memory", "no room.*cpu"),
    ],
)
def test_auto_falls_back_where_cuda_raises(stand_in, monkeypatch, lacking, message):
    monkeypatch.setitem(crossovers.ESTIMATES, "sweep", 1)
    monkeypatch.setattr(startup, "repays", lambda *_: True)
    if lacking == "memory":
        stand_in.memory_bytes = 100
    elif lacking == "NVRTC":
        monkeypatch.setattr(stand_in, "compile", failing(RuntimeError("no libnvrtc.so")))
    else:
        cards._cards.clear()
        monkeypatch.setattr(
            cards, "open_device", failing(ImportError() if lacking == "CuPy" else OSError("too old"))
        )
    rows = [0, 0, 1, 1], [1, 3, 2, 4]
    with pytest.warns(RuntimeWarning, match=message) if lacking == "memory" else nullcontext():
        tally = ge.sweep(*rows)
    assert (tally.roc_auc, tally.backend) == (0.75, "cpu")
    for backend in ("cuda", "both"):
        with pytest.raises(ge.BackendUnavailable, match=message):
            ge.sweep(*rows, backend=backend)


def test_a_sweep_survives_a_card_that_is_full_for_a_while(stand_in):
    truth, scores, _ = binary_rows(3000)
    tally, expected = ge.sweep(truth, scores, backend="cuda"), ge.sweep(truth, scores, backend="cpu")
    stand_in.memory_bytes = stand_in.used_bytes
    with pytest.raises(ge.BackendUnavailable, match="no room"):
        _ = tally.tp
    stand_in.memory_bytes = None
    assert tally.tp.tolist() == expected.tp.tolist()


def test_import_touches_nothing_heavy():
    heavy = {"cupy", "numba", "pyarrow", "duckdb", "typer", "sklearn", "pandas", "scipy"}
    code = "import sys, gpueval; print(*sys.modules)"
    assert not heavy & set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
