"""Skipping spans by their bounds must never change what a search finds."""

import numpy as np
import pytest

import gpueval as ge
from gpueval.backends import spans
from gpueval.backends.cpu import ranking
from gpueval.formulas.registry import METRICS
from tests.oracles import binary_rows

pytestmark = pytest.mark.usefixtures("backend")

OBJECTIVES = [
    f"{name}(0.3)" if metric.parameter else name
    for name, metric in METRICS.items()
    if metric.tally is ge.Confusion and metric.direction != "none"
]
OPTIONS = [
    {},
    {"at_least": {"precision": 0.8}},
    {"at_least": {"recall": 1}},
    {"at_least": {"mcc": 0.99}},
    {"at_least": {"kappa": 0.1}, "at_most": {"fpr": 0.2, "cost": 900}, "fp_cost": 1, "tp_cost": -0.3},
]


@pytest.fixture
def searched_shares(monkeypatch):
    """Makes spans short, and records the share of them that each search visits."""
    monkeypatch.setattr(ranking, "SPAN_ROWS", 128)
    shares, contenders = [], spans.contenders

    def recorded(*arguments):
        shares.append((chosen := contenders(*arguments)).mean())
        return chosen

    monkeypatch.setattr(spans, "contenders", recorded)
    return shares


def outcome(sweep, objective, options):
    try:
        return sweep.best(objective, **options)[:2]
    except ge.InputError as error:
        return str(error)


@pytest.mark.parametrize("seed", range(6))
def test_the_winner_is_that_of_a_full_search(monkeypatch, searched_shares, seed):
    truth, scores, weights = binary_rows(3000, seed)
    scores = [scores, scores.round(), scores + 9 * truth][seed // 2]
    sweep = ge.sweep(truth, scores, sample_weight=weights if seed % 2 else None)
    searches = [(name, OPTIONS[(at + seed) % len(OPTIONS)]) for at, name in enumerate(OBJECTIVES)]
    searches += [(name, {}) for name in ("recall", "npv", "precision")] + [("cost", OPTIONS[-1])]
    bounded = [outcome(sweep, *search) for search in searches]
    assert min(searched_shares) < 0.5
    monkeypatch.setattr(spans, "_FEWEST_BOUNDED_SPANS", np.inf)
    assert bounded == [outcome(sweep, *search) for search in searches]
