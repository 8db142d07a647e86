"""One suite for every back end: the CPU, the CUDA sources run on the host, and a card if there is one."""

import gc
import os
from functools import cache
from pathlib import Path

import pytest

import gpueval as ge
from gpueval.backends import cards
from gpueval.backends.cpu import patience
from gpueval.execution import crossovers, startup
from tests.needs import require
from tests.standin import fake_cupy
from tests.standin.building import COMPILER
from tests.standin.device import StandInArray, StandInDevice

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or JAX takes most of the card
# Most tests have few rows, which would be interpreted. They get the machine code of large inputs instead, and
# so do the processes that they start. test_small_calls.py and test_first_calls.py test the other route.
patience.treats_all_calls_as_large = bool(os.environ.setdefault("GPUEVAL_TEST_COMPILE", "1"))
_stand_in_cards = {}  # kept between tests, so that each first-use check runs once


@cache
def _why_no_card():
    try:
        cards.open_card()
    except ge.BackendUnavailable as error:
        return str(error)


def _install_stand_in(monkeypatch, opened):
    require(COMPILER, "compiler", "g++ is needed to run the CUDA sources on the host")
    monkeypatch.setattr(cards, "_cards", opened)
    monkeypatch.setattr(cards, "open_device", StandInDevice)
    monkeypatch.setattr(cards, "current_index", lambda: 0)


def _select(name, monkeypatch):
    if name == "standin":
        _install_stand_in(monkeypatch, _stand_in_cards)
    if name == "card":
        require(_why_no_card() is None, "card", _why_no_card())
    monkeypatch.setenv("GPUEVAL_BACKEND", "cpu" if name == "cpu" else "cuda")
    return name


_GPUS = [pytest.param("standin", marks=pytest.mark.standin), pytest.param("card", marks=pytest.mark.card)]


@pytest.fixture(autouse=True)
def _no_outside_setting(monkeypatch, tmp_path):
    monkeypatch.delenv("GPUEVAL_BACKEND", raising=False)
    monkeypatch.setenv("GPUEVAL_DISPATCH_FILE", str(tmp_path / "dispatch.json"))
    crossovers.saved.cache_clear()
    startup._seconds_lost.clear()


@pytest.fixture(params=["cpu", *_GPUS])
def backend(request, monkeypatch):
    """Makes each back end the default in turn."""
    return _select(request.param, monkeypatch)


@pytest.fixture(params=_GPUS)
def to_gpu(request, monkeypatch):
    """Makes each GPU the default in turn, and gives the function that puts a numpy array on it."""
    if _select(request.param, monkeypatch) == "standin":
        return StandInArray
    return pytest.importorskip("cupy").asarray


@pytest.fixture
def cupy(monkeypatch):
    _select("card", monkeypatch)
    return pytest.importorskip("cupy")


@pytest.fixture
def stand_in(monkeypatch):
    """A stand-in that has run nothing yet, as card 0. The default back end stays "auto"."""
    _install_stand_in(monkeypatch, {})
    return cards.open_card().device


@pytest.fixture
def machine(monkeypatch):
    """Two stand-ins behind an imitation of CuPy, neither of them opened yet."""
    require(COMPILER, "compiler", "g++ is needed to run the CUDA sources on the host")
    monkeypatch.setattr(cards, "_cards", {})
    yield fake_cupy.install(monkeypatch)
    cards._cards.clear()
    gc.collect()  # so that what this test left is freed on its own machine


@pytest.fixture
def public_data():
    folder = os.environ.get("GPUEVAL_TEST_DATA")
    if not folder:
        pytest.skip("GPUEVAL_TEST_DATA does not name the folder of published results")
    return Path(folder)


def pytest_collection_modifyitems(items):
    for item in items:
        for fixture, marker in (("cupy", pytest.mark.card), ("stand_in", pytest.mark.standin)):
            if fixture in getattr(item, "fixturenames", ()):
                item.add_marker(marker)
