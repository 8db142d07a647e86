"""Conditions on a suite's values for all rows."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpueval.exceptions import InputError
from gpueval.formulas.registry import find_metric, warn_if_always_met
from gpueval.io.files.source import folded
from gpueval.reports.exports import JSON_FORMAT, Records
from gpueval.reports.scoreboard import reaches


@dataclass(frozen=True)
class Gate:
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
            raise InputError("'margin' needs a 'baseline', and is not negative")
        if self.baseline is not None and named.metric.direction == "none":
            raise InputError(f"no value of {self.metric} is worse than another")

    def check(self, records: Records) -> tuple[Records, list[str]]:
        """A result for each covered record and condition, and what could not be checked."""
        covered = [
            one
            for one in records
            if one["metric"] == self.metric and self.dataset in (None, one["dataset"])
            if self.model is None or folded(self.model) == folded(one["model"])
        ]
        if not covered:
            whose = f" of {self.model!r}" * bool(self.model) + f" on {self.dataset!r}" * bool(self.dataset)
            return [], [f"no result has {self.metric}{whose}"]
        results, problems, saved = [], [], None
        try:
            saved = None if self.baseline is None else _saved_values(self.baseline)
        except InputError as error:
            problems.append(str(error))
        for one in covered:
            key, fields = (one["model"], one["metric"]), ("dataset", "model", "metric", "value")
            old = None if saved is None else saved.get((one["dataset"], *key), saved.get((None, *key)))
            if saved is not None and old is None:
                problems.append(f"{str(self.baseline)!r} has no {key[1]} of {key[0]!r} on {one['dataset']!r}")
            results += [
                {field: one[field] for field in fields} | {"condition": words, "passed": bool(passed)}
                for words, passed in self._conditions(one["value"], old)
            ]
        return results, problems

    def _conditions(self, value: float, old: float | None) -> Iterator[tuple[str, bool]]:
        """An undefined value meets none."""
        if self.at_least is not None:
            yield f"at least {self.at_least}", reaches(value, self.at_least)
        if self.at_most is not None:
            yield f"at most {self.at_most}", reaches(-value, -self.at_most)
        if old is not None:
            merit, margin = find_metric(self.metric).metric.merit, self.margin or 0
            words = f"no worse than the baseline's {old:.6g}" + f" by over {margin}" * bool(margin)
            yield words, reaches(merit(value), merit(old) - margin)


def _saved_values(path: Path) -> dict[Any, float]:
    try:
        content = json.loads(path.read_bytes())
        if content["format"] != JSON_FORMAT:
            raise ValueError(f"its format is {content['format']!r}")
        return {
            (one.get("dataset"), one["model"], one["metric"]): float(one["value"])
            for one in content["records"]
            if one["group"] is None and one["value"] is not None
        }
    except OSError as error:
        raise InputError(f"the baseline {str(path)!r} cannot be read: {error.strerror}") from None
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"the baseline {str(path)!r} is not what --format json prints ({error!r})") from None
