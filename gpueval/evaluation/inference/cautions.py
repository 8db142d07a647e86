"""Notes for the intervals that may hold the true value less often than their level says.

Each limit is about where the coverage of a 95% interval falls to 92%, in benchmarks/test_hard_coverage.py
or benchmarks/test_clusters.py. An array of notes has a string or None for each place.
"""

from collections.abc import Sequence

import numpy as np

from gpueval.evaluation.inference.cluster_errors import ClusterError
from gpueval.evaluation.inference.sampling_design import SamplingDesign
from gpueval.evaluation.inference.statistics import skewness
from gpueval.formulas.elementwise import worded
from gpueval.formulas.registry import builtin_name

_FEWEST_ROWS = 150
_FEWEST_OF_A_CLASS = 30
FEWEST_FOR_PAIRED_COUNTS = 100  # of a class; only the rows on which two models differ tell them apart
_FEWEST_TRIALS = 10
_FEWEST_OUTCOMES = 3
_FEWEST_MISRANKED = 6
_FEWEST_DISAGREEMENTS = 15
_MOST_SKEWNESS = 0.2
FEWEST_CLUSTERS = 50
_FEWEST_CLUSTERS_OF_A_CLASS = 15
_FEWEST_EFFECTIVE_CLUSTERS = 5
_MOST_SKEWNESS_OF_CLUSTERS = 0.5

BIASED = "resampling is biased here, so the interval is moved to allow for that, and may miss the true value"
NO_WIDTH = "the interval has no width, and may understate the uncertainty"
TOO_FEW_FOR_DELONG = "DeLong's variance needs two rows of each class"
TOO_FEW_FOR_OBUCHOWSKI = "the variance needs two clusters with rows of each class"
TOO_FEW_CLUSTERS = "the variance needs two clusters"
_FEW_CLUSTERS_DECIDE = "a few clusters decide the value"

# Each reason why an interval may be unreliable, with a mask of the places where it holds.
Causes = dict[str, np.ndarray | np.bool_]


def with_note(
    notes: np.ndarray, where: np.ndarray, note: str | Sequence[str | None] | np.ndarray
) -> np.ndarray:
    """Return the notes with `note` added at the places in `where`. It may have a text for each place."""
    if not where.any():
        return notes
    added = np.broadcast_to(np.array(note, object), notes.shape)[where]
    notes = notes.copy()
    notes[where] = [new if old is None else f"{old}; {new}" for old, new in zip(notes[where], added)]
    return notes


def with_undefined_resamples(notes: np.ndarray, is_defined: np.ndarray, resampled: np.ndarray) -> np.ndarray:
    """Return the notes, with the number of undefined resamples wherever the value itself is defined."""
    counts, total = np.isnan(resampled).sum(axis=1), resampled.shape[1]
    texts = worded(lambda count: f"undefined in {count:,} of {total:,} resamples, which are left out", counts)
    return with_note(notes, is_defined & (counts > 0), texts)


def with_first_cause(notes: np.ndarray, has_interval: np.ndarray, causes: Causes) -> np.ndarray:
    """Return the notes, with the first cause that holds at each place that has an interval."""
    remaining = has_interval
    for cause, where in causes.items():
        notes = with_note(notes, remaining & where, f"the interval may be unreliable, since {cause}")
        remaining = remaining & ~where
    return notes


def few_clusters(design: SamplingDesign) -> Causes:
    if design.clusters is None:
        return {}
    return {
        f"there are fewer than {FEWEST_CLUSTERS} clusters": design.clusters.sizes.clusters < FEWEST_CLUSTERS
    }


def few_deciding_clusters(robust: ClusterError, check_skewness: bool = True) -> Causes:
    """Find where a few clusters have most of the weight, or lie far out on one side."""
    is_skewed = check_skewness & (abs(robust.skewness) > _MOST_SKEWNESS_OF_CLUSTERS)
    return {_FEW_CLUSTERS_DECIDE: (robust.sizes.effective < _FEWEST_EFFECTIVE_CLUSTERS) | is_skewed}


def few_rows(design: SamplingDesign, fewest_of_a_class: int = _FEWEST_OF_A_CLASS) -> Causes:
    """Find where there are too few rows or clusters, in all or of some class."""
    sizes = design.class_sizes
    unit = "effective rows" if design.has_sampling_weights else "rows"
    has_small_class = ((sizes.of_class > 0) & (sizes.of_class < fewest_of_a_class)).any(axis=1)
    causes = few_clusters(design) | {
        f"there are fewer than {_FEWEST_ROWS} {unit}": sizes.total < _FEWEST_ROWS,
        f"a class has fewer than {fewest_of_a_class} {unit}": has_small_class,
    }
    if design.clusters:
        counts, fewest = design.clusters.count_by_class, _FEWEST_CLUSTERS_OF_A_CLASS
        causes[f"a class is in fewer than {fewest} clusters"] = ((counts > 0) & (counts < fewest)).any(axis=1)
    return causes


def unreliable_resamples(design: SamplingDesign, metric: str, resampled: np.ndarray) -> Causes:
    if builtin_name(metric) == "ece":
        return {"noise adds to ece": np.True_}
    by_chance = 2 * np.sqrt(6 / resampled.shape[1])  # twice the standard error of a skewness
    most = _MOST_SKEWNESS_OF_CLUSTERS if design.clusters else _MOST_SKEWNESS
    is_skewed = abs(skewness(resampled)) > most + by_chance
    if design.clusters:
        return {
            _FEW_CLUSTERS_DECIDE: (design.clusters.sizes.effective < _FEWEST_EFFECTIVE_CLUSTERS) | is_skewed
        }
    return {"a few rows decide the value": is_skewed}


def with_lone_clusters(notes: np.ndarray, is_defined: np.ndarray, design: SamplingDesign) -> np.ndarray:
    """Return the notes, with why there is no interval wherever all the rows are in one cluster."""
    if design.clusters is None:
        return notes
    return with_note(notes, is_defined & (design.clusters.sizes.clusters < 2), TOO_FEW_CLUSTERS)


def near_perfect_auc(design: SamplingDesign, auc: np.ndarray) -> Causes:
    """Find where only a few rows of the rarer class keep the AUC from being 0 or 1."""
    misranked = np.minimum(auc, 1 - auc) * design.class_sizes.of_class.min(axis=1)
    return {"few rows are ranked against the rest": misranked < _FEWEST_MISRANKED}


def few_outcomes(share: np.ndarray, trials: np.ndarray) -> Causes:
    """Find where Wilson's interval is unsafe. It is safe with no row on one side, but not with one or two."""
    rarer = np.minimum(share, 1 - share) * trials
    is_few = (trials < _FEWEST_TRIALS - 0.5) | (rarer < _FEWEST_OUTCOMES - 0.5)
    return {"a few rows decide the value": is_few & (rarer > 0)}


def few_disagreements(rows: np.ndarray) -> Causes:
    return {f"the models differ on fewer than {_FEWEST_DISAGREEMENTS} rows": rows < _FEWEST_DISAGREEMENTS}
