"""The terms of a `Calibration`, for a column or a matrix of probabilities or logits.

The type of the probabilities decides how they are clipped and binned. Logits have None in its place.
"""

from collections.abc import Callable
from functools import cache
from itertools import pairwise

import numpy as np

from gpueval.columns.number_types import BY_NAME, NumberType, lowest_flagged
from gpueval.formulas.expressions import Expression, Operand
from gpueval.formulas.registry import RowFormula
from gpueval.formulas.sums import Term, with_weight

DEFAULT_BINS = 10
FLOAT32_EPSILON = 2.0**-23
GAPS = [f"gap {index}" for index in range(DEFAULT_BINS)]  # the names of the sums of p - y in each bin
UNNORMALISED = "unnormalised"
POSITIVES = Term("positives", lambda y, p: y, "count")

# What the pass `score_classes` finds in a row of a matrix, for terms to read: the true class's score, the
# best of the other scores, and the others' sum and sum of squares. Of logits, it sums exp(logit - best).
# In the terms of that pass, y is 1 if the top class is right, and p is the number of classes that come
# before the true one.
FINDINGS = "true_score", "best_other", "other_total", "other_squares"


def clip_of(scores: NumberType) -> float:
    """Return how near to 0 and 1 log loss lets a probability be: its type's epsilon, but at most float32's.

    The epsilon of bfloat16 is 1/128, which would lift every probability of a model with a thousand classes.
    """
    return min(scores.epsilon, FLOAT32_EPSILON)


def bin_edges(probabilities: NumberType | None) -> tuple[float, ...]:
    """Return the inner edges of the bins of ece, for probabilities of this type or, with None, from logits.

    They are rounded to the type, as thresholds are, so 0.1 is in one bin whatever its type. For logits they
    are rounded to float32, so that a last bit of a softmax cannot decide the bin of a probability such as
    0.1.
    """
    inner = np.linspace(0, 1, DEFAULT_BINS + 1)[1:-1].tolist()
    number_type = probabilities or BY_NAME["float32"]
    return tuple(
        float(lowest_flagged(edge, number_type) or 0) if number_type.kind == "f" else edge for edge in inner
    )


def sigmoid(logit: Expression) -> Expression:
    smaller = np.exp(-abs(logit))
    return Expression.of(np.where(logit < 0, smaller, 1) / (1 + smaller))


def _clipped_loss(chance: Operand, clip: float) -> Operand:
    return -np.log(np.clip(chance, clip, 1 - clip))


def _terms_by_metric(log_loss: RowFormula, brier: RowFormula, gaps: list[Term]) -> dict[str, list[Term]]:
    losses = [Term("log_loss", log_loss)]
    return {"log_loss": losses, "perplexity": losses, "brier": [Term("brier", brier)], "ece": gaps}


def _gap_terms(edges: tuple[float, ...], probability: Callable[[Expression], Expression]) -> list[Term]:
    def gap(name: str, low: float, high: float) -> Term:
        return Term(
            name,
            lambda y, p: np.where((low < probability(p)) & (probability(p) <= high), probability(p) - y, 0),
        )

    return [gap(name, *ends) for name, ends in zip(GAPS, pairwise([-1, *edges, 1]))]


@cache
def probability_terms(probabilities: NumberType, clip: float | None = None) -> dict[str, list[Term]]:
    """Return the terms of each metric, where y is 1 or 0 and p is the probability of 1."""
    return _terms_by_metric(
        lambda y, p: _clipped_loss(np.where(y, p, 1 - p), clip or clip_of(probabilities)),
        lambda y, p: np.where(y, 1 - p, p) ** 2,  # this shares its subtraction with the log loss
        _gap_terms(bin_edges(probabilities), lambda p: p),
    )


@cache
def terms_beside_bins(probabilities: NumberType) -> tuple[Term, ...]:
    """Return the terms that are summed beside the bins of `calibration`."""
    by_metric = probability_terms(probabilities)
    return with_weight([*by_metric["log_loss"], *by_metric["brier"], POSITIVES])


@cache
def logit_terms() -> dict[str, list[Term]]:
    """Return the terms of each metric, where y is 1 or 0 and p is the logit of 1. Nothing is clipped."""

    def against_truth(y: Expression, p: Expression) -> Expression:
        return Expression.of(np.where(y, -p, p))

    return _terms_by_metric(
        lambda y, p: np.maximum(against_truth(y, p), 0) + np.log1p(np.exp(-abs(p))),
        lambda y, p: sigmoid(against_truth(y, p)) ** 2,
        _gap_terms(bin_edges(None), sigmoid),
    )


def _matrix_values(probabilities: NumberType | None, clip: float | None) -> tuple[Operand, Operand, Operand]:
    """Return a row's log loss, its Brier score and the probability of its top class."""
    truth, best, others, squares = map(Expression.input, FINDINGS)
    if probabilities is not None:
        loss = _clipped_loss(truth, clip or clip_of(probabilities))
        return loss, (1 - truth) ** 2 + squares, np.maximum(truth, best)
    # Every exponential is taken relative to the highest logit, so none overflows.
    lead = best - truth
    smaller = np.exp(-abs(lead))
    of_truth, scale = np.where(lead > 0, smaller, 1), np.where(lead > 0, 1, smaller)
    past_one = np.maximum(others * scale + (of_truth - 1), 0)
    confidence = 1 / (1 + past_one)
    share = scale * confidence
    return np.maximum(lead, 0) + np.log1p(past_one), (others * share) ** 2 + squares * share**2, confidence


@cache
def matrix_terms(probabilities: NumberType | None, clip: float | None = None) -> dict[str, list[Term]]:
    """Return the terms that `score_classes` sums for each metric."""
    loss, brier, confidence = _matrix_values(probabilities, clip)
    gaps = _gap_terms(bin_edges(probabilities), lambda p: Expression.of(confidence))
    return _terms_by_metric(lambda y, p: loss, lambda y, p: brier, gaps)


@cache
def terms_to_write(probabilities: NumberType | None) -> dict[str, Term]:
    """Return the term that `score_classes` writes for each metric, if segments or intervals need the rows."""
    loss, brier, confidence = _matrix_values(probabilities, None)
    losses = Term("losses", lambda y, p: loss)
    briers, confidences = Term("briers", lambda y, p: brier), Term("confidences", lambda y, p: confidence)
    return {"log_loss": losses, "perplexity": losses, "brier": briers, "ece": confidences}


@cache
def terms_on_written_columns(probabilities: NumberType | None) -> dict[str, list[Term]]:
    """Return the terms of each metric, where p is its written value, and y is 1 if the top class is right."""
    return _terms_by_metric(lambda y, p: p, lambda y, p: p, _gap_terms(bin_edges(probabilities), lambda p: p))


@cache
def unnormalised_term(tolerance: float) -> Term:
    """Return the count of a matrix's rows whose probabilities sum to further from 1 than this."""
    truth, _, others, _ = map(Expression.input, FINDINGS)
    return Term(UNNORMALISED, lambda y, p: abs(others + truth - 1) > tolerance, "count")
