"""The checks must catch real faults, so each is shown a kernel that has one."""

import math

import numpy as np
import pytest

import gpueval as ge
from ci.every_kernel import launch_all
from gpueval import metrics
from gpueval.backends import cards
from gpueval.backends.cuda import card
from gpueval.backends.cuda.sources import source_of
from gpueval.execution import crossovers
from gpueval.passes import agreement
from tests.oracles import binary_rows
from tests.standin.device import KernelFault

TRUTH, SCORES, _ = binary_rows(2003)
CALLS = {
    "errors": lambda **options: ge.errors(SCORES, SCORES * 2, **options),
    "confusion": lambda **options: ge.confusion(TRUTH, TRUTH[::-1], **options),
    "sweep": lambda **options: ge.sweep(TRUTH, SCORES, **options),
}
WRONG_RESULTS = [
    ("errors", "fma(w, a, sums[field])", "fma(w, a * (1 + 1e-10), sums[field])", "reduce.absolute is"),
    ("confusion", "run_prediction = p;", "run_prediction = y;", r"histogram\[\d, \d\] is"),
    ("sweep", "factor(previous.tp, tp_scale)", "factor(now.tp, tp_scale)", "rank.twice_area is"),
]


@pytest.fixture
def plant(stand_in, monkeypatch):
    def replace(right, wrong):
        monkeypatch.setattr(card, "source_of", lambda file: source_of(file).replace(right, wrong))

    return replace


@pytest.mark.parametrize(
    ("call", "right", "wrong", "message"),
    [
        ("errors", "= value;\n  __syncthreads();", "= value;", "race|uninitialised"),
        ("errors", "  }\n  __syncthreads();\n}", "  }\n}", "race"),
        ("confusion", "= 0;\n  __syncthreads();", "= 0;", "race|uninitialised"),
        ("errors", "row + QUAD <= count)", "row < count)", "out-of-bounds read"),
        ("sweep", "packed[at] =", "packed[at + 1] =", "out-of-bounds write"),
        (
            "errors",
            "u64* partials) {\n  const Pivots",
            "u64* partials, int) {\n  const Pivots",
            "takes 5 arguments",
        ),
    ],
    ids=[
        "first barrier",
        "second barrier",
        "barrier after zeroing",
        "read overrun",
        "write overrun",
        "argument",
    ],
)
def test_the_stand_in_catches(plant, call, right, wrong, message):
    plant(right, wrong)
    with pytest.raises(KernelFault, match=message):
        CALLS[call](backend="cuda")


@pytest.mark.parametrize(("call", "right", "wrong", "field"), WRONG_RESULTS, ids=CALLS)
def test_a_wrong_result_is_caught_by_both_and_by_the_first_use_check(
    plant, monkeypatch, call, right, wrong, field
):
    plant(right, wrong)
    with pytest.raises(ge.BackendMismatch, match=rf"{field} [\d.]+ on the CPU but [\d.]+ on the GPU"):
        CALLS[call](backend="both")
    monkeypatch.setitem(crossovers.ESTIMATES, call, 1)
    with pytest.warns(RuntimeWarning, match="first-use check"):
        assert CALLS[call]().backend == "cpu"
    assert CALLS[call]().backend == "cpu"  # and without another warning
    with pytest.raises(ge.BackendMismatch, match="first-use check"):
        CALLS[call](backend="cuda")


@pytest.mark.parametrize("call", CALLS)
def test_sound_kernels_agree(to_gpu, call):
    assert CALLS[call](backend="both").backend == "both"
    assert CALLS[call](backend="both", sample_weight=abs(SCORES)).backend == "both"


@pytest.mark.parametrize(
    ("cpu", "cuda"),
    [(1.0, math.nan), (math.nan, 1.0), (math.inf, 1e308), (2**60, 2**60 + 1), (np.ones(2), np.ones(3))],
)
def test_what_never_agrees(cpu, cuda):
    with pytest.raises(ge.BackendMismatch):
        agreement.compare("field", cpu, cuda)


def test_the_first_use_checks_reach_every_kernel(to_gpu):
    assert launch_all(cards.open_card().backend) == set()


def test_sound_searches_and_segments_agree(to_gpu):
    for weights in (None, abs(SCORES) + 0.1):
        options = {"sample_weight": weights, "backend": "both"}
        assert ge.best_threshold(TRUTH, SCORES, "mcc", **options).confusion.backend == "both"
        assert (
            ge.best_threshold(TRUTH, SCORES, "cost", fp_cost=1, fn_cost=SCORES, **options).confusion.backend
            == "both"
        )
        for truth in (TRUTH, SCORES):
            assert ge.evaluate(truth, abs(SCORES) % 1, by=np.arange(2003) % 17, **options).backend == "both"


@pytest.mark.parametrize("weights", [None, "float32", "float64"])
@pytest.mark.parametrize(
    ("right", "wrong"),
    [("pairs.tp + 2 * pairs.fp", "2 * pairs.fp"), ("tp_at_first_step = rivals.tp;", "tp_at_first_step = 0;")],
    ids=["within a span", "across spans"],
)
def test_ties_that_count_nothing_fail_the_first_use_check(plant, right, wrong, weights):
    plant(right, wrong)
    with pytest.raises(ge.BackendMismatch, match=r"first-use check.*rank\.twice_pairs_won"):
        ge.sweep(TRUTH, SCORES, sample_weight=weights and np.ones(2003, weights), backend="cuda")


def test_a_wrong_search_is_caught(plant):
    plant("own_merit > merit", "own_merit < merit")
    with pytest.raises(ge.BackendMismatch, match=r"search\.merit is"):
        ge.best_threshold(TRUTH, SCORES, backend="both")


@pytest.mark.parametrize("rows", [12, 20, 300, 1000])
def test_weights_that_total_a_power_of_two_raise_no_false_alarm(to_gpu, rows):
    options = {
        "sample_weight": np.full(rows, 1 / rows),
        "by": np.arange(rows) // 2 % 2,
        "metrics": ["ks", "partial_auc(0.5)"],
    }
    assert (
        ge.evaluate(np.arange(rows) % 2, np.arange(rows) + 0.5, backend="both", **options).backend == "both"
    )


IN_THE_UNMASKED_LOOP = "const auto batch = next;", "auto batch = next; batch.prediction.low.x = 0;"


@pytest.mark.parametrize("call", CALLS)
def test_a_fault_in_the_unmasked_loop_fails_the_first_use_check(plant, call):
    plant(*IN_THE_UNMASKED_LOOP)
    with pytest.raises(ge.BackendMismatch, match="first-use check"):
        CALLS[call](backend="cuda")


def test_the_sanitizers_run_enters_the_unmasked_loop(plant):
    plant("rows.count & -(WARP * QUAD)", "rows.count + WARP * QUAD")
    with pytest.raises(KernelFault, match="out-of-bounds read"):
        launch_all(cards.open_card().backend)


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        (
            "(order_of(a) < order_of(b))",
            "(order_of(a - 1e-9) < order_of(b))",
        ),  # lets in -1, the edge of the domain
        ("is_at_most(a, b) || is_nan(a) ? a : b;", "a;"),
        ("usable &= is_finite(row.p - row.y);", "usable &= is_finite(row.y);"),
    ],
)
def test_a_fault_under_a_generated_formula_fails_the_first_use_check(plant, right, wrong):
    plant(right, wrong)
    with pytest.raises(ge.BackendMismatch, match="first-use check"), ge.config(backend="cuda"):
        metrics.mean_squared_log_error([1.0], [2.0])


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("remainder * reciprocal", "0"),
        ("(sum.low + lows.low) + rest", "rest"),
        ("TermCode::add(row, false, constants, pivots.values, totals);", ""),  # the rows left to float64
    ],
)
def test_a_fault_in_pairs_of_float32_fails_the_first_use_check(plant, right, wrong):
    plant(right, wrong)
    with pytest.raises(ge.BackendMismatch, match="first-use check"):
        CALLS["errors"](backend="cuda")


def test_a_users_formula_goes_through_the_first_use_check(plant):
    """This one is NaN unless both values are above zero, so a probe of signed values would see nothing."""
    plant("bits_of(k + (0x1p52 + 1023)) << 52", "bits_of(k + (0x1p52 + 1023)) << 52 | 1 << 22")
    metric = ge.row_metric(lambda y, p: np.log(y) + p**1.25, name="odd")
    with pytest.raises(ge.BackendMismatch, match="first-use check"):
        ge.errors([1.0], [2.0], metrics=metric, backend="cuda")
