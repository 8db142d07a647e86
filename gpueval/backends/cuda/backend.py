"""The launch functions, gathered as a `Backend`: each takes the card as its first argument."""

from gpueval.backends.cuda import (
    histogram,
    labels,
    lags,
    losses,
    multilabel,
    pricing,
    probabilities,
    ranking,
    residuals,
    row_terms,
    screening,
    segments,
)
from gpueval.backends.cuda.card import Card


class CudaBackend(Card):
    name = "cuda"

    survey = screening.survey
    narrow = screening.narrow
    distinct = labels.distinct
    encode = labels.encode
    residual_sums = residuals.residual_sums
    residual_sums_by_column = residuals.residual_sums_by_column
    split = histogram.split
    histogram = histogram.histogram
    rank = ranking.rank
    bin_probabilities = probabilities.bin_probabilities
    class_losses = probabilities.class_losses
    loss_total = losses.loss_total
    deviations = losses.deviations
    trapezoids = losses.trapezoids
    count_indicators = multilabel.count_indicators
    row_patterns = multilabel.row_patterns
    flatten = multilabel.flatten
    rank_within_rows = multilabel.rank_within_rows
    rank_carrying = ranking.rank_carrying
    price = pricing.price
    cross = segments.cross
    group = segments.group
    residual_sums_by_segment = residuals.residual_sums_by_segment
    losses_by_segment = probabilities.losses_by_segment
    rank_numbered = ranking.rank_numbered
    resample_terms = row_terms.resample_terms
    row_terms = row_terms.row_terms
    squared_windows = lags.squared_windows
