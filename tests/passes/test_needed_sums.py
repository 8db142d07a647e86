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
    names = {k: f"top_k_accuracy({k})" for k in range(1, 30)}
    report = route(CLASSES, MATRIX, metrics=[*names.values(), "log_loss"])
    assert report.value("log_loss") == close(sk.log_loss(CLASSES, MATRIX))
    for k, name in names.items():
        assert report.value(name) == close(sk.top_k_accuracy_score(CLASSES, MATRIX, k=k))


def test_too_many_values_of_k():
    with pytest.raises(ge.InputError, match="limited to 100 values of k"):
        ge.evaluate(CLASSES, MATRIX, metrics=[f"top_k_accuracy({k})" for k in range(1, 102)])


def test_more_terms_than_one_loop_takes(backend):
    """The moments of the error come first among the terms, and those of the truth last."""
    names = ["explained_variance", "pearson", *(f"pinball({q / 41})" for q in range(1, 24))]
    columns, options = (CLASSES + 1e6, CLASSES + SCORES + 1e6), {"by": FLAGS, "ci": 0.9, "resamples": 40}
    together = ge.evaluate(*columns, metrics=names, task="regression", **options).to_records()
    for name in (names[0], names[1], names[2], names[-1]):
        alone = ge.evaluate(*columns, metrics=name, task="regression", **options).to_records()
        ours = [record for record in together if record["metric"] == alone[0]["metric"]]
        for field in ("value", "lower", "upper"):
            assert [record[field] for record in ours] == [close(record[field]) for record in alone]
