"""A card sums a row of narrow probabilities in pairs of float32, and must still agree with the CPU."""

import numpy as np
import pytest

from gpueval import passes
from gpueval.backends import cards
from gpueval.backends.term_code import every_matrix_term
from gpueval.columns.column import Column, Rows
from gpueval.execution.both import BothBackends
from gpueval.tallies.calibration_terms import UNNORMALISED, unnormalised_term

ROWS = 301


def score_on_both(truth, scores, logits=False, keep=None):
    """Raise unless the back ends agree on each row. One block takes them all, so that a warp has many."""
    terms, written = every_matrix_term(logits)
    terms = tuple(unnormalised_term(1e-7) if term.name == UNNORMALISED else term for term in terms)
    keep = None if keep is None else Column.of("keep", keep)
    rows = Rows(Column.of("y", truth), Column.of("p", scores), None, keep)
    return passes.score_classes(
        BothBackends(cards.open_card().backend.limited_to(1)), rows, logits, terms, written
    )


@pytest.mark.parametrize("width", [2, 9, 70, 600])
def test_certain_rows_beside_others_of_every_size(to_gpu, width):
    random = np.random.default_rng(width)
    truth = random.integers(width, size=ROWS)
    scores = random.random((ROWS, width)) * 2.0 ** -random.integers(155, size=(ROWS, 1))
    scores[np.arange(ROWS), truth] = random.choice([1, 1, 1, 1 - 2**-24, 0, 1e-42], ROWS)
    score_on_both(truth, scores.astype(np.float32))


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("width", [3, 70, 600])
def test_the_same_rows_count_as_unnormalised(to_gpu, dtype, width):
    random = np.random.default_rng(width)
    scores = random.dirichlet(np.full(width, 0.2), ROWS) * random.uniform(1 - 2e-7, 1 + 2e-7, (ROWS, 1))
    assert score_on_both(random.integers(width, size=ROWS), scores.astype(dtype)).sums[UNNORMALISED]


def test_scores_that_would_overflow_float32(to_gpu):
    random = np.random.default_rng(0)
    scores = random.random((ROWS, 40)) * random.choice([1, -1, 1e25, -1e25, 3e38], (ROWS, 1))
    assert score_on_both(random.integers(40, size=ROWS), scores.astype(np.float32)).is_outside


@pytest.mark.parametrize("logits", [False, True])
@pytest.mark.parametrize("rows", [1, 3, 127, 128, 129, 517])
def test_each_row_is_scored_once_whichever_lane_holds_it(to_gpu, logits, rows):
    random = np.random.default_rng(rows)
    for width in (20, 140):
        scores = random.dirichlet(np.ones(width), rows).astype(np.float32)
        score_on_both(random.integers(width, size=rows), scores, logits, random.random(rows) < 0.9)
