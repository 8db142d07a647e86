"""Standard errors that allow for any correlation among the rows of a cluster. Each has a value per place."""

from typing import NamedTuple

import numpy as np

from gpueval import passes
from gpueval.columns.column import Column
from gpueval.compute.clusters import Clusters
from gpueval.compute.segments import Classified
from gpueval.evaluation.ground_truth import GroundTruth
from gpueval.evaluation.inference import statistics
from gpueval.formulas.count_ratios import Counts
from gpueval.formulas.elementwise import quotient
from gpueval.formulas.sums import DIFFERENCE, WEIGHT, Term
from gpueval.lazy import cached_property
from gpueval.tallies.tally import ROUNDING_SLACK

# Here y is the number of a row's class, and p is its placement.
_PLACEMENTS_BY_CLASS = (
    Term("first_class", lambda y, p: np.where(y == 0, p, 0)),
    Term("second_class", lambda y, p: np.where(y == 0, 0, p)),
)


class ClusterSizes(NamedTuple):
    """How many clusters a value rests on. Below, h is a cluster's share of the weight."""

    clusters: np.ndarray
    # Σ h² / Σ h³, which is that number if the clusters are equal. A variance that rests on a few large
    # clusters is as uncertain as one from this many equal ones.
    effective: np.ndarray

    @property
    def degrees(self) -> np.ndarray:
        """The degrees of freedom of Student's t."""
        return np.maximum(self.effective - 1, 1)

    @property
    def small_sample_factor(self) -> np.ndarray:
        """What a sum of the clusters' squared deviations is multiplied by. It is NaN below two clusters."""
        return np.where(self.clusters > 1, quotient(self.clusters, self.clusters - 1), np.nan)


class ClusterError(NamedTuple):
    """A cluster-robust standard error, and what shows how far it can be trusted."""

    error: np.ndarray  # NaN if there are too few clusters
    sizes: ClusterSizes
    skewness: np.ndarray  # that of the estimate's distribution
    leverage: np.ndarray  # the jackknife's error as a multiple of `error`, or 1 if that is less

    def margins(self, tail: float) -> np.ndarray:
        """Return how far an interval reaches below its value, and how far above.

        A large cluster pulls the value towards itself and so hides its own deviation. Leaving it out, as the
        jackknife does, shows that deviation in full.
        """
        critical = statistics.critical_value(tail, self.sizes.degrees)
        return self.leverage * self.error * np.array(statistics.skewed_margins(critical, self.skewness))


class ClusterErrors:
    """Turns the sums of each cluster into standard errors. All the models of a call share it.

    The kernels sum the rows of each cell (see `Clusters`). The arrays that come back have a value per cell.
    """

    def __init__(self, ground_truth: GroundTruth, clusters: Clusters) -> None:
        self._ground_truth, self._scope, self._clusters = ground_truth, ground_truth.scope, clusters
        self._has_classes = ground_truth.task in ("binary", "multiclass")

    @cached_property
    def sizes(self) -> ClusterSizes:
        """The sizes for a metric of any kind. In a binary task, the rarer class sets the effective number."""
        weights = self._two_classes if self._ground_truth.task == "binary" else [self._weights]
        return self._sizes(*map(self._shares, weights))

    @cached_property
    def count_by_class(self) -> np.ndarray:
        """How many clusters have a row of each class, as [place][class]."""
        if not self._has_classes:
            return self.sizes.clusters[:, None]
        return self._clusters.count_by_class(self._ground_truth.codes, len(self._ground_truth.labels))

    def of_mean_difference(self, first: Column, second: Column) -> ClusterError:
        """Return the standard error of the weighted mean of `first - second`."""
        [totals] = self._clusters.sums(self._scope.rows(first, second), (DIFFERENCE,))
        return self.of_ratio(totals, self._weights)

    def of_ratio(self, totals: np.ndarray, weights: np.ndarray) -> ClusterError:
        """Return the standard error of Σ totals / Σ weights. A cell of no weight takes no part."""
        shares, deviations = self._shares(weights), self._deviations(totals, weights)
        sizes = self._sizes(shares)
        scale = self._by_place(abs(deviations))  # so that the squares stay within float64
        scaled = quotient(deviations, scale[self._clusters.place_of_cell])
        error = scale * np.sqrt(sizes.small_sample_factor * self._by_place(scaled * scaled))
        return self._described(error, sizes, scaled, scaled / (1 - shares))

    def of_auc(self, first: list[Column], second: list[Column] | None) -> ClusterError:
        """Return Obuchowski's standard error of one AUC, or of the difference of two, from `placements`."""
        scope, weights = self._scope, self._two_classes
        if second is not None:
            first = [
                passes.write_term(scope.backend, scope.rows(*pair), DIFFERENCE) for pair in zip(first, second)
            ]
        rows = [scope.rows(placements, self._ground_truth.codes) for placements in first]
        by_class = list(map(self._deviations, self._clusters.sums(rows, _PLACEMENTS_BY_CLASS), weights))
        variance = 2 * self.sizes.small_sample_factor * self._by_place(by_class[0] * by_class[1])
        for deviations, of_class in zip(by_class, weights):
            factor = self._sizes(self._shares(of_class)).small_sample_factor
            variance += factor * self._by_place(deviations * deviations)
        error = np.sqrt(np.maximum(variance, 0))  # the two classes may cancel, but for rounding
        moves = np.sum(np.divide(by_class, [1 - self._shares(of_class) for of_class in weights]), axis=0)
        return self._described(error, self.sizes, by_class[0] + by_class[1], moves)

    def sums_of_hits(self, classified: Classified, hit: Term) -> tuple[np.ndarray, np.ndarray]:
        """Return each cell's weight of the rows that the term counts, and its whole weight."""
        [hits] = self._clusters.sums(self._scope.rows(classified.predicted, classified.truth), (hit,))
        return hits, self._weights

    def counts_of_positive(self, classified: Classified) -> Counts[np.ndarray]:
        """Return each cell's four counts, of the positive class against the rest."""
        code = classified.positive_code
        terms = (
            Term("tp", lambda y, p: (y == code) & (p == code)),
            Term("fp", lambda y, p: (y != code) & (p == code)),
            Term("fn", lambda y, p: (y == code) & (p != code)),
            Term("tn", lambda y, p: (y != code) & (p != code)),
        )
        return Counts(*self._clusters.sums(self._scope.rows(classified.predicted, classified.truth), terms))

    def worst_case_rows(self, weights: np.ndarray) -> np.ndarray:
        """Return how many independent rows these cells are worth, if the rows of a cell are all alike."""
        return 1 / self._by_place(self._shares(weights) ** 2)

    def weights_of_class(self, code: int) -> np.ndarray:
        """Return each cell's weight of one true class, and then that of the other classes."""
        if not self._has_classes:
            return np.array([self._weights, np.zeros_like(self._weights)])
        terms = Term("inside", lambda y, p: y == code), Term("outside", lambda y, p: y != code)
        codes = self._ground_truth.codes
        return self._clusters.sums(self._scope.rows(codes, codes), terms)

    @cached_property
    def _two_classes(self) -> np.ndarray:
        return self.weights_of_class(0)

    @cached_property
    def _weights(self) -> np.ndarray:
        if self._ground_truth.task == "binary":
            return np.asarray(self._two_classes.sum(axis=0))
        codes = self._clusters.codes
        return np.asarray(self._clusters.sums(self._scope.rows(codes, codes), (WEIGHT,))[0])

    def _by_place(self, of_cells: np.ndarray) -> np.ndarray:
        return np.bincount(self._clusters.place_of_cell, of_cells, self._clusters.places)

    def _shares(self, weights: np.ndarray) -> np.ndarray:
        return np.asarray(quotient(weights, self._by_place(weights)[self._clusters.place_of_cell]))

    def _deviations(self, totals: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return each cell's Σ w (x - x̄) / W, where x̄ and W are the mean and the weight of its place."""
        mean = quotient(self._by_place(totals), self._by_place(weights))[self._clusters.place_of_cell]
        gaps = quotient(totals, weights) - mean
        return np.where(abs(gaps) <= ROUNDING_SLACK * abs(mean), 0, self._shares(weights) * gaps)

    def _sizes(self, *shares_by_class: np.ndarray) -> ClusterSizes:
        shares = np.array(shares_by_class)
        squares = shares * shares
        effective = quotient(*(self._by_place(powers.sum(axis=0)) for powers in (squares, squares * shares)))
        return ClusterSizes(self._by_place(shares.sum(axis=0) != 0), effective)

    def _described(
        self, error: np.ndarray, sizes: ClusterSizes, deviations: np.ndarray, moves: np.ndarray
    ) -> ClusterError:
        """`moves` has how far the value would move without each cell, on the scale of `deviations`."""
        squares = self._by_place(deviations**2)
        skewness = quotient(self._by_place(deviations**2 * deviations), squares**1.5)
        leverage = np.sqrt(quotient(self._by_place(moves**2), squares)) / sizes.small_sample_factor
        return ClusterError(error, sizes, np.asarray(skewness), np.fmax(leverage, 1))
