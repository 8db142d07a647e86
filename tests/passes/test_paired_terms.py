"""A card sums the terms of float32 rows in pairs of float32, and must still agree with the CPU's float64."""

import numpy as np
import pytest

import gpueval as ge
from gpueval import passes
from gpueval.backends import cards
from gpueval.backends.cuda.paired_terms import paired_class
from gpueval.backends.term_code import code_for
from gpueval.columns.column import Column, Rows
from gpueval.execution.both import BothBackends
from gpueval.formulas.registry import METRICS
from gpueval.formulas.sums import Term, with_weight
from gpueval.tallies.errors import JOINT_MOMENTS, USUAL_TERMS

ROWS = 1501
JUST_ABOVE_ONE = 1 + 2.0**-30 + 2.0**-52  # two floats do not hold it
CHOICES = with_weight(
    [
        Term("a", lambda y, p: np.where(p < y, 3 * (y - p), p - y)),
        Term("b", lambda y, p: np.maximum(0.9 * (y - p), -0.1 * (y - p))),
        Term("c", lambda y, p: np.minimum(y * p, y / p)),
        Term("d", lambda y, p: np.where(y + p == 0, 0, (y - p) / (abs(y) + abs(p)))),
    ]
)
DECISIONS = with_weight(
    [
        Term("a", lambda y, p: y + p < JUST_ABOVE_ONE, "count"),
        Term("b", lambda y, p: y + p == JUST_ABOVE_ONE, "count"),
        Term("c", lambda y, p: p - y <= p, "count"),
        Term("d", lambda y, p: y <= 0.1, "count"),
        Term("e", lambda y, p: (y * p > 0) & ~(y == p), "count"),
        Term("f", lambda y, p: (y + p) - JUST_ABOVE_ONE),
    ]
)
TERMS = {"usual": USUAL_TERMS, "joint": with_weight([JOINT_MOMENTS]), "choices": CHOICES, "tests": DECISIONS}


def sum_on_both(terms, truth, prediction, pivots=None, keep=None):
    """Raise unless the back ends agree. One block takes all rows, so that each thread has many."""
    columns = (Column.of("x", np.asarray(values, np.float32)) for values in (truth, prediction))
    rows = Rows(*columns, None, None if keep is None else Column.of("keep", keep))
    both = BothBackends(cards.open_card().backend.limited_to(1))
    return passes.reduce(both, rows, terms, None, pivots, None)


@pytest.mark.parametrize("name", TERMS)
def test_these_terms_are_summed_in_pairs(name):
    assert paired_class(code_for(TERMS[name]).spec)


@pytest.mark.parametrize("name", ["mse", "mae", "mape", "wape", "r2", "pearson", "max_error"])
def test_these_metrics_are_summed_in_pairs(name):
    assert paired_class(code_for(with_weight(METRICS[name].needs())).spec)


@pytest.mark.parametrize(
    "term",
    [
        Term("cancels", lambda y, p: y * y - p * p),
        Term("decides", lambda y, p: y / p < 0.1),
        Term("largest", lambda y, p: y / p, "largest"),
        Term("moments", lambda y, p: y * p, "moments"),
        Term("gathers error", lambda y, p: (y / p) ** 8),
        Term("logarithm", lambda y, p: np.log(y)),
    ],
    ids=lambda term: term.name,
)
def test_what_pairs_could_get_wrong_stays_in_float64(term):
    assert paired_class(code_for((term,)).spec) is None


@pytest.mark.parametrize("name", TERMS)
def test_rows_of_every_size(to_gpu, name):
    """Each size has a sum of its own, since a large row would hide the error of a small one."""
    random = np.random.default_rng(0)
    exponents = [-147, -127, -110, -71, -69, -52, -35, -12, 0, 30, 50, 64, 99, 101, 126]
    for of_truth in exponents:
        truth = random.uniform(-2, 2, 131) * 2.0**of_truth
        sum_on_both(TERMS[name], truth, truth * (1 + random.normal(size=131) * 1e-6))
        for of_prediction in exponents:
            sum_on_both(TERMS[name], truth, random.uniform(1, 2, 131) * 2.0**of_prediction)


@pytest.mark.parametrize("name", TERMS)
def test_hard_rows_among_plain_ones(to_gpu, name):
    random = np.random.default_rng(1)
    limits = np.finfo(np.float32)
    for hard in (0.0, -0.0, limits.smallest_subnormal, limits.tiny, 1e-25, 1e25, limits.max):
        columns = random.normal(size=(2, 6 * ROWS))
        columns = np.where(random.random(columns.shape) < 0.05, hard * np.sign(columns), columns)
        sum_on_both(TERMS[name], *columns)
        sum_on_both(TERMS[name], *columns, keep=random.random(6 * ROWS) < 0.7)


@pytest.mark.parametrize("offset", [1, 1e3, 1.6e7, 1e12])
def test_moments_about_a_large_offset(to_gpu, offset):
    random = np.random.default_rng(2)
    near = (offset * (1 + random.normal(size=ROWS) * 1e-7)).astype(np.float32).astype(float)
    for scale in (1e-4, 1e-7, 1e-9, 1e-12):  # float64 rounds the difference of values so far apart
        small = (offset * scale * random.uniform(1, 1.001, ROWS)).astype(np.float32).astype(float)
        for truth, prediction in ((near, small), (small, np.full(ROWS, near[0])), (near, near[::-1])):
            sum_on_both(USUAL_TERMS, truth, prediction)
            sum_on_both(USUAL_TERMS, truth, prediction, [np.mean(prediction - truth), np.mean(truth)])


def test_comparisons_decide_as_in_float64(to_gpu):
    steps = np.arange(-40, 41)
    for truth, prediction in [
        (np.ones(81), 2.0**-30 + steps * 2.0**-53),
        (np.full(81, 1 + 2.0**-23), 2.0**-30 - 2.0**-23 + steps * 2.0**-47),
        (2.0 ** (steps - 50), np.ones(81)),
        (np.float32(0.1) + steps * 2.0**-27, np.full(81, 0.1)),
    ]:
        for row in zip(truth, prediction):
            sum_on_both(DECISIONS, *np.array(row)[:, None])


def test_a_long_run_of_equal_rows_gathers_no_error(to_gpu):
    sum_on_both(USUAL_TERMS, np.full(100_000, 0.7), np.full(100_000, 0.0123), [0.1, 1 / 3])


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_bad_row_is_refused_though_no_term_reads_it(to_gpu, bad):
    prediction = np.ones(ROWS, np.float32)
    prediction[700] = bad
    metric = ge.row_metric(lambda y, p: y, name="truth")
    with pytest.raises(ge.InputError, match="700"):
        ge.errors(to_gpu(np.ones(ROWS, np.float32)), to_gpu(prediction), metrics=metric)


def test_the_same_rows_give_the_same_bits(to_gpu):
    random = np.random.default_rng(3)
    columns = (random.normal(size=(2, 20_011)) * random.choice([1, 1, 1e-40], 20_011)).astype(np.float32)
    first, second = (ge.errors(*map(to_gpu, columns)) for _ in range(2))
    assert (first.mse, first.mape, first.r2, first.bias) == (second.mse, second.mape, second.r2, second.bias)
