"""A card that a training job also uses. These run gpueval's own CuPy code, on an imitation of CuPy."""

import pytest

import gpueval as ge
from gpueval.backends import cards
from gpueval.columns.column import Column
from gpueval.execution import crossovers, dispatch, startup
from gpueval.execution.workload import Workload
from tests.oracles import binary_rows, close
from tests.standin.fake_cupy import (
    ILLEGAL_ADDRESS,
    OUT_OF_MEMORY,
    UNAVAILABLE,
    CUDADriverError,
    CUDARuntimeError,
)

ROWS = [0, 0, 1, 1], [1, 3, 2, 4]
SHORTAGES = {
    "exclusive mode": ("context_error", CUDARuntimeError(UNAVAILABLE), "busy or unavailable"),
    "no room for a context": ("context_error", CUDARuntimeError(OUT_OF_MEMORY), "out of memory"),
    "no room for a module": ("module_error", CUDADriverError(OUT_OF_MEMORY), "out of memory"),
    "no room for a launch": ("launch_error", CUDADriverError(OUT_OF_MEMORY), "out of memory"),
}


@pytest.fixture
def eager(machine, monkeypatch):
    """Makes "auto" take every sweep to the card."""
    monkeypatch.setitem(crossovers.ESTIMATES, "sweep", 1)
    monkeypatch.setattr(startup, "repays", lambda *_: True)


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize(("step", "error", "cause"), SHORTAGES.values(), ids=SHORTAGES)
def test_a_busy_card_means_the_cpu_until_it_is_free(machine, monkeypatch, step, error, cause):
    now = [0.0]
    monkeypatch.setattr(dispatch, "monotonic", lambda: now[0])
    setattr(machine, step, error)
    with pytest.warns(RuntimeWarning, match=f"tries the GPU again later.*{cause}") as warnings:
        tally = ge.sweep(*ROWS)
    assert (tally.roc_auc, tally.backend, len(warnings)) == (0.75, "cpu", 1)

    now[0] += dispatch.RETRY_SECONDS + 1
    assert ge.sweep(*ROWS).backend == "cpu"  # a second warning would fail the test
    setattr(machine, step, None)
    assert ge.sweep(*ROWS).backend == "cpu"  # a loop does not knock at every call
    now[0] += dispatch.RETRY_SECONDS + 1
    tally = ge.sweep(*ROWS)
    assert (tally.roc_auc, tally.backend) == (0.75, "cuda")


@pytest.mark.parametrize("backend", ["cuda", "both"])
@pytest.mark.parametrize(("step", "error", "cause"), SHORTAGES.values(), ids=SHORTAGES)
def test_asking_for_a_busy_card_gives_the_true_cause(machine, backend, step, error, cause):
    setattr(machine, step, error)
    with pytest.raises(ge.BackendUnavailable, match=f"{cause}.*exclusive mode") as refusal:
        ge.sweep(*ROWS, backend=backend)
    assert "NVRTC" not in str(refusal.value)
    setattr(machine, step, None)
    assert ge.sweep(*ROWS, backend=backend).backend == backend


@pytest.mark.usefixtures("eager")
def test_no_fallback_hides_a_faulty_kernel(machine):
    machine.launch_error = CUDADriverError(ILLEGAL_ADDRESS)
    with pytest.raises(CUDADriverError, match="illegal"):
        ge.sweep(*ROWS)


def test_kernels_compile_when_cupys_cache_cannot_be_written(machine):
    machine.cache_error = OSError(28, "No space left on device")
    assert ge.sweep(*ROWS, backend="cuda").roc_auc == 0.75


def test_scratch_memory_goes_back_to_the_driver(machine, monkeypatch):
    monkeypatch.setattr(machine.device_module, "POOL_BYTES", 20_000)
    monkeypatch.setattr(machine.device_module, "ALWAYS_POOLED_BYTES", 1000)
    card, users_pool = machine.cards[0], machine.default_pool
    truth, scores, weights = (machine.cupy.asarray(column) for column in binary_rows(50_000))
    machine.cupy.zeros(1000, "f8")  # leaves an idle block in the user's pool
    users_bytes, taken = (users_pool.used_bytes(), users_pool.free_bytes()), card.used_bytes
    assert ge.evaluate(truth, scores, sample_weight=weights).backend == "cuda"
    assert card.peak_bytes - taken > 1_000_000
    assert card.used_bytes - taken <= 2 * 20_000
    assert (users_pool.used_bytes(), users_pool.free_bytes()) == users_bytes


def test_small_calls_in_a_loop_allocate_nothing(machine):
    truth, scores, _ = binary_rows(2000)

    def step():
        return ge.evaluate(truth, scores, backend="cuda").value("roc_auc")

    first, mallocs = step(), machine.mallocs
    assert [step() for _ in range(5)] == [first] * 5
    assert machine.mallocs == mallocs


def test_a_full_card_is_named_as_full(machine, monkeypatch):
    monkeypatch.setattr(machine.device_module, "POOL_BYTES", 0)
    monkeypatch.setattr(machine.device_module, "ALWAYS_POOLED_BYTES", 0)
    machine.cards[0].memory_bytes = 100
    with pytest.raises(ge.BackendUnavailable, match=r"no room on the GPU \(cannot allocate"):
        ge.sweep(*ROWS, backend="cuda")


@pytest.mark.parametrize("backend", ["auto", "cpu", "both"])
def test_arrays_on_card_1_make_no_context_on_card_0(machine, backend):
    runtime, columns = machine.cupy.cuda.runtime, binary_rows(500)
    runtime.setDevice(1)
    truth, scores, weights = map(machine.cupy.asarray, columns)
    machine.current = 0  # as in a program whose torch alone was told of card 1
    tally = ge.sweep(truth, scores, sample_weight=weights, backend=backend)
    assert tally.tp[-1] == close(columns[2][columns[0] == 1].sum())
    assert ge.evaluate(truth, scores, by=truth, ci=0.9, backend=backend).backend
    del tally
    assert machine.contexts == {1}


def test_a_card_that_the_user_works_on_stays_current(machine):
    runtime = machine.cupy.cuda.runtime
    runtime.setDevice(1)
    truth, scores = map(machine.cupy.asarray, ROWS)
    runtime.setDevice(0)
    assert (ge.sweep(truth, scores).roc_auc, runtime.getDevice()) == (0.75, 0)


def test_a_single_call_on_host_arrays_does_not_start_the_card(machine, monkeypatch):
    monkeypatch.setitem(crossovers.ESTIMATES, "sweep", 1)
    monkeypatch.setattr(cards, "current_index", lambda: pytest.fail("CuPy would have been imported"))
    assert ge.sweep(*binary_rows(100_000)[:2]).backend == "cpu"
    assert not machine.contexts


def test_a_loop_starts_the_card_once_it_has_lost_as_much_as_starting_takes(machine, monkeypatch):
    monkeypatch.setitem(crossovers.ESTIMATES, "sweep", 1)
    truth, scores, _ = binary_rows(1000)
    saved = startup.seconds_saved(Workload.of("sweep", [Column.of("y", truth), Column.of("s", scores)]))
    monkeypatch.setattr(startup, "OPENING_SECONDS", 1.5 * saved)
    monkeypatch.setattr(startup, "COMPILING_SECONDS", 2 * saved)
    assert [ge.sweep(truth, scores).backend for _ in range(5)] == ["cpu"] * 3 + ["cuda"] * 2


@pytest.mark.parametrize(
    ("rows", "resamples", "expected"), [(10**8, 0, False), (10**10, 0, True), (10**8, 1000, True)]
)
def test_which_calls_repay_the_start_by_themselves(rows, resamples, expected):
    with ge.config(threads=2):
        workload = Workload("sweep", rows, None, resamples=resamples)
        assert startup.repays(workload, startup.OPENING_SECONDS + startup.COMPILING_SECONDS) == expected
