"""Notes for the intervals that may hold the true value less often than their level says.

Each limit is about where the coverage of a 95% interval falls to 92%, in benchmarks/test_hard_coverage.py.
"""

from typing import Any

import numpy as np

from gpueval.evaluation.inference.sampling_design import SamplingDesign
from gpueval.evaluation.inference.statistics import skewness
from gpueval.formulas.elementwise import worded
from gpueval.formulas.registry import builtin_name

_FEWEST_ROWS = 150
_FEWEST_OF_A_CLASS = 30
FEWEST_FOR_PAIRED_COUNTS = 100  # only the rows on which two models differ tell them apart
_FEWEST_TRIALS, _FEWEST_OUTCOMES = 10, 3
_FEWEST_MISRANKED = 6
_FEWEST_DISAGREEMENTS = 15
_MOST_SKEWNESS = 0.2

BIASED = "resampling is biased here, so the interval is moved to allow for that, and may miss the true value"
NO_WIDTH = "the interval has no width, and may understate the uncertainty"
TOO_FEW_FOR_DELONG = "DeLong's variance needs two rows of each class"


def noted(notes: np.ndarray, where: np.ndarray, note: Any) -> np.ndarray:
    """Adds a note, or an array of them, to those that are there."""
    if not where.any():
        return notes
    added, notes = np.broadcast_to(np.array(note, object), notes.shape)[where], notes.copy()
    notes[where] = [new if old is None else f"{old}; {new}" for old, new in zip(notes[where], added)]
    return notes


def noting_undefined(notes: np.ndarray, defined: np.ndarray, resampled: np.ndarray) -> np.ndarray:
    counts, total = np.isnan(resampled).sum(axis=1), resampled.shape[1]
    words = worded(lambda count: f"undefined in {count:,} of {total:,} resamples, which are left out", counts)
    return noted(notes, defined & (counts > 0), words)


Causes = dict[str, Any]  # why an interval may be unreliable, and at which places


def cautioned(notes: np.ndarray, has_interval: np.ndarray, causes: Causes) -> np.ndarray:
    """Adds the first cause that holds at each place."""
    for cause, where in causes.items():
        notes = noted(notes, has_interval & where, f"the interval may be unreliable, since {cause}")
        has_interval = has_interval & ~where
    return notes


def few_rows(design: SamplingDesign, fewest_of_a_class: int = _FEWEST_OF_A_CLASS) -> Causes:
    sizes = design.class_sizes
    counted = "effective rows" if design.sampling else "rows"
    has_thin_class = ((sizes.own > 0) & (sizes.own < fewest_of_a_class)).any(axis=1)
    return {
        f"there are fewer than {_FEWEST_ROWS} {counted}": sizes.total < _FEWEST_ROWS,
        f"a class has fewer than {fewest_of_a_class} {counted}": has_thin_class,
    }


def of_resamples(metric: str, resampled: np.ndarray) -> Causes:
    if builtin_name(metric) == "ece":
        return {"noise adds to ece": np.True_}
    chance = 2 * np.sqrt(6 / resampled.shape[1])  # twice the standard error of a skewness
    return {"a few rows decide the value": abs(skewness(resampled)) > _MOST_SKEWNESS + chance}


def near_perfect(design: SamplingDesign, auc: np.ndarray) -> Causes:
    misranked = np.minimum(auc, 1 - auc) * design.class_sizes.own.min(axis=1)
    return {"few rows are ranked against the rest": misranked < _FEWEST_MISRANKED}


def few_outcomes(share: np.ndarray, trials: np.ndarray) -> Causes:
    """Wilson's interval is safe with no row on one side, but not with one or two."""
    rarer = np.minimum(share, 1 - share) * trials
    is_few = (trials < _FEWEST_TRIALS - 0.5) | (rarer < _FEWEST_OUTCOMES - 0.5)
    return {"a few rows decide the value": is_few & (rarer > 0)}


def few_disagreements(rows: np.ndarray) -> Causes:
    return {f"the models differ on fewer than {_FEWEST_DISAGREEMENTS} rows": rows < _FEWEST_DISAGREEMENTS}
