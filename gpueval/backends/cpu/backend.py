"""The CPU kernels, gathered as a `Backend`."""

from gpueval.backends.cpu import (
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
from gpueval.inputs.column import Column


class CpuBackend:
    name = "cpu"

    adopt = staticmethod(Column.on_host)
    adopt_into = staticmethod(lambda column, _: column.on_host())
    survey = staticmethod(screening.survey)
    narrow = staticmethod(screening.narrow)
    distinct = staticmethod(labels.distinct)
    encode = staticmethod(labels.encode)
    residual_sums = staticmethod(residuals.residual_sums)
    residual_sums_by_column = staticmethod(residuals.residual_sums_by_column)
    split = staticmethod(histogram.split)
    histogram = staticmethod(histogram.histogram)
    rank = staticmethod(ranking.rank)
    bin_probabilities = staticmethod(probabilities.bin_probabilities)
    class_losses = staticmethod(probabilities.class_losses)
    loss_total = staticmethod(losses.loss_total)
    deviations = staticmethod(losses.deviations)
    trapezoids = staticmethod(losses.trapezoids)
    count_indicators = staticmethod(multilabel.count_indicators)
    row_patterns = staticmethod(multilabel.row_patterns)
    flatten = staticmethod(multilabel.flatten)
    rank_within_rows = staticmethod(multilabel.rank_within_rows)
    rank_carrying = staticmethod(ranking.rank_carrying)
    price = staticmethod(pricing.price)
    cross = staticmethod(segments.cross)
    group = staticmethod(segments.group)
    residual_sums_by_segment = staticmethod(residuals.residual_sums_by_segment)
    losses_by_segment = staticmethod(probabilities.losses_by_segment)
    rank_numbered = staticmethod(ranking.rank_numbered)
    resample_terms = staticmethod(row_terms.resample_terms)
    row_terms = staticmethod(row_terms.row_terms)
    squared_windows = staticmethod(lags.squared_windows)
