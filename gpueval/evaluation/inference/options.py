"""The options of intervals and tests, and the method that each metric gets."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from gpueval.backends.protocol import RowTerm
from gpueval.exceptions import InputError
from gpueval.tallies import class_formulas as formulas

BOOTSTRAP, DELONG, LINEARISED, WILSON = "bootstrap", "delong", "linearised", "wilson"
MCNEMAR, PAIRED_T, DIEBOLD_MARIANO = "mcnemar", "paired-t", "diebold-mariano"

MOST_RESAMPLES = 1_000_000
MOST_LAGS = 10_000
NO_INTERVAL = "max_error"  # no resample can exceed it

AUC_MULTIPLES = {"roc_auc": 1, "gini": 2}
HIT_TERMS = {"accuracy": RowTerm.HIT, "error_rate": RowTerm.MISS}
LOSS_TERMS = {
    "mse": RowTerm.SQUARED,
    "mae": RowTerm.ABSOLUTE,
    "mape": RowTerm.RELATIVE,
    "log_loss": RowTerm.LOG_LOSS,
    "brier": RowTerm.BRIER,
}
CLASS_PROPORTIONS = {
    "precision": formulas.PRECISION,
    "recall": formulas.RECALL,
    "sensitivity": formulas.RECALL,
    "specificity": formulas.SPECIFICITY,
    "npv": formulas.NPV,
    "fpr": formulas.FPR,
    "fnr": formulas.FNR,
    "predicted_positive_rate": formulas.PREDICTED_POSITIVE_RATE,
}


@dataclass(frozen=True)
class Options:
    ci: Any
    method: str = "auto"
    resamples: int = 1000
    seed: int = 0
    weight_kind: str = "sampling"
    lags: int = 0

    def __post_init__(self) -> None:
        if self.ci is not None and not (isinstance(self.ci, Real) and 0 < float(self.ci) < 1):
            raise InputError(f"ci must be a level between 0 and 1, such as 0.95, not {self.ci!r}")
        if self.method not in ("auto", BOOTSTRAP):
            raise InputError(f'method must be "auto" or "bootstrap", not {self.method!r}')
        if self.weight_kind not in ("sampling", "frequency"):
            raise InputError(f'weight_kind must be "sampling" or "frequency", not {self.weight_kind!r}')
        for name, low, high in (
            ("resamples", 2, MOST_RESAMPLES),
            ("seed", 0, 2**64 - 1),
            ("lags", 0, MOST_LAGS),
        ):
            value = getattr(self, name)
            if not isinstance(value, Integral) or isinstance(value, bool) or not low <= int(value) <= high:
                raise InputError(f"{name} must be a whole number from {low} to {high:,}, not {value!r}")
            object.__setattr__(self, name, int(value))

    @property
    def tail(self) -> float:
        return (1 - float(self.ci)) / 2

    @property
    def level(self) -> str:
        return f"{100 * float(self.ci):.10g}%"

    def interval_method(self, metric: str, task: str, sampling: bool) -> str | None:
        if metric == NO_INTERVAL:
            return None
        if self.method == BOOTSTRAP:
            return BOOTSTRAP
        if metric in HIT_TERMS or metric in CLASS_PROPORTIONS:
            return LINEARISED if sampling else WILSON
        return DELONG if metric in AUC_MULTIPLES and task == "binary" else BOOTSTRAP

    def test_method(self, metric: str, task: str, sampling: bool) -> str:
        if metric == NO_INTERVAL:
            raise InputError(f"{metric} has no test, since no resample can exceed the largest error")
        if metric in LOSS_TERMS and self.method != BOOTSTRAP:
            return DIEBOLD_MARIANO if self.lags else PAIRED_T
        if self.lags:
            raise InputError(
                f"lags applies to the test of {', '.join(LOSS_TERMS)}; the others take rows to be independent"
            )
        if metric in HIT_TERMS and self.method != BOOTSTRAP:
            return LINEARISED if sampling else MCNEMAR
        return DELONG if self.interval_method(metric, task, sampling) == DELONG else BOOTSTRAP
