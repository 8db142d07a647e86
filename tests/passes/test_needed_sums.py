"""A call computes only the sums that its metrics need, whichever pass takes them."""

import numpy as np
import pytest
from sklearn import metrics as sk

import gpueval as ge
from gpueval import metrics
from gpueval.formulas.sums import Term
from gpueval.passes.declaration import Pass
from tests.oracles import close

_random = np.random.default_rng(0)
CLASSES, MATRIX = np.arange(300) % 30, _random.dirichlet(np.ones(30), 300)
FLAGS, SCORES = CLASSES % 2, _random.random(300)


@pytest.fixture
def term_names(monkeypatch):
    """The names of all terms that passes are given, apart from the weight."""
    names, run = set(), Pass.__call__

    def noting(self, backend, *arguments):
        for argument in arguments:
            terms = getattr(argument, "terms", argument)  # the plan of running totals holds its own
            if type(terms) is tuple:
                names.update(term.name for term in terms if isinstance(term, Term) and term.name != "weight")
        return run(self, backend, *arguments)

    monkeypatch.setattr(Pass, "__call__", noting)
    return names


def accumulated(truth, prediction, **options):
    total = ge.Accumulator(task="multiclass", **options)
    total.update(truth, prediction)
    return total.result()


# `positives` settles the classes, and `unnormalised` is for the warning that rows do not sum to 1.
CALLS = {
    "mse": (lambda: metrics.mean_squared_error(FLAGS, SCORES), {"squared"}),
    "brier": (lambda: metrics.brier_score_loss(FLAGS, SCORES), {"brier", "positives"}),
    "log loss": (lambda: metrics.log_loss(FLAGS, SCORES), {"log_loss", "positives"}),
    "log loss of a matrix": (lambda: metrics.log_loss(CLASSES, MATRIX), {"log_loss", "unnormalised"}),
    "top k": (lambda: metrics.top_k_accuracy_score(CLASSES, MATRIX, k=3), {"top 3"}),
    "evaluate": (lambda: ge.evaluate(FLAGS, SCORES, metrics="brier"), {"brier"}),
    "accuracy of logits": (lambda: ge.evaluate(CLASSES, MATRIX, metrics="accuracy", logits=True), set()),
    "segments": (
        lambda: ge.evaluate(CLASSES, MATRIX, metrics="brier", logits=True, by=FLAGS),
        {"brier", "briers"},
    ),
    "running totals": (lambda: accumulated(CLASSES, MATRIX, metrics="perplexity", logits=True), {"log_loss"}),
}


@pytest.mark.parametrize("name", CALLS)
def test_the_terms_of_a_call(term_names, name):
    call, expected = CALLS[name]
    with ge.config(backend="cpu"):
        call()
    assert term_names == expected


@pytest.mark.parametrize("route", [ge.evaluate, accumulated])
def test_many_values_of_k_at_once(backend, route):
    report = route(CLASSES, MATRIX, metrics=[f"top_k_accuracy({k})" for k in range(1, 21)])
    for k in range(1, 21):
        assert report.value(f"top_k_accuracy({k})") == close(sk.top_k_accuracy_score(CLASSES, MATRIX, k=k))
