"""The options of intervals and tests, and the method that each metric gets."""

from dataclasses import dataclass
from numbers import Integral, Real

from gpueval.compute.resampling import HIT, MISS
from gpueval.exceptions import InputError
from gpueval.formulas import count_ratios
from gpueval.formulas.registry import builtin_name, find_metric
from gpueval.wording import Option

# The methods, as a record names them.
BOOTSTRAP = "bootstrap"
DELONG = "delong"
WILSON = "wilson"
MCNEMAR = "mcnemar"
LINEARISED = "linearised"  # takes the place of the last two when there are sampling weights
PAIRED_T = "paired-t"
DIEBOLD_MARIANO = "diebold-mariano"
OBUCHOWSKI = "obuchowski"  # takes the place of DeLong's method when the rows are in clusters
CLUSTER_ROBUST = "cluster-robust"  # then serves every proportion, and every mean over the rows
BY_PLACEMENTS = (DELONG, OBUCHOWSKI)

MOST_RESAMPLES = 1_000_000
MOST_LAGS = 10_000

# The metrics that DeLong's method serves, each with its standard error as a multiple of the AUC's.
AUC_MULTIPLES = {"roc_auc": 1, "gini": 2}
# The proportions of all rows, each with the term that is 1 for a row that it counts.
HIT_TERMS = {"accuracy": HIT, "error_rate": MISS}
# The proportions that are read from the positive class's tp, fp, fn and tn.
CLASS_PROPORTIONS = {
    "precision": count_ratios.PRECISION,
    "recall": count_ratios.RECALL,
    "sensitivity": count_ratios.RECALL,
    "specificity": count_ratios.SPECIFICITY,
    "npv": count_ratios.NPV,
    "fpr": count_ratios.FPR,
    "fnr": count_ratios.FNR,
    "predicted_positive_rate": count_ratios.PREDICTED_POSITIVE_RATE,
}


@dataclass(frozen=True)
class InferenceOptions:
    """The options of the same names in `evaluate` and `compare`. They are checked when it is made."""

    ci: float | None
    method: str = "auto"
    resamples: int = 1000
    seed: int = 0
    weight_kind: str = "sampling"
    lags: int = 0

    def __post_init__(self) -> None:
        if self.ci is not None and not (isinstance(self.ci, Real) and 0 < float(self.ci) < 1):
            raise InputError(
                f"ci must be a level between 0 and 1, such as 0.95, not {self.ci!r}", option="ci"
            )
        if self.method not in ("auto", BOOTSTRAP):
            raise InputError(f'method must be "auto" or "bootstrap", not {self.method!r}', option="method")
        if self.weight_kind not in ("sampling", "frequency"):
            raise InputError(
                f'weight_kind must be "sampling" or "frequency", not {self.weight_kind!r}',
                option="weight_kind",
            )
        self._check_integer("resamples", 2, MOST_RESAMPLES)
        self._check_integer("seed", 0, 2**64 - 1)
        self._check_integer("lags", 0, MOST_LAGS)

    def _check_integer(self, name: str, low: int, high: int) -> None:
        """Check a field's range, and turn a numpy integer into a Python one."""
        value = getattr(self, name)
        if not isinstance(value, Integral) or isinstance(value, bool) or not low <= int(value) <= high:
            raise InputError(
                f"{name} must be a whole number from {low} to {high:,}, not {value!r}", option=name
            )
        object.__setattr__(self, name, int(value))

    @property
    def tail(self) -> float:
        """The chance on each side of an interval, such as 0.025."""
        assert self.ci is not None
        return (1 - float(self.ci)) / 2

    @property
    def level(self) -> str:
        """The confidence level as text, such as "95%"."""
        assert self.ci is not None
        return f"{100 * float(self.ci):.10g}%"

    def interval_method(self, metric: str, task: str, sampling: bool, clustered: bool = False) -> str | None:
        """Return the method of a metric's interval, or None if it has none.

        `sampling` says that the rows have sampling weights, and `clustered` that they are in clusters.
        """
        definition = find_metric(metric).metric
        if definition.why_no_interval:
            return None
        if self.method == BOOTSTRAP:
            return BOOTSTRAP
        if clustered and definition.is_mean and task != "multilabel":
            return CLUSTER_ROBUST
        if not builtin_name(metric):
            return BOOTSTRAP
        if metric in HIT_TERMS or metric in CLASS_PROPORTIONS:
            return CLUSTER_ROBUST if clustered else LINEARISED if sampling else WILSON
        if metric in AUC_MULTIPLES and task == "binary":
            return OBUCHOWSKI if clustered else DELONG
        return BOOTSTRAP

    def test_method(self, metric: str, task: str, sampling: bool, clustered: bool = False) -> str:
        """Return the method of a metric's paired test, or raise if it has none that fits the options."""
        definition = find_metric(metric).metric
        if definition.why_no_interval:
            raise InputError(f"{metric} has no test, since {definition.why_no_interval}", option="metric")
        if clustered and self.lags:
            raise InputError(
                Option("lags"),
                " cannot be combined with ",
                Option("cluster_by"),
                ", which already allows for any correlation within a cluster; make each series a cluster",
            )
        if definition.is_mean and self.method != BOOTSTRAP and task != "multilabel":
            return CLUSTER_ROBUST if clustered else DIEBOLD_MARIANO if self.lags else PAIRED_T
        if self.lags:
            raise InputError(
                "lags applies to the test of a mean over the rows, such as mse, mae or log_loss; "
                "the others take rows to be independent",
                option="lags",
            )
        if builtin_name(metric) in HIT_TERMS and self.method != BOOTSTRAP:
            return CLUSTER_ROBUST if clustered else LINEARISED if sampling else MCNEMAR
        method = self.interval_method(metric, task, sampling, clustered)
        return method if method in BY_PLACEMENTS else BOOTSTRAP
