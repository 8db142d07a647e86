"""The CPU kernels, gathered as a `Backend`."""

from gpueval.backends.cpu import histogram, labels, probabilities, ranking, residuals, screening
from gpueval.inputs.column import Column


class CpuBackend:
    name = "cpu"

    adopt = staticmethod(Column.on_host)
    survey = staticmethod(screening.survey)
    narrow = staticmethod(screening.narrow)
    distinct = staticmethod(labels.distinct)
    encode = staticmethod(labels.encode)
    residual_sums = staticmethod(residuals.residual_sums)
    split = staticmethod(histogram.split)
    histogram = staticmethod(histogram.histogram)
    rank = staticmethod(ranking.rank)
    bin_probabilities = staticmethod(probabilities.bin_probabilities)
    class_losses = staticmethod(probabilities.class_losses)
