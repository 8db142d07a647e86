"""A suite's gates: conditions that a metric's value over all rows must meet."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from gpueval.exceptions import InputError
from gpueval.formulas.registry import find_metric, warn_if_always_met
from gpueval.io.files.source import folded
from gpueval.reports.exports import JSON_FORMAT, Records
from gpueval.reports.scoreboard import reaches

# A baseline's values by data set, model and metric. What `gpueval evaluate` prints has no data set.
_SavedValues = dict[tuple[str | None, str, str], float]


@dataclass(frozen=True)
class Gate:
    """A [[gate]] table. Without `dataset` or `model`, it covers every data set or every model."""

    metric: str
    dataset: str | None = None
    model: str | None = None
    at_least: float | None = None
    at_most: float | None = None
    baseline: Path | None = None
    margin: float | None = None

    def __post_init__(self) -> None:
        named = find_metric(self.metric)
        object.__setattr__(self, "metric", named.name)
        for bound, is_floor in ((self.at_least, True), (self.at_most, False)):
            if bound is not None:
                warn_if_always_met(named.name, bound, is_floor)
        if self.at_least is None and self.at_most is None and self.baseline is None:
            raise InputError("a gate needs 'at_least', 'at_most' or 'baseline'")
        if self.margin is not None and (self.baseline is None or self.margin < 0):
            raise InputError("'margin' needs a 'baseline', and is not negative", option="margin")
        if self.baseline is not None and named.metric.direction == "none":
            raise InputError(f"no value of {self.metric} is worse than another", option="baseline")

    def check(self, records: Records) -> tuple[Records, list[str]]:
        """Return a result for each covered record and condition, and messages on what went unchecked."""
        covered = [
            record
            for record in records
            if record["metric"] == self.metric
            and self.dataset in (None, record["dataset"])
            and (self.model is None or folded(self.model) == folded(record["model"]))
        ]
        if not covered:
            of_model = f" of {self.model!r}" if self.model else ""
            on_dataset = f" on {self.dataset!r}" if self.dataset else ""
            return [], [f"no result has {self.metric}{of_model}{on_dataset}"]
        results: Records = []
        problems: list[str] = []
        saved = None
        if self.baseline is not None:
            try:
                saved = _saved_values(self.baseline)
            except InputError as error:
                problems.append(str(error))
        for record in covered:
            dataset, model, value = record["dataset"], record["model"], record["value"]
            old = None
            if saved is not None:
                old = saved.get((dataset, model, self.metric), saved.get((None, model, self.metric)))
                if old is None:
                    problems.append(
                        f"{str(self.baseline)!r} has no {self.metric} of {model!r} on {dataset!r}"
                    )
            checked = {"dataset": dataset, "model": model, "metric": self.metric, "value": value}
            for words, passed in self._conditions(value, old):
                results.append(checked | {"condition": words, "passed": passed})
        return results, problems

    def _conditions(self, value: float, old: float | None) -> Iterator[tuple[str, bool]]:
        """Yield each condition in words, and whether the value meets it. An undefined value meets none."""
        if self.at_least is not None:
            yield f"at least {self.at_least}", bool(reaches(value, self.at_least))
        if self.at_most is not None:
            yield f"at most {self.at_most}", bool(reaches(-value, -self.at_most))
        if old is not None:
            merit = find_metric(self.metric).metric.merit
            margin = self.margin or 0
            words = f"no worse than the baseline's {old:.6g}"
            if margin:
                words += f" by over {margin}"
            yield words, bool(reaches(merit(value), merit(old) - margin))


def _saved_values(path: Path) -> _SavedValues:
    try:
        content = json.loads(path.read_bytes())
        if content["format"] != JSON_FORMAT:
            raise ValueError(f"its format is {content['format']!r}")
        return {
            (record.get("dataset"), record["model"], record["metric"]): float(record["value"])
            for record in content["records"]
            if record["group"] is None and record["value"] is not None
        }
    except OSError as error:
        raise InputError(
            f"the baseline {str(path)!r} cannot be read: {error.strerror}", option="baseline"
        ) from None
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"the baseline {str(path)!r} is not what --format json prints ({error!r})", option="baseline"
        ) from None
